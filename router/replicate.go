package router

import (
	"errors"
	"slices"
	"sync"
	"time"
)

var errLeaseLost = errors.New("the lease has run out, as when the router is frozen or cut off from the store's broker")

// replicate works a shift for each lease that falls to this router, until the route stops.
func (p *Pipeline) replicate() {
	p.mu.Lock()
	replica := p.route.Keeping.Shared.Join(p.logSpec(), p.pauses)
	p.replica = replica
	p.mu.Unlock()
	defer replica.Leave()

	var shifts sync.WaitGroup
	defer shifts.Wait()
	shifts.Go(func() {
		for p.life.Err() == nil {
			select {
			case <-p.followPauses():
			case <-p.life.Done():
			}
		}
	})
	lastEnded := map[int]chan struct{}{}
	for {
		lease, err := replica.Await(p.life)
		if err != nil {
			return
		}
		// A lease that was lost may come back before its last shift is over.
		predecessor, ended := lastEnded[lease.Partition()], make(chan struct{})
		lastEnded[lease.Partition()] = ended
		shifts.Go(func() {
			defer close(ended)
			defer lease.Release()
			if predecessor != nil {
				<-predecessor
			}
			p.reportShift(lease.Partition(), p.workLease(lease))
		})
	}
}

// followPauses obeys what any replica has been told.
func (p *Pipeline) followPauses() (changed <-chan struct{}) {
	_ = p.obey(func(Pauses) (latest Pauses) { // a shift that has failed sends nothing anyway
		latest, changed = p.replica.Pauses()
		return latest
	})
	return changed
}

// closingTime is what a shift gets to close its log in, after its drain.
const closingTime = 5 * time.Second

func (p *Pipeline) workLease(lease Lease) error {
	log, err := lease.OpenLog(p.life)
	if err != nil {
		if p.life.Err() != nil {
			return nil
		}
		return err
	}
	s := p.newShift(shiftSpec{stored: log, storeID: lease.ID(), lease: lease, partition: lease.Partition()})
	p.addShift(s)
	defer p.removeShift(s)
	p.logger.Info("took up a partition", "partition", s.partition, "reads_source", s.readsSource())

	ended := make(chan struct{})
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer close(ended)
	watcher.Go(func() {
		select {
		case <-lease.Recalled():
			s.end(errStopped)
		case <-lease.Lost():
			s.end(errLeaseLost)
		case <-s.life.Done():
		}
		// A store that is full or silent would keep it waiting for as long as the lease is renewed.
		select {
		case <-time.After(p.route.DrainTimeout + closingTime):
			lease.Abandon()
		case <-ended:
		}
	})
	return s.run()
}

func (p *Pipeline) reportShift(partition int, err error) {
	if err == nil {
		if p.life.Err() == nil {
			p.logger.Info("handed over a partition", "partition", partition)
		}
		return
	}
	p.mu.Lock()
	last := p.shiftErrors[partition]
	p.shiftErrors[partition] = err
	p.mu.Unlock()
	if last == nil || last.Error() != err.Error() {
		p.logger.Warn("gave up a partition; its messages wait in the store for the next holder", "partition", partition, "reason", err)
	}
}

// removeShift keeps its counts. A route that has stopped keeps its last shifts, to say what they left.
func (p *Pipeline) removeShift(ended *shift) {
	if p.life.Err() != nil {
		return
	}
	var counts []DestinationStatus
	for _, d := range ended.dispatchers {
		counts = append(counts, d.status())
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for i := range counts {
		p.pastCounts[i].addCounts(counts[i])
	}
	p.shifts = slices.DeleteFunc(slices.Clone(p.shifts), func(s *shift) bool { return s == ended })
}
