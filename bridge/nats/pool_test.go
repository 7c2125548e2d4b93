package nats_test

import (
	"fmt"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

func TestManyRoutesNeedFewConnections(t *testing.T) {
	const routes, mostConnections = 200, 10
	f := withoutStream(t)
	root := f.subject
	must(f.js.CreateStream(f.ctx, jetstream.StreamConfig{Name: root, Subjects: []string{root + ".*"}, Storage: jetstream.MemoryStorage}))
	proxied, proxy := f.queue.Proxied(t)
	f.endpoint = proxied.Endpoint()
	f.broker = f.reach()
	var sources []*reading
	for route := range routes {
		f.subject = fmt.Sprint(root, ".", route)
		sources = append(sources, f.read(named(fmt.Sprint("route", route))))
		f.write().send(numbers(3*route, 3*route+2), bridge.Accepted)
	}
	if open := proxy.Connections(); open > mostConnections {
		t.Errorf("%d routes have %d connections", routes, open)
	}

	// One closes with messages in hand and one breaks, on a socket that others go on using.
	const last = routes - 1
	sources[last].ack(sources[last].expect(3*last, 3*last+2)[:1])
	f.check(sources[last].close())
	f.read(named(fmt.Sprint("route", last))).consume(3*last+1, 3*last+2)
	sources[last-1].expect(3*last-3, 3*last-1)
	f.check(f.js.DeleteConsumer(f.ctx, root, fmt.Sprint("route", last-1)))
	sources[last-1].expectBreak("eleted")
	for route, source := range sources[:last-1] {
		source.consume(3*route, 3*route+2)
		f.check(source.Flush(f.ctx))
	}
}

func TestAForbiddenSubjectBreaksOnlyItsOwnSink(t *testing.T) {
	t.Parallel()
	f := onServer(t, "nats", &server.Options{JetStream: true, Users: []*server.User{{
		Username: "app", Password: "secret", Permissions: &server.Permissions{Publish: &server.SubjectPermission{Deny: []string{"Forbidden"}}},
	}}})
	f.kind, f.endpoint.Username, f.endpoint.Password = message.Topic, "app", "secret"
	f.broker = f.reach()
	for range 4 { // the first have sockets of their own
		f.subject = "Forbidden"
		forbidden := f.write()
		f.subject = "allowed"
		allowed := f.write()
		f.check(forbidden.Send(f.ctx, numbers(1, 1)))
		result, err := forbidden.recorder.Next(f.ctx)
		if err == nil {
			t.Fatalf("a forbidden send is %q", result.Outcome)
		}
		f.wantError(err, "Permissions Violation")
		allowed.send(numbers(1, 20), bridge.Accepted)
	}
}
