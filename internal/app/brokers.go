package app

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"slices"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/bridge/dial"
	"github.com/wasmrouter/wasmrouter/bridge/http"
	"github.com/wasmrouter/wasmrouter/config"
	"github.com/wasmrouter/wasmrouter/internal/embedded"
	"github.com/wasmrouter/wasmrouter/router"
)

// brokerSet has a bridge for each broker of a config, by name.
type brokerSet map[string]openBroker

type openBroker struct {
	bridge.Broker
	digest config.Digest
	// stop is set for a broker that the router serves itself.
	stop func() error
}

// match opens and closes brokers until they are the config's. No route may be using one that changes.
func (s brokerSet) match(loaded *config.Config, logger *slog.Logger) error {
	if err := s.keepOnly(loaded.Brokers); err != nil {
		return err
	}
	for _, block := range loaded.Brokers {
		if _, isOpen := s[block.Name]; isOpen {
			continue
		}
		opened, err := open(block, cmp.Or(loaded.MaxMessageSize, router.DefaultMaxMessageSize), logger.With("broker", block.Name))
		if err != nil {
			return fmt.Errorf("broker %q: %w", block.Name, err)
		}
		opened.digest = block.Digest
		s[block.Name] = opened
	}
	// A post must not be answered before each route that should get it is there.
	for name, broker := range s {
		if listener, isListener := broker.Broker.(*http.Listener); isListener {
			var readers []http.Reader
			for _, route := range loaded.Routes {
				if route.From.Broker.Name == name {
					readers = append(readers, http.Reader{Route: reader(loaded, route).Route, From: route.From.Address})
				}
			}
			listener.Expect(readers...)
		}
	}
	return nil
}

func (s brokerSet) keepOnly(blocks []*config.Broker) (err error) {
	for name, broker := range s {
		if !slices.ContainsFunc(blocks, func(block *config.Broker) bool { return block.Name == name && block.Digest == broker.digest }) {
			if delete(s, name); broker.stop != nil {
				err = errors.Join(err, broker.stop())
			}
		}
	}
	return err
}

func open(block *config.Broker, maxMessageSize int, logger *slog.Logger) (opened openBroker, err error) {
	endpoint := Endpoint(block)
	switch {
	case block.Listen && block.Protocol == config.HTTP:
		listener, err := http.Listen(http.ListenOptions{
			URL: block.URL, Token: bridge.Secret(block.Token), TLS: endpoint.TLS, MaxMessageSize: maxMessageSize, Timeout: block.Timeout, Logger: logger,
		})
		if err != nil {
			return opened, err
		}
		logger.Info("serving HTTP", "url", listener.URL())
		return openBroker{Broker: listener, stop: listener.Close}, nil
	case block.Listen:
		server, err := embedded.Start(embedded.Options{
			Listen: block.URL, Dir: block.Dir, Username: block.Username, Password: block.Password, MaxMessageSize: maxMessageSize, Logger: logger,
		})
		if err != nil {
			return opened, err
		}
		endpoint.URL, opened.stop = server.URL(), server.Close
		logger.Info("serving NATS", "url", endpoint.URL, "dir", block.Dir)
	}

	var bridges []bridge.Broker
	for _, endpoint.URL = range append([]*url.URL{endpoint.URL}, block.Fallbacks...) {
		if block.Protocol == config.HTTP {
			opened.Broker = http.Webhook(endpoint, http.WebhookOptions{Headers: block.Headers, AcceptStatus: block.AcceptStatus, RefuseStatus: block.RefuseStatus})
		} else if opened.Broker, err = dial.Broker(endpoint); err != nil {
			return opened, err
		}
		bridges = append(bridges, opened.Broker)
	}
	if len(bridges) > 1 {
		opened.Broker = bridge.Failover(bridges...)
	}
	return opened, nil
}

// Endpoint is how a bridge reaches a broker of the config.
func Endpoint(broker *config.Broker) bridge.Endpoint {
	endpoint := bridge.Endpoint{
		URL: broker.URL, Username: broker.Username, Password: bridge.Secret(broker.Password),
		Timeout: broker.Timeout, DuplicateWindow: broker.DuplicateWindow, Create: broker.Create, Credentials: broker.Credentials,
	}
	if broker.TLS != nil {
		endpoint.TLS = broker.TLS.Load
	}
	for _, stream := range broker.Streams {
		endpoint.Streams = append(endpoint.Streams, bridge.Stream(stream))
	}
	return endpoint
}

// Broker is the bridge to the named broker, between Start and Run.
func (a *App) Broker(name string) bridge.Broker { return a.brokers[name].Broker }
