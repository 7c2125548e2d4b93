package stomp

import (
	"context"
	"crypto/rand"
	"slices"
	"strconv"
	"sync"

	"github.com/go-stomp/stomp/v3/frame"

	"github.com/wasmrouter/wasmrouter/bridge"
)

// A marker is a persistent message in a sender's state queue:
//
//		wasmrouter_marker: NAME      random
//
//		KEY KEY KEY ...              16 bytes for each message of its transaction
//
//	  - A marker is committed with those messages, so a key that is listed has arrived.
//	  - A round's mark names the newest marker before it, its anchor. Markers are removed
//	    only when the next round has begun, and then all but that round's anchor.
//	  - So while the anchor is there, so are all of the round's markers, and a key that is
//	    not listed is absent. If the queue was purged or the broker's data lost, it is not.
type markers struct {
	conn  *conn
	queue string

	mu sync.Mutex
	// held are the markers that have been delivered and not acknowledged, oldest first.
	held   []marker
	newest string
	// end is the marker that shows where the queue ended on opening, until it has come.
	end        string
	reachedEnd chan struct{}
}

type marker struct {
	name, ackID string
	keys        []byte
	damaged     bool
}

const (
	markerHeader = "wasmrouter_marker"
	keySize      = len(bridge.Key{})
)

// open reads the whole queue. To know when it has, it adds a marker and waits for that.
func (m *markers) open(ctx context.Context) error {
	end, reachedEnd := rand.Text(), make(chan struct{})
	m.mu.Lock()
	m.end, m.reachedEnd = end, reachedEnd
	m.mu.Unlock()
	// As an exclusive consumer it shares the markers with no other, such as one of every queue.
	subscribe := frame.New(frame.SUBSCRIBE, frame.Id, "markers", frame.Destination, m.queue,
		frame.Ack, "client-individual", activeMQPrefetch, strconv.Itoa(maxWindow), "activemq.exclusive", "true")
	if err := m.conn.call(ctx, subscribe, m.frame(end, nil)); err != nil {
		return err
	}
	return m.conn.await(ctx, reachedEnd)
}

func (m *markers) frame(name string, keys []byte) *frame.Frame {
	send := frame.New(frame.SEND, frame.Destination, m.queue, persistentHeader, "true",
		markerHeader, name, frame.ContentLength, strconv.Itoa(len(keys)))
	send.Body = keys
	return send
}

// take runs on the connection's reader.
func (m *markers) take(f *inbound) {
	m.mu.Lock()
	defer m.mu.Unlock()
	next := marker{name: f.header(markerHeader), ackID: f.ackID(), keys: f.body, damaged: f.damage != nil || len(f.body)%keySize != 0}
	switch {
	case next.name == "": // someone else's
		m.held = append(m.held, marker{ackID: next.ackID})
	case next.name != m.end:
		m.held = append(m.held, next)
		if m.end != "" {
			m.newest = next.name
		}
	case m.newest == "":
		// It stays as the first anchor.
		m.held, m.newest, m.end = append(m.held, next), next.name, ""
		close(m.reachedEnd)
	default:
		m.conn.queue(frame.New(frame.ACK, frame.Id, next.ackID))
		m.end = ""
		close(m.reachedEnd)
	}
	if m.end != "" && len(m.held)%activeMQPage == 0 {
		askForNextPage(m.conn, m.queue)
	}
	m.conn.nudge()
}

// add puts a marker into a transaction that is about to be committed.
func (m *markers) add(t transaction) {
	send := m.frame(t.id, t.keys)
	send.Header.Add(frame.Transaction, t.id)
	m.conn.queue(send)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.newest = t.id
}

func (m *markers) newestName() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.newest
}

// removeAllBut leaves those that are still on their way to the next call.
func (m *markers) removeAllBut(anchor string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.held = slices.DeleteFunc(m.held, func(old marker) bool {
		if old.name != anchor {
			m.conn.queue(frame.New(frame.ACK, frame.Id, old.ackID))
		}
		return old.name != anchor
	})
}

// since returns the keys that the markers list, and whether those are all since the anchor.
func (m *markers) since(anchor string) (committed map[bridge.Key]bool, whole bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	committed = map[bridge.Key]bool{}
	for _, held := range m.held {
		if held.damaged {
			whole = false
			continue
		}
		whole = whole || held.name == anchor && anchor != ""
		for key := range slices.Chunk(held.keys, keySize) {
			committed[bridge.Key(key)] = true
		}
	}
	return committed, whole
}
