package http

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

const (
	receiptHeader = "Router-Receipt"
	defaultWait   = 20 * time.Second
	longestWait   = 5 * time.Minute
	longestLease  = 12 * time.Hour
)

// demand is what a pull asks for.
type demand struct {
	wait, term time.Duration
	most       int
	asBatch    bool
}

func (l *Listener) readDemand(r *http.Request) (d demand, refused *refusal) {
	query, refused := parameters(r, "wait", "ack_within", "batch")
	if refused != nil {
		return d, refused
	}
	if d.most, d.asBatch = 1, query.Has("batch"); d.asBatch {
		var err error
		if d.most, err = strconv.Atoi(query.Get("batch")); err != nil || d.most < 1 || d.most > maxBatch {
			return d, refuse(http.StatusBadRequest, "batch must be a number from 1 to %d", maxBatch)
		}
	}
	if d.wait, refused = duration(query, "wait", defaultWait, 0, longestWait); refused == nil {
		d.term, refused = duration(query, "ack_within", l.options.Timeout, time.Millisecond, longestLease)
	}
	return d, refused
}

func duration(query url.Values, name string, otherwise, least, most time.Duration) (time.Duration, *refusal) {
	if !query.Has(name) {
		return otherwise, nil
	}
	value, err := time.ParseDuration(query.Get(name))
	if err != nil || value < least || value > most {
		return 0, refuse(http.StatusBadRequest, "%s must be a time with its unit, such as 10s, from %v to %v", name, least, most)
	}
	return value, nil
}

func (l *Listener) pull(w http.ResponseWriter, r *http.Request, address message.Address) *refusal {
	d, refused := l.readDemand(r)
	if refused != nil {
		return refused
	}
	lent, refused := l.borrow(r.Context(), address, d)
	if refused != nil {
		return refused
	}
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if lent == nil {
		w.WriteHeader(http.StatusNoContent)
		return nil
	}
	encode := encodeOne
	if d.asBatch {
		encode = encodeBatch
	}
	body, err := encode(w.Header(), lent.offers)
	if err != nil {
		l.endLease(lent.receipt, bridge.Refused, err)
		clear(w.Header())
		return refuse(http.StatusServiceUnavailable, "a message cannot be sent over HTTP, and has failed: %v", err)
	}
	w.Header().Set(receiptHeader, lent.receipt)
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	if _, err := w.Write(body); err != nil {
		l.endLease(lent.receipt, bridge.TryLater, nil)
	}
	return nil
}

// borrow waits for messages, and returns nil if none come.
func (l *Listener) borrow(ctx context.Context, address message.Address, d demand) (*lease, *refusal) {
	l.mu.Lock()
	defer l.mu.Unlock()
	began, known := time.Now(), false
	for {
		sinks := l.sinks[address]
		for i, s := range sinks {
			if lent := s.lend(d.most, d.term); lent != nil {
				// To the back, so that one busy route starves no other.
				l.sinks[address] = append(slices.Delete(sinks, i, i+1), s)
				return lent, nil
			}
		}
		wait := d.wait
		if known = known || len(sinks) > 0; !known {
			wait = moment
		}
		if l.await(ctx, &l.offered, began.Add(wait)) {
			continue
		}
		if !known {
			return nil, notFound("sends to", address, slices.Collect(maps.Keys(l.sinks)))
		}
		return nil, nil
	}
}

func encodeOne(header http.Header, offers []offer) ([]byte, error) {
	o := offers[0]
	header["Content-Type"] = nil // or net/http would guess one
	if !o.Key.IsZero() {
		header.Set(idempotencyHeader, o.Key.ID())
	}
	return o.Message.Body, encodeHeaders(header, o.Message)
}

func encodeBatch(header http.Header, offers []offer) (body []byte, _ error) {
	header.Set("Content-Type", "application/jsonl")
	for _, o := range offers {
		m := *o.Message
		m.Redeliveries += o.lendings - 1
		line, err := m.MarshalJSON()
		if err != nil {
			return nil, err
		}
		body = append(append(body, line...), '\n')
	}
	return body, nil
}

var verdicts = map[string]bridge.Outcome{"ack": bridge.Accepted, "release": bridge.TryLater, "refuse": bridge.Refused}

func (l *Listener) settle(w http.ResponseWriter, r *http.Request, path string) *refusal {
	receipt, verb, _ := strings.Cut(path, "/")
	outcome, known := verdicts[verb]
	if !known {
		return refuse(http.StatusNotFound, "a receipt's path ends in /ack, /release or /refuse")
	}
	var reason error
	if outcome == bridge.Refused {
		reason = fmt.Errorf("the application refused it: %q", excerpt(r.Body))
	}
	if !l.endLease(receipt, outcome, reason) {
		return refuse(http.StatusGone, "the receipt was used, ran out of time or is from before the route restarted; what was not acknowledged comes again")
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
