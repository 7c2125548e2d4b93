package http

import (
	"errors"
	"io"
	"net/http"
	"sync/atomic"

	"github.com/wasmrouter/wasmrouter/message"
)

// messageCost and valueCost are about what each takes in memory beyond its text.
const messageCost, valueCost = 400, 100

var errNoMemory = errors.New("the listener has as much in memory as it may")

// maxOpening is how many batches are inflated and parsed at once. What that takes is known only afterwards.
const maxOpening = 2

// budget bounds the memory of all the posts that are under way.
type budget struct {
	size int64
	used atomic.Int64
	// opening has a token for each batch that is being opened.
	opening chan struct{}
}

// meter charges one request's memory to the budget as its body arrives, so
// that a client holds no more than it has sent.
type meter struct {
	budget *budget
	body   io.Reader
	spent  int64
}

func (m *meter) charge(size int) error {
	m.spent += int64(size)
	if m.budget.used.Add(int64(size)) > m.budget.size {
		return errNoMemory
	}
	return nil
}

func (m *meter) Read(buffer []byte) (int, error) {
	n, err := m.body.Read(buffer)
	if full := m.charge(n); full != nil {
		return 0, full
	}
	return n, err
}

func (m *meter) refund() { m.budget.used.Add(-m.spent) }

// refusal follows a charge that failed. A request that would not fit even alone must not be sent again.
func (m *meter) refusal() *refusal {
	if m.spent > m.budget.size {
		return refuse(http.StatusRequestEntityTooLarge, "the request needs more than the %d MiB that the listener has for all; send it in parts", m.budget.size>>20)
	}
	return refuse(http.StatusServiceUnavailable, "%v", errNoMemory)
}

// overhead is about what a message takes in memory beyond its text.
func overhead(m *message.Message) int {
	values := 0
	for _, properties := range []message.Properties{m.Properties, m.Annotations} {
		for _, property := range properties {
			values += countValues(property.Value)
		}
	}
	return messageCost + valueCost*values
}

func countValues(value message.Value) int {
	count := 1
	for _, item := range value.Items() {
		count += countValues(item)
	}
	return count
}
