package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/wasmrouter/wasmrouter/config"
	"github.com/wasmrouter/wasmrouter/internal/app"
	"github.com/wasmrouter/wasmrouter/internal/probe"
	"github.com/wasmrouter/wasmrouter/internal/terminal"
	"github.com/wasmrouter/wasmrouter/store/jetstream"
)

func probeCommand() *cobra.Command {
	var only string
	var limit time.Duration
	command := &cobra.Command{
		Use:   "probe CONFIG",
		Short: "Test what a config's brokers really do, on scratch queues",
		Args:  arguments(1, 1),
		RunE: func(command *cobra.Command, args []string) error {
			if limit <= 0 {
				return usageError(command, fmt.Errorf("--timeout must be above zero, not %s", limit))
			}
			loaded, err := load(command, args[0], warningLogger(command))
			if err != nil {
				return err
			}
			defer loaded.Close()
			brokers, err := chooseBrokers(loaded.Config(), only)
			if err != nil {
				return err
			}
			// The last text is for the store.
			texts, fine := make([]string, len(brokers)+1), make([]bool, len(brokers))
			var probing sync.WaitGroup
			store, keepsStore := loaded.Config().Store, true
			storeAt := slices.IndexFunc(brokers, func(broker *config.Broker) bool { return store.IsShared() && broker == store.Broker })
			if storeAt >= 0 {
				probing.Go(func() { texts[len(brokers)], keepsStore = probeStore(command, store, limit) })
			}
			for i, broker := range brokers {
				probing.Go(func() { texts[i], fine[i] = probeBroker(command.Context(), loaded.Config(), broker, limit) })
			}
			if probing.Wait(); storeAt < 0 {
				texts = texts[:len(brokers)]
			} else {
				fine[storeAt] = fine[storeAt] && keepsStore
			}
			if _, err := fmt.Fprint(command.OutOrStdout(), strings.Join(texts, "\n")); err != nil {
				return err
			}
			if failed := len(slices.DeleteFunc(fine, func(fine bool) bool { return fine })); failed > 0 {
				return fmt.Errorf("%s cannot do what the config asks", plural(failed, "broker"))
			}
			return command.Context().Err()
		},
	}
	command.Flags().StringVar(&only, "broker", "", "test only the broker with this `NAME`")
	command.Flags().DurationVar(&limit, "timeout", probe.DefaultTime, "how long the tests of a broker may take")
	return command
}

func chooseBrokers(loaded *config.Config, only string) ([]*config.Broker, error) {
	if only == "" {
		return loaded.Brokers, nil
	}
	var names []string
	for _, broker := range loaded.Brokers {
		if broker.Name == only {
			return []*config.Broker{broker}, nil
		}
		names = append(names, broker.Name)
	}
	return nil, fmt.Errorf("the config has no broker %q, only %q", only, names)
}

func probeStore(command *cobra.Command, store *config.Store, limit time.Duration) (text string, fine bool) {
	ctx, cancel := context.WithTimeout(command.Context(), limit)
	defer cancel()
	probed, err := jetstream.Probe(ctx, app.SharedStoreOptions(store, warningLogger(command)))
	text = fmt.Sprintf("store %q on broker %q ", store.Name, store.Broker.Name)
	if err != nil {
		text += fmt.Sprintf("cannot be used: %s\n", terminal.Line(err.Error()))
	} else {
		text += fmt.Sprintf("works: a lease was taken, and a message stored and read\n  It is kept on %s, with a lease time of %s.\n", plural(probed.Replicas, "server"), probed.Lease)
	}
	if probed.Left != nil {
		text += fmt.Sprintf("  Left behind: %v\n", probed.Left)
	}
	return text, err == nil
}

func probeBroker(ctx context.Context, loaded *config.Config, broker *config.Broker, limit time.Duration) (text string, fine bool) {
	if reason := probe.WhySkip(loaded, broker); reason != "" {
		return fmt.Sprintf("broker %q is skipped: %s\n", broker.Name, reason), true
	}
	report, err := probe.Run(ctx, probe.Target{
		Endpoint: app.Endpoint(broker), Fallbacks: broker.Fallbacks, Time: limit,
		MaxMessageSize: probe.LargestBody(loaded, broker),
	})
	if err != nil {
		return fmt.Sprintf("broker %q cannot be reached: %s\n", broker.Name, terminal.Line(err.Error())), false
	}
	var out strings.Builder
	fmt.Fprintf(&out, "broker %q is %s, at %s\n", broker.Name, terminal.Line(report.Make), report.Host)
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	previous := ""
	for _, finding := range report.Findings {
		detail := finding.Detail
		if detail == previous {
			detail = "for the same reason"
		}
		previous = finding.Detail
		fmt.Fprintf(table, "  %s\t%s\t%s\n", finding.Feature, finding.Answer, terminal.Line(detail))
	}
	_ = table.Flush() // a Builder takes everything
	for _, left := range report.Left {
		fmt.Fprintf(&out, "  Left behind: %s\n", terminal.Line(left))
	}
	lacks := probe.Lacks(loaded, broker, report)
	for _, lack := range lacks {
		fmt.Fprintf(&out, "  Problem: %s\n", lack)
	}
	return out.String(), len(lacks) == 0
}
