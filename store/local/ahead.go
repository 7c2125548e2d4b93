package local

import "github.com/wasmrouter/wasmrouter/router"

// A deep backlog is in no cache. So that the dispatcher does not wait for the disk,
// the next few batches are read and decoded while it sends the last.
const (
	leastAhead, mostAhead = 4, 16
	aheadBytes            = 2 << 20
)

// decodedBatches has the entries of written batches, by their numbers.
type decodedBatches map[uint64][]*router.Entry

// takeAhead returns nil for a batch that was not read ahead. The caller's own read then meets any error.
func (q *queue) takeAhead(batch uint64) []*router.Entry {
	if q.decoded[batch] == nil && q.decoding != nil {
		q.decoded, q.decoding = <-q.decoding, nil
	}
	entries := q.decoded[batch]
	if delete(q.decoded, batch); q.decoding == nil {
		q.readAhead()
	}
	return entries
}

func (q *queue) readAhead() {
	var wanted []share
	for _, next := range q.upcoming {
		if q.decoded[next.batch] == nil && len(wanted) < mostAhead {
			wanted = append(wanted, *next)
		}
	}
	l := q.log
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(wanted) < leastAhead || l.closed.Load() {
		return
	}
	result := make(chan decodedBatches, 1)
	q.decoding = result
	l.readers.Go(func() {
		decoded, size := decodedBatches{}, int64(0)
		for _, next := range wanted {
			entries, err := readEntries(l.store.db, q.id.log.batchKey(next.batch), next.pending, l.route)
			if err != nil {
				break
			}
			if decoded[next.batch], size = entries, size+sizeOf(entries); size >= aheadBytes {
				break
			}
		}
		result <- decoded
	})
}
