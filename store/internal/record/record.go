// Package record is how a store spells entries. A number is a varint, a text is
// a number and that many bytes, and a list is a number and that many items.
//
//	block    S2(text(entry) ...)
//	entry    text(destination number ...) flags reliability unit failure key[16]
//	         identity[16]? message original? (received_on_kind received_on)? taken_at?
//	message  id correlation_id type reply_to group_id user_id content_type content_encoding
//	         reply_to_kind group_seq priority non_persistent redeliveries timestamp
//	         expiration delivery_time body_kind list(name value) list(name value) body
//	value    type, then nothing, a number, a text or list(value)
//
// Destinations are numbers so that renaming one rewrites nothing. An entry's
// position, and whether it is parked, follow from where the store keeps it.
package record

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"sync"

	"github.com/klauspost/compress/s2"

	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/router"
)

const (
	flagIdentity = 1 << iota
	flagOriginal
	flagFiltered
	flagUnitUnknown
	flagReplayed
	flagReceivedOn
	flagTakenAt
	flagRouted
	flagsEnd
)

func flag(set bool, bit uint64) uint64 {
	if set {
		return bit
	}
	return 0
}

type scratch struct{ block, entry, to []byte }

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func (s *scratch) release() {
	if cap(s.block) <= 1<<20 {
		scratches.Put(s)
	}
}

// AppendBlock adds the entries as one block. numbers must have all their destinations.
func AppendBlock(out []byte, entries []*router.Entry, numbers map[string]uint32) []byte {
	s := scratches.Get().(*scratch)
	defer s.release()
	s.block = s.block[:0]
	for _, entry := range entries {
		s.to = s.to[:0]
		for _, name := range entry.To {
			s.to = binary.AppendUvarint(s.to, uint64(numbers[name]))
		}
		s.entry = appendEntry(AppendText(s.entry[:0], s.to), entry)
		s.block = AppendText(s.block, s.entry)
	}
	s.entry = s2.Encode(s.entry[:cap(s.entry)], s.block)
	return append(out, s.entry...)
}

func appendEntry(out []byte, entry *router.Entry) []byte {
	flags := flag(!entry.Identity.IsZero(), flagIdentity) | flag(entry.Original != nil, flagOriginal) |
		flag(entry.Filtered, flagFiltered) | flag(entry.UnitUnknown, flagUnitUnknown) | flag(entry.Replayed, flagReplayed) | flag(entry.Routed, flagRouted)
	receivedOn := entry.Message.Destination
	flags |= flag(receivedOn.Name != "", flagReceivedOn) | flag(entry.TakenAt != 0, flagTakenAt)
	out = AppendNumbers(out, flags, uint64(entry.Reliability))
	out = append(AppendText(AppendText(out, entry.Unit), entry.Failure), entry.Key[:]...)
	if flags&flagIdentity != 0 {
		out = append(out, entry.Identity[:]...)
	}
	out = appendMessage(out, entry.Message)
	if entry.Original != nil {
		out = appendMessage(out, entry.Original)
	}
	if flags&flagReceivedOn != 0 {
		out = AppendText(AppendNumbers(out, uint64(receivedOn.Kind)), receivedOn.Name)
	}
	if flags&flagTakenAt != 0 {
		out = AppendNumbers(out, uint64(entry.TakenAt))
	}
	return out
}

// mostExpansion is above that of S2, whose longest repeat spells 16 MiB in 5 bytes.
const mostExpansion = 4 << 20

// ReadBlock returns a block's entries, with nil for those not wanted. They share
// no memory with it. nameOf gives the name of a destination's number.
func ReadBlock(block []byte, wanted func(index int) bool, nameOf func(number uint32) string) ([]*router.Entry, error) {
	s := scratches.Get().(*scratch)
	defer s.release()
	size, err := s2.DecodedLen(block)
	if err != nil || size/mostExpansion > len(block) {
		return nil, ErrMalformed
	}
	if s.block, err = s2.Decode(s.block[:cap(s.block)], block); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrMalformed, err)
	}

	var entries []*router.Entry
	var to []string
	var toSpelled []byte
	all := NewReader(s.block)
	for all.More() {
		r := NewReader(all.Bytes())
		if !wanted(len(entries)) {
			entries = append(entries, nil)
			continue
		}
		if spelled := r.Bytes(); !bytes.Equal(spelled, toSpelled) {
			to, toSpelled = nil, spelled
			numbers := NewReader(spelled)
			for numbers.More() {
				to = append(to, nameOf(uint32(numbers.Number())))
			}
			if err := numbers.End(); err != nil {
				return nil, err
			}
		}
		entries = append(entries, r.entry(to))
		if err := r.End(); err != nil {
			return nil, err
		}
	}
	return entries, all.End()
}

func (r *Reader) entry(to []string) *router.Entry {
	flags, reliability := r.Number(), r.Number()
	if flags >= flagsEnd || reliability > uint64(router.BestEffort) {
		r.fail()
	}
	entry := &router.Entry{
		To: to, Reliability: router.Reliability(reliability), Unit: r.Text(), Failure: r.Text(),
		Filtered: flags&flagFiltered != 0, UnitUnknown: flags&flagUnitUnknown != 0, Replayed: flags&flagReplayed != 0,
		Routed: flags&flagRouted != 0,
	}
	entry.Key = r.Key()
	if flags&flagIdentity != 0 {
		entry.Identity = r.Key()
	}
	entry.Message = r.message()
	if flags&flagOriginal != 0 {
		entry.Original = r.message()
	}
	if flags&flagReceivedOn != 0 {
		entry.Message.Destination = message.Address{Kind: message.AddressKind(r.Number()), Name: r.Text()}
	}
	if flags&flagTakenAt != 0 {
		entry.TakenAt = message.Time(r.Number())
	}
	return entry
}
