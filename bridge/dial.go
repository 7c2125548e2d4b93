package bridge

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
)

// Dial connects to the endpoint's host, on defaultPort unless its URL names one.
// An encrypted connection has finished its handshake, and has verified the
// broker's certificate against the host's name unless TLS says otherwise.
func (e Endpoint) Dial(ctx context.Context, defaultPort string, encrypted bool) (net.Conn, error) {
	address := net.JoinHostPort(e.URL.Hostname(), cmp.Or(e.URL.Port(), defaultPort))
	dialer := &net.Dialer{Timeout: e.SilenceLimit()}
	if !encrypted {
		return dialer.DialContext(ctx, "tcp", address)
	}
	config, err := e.TLSConfig()
	if err != nil {
		return nil, err
	}
	return (&tls.Dialer{NetDialer: dialer, Config: config}).DialContext(ctx, "tcp", address)
}

// TLSConfig is the configuration for a new connection.
func (e Endpoint) TLSConfig() (*tls.Config, error) {
	if e.TLS == nil {
		return &tls.Config{}, nil
	}
	return e.TLS()
}
