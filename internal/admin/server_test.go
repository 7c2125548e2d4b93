package admin

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wasmrouter/wasmrouter/router"
)

func TestTokenFollowsAReload(t *testing.T) {
	f := newFixture(t)
	opens := func(token string) bool {
		_, err := Call[Status](t.Context(), f.client(token), http.MethodGet, "status", nil)
		return err == nil
	}
	first := f.token
	if !opens(first) || opens("") {
		t.Error("only the config's token should open the API")
	}
	f.change(func() { f.token = "" })
	if opens(first) || !opens("") {
		t.Error("only the generated token should open the API")
	}
}

func TestWhatIsOpenAndWhatIsGuarded(t *testing.T) {
	f := newFixture(t)
	for path, want := range map[string]int{"/": 200, "/page/main.js": 200, "/healthz": 200, "/readyz": 200, "/metrics": 200, "/api/status": 401, "/other": 404} {
		if status, _ := f.get(path); status != want {
			t.Errorf("%s answers %d, not %d", path, status, want)
		}
		if status, _ := f.get(path, func(r *http.Request) { r.Host = "rebound.example" }); status != http.StatusForbidden {
			t.Errorf("%s answers %d under another name", path, status)
		}
	}
}

func TestAParameterThatWouldGoUnseenIsRefused(t *testing.T) {
	f := newFixture(t)
	pipeline := f.add("orders", f.queue(), nil, router.Destination{Name: "cloud", Place: f.queue()})
	post := func(path, body string) (int, string) {
		return f.get("/api/"+path, func(r *http.Request) {
			r.Method, r.Body, r.ContentLength = http.MethodPost, io.NopCloser(strings.NewReader(body)), int64(len(body))
			r.Header.Set("Authorization", "Bearer "+f.token)
		})
	}
	for call, want := range map[[2]string]string{
		{"pause?rout=other"}:                 "no parameter",
		{"pause?route="}:                     "route is empty",
		{"pause?route=a;b"}:                  "semicolon",
		{"pause?route=orders&route=other"}:   "twice",
		{"pause", "route=other"}:             "not in a body",
		{"replay?route=orders&dry_run=1"}:    "true or false",
		{"replay?route=orders&select="}:      "select is empty",
		{"replay?route=orders&select=a>5%"}:  "invalid URL escape",
		{"replay?route=orders&count=1e1000"}: "whole number",
	} {
		if status, body := post(call[0], call[1]); status != http.StatusBadRequest || !strings.Contains(body, want) {
			t.Errorf("%q answers %d %s", call, status, body)
		}
	}
	if status, _ := post("pause?route="+strings.Repeat("x", 200<<10), ""); status != http.StatusRequestHeaderFieldsTooLarge {
		t.Errorf("a huge query is answered with %d", status)
	}
	if paused := pipeline.Status().Paused; paused != "" {
		t.Errorf("the route is %s", paused)
	}
}

func TestMetricsAndReadiness(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	from := f.queue()
	pipeline := f.add("orders", from, []router.Filter{&picky{}}, router.Destination{Name: "cloud", Place: f.queue()})
	if status, body := f.get("/readyz"); status != http.StatusServiceUnavailable || body != "not ready\nroute \"orders\": the source is not connected, destination \"cloud\" is not connected\n" {
		t.Errorf("before the route runs: %d %q", status, body)
	}
	f.run(pipeline)
	f.send(from, inUnit("a", "bad and private"), inUnit("a", "behind it"), inUnit("b", "fine"))
	eventually(t, "one is sent and one is held", func() bool {
		to := pipeline.Status().Destinations[0]
		return to.Sent == 1 && to.HeldUnits == 1
	})
	must(t, f.client("").Health(t.Context(), true))
	f.change(func() { f.reloadError = errors.New("private too") })

	var metrics string
	eventually(t, "the source is known to be empty", func() bool {
		_, metrics = f.get("/metrics")
		return strings.Contains(metrics, `router_source_depth_messages{route="orders"} 0`)
	})
	expectText(t, metrics, `router_received_total{route="orders"} 3`, `router_sent_total{route="orders",to="cloud"} 1`,
		`router_pending_messages{route="orders",to="cloud"} 2`, `router_held_units{route="orders",to="cloud"} 1`,
		`router_latency_seconds_bucket{route="orders",to="cloud",le="3600"} 1`,
		`router_config_reload_failed 1`, `router_build_info{version="v1.0.0"} 1`,
		`name="\"\\xfe\"",route="r"} 1`, `name="\"\\xff\"",route="r"} 2`)
	if strings.Contains(metrics, "private") {
		t.Errorf("the metrics quote a message or the config:\n%s", metrics)
	}
	promtool(t, metrics, "check", "metrics")
}

func promtool(t *testing.T, input string, args ...string) {
	t.Helper()
	command := exec.Command(tool(t, "promtool"), args...)
	command.Stdin = strings.NewReader(input)
	if output, err := command.CombinedOutput(); err != nil {
		t.Errorf("promtool %s: %v\n%s", args, err, output)
	}
}

func TestAlertRulesAndDashboardQueries(t *testing.T) {
	t.Parallel()
	const folder = "../../deploy/monitoring/"
	promtool(t, "", "check", "rules", "--lint-fatal", folder+"alerts.yml")
	promtool(t, "", "test", "rules", folder+"alerts_test.yml")

	text, err := os.ReadFile(folder + "dashboard.json")
	must(t, err)
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	must(t, json.Unmarshal(text, &dashboard))
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			rules += "  - record: query\n    expr: |\n      " + strings.ReplaceAll(target.Expr, "$__rate_interval", "1m") + "\n"
		}
	}
	expectText(t, rules, "router_sent_total")
	file := filepath.Join(t.TempDir(), "queries.yml")
	must(t, os.WriteFile(file, []byte(rules), 0o600))
	promtool(t, "", "check", "rules", "--lint=none", file)
}

func TestALateMessageIsATroubleUnlessAnotherExplainsIt(t *testing.T) {
	up, late := router.ConnectionStatus{Connected: true}, time.Now().Add(-time.Hour)
	troubles := TroublesOf(router.RouteStatus{Source: up, Destinations: []router.DestinationStatus{
		{Name: "idle", Sink: up}, {Name: "prompt", Sink: up, OldestAt: time.Now()},
		{Name: "late", Sink: up, OldestAt: late}, {Name: "held", Sink: up, OldestAt: late, HeldUnits: 1},
	}})
	if len(troubles) != 2 || troubles[0].Destination != "late" || troubles[1].Text != "1 unit held" {
		t.Errorf("the troubles are %+v", troubles)
	}
}

// slowSource's depth is how often it has been asked.
type slowSource struct {
	name  string
	delay time.Duration
	asked atomic.Int64
}

func (s *slowSource) Name() string { return s.name }

func (s *slowSource) SourceDepth(ctx context.Context) (int64, error) {
	asked := s.asked.Add(1)
	select {
	case <-time.After(s.delay):
		return asked, nil
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

func TestDepthsNeitherStallNorHammer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		depths := newSourceDepths()
		defer depths.close()
		sources := []*slowSource{{name: "quick"}, {name: "slow", delay: 2 * time.Second}, {name: "silent", delay: time.Hour}}
		began := time.Now()
		for range 100 {
			if got := readDepths(depths, sources); len(got) != 1 || got["quick"] != 1 {
				t.Fatalf("at first: %v", got)
			}
		}
		if waited := time.Since(began); waited != depthPatience {
			t.Errorf("a hundred reads waited for %s", waited)
		}
		time.Sleep(depthInterval)
		if got := readDepths(depths, sources); len(got) != 2 || got["quick"] != 2 || got["slow"] != 1 || sources[2].asked.Load() != 1 {
			t.Errorf("later: %v, and the silent one was asked %d times", got, sources[2].asked.Load())
		}
		time.Sleep(2 * depthLife)
		if got := readDepths(depths, sources[1:]); len(got) != 0 || len(depths.byRoute) != 2 {
			t.Errorf("old answers and routes are kept: %v, %v", got, depths.byRoute)
		}
	})
}
