//go:build !wasm

package sdk

// This file stands in for the router under "go test".

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"sync"

	"github.com/wasmrouter/wasmrouter/wasm/sdk/jsonpath"
)

// readBody has nothing to read: a test's message has its body from the start.
func readBody([]byte) {}

func declareUnits() {}

func log(_ Level, text string) { fmt.Fprintln(os.Stderr, text) }

var (
	countersLock sync.Mutex
	counters     = map[string]uint64{}
)

func count(name string, amount uint32) {
	countersLock.Lock()
	defer countersLock.Unlock()
	counters[name] += uint64(amount)
}

// Counted is the sum of what [Count] was given for a name. It exists only in tests.
func Counted(name string) uint64 {
	countersLock.Lock()
	defer countersLock.Unlock()
	return counters[name]
}

func prepare(doc document, path string) (jsonpath.Path, error) {
	steps, err := jsonpath.Parse(path)
	if err == nil && !json.Valid(doc.text) {
		err = jsonpath.ErrNotJSON
	}
	return steps, err
}

func getJSON(doc document, path string) (JSON, error) {
	steps, err := prepare(doc, path)
	if err != nil {
		return "", err
	}
	value, err := steps.Get(doc.text)
	return JSON(value), err
}

func editJSON(doc document, operation jsonpath.Operation, path string, value JSON) ([]byte, error) {
	steps, err := prepare(doc, path)
	if err != nil {
		return nil, err
	}
	if operation.NeedsJSON([]byte(value)) && !json.Valid([]byte(value)) {
		return nil, jsonpath.ErrBadValue
	}
	return steps.Edit(doc.text, operation, []byte(value), math.MaxInt)
}
