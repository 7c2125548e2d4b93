package main

import (
	"context"
	"errors"
	"fmt"
)

// setup is one way to configure a peer.
type setup struct {
	description string
	start       func(context.Context, *job) (*worker, error)
}

// trialShare is how much smaller a trial's backlog is than its row's.
const trialShare = 5

// tune gives a contender with several set-ups the one that is fastest in a short trial
// of the row, since which one that is depends on the machine.
func (l *lab) tune(ctx context.Context, r row, c contender) (contender, error) {
	if len(c.setups) == 0 {
		return c, nil
	}
	r.name, r.contenders = r.name+".trial", nil
	if !c.hasStore { // what suits a shallow store may not suit a deep one
		r.load.messages = max(r.load.messages/trialShare, 1)
	}
	for i, s := range c.setups {
		r.contenders = append(r.contenders, contender{name: fmt.Sprintf("%s.%d", c.name, i+1), unordered: c.unordered, start: s.start})
	}
	trial, err := l.measureInTurns(ctx, r, 1)
	fastest := -1.0
	for i, candidate := range r.contenders {
		if perSecond := rate.median(trial.runs[candidate.name]); perSecond > fastest {
			fastest, c.start, c.chosen = perSecond, candidate.start, c.setups[i].description
		}
	}
	return c, err
}

// measureRow tunes the row's contenders, and then measures them.
func (l *lab) measureRow(ctx context.Context, r row) (result, error) {
	var failures error
	for i, c := range r.contenders {
		tuned, err := l.tune(ctx, r, c)
		r.contenders[i], failures = tuned, errors.Join(failures, err)
	}
	measured, err := l.measureInTurns(ctx, r, l.runs)
	return measured, errors.Join(failures, err)
}
