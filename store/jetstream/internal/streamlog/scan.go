package streamlog

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// A page is what one request reads.
const pageMessages, pageBytes = 512, 1 << 20

// errEnough ends a scan early.
var errEnough = errors.New("enough")

type getRequest struct {
	Seq      uint64 `json:"seq,omitempty"`
	LastFor  string `json:"last_by_subj,omitempty"`
	NextFor  string `json:"next_by_subj,omitempty"`
	Batch    int    `json:"batch,omitempty"`
	MaxBytes int    `json:"max_bytes,omitempty"`
}

// streamMessage has a Seq of zero where there is none.
type streamMessage struct {
	Seq  uint64 `json:"seq"`
	Data []byte `json:"data"`
}

// stored is a whole record.
type stored struct {
	at      span
	content []byte
}

// get asks the leader.
func (s *stream) get(ctx context.Context, request getRequest) (streamMessage, error) {
	var answer struct {
		Message streamMessage `json:"message"`
	}
	err := s.call(ctx, "STREAM.MSG.GET", request, &answer)
	return answer.Message, err
}

// page returns a subject's next messages, up to limit. Any replica may answer, since one
// that lags has only fewer. That there are none is for the leader to say.
func (s *stream) page(ctx context.Context, subject string, from uint64, limit int) ([]streamMessage, error) {
	if page := s.directPage(ctx, getRequest{Seq: from, NextFor: subject, Batch: limit, MaxBytes: pageBytes}); len(page) > 0 {
		return page, nil
	}
	next, err := s.get(ctx, getRequest{Seq: from, NextFor: subject})
	if next.Seq == 0 {
		return nil, err
	}
	return []streamMessage{next}, nil
}

// directPage returns what arrived before the end, a gap or any trouble.
func (s *stream) directPage(ctx context.Context, request getRequest) (page []streamMessage) {
	inbox, err := s.conn.SubscribeSync(s.conn.NewInbox())
	if err != nil {
		return nil
	}
	defer inbox.Unsubscribe() //nolint:errcheck // it fails only once the connection is closed
	question, err := json.Marshal(request)
	if err != nil || s.conn.PublishRequest(s.api+"DIRECT.GET."+s.name, inbox.Subject, question) != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 2*firstPatience)
	defer cancel()
	for previous := uint64(0); len(page) < request.Batch; {
		reply, err := inbox.NextMsgWithContext(ctx)
		if err != nil {
			break
		}
		seq := headerNumber(reply, jetstream.SequenceHeader)
		if seq == 0 || headerNumber(reply, jetstream.LastSequenceHeader) != previous {
			break
		}
		page, previous = append(page, streamMessage{seq, reply.Data}), seq
	}
	return page
}

func headerNumber(message *nats.Msg, name string) uint64 {
	n, _ := strconv.ParseUint(message.Header.Get(name), 10, 64)
	return n
}

// each visits a subject's messages with from <= Seq < end.
func (s *stream) each(ctx context.Context, subject string, from, end uint64, visit func(streamMessage) error) error {
	for from = max(from, 1); from < end; {
		page, err := s.page(ctx, subject, from, int(min(end-from, pageMessages)))
		if len(page) == 0 {
			return err
		}
		for _, message := range page {
			if message.Seq >= end {
				return nil
			}
			if err := visit(message); err != nil {
				return err
			}
			from = message.Seq + 1
		}
	}
	return nil
}

// scan is each for whole records. It passes over one that lacks pieces, as one that is
// being deleted does. Every reader has its own count, by which it notices a loss.
func (s *stream) scan(ctx context.Context, subject string, from, end uint64, visit func(stored) error) error {
	var partial stored
	return s.each(ctx, subject, from, end, func(message streamMessage) error {
		index, count, piece, err := unframe(message.Data)
		switch {
		case err != nil:
			return malformed(message.Seq)
		case index == 0:
			partial = stored{span{message.Seq, 1}, piece}
		case index == partial.at.count && message.Seq == partial.at.end():
			partial.at.count, partial.content = index+1, append(partial.content, piece...)
		default:
			return nil
		}
		if partial.at.count < count {
			return nil
		}
		return visit(partial)
	})
}

func malformed(seq uint64) error { return damaged("message %d is not as a router wrote it", seq) }

// read returns the record that must be at a span.
func (s *stream) read(ctx context.Context, subject string, at span) (content []byte, err error) {
	err = s.scan(ctx, subject, at.first, at.end(), func(found stored) error { content = found.content; return nil })
	if err == nil && content == nil {
		err = damaged("message %d is missing, or one of the %d after it", at.first, at.count-1)
	}
	return content, err
}

// last returns the last record of a partition's journal, or nil.
func (s *stream) last(ctx context.Context, partition int) (*journalRecord, error) {
	message, err := s.get(ctx, getRequest{LastFor: s.journal(partition)})
	if message.Seq == 0 {
		return nil, err
	}
	if _, _, content, err := unframe(message.Data); err == nil {
		if found, err := readJournalRecord(partition, message.Seq, content); err == nil {
			return found, nil
		}
	}
	return nil, malformed(message.Seq)
}

// latest is like last, but looks behind fences. An unwritten journal gives an empty record.
func (s *stream) latest(ctx context.Context, partition int) (*journalRecord, error) {
	found, err := s.last(ctx, partition)
	if err != nil || found != nil && !found.isFence() {
		return found, err
	}
	records, err := s.journalRecords(ctx, partition, noFence)
	if len(records) == 0 {
		return &journalRecord{}, err
	}
	return records[len(records)-1], err
}

// noFence is past every sequence.
const noFence = math.MaxInt64

// journalRecords returns a journal's records from its last snapshot to a fence.
func (s *stream) journalRecords(ctx context.Context, partition int, fence uint64) (records []*journalRecord, err error) {
	isWhole := fence == noFence
	err = s.scan(ctx, s.journal(partition), 0, fence+1, func(found stored) error {
		isWhole = isWhole || found.at.first == fence
		j, err := readJournalRecord(partition, found.at.first, found.content)
		switch {
		case err != nil:
			return malformed(found.at.first)
		case j.isSnapshot:
			records = []*journalRecord{j}
		case !j.isFence():
			records = append(records, j)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if !isWhole { // a leader that does not yet know that it is deposed may answer with less
		return nil, damaged("the journal of partition %d ends before message %d, which was just written", partition, fence)
	}
	if len(records) == 0 && partition == 0 {
		return nil, damaged("the route's head is missing")
	}
	previous := uint64(0)
	for _, j := range records {
		if !j.isSnapshot && j.number != previous+1 {
			return nil, damaged("the journal of partition %d lacks a record before message %d", partition, j.seq)
		}
		previous = j.number
	}
	return records, nil
}
