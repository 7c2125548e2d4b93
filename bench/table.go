package main

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
)

// figure is one thing that a run measures.
type figure struct {
	name     string
	decimals int
	// isCost says that less is better.
	isCost bool
	of     func(measurement) float64
}

var (
	rate      = figure{"msg/s", 0, false, func(m measurement) float64 { return m.perSecond }}
	ownCPU    = figure{"own CPU", 1, true, func(m measurement) float64 { return m.ownMicros }}
	brokerCPU = figure{"broker CPU", 1, true, func(m measurement) float64 { return m.brokerMicros }}
	memory    = figure{"peak MiB", 0, true, func(m measurement) float64 { return m.peakMiB }}
	p50       = figure{"p50 µs", 0, true, func(m measurement) float64 { return m.p50Micros }}
	p99       = figure{"p99 µs", 0, true, func(m measurement) float64 { return m.p99Micros }}
)

func (f figure) sorted(runs []measurement) []float64 {
	values := make([]float64, len(runs))
	for i, run := range runs {
		values[i] = f.of(run)
	}
	slices.Sort(values)
	return values
}

func (f figure) median(runs []measurement) float64 { return median(f.sorted(runs)) }

func median(sorted []float64) float64 {
	if len(sorted) == 0 {
		return 0
	}
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func (f figure) format(value float64) string {
	switch {
	case value == 0:
		return "-"
	case f.decimals == 0:
		return humanize.Comma(int64(value + 0.5))
	}
	return strconv.FormatFloat(value, 'f', f.decimals, 64)
}

func newTable(out io.Writer) *tabwriter.Writer { return tabwriter.NewWriter(out, 0, 0, 2, ' ', 0) }

func printFigures(out io.Writer, results []result) error {
	figures := []figure{ownCPU, brokerCPU, memory, p50, p99}
	table := newTable(out)
	fmt.Fprint(table, "row\tbacklog\tcontender\tmsg/s\tslowest\tfastest")
	for _, f := range figures {
		fmt.Fprint(table, "\t", f.name)
	}
	fmt.Fprintln(table, "\tset-up")
	for _, r := range results {
		for _, c := range r.contenders {
			fmt.Fprintf(table, "%s\t%s\t%s", r.name, humanize.Comma(int64(r.load.messages)), c.name)
			runs := r.runs[c.name]
			if len(runs) == 0 {
				fmt.Fprintln(table, "\tfailed"+strings.Repeat("\t", 3+len(figures)))
				continue
			}
			rates := rate.sorted(runs)
			fmt.Fprint(table, "\t", rate.format(median(rates)), "\t", rate.format(rates[0]), "\t", rate.format(rates[len(rates)-1]))
			for _, f := range figures {
				fmt.Fprint(table, "\t", f.format(f.median(runs)))
			}
			fmt.Fprintln(table, "\t"+c.chosen)
		}
	}
	return table.Flush()
}

// target says that a figure of one contender is at least, or for a cost at most, so many
// times that of the best of its peers. With no peers it is against one message for each round trip.
type target struct {
	of     string
	figure figure
	times  float64
	peers  []string
}

// yardstick is zero if no peer was measured.
func (t target) yardstick(r result) (name string, best float64) {
	if len(t.peers) == 0 {
		return "one per round trip", float64(time.Second / roundTrip)
	}
	for _, peer := range t.peers {
		if value := t.figure.median(r.runs[peer]); value > 0 && (best == 0 || value < best == t.figure.isCost) {
			name, best = peer, value
		}
	}
	return name, best
}

// printTargets leaves out each target that lacks a figure on either side.
func printTargets(out io.Writer, results []result) error {
	table, heading := newTable(out), "\npath\tcontender\tfigure\ttarget\tours\ttheirs\tratio\tverdict\n"
	for _, r := range results {
		for _, t := range r.targets {
			ours := t.figure.median(r.runs[t.of])
			peer, theirs := t.yardstick(r)
			if ours == 0 || theirs == 0 {
				continue
			}
			ratio := ours / theirs
			bound, met := "at least", ratio >= t.times
			if t.figure.isCost {
				bound, met = "at most", ratio <= t.times
			}
			verdict := "missed"
			if met {
				verdict = "met"
			}
			fmt.Fprintf(table, "%s%s\t%s\t%s\t%s %gx %s\t%s\t%s\t%.2f\t%s\n", heading,
				r.title, t.of, t.figure.name, bound, t.times, peer, t.figure.format(ours), t.figure.format(theirs), ratio, verdict)
			heading = ""
		}
	}
	return table.Flush()
}
