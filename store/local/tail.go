package local

import (
	"container/list"
	"sync"

	"github.com/wasmrouter/wasmrouter/router"
)

const maxTailBytes = 16 << 20

type batchID struct {
	log    logID
	number uint64
}

// tail keeps the newest written batches of all logs until their queues have read
// them, so that a queue which keeps up decodes nothing.
type tail struct {
	mu      sync.Mutex
	batches map[batchID]*list.Element
	byAge   list.List
	bytes   int64
}

type tailBatch struct {
	id      batchID
	entries []*router.Entry
	size    int64
	readers int
}

func (t *tail) add(id batchID, entries []*router.Entry, readers int) {
	batch := &tailBatch{id: id, entries: entries, size: sizeOf(entries), readers: readers}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.batches == nil {
		t.batches = map[batchID]*list.Element{}
	}
	t.batches[id] = t.byAge.PushBack(batch)
	for t.bytes += batch.size; t.bytes > maxTailBytes; {
		t.remove(t.byAge.Front())
	}
}

func (t *tail) remove(element *list.Element) {
	batch := t.byAge.Remove(element).(*tailBatch)
	delete(t.batches, batch.id)
	t.bytes -= batch.size
}

// take returns a batch to one of its readers, or nil if it is no longer here.
func (t *tail) take(id batchID) []*router.Entry {
	t.mu.Lock()
	defer t.mu.Unlock()
	element := t.batches[id]
	if element == nil {
		return nil
	}
	batch := element.Value.(*tailBatch)
	if batch.readers--; batch.readers == 0 {
		t.remove(element)
	}
	return batch.entries
}

func (t *tail) dropLog(log logID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for id, element := range t.batches {
		if id.log == log {
			t.remove(element)
		}
	}
}
