// Command bench drains a backlog through the router and through a bare relay,
// in turns, and prints what each achieved.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"

	"github.com/wasmrouter/wasmrouter/internal/testbroker"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	run := compare
	if len(os.Args) > 1 && os.Args[1] == relayCommand {
		run = func(ctx context.Context) error { return relay(ctx, os.Args[2], os.Args[3], os.Args[4]) }
	}
	if err := run(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func compare(ctx context.Context) error {
	var load workload
	routerPath := flag.String("router", "bin/router", "the router's binary")
	runs := flag.Int("runs", 5, "runs of each contender; the table has the medians")
	flag.IntVar(&load.messages, "messages", 200_000, "the backlog")
	flag.IntVar(&load.size, "size", 1024, "bytes in each body")
	flag.IntVar(&load.units, "units", 1000, "units that the messages are dealt out to")
	flag.IntVar(&load.held, "held", 0, "messages to hold before the backlog; only for contenders with a store")
	flag.BoolVar(&load.outage, "outage", false, "store the whole backlog first, and time only its drain; only for contenders with a store")
	flag.DurationVar(&load.duplicateWindow, "duplicate-window", 0, "how long the destination remembers message IDs, if not NATS's two minutes")
	only := flag.String("only", "", "the contenders to run, with commas between them")
	flag.Parse()

	broker, err := testbroker.NATSLimits.Launch()
	if err != nil {
		return err
	}
	defer broker.Close()

	contenders := slices.DeleteFunc(append([]contender{relayContender()}, routerContenders(*routerPath, load)...), func(c contender) bool {
		return *only != "" && !slices.Contains(strings.Split(*only, ","), c.name)
	})
	if len(contenders) == 0 {
		return fmt.Errorf("there is no contender %q", *only)
	}
	results := make([][]measurement, len(contenders))
	for run := range *runs {
		for i, contender := range contenders {
			measured, err := measure(ctx, broker, contender, load)
			if err != nil {
				return fmt.Errorf("%s, run %d: %w", contender.name, run+1, err)
			}
			results[i] = append(results[i], measured)
		}
	}
	fmt.Printf("JetStream to JetStream: %d messages of %d bytes in %d units, medians of %d runs\n\n", load.messages, load.size, load.units, *runs)
	return printTable(os.Stdout, contenders, results)
}
