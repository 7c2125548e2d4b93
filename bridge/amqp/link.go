package amqp

import (
	"bufio"
	"encoding/binary"
	"errors"
	"sync"

	"github.com/Azure/go-amqp"

	"github.com/wasmrouter/wasmrouter/internal/wake"
	"github.com/wasmrouter/wasmrouter/message"
)

// link keeps the flow control of one link, which has a session to itself and so the handle zero.
//
//   - go-amqp sees none of its traffic, and so has no cause to write a flow with its own counts.
//   - A frame is queued under mu, and only until the link ends. The reader ends it before go-amqp
//     learns that the channel is free, so no frame can reach the channel's next session.
//   - Nothing waits while it holds mu, which the reader needs.
type link struct {
	socket *socket
	// One of these is set. Their methods run on the socket's reader, which also owns busy.
	receiver linkReceiver
	sender   linkSender
	busy     bool

	// flowed says that a sender may have room, or that a receiver's drain may be over.
	flowed wake.Signal
	ended  chan struct{}

	mu sync.Mutex
	sessionFlow
	// deliveries is the standard's delivery-count, and credit how many more may follow.
	deliveries uint32
	credit     int64
	draining   bool
	// sending says that a sender has messages to use its credit on.
	sending bool
	frame   []byte
	err     error
}

type linkReceiver interface {
	// transfer reads a frame's payload. An error ends the connection.
	transfer(f *fields, payload *bufio.Reader, size int) error
	caughtUp()
}

type linkSender interface{ disposition(f *fields) }

// sessionFlow counts transfer frames.
type sessionFlow struct {
	// channel is the one that we write to.
	channel                    uint16
	nextIncoming, nextOutgoing uint32
	// window is how many more the broker takes.
	window int64
}

func (s *sessionFlow) update(flow *fields) {
	s.nextIncoming = flow.number(2)
	s.window = int64(flow.number(1)) - int64(s.nextOutgoing-flow.number(0))
}

// openWindow leaves it to credit alone to hold a peer back.
const openWindow = 1 << 30

// expect has the traffic of the link with that name taken from go-amqp, once it attaches.
func (l *link) expect(socket *socket, name string) (forget func()) {
	l.socket, l.flowed, l.ended = socket, wake.NewSignal(), make(chan struct{})
	socket.frames.expected.Store(name, l)
	return func() { socket.frames.expected.Delete(name) }
}

func (l *link) attached(session sessionFlow, attach *fields) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sessionFlow = session
	if l.receiver != nil {
		l.deliveries = attach.number(9)
	}
}

// end must come before the session is closed.
func (l *link) end(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err == nil && l.ended != nil {
		l.err = err
		close(l.ended)
	}
}

func (l *link) flow(f *fields) {
	const handle, deliveries, credit, drain, echo = 4, 5, 6, 8, 9
	l.mu.Lock()
	defer l.mu.Unlock()
	l.update(f)
	switch {
	case !f.has(handle):
	case l.sender != nil && f.has(credit):
		l.credit, l.draining = int64(f.number(credit))-int64(l.deliveries-f.number(deliveries)), f[drain].Bool()
		l.returnCredit()
	case l.receiver != nil && f[drain].Bool():
		l.deliveries, l.credit, l.draining = f.number(deliveries), 0, false
	}
	if f[echo].Bool() {
		_ = l.writeFlow() // there is nobody to answer on a link that has ended
	}
	l.flowed.Raise()
}

// returnCredit answers a broker that drains a sender, once there is nothing to send. The caller holds mu.
func (l *link) returnCredit() {
	if l.draining && (!l.sending || l.credit <= 0) {
		l.deliveries, l.credit = l.deliveries+uint32(max(l.credit, 0)), 0
		_ = l.writeFlow() // there is nobody to answer on a link that has ended
		l.draining = false
	}
}

func (l *link) setSending(sending bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sending = sending
	l.returnCredit()
}

// writeFlow tells the broker the link's state. The caller holds mu.
func (l *link) writeFlow() error {
	defer l.socket.flush()
	l.begin(performativeFlow, 10)
	l.uints(l.nextIncoming, openWindow, l.nextOutgoing, openWindow, 0, l.deliveries, uint32(max(l.credit, 0)))
	l.frame = append(l.frame, codeNull, boolCode(l.draining), codeFalse)
	return l.queue()
}

// writeSettled settles a range of deliveries, as accepted if they were received. The caller holds mu.
func (l *link) writeSettled(first, last uint32) error {
	l.begin(performativeDisposition, 5)
	l.frame = append(l.frame, boolCode(l.receiver != nil))
	l.uints(first, last)
	if l.frame = append(l.frame, codeTrue); l.receiver != nil {
		l.frame = append(l.frame, codeDescribed, codeSmallULong, stateAccepted, codeEmptyList)
	} else {
		l.frame = append(l.frame, codeNull)
	}
	return l.queue()
}

// transferOverhead is the size of a transfer frame but for its payload.
const transferOverhead = 29

// writeTransfer sends all or part of the delivery with that ID. The caller holds mu.
func (l *link) writeTransfer(id uint32, more bool, payload ...[]byte) error {
	l.begin(performativeTransfer, 6)
	l.frame = append(l.frame, codeUInt0)
	l.uints(id)
	l.frame = binary.BigEndian.AppendUint32(append(l.frame, codeBinary8, 4), id) // the tag
	l.frame = append(l.frame, codeUInt0, codeFalse, boolCode(more))
	l.nextOutgoing++
	l.window--
	return l.queue(payload...)
}

// begin starts a frame, with its size and its list's still to be filled in.
func (l *link) begin(performative, count byte) {
	l.frame = binary.BigEndian.AppendUint16(append(l.frame[:0], 0, 0, 0, 0, frameHeaderSize/4, 0), l.channel)
	l.frame = append(l.frame, codeDescribed, codeSmallULong, performative, codeList8, 0, count)
}

func (l *link) uints(numbers ...uint32) {
	for _, number := range numbers {
		l.frame = binary.BigEndian.AppendUint32(append(l.frame, codeUInt), number)
	}
}

func boolCode(value bool) byte {
	if value {
		return codeTrue
	}
	return codeFalse
}

func (l *link) queue(payload ...[]byte) error {
	if l.err != nil {
		return l.err
	}
	const listSizeAt = frameHeaderSize + 4
	l.frame[listSizeAt] = byte(len(l.frame) - listSizeAt - 1)
	binary.BigEndian.PutUint32(l.frame, uint32(len(l.frame)+sizeOf(payload)))
	return l.socket.queue(l.frame, payload...)
}

func sizeOf(parts [][]byte) (size int) {
	for _, part := range parts {
		size += len(part)
	}
	return size
}

// The descriptors of a delivery's states.
const (
	stateReceived = 0x23 + iota
	stateAccepted
	stateRejected
	stateReleased
	stateModified
)

// remoteError reads an error, or returns nil for a null.
func remoteError(described message.Value) *amqp.Error {
	if described.Type() == message.TypeNull {
		return nil
	}
	list := field(described, 1)
	return &amqp.Error{Condition: amqp.ErrCond(field(list, 0).Raw()), Description: field(list, 1).Raw()}
}

func endedBy(described message.Value) error {
	if err := remoteError(described); err != nil {
		return err
	}
	return errors.New("the broker ended the link and gave no reason")
}
