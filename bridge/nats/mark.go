package nats

import (
	"bytes"
	"encoding/binary"
	"maps"
	"sync"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
)

// position is a stream at one moment. A mark is a version byte, 1, and then the
// position before the round's first send, field by field and big-endian.
// Whatever follows that is ignored.
type position struct {
	// Created tells the stream from an earlier one of its name.
	Created int64
	// Last is a sequence that the stream has already given out.
	Last uint64
	// Leader identifies the server process that leads the stream.
	Leader bridge.Key
	// Time is on that server's clock, in nanoseconds. So is Since, when its term began, if it has replicas.
	Time, Since int64
	// Window is how long the table of duplicates can be trusted to keep an ID.
	Window time.Duration
}

const markVersion = 1

// parsePosition makes of a mark that it cannot read the position of no stream.
func parsePosition(mark []byte) (p position) {
	if fields, known := bytes.CutPrefix(mark, []byte{markVersion}); known {
		_, _ = binary.Decode(fields, binary.BigEndian, &p) // one that is cut short leaves p as it is
	}
	return p
}

// remembersSince reports whether the table of duplicates has every ID stored since the mark.
func (p position) remembersSince(mark position) bool {
	age, window := time.Duration(p.Time-mark.Time), min(p.Window, mark.Window)
	return p.isInTermOf(mark) && 0 <= age && age < window-window/10
}

func (p position) isInTermOf(other position) bool {
	return p.Leader == other.Leader && p.Since == other.Since
}

// round is what is known of one sender's latest sends. It outlives the sink, because
// a message whose confirm came explains a gap in the stream, once it has been consumed.
type round struct {
	mu        sync.Mutex
	next      position
	seenAt    time.Time
	mark      []byte
	confirmed map[bridge.Key]uint64
}

func (b *broker) roundOf(sender bridge.Key) *round {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.rounds[sender] == nil {
		b.rounds[sender] = &round{confirmed: map[bridge.Key]uint64{}}
	}
	return b.rounds[sender]
}

// startAt gives a new sink's position, which owes nothing to an earlier sink's.
func (r *round) startAt(p position) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.next, r.seenAt = p, time.Now()
}

func (r *round) advanceTo(p position) {
	r.mu.Lock()
	defer r.mu.Unlock()
	p.Last = max(p.Last, r.next.Last)
	r.next, r.seenAt = p, time.Now()
}

func (r *round) begin() []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := r.next
	now.Time += int64(time.Since(r.seenAt))
	r.mark, _ = binary.Append([]byte{markVersion}, binary.BigEndian, now) // a position has a fixed size
	clear(r.confirmed)
	return bytes.Clone(r.mark)
}

func (r *round) confirm(key bridge.Key, sequence uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.confirmed[key], r.next.Last = sequence, max(r.next.Last, sequence)
}

// confirmedSince returns the sequences of the messages confirmed in the mark's round, if that is this one.
func (r *round) confirmedSince(mark []byte) map[bridge.Key]uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !bytes.Equal(mark, r.mark) {
		return nil
	}
	return maps.Clone(r.confirmed)
}
