package stomp

import (
	"sync"
	"time"
)

// lessons are what earlier connections to one address have taught. They outlive a
// connection, because a broker refuses a message by ending the connection, and
// seldom says which message it was. So a doubtful message goes alone, with
// nothing else in flight: one that is larger than any accepted so far, and as
// many as were in flight at a suspicious end.
type lessons struct {
	mu sync.Mutex

	largestAccepted int
	// suspects is how many more messages go alone.
	suspects int
	// hangUps counts the lone sends in a row that ended without a word.
	hangUps int

	tooLarge       frameSize
	tooLargeReason error
	tooLargeUntil  time.Time

	widestWindow int

	pace pace
}

const (
	// smallFrame is a size that is taken to be under every broker's limit.
	smallFrame = 16 << 10
	// Limits are forgotten, since an operator may raise them.
	sizeLimitMemory = time.Minute
)

// prefetchFor never asks for less than an earlier reader may have returned.
// ActiveMQ and quorum queues put what a reader returns behind what still waits
// for redelivery, so a reader that took only a part of that would reorder it.
func (l *lessons) prefetchFor(window int) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.widestWindow = max(l.widestWindow, window)
	return l.widestWindow
}

// advise says whether a frame is to go alone, or why it is not to go at all.
func (l *lessons) advise(size frameSize) (alone bool, refusal error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.tooLargeReason != nil && size.body >= l.tooLarge.body && size.total >= l.tooLarge.total && time.Now().Before(l.tooLargeUntil) {
		return false, l.tooLargeReason
	}
	return l.suspects > 0 || l.isRecord(size), nil
}

func (l *lessons) isRecord(size frameSize) bool {
	return size.total > max(l.largestAccepted, smallFrame)
}

// accepted notes that a frame that went alone was accepted.
func (l *lessons) accepted(size frameSize) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.largestAccepted, l.suspects, l.hangUps = max(l.largestAccepted, size.total), max(l.suspects-1, 0), 0
}

// suspect notes that one of so many messages may have ended a connection.
func (l *lessons) suspect(count int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.suspects = max(l.suspects, count)
}

// hungUp notes that a lone send ended without a word, and says whether the
// message is now more likely to be the cause than chance is.
func (l *lessons) hungUp(size frameSize) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.hangUps++
	return l.hangUps > 2 || l.isRecord(size)
}

// refused notes that the culprit has been found.
func (l *lessons) refused(size frameSize, reason error, forSize bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.suspects, l.hangUps = 0, 0
	if forSize {
		l.tooLarge, l.tooLargeReason, l.tooLargeUntil = size, reason, time.Now().Add(sizeLimitMemory)
		l.largestAccepted = min(l.largestAccepted, size.total-1)
	}
}
