package cli

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/bridge/dial"
	"github.com/wasmrouter/wasmrouter/config"
	"github.com/wasmrouter/wasmrouter/internal/app"
	"github.com/wasmrouter/wasmrouter/message"
)

// targetFlags say which broker and address send and receive use.
type targetFlags struct {
	queue, topic, raw               string
	username, password, credentials string
	tls                             config.TLS
	create                          bool
}

func (f *targetFlags) register(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&f.queue, "queue", "", "the queue's `name`")
	flags.StringVar(&f.topic, "topic", "", "the topic's `name`")
	flags.StringVar(&f.raw, "address", "", "an `address` in the broker's own syntax")
	flags.BoolVar(&f.create, "create", false, "declare the queue or stream if it is missing")
	flags.StringVar(&f.username, "username", "", "the `name` to log in with (default: the URL's, else $ROUTER_USERNAME)")
	flags.StringVar(&f.password, "password", "", "the `password` (default: the URL's, else $ROUTER_PASSWORD, which other users cannot see)")
	flags.StringVar(&f.credentials, "credentials", "", "a NATS .creds `file`")
	flags.StringVar(&f.tls.CA, "ca", "", "a PEM `file` of the authorities that verify the broker (default: the system's)")
	flags.StringVar(&f.tls.Cert, "cert", "", "a PEM `file` with the client's certificate")
	flags.StringVar(&f.tls.Key, "key", "", "a PEM `file` with the key of --cert")
	command.MarkFlagsMutuallyExclusive("queue", "topic", "address")
	command.MarkFlagsRequiredTogether("cert", "key")
}

func (f *targetFlags) resolve(command *cobra.Command, url string) (bridge.Broker, message.Address, error) {
	address := message.Address{Name: cmp.Or(f.queue, f.topic, f.raw)}
	switch {
	case f.queue != "":
		address.Kind = message.Queue
	case f.topic != "":
		address.Kind = message.Topic
	case f.raw == "":
		return nil, address, usageError(command, errors.New("name a --queue, a --topic or an --address"))
	}
	settings, err := config.ParseBrokerURL(url)
	if err != nil {
		return nil, address, fmt.Errorf("the broker's URL: %w", err)
	}
	username, _ := config.LookupEnv("ROUTER_USERNAME")
	password, _ := config.LookupEnv("ROUTER_PASSWORD")
	settings.Username, settings.Password = cmp.Or(f.username, settings.Username, username), cmp.Or(f.password, settings.Password, password)
	settings.Create, settings.Credentials = f.create, f.credentials
	if f.credentials != "" && settings.Protocol != config.NATS {
		return nil, address, errors.New("--credentials is only for NATS")
	} else if f.credentials != "" {
		if err := config.CheckCredentials(f.credentials); err != nil {
			return nil, address, fmt.Errorf("--credentials: %w", err)
		}
	}
	if f.tls != (config.TLS{}) {
		if scheme := settings.URL.Scheme; scheme == "amqp" || scheme == "stomp" || scheme == "nats" || scheme == "http" {
			return nil, address, fmt.Errorf("%s:// does not encrypt; with --ca or --cert, use amqps://, stomp+ssl://, tls:// or https://", scheme)
		}
		settings.TLS = &f.tls
	}
	broker, err := dial.Broker(app.Endpoint(settings))
	return broker, address, err
}
