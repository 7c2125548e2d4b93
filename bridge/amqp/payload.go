package amqp

import (
	"encoding/binary"

	"github.com/Azure/go-amqp"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

// payload is an encoded message: what comes before its body, the body, and what comes
// after. The body is thus copied only once, into the socket.
type payload [3][]byte

// cut takes up to size bytes off the front.
func (p *payload) cut(size int) (front payload) {
	for i, part := range p {
		length := min(size, len(part))
		front[i], p[i] = part[:length], part[length:]
		size -= length
	}
	return front
}

func (e *encoder) marshal(m *message.Message, key bridge.Key) (payload, error) {
	out, err := e.encode(m, key)
	if err != nil {
		return payload{}, err
	}
	if e.bodyCode == 0 {
		whole, err := out.MarshalBinary()
		return payload{whole}, err
	}
	var footer []byte
	if out.Footer != nil {
		if footer, err = (&amqp.Message{Footer: out.Footer}).MarshalBinary(); err != nil {
			return payload{}, err
		}
		out.Footer = nil
	}
	section := byte(sectionData)
	if e.bodyCode == codeString32 {
		section = sectionValue
	}
	head, err := out.MarshalBinary()
	head = binary.BigEndian.AppendUint32(append(head, codeDescribed, codeSmallULong, section, e.bodyCode), uint32(len(m.Body)))
	return payload{head, m.Body, footer}, err
}
