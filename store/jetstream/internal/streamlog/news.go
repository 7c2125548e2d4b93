package streamlog

import (
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/wasmrouter/wasmrouter/internal/wake"
	"github.com/wasmrouter/wasmrouter/store/internal/record"
)

const (
	pollEvery = time.Second
	// parallelRequests is how many one job has in flight.
	parallelRequests = 16
)

// check breaks the log on an error, and returns its fault.
func (l *Log) check(err error) error {
	if err != nil {
		l.fail(err)
	}
	return l.fault()
}

// every repeats a job for as long as the log lives.
func (l *Log) every(interval time.Duration, job func() error) {
	for wake.After(l.alive, interval) == nil && l.check(job()) == nil { //nolint:revive // the condition does the work
	}
}

// tell spreads a committed record without its body: partition, stream sequence, record.
func (l *Log) tell(committed *journalRecord) {
	if l.hold.Partition == 0 && committed.head.Partitions == 1 && len(committed.head.tallies) == 1 {
		return
	}
	news := journalRecord{number: committed.number, summary: committed.summary, head: committed.head}
	data := append(record.AppendNumbers(nil, uint64(l.hold.Partition), committed.seq), news.encode()...)
	_ = l.stream.conn.Publish(l.stream.news(strconv.Itoa(l.hold.Partition)), data) // or else they poll
}

// listen has partition zero hear of all others, and those of partition zero.
func (l *Log) listen() error {
	handlers := map[string]nats.MsgHandler{l.stream.news("0"): l.hearNews}
	if l.hold.Partition == 0 {
		handlers = map[string]nats.MsgHandler{l.stream.news("*"): l.hearNews, l.stream.claims(): l.hearClaim, l.stream.handedOn(): newReception(l).hear}
	}
	for subject, handler := range handlers {
		subscription, err := l.stream.conn.Subscribe(subject, handler)
		if err != nil {
			return err
		}
		l.subscriptions = append(l.subscriptions, subscription)
	}
	return nil
}

func (l *Log) hearNews(message *nats.Msg) {
	r := record.NewReader(message.Data)
	partition, seq := int(r.Number()), r.Number()
	if partition == l.hold.Partition || partition < 0 || partition >= MaxPartitions || seq < l.stream.config.FirstSeq {
		return
	}
	if news, err := readJournalRecord(partition, seq, r.Rest()); err == nil && !news.isFence() {
		l.hear(partition, news)
	}
}

func (l *Log) hear(partition int, news *journalRecord) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch known := l.others[partition]; {
	case partition == 0 && news.head.ID == l.head.ID && news.head.end > l.head.end:
		l.hearHead(news.head)
		l.wakeQueues()
	case partition != 0 && (known == nil || news.seq > known.seq):
		news.body, l.others[partition] = nil, news
		if l.changed.Wake(); l.newCount() != 0 {
			l.writer.work.Raise()
		}
	}
}

// hearHead is called with mu held.
func (l *Log) hearHead(newer *head) {
	for _, q := range l.queues {
		if !q.isBehind() {
			q.scanFrom = max(q.scanFrom, l.head.end)
		}
	}
	l.head = newer
	l.layout.Store(&newer.Layout)
}

// poll makes up for lost news. It also tells an idle holder of a takeover, or that the stream is gone.
func (l *Log) poll() error {
	if last, err := l.stream.last(l.alive, l.hold.Partition); err != nil {
		return err
	} else if last == nil {
		return damaged("the journal of partition %d is missing", l.hold.Partition)
	} else if l.writer.isAnothers(last) {
		return ErrFenced
	}

	partitions := []int{0}
	if l.hold.Partition == 0 {
		partitions = nil
		l.mu.Lock()
		for partition := 1; partition < len(l.head.tallies); partition++ {
			if bytesOf(l.head, partition, l.summaryOf(partition)) != 0 {
				partitions = append(partitions, partition)
			}
		}
		// Whoever waits for room cannot move the clock, and only the clock can make this room.
		if l.waitsForIdentities() {
			l.intake.age += pollEvery
		}
		// Room, and the count that the replicas want, change without notice.
		l.changed.Wake()
		l.writer.work.Raise()
		l.mu.Unlock()
	}
	var polls errgroup.Group
	polls.SetLimit(parallelRequests)
	for _, partition := range partitions {
		polls.Go(func() error {
			news, err := l.stream.latest(l.alive, partition)
			if err == nil {
				l.hear(partition, news)
			}
			return err
		})
	}
	return polls.Wait()
}
