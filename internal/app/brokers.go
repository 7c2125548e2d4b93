package app

import (
	"errors"
	"fmt"
	"log/slog"
	"net/url"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/bridge/dial"
	"github.com/wasmrouter/wasmrouter/config"
	"github.com/wasmrouter/wasmrouter/internal/embedded"
)

// brokerSet has a bridge for each broker of a config, and the servers behind
// those that the router serves itself.
type brokerSet struct {
	bridges map[string]bridge.Broker
	servers []*embedded.Server
}

func (s *brokerSet) start(loaded *config.Config, logger *slog.Logger) error {
	s.bridges = map[string]bridge.Broker{}
	for _, broker := range loaded.Brokers {
		if err := s.add(broker, loaded.MaxMessageSize, logger.With("broker", broker.Name)); err != nil {
			return fmt.Errorf("broker %q: %w", broker.Name, err)
		}
	}
	return nil
}

func (s *brokerSet) add(broker *config.Broker, maxMessageSize int, logger *slog.Logger) error {
	endpoint := Endpoint(broker)
	if broker.Listen {
		server, err := embedded.Start(embedded.Options{
			Listen: broker.URL, Dir: broker.Dir, Username: broker.Username, Password: broker.Password,
			MaxMessageSize: maxMessageSize, Logger: logger,
		})
		if err != nil {
			return err
		}
		s.servers = append(s.servers, server)
		endpoint.URL = server.URL()
		logger.Info("serving NATS", "url", endpoint.URL, "dir", broker.Dir)
	}
	var bridges []bridge.Broker
	for _, endpoint.URL = range append([]*url.URL{endpoint.URL}, broker.Fallbacks...) {
		next, err := dial.Broker(endpoint)
		if err != nil {
			return err
		}
		bridges = append(bridges, next)
	}
	if s.bridges[broker.Name] = bridges[0]; len(bridges) > 1 {
		s.bridges[broker.Name] = bridge.Failover(bridges...)
	}
	return nil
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

func (s *brokerSet) close() (err error) {
	for _, server := range s.servers {
		err = errors.Join(err, server.Close())
	}
	return err
}

// Broker is the bridge to the named broker of a started app.
func (a *App) Broker(name string) bridge.Broker { return a.brokers.bridges[name] }
