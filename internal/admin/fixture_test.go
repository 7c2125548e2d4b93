package admin

import (
	"context"
	"errors"
	"flag"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge/dial"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/router"
)

var screenshots = flag.String("screenshots", "", "a folder in which to save pictures of the page")

// patience bounds every wait. It is long because only a failure uses it up.
const patience = time.Minute

// fixture is an admin server over routes on a real broker.
type fixture struct {
	t      *testing.T
	server *Server

	mu          sync.Mutex
	token       string
	reloadError error
	pipelines   []*router.Pipeline
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	f := &fixture{t: t, token: "s3cret ü#&"}
	var err error
	f.server, err = Serve(Options{
		Listen: "127.0.0.1:0", Version: "v1.0.0", Logger: slog.New(slog.DiscardHandler),
		Token: locked(f, &f.token), Pipelines: locked(f, &f.pipelines), ReloadError: locked(f, &f.reloadError),
		FilterCounters: func() []FilterCounter {
			return []FilterCounter{{Route: "r", Filter: "f", Name: "\xfe", Value: 1}, {Route: "r", Filter: "f", Name: "\xff", Value: 2}}
		},
	})
	must(t, err)
	t.Cleanup(f.server.Close)
	return f
}

func locked[Value any](f *fixture, field *Value) func() Value {
	return func() Value {
		f.mu.Lock()
		defer f.mu.Unlock()
		return *field
	}
}

func (f *fixture) change(edit func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	edit()
}

func (f *fixture) client(token string) *Client {
	client, err := NewClient(f.server.address, token)
	must(f.t, err)
	return client
}

func (f *fixture) place(queue *testbroker.Queue) router.Place {
	broker, err := dial.Broker(queue.Endpoint())
	must(f.t, err)
	return router.Place{Broker: broker, BrokerName: "nats", Address: queue.Address()}
}

func (f *fixture) queue() router.Place { return f.place(testbroker.NATS.Shared(f.t).Queue(f.t)) }

// add makes a route that is not running yet. Only an operator retries what it holds.
func (f *fixture) add(name string, from router.Place, filters []router.Filter, to ...router.Destination) *router.Pipeline {
	pipeline, err := router.NewPipeline(router.Route{
		Name: name, From: router.Origin{Place: from}, Filters: filters, To: to, Tries: 1, HeldRetry: time.Hour, DrainTimeout: time.Millisecond,
	}, slog.New(slog.DiscardHandler))
	must(f.t, err)
	f.change(func() { f.pipelines = append(f.pipelines, pipeline) })
	return pipeline
}

func (f *fixture) run(pipeline *router.Pipeline) {
	var running sync.WaitGroup
	running.Go(func() {
		if err := pipeline.Run(f.t.Context()); err != nil {
			f.t.Error(err)
		}
	})
	f.t.Cleanup(running.Wait)
}

func (f *fixture) send(to router.Place, messages ...*message.Message) {
	must(f.t, transfer.Fill(f.t.Context(), to.Broker, to.Address, len(messages), func(n int) *message.Message { return messages[n] }))
}

func (f *fixture) expectNext(at router.Place, body string) {
	f.t.Helper()
	ctx, cancel := context.WithTimeout(f.t.Context(), patience)
	defer cancel()
	taken, err := transfer.Take(ctx, at.Broker, at.Address, 1)
	must(f.t, err)
	if string(taken[0].Body) != body {
		f.t.Fatalf("got %q, want %q", taken[0].Body, body)
	}
}

// get sends no token.
func (f *fixture) get(path string, edit ...func(*http.Request)) (status int, body string) {
	request, err := http.NewRequest(http.MethodGet, "http://"+f.server.address+path, nil)
	must(f.t, err)
	for _, edit := range edit {
		edit(request)
	}
	response, err := http.DefaultClient.Do(request)
	must(f.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(f.t, err)
	return response.StatusCode, string(text)
}

// picky fails each message whose body begins with "bad", until it is told to let that body pass.
type picky struct{ passes sync.Map }

func (p *picky) NamesUnits() bool { return false }

func (p *picky) Apply(m *message.Message, out []*message.Message) ([]*message.Message, error) {
	if _, passes := p.passes.Load(string(m.Body)); strings.HasPrefix(string(m.Body), "bad") && !passes {
		return out, errors.New(`filter "check": ` + string(m.Body))
	}
	return append(out, m), nil
}

func inUnit(unit, body string) *message.Message {
	return &message.Message{GroupID: unit, Kind: message.Text, Body: []byte(body)}
}

func expectText(t *testing.T, got string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(got, want) {
			t.Errorf("want %q in:\n%s", want, got)
		}
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
