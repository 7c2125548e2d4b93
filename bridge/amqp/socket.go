package amqp

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"
	"time"
)

const (
	readBufferSize = 64 << 10
	// flushSize is how much is sent without waiting for a flush.
	flushSize = 64 << 10
	// maxUnsent is how much may wait for the network before a link does.
	maxUnsent = 256 << 10
)

// socket is the connection as go-amqp sees it. Its frames and those of the links
// gather here, and one goroutine sends whatever has gathered.
//
// The socket keeps its own deadlines, and any failure ends both directions.
type socket struct {
	net.Conn
	timeout time.Duration
	frames  frameReader

	mu      sync.Mutex
	changed sync.Cond
	unsent  []byte
	closing bool
	err     error
	sender  sync.WaitGroup
}

func newSocket(conn net.Conn, timeout time.Duration) *socket {
	s := &socket{Conn: conn, timeout: timeout}
	s.changed.L = &s.mu
	s.frames.begun, s.frames.links = map[uint16]*sessionFlow{}, map[uint16]*link{}
	s.frames.in = bufio.NewReaderSize(readerFunc(s.receive), readBufferSize)
	s.sender.Go(s.sendGathered)
	return s
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func (*socket) SetDeadline(time.Time) error      { return nil }
func (*socket) SetReadDeadline(time.Time) error  { return nil }
func (*socket) SetWriteDeadline(time.Time) error { return nil }

func (s *socket) Read(p []byte) (int, error) {
	n, err := s.frames.Read(p)
	if err != nil {
		err = s.fail(err)
	}
	return n, err
}

func (s *socket) receive(p []byte) (int, error) {
	s.frames.catchUp()
	_ = s.Conn.SetReadDeadline(time.Now().Add(s.timeout)) // if the connection is closed, Read says so
	n, err := s.Conn.Read(p)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return n, fmt.Errorf("the broker was silent for %v", s.timeout)
	}
	return n, err
}

// Write takes one whole frame.
func (s *socket) Write(p []byte) (int, error) {
	s.awaitRoom()
	defer s.flush()
	if err := s.queue(p); err != nil {
		return 0, err
	}
	return len(p), nil
}

// awaitRoom waits while too much is unsent, unless the connection fails.
func (s *socket) awaitRoom() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.err == nil && len(s.unsent) >= maxUnsent {
		s.changed.Wait()
	}
}

// queue adds a frame to what the next flush sends. It never waits.
func (s *socket) queue(head []byte, rest ...[]byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		return s.err
	}
	s.unsent = append(s.unsent, head...)
	for _, part := range rest {
		s.unsent = append(s.unsent, part...)
	}
	if len(s.unsent) >= flushSize {
		s.changed.Broadcast()
	}
	return nil
}

func (s *socket) flush() { s.changed.Broadcast() }

func (s *socket) sendGathered() {
	var sending []byte
	for {
		if sending = s.gather(sending[:0]); len(sending) == 0 {
			return
		}
		for part := range slices.Chunk(sending, maxUnsent) {
			_ = s.Conn.SetWriteDeadline(time.Now().Add(s.timeout)) // if the connection is closed, Write says so
			if _, err := s.Conn.Write(part); err != nil {
				_ = s.fail(err)
				return
			}
		}
	}
}

// gather waits for bytes and trades spare for them. It returns none at the end.
func (s *socket) gather(spare []byte) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.unsent) == 0 && !s.closing && s.err == nil {
		s.changed.Wait()
	}
	gathered := s.unsent
	s.unsent = spare
	s.changed.Broadcast()
	return gathered
}

// fail ends the connection, and returns the first reason that was given.
func (s *socket) fail(err error) error {
	s.mu.Lock()
	if s.err == nil {
		s.err = err
	}
	err = s.err
	s.changed.Broadcast()
	s.mu.Unlock()
	s.Conn.Close()
	return err
}

func (s *socket) abort() { _ = s.fail(net.ErrClosed) }

// Close sends what has gathered, if that is quick, and disconnects.
func (s *socket) Close() error {
	s.mu.Lock()
	s.closing = true
	s.changed.Broadcast()
	s.mu.Unlock()
	defer time.AfterFunc(goodbyeTime, s.abort).Stop()
	s.sender.Wait()
	s.abort()
	return nil
}
