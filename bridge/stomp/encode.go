package stomp

import (
	"bytes"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-stomp/stomp/v3/frame"

	"github.com/wasmrouter/wasmrouter/internal/wire"
	"github.com/wasmrouter/wasmrouter/message"
)

const (
	// ActiveMQ's fixed limits on a frame. Past them it takes the rest of the frame
	// for further commands, so such a frame must never be sent.
	activeMQMaxLine    = 10 << 10
	activeMQMaxHeaders = 1000

	// rabbitMaxTTL is the longest time to live that RabbitMQ takes.
	rabbitMaxTTL = 10 * 365 * 24 * time.Hour
)

var artemisRouting = map[message.AddressKind]string{message.Queue: "ANYCAST", message.Topic: "MULTICAST"}

// frameSize is measured both ways, because some limits are on the body alone.
type frameSize struct{ body, total int }

// encoder makes the SEND frames for one destination.
type encoder struct {
	dialect     *dialect
	destination string
	kind        message.AddressKind

	headers []wire.Header
	flat    []string
}

// encode fails only for a message that the broker can never take.
func (e *encoder) encode(m *message.Message) (*frame.Frame, frameSize, error) {
	e.headers = append(e.headers[:0], wire.Header{Name: frame.Destination, Value: e.destination})
	body, native := m.Body, message.Unstated
	if e.dialect.hasBodyKinds {
		native = message.Bytes
	}
	if e.goesAsText(m) {
		native = message.Text
		if len(body) == 0 {
			native = message.None // Make router_meta vouch that it really is empty text.
		}
		if e.dialect == activeMQ {
			body = toJavaText(body)
		}
	} else {
		e.add(frame.ContentLength, strconv.Itoa(len(body)))
	}
	e.addBrokerHeaders(m)
	var err error
	if e.headers, err = e.dialect.headers.Encode(e.headers, m, native); err != nil {
		return nil, frameSize{}, err
	}
	if e.dialect == activeMQ {
		if err := fitsActiveMQ(e.headers); err != nil {
			return nil, frameSize{}, err
		}
	}

	size := frameSize{body: len(body), total: len(body)}
	e.flat = e.flat[:0]
	for _, header := range e.headers {
		e.flat = append(e.flat, header.Name, header.Value)
		size.total += len(header.Name) + len(header.Value) + len(":\n")
	}
	return &frame.Frame{Command: frame.SEND, Header: frame.NewHeader(e.flat...), Body: body}, size, nil
}

func (e *encoder) add(name, value string) {
	e.headers = append(e.headers, wire.Header{Name: name, Value: value})
}

func (e *encoder) goesAsText(m *message.Message) bool {
	isText := m.Kind == message.Text || m.Kind == message.Unstated && len(m.Body) > 0 && isTextual(m.ContentType)
	return isText && e.dialect.hasBodyKinds && m.ContentEncoding == "" && utf8.Valid(m.Body) &&
		(e.dialect == activeMQ || bytes.IndexByte(m.Body, 0) < 0)
}

func isTextual(contentType string) bool {
	media, _, _ := strings.Cut(strings.ToLower(contentType), ";")
	media = strings.TrimSpace(media)
	return strings.HasPrefix(media, "text/") || media == "application/json" || media == "application/xml" ||
		strings.HasSuffix(media, "+json") || strings.HasSuffix(media, "+xml")
}

// addBrokerHeaders adds what the broker is to act on, but will not hand back.
func (e *encoder) addBrokerHeaders(m *message.Message) {
	if !m.NonPersistent {
		e.add(persistentHeader, "true")
	}
	switch e.dialect {
	case activeMQ:
		if m.GroupID != "" && carriesValue(m.GroupID) {
			e.add(wire.JMSNames[wire.GroupID], m.GroupID)
		}
		if m.GroupSeq != 0 && m.GroupSeq <= math.MaxInt32 {
			e.add(wire.JMSNames[wire.GroupSeq], strconv.Itoa(int(m.GroupSeq)))
		}
	case rabbitMQ:
		if m.Expiration == 0 {
			break
		}
		now := message.Now()
		if life := int64(max(m.Expiration, now) - now); life <= rabbitMaxTTL.Milliseconds() {
			e.add(ttlHeader, strconv.FormatInt(life, 10))
		}
	case artemis:
		if routing := artemisRouting[e.kind]; routing != "" {
			e.add("destination-type", routing)
		}
	}
}

func fitsActiveMQ(headers []wire.Header) error {
	// The transaction is one more.
	if len(headers) >= activeMQMaxHeaders {
		return fmt.Errorf("the message has %d headers, and ActiveMQ takes fewer than %d over STOMP", len(headers), activeMQMaxHeaders)
	}
	for _, header := range headers {
		if !fitsActiveMQLine(header.Name, header.Value) {
			return fmt.Errorf("the header %.40q is too long: ActiveMQ's limit over STOMP is %d bytes", header.Name, activeMQMaxLine)
		}
	}
	return nil
}

func fitsActiveMQLine(name, value string) bool {
	length := len(name) + len(":") + len(value)
	if 2*length > activeMQMaxLine {
		for _, escaped := range [...]string{":", `\`, "\n", "\r"} {
			length += strings.Count(value, escaped)
		}
	}
	return length <= activeMQMaxLine
}
