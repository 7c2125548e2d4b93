package nats

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/wasmrouter/wasmrouter/bridge"
)

// Connector returns a function that opens a plain client connection to the endpoint
// or one of its fallbacks. Unlike a bridge's, that connection reconnects by itself
// for ever, and fails whatever is sent while it is down. ctx bounds only the opening.
func Connector(endpoint bridge.Endpoint, fallbacks ...*url.URL) func(context.Context, ...nats.Option) (*nats.Conn, error) {
	var urls, hosts []string
	for _, server := range append([]*url.URL{endpoint.URL}, fallbacks...) {
		urls, hosts = append(urls, server.Scheme+"://"+server.Host), append(hosts, server.Host)
	}
	return func(ctx context.Context, extra ...nats.Option) (*nats.Conn, error) {
		dialer := &openingDialer{opening: ctx}
		configure := func(options *nats.Options) error {
			options.MaxReconnect, options.ReconnectBufSize, options.IgnoreAuthErrorAbort = -1, -1, true
			options.IgnoreDiscoveredServers, options.NoRandomize = true, true
			options.CustomDialer, options.SkipHostLookup = dialer, true
			options.Timeout, options.WriteBufferSize = endpoint.SilenceLimit(), writeBufferSize
			err := logIn(endpoint, options)
			if options.Secure {
				renewTLS(endpoint, options)
			}
			for _, option := range extra {
				err = cmp.Or(err, option(options))
			}
			dialer.Timeout = options.Timeout
			return err
		}
		core, err := nats.Connect(strings.Join(urls, ","), configure)
		if dialer.opened(); err != nil {
			return nil, fmt.Errorf("cannot connect to NATS at %s: %w", strings.Join(hosts, ", "), explainLogin(err))
		}
		return core, nil
	}
}

// openingDialer cuts its sockets if a context ends before the connection is open.
type openingDialer struct {
	net.Dialer

	mu      sync.Mutex
	opening context.Context
	spare   []func() bool
}

func (d *openingDialer) Dial(network, address string) (net.Conn, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.opening == nil {
		return d.Dialer.Dial(network, address)
	}
	socket, err := d.DialContext(d.opening, network, address)
	if err == nil {
		d.spare = append(d.spare, context.AfterFunc(d.opening, func() { _ = socket.Close() }))
	}
	return socket, err
}

func (d *openingDialer) opened() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, spare := range d.spare {
		spare()
	}
	d.opening, d.spare = nil, nil
}

func logIn(endpoint bridge.Endpoint, options *nats.Options) error {
	options.Name = "wasmrouter"
	if endpoint.URL.Scheme == "tls" {
		config, err := endpoint.TLSConfig()
		if err != nil {
			return err
		}
		options.Secure, options.TLSConfig = true, config
	}
	if endpoint.Username == "" {
		options.Token = string(endpoint.Password)
	} else {
		options.User, options.Password = endpoint.Username, string(endpoint.Password)
	}
	if endpoint.Credentials != "" {
		return nats.UserCredentials(endpoint.Credentials)(options)
	}
	return nil
}

// renewTLS has each reconnection read the certificates as they are then.
func renewTLS(endpoint bridge.Endpoint, options *nats.Options) {
	options.RootCAsCB = func() (*x509.CertPool, error) {
		config, err := endpoint.TLSConfig()
		if err != nil {
			return nil, err
		}
		return config.RootCAs, nil
	}
	if len(options.TLSConfig.Certificates) > 0 {
		options.TLSCertCB = func() (tls.Certificate, error) {
			config, err := endpoint.TLSConfig()
			if err != nil || len(config.Certificates) == 0 {
				return tls.Certificate{}, err
			}
			return config.Certificates[0], nil
		}
	}
}

func explainLogin(err error) error {
	if errors.Is(err, nats.ErrAuthorization) {
		return fmt.Errorf("%w: check the username and password, or the credentials", err)
	}
	return err
}
