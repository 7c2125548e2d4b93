package nats

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/wasmrouter/wasmrouter/bridge"
)

// search is the progress of looking for some messages in a stream.
type search struct {
	// known has the sequences that need no reading. A scan does not change it.
	known map[uint64]bool

	mu sync.Mutex
	// missing has the IDs that have not been found.
	missing map[string]bool
}

func newSearch(keys []bridge.Key, confirmed map[bridge.Key]uint64) *search {
	s := &search{known: map[uint64]bool{}, missing: map[string]bool{}}
	for _, key := range keys {
		s.missing[key.ID()] = true
	}
	for key, sequence := range confirmed {
		s.place(key.ID(), sequence)
	}
	return s
}

func (s *search) place(id string, sequence uint64) {
	s.found(id)
	s.known[sequence] = true
}

func (s *search) found(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.missing, id)
}

func (s *search) isDone() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.missing) == 0
}

func (s *search) missingIDs() []string { return slices.Collect(maps.Keys(s.missing)) }

func (s *search) knownIn(after, last uint64) (count uint64) {
	for sequence := range s.known {
		if after < sequence && sequence <= last {
			count++
		}
	}
	return count
}

const (
	allSubjects = ">"
	// maxRequests is how many are in flight at once. Each answer may hold a whole message.
	maxRequests = 16
)

// scan reads a subject's messages in a range of sequences, until none is missing,
// and counts those that were not known. It asks for them one by one, since a work
// queue allows no second consumer, and it asks the leader, since a replica may lag.
func (q *queue) scan(ctx context.Context, search *search, after, last uint64, subject string) (uint64, error) {
	var seen atomic.Uint64
	share := (last-after)/maxRequests + 1
	err := inParallel(ctx, maxRequests, func(ctx context.Context, part int) error {
		first := after + 1 + uint64(part)*share
		for next, end := first, min(first+share, last+1); next < end && !search.isDone(); {
			stored, err := q.nextStored(ctx, subject, next)
			sequence := stored.Seq
			if err != nil || sequence == 0 || sequence >= end {
				return err
			}
			header, _ := nats.DecodeHeadersMsg(stored.Hdrs) // a message with none, or bad ones, is not a router's
			search.found(header.Get(msgIDHeader))
			if !search.known[sequence] {
				seen.Add(1)
			}
			next = sequence + 1
		}
		return nil
	})
	return seen.Load(), err
}

// storedMessage is a message as a stream gives it on request.
type storedMessage struct {
	Seq        uint64
	Subject    string
	Hdrs, Data []byte
}

// nextStored finds the subject's first message at or after a sequence. If there is none, its sequence is zero.
func (q *queue) nextStored(ctx context.Context, subject string, from uint64) (none storedMessage, err error) {
	var reply struct {
		Error   *jetstream.APIError
		Message storedMessage
	}
	get := nats.NewMsg("$JS.API.STREAM.MSG.GET." + q.info.Config.Name)
	if get.Data, err = json.Marshal(map[string]any{"seq": from, "next_by_subj": subject}); err == nil {
		err = q.request(ctx, get, &reply)
	}
	switch {
	case err != nil, reply.Error != nil && reply.Error.ErrorCode == jetstream.JSErrCodeMessageNotFound:
		return none, err
	case reply.Error != nil:
		return none, reply.Error
	case reply.Message.Seq < from:
		return none, fmt.Errorf("asked for message %d or a later one, the server gave %d", from, reply.Message.Seq)
	}
	return reply.Message, nil
}

// inParallel does the jobs numbered below count, and stops at the first error.
func inParallel(ctx context.Context, count int, job func(context.Context, int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxRequests)
	for i := range count {
		group.Go(func() error { return job(ctx, i) })
	}
	return group.Wait()
}

// request decodes the answer to msg into reply.
func (l *link) request(ctx context.Context, msg *nats.Msg, reply any) error {
	answer, err := ask(ctx, l, func(ctx context.Context) (*nats.Msg, error) { return l.core.RequestMsgWithContext(ctx, msg) })
	if err != nil {
		return err
	}
	return json.Unmarshal(answer.Data, reply)
}
