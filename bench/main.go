// Command bench measures the router against a bare relay and against its peers, in
// turns, checks every run's output, and prints each target as met or missed.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"
)

// roles are what this program does when it runs itself, so that each has a process to measure.
var roles = map[string]func(ctx context.Context, arguments []string) error{
	relayRole: relay, publisherRole: publish, routerRole: runRouter,
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	var err error
	if len(os.Args) > 1 && roles[os.Args[1]] != nil {
		err = roles[os.Args[1]](ctx, os.Args[2:])
	} else {
		err = compare(ctx, parseOptions(os.Args[1:]), os.Stdout, os.Stderr)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

type options struct {
	router, bento, profiles, chart string
	rows, only                     []string
	runs                           int
	// asked has the changes to each row's own workload.
	asked           workload
	outage, wide    bool
	duplicateWindow time.Duration
}

func parseOptions(arguments []string) (o options) {
	list := func(into *[]string) func(string) error {
		return func(text string) error { *into = strings.Split(text, ","); return nil }
	}
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	flags.StringVar(&o.router, "router", "", "the router's binary; without one, this program runs the router's code itself")
	flags.StringVar(&o.bento, "bento", "", "Bento's binary; without one, Bento is left out")
	flags.StringVar(&o.profiles, "profiles", "", "a folder for a CPU profile of each run of the router; it overrides -router")
	flags.StringVar(&o.chart, "chart", "", "a file for the chart, as SVG")
	flags.Func("row", "the rows to run, with commas between them and * for any text: "+rowNames(allRows()), list(&o.rows))
	flags.Func("only", "the contenders to run, with commas between them and * for any text", list(&o.only))
	flags.IntVar(&o.runs, "runs", 3, "runs of each contender; the table has the medians")
	flags.IntVar(&o.asked.messages, "messages", 0, "the backlog, if not each row's own")
	flags.IntVar(&o.asked.size, "size", 1024, "bytes in each body")
	flags.IntVar(&o.asked.units, "units", 1000, "units that the messages are dealt out to")
	flags.IntVar(&o.asked.held, "held", 0, "instead of the rows, time a store's backlog behind this many held messages")
	flags.BoolVar(&o.outage, "outage", false, "instead of the rows, store the whole backlog first and time only its drain")
	flags.BoolVar(&o.wide, "wide", false, "instead of the rows, time unusual workloads: "+rowNames(wideRows()))
	flags.DurationVar(&o.duplicateWindow, "duplicate-window", 0, "how long the destination remembers message IDs, if not NATS's two minutes")
	_ = flags.Parse(arguments) // it exits on an error
	return o
}

// compare goes on after a failure, so that one contender does not cost the whole table.
// If it is interrupted, it prints the rows that are done.
func compare(ctx context.Context, o options, out, progress io.Writer) error {
	rows, err := chooseRows(o)
	if err != nil {
		return err
	}
	lab, err := newLab(o, progress)
	if err != nil {
		return err
	}
	defer lab.close()

	var results []result
	var failures []error
	for _, row := range rows {
		measured, err := lab.measureRow(ctx, row)
		if ctx.Err() != nil {
			failures = append(failures, ctx.Err())
			break
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", row.name, err))
		}
		results = append(results, measured)
	}
	fmt.Fprintf(out, "Bodies of %d bytes in %d units, medians of %d runs. CPU is in µs for each message.\n\n", o.asked.size, o.asked.units, o.runs)
	failures = append(failures, printFigures(out, results), printTargets(out, results))
	if o.chart != "" {
		failures = append(failures, os.WriteFile(o.chart, chart(results), 0o644))
	}
	return errors.Join(failures...)
}
