package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/wasmrouter/wasmrouter/internal/app"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/router"
)

// demoTimeout ends a demo in which messages do not arrive.
const demoTimeout = 2 * time.Minute

func demoCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Run a real route on a broker inside the router, and show what happens",
		Args:  arguments(0, 0),
		RunE: func(command *cobra.Command, _ []string) error {
			dir, err := os.MkdirTemp("", "router-demo")
			if err != nil {
				return err
			}
			defer os.RemoveAll(dir)
			ctx, cancel := context.WithTimeout(command.Context(), demoTimeout)
			defer cancel()
			// The one warning that is due is the dead letter, which the demo shows itself.
			logger := slog.New(slog.NewTextHandler(command.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelError}))
			return demo(ctx, dir, command.OutOrStdout(), logger)
		},
	}
}

func demo(ctx context.Context, dir string, out io.Writer, logger *slog.Logger) error {
	say := func(format string, values ...any) { fmt.Fprintf(out, format+"\n", values...) }
	configFile, err := writeStarter(dir, strings.Replace(starterConfig, ":4222", ":0", 1))
	if err != nil {
		return err
	}
	say("Starting a NATS server and this route:\n")
	say("  orders -> WASM filter: hide the card number -> zstd above 1 KiB -> orders.safe")
	say("                   \\-> what fails -> orders.dead\n")
	running, err := app.Load(ctx, configFile, logger)
	if err != nil {
		return err
	}
	defer running.Close()
	if err := running.Start(); err != nil {
		return err
	}
	route := running.Config().Routes[0]
	broker := running.Broker(route.From.Broker.Name)

	if err := transfer.Fill(ctx, broker, route.From.Address, demoOrders+1, demoMessage); err != nil {
		return fmt.Errorf("sending the orders: %w", err)
	}
	say("Sent %d orders from %d customers, and one message that is not JSON.", demoOrders, demoCustomers)

	routing, stop := context.WithCancel(ctx)
	ended := make(chan error, 1)
	began := time.Now()
	go func() { ended <- running.Run(routing, nil) }()
	arrived, arrivedErr := transfer.Take(ctx, broker, route.To[0].Address, demoOrders)
	took := time.Since(began)
	dead, deadErr := transfer.Take(ctx, broker, route.DeadLetter.Address, 1)
	stop()
	if err := errors.Join(<-ended, arrivedErr, deadErr); err != nil {
		return fmt.Errorf("%d of %d orders arrived: %w", len(arrived), demoOrders, err)
	}

	audit, err := auditOrders(arrived)
	if err != nil {
		return err
	}
	reason, _ := dead[0].Properties.Get(router.ErrorProperty)
	say("They crossed in %v, each synced to disk.\n", took.Round(time.Millisecond))
	say("  before      %s", demoMessage(audit.exampleIndex).Body)
	say("  after       %s\n", audit.example)
	say("  order       all %d arrived once, and each customer's in order", len(arrived))
	say("  filter      the card number is hidden in every one")
	say("  compressed  %d large ones, from %s to %s", audit.compressed, humanize.IBytes(audit.plainBytes), humanize.IBytes(audit.compressedBytes))
	say("  dead letter %q: %s\n", dead[0].Body, reason)
	say("Next: `router init DIR` writes this config and filter for you to edit.")
	return nil
}

const (
	demoOrders    = 2000
	demoCustomers = 100
	demoCard      = "4111111111111111"
	// demoBadIndex is where the message that is not JSON comes among the orders.
	demoBadIndex = demoOrders / 2
)

// demoMessage is the nth message that the demo sends. Every seventh is a large order.
func demoMessage(n int) *message.Message {
	customer := fmt.Sprintf("c%02d", n%demoCustomers)
	m := &message.Message{ContentType: "application/json"}
	m.Properties.Set("customer", message.StringValue(customer))
	lines := []string{`{"sku":"tea","qty":2}`}
	for i := 0; n%7 == 6 && i < 100; i++ {
		lines = append(lines, fmt.Sprintf(`{"sku":"item-%d","qty":%d}`, n+i, 1+i%5))
	}
	m.Body = fmt.Appendf(nil, `{"order":%d,"customer":%q,"card":%q,"lines":[%s]}`, n, customer, demoCard, strings.Join(lines, ","))
	if n == demoBadIndex {
		m.Body = []byte("not JSON")
	}
	return m
}
