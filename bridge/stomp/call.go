package stomp

import (
	"context"
	"strconv"

	"github.com/go-stomp/stomp/v3/frame"
)

// call sends frames and waits for the receipt of the last.
func (c *conn) call(ctx context.Context, frames ...*frame.Frame) error {
	return c.await(ctx, c.request(frames...))
}

// request sends frames, and returns a channel that the receipt of the last closes.
func (c *conn) request(frames ...*frame.Frame) <-chan struct{} {
	receipt := make(chan struct{})
	c.mu.Lock()
	c.lastCall++
	id := "call-" + strconv.FormatUint(c.lastCall, 10)
	c.calls[id] = receipt
	c.mu.Unlock()
	frames[len(frames)-1].Header.Set(frame.Receipt, id)
	c.queue(frames...)
	c.flush()
	return receipt
}

// await waits for an event, unless the connection or the context ends first.
func (c *conn) await(ctx context.Context, event <-chan struct{}) error {
	select {
	case <-event:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-c.done:
	}
	select {
	case <-event:
		return nil
	default:
		return c.err
	}
}

// broken is why the connection has ended, or nil.
func (c *conn) broken() error {
	select {
	case <-c.done:
		return c.err
	default:
		return nil
	}
}
