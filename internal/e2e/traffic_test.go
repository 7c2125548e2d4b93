package e2e

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/bridge/bridgetest"
	"github.com/wasmrouter/wasmrouter/bridge/dial"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/router"
)

// traffic is numbered messages, dealt out to units in turn.
type traffic struct {
	count, units int
	// edit, if set, changes each message.
	edit func(n int, m *message.Message)
}

func (tr traffic) nth(n int) *message.Message {
	m := &message.Message{
		ID: "m" + strconv.Itoa(n), GroupID: "unit" + strconv.Itoa(n%tr.units), Type: "order", Kind: message.Bytes,
		Properties: message.Properties{{Name: "n", Value: message.LongValue(int64(n))}},
		Body:       bytes.Repeat(fmt.Appendf(nil, "%07d\x00", n), 128),
	}
	if tr.edit != nil {
		tr.edit(n, m)
	}
	return m
}

func (tr traffic) fill(t testing.TB, queue *testbroker.Queue) {
	t.Helper()
	tr.fillPart(t, queue, 0, tr.count)
}

func (tr traffic) fillPart(t testing.TB, queue *testbroker.Queue, first, end int) {
	t.Helper()
	must(t, transfer.Fill(patient(t), bridgeTo(t, queue), queue.Address(), end-first, func(n int) *message.Message { return tr.nth(first + n) }))
}

func send(t testing.TB, queue *testbroker.Queue, messages ...*message.Message) {
	t.Helper()
	must(t, transfer.Fill(patient(t), bridgeTo(t, queue), queue.Address(), len(messages), func(n int) *message.Message { return messages[n] }))
}

func take(t testing.TB, queue *testbroker.Queue, count int) []*message.Message {
	t.Helper()
	taken, err := transfer.Take(patient(t), bridgeTo(t, queue), queue.Address(), count)
	must(t, err)
	return taken
}

// expectEmpty proves that a queue has nothing, by finding a new message at its front.
func expectEmpty(t testing.TB, queue *testbroker.Queue) {
	t.Helper()
	send(t, queue, &message.Message{Body: []byte("the end")})
	if first := take(t, queue, 1)[0]; string(first.Body) != "the end" {
		t.Errorf("the queue still had the message %q", first.ID)
	}
}

// depth is how many messages a JetStream stream has.
func depth(t testing.TB, queue *testbroker.Queue) int {
	t.Helper()
	return int(streamState(t, queue).Msgs)
}

// expectAtSource is for a JetStream work queue, which keeps a message until it is acknowledged.
func expectAtSource(t *testing.T, from *testbroker.Queue, count int) {
	t.Helper()
	if left := depth(t, from); left != count {
		t.Errorf("the source has %d messages, not %d", left, count)
	}
}

func awaitAcknowledged(t *testing.T, from *testbroker.Queue) {
	t.Helper()
	eventually(t, "the source is empty", func() bool { return depth(t, from) == 0 })
}

func streamState(t testing.TB, queue *testbroker.Queue) jetstream.StreamState {
	t.Helper()
	client := jetStreamOf(t, queue)
	defer client.Conn().Close()
	stream, err := client.Stream(t.Context(), queue.Name)
	must(t, err)
	return stream.CachedInfo().State
}

func jetStreamOf(t testing.TB, queue *testbroker.Queue) jetstream.JetStream {
	t.Helper()
	conn, err := nats.Connect(queue.URL.String(), nats.UserInfo(testbroker.Username, testbroker.Password))
	must(t, err)
	t.Cleanup(conn.Close)
	client, err := jetstream.New(conn)
	must(t, err)
	return client
}

func bridgeTo(t testing.TB, queue *testbroker.Queue) bridge.Broker {
	t.Helper()
	broker, err := dial.Broker(queue.Endpoint())
	must(t, err)
	return broker
}

// patient also serves a test's cleanup, by which time its own context has ended.
func patient(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), *patience)
	t.Cleanup(cancel)
	return ctx
}

// audit consumes a queue and checks what arrives against the traffic.
type audit struct {
	t       testing.TB
	traffic traffic
	stop    func()

	mu       sync.Mutex
	seen     []bool
	arrived  int
	repeats  int
	mistakes []string
}

// watch consumes until the audit ends, through restarts of the broker.
func (tr traffic) watch(t testing.TB, queues ...*testbroker.Queue) *audit {
	return tr.watchThrough(t, func(queue *testbroker.Queue) bridge.Broker { return bridgeTo(t, queue) }, queues...)
}

func (tr traffic) watchThrough(t testing.TB, reach func(*testbroker.Queue) bridge.Broker, queues ...*testbroker.Queue) *audit {
	a := &audit{t: t, traffic: tr, seen: make([]bool, tr.count)}
	ctx, cancel := context.WithCancel(t.Context())
	var consumer sync.WaitGroup
	for _, queue := range queues {
		broker := reach(queue)
		consumer.Go(func() {
			for ctx.Err() == nil {
				_ = transfer.Drain(ctx, broker, queue.Address(), a.record) // a loss shows in the counts
				time.Sleep(20 * time.Millisecond)
			}
		})
	}
	a.stop = func() { cancel(); consumer.Wait() }
	t.Cleanup(a.stop)
	return a
}

const strangerText = "a stranger arrived: %q"

func (a *audit) record(m *message.Message) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	value, _ := m.Properties.Get("n")
	n, err := strconv.Atoi(value.String())
	switch {
	case err != nil || n < 0 || n >= len(a.seen):
		a.mistakes = append(a.mistakes, fmt.Sprintf(strangerText, m.ID))
		return true
	case a.seen[n]:
		a.repeats++
		return true
	case n >= a.traffic.units && !a.seen[n-a.traffic.units]:
		a.mistakes = append(a.mistakes, fmt.Sprintf("%d arrived before %d", n, n-a.traffic.units))
	}
	a.seen[n] = true
	a.arrived++
	m.Properties.Delete(router.TrailProperty)
	if differences := bridgetest.Differences(a.traffic.nth(n), m); len(differences) > 0 {
		a.mistakes = append(a.mistakes, fmt.Sprintf("%d changed: %q", n, differences))
	}
	return true
}

func (a *audit) hasSeenStranger(id string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Contains(a.mistakes, fmt.Sprintf(strangerText, id))
}

func (a *audit) forgetStrangers() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.mistakes = slices.DeleteFunc(a.mistakes, func(mistake string) bool { return strings.HasPrefix(mistake, "a stranger") })
}

func (a *audit) count() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.arrived
}

// await waits until that many different messages have arrived.
func (a *audit) await(count int) {
	a.t.Helper()
	defer func() {
		if a.t.Failed() {
			a.t.Logf("%d had arrived", a.count())
		}
	}()
	eventually(a.t, fmt.Sprintf("%d messages have arrived", count), func() bool { return a.count() >= count })
}

// end waits for every message, checks that each was whole and its first copy in
// order, and returns how many further copies came.
func (a *audit) end() (repeats int) {
	a.t.Helper()
	a.await(a.traffic.count)
	a.stop()
	if len(a.mistakes) > 0 {
		a.t.Errorf("%d mistakes, starting with %q", len(a.mistakes), a.mistakes[:min(len(a.mistakes), 5)])
	}
	return a.repeats
}

// endOnce is end for messages that must not come twice.
func (a *audit) endOnce() {
	a.t.Helper()
	if repeats := a.end(); repeats > 0 {
		a.t.Errorf("%d messages were repeated", repeats)
	}
}
