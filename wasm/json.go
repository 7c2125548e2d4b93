package wasm

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"

	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/wasm/sdk/abi"
	"github.com/wasmrouter/wasmrouter/wasm/sdk/jsonpath"
)

// jsonGet is json_get(doc, doc_size, path, path_size, out, room) -> outcome.
func (in *instance) jsonGet(stack []uint64) {
	doc, path := in.document(stack[0], stack[1]), in.view(stack[2], stack[3])
	in.budget.expect(len(doc))
	value, err := getJSON(doc, path)
	in.spend(len(doc) + len(path))
	stack[0] = in.deliver(value, err, in.view(stack[4], stack[5]))
}

// jsonEdit is json_edit(operation, doc, doc_size, path, path_size, value, value_size, out, room) -> outcome.
func (in *instance) jsonEdit(stack []uint64) {
	doc, path, value := in.document(stack[1], stack[2]), in.view(stack[3], stack[4]), in.view(stack[5], stack[6])
	// A result must fit in the guest, and a document may always keep its size.
	limit := min(max(in.limits.Output, len(doc)), in.limits.Memory)
	in.budget.expect(2*len(doc) + len(value))
	edited, err := editJSON(doc, jsonpath.Operation(stack[0]), path, value, limit)
	if errors.Is(err, jsonpath.ErrTooLarge) {
		if limit == in.limits.Memory {
			in.stopOn(in.limits.memoryError())
		}
		in.stopOn(in.limits.outputError())
	}
	in.spend(2*len(doc) + len(path) + len(value) + len(edited))
	stack[0] = in.deliver(edited, err, in.view(stack[7], stack[8]))
}

func (in *instance) document(address, size uint64) []byte {
	if uint32(size) == abi.TheBody {
		return in.body
	}
	return in.view(address, size)
}

// deliver writes a result to out if it fits, and otherwise keeps it for read_result.
func (in *instance) deliver(result []byte, err error, out []byte) (outcome uint64) {
	status := uint64(abi.JSONDone)
	if err != nil {
		status, result = abi.JSONError, []byte(err.Error())
	} else if result == nil {
		status = abi.JSONNoMatch
	}
	if in.result = nil; len(result) <= len(out) {
		copy(out, result)
	} else {
		in.result = result
	}
	return status<<32 | uint64(len(result))
}

func getJSON(doc, path []byte) ([]byte, error) {
	if value := findQuickly(doc, path); value != nil {
		return value, nil
	}
	steps, err := prepareJSON(doc, path)
	if err != nil {
		return nil, err
	}
	return steps.Get(doc)
}

func editJSON(doc []byte, operation jsonpath.Operation, path, value []byte, limit int) ([]byte, error) {
	steps, err := prepareJSON(doc, path)
	if err != nil {
		return nil, err
	}
	if operation.NeedsJSON(value) && !message.ValidJSON(value) {
		return nil, jsonpath.ErrBadValue
	}
	return steps.Edit(doc, operation, value, limit)
}

func prepareJSON(doc, path []byte) (jsonpath.Path, error) {
	steps, err := jsonpath.Parse(borrow(path))
	if err == nil && !message.ValidJSON(doc) {
		err = notJSON(doc)
	}
	return steps, err
}

// notJSON names the limit on nesting, if that is what a document has passed.
func notJSON(doc []byte) error {
	var syntax *json.SyntaxError
	if errors.As(json.Unmarshal(doc, new(struct{})), &syntax) && strings.Contains(syntax.Error(), "depth") {
		return fmt.Errorf("%w: it nests more than 10000 deep", jsonpath.ErrNotJSON)
	}
	return jsonpath.ErrNotJSON
}

// findQuickly is the usual case, in which the document need not be checked or
// even read to its end. It returns nil if it cannot give the answer.
func findQuickly(doc, path []byte) []byte {
	// gjson would skip any text before the first bracket.
	content := bytes.TrimLeft(doc, " \t\r\n")
	if len(content) == 0 || content[0] != '{' && content[0] != '[' || !isPlainPath(path) {
		return nil
	}
	found := gjson.Get(borrow(content), borrow(path))
	end := found.Index + len(found.Raw)
	// A value at the very end may be what is left of a longer one.
	if found.Index == 0 || end >= len(content) || !message.ValidJSON(content[found.Index:end]) {
		return nil
	}
	return content[found.Index:end]
}

// isPlainPath reports whether a path is short, and means to gjson what it means
// to jsonpath. gjson's own operators must never run: they have no bound.
func isPlainPath(path []byte) bool {
	const longest, longestIndex = 64, 9
	stepSize, numeric := 0, true
	for _, c := range path {
		switch {
		case c == '.' && stepSize > 0:
			stepSize, numeric = 0, true
			continue
		case c >= '0' && c <= '9':
		case c|0x20 >= 'a' && c|0x20 <= 'z', c == '_', c == '-':
			numeric = false
		default:
			return false
		}
		if stepSize++; numeric && stepSize > longestIndex || len(path) > longest {
			return false
		}
	}
	return stepSize > 0
}

// borrow reads bytes as a string, which must not outlive the host call.
func borrow(text []byte) string { return unsafe.String(unsafe.SliceData(text), len(text)) }
