package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge/dial"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
	"github.com/wasmrouter/wasmrouter/message"
)

// workload is a backlog of JSON orders, dealt out to units in turn.
type workload struct {
	messages, size, units int
	// held is how many messages come first that no destination takes, each in a unit of its own.
	held int
	// outage keeps the destination away until the source is empty, so that the backlog is drained from the store.
	outage bool
	// duplicateWindow, if set, replaces the destination stream's two minutes.
	duplicateWindow time.Duration
}

const bodyStart = `{"id":"%010d","note":"`

func (w workload) nth(n int) *message.Message {
	random := rand.New(rand.NewPCG(uint64(n), 0))
	body := fmt.Appendf(make([]byte, 0, w.size+32), bodyStart, n)
	for len(body) < w.size-2 {
		body = strconv.AppendInt(append(body, "item "...), random.Int64N(1000), 10)
	}
	body = append(body[:max(w.size-2, len(fmt.Sprintf(bodyStart, n)))], `"}`...)
	return &message.Message{GroupID: "unit-" + strconv.Itoa(n%w.units), Body: body}
}

func (w workload) fill(ctx context.Context, queue *testbroker.Queue) error {
	broker, err := dial.Broker(queue.Endpoint())
	if err != nil {
		return err
	}
	return transfer.Fill(ctx, broker, queue.Address(), w.held+w.messages, func(n int) *message.Message {
		if n >= w.held {
			return w.nth(n - w.held)
		}
		m := w.nth(n)
		m.Type, m.GroupID = "unwanted", "held-"+strconv.Itoa(n)
		return m
	})
}

// verify fails unless the queue has the whole backlog, with each unit in order.
func (w workload) verify(ctx context.Context, queue *testbroker.Queue) error {
	broker, err := dial.Broker(queue.Endpoint())
	if err != nil {
		return err
	}
	arrived := map[string]int{}
	var wrong error
	left := w.messages
	err = transfer.Drain(ctx, broker, queue.Address(), func(m *message.Message) bool {
		var unit int
		_, _ = fmt.Sscanf(m.GroupID, "unit-%d", &unit) // a stranger fails the comparison
		if n := unit + arrived[m.GroupID]*w.units; string(m.Body) != string(w.nth(n).Body) {
			wrong = fmt.Errorf("message %d is lost, changed or out of order: %q has %.30s in its place", n, m.GroupID, m.Body)
		}
		arrived[m.GroupID]++
		left--
		return wrong == nil && left > 0
	})
	if err != nil {
		return err
	}
	return wrong
}
