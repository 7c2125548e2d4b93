package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

type sendFlags struct {
	target                                      targetFlags
	unit, kind, correlation, replyTo, mediaType string
	properties                                  []string
	priority                                    uint8
	ttl, delay, wait                            time.Duration
	persistent, oneByOne                        bool
}

func sendCommand() *cobra.Command {
	var f sendFlags
	command := &cobra.Command{
		Use:   "send URL --queue NAME [BODY]",
		Short: "Send a text, or the messages on stdin, to a queue or topic",
		Long: "Send BODY as a text message. Without one, send the messages on stdin, one JSON object a line, in order.\n" +
			"The exit code is 0 only if the broker has confirmed them all. Flags override what a line says.",
		Example: "  router send nats://localhost --queue orders --unit c42 'two teas'\n" +
			"  router send amqp://localhost --queue orders < orders.jsonl",
		Args: arguments(1, 2),
		RunE: f.run,
	}
	f.target.register(command)
	flags := command.Flags()
	flags.StringVar(&f.unit, "unit", "", "the `unit` of order (JMSXGroupID)")
	flags.StringVar(&f.kind, "type", "", "the message's `type` (JMSType)")
	flags.StringVar(&f.correlation, "correlation-id", "", "the correlation `ID`")
	flags.StringVar(&f.replyTo, "reply-to", "", "the `address` for replies, such as queue://answers")
	flags.StringVar(&f.mediaType, "content-type", "", "the body's media `type`")
	flags.StringArrayVar(&f.properties, "property", nil, "a text property as `NAME=VALUE`, or a typed one such as qty:int=3; may be repeated")
	flags.Uint8Var(&f.priority, "priority", message.DefaultPriority, "the priority `level`, from 0 to 9")
	flags.DurationVar(&f.ttl, "ttl", 0, "how long a message lives; 0 is for ever")
	flags.DurationVar(&f.delay, "delay", 0, "how long the broker keeps a message from consumers")
	flags.BoolVar(&f.persistent, "persistent", true, "the delivery mode; turn it off with --persistent=false")
	flags.DurationVar(&f.wait, "wait", bridge.DefaultTimeout, "how long a message may wait for room in a full queue")
	flags.BoolVar(&f.oneByOne, "one-by-one", false, "wait for each confirm, so that no line can pass one that fails")
	return command
}

func (f *sendFlags) run(command *cobra.Command, args []string) error {
	options, err := f.options(command)
	if err != nil {
		return err
	}
	if len(args) == 2 && !utf8.ValidString(args[1]) {
		return errors.New(`BODY is not valid UTF-8; give bytes on stdin, as {"body_base64":"..."}`)
	}
	broker, address, err := f.target.resolve(command, args[0])
	if err != nil {
		return err
	}
	ctx := command.Context()
	opening, cancel := context.WithTimeout(ctx, bridge.DefaultTimeout)
	defer cancel()
	producer, err := bridge.OpenProducer(opening, broker, address)
	if err != nil {
		return err
	}
	producer = producer.WithOptions(options).WithPatience(f.wait)
	if len(args) == 1 {
		return sendLines(ctx, producer.WithoutID().WithoutTimestamp(), command.InOrStdin(), f.oneByOne)
	}
	defer producer.Close(ctx)
	err = producer.Send(ctx, &message.Message{Kind: message.Text, Body: []byte(args[1])})
	if failure, failed := errors.AsType[*bridge.SendError](err); failed {
		return fmt.Errorf("the message %s: %w", fate(failure), failure.Reason)
	}
	return err
}

func fate(failure *bridge.SendError) string {
	if failure.Outcome == bridge.Unknown {
		return "may or may not have arrived"
	}
	return "did not arrive"
}

// options has only what was given, so that the rest of a line stays as it is.
func (f *sendFlags) options(command *cobra.Command) (options bridge.Options, _ error) {
	if f.priority > 9 {
		return options, errors.New("--priority must be from 0 to 9")
	}
	if min(f.ttl, f.delay, f.wait) < 0 {
		return options, errors.New("--ttl, --delay and --wait cannot be negative")
	}
	if f.ttl > 0 && f.ttl <= f.delay {
		return options, errors.New("the message would expire before it is delivered: --ttl must be longer than --delay")
	}
	ifGiven := func(flag string, changed bridge.Options) {
		if command.Flags().Changed(flag) {
			options = changed
		}
	}
	ifGiven("unit", options.WithUnit(f.unit))
	ifGiven("type", options.WithType(f.kind))
	ifGiven("correlation-id", options.WithCorrelationID(f.correlation))
	ifGiven("reply-to", options.WithReplyTo(message.ParseAddress(f.replyTo)))
	ifGiven("content-type", options.WithContentType(f.mediaType))
	ifGiven("priority", options.WithPriority(f.priority))
	ifGiven("ttl", options.WithTTL(f.ttl))
	ifGiven("delay", options.WithDelay(f.delay))
	ifGiven("persistent", options.WithPersistence(f.persistent))
	for _, text := range f.properties {
		name, value, err := parsePropertyFlag(text)
		if err != nil {
			return options, fmt.Errorf("--property %q: %w", text, err)
		}
		options = options.WithProperty(name, value)
	}
	return options, nil
}

func parsePropertyFlag(text string) (name string, value message.Value, err error) {
	name, text, found := strings.Cut(text, "=")
	value = message.StringValue(text)
	if colon := strings.LastIndexByte(name, ':'); colon >= 0 {
		typ, known := message.ParseType(name[colon+1:])
		if !known {
			return "", value, fmt.Errorf("%q is not a type, such as string, int, long or double", name[colon+1:])
		}
		name = name[:colon]
		value, err = message.ParseValue(typ, text)
	}
	if !found || name == "" {
		err = errors.New("write it as NAME=VALUE or NAME:TYPE=VALUE")
	}
	return name, value, err
}
