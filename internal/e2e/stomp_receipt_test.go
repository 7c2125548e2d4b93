package e2e

import (
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-stomp/stomp/v3/frame"

	"github.com/wasmrouter/wasmrouter/internal/testbroker"
)

// withholdingBroker is a STOMP broker that gives no receipt for the first SEND.
// It then lets nobody in until it is mended.
type withholdingBroker struct {
	// fault has the connection of that SEND, and returns once it is to be closed.
	fault            func(net.Conn)
	withheld, mended atomic.Bool
	turnedAway       atomic.Int64

	mu       sync.Mutex
	accepted []string
}

func (b *withholdingBroker) serve(client net.Conn) {
	if b.withheld.Load() && !b.mended.Load() {
		b.turnedAway.Add(1)
		return
	}
	for reader := frame.NewReader(client); ; {
		f, err := reader.Read()
		switch {
		case err != nil:
			return
		case f == nil:
			continue
		case f.Command == frame.CONNECT:
			fmt.Fprint(client, "CONNECTED\nversion:1.2\nheart-beat:100,0\n\n\x00")
		case f.Command == frame.SEND && !b.withheld.Swap(true):
			b.fault(client)
			return
		case f.Command == frame.SEND && f.Header.Get(frame.Transaction) == "":
			b.mu.Lock()
			b.accepted = append(b.accepted, string(f.Body))
			b.mu.Unlock()
		}
		if receipt := f.Header.Get(frame.Receipt); receipt != "" {
			fmt.Fprintf(client, "RECEIPT\nreceipt-id:%s\n\n\x00", receipt)
		}
	}
}

func (b *withholdingBroker) config(t *testing.T, from *testbroker.Queue, timeout string) string {
	return brokerBlock("from", from) + fmt.Sprintf(`
drain_timeout = "1s"
broker "mock" {
  url     = "stomp://%s"
  timeout = %q
}
route "test" {
  from "from" { queue = %q }
  to "mock" { queue = "q" }
  tries      = 1
  held_retry = "1h"
}`, serveTCP(t, b.serve), timeout, from.Name)
}

func keepBeating(client net.Conn) {
	for _, err := client.Write([]byte("\n")); err == nil; _, err = client.Write([]byte("\n")) {
		time.Sleep(50 * time.Millisecond)
	}
}

func TestASendWithNoReceiptIsRepeatedInOrderAndUsesNoTry(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(net.Conn){
		"closes":        func(net.Conn) {},
		"goes silent":   func(client net.Conn) { _, _ = io.Copy(io.Discard, client) },
		"keeps beating": keepBeating,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			from, broker := testbroker.NATS.Shared(t).Queue(t), &withholdingBroker{fault: fault}
			send(t, from, inUnit("a", "1"), inUnit("a", "2"), inUnit("a", "3"))
			startRouter(t, broker.config(t, from, "1s"))
			eventually(t, "the router has given up the connection", func() bool { return broker.turnedAway.Load() > 0 })
			expectAtSource(t, from, 3)

			broker.mended.Store(true)
			awaitAcknowledged(t, from)
			broker.mu.Lock()
			defer broker.mu.Unlock()
			if got := slices.Compact(broker.accepted); !slices.Equal(got, []string{"1", "2", "3"}) { // a busy machine may time out again
				t.Errorf("the broker accepted %q", got)
			}
		})
	}
}

func TestShutdownDoesNotOutwaitAWithheldReceipt(t *testing.T) {
	t.Parallel()
	from, broker := testbroker.NATS.Shared(t).Queue(t), &withholdingBroker{fault: keepBeating}
	send(t, from, text("1"))
	running := startRouter(t, broker.config(t, from, "1h"))
	eventually(t, "the receipt is withheld", broker.withheld.Load)
	began := time.Now()
	if running.stop(); time.Since(began) > 9*time.Second {
		t.Errorf("with a drain_timeout of 1s, stopping took %v", time.Since(began))
	}
	expectAtSource(t, from, 1)
}
