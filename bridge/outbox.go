package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/wasmrouter/wasmrouter/message"
)

// An outbox is the connection behind producers. One goroutine sends in rounds:
// it takes what is waiting, sends it, and collects every result before it goes on.
// So it knows whether a message that was put off has been passed, and may go again.
// A sink that breaks is replaced only while such a message waits: nothing is in doubt then.
// Postings leave the queue only from the front, each with one call of done.

const (
	outboxMessages, outboxBytes = 4096, 64 << 20
	// roundMessages leaves room for the next round to gather during this one.
	roundMessages = outboxMessages / 2
	// cautionTime is how long messages go one by one after the broker put one off.
	cautionTime = 10 * time.Second
	retryPause  = 50 * time.Millisecond
)

var (
	errProducerClosed = errors.New("the producer is closed")
	errEarlierFailed  = errors.New("an earlier message was not confirmed")
)

// posting is a send, or a flush if it has no message.
type posting struct {
	message  *message.Message
	size     int
	patience time.Duration
	async    bool
	done     func(error)
}

type outbox struct {
	broker  Broker
	address message.Address
	delays  bool
	life    context.Context
	end     context.CancelCauseFunc
	stopped chan struct{}

	mu      sync.Mutex
	changed sync.Cond
	queue   []posting
	bytes   int
	closed  bool

	// The rest belongs to the goroutine.
	line          *outboxLine
	failure       error
	putOffSince   time.Time
	cautiousUntil time.Time
}

func openOutbox(ctx context.Context, broker Broker, address message.Address) (_ *outbox, err error) {
	o := &outbox{broker: broker, address: address, stopped: make(chan struct{})}
	o.changed.L = &o.mu
	o.life, o.end = context.WithCancelCause(context.Background())
	if err = o.connect(ctx); err != nil {
		o.end(err)
		return nil, err
	}
	o.delays = o.line.traits.Delays
	go o.run()
	return o, nil
}

func (o *outbox) post(ctx context.Context, p posting) error {
	if p.message != nil {
		p.size = p.message.Size()
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.isFull() {
		defer context.AfterFunc(ctx, func() { o.update(func() {}) })()
	}
	for o.isFull() && ctx.Err() == nil {
		o.changed.Wait()
	}
	if o.closed {
		return &SendError{Skipped, errProducerClosed}
	}
	if ctx.Err() != nil {
		return &SendError{Skipped, context.Cause(ctx)}
	}
	o.queue, o.bytes = append(o.queue, p), o.bytes+p.size
	o.changed.Broadcast()
	return nil
}

func (o *outbox) isFull() bool { return len(o.queue) >= outboxMessages || o.bytes >= outboxBytes }

func (o *outbox) update(change func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	change()
	o.changed.Broadcast()
}

func (o *outbox) await(ctx context.Context, p posting) error {
	outcome := make(chan error, 1)
	p.done = func(err error) { outcome <- err }
	if err := o.post(ctx, p); err != nil {
		return err
	}
	select {
	case err := <-outcome:
		return err
	case <-ctx.Done():
		return &SendError{Unknown, context.Cause(ctx)}
	}
}

func (o *outbox) close() {
	o.end(errProducerClosed)
	o.update(func() { o.closed = true })
	<-o.stopped
}

func (o *outbox) run() {
	defer close(o.stopped)
	defer func() { o.line.closeSink() }()
	for round := o.nextRound(); len(round) > 0; round = o.nextRound() {
		finished := o.handle(round)
		o.update(func() {
			for _, p := range finished {
				o.bytes -= p.size
			}
			clear(o.queue[:len(finished)])
			o.queue = o.queue[len(finished):]
		})
	}
}

// nextRound waits for one flush or a run of sends. It is empty once the outbox has closed.
func (o *outbox) nextRound() []posting {
	limit := min(roundMessages, cmp.Or(o.line.traits.OrderedBatch, roundMessages))
	if time.Now().Before(o.cautiousUntil) {
		limit = 1
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.queue) == 0 && !o.closed {
		o.changed.Wait()
	}
	round := o.queue[:min(limit, len(o.queue))]
	if flush := slices.IndexFunc(round, func(p posting) bool { return p.message == nil }); flush >= 0 {
		return round[:max(flush, 1)]
	}
	return round
}

// handle returns the front of the round that has got its outcomes.
func (o *outbox) handle(round []posting) (finished []posting) {
	if o.line.life.Err() != nil && o.life.Err() == nil && !o.putOffSince.IsZero() {
		o.reconnect()
		return nil // the new line may take shorter rounds
	}
	switch {
	case round[0].message == nil:
		round[0].done(o.failure)
		o.failure = nil
		return round
	case o.failure != nil || o.line.life.Err() != nil:
		reason := cmp.Or(context.Cause(o.line.life), errEarlierFailed)
		for _, p := range round {
			o.finish(p, Result{Outcome: Skipped, Reason: reason})
		}
		return round
	}
	results, lastTaken := o.line.exchange(round), -1
	for i, result := range results {
		if result.Outcome == Accepted || result.Outcome == Unknown {
			lastTaken = i
		}
		if result.Outcome == Unknown {
			o.end(result.Reason) // for good: on another line, the next message might pass this one
		}
	}
	for i, result := range results {
		mayRepeat := i > lastTaken && o.failure == nil
		if mayRepeat && (result.Outcome == Skipped && i > 0 || result.Outcome == TryLater && o.bearWith(round[i])) {
			return round[:i]
		}
		if result.Outcome == TryLater && i < lastTaken && round[i].patience > 0 {
			result.Reason = fmt.Errorf("%w; the broker took a later message, so sending this one again would change their order", result.Reason)
		}
		o.finish(round[i], result)
	}
	return round
}

// bearWith pauses before a message that was put off goes again, unless its patience has run out.
func (o *outbox) bearWith(p posting) bool {
	now := time.Now()
	if o.putOffSince.IsZero() {
		o.putOffSince = now
	}
	if now.Sub(o.putOffSince) >= p.patience {
		return false
	}
	// Where a batch is not ordered, a queue that is being read may put off one message and take the next.
	if o.line.traits.OrderedBatch == 0 {
		o.cautiousUntil = now.Add(cautionTime)
	}
	select {
	case <-time.After(retryPause):
		return true
	case <-o.life.Done():
		return false
	}
}

func (o *outbox) finish(p posting, result Result) {
	o.putOffSince = time.Time{}
	var err error
	if result.Outcome != Accepted {
		err = &SendError{result.Outcome, cmp.Or(result.Reason, errEarlierFailed)}
	}
	if p.async && o.failure == nil {
		o.failure = err
	}
	if p.done != nil {
		p.done(err)
	}
}
