package http_test

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	httpbridge "github.com/wasmrouter/wasmrouter/bridge/http"
	"github.com/wasmrouter/wasmrouter/message"
)

const patience = 30 * time.Second

var orders = message.Address{Kind: message.Queue, Name: "orders"}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func parse(t testing.TB, text string) *url.URL {
	t.Helper()
	parsed, err := url.Parse(text)
	must(t, err)
	return parsed
}

func listen(t testing.TB, options httpbridge.ListenOptions) *httpbridge.Listener {
	t.Helper()
	options.URL = parse(t, "http://127.0.0.1:0")
	if options.TLS != nil {
		options.URL.Scheme = "https"
	}
	l, err := httpbridge.Listen(options)
	must(t, err)
	t.Cleanup(func() { must(t, l.Close()) })
	return l
}

func attach(t testing.TB, l *httpbridge.Listener, route string, address message.Address, window int) bridge.Source {
	t.Helper()
	source, err := l.OpenSource(t.Context(), bridge.SourceSpec{Address: address, Reader: bridge.Reader{Route: route}, Window: window})
	must(t, err)
	return source
}

func receive(t testing.TB, source bridge.Source) []bridge.Delivery {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	batch, err := source.Receive(ctx, make([]bridge.Delivery, 0, 100))
	must(t, err)
	return batch
}

// accept receives and acknowledges one message.
func accept(t testing.TB, source bridge.Source) *message.Message {
	t.Helper()
	batch := receive(t, source)
	if len(batch) != 1 {
		t.Fatalf("got %d messages, want one", len(batch))
	}
	must(t, source.Ack([]bridge.Tag{batch[0].Tag}))
	return batch[0].Message
}

type answer struct {
	status int
	header http.Header
	body   string
}

// ask sends each "name: value" as it is spelt.
func ask(method, address, body string, headers ...string) answer {
	request, err := http.NewRequest(method, address, strings.NewReader(body))
	if err != nil {
		return answer{body: err.Error()}
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header[name] = append(request.Header[name], value)
	}
	request.Host = request.Header.Get("Host")
	response, err := (&http.Client{Timeout: patience}).Do(request)
	if err != nil {
		return answer{body: err.Error()}
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return answer{response.StatusCode, response.Header, string(text)}
}

func post(l *httpbridge.Listener, path, body string, headers ...string) <-chan answer {
	answered := make(chan answer, 1)
	go func() { answered <- ask("POST", l.URL().String()+path, body, headers...) }()
	return answered
}

func (a answer) expect(t testing.TB, status int, text string) answer {
	t.Helper()
	if a.status != status || !strings.Contains(a.body, text) {
		t.Fatalf("got %d %q, want %d with %q", a.status, a.body, status, text)
	}
	if (status == 429 || status == 503) && a.header.Get("Retry-After") == "" {
		t.Errorf("%d has no Retry-After", status)
	}
	return a
}

type results struct {
	reported chan bridge.Result
	broken   chan error
}

func (r results) Report(result bridge.Result) { r.reported <- result }
func (r results) Broken(err error)            { r.broken <- err }

func (r results) expect(t testing.TB, ref uint64, outcome bridge.Outcome) bridge.Result {
	t.Helper()
	select {
	case result := <-r.reported:
		if result.Ref != ref || result.Outcome != outcome {
			t.Fatalf("got %+v, want send %d to be %v", result, ref, outcome)
		}
		return result
	case <-time.After(patience):
		t.Fatalf("send %d has no result", ref)
		return bridge.Result{}
	}
}

func openSink(t testing.TB, broker bridge.Broker, address message.Address) (bridge.Sink, results) {
	t.Helper()
	r := results{make(chan bridge.Result, 1000), make(chan error, 1000)}
	sink, err := broker.OpenSink(t.Context(), bridge.SinkSpec{Address: address}, r)
	must(t, err)
	t.Cleanup(func() { must(t, sink.Close()) })
	return sink, r
}

func envelope(ref uint64, unit, body string) bridge.Envelope {
	return bridge.Envelope{Ref: ref, Unit: unit, Key: bridge.KeyOf(body), Message: &message.Message{Body: []byte(body)}}
}

func send(t testing.TB, sink bridge.Sink, batch ...bridge.Envelope) {
	t.Helper()
	must(t, sink.Send(t.Context(), batch))
}
