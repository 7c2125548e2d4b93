package tracing

import (
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/router"
)

const (
	traceID = "0af7651916cd43dd8448eb211c80319c"
	spanID  = "b7ad6b7169203331"
	sampled = "00-" + traceID + "-" + spanID + "-01"
)

func entryWith(name string, value message.Value) *router.Entry {
	return &router.Entry{TakenAt: 1_700_000_000_000, Message: &message.Message{
		ID: "m1", Body: []byte("body"), Properties: message.Properties{{Name: name, Value: value}},
	}}
}

// newTracer's log may be read after Close.
func newTracer(t testing.TB, path string, collect http.HandlerFunc) (*Tracer, *strings.Builder) {
	collector := httptest.NewServer(collect)
	t.Cleanup(collector.Close)
	var log strings.Builder
	tracer, err := New(collector.URL+path, map[string]string{"X-Key": "secret"}, "v1", slog.New(slog.NewTextHandler(&log, nil)))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(tracer.Close)
	return tracer, &log
}

func TestASpanBecomesTheParentAndIsExported(t *testing.T) {
	exported := make(chan string, 1)
	tracer, _ := newTracer(t, "", func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/v1/traces" || r.Header.Get("X-Key") != "secret" || r.Header.Get("Content-Type") != "application/json" {
			t.Errorf("posted to %s with %v", r.URL, r.Header)
		}
		body, _ := io.ReadAll(r.Body)
		exported <- string(body)
	})
	entry := entryWith("Traceparent", message.UntypedValue(sampled))
	sent, end := tracer.Sending("orders", "cloud", entry)
	end(bridge.Result{Outcome: bridge.Refused, Reason: errors.New("too large")})

	request := gjson.Get(<-exported, "resourceSpans.0")
	span := request.Get("scopeSpans.0.spans.0")
	for path, want := range map[string]string{
		"traceId": `"` + traceID + `"`, "parentSpanId": `"` + spanID + `"`, "name": `"send cloud"`, "kind": "4",
		"startTimeUnixNano": `"1700000000000000000"`, "status": `{"code":2,"message":"too large"}`,
		`attributes.#(key="messaging.message.id").value`:        `{"stringValue":"m1"}`,
		`attributes.#(key="messaging.message.body.size").value`: `{"intValue":"4"}`,
		`attributes.#(key="error.type").value`:                  `{"stringValue":"refused"}`,
	} {
		if got := span.Get(path).Raw; got != want {
			t.Errorf("%s is %s, not %s", path, got, want)
		}
	}
	if version := request.Get(`resource.attributes.#(key="service.version").value.stringValue`).Str; version != "v1" {
		t.Errorf("the version is %q", version)
	}
	want := message.UntypedValue("00-" + traceID + "-" + span.Get("spanId").Str + "-01")
	if got, _ := sent.Properties.Get("Traceparent"); !got.Equal(want) || got.Raw() == sampled || entry.Message.Properties[0].Value.Raw() != sampled {
		t.Errorf("sent %v, and kept %v", sent.Properties, entry.Message.Properties)
	}
}

func TestOtherMessagesPassUntouched(t *testing.T) {
	tracer, _ := newTracer(t, "", func(http.ResponseWriter, *http.Request) { t.Error("a span was exported") })
	expectUntouched := func(entry *router.Entry) {
		if sent, end := tracer.Sending("r", "d", entry); sent != entry.Message || end != nil {
			t.Errorf("%v was traced", entry.Message.Properties)
		}
	}
	expectUntouched(entryWith("other", message.StringValue(sampled)))
	expectUntouched(entryWith("traceparent", message.LongValue(1)))
	for _, text := range []string{"", "junk", sampled[:54] + "0", "ff" + sampled[2:], strings.Replace(sampled, spanID, "0000000000000000", 1)} {
		expectUntouched(entryWith("traceparent", message.StringValue(text)))
	}
	tracer.Close()
	expectUntouched(entryWith("traceparent", message.StringValue(sampled)))
}

func TestADeadCollectorBlocksNothingAndIsLoggedOnce(t *testing.T) {
	for name, collect := range map[string]http.HandlerFunc{
		"failing": func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) },
		"silent": func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
		},
	} {
		t.Run(name, func(t *testing.T) {
			tracer, log := newTracer(t, "/own/path?key=secret", collect)
			entry := entryWith("traceparent", message.StringValue(sampled))
			for range 2 * queuedSpans {
				_, end := tracer.Sending("r", "d", entry)
				end(bridge.Result{Outcome: bridge.Accepted})
			}
			tracer.Close()
			if text := log.String(); strings.Count(text, "\n") != 1 || strings.Contains(text, "secret") {
				t.Errorf("the log is:\n%s", text)
			}
		})
	}
}

func BenchmarkSending(b *testing.B) {
	for _, property := range []string{"untraced", "traceparent"} {
		b.Run(property, func(b *testing.B) {
			tracer, _ := newTracer(b, "", func(http.ResponseWriter, *http.Request) {})
			entry := entryWith(property, message.StringValue(sampled))
			for b.Loop() {
				if _, end := tracer.Sending("r", "d", entry); end != nil {
					end(bridge.Result{Outcome: bridge.Accepted})
				}
			}
		})
	}
}
