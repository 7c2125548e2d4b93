package router

import (
	"cmp"
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/wake"
	"github.com/wasmrouter/wasmrouter/message"
)

// shift is the work on one open log: a route's whole log for as long as the route
// runs, or one partition of a shared log for as long as its lease lasts.
type shift struct {
	shiftSpec
	pipeline *Pipeline
	route    *Route
	// log is memory on a direct route, and else stored. The other is nil.
	log         Log
	memory      *memoryLog
	shared      *sharedFailures
	dispatchers []*dispatcher

	attached   atomic.Pointer[attachment]
	sinkOpened wake.Signal
	drainOnce  sync.Once
	// replaying is held during a replay.
	replaying sync.Mutex

	// life ends with the route's, or by end: with errStopped, or an error of the log.
	life context.Context
	end  context.CancelCauseFunc
}

type shiftSpec struct {
	stored  StoredLog
	storeID bridge.Key
	// lease is nil unless the store is shared.
	lease     Lease
	partition int
}

func (s shiftSpec) partitions() int {
	if s.lease == nil {
		return 1
	}
	return s.lease.Partitions()
}

func (s shiftSpec) readsSource() bool { return s.partition == 0 }

// lost is closed once the shift has no more right to send.
func (s shiftSpec) lost() <-chan struct{} {
	if s.lease == nil {
		return nil
	}
	return s.lease.Lost()
}

func (p *Pipeline) newShift(spec shiftSpec) *shift {
	s := &shift{shiftSpec: spec, pipeline: p, route: p.route, log: spec.stored, sinkOpened: wake.NewSignal()}
	s.life, s.end = context.WithCancelCause(p.life)
	if spec.stored == nil {
		maxEntries := math.MaxInt
		if p.route.Guarantee == AtMostOnce {
			maxEntries = p.route.From.Window
		}
		s.memory = newMemoryLog(p.shaper.destinations, maxEntries)
		s.log = s.memory
	}
	s.shared = &sharedFailures{log: s.log, senders: map[uint64]string{}}
	for i := range p.route.To {
		s.dispatchers = append(s.dispatchers, s.newDispatcher(&p.route.To[i], p.replies[i]))
	}
	return s
}

func (s *shift) newDispatcher(to *Destination, replies *replyRelays) *dispatcher {
	route, work, logger := s.route, wake.NewSignal(), s.pipeline.logger.With("to", to.Name)
	if s.lease != nil {
		logger = logger.With("partition", s.partition)
	}
	d := &dispatcher{
		pipeline: s.pipeline, route: route, to: to, queue: s.log.Queue(to.Name), stored: s.stored, logger: logger, shared: s.shared,
		partitions: s.partitions, began: message.TimeOf(time.Now()),
		work: work, rested: wake.NewSignal(), lanes: map[string]*lane{}, readBuffer: make([]*Entry, 0, batchSize),
		refilterer: &refilterer{
			shaper: s.pipeline.shaper, log: s.log, destination: to.Name,
			requests: newMailbox[refiltering](wake.NewSignal()), results: newMailbox[refiltering](work),
		},
	}
	d.main = s.newOutlet(d, "to", to.Place, newConnection(logger))
	d.main.replies, d.main.unordered = replies, route.Order == OrderNone
	d.main.mayRepeat = route.guaranteeTo(to) == AtLeastOnce && to.RetryDelay == 0 && to.Rate == 0 // or the copy may not be prompt
	d.takeShare()
	d.main.needsDelays = to.DelaysAll && s.stored == nil
	if to.AddressOf != nil {
		d.main.place.Broker = bridge.ByAddress(to.Broker)
	}
	if to.Decompress || to.Compress.Algorithm != "" {
		d.main.encode = func(m *message.Message) (*message.Message, error) {
			encoded, err := encodeFor(to, m, route.MaxMessageSize)
			if err == nil && encoded.ContentEncoding != "" {
				d.bytesSaved.Add(int64(max(len(m.Body)-len(encoded.Body), 0)))
			}
			return encoded, err
		}
	}
	if s.stored != nil {
		d.sweep.due = time.Now() // whatever held a unit may have been mended
		d.openLedger(route.guaranteeTo(to))
	}
	if route.guaranteeTo(to) == ExactlyOnce {
		d.main.sender = bridge.KeyOf(s.storeID.String(), route.Name, to.Name)
	}
	if place := route.DeadLetter; place != nil {
		d.dead = s.newOutlet(d, "dead_letter", *place, newConnection(logger.With("dead_letter", place.Address.Name)))
	}
	return d
}

func (s *shift) newOutlet(d *dispatcher, role string, place Place, state *connection) *outlet {
	reader := s.route.From.Reader
	return &outlet{
		salt: bridge.KeyOf(role, s.route.Name, reader.Name, d.to.Name, place.Address.String()),
		link: &link{
			place: place, state: state, reconnector: newReconnector(reader.Owner + s.route.Name + d.to.Name),
			events: newMailbox[linkEvent](d.work), opened: s.sinkOpened, lease: s.lease,
		},
	}
}

// run works until the shift's life ends, drains, and closes the log.
func (s *shift) run() error {
	sending, stopSending := context.WithCancel(context.Background())
	var workers sync.WaitGroup
	for _, d := range s.dispatchers {
		workers.Go(func() {
			if err := d.run(sending); err != nil {
				s.end(err)
			}
		})
		workers.Go(func() { d.refilterer.run(sending) })
		for _, o := range d.outlets() {
			workers.Go(func() { o.run(sending) })
		}
	}

	if s.readsSource() {
		s.readSource(s.life)
	}
	<-s.life.Done()
	s.drain()
	s.replaying.Lock() // waits for one that is ending
	defer s.replaying.Unlock()
	stopSending()
	workers.Wait()

	err := context.Cause(s.life)
	if errors.Is(err, errStopped) {
		err = nil
	}
	for _, d := range s.dispatchers {
		err = cmp.Or(err, d.end())
	}
	if s.stored != nil {
		err = cmp.Or(err, s.stored.Close())
	}
	return err
}

// end keeps operators away from the queue, which is about to be closed.
func (d *dispatcher) end() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	fault := d.fault
	d.fault = cmp.Or(fault, errStopped)
	return fault
}
