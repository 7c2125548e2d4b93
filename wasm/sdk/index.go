package sdk

import (
	"unsafe"

	"github.com/wasmrouter/wasmrouter/wasm/sdk/abi"
)

// valueIndex has the latest of each property and annotation, so that a filter
// which reads them all does not search the records once for each.
type valueIndex struct {
	properties, annotations map[string][]byte
	editsRead               int
}

func (m *Message) isWorthIndexing() bool {
	const shortRecords, fewLookups = 512, 8
	if len(m.received)+len(m.edits) > shortRecords {
		m.lookups++
	}
	return m.lookups > fewLookups
}

// indexed returns the encoded values of one kind, by name.
func (m *Message) indexed(tag abi.Tag) map[string][]byte {
	if m.index == nil {
		m.index = &valueIndex{properties: map[string][]byte{}, annotations: map[string][]byte{}}
		m.index.read(m.received)
	}
	m.index.read(m.edits[m.index.editsRead:])
	m.index.editsRead = len(m.edits)
	return m.index.of(tag)
}

func (x *valueIndex) of(tag abi.Tag) map[string][]byte {
	if tag == abi.Annotation {
		return x.annotations
	}
	return x.properties
}

// read keeps slices of the records, which do not change while the message is valid.
func (x *valueIndex) read(records []byte) {
	for len(records) > 0 {
		tag, payload, rest, _ := abi.CutRecord(records)
		if records = rest; tag == abi.Property || tag == abi.Annotation {
			name, value, _ := abi.CutName(payload)
			x.of(tag)[unsafe.String(unsafe.SliceData(name), len(name))] = value
		}
	}
}
