// Cloudevent is a filter that wraps a message as a CloudEvents 1.0 event, in
// structured mode and the JSON format.
//
//	config = { source = "/shop/orders", type = "com.example.order.placed" }
//
// The event's id is the message's ID, or else a hash of the message. Its time is
// the message's timestamp, and never the clock, so that a repeat is the same event.
package main

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/wasmrouter/wasmrouter/filters/examples/internal/body"
	"github.com/wasmrouter/wasmrouter/wasm/sdk"
)

func init() { sdk.RegisterWithConfig(start) }
func main() {}

// wrapper is a config that has been checked.
type wrapper struct {
	config
	opening    []byte   // the event's JSON, as far as it is the same for every message
	fromValues []string // the extensions in Properties, in order
}

func (w wrapper) wrap(m *sdk.Message) error {
	if err := body.CheckPlain(m); err != nil {
		return err
	}
	event := append(make([]byte, 0, len(w.opening)+256+m.BodySize()/3*4), w.opening...)
	event, err := w.appendAttributes(event, m)
	if err != nil {
		return err
	}
	if event, err = appendData(event, m, cmp.Or(w.DataContentType, m.ContentType())); err != nil {
		return err
	}
	m.SetBody(append(event, '}'))
	m.SetContentType("application/cloudevents+json")
	if kind := m.Kind(); kind == sdk.KindObject || kind == sdk.KindNone {
		m.SetKind(sdk.KindText)
	}
	return nil
}

func (w wrapper) appendAttributes(event []byte, m *sdk.Message) ([]byte, error) {
	id, typ := m.ID(), cmp.Or(w.Type, m.Type())
	switch {
	case id == "" && w.RequireID:
		return nil, errors.New("the message has no ID")
	case typ == "":
		return nil, errors.New(`the message has no type, and the config has no "type"`)
	case !isString(typ):
		return nil, notString("type")
	case id == "" || !isString(id):
		id = hash(m)
	}
	event = appendMember(appendMember(event, "type", typ), "id", id)
	if sent := m.Timestamp(); !sent.IsZero() {
		if year := sent.Year(); year < 0 || year > 9999 {
			return nil, fmt.Errorf("the timestamp is in the year %d, which RFC 3339 cannot spell", year)
		}
		event = appendMember(event, "time", sent.Format(time.RFC3339Nano))
	}
	for _, name := range w.fromValues {
		var err error
		if event, err = appendProperty(event, name, m.Property(w.Properties[name])); err != nil {
			return nil, err
		}
	}
	return event, nil
}

// hash covers what the producer set, and nothing that a redelivery changes.
func hash(m *sdk.Message) string {
	fields := []string{
		m.ID(), m.Type(), m.CorrelationID(), m.ReplyTo(), m.ContentType(), m.Unit(),
		strconv.FormatUint(uint64(m.GroupSeq()), 10), strconv.FormatInt(m.Timestamp().UnixMilli(), 10),
	}
	for _, name := range slices.Sorted(slices.Values(m.PropertyNames())) {
		fields = append(fields, name, m.Property(name).String())
	}
	headers := binary.AppendUvarint(nil, uint64(len(fields)))
	for _, field := range fields {
		headers = append(binary.AppendUvarint(headers, uint64(len(field))), field...)
	}
	digest := sha256.New()
	digest.Write(headers)
	digest.Write(m.Body())
	return hex.EncodeToString(digest.Sum(nil)[:16])
}
