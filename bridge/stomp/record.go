package stomp

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/go-stomp/stomp/v3/frame"

	"github.com/wasmrouter/wasmrouter/message"
)

// A record is a text that ActiveMQ keeps for routers: the body of the first message
// of a queue that they only browse. Of two that write at once, both read the same.

const (
	browserHeader = "browser"
	maxRecord     = 64 << 10
)

// endsBrowsing reports whether the frame is the mark that follows a browser's last message.
func (f *inbound) endsBrowsing() bool {
	return f.header(browserHeader) == "end" && f.header(frame.Ack) == ""
}

// agreeOnRecord returns the queue's record, which is the proposal if it had none.
func agreeOnRecord(ctx context.Context, c *conn, queue, proposal string, persistent bool) (string, error) {
	destination := addressPrefixes[message.Queue] + queue
	if record, err := readRecord(ctx, c, destination); record != "" || err != nil {
		return record, err
	}
	send := frame.New(frame.SEND, frame.Destination, destination,
		persistentHeader, strconv.FormatBool(persistent), frame.ContentLength, strconv.Itoa(len(proposal)))
	send.Body = []byte(proposal)
	if err := c.call(ctx, send); err != nil {
		return "", err
	}
	record, err := readRecord(ctx, c, destination)
	if record == "" && err == nil {
		err = fmt.Errorf("%w from queue %s", errRecordTaken, queue)
	}
	return record, err
}

var errRecordTaken = errors.New("another consumer takes the router's record")

func readRecord(ctx context.Context, c *conn, destination string) (string, error) {
	var record string
	ended := make(chan struct{})
	c.setReceiver(func(f *inbound) error {
		if f.endsBrowsing() {
			c.setReceiver(nil)
			close(ended)
		} else if record == "" {
			record = string(f.body)
		}
		c.nudge()
		return nil
	})
	c.queue(frame.New(frame.SUBSCRIBE, frame.Id, "record", frame.Destination, destination,
		frame.Ack, "client-individual", browserHeader, "true", activeMQPrefetch, strconv.Itoa(maxWindow)))
	c.flush()
	if err := c.await(ctx, ended); err != nil {
		return "", err
	}
	return record, c.call(ctx, frame.New(frame.UNSUBSCRIBE, frame.Id, "record"))
}
