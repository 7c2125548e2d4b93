package wasm_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/wasmrouter/wasmrouter/filters"
	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/wasm"
)

// order is 1 KiB of JSON whose ID comes last, which is the slowest place for it.
func order(action string) *message.Message {
	var items []string
	for i := range 14 {
		items = append(items, fmt.Sprintf(`{"sku":"SKU-%04d","name":"Widget, large","qty":%d,"price":19.99}`, i, i%9+1))
	}
	body := `{"customer":{"name":"Ada Lovelace","ssn":"078-05-1120"},"items":[` + strings.Join(items, ",") +
		`],"order":{"region":"EU","id":"ord-2027-00000042"}}`
	return &message.Message{
		ID: "ID:broker-1:1:1:42", Type: action, GroupID: "c42", Timestamp: 1, Kind: message.Text, Body: []byte(body),
		Properties: message.Properties{{Name: "region", Value: message.StringValue("EU")}, {Name: "qty", Value: message.LongValue(3)}},
	}
}

func loadBuiltin(b *testing.B, name, config string) *wasm.Filter {
	module, _ := filters.Builtin(name)
	return load(b, wasm.Spec{Module: module, Config: []byte(config)})
}

func measure(b *testing.B, filter *wasm.Filter, m *message.Message, fails bool) {
	b.ReportAllocs()
	out := make([]*message.Message, 0, 1)
	for b.Loop() {
		if _, err := filter.Apply(m, out); (err != nil) != fails {
			b.Fatalf("got error %v", err)
		}
	}
}

func measureProbes(b *testing.B, action string, fails bool) { measureProbesOn(b, order(action), fails) }

func measureProbesOn(b *testing.B, m *message.Message, fails bool) {
	for _, language := range slices.Sorted(maps.Keys(probes)) {
		b.Run(language, func(b *testing.B) { measure(b, load(b, wasm.Spec{Module: probes[language](b)}), m, fails) })
	}
}

func BenchmarkPassThrough(b *testing.B) { measureProbes(b, "", false) }

func BenchmarkJSONID(b *testing.B) {
	b.Run("go", func(b *testing.B) { measure(b, loadBuiltin(b, "jsonid", `{"path":"order.id"}`), order(""), false) })
	b.Run("rust", func(b *testing.B) { measure(b, load(b, wasm.Spec{Module: rustModule(b)}), order("json id"), false) })
}

func BenchmarkJSONSelect(b *testing.B) {
	measure(b, loadBuiltin(b, "jsonselect", `{"path":"order.region","equals":"EU"}`), order(""), false)
}

func BenchmarkRedact(b *testing.B) {
	measure(b, loadBuiltin(b, "redact", `{"paths":["customer.ssn"]}`), order(""), false)
}

// BenchmarkLoop hashes the body byte by byte, which shows the cost of fuel at its worst.
func BenchmarkLoop(b *testing.B) { measureProbes(b, "hash", false) }

// BenchmarkPanic includes starting the instance that takes the place of the last.
func BenchmarkPanic(b *testing.B) { measureProbes(b, "panic", true) }

// BenchmarkProperties passes a message on, and then reads and sets each of its properties.
func BenchmarkProperties(b *testing.B) {
	for _, count := range []int{2, 200, 2000} {
		for _, action := range []string{"", "same"} {
			m := order(action)
			for n := len(m.Properties); n < count; n++ {
				m.Properties.Set(fmt.Sprint("property", n), message.LongValue(int64(n)))
			}
			b.Run(fmt.Sprint(cmp.Or(action, "pass"), "/", count), func(b *testing.B) { measureProbesOn(b, m, false) })
		}
	}
}

// BenchmarkSplit gives each part a property of its own.
func BenchmarkSplit(b *testing.B) {
	for _, parts := range []int{10, 1000, 90_000} {
		m := order("split")
		m.Body = []byte(strings.Repeat("word ", parts))
		b.Run(fmt.Sprint(parts), func(b *testing.B) { measureProbesOn(b, m, false) })
	}
}

// BenchmarkBody copies the body into the filter and a new one out.
func BenchmarkBody(b *testing.B) {
	for _, size := range []int{100, 64 << 10, 16 << 20} {
		m := order("upper")
		m.Body = []byte(strings.Repeat("x", size))
		b.Run(fmt.Sprint(size, "B"), func(b *testing.B) { measureProbesOn(b, m, false) })
	}
}
