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

// go-amqp logs in, and opens and closes sessions and links. The traffic of a source's or
// sink's link goes past it: transfers, dispositions and flow. go-amqp would take each
// frame through three goroutines, acknowledge each message by itself, and close the
// link on a message that it cannot decode, such as one with a char in it.
//
//	size:4  offset:1  type:1  channel:2  performative  payload
//
// A performative is a list of fields under one of these descriptors.
const (
	performativeOpen = 0x10 + iota
	performativeBegin
	performativeAttach
	performativeFlow
	performativeTransfer
	performativeDisposition
	performativeDetach
	performativeEnd
)

const (
	frameHeaderSize = 8
	// maxFrameSize lets nearly every message come in one frame, and so need no joining.
	maxFrameSize = 16 << 20
)

var protocolHeader = []byte("AMQP")

// fields are those of a performative, as far as they matter here. The ones left out are null.
type fields [10]message.Value

func (f *fields) has(index int) bool      { return f[index].Type() != message.TypeNull }
func (f *fields) number(index int) uint32 { return uint32(f[index].Uint()) }

// frameReader gives each link its traffic, and passes all other frames on.
type frameReader struct {
	in *bufio.Reader
	// expected has each link that is not yet attached, by its name.
	expected sync.Map
	// open is the fields of the broker's open frame, once that has passed.
	open atomic.Pointer[message.Value]

	// Each session is either in begun or in links, by the broker's channel.
	begun map[uint16]*sessionFlow
	links map[uint16]*link
	// busy are the links that have had transfers since the network was last read.
	busy []*link
	// rest is how much of the current frame is still to be passed on.
	rest   int
	fields fields
}

func (r *frameReader) Read(p []byte) (int, error) {
	for r.rest == 0 {
		if err := r.nextFrame(); err != nil {
			return 0, err
		}
	}
	n, err := r.in.Read(p[:min(len(p), r.rest)])
	r.rest -= n
	return n, err
}

// catchUp comes before each wait for the network, so what one read brings makes one batch.
func (r *frameReader) catchUp() {
	for _, l := range r.busy {
		l.busy = false
		l.receiver.caughtUp()
	}
	clear(r.busy)
	r.busy = r.busy[:0]
}

// nextFrame either takes a whole frame, or leaves it in rest.
func (r *frameReader) nextFrame() error {
	header, err := r.in.Peek(frameHeaderSize)
	if err != nil {
		return err
	}
	if bytes.HasPrefix(header, protocolHeader) {
		r.rest = frameHeaderSize
		return nil
	}
	size, bodyAt, channel := int(binary.BigEndian.Uint32(header)), 4*int(header[4]), binary.BigEndian.Uint16(header[6:])
	if bodyAt < frameHeaderSize || size < bodyAt || size > maxFrameSize {
		return fmt.Errorf("the peer sent %q, which is not AMQP 1.0: check the port, and amqp against amqps", header)
	}
	if size == bodyAt {
		r.rest = size
		return nil
	}
	start, err := r.in.Peek(min(size, readBufferSize))
	if err != nil {
		return err
	}
	body := decoder{data: start[bodyAt:], keepsDescribed: true}
	performative, l := body.descriptor(), r.links[channel]
	if performative == performativeOpen {
		r.open.Store(new(body.value(0)))
	}
	body.fields(r.fields[:])
	if l == nil || performative < performativeFlow || performative > performativeDisposition {
		r.watch(performative, channel)
		r.rest = size
		return nil
	}
	if body.err != nil {
		return fmt.Errorf("the broker sent a damaged frame: %w", body.err)
	}
	return r.take(l, performative, len(start)-len(body.data), size)
}

// take gives a frame to its link.
func (r *frameReader) take(l *link, performative uint64, payloadAt, size int) (err error) {
	switch {
	case performative == performativeFlow:
		l.flow(&r.fields)
	case performative == performativeDisposition && l.sender != nil:
		l.sender.disposition(&r.fields)
	case performative == performativeTransfer && l.receiver != nil:
		_, _ = r.in.Discard(payloadAt) // it has been peeked at
		if err = l.receiver.transfer(&r.fields, r.in, size-payloadAt); !l.busy {
			l.busy, r.busy = true, append(r.busy, l)
		}
		return err
	}
	_, err = r.in.Discard(size)
	return err
}

// watch follows sessions and links through the frames that go-amqp acts on.
func (r *frameReader) watch(performative uint64, channel uint16) {
	f, session, l := &r.fields, r.begun[channel], r.links[channel]
	switch {
	case performative == performativeBegin:
		r.begun[channel] = &sessionFlow{channel: uint16(f.number(0)), nextIncoming: f.number(1), window: int64(f.number(2))}
	case performative == performativeFlow && session != nil:
		session.update(f)
	case performative == performativeAttach && session != nil:
		found, _ := r.expected.LoadAndDelete(f[0].Raw())
		if l, isOurs := found.(*link); isOurs {
			l.attached(*session, f)
			r.links[channel] = l
			delete(r.begun, channel)
		}
	case performative == performativeDetach && l != nil:
		l.end(endedBy(f[2]))
	case performative == performativeEnd:
		if l != nil {
			l.end(endedBy(f[0]))
		}
		delete(r.links, channel)
		delete(r.begun, channel)
	}
}
