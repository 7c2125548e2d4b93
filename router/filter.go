package router

import (
	"fmt"

	"github.com/wasmrouter/wasmrouter/internal/compress"
	"github.com/wasmrouter/wasmrouter/message"
)

// Filter changes, drops, splits or fails messages. It is safe for concurrent use.
type Filter interface {
	// Apply appends what becomes of m to out. It does not change m, and a body
	// that it leaves alone stays the same slice. An error names the filter.
	Apply(m *message.Message, out []*message.Message) ([]*message.Message, error)
	// NamesUnits reports whether the filter is able to set a message's unit.
	NamesUnits() bool
}

// filter runs the first count of filters on each input. The rest of filters are
// those that would run later, which a failure must reckon with.
func (s *shaper) filter(raw rawMessage, inputs []*message.Message, filters []Filter, count int) (outputs []*message.Message, _ *failure) {
	budget := max(2*s.route.MaxMessageSize, windowBytes)
	for _, input := range inputs {
		parts, at, err := s.chain(input, filters[:count], budget)
		switch {
		case err != nil && len(inputs) > 1: // the others may be at any stage
			return nil, s.failure(err, raw, inputs, filters)
		case err != nil:
			return nil, s.failure(err, raw, parts, filters[at:])
		case len(inputs) == 1:
			return parts, nil
		}
		for _, part := range parts {
			budget -= entryOverhead + part.Size()
		}
		outputs = append(outputs, parts...)
	}
	return outputs, nil
}

// chain runs filters on the plain body. A body that they leave alone keeps the
// bytes and the encoding that it came with. With an error, it returns the parts
// that had been made, and the index of the filter that failed on them.
func (s *shaper) chain(input *message.Message, filters []Filter, budget int) (parts []*message.Message, at int, err error) {
	plain, err := compress.Inflate(input, s.route.MaxMessageSize)
	if err != nil {
		return []*message.Message{input}, 0, err
	}
	parts = []*message.Message{plain}
	for i, filter := range filters {
		results, err := s.applyToAll(filter, parts, budget)
		if err != nil {
			return parts, i, err
		}
		parts = results
	}
	for i, part := range parts {
		switch {
		case part == plain:
			parts[i] = input
		case plain != input && part.ContentEncoding == "" && sameBytes(part.Body, plain.Body):
			parts[i] = withBody(part, input.Body, input.ContentEncoding)
		}
	}
	return parts, 0, nil
}

// applyToAll bounds the sum of the results, since each filter's own limits
// multiply when one that splits follows another.
func (s *shaper) applyToAll(filter Filter, parts []*message.Message, budget int) (results []*message.Message, err error) {
	for _, part := range parts {
		had := len(results)
		if results, err = filter.Apply(part, results); err != nil {
			return nil, err
		}
		for _, result := range results[had:] {
			if len(result.Body) > s.route.MaxMessageSize {
				return nil, fmt.Errorf("a filter made a body of %d bytes, and max_message_size is %d", len(result.Body), s.route.MaxMessageSize)
			}
			budget -= entryOverhead + result.Size()
		}
		if budget < 0 {
			return nil, fmt.Errorf("the filters made more than %d bytes of one message", max(2*s.route.MaxMessageSize, windowBytes))
		}
	}
	return results, nil
}
