package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/compress"
	"github.com/wasmrouter/wasmrouter/internal/terminal"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
	"github.com/wasmrouter/wasmrouter/message"
)

const (
	// quietPeriod is how long a queue must be silent to count as empty.
	quietPeriod = time.Second
	// A peek acknowledges nothing, so all that it shows must fit in one window.
	peekMessages, peekBytes = 10_000, 1 << 30
)

type receiveFlags struct {
	target                   targetFlags
	subscription, selector   string
	count                    int
	timeout                  time.Duration
	peek, follow, decompress bool
	allowEmptyBody           bool
}

func receiveCommand() *cobra.Command {
	var f receiveFlags
	command := &cobra.Command{
		Use:   "receive URL --queue NAME",
		Short: "Take messages from a queue or topic, and print them",
		Long: "Print messages, one JSON object a line, and acknowledge each once it is synced to a file or read from a pipe.\n" +
			"Without --count or --follow, it ends when no message has come for a second.",
		Example: "  router receive nats://localhost --queue orders --peek\n" +
			"  router receive amqp://localhost --queue orders --count 1 --timeout 10s",
		Args: arguments(1, 1),
		RunE: f.run,
	}
	f.target.register(command)
	flags := command.Flags()
	flags.StringVar(&f.subscription, "subscription", "", "the `name` of a durable subscription to the topic, which is made if it is new")
	flags.StringVar(&f.selector, "selector", "", "a JMS `selector` for the broker to apply")
	flags.IntVar(&f.count, "count", 0, "wait for exactly this many messages")
	flags.DurationVar(&f.timeout, "timeout", 0, "how long to wait: in all with --count or --follow, and otherwise for each message")
	flags.BoolVar(&f.peek, "peek", false, "leave the messages where they are")
	flags.BoolVar(&f.follow, "follow", false, "keep waiting for more")
	flags.BoolVar(&f.decompress, "decompress", false, "print compressed bodies plain")
	flags.BoolVar(&f.allowEmptyBody, "allow-empty-body", false, "take empty bodies from ActiveMQ, which may stand for bodies that STOMP cannot carry")
	command.MarkFlagsMutuallyExclusive("count", "follow")
	return command
}

func (f *receiveFlags) check(command *cobra.Command) (err error) {
	switch {
	case command.Flags().Changed("count") && f.count < 1:
		return errors.New("--count must be at least 1")
	case f.timeout < 0:
		return errors.New("--timeout cannot be negative")
	case f.subscription != "" && f.target.topic == "":
		return errors.New("--subscription needs a --topic")
	case f.peek && f.count > peekMessages:
		return fmt.Errorf("--peek shows at most %d messages", peekMessages)
	case f.selector == "" && command.Flags().Changed("selector"):
		return errors.New("--selector is empty; to take every message, leave it out")
	case f.selector != "":
		_, err = parseSelector(f.selector)
	}
	if f.timeout == 0 && command.Flags().Changed("timeout") {
		f.timeout = quietPeriod // a poll, not a wait for ever
	}
	return err
}

func (f *receiveFlags) spec(address message.Address) bridge.SourceSpec {
	spec := transfer.SourceSpec(address)
	spec.Subscription, spec.Selector, spec.Peek = f.subscription, f.selector, f.peek
	spec.MayLose = address.Kind != message.Queue && f.subscription == ""
	spec.AllowEmptyBody = f.allowEmptyBody
	if f.peek {
		spec.Window, spec.WindowBytes = peekMessages, peekBytes
	}
	if f.count > 0 {
		// What is fetched and not taken counts as delivered, which some brokers limit.
		spec.Window = min(spec.Window, f.count)
	}
	return spec
}

func (f *receiveFlags) run(command *cobra.Command, args []string) error {
	if err := f.check(command); err != nil {
		return err
	}
	broker, address, err := f.target.resolve(command, args[0])
	if err != nil {
		return err
	}
	// A closed pipe is then an error, after which the acks so far still reach the broker.
	signal.Ignore(syscall.SIGPIPE)
	r := &reception{
		receiveFlags: f, source: f.spec(address),
		output: newKeptOutput(os.Stdout), notes: command.ErrOrStderr(),
	}
	ctx := command.Context()
	opening, cancel := context.WithTimeout(ctx, bridge.DefaultTimeout)
	defer cancel()
	err = transfer.Consume(opening, broker, r.source, func(receive transfer.Receiver) ([]bridge.Tag, bool, error) {
		return r.next(ctx, receive)
	})
	switch {
	case errors.Is(err, bridge.ErrNoSelectors):
		return errors.New("the broker would ignore --selector; to look at some of its messages, pipe `receive --peek` into `router select`")
	case err != nil:
		return err
	case r.printed < f.count:
		return fmt.Errorf("got %d of %s", r.printed, plural(f.count, "message"))
	case r.left > 0:
		return fmt.Errorf("%s could not be read", plural(r.left, "message"))
	}
	return nil
}

// reception is one run of receive.
type reception struct {
	*receiveFlags
	source   bridge.SourceSpec
	output   *keptOutput
	notes    io.Writer
	deadline time.Time
	// left counts the messages that could not be read.
	printed, left int
}

// next prints a batch, and returns the tags of what is written out.
func (r *reception) next(ctx context.Context, receive transfer.Receiver) (taken []bridge.Tag, more bool, err error) {
	if untilQuiet := r.count == 0 && !r.follow; untilQuiet || r.deadline.IsZero() && r.timeout > 0 {
		r.deadline = time.Now().Add(cmp.Or(r.timeout, quietPeriod))
	}
	printing := ctx
	if !r.deadline.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, r.deadline)
		defer cancel()
	}
	if r.follow { // the deadline is then for the whole run, and not for the broker alone
		printing = ctx
	}
	if ctx.Err() != nil {
		return nil, false, nil
	}
	batch, err := receive(ctx)
	if err != nil {
		if ctx.Err() != nil {
			err = nil
		}
		return nil, false, err
	}
	if taken, err = r.printAll(printing, batch); err != nil {
		if errors.Is(err, printing.Err()) {
			err = nil
		}
		return taken, false, err
	}
	unacknowledged := r.left
	if r.peek {
		unacknowledged += r.printed
	}
	if !r.hasEnough() && unacknowledged >= r.source.Window {
		fmt.Fprintf(r.notes, "router: stopping, since it cannot look past %s left on the queue\n", plural(unacknowledged, "message"))
		return taken, false, nil
	}
	return taken, !r.hasEnough(), nil
}

// printAll returns the tags of the messages that are safe to acknowledge, also with an error.
func (r *reception) printAll(ctx context.Context, batch []bridge.Delivery) (taken []bridge.Tag, _ error) {
	// With --count the user has said how many to take.
	oneByOne := r.output.isPipe() && r.count == 0 && !r.peek && !r.source.MayLose
	for _, delivery := range batch {
		if oneByOne && ctx.Err() != nil {
			return taken, ctx.Err()
		}
		if r.hasEnough() || !r.print(delivery) || r.peek {
			continue
		}
		if oneByOne {
			if err := r.output.handOver(ctx); err != nil {
				return taken, err
			}
		}
		taken = append(taken, delivery.Tag)
	}
	if err := r.output.secure(); err != nil {
		return nil, err
	}
	return taken, nil
}

func (r *reception) hasEnough() bool { return r.count > 0 && r.printed == r.count }

// print reports whether the message could be read. The next Flush tells whether it was written.
func (r *reception) print(delivery bridge.Delivery) bool {
	m, err := r.open(delivery)
	if err != nil {
		which := "a message"
		if delivery.Message != nil && delivery.Message.ID != "" {
			which = fmt.Sprintf("message %q", delivery.Message.ID)
		}
		fmt.Fprintf(r.notes, "router: %s stays where it is: %s\n", which, terminal.Quote(err.Error()))
		r.left++
		return false
	}
	printMessage(r.output.Writer, m)
	r.printed++
	return true
}

func (r *reception) open(delivery bridge.Delivery) (*message.Message, error) {
	if delivery.Unreadable != nil || !r.decompress {
		return delivery.Message, delivery.Unreadable
	}
	return compress.Inflate(delivery.Message, r.source.MaxMessageSize)
}

// printMessage writes a line in the JSON form. The writer keeps its first error for Flush.
func printMessage(output *bufio.Writer, m *message.Message) {
	_, _ = output.Write(append(m.AppendJSON(output.AvailableBuffer()), '\n'))
}
