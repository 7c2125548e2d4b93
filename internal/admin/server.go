// Package admin is the HTTP API through which a running router is operated, and its client.
package admin

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/wasmrouter/wasmrouter/internal/userdir"
	"github.com/wasmrouter/wasmrouter/router"
)

// Options say where to serve, and what.
type Options struct {
	Listen string
	// Token is generated into a file if it is empty.
	Token     string
	Pipelines func() []*router.Pipeline
	Logger    *slog.Logger
}

// Server is a running admin API.
type Server struct {
	http      *http.Server
	served    chan struct{}
	tokenFile string
}

// Serve starts the API. If it cannot have its address it takes a free port on
// loopback and says so, since moving messages matters more.
func Serve(options Options) (*Server, error) {
	listener, err := net.Listen("tcp", options.Listen)
	if err != nil {
		options.Logger.Warn("the admin address cannot be used, so the commands will need --admin with the one below", "reason", err)
		if listener, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
			return nil, err
		}
	}
	server := &Server{served: make(chan struct{})}
	if options.Token == "" {
		options.Token = rand.Text()
		_, port, _ := net.SplitHostPort(listener.Addr().String()) // a TCP address has one
		if server.tokenFile, err = userdir.Write(options.Token, tokenFile(port)...); err != nil {
			server.tokenFile = ""
			options.Logger.Warn("the admin token cannot be saved, so no command can use the API; set admin { token }", "reason", err)
		}
	}
	options.Logger.Info("serving the admin API", "url", "http://"+listener.Addr().String())

	mux := http.NewServeMux()
	mux.Handle("/api/", requireToken(options.Token, api{pipelines: options.Pipelines}.handler()))
	server.http = &http.Server{
		Handler: mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute, MaxHeaderBytes: 256 << 10,
		ErrorLog: slog.NewLogLogger(options.Logger.Handler(), slog.LevelWarn),
	}
	go func() {
		defer close(server.served)
		if err := server.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			options.Logger.Error("the admin API has stopped", "reason", err)
		}
	}()
	return server, nil
}

func tokenFile(port string) []string { return []string{"admin", port + ".token"} }

// Close lets the requests that are under way end, and removes the generated token.
func (s *Server) Close() {
	if s.tokenFile != "" {
		_ = os.Remove(s.tokenFile) // it opens nothing any longer
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if s.http.Shutdown(ctx) != nil {
		_ = s.http.Close() // Shutdown has closed the listener, which is all that can fail
	}
	<-s.served
}

func requireToken(token string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) != 1 {
			w.Header().Set("WWW-Authenticate", "Bearer")
			respond(w, http.StatusUnauthorized, failure{Error: "the admin token is missing or wrong"})
			return
		}
		next.ServeHTTP(w, r)
	})
}
