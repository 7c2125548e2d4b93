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
	if encrypted {
		return (&tls.Dialer{NetDialer: dialer, Config: e.TLS}).DialContext(ctx, "tcp", address)
	}
	return dialer.DialContext(ctx, "tcp", address)
}
