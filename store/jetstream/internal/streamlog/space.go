package streamlog

// A full JetStream refuses every write. Finishing an entry takes one, and parking it
// takes a second copy before the first can go. So appends stop short of the account's
// limit. If others fill it, or the limit is one that a client cannot see, there is the
// ballast: whoever is refused deletes it, and nothing is appended until it is back.
// Parking that is refused makes do without the copy (loan.go).

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	ballastSize = 2 * maxPiece
	// Appends leave an eighth of the account's limit, and room for each destination to
	// park all that the route has, but no more than this together.
	maxReserve = 256 << 20
)

// space is what the writer knows of the room in JetStream.
type space struct {
	// room is what appends may still take, as of measured.
	room                        int64
	measured, refused, ballasts time.Time
}

// shortage is why JetStream has no room, and how much it lacks. It is zero while there is room.
type shortage struct {
	reason string
	bytes  int64
}

func (s *space) isRefused() bool { return time.Since(s.refused) < pollEvery }

func (l *Log) noteRefusal(err error) {
	l.writer.space = space{refused: time.Now()}
	l.setShortage(shortage{"JetStream has no room: " + err.Error(), ballastSize}) // a guess, since it does not say
}

func (l *Log) setShortage(now shortage) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.shortage != now {
		l.shortage = now
		l.changed.Wake()
	}
}

// findRoom reports whether that many bytes may be appended, and counts them as taken.
// They may come out of the reserve, if an entry cannot be finished without them.
func (l *Log) findRoom(bytes int, isUrgent bool) (bool, error) {
	s, needed := &l.writer.space, int64(bytes)
	if s.isRefused() {
		return false, nil
	}
	if s.room <= needed || bytes > 0 && time.Since(s.measured) > pollEvery {
		if err := l.measureRoom(); err != nil {
			return false, err
		}
	}
	var lack shortage
	if s.room <= needed {
		lack = shortage{"the JetStream account is close to its storage limit", needed - s.room + 1}
		if l.setShortage(lack); !isUrgent {
			return false, nil
		}
	}
	if bytes > 0 && time.Since(s.ballasts) > pollEvery { // another partition may drop it at any time
		if err := l.renewBallast(); err != nil || s.ballasts.IsZero() {
			return false, err
		}
	}
	s.room -= needed
	l.setShortage(lack)
	return true, nil
}

// measureRoom leaves the last figure in place if the cluster does not answer: the stream may well work.
func (l *Log) measureRoom() error {
	s := &l.writer.space
	ctx, cancel := context.WithTimeout(l.alive, firstPatience/2)
	defer cancel()
	account, err := l.stream.js.AccountInfo(ctx)
	if err == nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		s.room, s.measured = roomIn(account, l.stream.config.Replicas, l.used(), int64(len(l.queues))), time.Now()
		return nil
	}
	if s.measured.IsZero() {
		s.room = math.MaxInt64
	}
	s.measured = time.Now().Add(l.stream.timeout)
	return l.fault()
}

func roomIn(account *jetstream.AccountInfo, replicas int, stored, destinations int64) int64 {
	// A tier's limit is for one copy, and its usage is that of all. An account's are both for all.
	limit, used, copies := account.Limits.MaxStore, int64(account.Store), int64(max(replicas, 1))
	if tier, has := account.Tiers["R"+strconv.Itoa(replicas)]; has {
		limit, used = tier.Limits.MaxStore*copies, int64(tier.Store)
	}
	if limit <= 0 {
		return math.MaxInt64
	}
	free := (limit - used) / copies
	return max(free-maxReserve/copies, (free-limit/8/copies-destinations*stored)/(destinations+1))
}

// renewBallast lays it unless it is there, and leaves its time at zero if that did not work.
func (l *Log) renewBallast() error {
	s, w := l.stream, &l.writer
	w.space.ballasts = time.Time{}
	var info jetstream.StreamInfo
	if err := s.call(l.alive, "STREAM.INFO", map[string]string{"subjects_filter": s.ballast()}, &info); err != nil {
		return err
	}
	if info.State.Subjects[s.ballast()]*uint64(s.piece) < ballastSize {
		if err := l.commit(firstPatience, s.cut(nil, s.ballast(), make([]byte, ballastSize)), w.unchanged()); isFinal(err) {
			return fmt.Errorf("writing the ballast: %w", err)
		} else if err != nil {
			return l.fault()
		}
	}
	w.space.ballasts = time.Now()
	return nil
}

func (s *stream) dropBallast(ctx context.Context) error {
	return s.call(ctx, "STREAM.PURGE", jetstream.StreamPurgeRequest{Subject: s.ballast()}, nil)
}
