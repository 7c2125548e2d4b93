package main

// This file has the types of CloudEvents attributes, and their JSON.

import (
	"encoding/base64"
	"fmt"
	"math"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/wasmrouter/wasmrouter/filters/examples/internal/body"
	"github.com/wasmrouter/wasmrouter/wasm/sdk"
)

func isInteger(number int64) bool { return number >= math.MinInt32 && number <= math.MaxInt32 }

// isString leaves out control characters and Unicode's noncharacters.
func isString(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool {
		return unicode.IsControl(r) || r >= 0xFDD0 && r <= 0xFDEF || r&0xFFFE == 0xFFFE
	})
}

func notString(name string) error {
	return fmt.Errorf("the event's %q has a control character, or another that CloudEvents forbids", name)
}

func appendKey(event []byte, name string) []byte {
	return append(append(append(event, ',', '"'), name...), '"', ':')
}

func appendMember(event []byte, name, text string) []byte {
	return body.AppendString(appendKey(event, name), text)
}

// appendProperty goes by a property's type and not its value, so that an
// extension keeps one type. A long, for which CloudEvents has none, is a string.
func appendProperty(event []byte, name string, value sdk.Value) ([]byte, error) {
	text := value.String()
	switch value.Type() {
	case sdk.TypeNull:
		return event, nil
	case sdk.TypeBool, sdk.TypeByte, sdk.TypeShort, sdk.TypeInt, sdk.TypeUByte, sdk.TypeUShort:
		return append(appendKey(event, name), text...), nil
	case sdk.TypeBytes:
		text = base64.StdEncoding.EncodeToString([]byte(text))
	case sdk.TypeUUID:
		text = fmt.Sprintf("%x-%x-%x-%x-%x", text[:4], text[4:6], text[6:8], text[8:10], text[10:])
	case sdk.TypeTimestamp:
		milliseconds, _ := value.Int()
		text = time.UnixMilli(milliseconds).UTC().Format(time.RFC3339Nano)
	case sdk.TypeList, sdk.TypeArray, sdk.TypeMap:
		return nil, fmt.Errorf("the property for %q is a list or a map, which an attribute cannot be", name)
	}
	if !isString(text) {
		return nil, notString(name)
	}
	return appendMember(event, name, text), nil
}
