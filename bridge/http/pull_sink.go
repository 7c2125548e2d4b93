package http

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

const (
	// pullBytes ends a pulled batch.
	pullBytes = 8 << 20
	// sweepGap keeps many different expiry times from costing a search each.
	sweepGap = 100 * time.Millisecond
)

// pullSink keeps a route's sends until an application has pulled and acknowledged them.
//
// The engine sends one message of a unit at a time. Those with no unit it
// pipelines, so here they are lent to one pull at a time: otherwise one that
// came back would find that a later one had passed it.
type pullSink struct {
	listener *Listener
	spec     bridge.SinkSpec
	reporter bridge.Reporter

	// waiting is in the order of sending.
	waiting []offer
	sent    uint64
	// inLine is the lease that has messages with no unit, if order matters.
	inLine  *lease
	sweeper *time.Timer
	sweepAt time.Time
	// recalled gives a message that comes back to the engine, and not to the next pull.
	recalled bool
}

type offer struct {
	bridge.Envelope
	place    uint64
	lendings uint32
}

// lease is what one pull got, until it is settled or its time is up.
type lease struct {
	receipt string
	sink    *pullSink
	offers  []offer
	timer   *time.Timer
}

// OpenSink offers what is sent to the applications that pull from the address.
func (l *Listener) OpenSink(_ context.Context, spec bridge.SinkSpec, reporter bridge.Reporter) (bridge.Sink, error) {
	if !spec.Sender.IsZero() {
		return nil, fmt.Errorf("an application's ack may be lost, so %w", bridge.ErrCannotSettle)
	}
	if err := checkServed(spec.Address); err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	s := &pullSink{listener: l, spec: spec, reporter: reporter}
	l.sinks[spec.Address] = append(l.sinks[spec.Address], s)
	l.offered.Wake()
	return s, nil
}

func (*pullSink) Traits() bridge.SinkTraits { return bridge.SinkTraits{Unhurried: true} }

func (s *pullSink) Send(_ context.Context, batch []bridge.Envelope) error {
	s.listener.mu.Lock()
	defer s.listener.mu.Unlock()
	for _, envelope := range batch {
		s.sent++
		s.waiting = append(s.waiting, offer{Envelope: envelope, place: s.sent})
		s.watchExpiry(envelope.Message)
	}
	s.listener.offered.Wake()
	return nil
}

func (s *pullSink) Recall() {
	s.listener.mu.Lock()
	defer s.listener.mu.Unlock()
	for _, o := range s.waiting {
		s.reporter.Report(bridge.Result{Ref: o.Ref, Outcome: bridge.Skipped})
	}
	s.waiting, s.recalled = nil, true
}

// watchExpiry sees that the engine hears of an expiry even if nobody pulls.
func (s *pullSink) watchExpiry(m *message.Message) {
	if m.Expiration == 0 || !s.sweepAt.IsZero() && !m.Expiration.Std().Before(s.sweepAt) {
		return
	}
	s.sweepAt = m.Expiration.Std()
	if delay := time.Until(s.sweepAt) + sweepGap; s.sweeper == nil {
		s.sweeper = time.AfterFunc(delay, s.sweep)
	} else {
		s.sweeper.Reset(delay)
	}
}

func (s *pullSink) sweep() {
	s.listener.mu.Lock()
	defer s.listener.mu.Unlock()
	s.sweepAt = time.Time{}
	now := message.Now()
	s.waiting = slices.DeleteFunc(s.waiting, func(o offer) bool { return s.skipIfExpired(o, now) })
	for _, o := range s.waiting {
		s.watchExpiry(o.Message)
	}
}

func (s *pullSink) skipIfExpired(o offer, now message.Time) bool {
	if o.Message.Expired(now) {
		s.reporter.Report(bridge.Result{Ref: o.Ref, Outcome: bridge.Skipped})
	}
	return o.Message.Expired(now)
}

// lend leases up to most messages, or returns nil.
func (s *pullSink) lend(most int, term time.Duration) *lease {
	lent, now := &lease{sink: s}, message.Now()
	var passed []offer
	seen := 0
	for bytes := 0; seen < len(s.waiting) && len(lent.offers) < most && bytes < pullBytes; seen++ {
		o := s.waiting[seen]
		ordered := o.Unit == "" && !s.spec.Unordered
		switch {
		case ordered && s.inLine != nil && s.inLine != lent:
			passed = append(passed, o)
		case !s.skipIfExpired(o, now):
			if ordered {
				s.inLine = lent
			}
			o.lendings++
			lent.offers = append(lent.offers, o)
			bytes += o.Message.Size()
		}
	}
	gone := seen - len(passed)
	copy(s.waiting[gone:], passed)
	clear(s.waiting[:gone])
	s.waiting = s.waiting[gone:]
	if len(lent.offers) == 0 {
		return nil
	}
	lent.receipt = rand.Text()
	s.listener.leases[lent.receipt] = lent
	lent.timer = time.AfterFunc(term, func() { s.listener.endLease(lent.receipt, bridge.TryLater, nil) })
	return lent
}

// endLease reports the messages, or with TryLater puts them back in their places.
// The result says whether the receipt was still good.
func (l *Listener) endLease(receipt string, outcome bridge.Outcome, reason error) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	lent, found := l.leases[receipt]
	if !found {
		return false
	}
	lent.end()
	s := lent.sink
	if s.recalled && outcome == bridge.TryLater {
		outcome = bridge.Skipped
	}
	for _, o := range lent.offers {
		if outcome == bridge.TryLater {
			s.waiting = append(s.waiting, o)
			s.watchExpiry(o.Message)
		} else {
			s.reporter.Report(bridge.Result{Ref: o.Ref, Outcome: outcome, Reason: reason})
		}
	}
	if outcome == bridge.TryLater {
		slices.SortFunc(s.waiting, func(a, b offer) int { return cmp.Compare(a.place, b.place) })
	}
	if len(s.waiting) > 0 {
		l.offered.Wake()
	}
	return true
}

func (lent *lease) end() {
	lent.timer.Stop()
	delete(lent.sink.listener.leases, lent.receipt)
	if lent.sink.inLine == lent {
		lent.sink.inLine = nil
	}
}

func (s *pullSink) Close() error {
	l, address := s.listener, s.spec.Address
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, lent := range l.leases {
		if lent.sink == s {
			lent.end()
		}
	}
	if s.waiting = nil; s.sweeper != nil {
		s.sweeper.Stop()
	}
	if l.sinks[address] = slices.DeleteFunc(l.sinks[address], func(other *pullSink) bool { return other == s }); len(l.sinks[address]) == 0 {
		delete(l.sinks, address)
	}
	return nil
}
