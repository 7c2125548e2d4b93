package main

import (
	"context"
)

// prepareStore gives the job a store that holds the whole backlog, and returns the memory that
// filling it took. A new process drains it, so that a small backlog comes from disk as a large one does.
func (s *series) prepareStore(ctx context.Context, c contender, j *job) (peak float64, err error) {
	if !c.hasStore {
		return 0, nil
	}
	if err := s.prepareSource(ctx); err != nil {
		return 0, err
	}
	storing := *j
	storing.name += ".storing"
	storing.from = s.source.place()
	storing.to = place{storing.from.url, s.destinationName}
	worker, err := c.start(ctx, &storing)
	if err != nil {
		return 0, err
	}
	_, _, err = watcher{count: s.source.(*stream).acknowledged, worker: worker}.await(ctx, j.load.held+j.load.messages)
	peak = peakMiB(worker.pid)
	return peak, worker.stop(err)
}
