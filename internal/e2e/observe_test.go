package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/router"
)

// metric reads one that has no labels.
func (r *routerProcess) metric(name string) float64 {
	r.t.Helper()
	_, rest, _ := strings.Cut(r.scrape(), "\n"+name+" ")
	var value float64
	_, err := fmt.Sscan(rest, &value)
	must(r.t, err)
	return value
}

// scrape sends no token.
func (r *routerProcess) scrape() string {
	r.t.Helper()
	response, err := http.Get(strings.TrimSuffix(r.adminURL(), "/") + "/metrics")
	must(r.t, err)
	defer response.Body.Close()
	metrics, err := io.ReadAll(response.Body)
	must(r.t, err)
	return string(metrics)
}

func TestEveryMetricThatIsNamedIsServed(t *testing.T) {
	t.Parallel()
	nats := testbroker.NATS.Shared(t)
	from, to := nats.Queue(t), nats.Queue(t)
	running := startRouter(t, routeConfig(from, to, deadLetterBlock(nats.Queue(t)))+withStore)
	send(t, from, text("1"))
	running.awaitStatus("it is sent", func(route router.RouteStatus) bool { return route.Destinations[0].Sent == 1 })
	var metrics string
	eventually(t, "the source's depth is known", func() bool {
		metrics = running.scrape()
		return strings.Contains(metrics, "router_source_depth_messages")
	})

	named := func(file string) []string {
		content, err := os.ReadFile("../../" + file)
		must(t, err)
		names := regexp.MustCompile(`\b(router|process|go)_\w+`).FindAllString(string(content), -1)
		if len(names) == 0 {
			t.Errorf("%s names no metric", file)
		}
		return names
	}
	for _, file := range []string{"deploy/monitoring/dashboard.json", "deploy/monitoring/alerts.yml"} {
		for _, name := range named(file) {
			if !regexp.MustCompile(`(?m)^` + name + `[{ ]`).MatchString(metrics) {
				t.Errorf("%s names %s, which is not served", file, name)
			}
		}
	}
	documented := strings.Join(named("docs/monitoring.md"), " ") + " "
	for _, served := range regexp.MustCompile(`# TYPE (router_\w+ )`).FindAllStringSubmatch(metrics, -1) {
		if !strings.Contains(documented, served[1]) {
			t.Errorf("the docs leave out %s", served[1])
		}
	}
}

func TestADeadDestinationIsReadyOnlyWithAStore(t *testing.T) {
	t.Parallel()
	directAndStored(t, func(t *testing.T, store string) {
		nats := testbroker.NATS.Shared(t)
		from := nats.Queue(t)
		to, proxy := nats.Queue(t).Proxied(t)
		running := startRouter(t, routeConfig(from, to)+store)
		running.awaitStatus("all is connected", func(route router.RouteStatus) bool {
			return route.Source.Connected && route.Destinations[0].Sink.Connected
		})
		running.operate("health", "--ready")
		proxy.Close()
		send(t, from, text("1"))
		running.awaitStatus("the message waits", func(route router.RouteStatus) bool {
			to := route.Destinations[0]
			return !to.Sink.Connected && !to.OldestAt.IsZero()
		})
		expectText(t, running.operate("status"), "1 pending (the oldest for ")
		eventually(t, "the depth is shown", func() bool { return strings.Contains(running.operate("status"), " waiting at the source") })

		running.operate("health")
		if output, err := running.try("health", "--ready"); (err == nil) != (store != "") {
			t.Errorf("health --ready: %v\n%s", err, output)
		} else if err != nil {
			expectText(t, output, fmt.Sprintf(`destination "to/%s" is not connected`, to.Name), `route "test": `)
		}
	})
}

func TestATraceGoesThroughTheRouter(t *testing.T) {
	t.Parallel()
	var exported lockedBuffer
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(&exported, r.Body) }))
	t.Cleanup(collector.Close)
	nats := testbroker.NATS.Shared(t)
	from, to := nats.Queue(t), nats.Queue(t)
	const traceID, producerID = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
	traced := text("1")
	traced.Properties.Set("traceparent", message.StringValue("00-"+traceID+"-"+producerID+"-01"))
	send(t, from, traced)
	startRouter(t, routeConfig(from, to)+fmt.Sprintf("tracing { endpoint = %q }\n", collector.URL))

	parent, _ := take(t, to, 1)[0].Properties.Get("traceparent")
	routerID := strings.TrimSuffix(strings.TrimPrefix(parent.Raw(), "00-"+traceID+"-"), "-01")
	span := fmt.Sprintf(`"traceId":%q,"spanId":%q,"parentSpanId":%q`, traceID, routerID, producerID)
	eventually(t, "the collector has "+span, func() bool { return strings.Contains(exported.String(), span) })
}
