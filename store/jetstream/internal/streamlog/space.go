package streamlog

// A full JetStream refuses every write, and finishing an entry takes one. So appends
// stop short of the account's limit. If others fill it, or the limit is one that a
// client cannot see, there is the ballast: whoever is refused deletes it.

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
	// Another partition may have dropped the ballast unnoticed, so it is renewed.
	ballastLife = 10 * time.Minute
	// Appends leave an eighth of the account's limit, but no more than this.
	maxReserve = 256 << 20
)

// space is what the writer knows of the room in JetStream.
type space struct {
	// room is what appends may still take, as of measured.
	room                        int64
	measured, refused, ballasts time.Time
}

func (s *space) isRefused() bool { return time.Since(s.refused) < pollEvery }

func (l *Log) noteRefusal(err error) {
	l.writer.space = space{refused: time.Now()}
	l.setShortage("JetStream has no room: " + err.Error())
}

func (l *Log) setShortage(reason string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.shortage != reason {
		l.shortage = reason
		l.changed.Wake()
	}
}

// findRoom reports whether that many bytes may be appended, and counts them as taken.
func (l *Log) findRoom(bytes int) (bool, error) {
	s, needed := &l.writer.space, int64(bytes)
	if s.isRefused() {
		return false, nil
	}
	if s.room <= needed || bytes > 0 && time.Since(s.measured) > pollEvery {
		if err := l.measureRoom(); err != nil {
			return false, err
		}
	}
	if s.room <= needed {
		s.ballasts = time.Time{}
		l.setShortage("the JetStream account is close to its storage limit")
		return false, nil
	}
	if bytes > 0 && time.Since(s.ballasts) > ballastLife {
		if err := l.renewBallast(); err != nil || s.ballasts.IsZero() {
			return false, err
		}
	}
	s.room -= needed
	l.setShortage("")
	return true, nil
}

// measureRoom leaves the last figure in place if the cluster does not answer: the stream may well work.
func (l *Log) measureRoom() error {
	s := &l.writer.space
	ctx, cancel := context.WithTimeout(l.alive, firstPatience/2)
	defer cancel()
	account, err := l.stream.js.AccountInfo(ctx)
	if err == nil {
		s.room, s.measured = roomIn(account, l.stream.config.Replicas), time.Now()
		return nil
	}
	if s.measured.IsZero() {
		s.room = math.MaxInt64
	}
	s.measured = time.Now().Add(l.stream.timeout)
	return l.fault()
}

func roomIn(account *jetstream.AccountInfo, replicas int) int64 {
	// A tier's limit is for one copy, and its usage is that of all. An account's are both for all.
	limit, used, copies := account.Limits.MaxStore, int64(account.Store), int64(max(replicas, 1))
	if tier, has := account.Tiers["R"+strconv.Itoa(replicas)]; has {
		limit, used = tier.Limits.MaxStore*copies, int64(tier.Store)
	}
	if limit <= 0 {
		return math.MaxInt64
	}
	return (limit - used - min(limit/8, maxReserve)) / copies
}

// renewBallast leaves the time of the ballast at zero if that did not work.
func (l *Log) renewBallast() error {
	s, w := l.stream, &l.writer
	w.space.ballasts = time.Time{}
	pieces := s.cut(nil, s.ballast(), make([]byte, ballastSize))
	if err := l.commit(firstPatience, pieces, w.unchanged()); err != nil {
		if isFinal(err) {
			return fmt.Errorf("writing the ballast: %w", err)
		}
		return l.fault()
	}
	w.space.ballasts = time.Now()
	return s.trim(l.alive, s.ballast(), w.last.seq-uint64(len(pieces)))
}

func (s *stream) dropBallast(ctx context.Context) error {
	return s.call(ctx, "STREAM.PURGE", jetstream.StreamPurgeRequest{Subject: s.ballast()}, nil)
}
