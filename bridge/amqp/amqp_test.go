package amqp

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/bridge/bridgetest"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	for _, kind := range []testbroker.Kind{testbroker.RabbitAMQP, testbroker.RabbitAMQPQuorum} {
		t.Run(kind.Name, func(t *testing.T) {
			t.Parallel()
			newBroker := New
			if *allShared {
				newBroker = newCrowded
			}
			suite := bridgetest.Suite{Kind: kind, New: newBroker}
			if kind.Name == testbroker.RabbitAMQPQuorum.Name {
				suite.New = func(endpoint bridge.Endpoint) bridge.Broker { return neverPeeking{newBroker(endpoint)} }
			}
			suite.Run(t)
		})
	}
}

// neverPeeking reads in the usual way instead. The suite has no place for a
// refusal to peek, which TestPeekIsRefusedWhereItCouldDiscard covers.
type neverPeeking struct{ bridge.Broker }

func (b neverPeeking) OpenSource(ctx context.Context, spec bridge.SourceSpec) (bridge.Source, error) {
	spec.Peek = false
	return b.Broker.OpenSource(ctx, spec)
}

func must(t testing.TB, err error) {
	if err != nil {
		t.Helper()
		t.Fatal(err)
	}
}

func mustMention(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("want an error with %q, got: %v", text, err)
	}
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

// plainConn is another application's connection to the queue's broker.
func plainConn(t testing.TB, queue *testbroker.Queue) *amqp.Conn {
	conn, err := amqp.Dial(t.Context(), queue.URL.String(), &amqp.ConnOptions{SASLType: amqp.SASLTypePlain(testbroker.Username, testbroker.Password)})
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func plainSession(t testing.TB, queue *testbroker.Queue) *amqp.Session {
	session, err := plainConn(t, queue).NewSession(t.Context(), nil)
	must(t, err)
	return session
}

func openSource(t *testing.T, broker bridge.Broker, spec bridge.SourceSpec) bridge.Source {
	t.Helper()
	source, err := broker.OpenSource(patient(t), spec)
	must(t, err)
	t.Cleanup(func() { _ = source.Close(context.Background()) })
	return source
}

func receive(t *testing.T, source bridge.Source, count int) []bridge.Delivery {
	t.Helper()
	ctx, batch := patient(t), make([]bridge.Delivery, 0, count)
	for len(batch) < count {
		var err error
		batch, err = source.Receive(ctx, batch)
		must(t, err)
	}
	return batch
}
