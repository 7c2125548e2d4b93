package wasm_test

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/wasm"
	"github.com/wasmrouter/wasmrouter/wasm/asm"
)

func withSection(id byte, content string) []byte {
	return asm.Guest{Sections: map[byte]string{id: content}}.Assemble()
}

func repeated(count int, item string) string { return asm.Number(count) + strings.Repeat(item, count) }

var badModules = map[string]struct {
	module []byte
	cause  string
}{
	"empty":          {nil, "does not start like a WebAssembly"},
	"cut_short":      {asm.Guest{}.Assemble()[:40], "cut short"},
	"ill_typed":      {asm.Guest{Filter: asm.Const32(0)}.Assemble(), "cannot use i32"},
	"no_exports":     {withSection(7, asm.Vector()), "does not export router_v1_filter"},
	"a_program":      {withSection(7, asm.Vector(asm.Sized("_start")+"\x00\x00")), "-buildmode=c-shared"},
	"wrong_export":   {withSection(7, asm.Vector(asm.Sized("router_v1_filter")+"\x00\x00")), "must be (i32) -> (i64)"},
	"unknown_import": {asm.Guest{Imports: []string{asm.Importing("env", "system", 0)}}.Assemble(), `imports "system" from "env"`},
	"wrong_import":   {asm.Guest{Imports: []string{asm.Importing("router_v1", "log", 0)}}.Assemble(), "signature mismatch"},
	"meter_import":   {asm.Guest{Imports: []string{asm.Importing("router_meter", "refuel", 0)}}.Assemble(), "does not provide"},
	"meter_global":   {asm.Guest{Filter: asm.Const32(1) + "\x24\x00"}.Assemble(), "global 0 is out of range"},
	"meter_local":    {asm.Guest{Filter: asm.Const32(1) + "\x21\x01"}.Assemble(), "local 1 is out of range"},
	"tail_call":      {asm.Guest{Filter: "\x12\x02"}.Assemble(), "instruction 0x12 is not supported: build it without tail calls"},
	"atomics":        {asm.Guest{Filter: "\xfe\x03\x00"}.Assemble(), "instruction 0xfe is not supported"},
	"table_grow":     {asm.Guest{Filter: "\xfc\x0f\x00"}.Assemble(), "instruction 0xfc 15 is not supported"},
	"exceptions":     {withSection(13, asm.Vector()), "section 13 is not supported"},
	"shared_memory":  {withSection(5, asm.Vector("\x03\x01\x01")), "shared"},
	"huge_table":     {withSection(4, asm.Vector("\x70\x00"+asm.Number(1<<27))), "tables have more than"},
	"relaxed_simd":   {asm.Guest{Filter: "\xfd\x80\x02"}.Assemble(), "without relaxed SIMD"},
	"deep_blocks":    {asm.Guest{Filter: strings.Repeat("\x02\x40", 50_000) + strings.Repeat(asm.End, 50_000)}.Assemble(), "too long to compile"},
	"deep_loops":     {withSection(10, asm.Vector(asm.Sized(asm.Vector(asm.Number(500)+asm.I32)+strings.Repeat(asm.Loop, 500)+strings.Repeat(asm.End, 501)))), "too long to compile"},
	"slow_in_all":    {asm.Guest{Helpers: slices.Repeat([]string{strings.Repeat(asm.Loop+asm.End, 8000)}, 7)}.Assemble(), "section: it would take too long"},
	"huge_count":     {withSection(11, asm.Number(1<<31)), "cut short"},
	"many_tables":    {withSection(4, repeated(100_001, "\x70\x00\x00")), "table section: it has more than 100000 items"},
	"many_globals":   {withSection(6, repeated(100_001, asm.I32+"\x00"+asm.Const32(0)+asm.End)), "global section: it has more than 100000 items"},
	"many_segments":  {withSection(11, repeated(100_001, "\x01\x00")), "data section: it has more than 100000 items"},
	"many_functions": {withSection(3, repeated(500_001, "\x00")), "more than 500000 items"},
	"many_elements":  {withSection(9, repeated(2, "\x01\x00"+repeated(600_000, "\x00"))), "segments have more than 1048576 entries"},
	"wide_types":     {withSection(1, repeated(300, "\x60"+repeated(1000, asm.I32)+asm.Vector())), "types have more than"},
	"many_divisions": {asm.Guest{Filter: asm.Const32(1) + strings.Repeat(asm.Const32(1)+"\x6d", 100_001) + asm.Drop}.Assemble(), "100000 instructions that may trap"},
	"huge_locals":    {withSection(10, asm.Vector(asm.Sized(asm.Vector(asm.Number(1<<31)+asm.I64)+asm.End))), "too many locals"},
}

func TestBadModuleIsRefused(t *testing.T) {
	for name, bad := range badModules {
		t.Run(name, func(t *testing.T) { wantLoadError(t, wasm.Spec{Module: bad.module}, bad.cause) })
	}
	wantLoadError(t, wasm.Spec{Module: make([]byte, 128<<20+1)}, "larger than 128 MiB")
	large := asm.Guest{Helpers: slices.Repeat([]string{strings.Repeat(asm.Call(3), 100_000)}, 41)}
	wantLoadError(t, wasm.Spec{Module: large.Assemble()}, "section: it would take too long")
}

func TestBadSpecIsRefused(t *testing.T) {
	module := probeModule(t)
	wantLoadError(t, wasm.Spec{Module: module, Config: []byte(`[]`)}, "must be a JSON object")
	wantLoadError(t, wasm.Spec{Module: module, Config: []byte(`{"at_start":1}`)}, `"at_start" has a JSON number where a string belongs`)
	wantLoadError(t, wasm.Spec{Module: module, Limits: wasm.Limits{Parts: -1}}, "negative")
}

func TestOverlappingDataKeepsItsOrder(t *testing.T) {
	reply := emitting(record(1, "old"))
	segment := func(address int32, content string) string {
		return "\x00" + asm.Const32(address) + asm.End + asm.Sized(content)
	}
	module := asm.Guest{Filter: asm.Const64(9000<<32 | int64(len(reply))), Sections: map[byte]string{
		11: asm.Vector(segment(9006, "xx"), segment(9000, string(reply)), segment(9005, "n")),
	}}
	wantEqual(t, applyOne(t, load(t, wasm.Spec{Module: module.Assemble()}), &message.Message{}).ID, "nld")
}

func TestCancelledLoadStops(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err := host.Load(ctx, wasm.Spec{Module: asm.Guest{Start: asm.Loop + asm.Again + asm.End}.Assemble(), Limits: wasm.Limits{StartTimeout: time.Hour}})
	if !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("got error %v", err)
	}
}

func TestFilterOutlivesItsContextAndItsTwin(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	own := wasm.NewHost(ctx, wasm.HostOptions{})
	spec := wasm.Spec{Module: asm.Guest{}.Assemble()}
	first, firstErr := own.Load(ctx, spec)
	second, secondErr := own.Load(ctx, spec)
	wantEqual(t, errors.Join(firstErr, secondErr), nil)
	cancel()
	first.Close()
	applyOne(t, second, &message.Message{})

	own.Close()
	_, applyErr := second.Apply(&message.Message{}, nil)
	_, loadErr := own.Load(t.Context(), spec)
	if !errors.Is(applyErr, wasm.ErrClosed) || !errors.Is(loadErr, wasm.ErrClosed) {
		t.Fatalf("a closed host gives errors %v and %v", applyErr, loadErr)
	}
}

func TestCache(t *testing.T) {
	warns := func(dir string) bool {
		var logged strings.Builder
		own := wasm.NewHost(t.Context(), wasm.HostOptions{CacheDir: dir, Logger: slog.New(slog.NewTextHandler(&logged, nil))})
		defer own.Close()
		filter, err := own.Load(t.Context(), wasm.Spec{Module: asm.Guest{}.Assemble()})
		wantEqual(t, err, nil)
		applyOne(t, filter, &message.Message{})
		return strings.Contains(logged.String(), "unusable")
	}
	dir := t.TempDir()
	if cold, warm := warns(dir), warns(dir); cold || warm {
		t.Error("a good cache is called unusable")
	}
	entries, _ := filepath.Glob(filepath.Join(dir, "*", "*", "*"))
	wantEqual(t, len(entries), 1)
	wantEqual(t, os.WriteFile(entries[0], []byte("damaged"), 0o600), nil)
	if !warns(dir) || !warns(entries[0]) {
		t.Error("no warning of a damaged cache, or of a file in its place")
	}
}

func TestCacheDropsWhatWasUsedLongestAgo(t *testing.T) {
	dir := t.TempDir()
	loadOnce := func(module asm.Guest) {
		own := wasm.NewHost(t.Context(), wasm.HostOptions{CacheDir: dir})
		defer own.Close()
		_, err := own.Load(t.Context(), wasm.Spec{Module: module.Assemble()})
		wantEqual(t, err, nil)
	}
	age := func(entry string, days int) {
		then := time.Now().AddDate(0, 0, -days)
		wantEqual(t, os.Chtimes(entry, then, then), nil)
	}
	loadOnce(echo)
	kept, _ := filepath.Glob(filepath.Join(dir, "*"))
	age(kept[0], 9)
	loadOnce(echo)
	var large []string
	for days, name := range []string{strings.Repeat("a", 64), strings.Repeat("b", 64), strings.Repeat("c", 64), "not-an-entry"} {
		entry := filepath.Join(dir, name)
		code := filepath.Join(entry, "code")
		wantEqual(t, errors.Join(os.Mkdir(entry, 0o700), os.WriteFile(code, nil, 0o600), os.Truncate(code, 100<<20)), nil)
		age(entry, days+1)
		large = append(large, entry)
	}
	loadOnce(asm.Guest{})
	for _, entry := range append(kept, large...) {
		if _, err := os.Stat(entry); (err != nil) != (entry == large[2]) {
			t.Errorf("%s: got error %v", entry, err)
		}
	}
}

// FuzzModule holds that any bytes are refused or run to an end: no crash, no hang.
func FuzzModule(f *testing.F) {
	f.Add(echo.Assemble())
	for _, hostile := range hostileGuests {
		f.Add(hostile.Assemble())
	}
	for _, bad := range badModules {
		if len(bad.module) < 10_000 { // or the fuzzer crawls
			f.Add(bad.module)
		}
	}
	limits := wasm.Limits{Timeout: time.Millisecond, StartTimeout: time.Millisecond, Memory: 32 << 20}
	f.Fuzz(func(t *testing.T, module []byte) {
		filter, err := host.Load(t.Context(), wasm.Spec{Module: module, Limits: limits})
		if err == nil {
			_, err = filter.Apply(fullMessage(""), nil)
			filter.Close()
		}
		if err != nil && strings.Contains(err.Error(), "runtime error") {
			t.Fatalf("the host panicked: %v", err)
		}
	})
}
