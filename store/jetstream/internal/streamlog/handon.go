package streamlog

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/internal/record"
)

// Only partition zero's holder appends. Another hands its entries on over core NATS,
// in pieces of which the last asks for an answer:
//
//	piece    partition delivery index bytes      all the bytes are spelled as a parcel is
//
// A holder that stops drops what it has not yet heard, so the sender soon tries again, under
// the same random delivery. One holder appends a delivery once; its successor may do so again.

// arriving is the pieces that have come of one partition's latest try.
type arriving struct {
	delivery, pieces uint64
	whole            []byte
}

func (l *Log) handOn(ctx context.Context, entries []*router.Entry) error {
	whole := encodeParcel(entries)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.alive, cancel)()
	l.handingOn.Lock()
	defer l.handingOn.Unlock()
	s, delivery := l.stream, rand.Uint64()
	pieces := slices.Collect(slices.Chunk(whole, s.piece))
	piece := func(index int) []byte {
		return append(record.AppendNumbers(nil, uint64(l.hold.Partition), delivery, uint64(index)), pieces[index]...)
	}
	return s.persist(ctx, func(patience time.Duration) error {
		for index := range len(pieces) - 1 {
			if err := s.conn.Publish(s.handedOn(), piece(index)); err != nil {
				return err
			}
		}
		ctx, cancel := context.WithTimeout(ctx, forBytes(patience, len(whole)))
		defer cancel()
		reply, err := s.conn.RequestWithContext(ctx, s.handedOn(), piece(len(pieces)-1))
		if err == nil && len(reply.Data) > 0 {
			err = errors.New(string(reply.Data))
		}
		return err
	})
}

// reception takes what the other partitions hand on. Each has one delivery under way at most.
type reception struct {
	log      *Log
	arriving map[uint64]arriving
	taken    map[uint64]*receipt
}

// receipt is what has become of a delivery.
type receipt struct {
	delivery uint64

	mu sync.Mutex
	// asker is the latest try, which alone still waits for an answer.
	asker *nats.Msg
	ended bool
	err   error
}

func newReception(l *Log) *reception {
	return &reception{l, map[uint64]arriving{}, map[uint64]*receipt{}}
}

func (c *reception) hear(message *nats.Msg) {
	r := record.NewReader(message.Data)
	partition, delivery, index := r.Number()%MaxPartitions, r.Number(), r.Number()
	if last := c.taken[partition]; last != nil && last.delivery == delivery && last.covers(message) {
		return
	}
	got := c.arriving[partition]
	if delete(c.arriving, partition); index == 0 {
		got = arriving{delivery: delivery}
	}
	if got.delivery != delivery || got.pieces != index || index > maxPieces {
		respond(message, errors.New("a piece of what was handed on is missing"))
		return
	}
	if got.pieces, got.whole = index+1, append(got.whole, r.Rest()...); message.Reply == "" {
		c.arriving[partition] = got
		return
	}
	taken := &receipt{delivery: delivery, asker: message}
	c.taken[partition] = taken
	if err := c.log.appendHandedOn(got.whole, taken.end); err != nil {
		taken.end(err)
	}
}

// covers takes a piece of a later try, unless the delivery has failed.
func (r *receipt) covers(piece *nats.Msg) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.err == nil && piece.Reply != "" {
		if r.asker = piece; r.ended {
			respond(piece, nil)
		}
	}
	return r.err == nil
}

func (r *receipt) end(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	respond(r.asker, err)
	r.asker, r.ended, r.err = nil, true, err
}

// respond answers with nothing once the entries are stored, and else with the reason.
func respond(asker *nats.Msg, err error) {
	var reason []byte
	if err != nil {
		reason = []byte(err.Error())
	}
	_ = asker.Respond(reason) // or else the sender tries again
}

func (l *Log) appendHandedOn(whole []byte, done func(error)) error {
	entries, err := readParcel(whole, func(int) bool { return true })
	if err != nil {
		return err
	}
	for _, entry := range entries {
		entry.Mended = true // nothing else comes from a partition that does not read the source
	}
	// Other partitions' pieces wait meanwhile, and the sender may have given up.
	ctx, cancel := context.WithTimeout(l.alive, firstPatience/2)
	defer cancel()
	return l.append(ctx, &appending{entries: entries, done: done})
}
