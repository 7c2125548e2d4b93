package router

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/wasmrouter/wasmrouter/bridge"
)

// checkpointForm is a ledger in the store, as JSON. Each list of keys is their
// bytes end to end. A ledger with nothing in it is no bytes at all.
type checkpointForm struct {
	Rounds    []checkpointRound `json:"rounds,omitempty"`
	Arrived   []byte            `json:"arrived,omitempty"`
	Unsettled []byte            `json:"unsettled,omitempty"`
}

type checkpointRound struct {
	sentRound
	Keys []byte `json:"keys"`
}

func (l *ledger) checkpoint() []byte {
	l.changed = false
	if len(l.doubts)+len(l.verdicts) == 0 {
		return []byte{}
	}
	var form checkpointForm
	for _, round := range l.rounds() {
		stored := checkpointRound{sentRound: *round.sentRound}
		for _, key := range round.keys {
			stored.Keys = append(stored.Keys, key[:]...)
		}
		form.Rounds = append(form.Rounds, stored)
	}
	for key, verdict := range l.verdicts {
		if verdict == bridge.Arrived {
			form.Arrived = append(form.Arrived, key[:]...)
		} else {
			form.Unsettled = append(form.Unsettled, key[:]...)
		}
	}
	content, _ := json.Marshal(form) // it has only bytes and times
	return content
}

func readLedger(checkpoint []byte) (*ledger, error) {
	l := &ledger{doubts: map[bridge.Key]*sentRound{}, verdicts: map[bridge.Key]bridge.Verdict{}}
	if len(checkpoint) == 0 {
		return l, nil
	}
	var form checkpointForm
	err := json.Unmarshal(checkpoint, &form)
	eachKey := func(keys []byte, use func(bridge.Key)) {
		for key := range slices.Chunk(keys, len(bridge.Key{})) {
			if len(key) < len(bridge.Key{}) {
				err = errCutKey
				return
			}
			use(bridge.Key(key))
		}
	}
	for _, round := range form.Rounds {
		if len(round.Salt) != len(bridge.Key{}) {
			err = errCutKey
		}
		eachKey(round.Keys, func(key bridge.Key) { l.doubts[key] = &round.sentRound })
	}
	eachKey(form.Arrived, func(key bridge.Key) { l.verdicts[key] = bridge.Arrived })
	eachKey(form.Unsettled, func(key bridge.Key) { l.verdicts[key] = bridge.Unsettled })
	if err != nil {
		return l, fmt.Errorf("the record of doubtful sends is damaged: %w", err)
	}
	return l, nil
}

var errCutKey = errors.New("a key is cut short")

// openLedger takes up the doubts of the last run. At-least-once has no use for them.
func (d *dispatcher) openLedger(guarantee Guarantee) {
	checkpoint, err := d.queue.Checkpoint()
	d.check(err)
	if guarantee != AtLeastOnce {
		d.main.ledger, err = readLedger(checkpoint)
		d.check(err)
	} else if len(checkpoint) > 0 {
		d.change.Checkpoint = []byte{}
	}
}
