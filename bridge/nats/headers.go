package nats

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/wire"
	"github.com/wasmrouter/wasmrouter/message"
)

const (
	controlPrefix = "Nats-"

	msgIDHeader         = "Nats-Msg-Id"
	lastMsgIDHeader     = "Nats-Expected-Last-Msg-Id"
	batchIDHeader       = "Nats-Batch-Id"
	batchSequenceHeader = "Nats-Batch-Sequence"
	batchCommitHeader   = "Nats-Batch-Commit"
)

// inbound reads every header, since the server stores only what a producer set.
var inbound = &wire.Protocol{Names: wire.JMSNames, IsControl: func(string) bool { return false }}

// outbound keeps a producer's Nats-* headers in router_meta, where they steer nothing.
func outbound(hasBody, hidesDecoys bool) wire.Protocol {
	protocol := wire.Protocol{Names: wire.JMSNames, IsControl: isControl, CarriesName: carriesName, CarriesValue: carriesValue, Repeats: true}
	if !hasBody {
		// With a Status header, clients would take it for the server's own and never show it.
		protocol.IsControl = func(name string) bool { return isControl(name) || name == "Status" }
	}
	if hidesDecoys {
		protocol.CarriesName = func(name string) bool { return carriesName(name) && !isDecoy(name) }
		protocol.CarriesValue = func(value string) bool { return carriesValue(value) && !isDecoy(value) }
	}
	return protocol
}

// decoyProofAPILevel is the JetStream API level of NATS 2.12. An older server may look
// for a header's name anywhere in the block, and give up if the first match is other text.
const decoyProofAPILevel = 2

// isDecoy reports whether text could hide one of our own headers from such a server.
func isDecoy(text string) bool {
	return strings.Contains(text, msgIDHeader) || strings.Contains(text, lastMsgIDHeader)
}

func isControl(name string) bool {
	return len(name) >= len(controlPrefix) && strings.EqualFold(name[:len(controlPrefix)], controlPrefix)
}

var nameBytes = func() (allowed [256]bool) {
	for b := '!'; b <= '~'; b++ {
		allowed[b] = !strings.ContainsRune(`"(),/:;<=>?@[\]{}`, b)
	}
	return allowed
}()

func carriesName(name string) bool {
	for i := range len(name) {
		if !nameBytes[name[i]] {
			return false
		}
	}
	return name != ""
}

// carriesValue rules out what clients trim or replace without a word.
func carriesValue(value string) bool {
	return strings.IndexByte(value, '\n') < 0 && strings.IndexByte(value, '\r') < 0 && strings.TrimSpace(value) == value
}

// encoder reuses its memory, so what it returns is good until the next call.
type encoder struct {
	hidesDecoys bool
	protocol    wire.Protocol
	list        []wire.Header
	// names and values are the list as header was built from it. Unless a name is repeated, header points into values.
	header        nats.Header
	names, values []string
}

func (e *encoder) encode(envelope bridge.Envelope, control ...wire.Header) (header nats.Header, err error) {
	m := envelope.Message
	if m.ReplyTo.Kind == message.TemporaryQueue && isInbox(m.ReplyTo.Name) {
		// The bare subject is what a NATS client can answer to, and reads back the same.
		bare := *m
		bare.ReplyTo.Kind = message.Raw
		m = &bare
	}
	e.protocol = outbound(len(m.Body) > 0, e.hidesDecoys)
	if e.list, err = e.protocol.Encode(e.list[:0], m, message.Unstated); err != nil {
		return nil, err
	}
	// Only router_meta, which comes last, can still be a decoy. It reads the same with a letter escaped.
	if last := len(e.list) - 1; e.hidesDecoys && last >= 0 && isDecoy(e.list[last].Value) {
		e.list[last].Value = strings.ReplaceAll(e.list[last].Value, controlPrefix, "Nats%2D")
	}
	e.list = append(e.list, control...)
	if !envelope.Key.IsZero() {
		e.list = append(e.list, wire.Header{Name: msgIDHeader, Value: envelope.Key.ID()})
	}
	if !e.refill() {
		e.rebuild()
	}
	return e.header, nil
}

// refill reports false unless the list has the last message's names, as most do.
func (e *encoder) refill() bool {
	if len(e.list) != len(e.names) || len(e.header) != len(e.names) {
		return false
	}
	for i, field := range e.list {
		if field.Name != e.names[i] {
			return false
		}
		e.values[i] = field.Value
	}
	return true
}

func (e *encoder) rebuild() {
	// A map never shrinks, and one that is large and empty is slow to walk.
	if e.header == nil || len(e.header) > 2*len(e.list)+8 {
		e.header = nats.Header{}
	}
	clear(e.header)
	e.names, e.values = e.names[:0], slices.Grow(e.values[:0], len(e.list))
	for i, field := range e.list {
		e.names, e.values = append(e.names, field.Name), append(e.values, field.Value)
		if earlier, repeated := e.header[field.Name]; repeated {
			e.header[field.Name] = append(earlier, field.Value)
		} else {
			e.header[field.Name] = e.values[i : i+1 : i+1]
		}
	}
}

var errBadHeaders = errors.New("its NATS headers are malformed")

// decoder holds scratch space only.
type decoder struct {
	list []wire.Header
	// names are the last message's, sorted. Most messages have the same as the one before.
	names []string
}

// listByNames reports false unless the header has just those names.
func (d *decoder) listByNames(header nats.Header) bool {
	d.list = d.list[:0]
	for _, name := range d.names {
		values, has := header[name]
		if !has {
			return false
		}
		if !strings.HasPrefix(name, controlPrefix) || !setByRouter(header, name) {
			for _, value := range values {
				d.list = append(d.list, wire.Header{Name: name, Value: value})
			}
		}
	}
	return len(d.names) == len(header)
}

func (d *decoder) decode(msg *nats.Msg, from message.AddressKind) (*message.Message, error) {
	if msg.Header == nil && msg.Size() > len(msg.Subject)+len(msg.Reply)+len(msg.Data) {
		return nil, errBadHeaders // the library drops what it cannot parse
	}
	if !d.listByNames(msg.Header) {
		// The map has lost their order, and a redelivery should read the same.
		d.names = slices.AppendSeq(d.names[:0], maps.Keys(msg.Header))
		slices.Sort(d.names)
		d.listByNames(msg.Header)
	}
	m := &message.Message{Body: msg.Data}
	inbound.Decode(m, d.list)
	m.Destination = message.Address{Kind: from, Name: msg.Subject}
	if m.ReplyTo.Kind == message.Raw && isInbox(m.ReplyTo.Name) {
		m.ReplyTo.Kind = message.TemporaryQueue
	}
	return m, nil
}

func isInbox(subject string) bool { return strings.HasPrefix(subject, nats.InboxPrefix) }

func setByRouter(header nats.Header, name string) bool {
	switch name {
	case msgIDHeader, lastMsgIDHeader:
		return strings.HasPrefix(header.Get(name), bridge.IDPrefix)
	case batchIDHeader, batchSequenceHeader, batchCommitHeader:
		return strings.HasPrefix(header.Get(batchIDHeader), bridge.IDPrefix)
	}
	return false
}
