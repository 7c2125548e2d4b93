// Package http is the bridge for applications that have no broker client. They
// post to a [Listener] and pull from it, or are posted to as a [Webhook].
package http

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxConnections = 1024
	maxHeaderBytes = 128 << 10
	headerTimeout  = 10 * time.Second
	// transferTimeout bounds an idle connection, and each stride of a request or an answer.
	// A bound on the whole would keep a large message from ever crossing a slow link.
	transferTimeout = time.Minute
	stride          = 256 << 10
	closeGrace      = time.Second
)

// Server is an HTTP/1.1 server that bounds its connections, headers and slow clients.
type Server struct {
	http   *http.Server
	served chan struct{}
}

// Serve answers on the socket until Close. Unless tlsConfig is nil it encrypts,
// and calls that for each connection: Certificates are the server's, and RootCAs,
// if set, are the authorities of the certificate that each client must then show.
// The handler bounds the bodies that it reads.
func Serve(socket net.Listener, handler http.Handler, tlsConfig func() (*tls.Config, error), logger *slog.Logger) *Server {
	s := &Server{served: make(chan struct{}), http: &http.Server{
		Handler: handler, MaxHeaderBytes: maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout, ReadTimeout: transferTimeout, IdleTimeout: transferTimeout,
		ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			return context.WithValue(ctx, connectionKey{}, c)
		},
		ConnState: func(c net.Conn, state http.ConnState) { c.(*connection).enter(state) },
	}}
	bounded := &boundedSocket{Listener: socket, slots: make(chan struct{}, maxConnections), closed: make(chan struct{})}
	if tlsConfig != nil {
		bounded.tls = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return serverTLS(tlsConfig) }}
	}
	go func() {
		defer close(s.served)
		if err := s.http.Serve(bounded); !errors.Is(err, http.ErrServerClosed) {
			logger.Error("the HTTP server has stopped", "address", socket.Addr(), "reason", err)
		}
	}()
	return s
}

// Close gives the requests that are under way a moment to end, and frees the port.
func (s *Server) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), closeGrace)
	defer cancel()
	err := s.http.Shutdown(ctx)
	if err != nil {
		err = s.http.Close()
	}
	<-s.served
	return err
}

func serverTLS(load func() (*tls.Config, error)) (*tls.Config, error) {
	given, err := load()
	if err != nil {
		return nil, err
	}
	if len(given.Certificates) == 0 {
		return nil, errors.New("serving TLS needs a cert and a key")
	}
	config := &tls.Config{Certificates: given.Certificates, ClientCAs: given.RootCAs}
	if given.RootCAs != nil {
		config.ClientAuth = tls.RequireAndVerifyClientCert
	}
	return config, nil
}

// boundedSocket leaves clients in the system's backlog while every slot is taken.
type boundedSocket struct {
	net.Listener
	tls    *tls.Config
	slots  chan struct{}
	closed chan struct{}
}

func (s *boundedSocket) Accept() (net.Conn, error) {
	select {
	case s.slots <- struct{}{}:
	case <-s.closed:
		return nil, net.ErrClosed
	}
	c, err := s.Listener.Accept()
	if err != nil {
		<-s.slots
		return nil, err
	}
	if s.tls != nil {
		c = tls.Server(c, s.tls)
	}
	return &connection{Conn: c, encrypted: s.tls != nil, release: sync.OnceFunc(func() { <-s.slots })}, nil
}

// Close is called once, which net/http sees to.
func (s *boundedSocket) Close() error {
	close(s.closed)
	return s.Listener.Close()
}

// connection keeps the head of each request as it was sent, because net/http
// changes the case of header names and a property's name is case-sensitive.
//
// It records from when the connection is new or idle until it is active, which
// net/http says once it has read a head. No other read runs at those times.
type connection struct {
	asked atomic.Pointer[time.Time]
	net.Conn
	encrypted bool
	release   func()
	recording bool
	head      []byte
	// strode is how much of a body has come since the deadline was set.
	strode int
}

type connectionKey struct{}

func connectionOf(r *http.Request) *connection {
	c, _ := r.Context().Value(connectionKey{}).(*connection)
	return c
}

func (c *connection) enter(state http.ConnState) {
	switch state {
	case http.StateNew, http.StateIdle:
		c.recording, c.head, c.strode = true, c.head[:0], 0
	case http.StateActive:
		c.recording = false
	}
}

func (c *connection) Read(buffer []byte) (int, error) {
	n, err := c.Conn.Read(buffer)
	if c.recording && len(c.head) < 2*maxHeaderBytes {
		c.head = append(c.head, buffer[:n]...)
	} else if c.strode += n; c.strode >= stride && !c.recording {
		c.strode = 0
		_ = c.SetReadDeadline(time.Now().Add(transferTimeout)) // if it is closed, the next read says so
	}
	return n, err
}

// SetWriteDeadline lets a handler be stricter than transferTimeout. net/http clears it after each request.
func (c *connection) SetWriteDeadline(deadline time.Time) error {
	c.asked.Store(&deadline)
	return c.Conn.SetWriteDeadline(deadline)
}

func (c *connection) Write(data []byte) (written int, err error) {
	for part := range slices.Chunk(data, stride) {
		deadline := time.Now().Add(transferTimeout)
		if asked := c.asked.Load(); asked != nil && !asked.IsZero() && asked.Before(deadline) {
			deadline = *asked
		}
		_ = c.Conn.SetWriteDeadline(deadline) // if it is closed, the write says so
		n, err := c.Conn.Write(part)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

// CloseWrite lets net/http get a refusal to a client that is still sending.
func (c *connection) CloseWrite() error {
	if half, can := c.Conn.(interface{ CloseWrite() error }); can {
		return half.CloseWrite()
	}
	return nil
}

func (c *connection) Close() error {
	defer c.release()
	return c.Conn.Close()
}
