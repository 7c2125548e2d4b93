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

var (
	// outbound keeps a producer's Nats-* headers in router_meta, where they steer nothing.
	outbound = protocol(isControl)
	// outboundEmpty serves a message with no body. With a Status header, clients
	// would take it for the server's own and never show it.
	outboundEmpty = protocol(func(name string) bool { return isControl(name) || name == "Status" })
	// inbound reads every header, since the server stores only what a producer set.
	inbound = protocol(func(string) bool { return false })
)

func protocol(isControl func(string) bool) *wire.Protocol {
	return &wire.Protocol{Names: wire.JMSNames, IsControl: isControl, CarriesName: carriesName, CarriesValue: carriesValue, Repeats: true}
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
	list   []wire.Header
	values []string
	header nats.Header
}

func (e *encoder) encode(envelope bridge.Envelope, control ...wire.Header) (header nats.Header, err error) {
	protocol := outbound
	if len(envelope.Message.Body) == 0 {
		protocol = outboundEmpty
	}
	m := envelope.Message
	if m.ReplyTo.Kind == message.TemporaryQueue && isInbox(m.ReplyTo.Name) {
		// The bare subject is what a NATS client can answer to, and reads back the same.
		bare := *m
		bare.ReplyTo.Kind = message.Raw
		m = &bare
	}
	if e.list, err = protocol.Encode(e.list[:0], m, message.Unstated); err != nil {
		return nil, err
	}
	e.list = append(e.list, control...)
	if !envelope.Key.IsZero() {
		e.list = append(e.list, wire.Header{Name: msgIDHeader, Value: envelope.Key.ID()})
	}

	// A map never shrinks, and one that is large and empty is slow to walk.
	if e.header == nil || len(e.header) > 2*len(e.list)+8 {
		e.header = nats.Header{}
	}
	clear(e.header)
	e.values = slices.Grow(e.values[:0], len(e.list))[:len(e.list)]
	for i, field := range e.list {
		if earlier, repeated := e.header[field.Name]; repeated {
			e.header[field.Name] = append(earlier, field.Value)
		} else {
			e.values[i] = field.Value
			e.header[field.Name] = e.values[i : i+1 : i+1]
		}
	}
	return e.header, nil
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
