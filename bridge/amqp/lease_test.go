package amqp

import (
	"context"
	"flag"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/bridge/amqp/management"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
	"github.com/wasmrouter/wasmrouter/message"
)

var allShared = flag.Bool("shared", false, "run the conformance suite with every source on a shared connection")

// newCrowded is a broker whose first few sources are already open.
func newCrowded(endpoint bridge.Endpoint) bridge.Broker {
	b, _ := New(endpoint).(*broker)
	b.sources.alone = nil
	return b
}

func replySpec() bridge.SourceSpec {
	return transfer.SourceSpec(message.Address{Kind: message.TemporaryQueue})
}

// mustBeAlive checks that a reply queue works, which it does only on its first connection.
func mustBeAlive(t *testing.T, broker bridge.Broker, replies bridge.Source) {
	t.Helper()
	must(t, transfer.Fill(patient(t), broker, replies.Traits().ReplyAddress, 1, withID))
	receive(t, replies, 1)
}

func TestSharedSourcesKeepOrder(t *testing.T) {
	t.Parallel()
	var running sync.WaitGroup
	defer running.Wait()
	for _, kind := range []testbroker.Kind{testbroker.RabbitAMQP, testbroker.RabbitAMQPQuorum} {
		rabbit := kind.Shared(t)
		running.Go(func() { t.Run(kind.Name, func(t *testing.T) { sharedSourcesKeepOrder(t, rabbit.Queue(t)) }) })
	}
}

func sharedSourcesKeepOrder(t *testing.T, direct *testbroker.Queue) {
	ctx := patient(t)
	must(t, transfer.Fill(ctx, New(direct.Endpoint()), direct.Address(), 300, withID))
	queue, proxy := direct.Proxied(t)
	endpoint := queue.Endpoint()
	endpoint.Timeout = 3 * time.Second
	broker, spec, first := newCrowded(endpoint), transfer.SourceSpec(queue.Address()), 0
	// read takes a window of messages, and acknowledges the first five.
	read := func(broker bridge.Broker, window int) bridge.Source {
		spec.Window = window
		source := openSource(t, broker, spec)
		var tags []bridge.Tag
		for i, delivery := range receive(t, source, window) {
			if delivery.Message.ID != strconv.Itoa(first+i) {
				t.Fatalf("got message %s where %d was due", delivery.Message.ID, first+i)
			}
			tags = append(tags, delivery.Tag)
		}
		first += 5
		must(t, source.Ack(tags[:5]))
		must(t, source.Flush(ctx))
		return source
	}
	awaitBreak := func(source bridge.Source) {
		for err := error(nil); err == nil; {
			_, err = source.Receive(ctx, make([]bridge.Delivery, 0, 100))
		}
		must(t, ctx.Err())
		_ = source.Close(ctx)
	}

	neighbour := openSource(t, broker, replySpec())
	for _, window := range []int{100, 20, 50} {
		must(t, read(broker, window).Close(ctx))
	}
	// Even with no time to close, the lock is left free for another router.
	expired, cancel := context.WithCancel(ctx)
	cancel()
	must(t, read(broker, 30).Close(expired))
	must(t, read(New(direct.Endpoint()), 100).Close(ctx))
	mustBeAlive(t, New(direct.Endpoint()), neighbour)

	source := read(broker, 50)
	_, err := broker.OpenSource(ctx, spec)
	mustMention(t, err, "another connection reads it")
	if proxy.Connections() != 1 {
		t.Fatalf("the sources have %d connections", proxy.Connections())
	}
	proxy.Cut()
	awaitBreak(source)

	source = read(broker, 100)
	proxy.Silence()
	awaitBreak(source)
	_, err = broker.OpenSource(ctx, spec)
	mustMention(t, err, "another connection reads it")
	proxy.EndSilent()
	read(broker, 150)
}

func TestSharedSourcesFailAloneAndLeaveNothing(t *testing.T) {
	rabbit := testbroker.RabbitAMQP.Shared(t)
	ctx, queue := patient(t), rabbit.Queue(t)
	broker, conn := newCrowded(queue.Endpoint()), plainConn(t, queue)
	neighbour := openSource(t, broker, replySpec())

	listening := transfer.SourceSpec(rabbit.Topic(t).Address())
	listening.MayLose = true
	for _, spec := range []bridge.SourceSpec{replySpec(), listening, transfer.SourceSpec(queue.Address())} {
		opened := openSource(t, broker, spec)
		s, _ := opened.(*source)
		name := s.conn.exclusiveQueue + s.traits.ReplyAddress.Name
		_, err := management.Inspect(ctx, conn, name)
		must(t, err)
		must(t, opened.Close(ctx))
		if !poll(ctx, func() bool { _, err = management.Inspect(ctx, conn, name); return isNotFound(err) }) {
			t.Errorf("%s outlives its source: %v", name, err)
		}
	}

	doomed := openSource(t, broker, transfer.SourceSpec(queue.Address()))
	must(t, queue.Delete())
	_, err := doomed.Receive(ctx, make([]bridge.Delivery, 0, 1))
	mustMention(t, err, queue.Name)
	must(t, doomed.Close(ctx))
	_, err = broker.OpenSource(ctx, transfer.SourceSpec(queue.Address()))
	mustMention(t, err, "does not exist")
	must(t, queue.Declare())
	openSource(t, broker, transfer.SourceSpec(queue.Address()))
	mustBeAlive(t, broker, neighbour)
}

func TestSourceThatOverrunsASharedConnectionGetsItsOwn(t *testing.T) {
	const large, count = 1 << 20, 80
	queue := testbroker.RabbitAMQP.Shared(t).Queue(t)
	ctx := patient(t)
	broker, body := newCrowded(queue.Endpoint()), make([]byte, large)
	spec := transfer.SourceSpec(queue.Address())
	spec.WindowBytes, spec.MaxMessageSize = large, 2*large
	neighbour, greedy := openSource(t, broker, replySpec()), openSource(t, broker, spec)
	must(t, transfer.Fill(ctx, broker, queue.Address(), 1, withID))
	receive(t, greedy, 1)
	fill := func(count int) {
		must(t, transfer.Fill(ctx, broker, queue.Address(), count, func(int) *message.Message { return &message.Message{Body: body} }))
	}
	fill(10)
	mustBeAlive(t, broker, neighbour)
	fill(count - 10)
	_, err := neighbour.Receive(ctx, make([]bridge.Delivery, 0, 1))
	mustMention(t, err, "will get one of its own")
	_ = greedy.Close(ctx)

	again := openSource(t, broker, spec)
	if s, _ := again.(*source); s.conn.shared != nil || receive(t, again, 1)[0].Message.ID != "0" {
		t.Fatal("it shares again, or does not start with the oldest message")
	}
}

func TestSourcesShareOnOtherBrokers(t *testing.T) {
	queue := testbroker.RabbitAMQP.Shared(t).Queue(t)
	ctx, other := patient(t), newCrowded(relay(t, queue, "RabbitMQ", "Other MQ", nil))
	spec := transfer.SourceSpec(message.Address{Name: management.QueueAddress(queue.Name)})
	must(t, transfer.Fill(ctx, other, spec.Address, 2, withID))
	leaving, _ := openSource(t, other, spec).(*source)
	acked := receive(t, leaving, 2)[0]
	staying, _ := openSource(t, other, spec).(*source)
	must(t, leaving.Ack([]bridge.Tag{acked.Tag}))
	must(t, leaving.Close(ctx))
	if id := receive(t, staying, 1)[0].Message.ID; id != "1" || staying.conn.connection != leaving.conn.connection {
		t.Fatalf("the source that stays gets message %s, or has another connection", id)
	}
}
