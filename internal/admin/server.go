// Package admin is how a running router is watched and operated over HTTP: the
// API and its client, the status page, metrics and health.
package admin

import (
	"cmp"
	"crypto/rand"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	httpbridge "github.com/wasmrouter/wasmrouter/bridge/http"
	"github.com/wasmrouter/wasmrouter/router"
)

// Options say where to serve, and what. The functions are called for each
// request, since a reload changes their answers.
type Options struct {
	Listen string
	// Token opens the API. While it is empty, one that is generated into a file does.
	Token     func() string
	Pipelines func() []*router.Pipeline
	// FilterCounters may be nil.
	FilterCounters func() []FilterCounter
	// ReloadError says why the last reload was refused, if it was. It may be nil.
	ReloadError func() error
	Version     string
	Logger      *slog.Logger
}

// FilterCounter is a count that a filter keeps.
type FilterCounter struct {
	Route, Filter, Name string
	Value               uint64
}

// Server is a running admin API.
type Server struct {
	http        *httpbridge.Server
	address     string
	removeToken func()
	depths      *sourceDepths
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
	server := &Server{address: listener.Addr().String(), depths: newSourceDepths()}
	// It is saved even beside a config's token, which a reload may take away.
	generated := rand.Text()
	_, port, _ := net.SplitHostPort(server.address) // a TCP address has one
	if server.removeToken, err = saveToken(generated, port); err != nil && options.Token() == "" {
		options.Logger.Warn("the admin token cannot be saved, so no command can use the API; set admin { token }", "reason", err)
	}
	options.Logger.Info("serving the admin API", "url", "http://"+server.address)

	api := api{Options: options, depths: server.depths}
	mux := http.NewServeMux()
	mux.Handle("/api/", requireToken(func() string { return cmp.Or(options.Token(), generated) }, api.handler()))
	mux.Handle("GET /metrics", api.metricsHandler())
	mux.HandleFunc("GET /{$}", servePage)
	mux.HandleFunc("GET /page/{file}", servePage)
	mux.HandleFunc("GET /healthz", serveHealth)
	mux.HandleFunc("GET /readyz", api.serveReadiness)
	server.http = httpbridge.Serve(listener, withWriteDeadline(httpbridge.Guard(mux)), nil, options.Logger)
	return server, nil
}

// withWriteDeadline keeps a client that stops reading from holding an answer, and a scrape's turn, for ever.
func withWriteDeadline(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(callTimeout)) // only a closed connection refuses
		next.ServeHTTP(w, r)
	})
}

// Close lets the requests that are under way end, and removes the generated token.
func (s *Server) Close() {
	s.removeToken()
	_ = s.http.Close() // only closing the listener can fail
	s.depths.close()
}

func requireToken(token func() string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !httpbridge.HasToken(r, bridge.Secret(token())) {
			w.Header().Set("WWW-Authenticate", "Bearer")
			respond(w, http.StatusUnauthorized, failure{Error: "the admin token is missing or wrong"})
			return
		}
		next.ServeHTTP(w, r)
	})
}
