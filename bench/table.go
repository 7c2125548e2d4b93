package main

import (
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
)

// printTable compares each contender with the first.
func printTable(out io.Writer, contenders []contender, results [][]measurement) error {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "\tmsg/s\tslowest\tfastest\tCPU µs/msg\tpeak MiB\tratio\t")
	perSecond := func(m measurement) float64 { return m.perSecond }
	for i, contender := range contenders {
		rates := sorted(results[i], perSecond)
		fmt.Fprintf(table, "%s\t%.0f\t%.0f\t%.0f\t%.1f\t%.0f\t%.2f\t\n", contender.name, median(rates), rates[0], rates[len(rates)-1],
			median(sorted(results[i], func(m measurement) float64 { return m.cpuMicros })),
			median(sorted(results[i], func(m measurement) float64 { return m.peakMiB })),
			median(rates)/median(sorted(results[0], perSecond)))
	}
	return table.Flush()
}

func sorted(runs []measurement, figure func(measurement) float64) []float64 {
	figures := make([]float64, len(runs))
	for i, run := range runs {
		figures[i] = figure(run)
	}
	slices.Sort(figures)
	return figures
}

func median(sorted []float64) float64 { return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2 }
