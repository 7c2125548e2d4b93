package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/wasmrouter/wasmrouter/internal/compress"
	"github.com/wasmrouter/wasmrouter/message"
)

// orderAudit is what the demo found in the orders that arrived.
type orderAudit struct {
	compressed                  int
	plainBytes, compressedBytes uint64
	// example is the body of a small order, and exampleIndex its number.
	example      []byte
	exampleIndex int
}

// auditOrders fails unless each order is the one that was sent with its card
// hidden, and comes later than its customer's last.
func auditOrders(arrived []*message.Message) (audit orderAudit, err error) {
	next := map[string]int{}
	for _, m := range arrived {
		plain, err := compress.Inflate(m, 1<<20)
		if err != nil {
			return audit, err
		}
		body := plain.Body
		if plain != m {
			audit.compressed++
			audit.plainBytes += uint64(len(body))
			audit.compressedBytes += uint64(len(m.Body))
		}
		var order struct {
			Order    int
			Customer string
		}
		if err := json.Unmarshal(body, &order); err != nil {
			return audit, fmt.Errorf("an order arrived damaged: %w", err)
		}
		if order.Order < next[order.Customer] {
			return audit, fmt.Errorf("order %d of customer %s arrived twice or out of order", order.Order, order.Customer)
		}
		next[order.Customer] = order.Order + 1
		if string(body) != strings.Replace(string(demoMessage(order.Order).Body), demoCard, "[redacted]", 1) {
			return audit, fmt.Errorf("order %d is not what was sent with its card hidden: %s", order.Order, body)
		}
		if audit.example == nil && m.ContentEncoding == "" {
			audit.example, audit.exampleIndex = body, order.Order
		}
	}
	if audit.compressed == 0 {
		return audit, errors.New("no order was compressed")
	}
	return audit, nil
}
