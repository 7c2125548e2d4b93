package e2e

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/wasmrouter/wasmrouter/internal/testbroker"
)

// Described lists, as both ends write them.
const (
	amqpAttach, amqpDisposition, amqpDetach, amqpEnd = 0x12, 0x15, 0x16, 0x17
	amqpAccepted, amqpReleased                       = "\x00\x53\x24", "\x00\x53\x26"
)

// amqpFrame is size u32, offset u8, type u8, channel u16, and then 0x00 0x53 and the performative.
type amqpFrame []byte

func (f amqpFrame) is(performative byte) bool { return len(f) > 10 && f[10] == performative }
func (f amqpFrame) channel() [2]byte          { return [2]byte(f[6:8]) }

func readAMQPFrame(from io.Reader) (amqpFrame, error) {
	frame := make(amqpFrame, 8)
	if _, err := io.ReadFull(from, frame); err != nil || string(frame[:4]) == "AMQP" {
		return frame, err
	}
	frame = append(frame, make([]byte, binary.BigEndian.Uint32(frame)-8)...)
	_, err := io.ReadFull(from, frame[8:])
	return frame, err
}

// amqpRelay stands before RabbitMQ, and makes it do to the links of one queue what it never would.
type amqpRelay struct {
	queue *testbroker.Queue

	mu sync.Mutex
	// releasing turns outcomes from accepted to released, and released counts them.
	releasing bool
	released  int
	// detaches is how many more links are detached as soon as they are attached.
	detaches int
	attaches []time.Time
	// links says of each that the client has whether the relay has detached it.
	links     map[amqpLink]bool
	mostLinks int
}

// amqpLink is the only link of a session.
type amqpLink struct {
	broker  net.Conn
	channel [2]byte
}

func relayed(t *testing.T, queue *testbroker.Queue) (*testbroker.Queue, *amqpRelay) {
	relay := &amqpRelay{queue: queue, links: map[amqpLink]bool{}}
	through := *queue
	through.URL = new(*queue.URL)
	through.URL.Host = serveTCP(t, relay.serve)
	return &through, relay
}

// serveTCP serves on loopback until the test ends. Start the router afterwards, so that it ends first.
func serveTCP(t *testing.T, serve func(net.Conn)) (address string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	var serving sync.WaitGroup
	serving.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			serving.Go(func() { serve(client); client.Close() })
		}
	})
	t.Cleanup(func() { listener.Close(); serving.Wait() })
	return listener.Addr().String()
}

func (r *amqpRelay) locked(use func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	use()
}

func (r *amqpRelay) await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	eventually(t, what, func() (held bool) { r.locked(func() { held = holds() }); return held })
}

func (r *amqpRelay) serve(client net.Conn) {
	broker, err := net.Dial("tcp", r.queue.URL.Host)
	if err != nil {
		return
	}
	var answers sync.WaitGroup
	answers.Go(func() {
		defer client.Close()
		for frame, err := readAMQPFrame(broker); err == nil; frame, err = readAMQPFrame(broker) {
			r.locked(func() { frame = r.fromBroker(frame) })
			_, _ = client.Write(frame) // the other direction notices a failure
		}
	})
	for frame, err := readAMQPFrame(client); err == nil; frame, err = readAMQPFrame(client) {
		r.locked(func() { r.fromClient(amqpLink{broker, frame.channel()}, frame) })
	}
	r.locked(func() {
		for link := range r.links {
			if link.broker == broker {
				delete(r.links, link)
			}
		}
	})
	broker.Close()
	answers.Wait()
}

func (r *amqpRelay) fromBroker(frame amqpFrame) amqpFrame {
	if !r.releasing || !frame.is(amqpDisposition) {
		return frame
	}
	r.released++
	return bytes.Replace(frame, []byte(amqpAccepted), []byte(amqpReleased), 1)
}

func (r *amqpRelay) fromClient(link amqpLink, frame amqpFrame) {
	detached := r.links[link]
	if frame.is(amqpDetach) || frame.is(amqpEnd) {
		delete(r.links, link)
	}
	if !detached || frame.is(amqpEnd) || len(frame) == 8 { // the broker has forgotten a detached link
		_, _ = link.broker.Write(frame)
	}
	if frame.is(amqpAttach) && bytes.Contains(frame, []byte("/queues/"+r.queue.Name)) {
		r.links[link], r.attaches = false, append(r.attaches, time.Now())
		if r.mostLinks = max(r.mostLinks, len(r.links)); r.detaches > 0 {
			r.detaches--
			r.detachAll()
		}
	}
}

// detachAll asks in the client's name. To the client, the broker's answer is a detach of its own.
func (r *amqpRelay) detachAll() {
	const handleZeroClosed = "\xc0\x03\x02\x43\x41"
	for link, detached := range r.links {
		if r.links[link] = true; !detached {
			_, _ = link.broker.Write(slices.Concat([]byte{0, 0, 0, 16, 2, 0}, link.channel[:], []byte{0, 0x53, amqpDetach}, []byte(handleZeroClosed)))
		}
	}
}
