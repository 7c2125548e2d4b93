package wasm_test

import (
	"bytes"
	"errors"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/wasm"
	"github.com/wasmrouter/wasmrouter/wasm/asm"
)

// A guest that is meant to run out of time gets little. Any other gets the
// default, so that it fails for its own reason.
func limitsFor(cause string) wasm.Limits {
	limits := wasm.Limits{Memory: 32 << 20, Output: 1 << 20, Parts: 10}
	if strings.Contains(cause, "timeout") {
		limits.Timeout, limits.StartTimeout = 30*time.Millisecond, 300*time.Millisecond
	}
	return limits
}

func testRunawayIsStopped(t *testing.T, probe []byte) {
	applyOne(t, load(t, wasm.Spec{Module: probe}), &message.Message{Type: "nest"})
	wantStopped(t, probe, map[string]string{
		"spin":      "took more than 30ms (timeout)",
		"scan":      "(timeout)",
		"log flood": "(timeout)",
		"hoard":     "more than 32 MiB of memory (max_memory)",
		"recurse":   "stack overflow",
		"inflate":   "more than 1 MiB of output (max_output)",
		"split":     "more than 10 parts (max_parts)",
		"panic":     "panic: out of cheese",
	})
}

func testStartIsLimited(t *testing.T, probe []byte) {
	for action, cause := range map[string]string{
		"spin":    "took more than 300ms (start_timeout)",
		"hoard":   "(max_memory)",
		"recurse": "stack overflow",
		"panic":   "panic: out of cheese",
	} {
		wantLoadError(t, wasm.Spec{Module: probe, Config: []byte(`{"at_start":"` + action + `"}`), Limits: limitsFor(cause)}, cause)
	}
}

func TestGoRuntimeIsStopped(t *testing.T) {
	wantStopped(t, probeModule(t), map[string]string{
		"sleep":       "(timeout)",
		"doze":        "(timeout)",
		"noisy panic": "panic: out of cheese",
		"deadlock":    "deadlock",
		"exit":        "exited with status 3",
	})
}

func TestRustStackInMemoryOverflows(t *testing.T) {
	wantStopped(t, rustModule(t), map[string]string{"large frames": "stack overflow"})
}

// wantStopped checks that each action fails for its cause, and that the next message passes.
func wantStopped(t *testing.T, probe []byte, causes map[string]string) {
	body := []byte("[" + strings.Repeat("0, ", 10_000) + "0]")
	for action, cause := range causes {
		t.Run(strings.ReplaceAll(action, " ", "_"), func(t *testing.T) {
			logs.reset()
			filter := load(t, wasm.Spec{Module: probe, Limits: limitsFor(cause)})
			began := time.Now()
			wantFailure(t, filter, &message.Message{Type: action, Body: body}, cause)
			wantEqual(t, applyOne(t, filter, &message.Message{Type: "calls"}).ID, "1")

			entries := logs.about(t)
			if most := 101 + 10*time.Since(began).Seconds(); float64(len(entries)) > most || len(strings.Join(entries, "")) > len(entries)*4096 {
				t.Errorf("it logged %d entries, or long ones", len(entries))
			}
		})
	}
}

var hostileGuests = map[string]struct {
	asm.Guest
	cause string
}{
	"loop":                 {asm.Guest{Filter: asm.Loop + asm.Again + asm.End}, "(timeout)"},
	"loop_with_parameters": {asm.Guest{Filter: asm.Const32(1) + asm.Const32(2) + "\x03" + asm.Number(asm.TypeTwoToOne) + asm.Again + asm.End + asm.Drop}, "(timeout)"},
	"call_tree":            {asm.CallTree(), "(timeout)"},
	"bulk_fill":            {asm.Guest{Pages: 256, Filter: asm.Loop + asm.Const32(0) + asm.Const32(1) + asm.Const32(16<<20) + asm.MemoryFill + asm.Again + asm.End}, "(timeout)"},
	"table_fill": {asm.Guest{
		Filter:   asm.Loop + asm.Const32(0) + "\xd0\x70" + asm.Const32(1<<20) + "\xfc\x11\x00" + asm.Again + asm.End,
		Sections: map[byte]string{4: asm.Vector("\x70\x00" + asm.Number(1<<20))},
	}, "(timeout)"},
	"random": {asm.Guest{
		Imports: []string{asm.Importing("wasi_snapshot_preview1", "random_get", asm.TypeTwoToOne)},
		Pages:   256, Filter: asm.Loop + asm.Const32(0) + asm.Const32(16<<20) + asm.Call(0) + asm.Drop + asm.Again + asm.End,
	}, "(timeout)"},
	"grow":      {asm.Guest{Filter: asm.Loop + asm.Const32(1) + asm.MemoryGrow + asm.Drop + asm.Again + asm.End}, "(timeout)"},
	"recursion": {asm.Guest{Filter: asm.Call(3), Helpers: []string{asm.Call(3)}}, "stack overflow"},
	"indirect_recursion": {asm.Guest{
		Filter: asm.Call(3), Helpers: []string{asm.Const32(0) + "\x11\x00\x00"},
		Sections: map[byte]string{4: asm.Vector("\x70\x00\x01"), 9: asm.Vector("\x00" + asm.Const32(0) + asm.End + asm.Vector(asm.Number(3)))},
	}, "stack overflow"},
	"wild_load":     {asm.Guest{Filter: asm.Const32(-8) + "\x29\x00\x00"}, "out of bounds memory access"},
	"reply_outside": {asm.Guest{Filter: asm.Const64(65_000<<32 | 1000)}, "bad pointer"},
	"reply_wraps":   {asm.Guest{Filter: asm.Const64(-1)}, "bad pointer"},
	"reply_empty":   {asm.Guest{Filter: asm.Const64(8 << 32)}, "bad reply"},
	"log_outside": {asm.Guest{
		Imports: []string{asm.Importing("router_v1", "log", asm.TypeThreeToNone)},
		Filter:  asm.Const32(0) + asm.Const32(-4) + asm.Const32(8) + asm.Call(0),
	}, "bad pointer"},
}

func TestHostileGuestIsStopped(t *testing.T) {
	for name, hostile := range hostileGuests {
		t.Run(name, func(t *testing.T) {
			filter := load(t, wasm.Spec{Module: hostile.Assemble(), Limits: limitsFor(hostile.cause)})
			for range 2 {
				wantFailure(t, filter, &message.Message{}, hostile.cause)
			}
		})
	}
}

func TestStartIsLimited(t *testing.T) {
	probe := probeModule(t)
	for name, test := range map[string]struct {
		module        []byte
		config, cause string
	}{
		"sleep":           {probe, `{"at_start":"sleep"}`, "(start_timeout)"},
		"start_section":   {asm.Guest{Helpers: []string{asm.Loop + asm.Again + asm.End}, Sections: map[byte]string{8: asm.Number(3)}}.Assemble(), "", "(start_timeout)"},
		"start_recursion": {asm.Guest{Helpers: []string{asm.Call(3)}, Sections: map[byte]string{8: asm.Number(3)}}.Assemble(), "", "start function"},
		"large_memory":    {asm.Guest{Pages: 65536}.Assemble(), "", "(max_memory)"},
		"inbox_outside":   {asm.Guest{Inbox: -1}.Assemble(), "", "bad pointer"},
		"odd_reply":       {asm.Guest{Start: asm.Const64(1)}.Assemble(), "", "bad reply"},
	} {
		t.Run(name, func(t *testing.T) {
			wantLoadError(t, wasm.Spec{Module: test.module, Config: []byte(test.config), Limits: limitsFor(test.cause)}, test.cause)
		})
	}
}

func TestOneLongJSONCallIsTimed(t *testing.T) {
	filter := load(t, wasm.Spec{Module: probeModule(t), Limits: wasm.Limits{Timeout: time.Microsecond}})
	body := []byte("[" + strings.Repeat("0,", 1<<20) + "0]")
	for _, operation := range []string{"get", "delete"} {
		wantFailure(t, filter, &message.Message{Type: "path", ID: operation, CorrelationID: "missing", Body: body}, "(timeout)")
	}
}

// A guest that never left to Go would stop the collector, and the process with it.
func TestSpinningGuestYieldsAndCloses(t *testing.T) {
	filter := load(t, wasm.Spec{Limits: wasm.Limits{Timeout: time.Hour}, Module: asm.Guest{
		Imports: []string{asm.Importing("router_v1", "count", asm.TypeThreeToNone)},
		Inbox:   8, Filter: asm.Const32(0) + asm.Const32(1) + asm.Const32(1) + asm.Call(0) + asm.Loop + asm.Again + asm.End,
		Sections: map[byte]string{11: asm.Vector("\x00" + asm.Const32(0) + asm.End + asm.Sized("n"))},
	}.Assemble()})
	result := make(chan error)
	go func() {
		_, err := filter.Apply(&message.Message{}, nil)
		result <- err
	}()
	for filter.Counters()["n"] == 0 {
		runtime.Gosched()
	}
	runtime.GC()
	filter.Close()
	if err := <-result; !errors.Is(err, wasm.ErrClosed) {
		t.Fatalf("got error %v", err)
	}
}

func TestDefaultsFitRealWork(t *testing.T) {
	filter := loadProbe(t, wasm.Limits{})
	item := `{"name":"Widget","note":"` + strings.Repeat("n", 200) + `","qty":3},`
	doc := []byte("[" + strings.Repeat(item, 4<<20/len(item)) + "{}]")
	if !bytes.Equal(applyOne(t, filter, &message.Message{Type: "decode", Body: doc}).Body, doc) {
		t.Error("the decoded and encoded body differs")
	}
}
