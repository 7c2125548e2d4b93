package amqp

import (
	"encoding/binary"

	"github.com/Azure/go-amqp"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

// payload is an encoded message: the sections that go-amqp writes, then ours up to the
// body's content, that content, and the rest. A body is thus copied only once, into the socket.
type payload [4][]byte

// cut takes up to size bytes off the front.
func (p *payload) cut(size int) (front payload) {
	for i, part := range p {
		length := min(size, len(part))
		front[i], p[i] = part[:length], part[length:]
		size -= length
	}
	return front
}

// marshal's result is valid until the next call.
func (e *encoder) marshal(m *message.Message, key bridge.Key) (p payload, err error) {
	out, err := e.encode(m, key)
	if err != nil {
		return p, err
	}
	tail := amqp.Message{Value: out.Value, Sequence: out.Sequence, Footer: out.Footer}
	out.Value, out.Sequence, out.Footer = nil, nil, nil
	if p[0], err = out.MarshalBinary(); err != nil {
		return p, err
	}

	own := e.ownSections[:0]
	if e.propertyCount > 0 {
		const countSize = 4
		own = appendSection(own, sectionApplicationProperties, codeMap32, countSize+len(e.applicationProperties))
		own = append(binary.BigEndian.AppendUint32(own, uint32(2*e.propertyCount)), e.applicationProperties...)
	}
	switch e.bodyCode {
	case codeBinary32:
		own, p[2] = appendSection(own, sectionData, codeBinary32, len(m.Body)), m.Body
	case codeString32:
		own, p[2] = appendSection(own, sectionValue, codeString32, len(m.Body)), m.Body
	}
	e.ownSections, p[1] = own, own
	p[3], err = tail.MarshalBinary()
	return p, err
}

// appendSection starts a section whose value has a size of four bytes.
func appendSection(out []byte, section, code byte, size int) []byte {
	return binary.BigEndian.AppendUint32(append(out, codeDescribed, codeSmallULong, section, code), uint32(size))
}
