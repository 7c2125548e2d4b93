package soak

import (
	"context"
	"net/url"
	"sync"
	"sync/atomic"
	"time"
)

// Queue is on NATS, RabbitMQ or ActiveMQ, by the scheme of its URL: nats, amqp or stomp.
// On NATS it is a stream with one subject, both of that name.
type Queue struct {
	// URL has the login in it.
	URL  *url.URL
	Name string
}

// client is one connection, which is of no more use after an error.
type client interface {
	// send returns nil once the broker has confirmed all the orders.
	send(ctx context.Context, orders []order) error
	// receive records each arrival before it acknowledges it.
	receive(ctx context.Context, record func(arrival)) error
	close()
}

const (
	sendTimeout    = time.Minute
	reconnectPause = 250 * time.Millisecond
)

// use connects again and again, until work returns nil or ctx ends.
func (q Queue) use(ctx context.Context, work func(client) error) {
	var natsPlace uint64
	for ; ctx.Err() == nil; time.Sleep(reconnectPause) {
		var c client
		var err error
		switch q.URL.Scheme {
		case "nats":
			c, err = dialNATS(q, &natsPlace)
		case "amqp":
			c, err = dialAMQP(ctx, q)
		default:
			c, err = dialSTOMP(q)
		}
		if err != nil {
			continue // the broker has been killed
		}
		closeOnce := sync.OnceFunc(c.close)
		forget := context.AfterFunc(ctx, closeOnce)
		err = work(c)
		forget()
		closeOnce()
		if err == nil {
			return
		}
	}
}

// Flow is the orders of one route, which must redact their "card".
type Flow struct {
	Name string
	From Queue

	sent atomic.Int64
}

// Sent is how many orders the source has confirmed.
func (f *Flow) Sent() int { return int(f.sent.Load()) }

// Produce sends a wave of one order for each unit, for as long as more says so.
// A wave is sent again until all of it is confirmed, so the source gets repeats,
// but a unit's first copies are in order whatever the broker drops.
func (f *Flow) Produce(ctx context.Context, more func() bool) {
	var wave []order
	f.From.use(ctx, func(c client) error {
		for wave != nil || more() {
			for n := f.Sent(); len(wave) < Units; n++ {
				wave = append(wave, nthOrder(f.Name, n, cardNumber))
			}
			sending, cancel := context.WithTimeout(ctx, sendTimeout)
			err := c.send(sending, wave)
			cancel()
			if err != nil {
				return err
			}
			f.sent.Add(Units)
			wave = nil
		}
		return nil
	})
}

// Check returns the tally of a destination, and what keeps it until ctx ends.
func (f *Flow) Check(ctx context.Context, to Queue) (*Tally, func()) {
	tally := newTally(f.Name)
	return tally, func() { to.use(ctx, func(c client) error { return c.receive(ctx, tally.record) }) }
}
