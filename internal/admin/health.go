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
	var reasons []string
	if route.Roster != nil && route.Roster.Trouble != "" {
		reasons = append(reasons, "the store cannot be used")
	}
	if !route.Source.Connected && !route.Source.Standby {
		reasons = append(reasons, "the source is not connected")
	}
	if route.Store != nil && route.Store.Full != "" {
		reasons = append(reasons, "the store is full")
	}
	for _, to := range route.Destinations {
		if route.Store == nil && !to.Sink.Connected {
			reasons = append(reasons, fmt.Sprintf("destination %q is not connected", to.Name))
		}
	}
	return strings.Join(reasons, ", ")
}
