package admin

import (
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/wasmrouter/wasmrouter/router"
)

// An answer about health is the one, or begins with the other.
const (
	healthy = "ok\n"
	unready = "not ready\n"
)

func serveHealth(w http.ResponseWriter, _ *http.Request) {
	_, _ = io.WriteString(w, healthy) // only the client can make this fail
}

func (a api) serveReadiness(w http.ResponseWriter, r *http.Request) {
	var reasons []string
	for _, pipeline := range a.Pipelines() {
		if route := pipeline.Status(); !route.IsReady() {
			reasons = append(reasons, fmt.Sprintf("route %q: %s", route.Name, whyUnready(route)))
		}
	}
	if reasons == nil {
		serveHealth(w, r)
		return
	}
	http.Error(w, unready+strings.Join(reasons, "\n"), http.StatusServiceUnavailable)
}

// whyUnready is read without a token, so it leaves out what brokers have said, which can quote a message.
func whyUnready(route router.RouteStatus) string {
	if !route.Source.Connected {
		return "the source is not connected"
	}
	if route.Store != nil {
		return "the store is full"
	}
	var down []string
	for _, to := range route.Destinations {
		if !to.Sink.Connected {
			down = append(down, fmt.Sprintf("destination %q is not connected", to.Name))
		}
	}
	return strings.Join(down, ", ")
}
