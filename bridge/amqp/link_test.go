package amqp

import (
	"bytes"
	"encoding/binary"
	"io"
	"math"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
	"github.com/wasmrouter/wasmrouter/message"
)

func TestMessagesInManyFrames(t *testing.T) {
	ctx, queue := patient(t), testbroker.RabbitAMQP.Shared(t).Queue(t)
	body := bytes.Repeat([]byte("0123456789"), 100_000)
	nth := func(i int) *message.Message { return &message.Message{Body: body[i:]} }
	must(t, transfer.Fill(ctx, New(queue.Endpoint()), queue.Address(), 8, nth))
	// The open frame now asks for 1 KiB instead of 16 MiB, so more frames come than go-amqp's window allows.
	taken, err := transfer.Take(ctx, New(relay(t, queue, "\x70\x01\x00\x00\x00", "\x70\x00\x00\x04\x00", nil)), queue.Address(), 8)
	must(t, err)
	for i, m := range taken {
		if !bytes.Equal(m.Body, nth(i).Body) {
			t.Errorf("message %d has changed", i)
		}
	}
}

// peer plays a broker that does what RabbitMQ never does. It writes to channel 3, and reads 7.
type peer struct {
	*testing.T
	net.Conn
}

// attachPeer begins a session, and attaches the link. Its counts are about to wrap around.
func attachPeer(t *testing.T, l *link, window uint32) (peer, *connection) {
	ours, theirs := net.Pipe()
	must(t, theirs.SetDeadline(time.Now().Add(time.Minute)))
	c := &connection{socket: newSocket(ours, time.Minute), greeting: greeting{maxFrameSize: 512}}
	l.expect(c.socket, "link")
	var reader sync.WaitGroup
	reader.Go(func() { _, _ = io.Copy(io.Discard, c.socket) })
	t.Cleanup(func() { c.socket.Close(); reader.Wait() })
	p := peer{t, theirs}
	p.write(performativeBegin, "", 7, uint32(math.MaxUint32), window)
	p.write(performativeAttach, "", "link", 0, nil, nil, nil, nil, nil, nil, nil, uint32(math.MaxUint32))
	return p, c
}

// state is a delivery's state with no details.
type state byte

func frameOf(performative byte, payload string, items ...any) []byte {
	list := []byte{byte(len(items))}
	for _, item := range items {
		switch item := item.(type) {
		case nil:
			list = append(list, codeNull)
		case bool:
			list = append(list, boolCode(item))
		case string:
			list = appendString(list, item)
		case state:
			list = append(list, codeDescribed, codeSmallULong, byte(item), codeEmptyList)
		case int:
			list = binary.BigEndian.AppendUint32(append(list, codeUInt), uint32(item))
		case uint32:
			list = binary.BigEndian.AppendUint32(append(list, codeUInt), item)
		}
	}
	frame := slices.Concat([]byte{0, 0, 0, 0, 2, 0, 0, 3, codeDescribed, codeSmallULong, performative, codeList8, byte(len(list))}, list, []byte(payload))
	binary.BigEndian.PutUint32(frame, uint32(len(frame)))
	return frame
}

// write returns once the frame has been acted on.
func (p peer) write(performative byte, payload string, items ...any) {
	for _, next := range [][]byte{frameOf(performative, payload, items...), {0, 0, 0, 8, 2, 0, 0, 0}} {
		_, err := p.Write(next)
		must(p, err)
	}
}

// read checks the next frame's performative, and its first fields as text.
func (p peer) read(performative uint64, want ...string) {
	p.Helper()
	header := make([]byte, frameHeaderSize)
	_, err := io.ReadFull(p, header)
	must(p, err)
	body := decoder{data: make([]byte, binary.BigEndian.Uint32(header)-frameHeaderSize), keepsDescribed: true}
	_, err = io.ReadFull(p, body.data)
	must(p, err)
	size, kind, items := frameHeaderSize+len(body.data), body.descriptor(), body.value(0).Items()
	for i, text := range want {
		if kind != performative || header[7] != 7 || size > 512 || text != "_" && items[i].String() != text {
			p.Fatalf("got %#x with %v in %d bytes, want %#x with %v", kind, items, size, performative, want)
		}
	}
}

func TestSinkKeepsToWindowAndCreditAndSettlesSecond(t *testing.T) {
	ctx, recorder := patient(t), transfer.NewRecorder(4)
	s := &sink{reporter: recorder, encoder: newEncoder(dialect{}, orders)}
	s.link.sender = s
	p, c := attachPeer(t, &s.link, 1)
	s.conn = &sharedConnection{connection: c}
	sent := make(chan error)
	go func() {
		sent <- s.Send(ctx, []bridge.Envelope{{Ref: 10, Message: &message.Message{Body: make([]byte, 600)}}, {Ref: 11, Message: &message.Message{}}})
	}()

	// Each echo's answer shows that no transfer was sent before it.
	p.write(performativeFlow, "", 0, 1, 0, 0, nil, nil, nil, nil, nil, true)
	p.read(performativeFlow, "_", "_", "0")
	p.write(performativeFlow, "", 0, 1, 0, 0, 0, 0, 1)
	p.read(performativeTransfer, "0", "0", "_", "0", "false", "true")
	// This broker counts a delivery from its first frame.
	p.write(performativeFlow, "", 0, 1, 0, 0, 0, 1, 0, nil, nil, true)
	p.read(performativeFlow, "_", "_", "1", "_", "0", "1", "0")
	p.write(performativeFlow, "", 1, 5, 0, 0)
	p.read(performativeTransfer, "0", "0", "_", "0", "false", "false")
	p.write(performativeFlow, "", 1, 5, 0, 0, 0, 0, 1, nil, nil, true)
	p.read(performativeFlow, "_", "_", "2", "_", "0", "1", "0")
	p.write(performativeFlow, "", 2, 5, 0, 0, 0, 1, 1)
	p.read(performativeTransfer, "0", "1")
	must(t, <-sent)

	p.write(performativeDisposition, "", true, 0, 1, false, state(stateReceived))
	p.write(performativeDisposition, "", true, 1, nil, false, state(stateRejected))
	p.read(performativeDisposition, "false", "1", "1", "true")
	p.write(performativeDisposition, "", true, uint32(math.MaxUint32), 9, true, state(stateAccepted))
	for _, want := range []bridge.Result{{Ref: 11, Outcome: bridge.Refused}, {Ref: 10, Outcome: bridge.Accepted}} {
		if got, err := recorder.Next(ctx); got.Ref != want.Ref || got.Outcome != want.Outcome {
			t.Errorf("got %+v, %v, want %+v", got, err, want)
		}
	}
	if len(recorder.Results) > 0 || len(s.pending) > 0 {
		t.Errorf("%d more results, and %d pending", len(recorder.Results), len(s.pending))
	}
}

func TestIdleSinkAnswersADrain(t *testing.T) {
	s := &sink{reporter: transfer.NewRecorder(1), encoder: newEncoder(dialect{}, orders)}
	s.link.sender = s
	p, c := attachPeer(t, &s.link, 10)
	s.conn = &sharedConnection{connection: c}
	p.write(performativeFlow, "", 0, 10, 0, 0, 0, 0, 5, nil, true)
	p.read(performativeFlow, "_", "_", "0", "_", "0", "5", "0", "_", "true")

	// The credit counts as used, and the delivery IDs go on from where they were.
	p.write(performativeFlow, "", 0, 10, 0, 0, 0, 5, 1)
	must(t, s.Send(patient(t), []bridge.Envelope{{Message: &message.Message{}}}))
	p.read(performativeTransfer, "0", "0")
}

func TestSourceAcknowledgesOnlyWhatItIsToldInRanges(t *testing.T) {
	s := &source{window: newWindow(100, 1<<20), wake: make(chan struct{}, 1), address: orders, conn: &lease{}}
	s.link.receiver = s
	p, c := attachPeer(t, &s.link, 1)
	s.conn.connection = c
	s.update(func() {})
	p.read(performativeFlow, "4294967295", "_", "0", "_", "0", "4294967295", "1")

	p.write(performativeTransfer, emptyMessage[:2], 0, uint32(math.MaxUint32-1), "tag", 0, false, true)
	p.write(performativeTransfer, "", 0, nil, nil, nil, nil, false, nil, nil, nil, true) // aborted
	p.read(performativeFlow, "1", "_", "0", "_", "0", "0", "1")
	for i := range uint32(7) {
		p.write(performativeTransfer, emptyMessage, 0, i-1, "tag", 0, i == 5) // the broker settles ID 4 itself
		if i == 0 {
			p.read(performativeFlow, "2", "_", "0", "_", "0", "1", "99")
		}
	}
	var tags []bridge.Tag
	for i, d := range slices.Backward(receive(t, s, 7)) {
		if must(t, d.Unreadable); i != 3 {
			tags = append(tags, d.Tag)
		}
	}
	must(t, s.Ack(tags[1:]))
	must(t, s.Ack(tags[:1]))
	p.read(performativeDisposition, "true", "0", "1", "true")
	p.read(performativeDisposition, "true", "3", "3", "true")
	p.read(performativeDisposition, "true", "4294967295", "4294967295", "true")
	p.read(performativeDisposition, "true", "5", "5", "true")

	// The channel may now be another session's.
	p.write(performativeEnd, "")
	mustMention(t, s.Ack([]bridge.Tag{tags[3] + 1}), "ended the link")
}
