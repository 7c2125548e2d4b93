package streamlog

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/store/internal/record"
)

// maxClaims bounds the claims that wait for a commit.
const maxClaims = 4096

type claiming struct {
	claims []claim
	answer func(owner uint64, err error)
}

// Claim is answered by the holder of partition zero, once that has committed it. While
// there is no such holder, or no room, it waits, until the timeout or the end of ctx.
func (l *Log) Claim(ctx context.Context, identity bridge.Key, seq uint64) (owner uint64, err error) {
	if l.hold.Partition == 0 {
		return l.claimHere([]claim{{identity, seq}})
	}
	s := l.stream
	waiting, giveUp := context.WithTimeoutCause(l.alive, s.timeout, errors.New("no holder of partition 0 answers"))
	defer giveUp()
	defer context.AfterFunc(ctx, giveUp)()
	err = s.persist(waiting, func(patience time.Duration) error {
		ctx, cancel := context.WithTimeout(waiting, patience)
		defer cancel()
		reply, err := s.conn.RequestWithContext(ctx, s.claims(), claim{identity, seq}.append(nil))
		if err != nil {
			return err
		}
		r := record.NewReader(reply.Data)
		owner = r.Number()
		return r.End()
	})
	if err != nil && ctx.Err() != nil {
		return 0, ctx.Err() // the log is sound, and has yet to be closed
	}
	return owner, l.check(err)
}

func (l *Log) claimHere(claims []claim) (owner uint64, err error) {
	// Breaking the log answers all who wait.
	timeout := l.stream.timeout
	deadline := time.AfterFunc(timeout, func() { l.fail(fmt.Errorf("an identity was not recorded within %v", timeout)) })
	defer deadline.Stop()
	answered := make(chan error, 1)
	l.mu.Lock()
	err = l.submit(claiming{claims, func(found uint64, err error) { owner = found; answered <- err }})
	l.mu.Unlock()
	if err == nil {
		err = <-answered
	}
	return owner, err
}

func (l *Log) submit(c claiming) error {
	err := l.fault()
	if err == nil {
		l.intake.claims = append(l.intake.claims, c)
		l.writer.work.Raise()
	}
	return err
}

// hearClaim stays silent on any trouble. The claimant asks again, and a later holder answers.
func (l *Log) hearClaim(request *nats.Msg) {
	r := record.NewReader(request.Data)
	c := readClaim(&r)
	l.mu.Lock()
	defer l.mu.Unlock()
	if r.End() == nil && c.seq != 0 && len(l.intake.claims) < maxClaims {
		_ = l.submit(claiming{[]claim{c}, func(owner uint64, err error) {
			if err == nil {
				_ = request.Respond(record.AppendNumbers(nil, owner))
			}
		}})
	}
}
