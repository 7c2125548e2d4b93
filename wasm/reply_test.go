package wasm_test

import (
	"bytes"
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/wasm"
	"github.com/wasmrouter/wasmrouter/wasm/asm"
	"github.com/wasmrouter/wasmrouter/wasm/sdk/abi"
)

// echo replies with the message's body, so that a test can write any reply.
var echo = asm.Guest{
	Imports: []string{asm.Importing("router_v1", "read_body", asm.TypeThreeToOne)},
	Filter:  asm.Const64(1<<16<<32) + asm.Const32(0) + asm.Const32(1<<16) + asm.Const32(31<<16) + asm.Call(0) + asm.Extend + "\x84", // i64.or
	Pages:   32,
}

func record(tag abi.Tag, payload string) []byte { return abi.AppendText(nil, tag, payload) }

func emitting(records ...[]byte) []byte {
	return append(slices.Concat(records...), record(abi.Emit, "")...)
}

func property(typ message.Type, number uint64, text string) []byte {
	return abi.AppendValue(nil, abi.Property, "p", uint8(typ), number, text)
}

func kind(kind message.BodyKind) []byte { return abi.AppendNumber(nil, abi.BodyKind, int64(kind)) }

var replyLimits = wasm.Limits{Output: 100_000, Parts: 100}

var badReplies = map[string]struct {
	reply []byte
	cause string
}{
	"no_emit":        {record(abi.ID, "x"), "end in emit"},
	"cut_short":      {record(abi.ID, "xyz")[:6], "whole records"},
	"unknown_tag":    {emitting(record(200, "")), "tag 200"},
	"read_only":      {emitting(abi.AppendNumber(nil, abi.Redeliveries, 1)), "does not belong"},
	"drop_and_emit":  {emitting(record(abi.Drop, "")), "does not belong"},
	"short_number":   {emitting(record(abi.Priority, "1")), "does not belong"},
	"priority":       {emitting(abi.AppendNumber(nil, abi.Priority, 256)), "priority to 256"},
	"header_bytes":   {emitting(record(abi.ID, "\xff")), "not UTF-8"},
	"unit":           {emitting(record(abi.Unit, "u")), "does not import names_units"},
	"no_destination": {emitting(record(abi.Destinations, "")), "no destination"},
	"no_name":        {emitting(abi.AppendNames(nil, abi.Property, "")), "name is empty"},
	"unknown_type":   {emitting(property(99, 0, "")), "no type 99"},
	"wide_byte":      {emitting(property(message.TypeByte, 128, "")), "does not fit a byte"},
	"short_uuid":     {emitting(property(message.TypeUUID, 0, "x")), "uuid cannot be 1 bytes"},
	"deep_list":      {emitting(property(message.TypeList, 0, strings.Repeat("[", 100)+strings.Repeat("]", 100))), "not a valid list"},
	"long_list":      {emitting(property(message.TypeList, 0, "["+strings.Repeat("0,", 10_000)+"0]")), "(max_output)"},
	"binary_text":    {emitting(kind(message.Text), record(abi.Body, "\xff")), "not UTF-8"},
	"broken_map":     {emitting(kind(message.Map), record(abi.Body, "[]")), "not of kind map"},
	"large_body":     {emitting(record(abi.Body, strings.Repeat("x", 100_001))), "(max_output)"},
	"many_parts":     {bytes.Repeat(emitting(), 101), "more than 100 parts (max_parts)"},
	"inherited_body": {bytes.Repeat(emitting(record(abi.ID, strings.Repeat("x", 100))), 99), "(max_output)"},
	"silent_failure": {record(abi.Fail, "\n"), "gave no reason"},
}

func TestBadReplyFailsTheMessage(t *testing.T) {
	for name, bad := range badReplies {
		t.Run(name, func(t *testing.T) {
			wantFailure(t, load(t, wasm.Spec{Module: echo.Assemble(), Limits: replyLimits}), &message.Message{Body: bad.reply}, bad.cause)
		})
	}
}

func TestFloodOfPropertiesIsStopped(t *testing.T) {
	var flood []byte
	for n := range 100_000 {
		flood = abi.AppendValue(flood, abi.Property, strconv.Itoa(n), uint8(message.TypeNull), 0, "")
	}
	for cause, limits := range map[string]wasm.Limits{"(max_output)": replyLimits, "(timeout)": {Timeout: time.Millisecond}} {
		wantFailure(t, load(t, wasm.Spec{Module: echo.Assemble(), Limits: limits}), &message.Message{Body: emitting(flood)}, cause)
	}
}

func TestBodyForAMessageThatHadNone(t *testing.T) {
	got := applyOne(t, load(t, wasm.Spec{Module: echo.Assemble()}), &message.Message{Kind: message.None, Body: emitting(record(abi.Body, "x"))})
	wantEqual(t, got, &message.Message{Body: []byte("x")})
}

func FuzzReply(f *testing.F) {
	for _, bad := range badReplies {
		f.Add(bad.reply[:min(len(bad.reply), 500)])
	}
	f.Add(emitting(emitting(record(abi.ID, "a"), property(message.TypeInt, 1, "")), abi.AppendNames(nil, abi.Property, "int")))
	filter := load(f, wasm.Spec{Module: echo.Assemble(), Limits: replyLimits})
	f.Fuzz(func(t *testing.T, reply []byte) {
		m, want := fullMessage(""), fullMessage("")
		m.Body, want.Body = reply, slices.Clone(reply)
		out, err := filter.Apply(m, nil)
		wantEqual(t, m, want)
		if err != nil && (len(err.Error()) > 2000 || strings.ContainsFunc(err.Error(), unicode.IsControl)) {
			t.Fatalf("the error is not one short line: %q", err)
		}
		for _, part := range out {
			line, err := part.MarshalJSON()
			if err := errors.Join(err, new(message.Message).UnmarshalJSON(line)); err != nil {
				t.Fatalf("%s is not a valid message: %v", line, err)
			}
		}
	})
}
