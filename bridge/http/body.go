package http

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/compress"
	"github.com/wasmrouter/wasmrouter/internal/jsonl"
)

const (
	maxBatch = 10_000
	// leastBatchBytes keeps a small message limit from making batches useless.
	leastBatchBytes = 16 << 20
	// trustedLength is the most that is allocated on a client's word.
	trustedLength = 64 << 10
)

func readBody(w http.ResponseWriter, r *http.Request, memory *meter, limit int) (body []byte, _ *refusal) {
	var err error
	memory.body = http.MaxBytesReader(w, r.Body, int64(limit))
	switch {
	case r.ContentLength > int64(limit):
		err = &http.MaxBytesError{}
	case r.ContentLength >= 0 && r.ContentLength <= trustedLength:
		body = make([]byte, r.ContentLength)
		_, err = io.ReadFull(memory, body)
	default:
		body, err = io.ReadAll(memory)
	}
	switch _, tooLarge := errors.AsType[*http.MaxBytesError](err); {
	case tooLarge:
		return nil, refuse(http.StatusRequestEntityTooLarge, "the body is over the limit of %d bytes, which max_message_size sets", limit)
	case errors.Is(err, errNoMemory):
		return nil, memory.refusal()
	case err != nil:
		// Not 400, which would tell a sender that the message itself is bad.
		return nil, refuse(http.StatusRequestTimeout, "the body did not arrive whole: %v", err)
	}
	return body, nil
}

// idempotencyKey may come in quotes, as the header's specification has it.
func idempotencyKey(r *http.Request) string {
	return strings.Trim(r.Header.Get(idempotencyHeader), `"`)
}

func (l *Listener) readOne(w http.ResponseWriter, r *http.Request, memory *meter) ([]bridge.Delivery, *refusal) {
	body, refused := readBody(w, r, memory, l.options.MaxMessageSize)
	if refused != nil {
		return nil, refused
	}
	m, err := decodeMessage(r, body)
	if err != nil {
		return nil, refuse(http.StatusBadRequest, "%v", err)
	}
	if memory.charge(overhead(m)) != nil {
		return nil, memory.refusal()
	}
	delivery := bridge.Delivery{Message: m}
	if key := idempotencyKey(r); strings.HasPrefix(key, bridge.IDPrefix) {
		// With the body, since an application may have copied the header onto a new message.
		sum := sha256.Sum256(body)
		delivery.Origin = bridge.KeyOf("http", r.URL.Path, key, m.ID, string(sum[:]))
	} else if m.ID == "" {
		m.ID = key
	}
	return []bridge.Delivery{delivery}, nil
}

func (l *Listener) readBatch(w http.ResponseWriter, r *http.Request, memory *meter) ([]bridge.Delivery, *refusal) {
	limit := max(l.options.MaxMessageSize, leastBatchBytes)
	text, refused := readBody(w, r, memory, limit)
	if refused != nil {
		return nil, refused
	}
	memory.budget.opening <- struct{}{}
	defer func() { <-memory.budget.opening }()
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && !strings.EqualFold(encoding, "identity") {
		if text, refused = inflate(text, encoding, memory, limit); refused != nil {
			return nil, refused
		}
	}
	var deliveries []bridge.Delivery
	key := idempotencyKey(r)
	for line, err := range jsonl.Lines(bytes.NewReader(text)) {
		m := line.Message
		switch {
		case err != nil:
			return nil, refuse(http.StatusBadRequest, "%v; nothing of the batch was taken", err)
		case len(deliveries) == maxBatch:
			return nil, refuse(http.StatusRequestEntityTooLarge, "a batch has at most %d messages; nothing of this one was taken", maxBatch)
		case memory.charge(m.Size()+len(key)+overhead(m)) != nil:
			return nil, memory.refusal()
		case m.ID == "" && key != "":
			m.ID = key + "/" + strconv.Itoa(len(deliveries)+1)
		}
		deliveries = append(deliveries, bridge.Delivery{Message: m})
	}
	return deliveries, nil
}

func inflate(body []byte, encoding string, memory *meter, limit int) ([]byte, *refusal) {
	algorithm, known := compress.ForEncoding(encoding)
	if !known {
		return nil, refuse(http.StatusUnsupportedMediaType, "a batch may be encoded with gzip, zstd or s2, not %q", encoding)
	}
	text, err := algorithm.Decompress(body, limit)
	switch {
	case errors.Is(err, compress.ErrTooLarge):
		return nil, refuse(http.StatusRequestEntityTooLarge, "the batch inflates to more than %d bytes", limit)
	case err != nil:
		return nil, refuse(http.StatusBadRequest, "the batch cannot be inflated: %v", err)
	case memory.charge(len(text)) != nil:
		return nil, memory.refusal()
	}
	return text, nil
}
