package sdk

// This file is what the router calls. It makes one call at a time, so the
// buffers are reused, and a filter that allocates nothing causes no collection.

import (
	"slices"
	"unsafe"

	"github.com/wasmrouter/wasmrouter/wasm/sdk/abi"
)

var (
	inbox, reply []byte
	running      Filter
	current      Message
)

//go:wasmexport router_v1_reserve
func reserve(size uint32) *byte {
	inbox = make([]byte, size)
	return unsafe.SliceData(inbox)
}

//go:wasmexport router_v1_start
func start(size uint32) uint64 {
	var err error
	if running, err = Start(string(inbox[:size])); err != nil {
		return send(abi.AppendText(reply[:0], abi.Fail, err.Error()))
	}
	return 0
}

//go:wasmexport router_v1_filter
func filter(size uint32) uint64 {
	m := &current
	*m = Message{received: inbox[:size], edits: m.edits[:0]}

	switch err := running(m); {
	case err != nil:
		return send(abi.AppendText(reply[:0], abi.Fail, err.Error()))
	case m.dropped || m.parts != nil:
		return sendResults(m.Results())
	case m.bodyState == bodyChanged:
		return send(m.appendTo(slices.Grow(reply[:0], m.replySize())))
	case len(m.edits) > 0:
		m.edits = abi.AppendHead(m.edits, abi.Emit, 0)
		return locate(m.edits)
	}
	return 0
}

func sendResults(results []*Message) uint64 {
	size := 0
	for _, result := range results {
		size += result.replySize()
	}
	out := slices.Grow(reply[:0], size)
	for _, result := range results {
		out = result.appendTo(out)
	}
	if len(results) == 0 {
		out = abi.AppendHead(out, abi.Drop, 0)
	}
	return send(out)
}

func (m *Message) replySize() int { return len(m.edits) + len(m.body) + 2*abi.HeadSize }

// appendTo appends a message whose body has been set.
func (m *Message) appendTo(out []byte) []byte {
	out = abi.AppendHead(append(out, m.edits...), abi.Body, len(m.body))
	return abi.AppendHead(append(out, m.body...), abi.Emit, 0)
}

func send(records []byte) uint64 {
	reply = records
	return locate(reply)
}

func locate(records []byte) uint64 {
	return uint64(uintptr(unsafe.Pointer(unsafe.SliceData(records))))<<32 | uint64(len(records))
}
