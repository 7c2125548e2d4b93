package stomp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-stomp/stomp/v3/frame"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/wake"
)

// A conn has two goroutines. One reads frames and hands them over. The other
// writes whatever has been queued, in one piece, or else a heart-beat.
//
//   - Queueing never waits for the socket, so the reader may queue frames too.
//   - The first ERROR ends the connection, and nothing after it is believed:
//     RabbitMQ sends a receipt even for the frame that it has just refused.
//   - Only the reader says why a connection ended. A broker that refuses a frame
//     may close while it is being written, and its ERROR says more than the
//     failed write does.
type conn struct {
	socket   net.Conn
	reader   frameReader
	dialect  *dialect
	password bridge.Secret
	// promised is the interval within which the broker expects to hear from us,
	// and silenceLimit that within which we must hear from it. Zero means never.
	promised, silenceLimit time.Duration
	// roundTrip is how long the greeting took.
	roundTrip time.Duration
	session   string
	// reads counts the times that something has come from the broker.
	reads atomic.Uint64

	// These are for whichever attachment has the connection.
	brokerID *string
	// lastReceipt goes on from sink to sink, since a witness may be answered late.
	lastReceipt uint64
	// begun is a transaction that has been begun and is still empty.
	begun string
	// idleIn is the pool in which it waits, if any.
	idleIn atomic.Pointer[pool]

	mu       sync.Mutex
	outgoing *bytes.Buffer
	encoder  *frame.Writer
	calls    map[string]chan struct{}
	lastCall uint64
	receiver receiver

	wake, written wake.Signal
	// unwritable is closed when the writer has stopped. It serves a receiver that keeps the reader waiting.
	unwritable chan struct{}
	// done is closed when the reader has stopped, and err then says why.
	done    chan struct{}
	err     error
	workers sync.WaitGroup
}

// receiver takes messages, and receipts that no call waits for. An error ends the connection.
type receiver func(*inbound) error

const (
	// flushSize is how much a sender queues before it has that written.
	flushSize = 64 << 10
	// maxOutgoing is how much may be queued before a sender waits.
	maxOutgoing = 1 << 20
)

var errClosedByBroker = errors.New("the broker closed the connection")

func (c *conn) start() {
	c.outgoing, c.calls = new(bytes.Buffer), map[string]chan struct{}{}
	c.encoder = frame.NewWriter(c.outgoing)
	c.wake, c.written, c.done = wake.NewSignal(), wake.NewSignal(), make(chan struct{})
	c.unwritable = make(chan struct{})
	c.workers.Go(func() {
		c.err = c.readFrames()
		if p := c.idleIn.Load(); p != nil && !errors.Is(c.err, net.ErrClosed) {
			p.outage.Store(&c.err)
		}
		c.socket.Close()
		close(c.done)
	})
	c.workers.Go(c.writeFrames)
}

// close disconnects at once. The receiver is not called after it returns.
func (c *conn) close() {
	c.socket.Close()
	c.workers.Wait()
}

// disconnect closes once the broker has acted on all that was sent.
func (c *conn) disconnect(ctx context.Context) error {
	defer c.close()
	return c.call(ctx, frame.New(frame.DISCONNECT))
}

// leave closes, with a goodbye if that is quick, so that the broker has freed the connection's lock.
func (c *conn) leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Second+c.roundTrip)
	defer cancel()
	_ = c.disconnect(ctx)
}

func (c *conn) setReceiver(receive receiver) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.receiver = receive
}

// Read reads the socket, within the limit on silence.
func (c *conn) Read(buffer []byte) (int, error) {
	var deadline time.Time
	if c.silenceLimit > 0 {
		deadline = time.Now().Add(c.silenceLimit)
	}
	if err := c.socket.SetReadDeadline(deadline); err != nil {
		return 0, err
	}
	count, err := c.socket.Read(buffer)
	c.reads.Add(1)
	switch {
	case err == nil, errors.Is(err, net.ErrClosed):
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = fmt.Errorf("the broker has been silent for %s", c.silenceLimit)
	case errors.Is(err, io.EOF):
		err = errClosedByBroker
	default:
		err = fmt.Errorf("%w: %w", errClosedByBroker, err)
	}
	return count, err
}

func (c *conn) readFrames() error {
	for {
		f, err := c.reader.read()
		if err != nil {
			return err
		}
		if f.command == frame.ERROR {
			return c.causeOf(newBrokerError(f, c.password))
		}
		var caller chan struct{}
		c.mu.Lock()
		if f.command == frame.RECEIPT {
			id := f.header(frame.ReceiptId)
			caller = c.calls[id]
			delete(c.calls, id)
		}
		receive := c.receiver
		c.mu.Unlock()
		switch {
		case caller != nil:
			close(caller)
		case receive != nil:
			if err := receive(f); err != nil {
				return err
			}
		}
	}
}

// causeOf looks past the bare "Processing error" with which RabbitMQ answers a
// frame on a channel that has just died. The ERROR that says why comes next.
func (c *conn) causeOf(first error) error {
	if c.dialect != rabbitMQ || !brokerSaid(first, "processing error") {
		return first
	}
	defer time.AfterFunc(time.Second+c.roundTrip, func() { c.socket.Close() }).Stop()
	for {
		f, err := c.reader.read()
		if err != nil {
			return first
		}
		if f.command != frame.ERROR {
			continue
		}
		if cause := newBrokerError(f, c.password); !brokerSaid(cause, "processing error") {
			return cause
		}
	}
}

func (c *conn) writeFrames() {
	defer close(c.unwritable)
	var beat <-chan time.Time
	if c.promised > 0 {
		// ActiveMQ allows no lateness at all.
		ticker := time.NewTicker(c.promised / 3)
		defer ticker.Stop()
		beat = ticker.C
	}
	var sending bytes.Buffer
	for {
		select {
		case <-c.done:
			return
		case <-c.wake:
		case <-beat:
			c.queue(nil)
		}
		c.mu.Lock()
		sending, *c.outgoing = *c.outgoing, sending
		c.mu.Unlock()
		c.written.Raise()
		if _, err := sending.WriteTo(c.socket); err != nil {
			return
		}
		if sending.Cap() > 4*maxOutgoing {
			sending = bytes.Buffer{}
		}
	}
}

// queue adds frames to what the next flush writes, and returns how many bytes
// that now is. A nil frame is a heart-beat.
func (c *conn) queue(frames ...*frame.Frame) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, f := range frames {
		if f != nil {
			// Or the byte that ends a large body would double the buffer.
			c.outgoing.Grow(len(f.Body) + len(f.Body)/16)
		}
		_ = c.encoder.Write(f) // A bytes.Buffer does not fail.
	}
	return c.outgoing.Len()
}

func (c *conn) flush() { c.wake.Raise() }

// nudge answers a frame with a heart-beat. ActiveMQ's socket holds its next small
// frame back until TCP has acknowledged the last, which otherwise takes 40 ms.
func (c *conn) nudge() {
	c.queue(nil)
	c.flush()
}

// send queues frames, and waits while too much is queued. One goroutine may call it.
func (c *conn) send(ctx context.Context, frames ...*frame.Frame) error {
	queued := c.queue(frames...)
	if queued >= flushSize {
		c.flush()
	}
	for ; queued > maxOutgoing; queued = c.queue() {
		if err := c.await(ctx, c.written); err != nil {
			return err
		}
	}
	return nil
}
