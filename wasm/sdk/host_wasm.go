package sdk

// This file is what a filter imports from the router. Go's collector moves
// nothing on the heap, and does not run during an import.

import (
	"errors"
	"unsafe"

	"github.com/wasmrouter/wasmrouter/wasm/sdk/abi"
	"github.com/wasmrouter/wasmrouter/wasm/sdk/jsonpath"
)

//go:wasmimport router_v1 read_body
//go:noescape
func hostReadBody(offset uint32, out *byte, size uint32) uint32

//go:wasmimport router_v1 json_get
//go:noescape
func hostJSONGet(doc *byte, docSize uint32, path string, out *byte, room uint32) uint64

//go:wasmimport router_v1 json_edit
//go:noescape
func hostJSONEdit(operation uint32, doc *byte, docSize uint32, path, value string, out *byte, room uint32) uint64

//go:wasmimport router_v1 read_result
//go:noescape
func hostReadResult(out *byte)

//go:wasmimport router_v1 log
//go:noescape
func log(level Level, text string)

//go:wasmimport router_v1 count
//go:noescape
func count(name string, amount uint32)

// The linker leaves this import out of a module that never uses SetUnit.
//
//go:wasmimport router_v1 names_units
func declareUnits()

func readBody(body []byte) { hostReadBody(0, unsafe.SliceData(body), uint32(len(body))) }

func (d document) address() (*byte, uint32) {
	if d.atRouter {
		return nil, abi.TheBody
	}
	return unsafe.SliceData(d.text), uint32(len(d.text))
}

// spare is memory that the router writes results straight into. What a result
// takes of it is never used again, so many results share one allocation.
var spare []byte

func room() (*byte, uint32) {
	if len(spare) < 256 {
		spare = make([]byte, 8<<10)
	}
	return &spare[0], uint32(len(spare))
}

func takeResult(outcome uint64) ([]byte, error) {
	var result []byte
	if size := int(uint32(outcome)); size <= len(spare) {
		result, spare = spare[:size:size], spare[size:]
	} else {
		result = make([]byte, size)
		hostReadResult(&result[0])
	}
	switch outcome >> 32 {
	case abi.JSONDone:
		return result, nil
	case abi.JSONNoMatch:
		return nil, nil
	default:
		return nil, errors.New(string(result))
	}
}

func getJSON(doc document, path string) (JSON, error) {
	address, size := doc.address()
	out, outSize := room()
	value, err := takeResult(hostJSONGet(address, size, path, out, outSize))
	return JSON(unsafe.String(unsafe.SliceData(value), len(value))), err
}

func editJSON(doc document, operation jsonpath.Operation, path string, value JSON) ([]byte, error) {
	address, size := doc.address()
	out, outSize := room()
	return takeResult(hostJSONEdit(uint32(operation), address, size, path, string(value), out, outSize))
}
