package amqp

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
)

// This file has what a source does on the socket's reader.

// oversizeAllowance is how far a message may exceed the size limit and still be
// delivered, so that it can be dead-lettered. A larger one breaks the source.
const oversizeAllowance = 64 << 20

// delivery is how the broker knows a message.
type delivery struct {
	id uint32
	// settled says that it wants no acknowledgement.
	settled bool
}

// incoming is the message that is being read. It has no parts between messages.
type incoming struct {
	delivery
	// format is zero for a message as the standard lays it out.
	format uint32
	parts  [][]byte
}

// add joins a small part to the last, so that tiny frames cost no more than their bytes.
func (in *incoming) add(part []byte) {
	const small = 256
	if last := len(in.parts) - 1; last >= 0 && len(part) < small {
		in.parts[last] = append(in.parts[last], part...)
	} else {
		in.parts = append(in.parts, part)
	}
}

func (s *source) transfer(f *fields, payload *bufio.Reader, size int) error {
	const id, format, settled, more, aborted = 1, 3, 4, 5, 9
	next := &s.incoming
	if len(next.parts) == 0 {
		if !f.has(id) {
			return errors.New("the broker sent a message without a delivery-id")
		}
		next.delivery, next.format = delivery{id: f.number(id)}, f.number(format)
	}
	next.settled = next.settled || f[settled].Bool()
	part, err := s.readPart(payload, size)
	if err != nil {
		return err
	}
	next.add(part)

	over := !f[more].Bool() || f[aborted].Bool()
	whole := over && !f[aborted].Bool() && part != nil
	var a arrival
	if whole {
		a = s.decode(next)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.link.mu.Lock()
	defer s.link.mu.Unlock()
	if s.link.nextIncoming++; !over {
		return nil
	}
	s.link.deliveries++
	s.link.credit--
	clear(next.parts)
	next.parts, s.partial = next.parts[:0], 0
	if whole {
		s.window.arrive(a)
	} else {
		s.window.useCredit()
	}
	return nil
}

// readPart returns nil once the source has ended, and so keeps nothing of what still comes.
func (s *source) readPart(payload *bufio.Reader, size int) ([]byte, error) {
	wanted, err := s.admit(size)
	if err != nil {
		return nil, err
	}
	if !wanted {
		_, err := payload.Discard(size)
		return nil, err
	}
	part := make([]byte, size)
	_, err = io.ReadFull(payload, part)
	return part, err
}

func (s *source) decode(next *incoming) arrival {
	encoded := next.parts[0]
	if len(next.parts) > 1 {
		encoded = bytes.Join(next.parts, nil)
	}
	a := arrival{Handle: next.delivery, Size: len(encoded)}
	if next.format != 0 {
		a.Unreadable = fmt.Errorf("the message cannot be read: it is in a vendor's own format, %#x", next.format)
	} else if a.Message, a.Failures, a.Unreadable = s.conn.decode(encoded); a.Message != nil {
		a.Message.Destination = s.destinationOf(a.Message)
		a.Size = max(a.Size, a.Message.Size()) // small values grow on being read
	}
	return a
}

func (s *source) caughtUp() {
	s.update(func() {
		if s.window.IsSorting() {
			s.quietSince = time.Now()
		}
	})
}

// admit bounds what the socket reads. A source that is alone stops it while its window
// overflows. Neighbours must not wait, so on a shared connection only credit holds the
// broker back, and a run of messages far larger than the last ones can end it.
func (s *source) admit(bytes int) (wanted bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.conn.shared == nil && s.err == nil && !s.flushing && !s.marking && s.window.overflowing() {
		s.wake.Raise()
		s.drained.Wait()
	}
	if s.err != nil {
		return false, nil
	}
	s.partial += bytes
	s.countExcess()
	switch {
	case s.window.credit == 0 && !s.window.CanStretch():
		return false, errors.New("the broker keeps sending messages for which it has no credit")
	case s.conn.shared == nil && s.partial-oversizeAllowance > s.maxSize:
		s.err = fmt.Errorf("the next message of %v is far over the limit of %d bytes: raise max_message_size, or remove the message", s.address, s.maxSize)
		if s.traits.LimitsDeliveries {
			s.err = fmt.Errorf("%w: %w", bridge.ErrWorn, s.err)
		}
		s.notify()
		return false, s.err
	case s.excess > 0 && s.conn.shared.excess.Load() > oversizeAllowance:
		s.conn.banish()
		return false, fmt.Errorf("%v sent far more bytes than its window over a shared connection, and will get one of its own", s.address)
	default:
		return true, nil
	}
}

// countExcess counts what is beyond one message and the most that sorting may hold.
func (s *source) countExcess() {
	const windows = 4
	if s.conn.shared == nil {
		return
	}
	var excess int
	if over := s.window.Held().Bytes + s.partial - s.maxSize; over/windows > s.window.Limit().Bytes && !s.gone {
		excess = over - windows*s.window.Limit().Bytes
	}
	if excess != s.excess {
		s.conn.shared.excess.Add(int64(excess - s.excess))
		s.excess = excess
	}
}
