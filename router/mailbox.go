package router

import (
	"sync"

	"github.com/wasmrouter/wasmrouter/internal/wake"
)

// mailbox passes items to one goroutine, which takes all that have gathered.
// That is where batches come from. Putting never blocks: what bounds a mailbox
// is the window of the messages that its items stand for.
type mailbox[T any] struct {
	arrived wake.Signal

	mu    sync.Mutex
	items []T
}

func newMailbox[T any](arrived wake.Signal) *mailbox[T] { return &mailbox[T]{arrived: arrived} }

func (m *mailbox[T]) put(item T) {
	m.mu.Lock()
	m.items = append(m.items, item)
	first := len(m.items) == 1
	m.mu.Unlock()
	if first {
		m.arrived.Raise()
	}
}

// take returns what has gathered, and reuses spent, the result of the last take.
func (m *mailbox[T]) take(spent []T) []T {
	clear(spent)
	m.mu.Lock()
	defer m.mu.Unlock()
	items := m.items
	m.items = spent[:0]
	return items
}
