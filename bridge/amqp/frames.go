package amqp

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/wasmrouter/wasmrouter/message"
)

// go-amqp decodes each message as it arrives, and closes the link on one that it
// cannot decode, such as one with a char in it. The messages before that one can
// then never be acknowledged. It also nests without limit, reads symbols as
// strings and forgets the order of maps.
//
// So a source has each transfer's payload wrapped in a data section on the way in:
//
//	size   doff type channel   transfer performative                     payload
//	size+8 doff type channel   transfer performative   00 53 75 b0 length   payload
//
// go-amqp then delivers the message's own bytes, one data section for each frame.

const (
	frameHeaderSize = 8
	// maxFrameSize is far above the 64 KiB that go-amqp asks for but does not enforce.
	maxFrameSize = 16 << 20
)

var (
	protocolHeader = []byte("AMQP")
	dataSection    = []byte{codeDescribed, codeSmallULong, sectionData, codeBinary32}
)

const (
	performativeOpen     = 0x10
	performativeAttach   = 0x12
	performativeTransfer = 0x14
	performativeEnd      = 0x17
)

// meter is told the size of each payload before it is read. An error ends the connection.
type meter func(bytes int) error

// frameReader passes frames on, and wraps the payloads of sources.
type frameReader struct {
	in *bufio.Reader
	// wrap is set once a source is about to attach.
	wrap atomic.Bool
	// expected has a meter for the name of each source's link that is not yet attached,
	// and meters has it from then on, by the channel of the link's session.
	expected sync.Map
	meters   map[uint16]meter
	// open is the fields of the broker's open frame, once that has passed.
	open atomic.Pointer[message.Value]
	// head is the rewritten start of the current frame that is still to be
	// passed on, and rest is how many bytes follow it unchanged.
	head    []byte
	rest    int
	scratch []byte
}

func (r *frameReader) Read(p []byte) (int, error) {
	if len(r.head) == 0 && r.rest == 0 {
		if err := r.startFrame(); err != nil {
			return 0, err
		}
	}
	if len(r.head) > 0 {
		n := copy(p, r.head)
		r.head = r.head[n:]
		return n, nil
	}
	n, err := r.in.Read(p[:min(len(p), r.rest)])
	r.rest -= n
	return n, err
}

func (r *frameReader) startFrame() error {
	header, err := r.in.Peek(frameHeaderSize)
	if err != nil {
		return err
	}
	if bytes.HasPrefix(header, protocolHeader) {
		r.rest = frameHeaderSize
		return nil
	}
	size, bodyAt := binary.BigEndian.Uint32(header), 4*int(header[4])
	if size < frameHeaderSize || size > maxFrameSize {
		return fmt.Errorf("the peer sent %q, which is not AMQP 1.0: check the port, and amqp against amqps", header)
	}
	r.rest = int(size)
	channel := binary.BigEndian.Uint16(header[6:])
	if r.rest <= bodyAt || !r.wrap.Load() && r.open.Load() != nil {
		return nil
	}

	start, err := r.in.Peek(min(r.rest, readBufferSize))
	if err != nil {
		return err
	}
	body := decoder{data: start[bodyAt:]}
	performative := body.descriptor()
	switch performative {
	case performativeOpen:
		r.open.Store(new(body.value(0)))
	case performativeAttach:
		if found, ok := r.expected.LoadAndDelete(field(body.value(0), 0).Raw()); ok {
			r.meters[channel], _ = found.(meter)
		}
	case performativeEnd:
		delete(r.meters, channel)
	}
	measure := r.meters[channel]
	if performative != performativeTransfer || measure == nil {
		return nil
	}
	body.skipList()
	if body.err != nil {
		return fmt.Errorf("the broker sent a damaged transfer: %w", body.err)
	}
	payloadAt := len(start) - len(body.data)
	r.rest -= payloadAt
	if err := measure(r.rest); err != nil {
		return err
	}
	r.scratch = append(append(r.scratch[:0], start[:payloadAt]...), dataSection...)
	r.scratch = binary.BigEndian.AppendUint32(r.scratch, uint32(r.rest))
	binary.BigEndian.PutUint32(r.scratch, uint32(len(r.scratch)+r.rest))
	r.head = r.scratch
	_, err = r.in.Discard(payloadAt)
	return err
}
