package bridge

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/wasmrouter/wasmrouter/internal/wake"
)

// stallTime is how long a member may take to open, or to answer a send, before
// the others go on without it.
const stallTime = 2 * time.Second

// Member is one of the places that make up a distributed destination.
type Member struct {
	// Name decides which units the member gets, so it must stay the same.
	Name   string
	Broker Broker
}

// Distributed spreads sends over its members. It has no sources.
//
// An envelope with a Unit goes to the member for which KeyOf(unit, name) starts
// with the largest 64-bit big-endian number, and is [TryLater] while that member
// is down. Other envelopes go round the members that work. A sink opens if any
// member does, and keeps trying the others.
func Distributed(members ...Member) Broker {
	d := &distributed{}
	for _, member := range members {
		d.members = append(d.members, &memberHealth{Member: member})
	}
	return d
}

type distributed struct {
	// mu guards the members' health, and the state of every sink.
	mu      sync.Mutex
	members []*memberHealth
}

// memberHealth outlives a sink, so that the next need not find out the same again.
type memberHealth struct {
	Member
	// down is why the member last failed, until it opens again.
	down error
	// avoidUntil keeps envelopes with no unit from a member that was full or slow.
	avoidUntil time.Time
}

func (*distributed) OpenSource(context.Context, SourceSpec) (Source, error) {
	return nil, errors.New("a distributed destination is read member by member")
}

func (d *distributed) OpenSink(ctx context.Context, spec SinkSpec, reporter Reporter) (Sink, error) {
	if !spec.Sender.IsZero() {
		return nil, fmt.Errorf("the destination has several members, so %w", ErrCannotSettle)
	}
	life, stop := context.WithCancel(context.WithoutCancel(ctx))
	s := &distributedSink{mu: &d.mu, spec: spec, reporter: reporter, stop: stop, changed: wake.NewSignal()}
	for _, health := range d.members {
		s.links = append(s.links, &memberLink{memberHealth: health, outer: s, work: wake.NewSignal()})
	}
	for _, link := range s.links {
		s.workers.Go(func() { link.run(life) })
	}
	if err := s.awaitMembers(ctx); err != nil {
		_ = s.Close() // it cannot fail
		return nil, err
	}
	return s, nil
}

// distributedSink never waits in Send: each member has a goroutine that does.
type distributedSink struct {
	spec     SinkSpec
	reporter Reporter
	links    []*memberLink
	stop     context.CancelFunc
	workers  sync.WaitGroup
	// changed is raised when a member has opened or failed to.
	changed wake.Signal

	mu     *sync.Mutex
	opened bool
	traits SinkTraits
	turn   int
}

// awaitMembers waits for one member, and a little longer for those that are not known to be down.
func (s *distributedSink) awaitMembers(ctx context.Context) error {
	grace := time.NewTimer(stallTime)
	defer grace.Stop()
	for patient := true; ; {
		if done, err := s.finishOpening(patient, ctx.Err()); done {
			return err
		}
		select {
		case <-s.changed:
		case <-grace.C:
			patient = false
		case <-ctx.Done():
		}
	}
}

func (s *distributedSink) finishOpening(patient bool, ended error) (done bool, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	anyOpen := s.anyOpen()
	for _, link := range s.links {
		if !link.tried && ended == nil && (!anyOpen || patient && link.down == nil) {
			return false, nil
		}
	}
	for _, link := range s.links {
		if !link.tried && link.down == nil {
			link.down = errNoAnswer
		}
	}
	if !anyOpen {
		return true, s.allDown()
	}
	s.opened, s.traits = true, SinkTraits{Delays: true, BrokerID: s.links[0].traits.BrokerID}
	for _, link := range s.links {
		s.traits.Delays = s.traits.Delays && (link.traits.Delays || !link.open)
		if link.traits.BrokerID != s.traits.BrokerID {
			s.traits.BrokerID = ""
		}
	}
	return true, nil
}

func (s *distributedSink) anyOpen() bool {
	for _, link := range s.links {
		if link.open {
			return true
		}
	}
	return false
}

func (s *distributedSink) allDown() error {
	var failures causes
	for _, link := range s.links {
		failures = append(failures, link.obstacle())
	}
	return fmt.Errorf("no member can take messages: %w", failures)
}

func (s *distributedSink) Traits() SinkTraits { return s.traits }

func (s *distributedSink) Send(_ context.Context, batch []Envelope) error {
	var putOff []Result
	now := time.Now()
	s.mu.Lock()
	for _, envelope := range batch {
		if link, err := s.choose(envelope.Unit, now); err != nil {
			putOff = append(putOff, Result{Ref: envelope.Ref, Outcome: TryLater, Reason: err})
		} else {
			link.waiting = append(link.waiting, envelope)
			link.work.Raise()
		}
	}
	s.mu.Unlock()
	for _, result := range putOff {
		s.reporter.Report(result)
	}
	return nil
}

func (s *distributedSink) choose(unit string, now time.Time) (*memberLink, error) {
	if unit != "" {
		home := s.homeOf(unit)
		return home, home.obstacle()
	}
	for _, choosy := range []bool{true, false} {
		for range s.links {
			s.turn = (s.turn + 1) % len(s.links)
			link := s.links[s.turn]
			if link.hasRoom() && (!choosy || !link.isStalled(now) && !now.Before(link.avoidUntil)) {
				return link, nil
			}
		}
	}
	return nil, s.allDown()
}

// homeOf must never change: routers of different releases have to agree on it.
func (s *distributedSink) homeOf(unit string) (home *memberLink) {
	var best uint64
	for _, link := range s.links {
		key := KeyOf(unit, link.Name)
		if score := binary.BigEndian.Uint64(key[:]); home == nil || score > best {
			home, best = link, score
		}
	}
	return home
}

func (s *distributedSink) Close() error {
	s.mu.Lock()
	for _, link := range s.links {
		if now := time.Now(); link.isStalled(now) {
			link.down, link.avoidUntil = errNoAnswer, now.Add(avoidTime)
		}
	}
	s.mu.Unlock()
	s.stop()
	s.workers.Wait()
	return nil
}
