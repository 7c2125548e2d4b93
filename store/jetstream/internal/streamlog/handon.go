package streamlog

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/internal/record"
)

// Only partition zero's holder appends. Another hands its entries on over core NATS,
// in pieces of which the last asks for an answer:
//
//	piece    partition try index bytes
//	whole    list(destination name) block
//
// A lost answer makes it hand them on again, so they are appended at least once.

// arriving is the pieces that have come of one partition's latest try.
type arriving struct {
	try, pieces uint64
	whole       []byte
}

func (l *Log) handOn(ctx context.Context, entries []*router.Entry) error {
	names, numbers := destinations(nil).with(entries)
	whole := record.AppendNumbers(nil, uint64(len(names)))
	for _, name := range names {
		whole = record.AppendText(whole, name)
	}
	whole = record.AppendBlock(whole, entries, numbers)

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.alive, cancel)()
	l.handingOn.Lock()
	defer l.handingOn.Unlock()
	s := l.stream
	return s.persist(ctx, func(time.Duration) error {
		try, pieces := rand.Uint64(), slices.Collect(slices.Chunk(whole, s.piece))
		piece := func(index int) []byte {
			return append(record.AppendNumbers(nil, uint64(l.hold.Partition), try, uint64(index)), pieces[index]...)
		}
		for index := range len(pieces) - 1 {
			if err := s.conn.Publish(s.handedOn(), piece(index)); err != nil {
				return err
			}
		}
		ctx, cancel := context.WithTimeout(ctx, s.timeout)
		defer cancel()
		reply, err := s.conn.RequestWithContext(ctx, s.handedOn(), piece(len(pieces)-1))
		if err == nil && len(reply.Data) > 0 {
			err = errors.New(string(reply.Data))
		}
		return err
	})
}

// handOnListener answers with nothing once the entries are stored, and else with the reason.
func (l *Log) handOnListener() nats.MsgHandler {
	partitions := map[uint64]arriving{}
	return func(message *nats.Msg) {
		r := record.NewReader(message.Data)
		partition, try, index := r.Number()%MaxPartitions, r.Number(), r.Number()
		got := partitions[partition]
		if delete(partitions, partition); index == 0 {
			got = arriving{try: try}
		}
		answer := func(err error) {
			var reason []byte
			if err != nil {
				reason = []byte(err.Error())
			}
			_ = message.Respond(reason) // or else the sender tries again
		}
		if got.try != try || got.pieces != index || index > maxPieces {
			answer(errors.New("a piece of what was handed on is missing"))
			return
		}
		if got.pieces, got.whole = index+1, append(got.whole, r.Rest()...); message.Reply == "" {
			partitions[partition] = got
		} else if err := l.appendHandedOn(got.whole, answer); err != nil {
			answer(err)
		}
	}
}

func (l *Log) appendHandedOn(whole []byte, done func(error)) error {
	r := record.NewReader(whole)
	names := record.List(&r, r.Text)
	entries, err := record.ReadBlock(r.Rest(), func(int) bool { return true }, func(number uint32) string {
		if int(number) < len(names) {
			return names[number]
		}
		return "" // which no log has
	})
	if err != nil {
		return err
	}
	for _, entry := range entries {
		entry.Mended = true // nothing else comes from a partition that does not read the source
	}
	// It gives up well before the sender does, or each try would leave a copy waiting for room.
	ctx, cancel := context.WithTimeout(l.alive, l.stream.timeout/4)
	defer cancel()
	return l.append(ctx, &appending{entries: entries, done: done})
}
