package amqp

import (
	"bytes"
	"errors"
	"io"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
	"github.com/wasmrouter/wasmrouter/internal/wake"
)

// recording is a broker that says its piece and hears nothing.
type recording struct {
	net.Conn
	said io.Reader
}

func (r recording) Read(p []byte) (int, error)     { return r.said.Read(p) }
func (recording) Write(p []byte) (int, error)      { return len(p), nil }
func (recording) Close() error                     { return nil }
func (recording) SetReadDeadline(time.Time) error  { return nil }
func (recording) SetWriteDeadline(time.Time) error { return nil }

// attachedTo is a connection on which the link attaches, and then gets the frames.
func attachedTo(t *testing.T, l *link, frames []byte) *connection {
	stream := slices.Concat(frameOf(performativeBegin, "", 7, 0, 100), frameOf(performativeAttach, "", "link", 0), frames)
	c := &connection{socket: newSocket(recording{said: bytes.NewReader(stream)}, time.Minute)}
	t.Cleanup(func() { c.socket.Close() })
	l.expect(c.socket, "link")
	return c
}

// playToSource returns why the connection ended, or nil if the frames ran out.
func playToSource(t *testing.T, frames []byte) (*source, error) {
	s := &source{window: newWindow(100, 1<<24), wake: wake.NewSignal(), address: orders, maxSize: 1 << 10}
	s.link.receiver, s.traits.LimitsDeliveries = s, true
	s.conn = &lease{connection: attachedTo(t, &s.link, frames)}
	s.flushing = true // or a full window would stop the reading
	_, err := io.Copy(io.Discard, s.conn.socket)
	return s, err
}

const emptyMessage = "\x00\x53\x77\x40"

func TestFramesThatBreakTheRulesEndTheConnection(t *testing.T) {
	for reason, frames := range map[string][]byte{
		"not AMQP 1.0":          {1, 0, 0, 1, 2, 0, 0, 3},
		"which is not AMQP":     {0, 0, 0, 8, 3, 0, 0, 3},
		"check the port":        {0, 0, 0, 9, 0, 0, 0, 3, 0},
		"without a delivery-id": frameOf(performativeTransfer, emptyMessage, 0),
		"has no credit":         bytes.Repeat(frameOf(performativeTransfer, emptyMessage, 0, 1), 70_000),
		"far over the limit":    bytes.Repeat(frameOf(performativeTransfer, string(make([]byte, 1<<20)), 0, 1, nil, nil, nil, true), 65),
	} {
		_, err := playToSource(t, frames)
		if mustMention(t, err, reason); errors.Is(err, bridge.ErrWorn) != (reason == "far over the limit") {
			t.Errorf("only a fault of one message wears it out: %v", err)
		}
	}
}

func TestTinyFramesAreJoinedAndAVendorsFormatIsUnreadable(t *testing.T) {
	const text = "\x00\x53\x77\xa1\x05hello"
	var frames []byte
	for i := range len(text) {
		frames = append(frames, frameOf(performativeTransfer, text[i:i+1], 0, 1, nil, nil, nil, i < len(text)-1)...)
	}
	s, err := playToSource(t, append(frames, frameOf(performativeTransfer, text, 0, 2, "tag", uint32(0x80013700))...))
	must(t, err)
	got := receive(t, s, 2)
	if mustMention(t, got[1].Unreadable, "format, 0x80013700"); string(got[0].Message.Body) != "hello" {
		t.Errorf("got %+v", got[0])
	}
}

// FuzzFrames checks that no frames make a source deliver nothing, or a sink report a send twice.
func FuzzFrames(f *testing.F) {
	f.Add(slices.Concat(
		frameOf(performativeTransfer, emptyMessage[:2], 0, 1, "tag", 0, false, true),
		frameOf(performativeTransfer, emptyMessage[2:], 0),
		frameOf(performativeFlow, "", 0, 1, 0, 0, 0, 0, 1, nil, true, true),
		frameOf(performativeDetach, "", 0, true, state(0x1d))))
	f.Add(slices.Concat(
		frameOf(performativeDisposition, "", true, 1, nil, false, state(stateRejected)),
		frameOf(performativeDisposition, "", true, 0, 9, true, state(stateAccepted)),
		frameOf(performativeOpen, "", "id", nil, 512, 1, 1000, nil, nil, "SHARED-SUBS"),
		frameOf(performativeEnd, "")))
	f.Fuzz(func(t *testing.T, frames []byte) {
		source, _ := playToSource(t, frames)
		if g := greetingOf(source.conn.socket.frames.open.Load()); g.maxFrameSize <= transferOverhead || g.maxSessions < 1 || g.idleTimeout < 0 {
			t.Errorf("the greeting reads as %+v", g)
		}
		for _, delivery := range source.window.Deliver(make([]bridge.Delivery, 0, 100)) {
			if delivery.Message == nil && delivery.Unreadable == nil {
				t.Error("a delivery has neither a message nor a reason")
			}
		}

		recorder := transfer.NewRecorder(100)
		s := &sink{reporter: recorder, pending: []pendingSend{{ref: 0}, {ref: 1}, {ref: 2}}}
		s.link.sender = s
		s.conn = &sharedConnection{connection: attachedTo(t, &s.link, frames)}
		_, _ = io.Copy(io.Discard, s.conn.socket)
		var reported [3]bool
		for len(recorder.Results) > 0 {
			result := <-recorder.Results
			if reported[result.Ref] {
				t.Errorf("send %d is reported twice", result.Ref)
			}
			reported[result.Ref] = true
		}
	})
}
