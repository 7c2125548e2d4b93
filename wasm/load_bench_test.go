package wasm_test

import (
	"fmt"
	"testing"

	"github.com/wasmrouter/wasmrouter/filters"
	"github.com/wasmrouter/wasmrouter/wasm"
)

// BenchmarkLoad starts a host whose filters all use one built-in module.
func BenchmarkLoad(b *testing.B) {
	load := func(b *testing.B, cache string, count int) {
		host := wasm.NewHost(b.Context(), wasm.HostOptions{CacheDir: cache})
		defer host.Close()
		for range count {
			module, _ := filters.Builtin("jsonid")
			if _, err := host.Load(b.Context(), wasm.Spec{Module: module, Config: []byte(`{"path":"order.id"}`)}); err != nil {
				b.Fatal(err)
			}
		}
	}
	b.Run("first", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			load(b, b.TempDir(), 1)
		}
	})
	for _, count := range []int{1, 500} {
		b.Run(fmt.Sprint("cached/", count), func(b *testing.B) {
			cache := b.TempDir()
			load(b, cache, 1)
			b.ReportAllocs()
			for b.Loop() {
				load(b, cache, count)
			}
		})
	}
}
