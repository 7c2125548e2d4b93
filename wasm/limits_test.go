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
	guest
	cause string
}{
	"loop":                 {guest{filter: loop + again + end}, "(timeout)"},
	"loop_with_parameters": {guest{filter: const32(1) + const32(2) + "\x03" + number(typeTwoToOne) + again + end + drop}, "(timeout)"},
	"call_tree":            {callTree(), "(timeout)"},
	"bulk_fill":            {guest{pages: 256, filter: loop + const32(0) + const32(1) + const32(16<<20) + memoryFill + again + end}, "(timeout)"},
	"table_fill": {guest{
		filter:   loop + const32(0) + "\xd0\x70" + const32(1<<20) + "\xfc\x11\x00" + again + end,
		sections: map[byte]string{4: vector("\x70\x00" + number(1<<20))},
	}, "(timeout)"},
	"random": {guest{
		imports: []string{importing("wasi_snapshot_preview1", "random_get", typeTwoToOne)},
		pages:   256, filter: loop + const32(0) + const32(16<<20) + call(0) + drop + again + end,
	}, "(timeout)"},
	"grow":      {guest{filter: loop + const32(1) + memoryGrow + drop + again + end}, "(timeout)"},
	"recursion": {guest{filter: call(3), helpers: []string{call(3)}}, "stack overflow"},
	"indirect_recursion": {guest{
		filter: call(3), helpers: []string{const32(0) + "\x11\x00\x00"},
		sections: map[byte]string{4: vector("\x70\x00\x01"), 9: vector("\x00" + const32(0) + end + vector(number(3)))},
	}, "stack overflow"},
	"wild_load":     {guest{filter: const32(-8) + "\x29\x00\x00"}, "out of bounds memory access"},
	"reply_outside": {guest{filter: const64(65_000<<32 | 1000)}, "bad pointer"},
	"reply_wraps":   {guest{filter: const64(-1)}, "bad pointer"},
	"reply_empty":   {guest{filter: const64(8 << 32)}, "bad reply"},
	"log_outside": {guest{
		imports: []string{importing("router_v1", "log", typeThreeToNone)},
		filter:  const32(0) + const32(-4) + const32(8) + call(0),
	}, "bad pointer"},
}

func TestHostileGuestIsStopped(t *testing.T) {
	for name, hostile := range hostileGuests {
		t.Run(name, func(t *testing.T) {
			filter := load(t, wasm.Spec{Module: hostile.assemble(), Limits: limitsFor(hostile.cause)})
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
		"start_section":   {guest{helpers: []string{loop + again + end}, sections: map[byte]string{8: number(3)}}.assemble(), "", "(start_timeout)"},
		"start_recursion": {guest{helpers: []string{call(3)}, sections: map[byte]string{8: number(3)}}.assemble(), "", "start function"},
		"large_memory":    {guest{pages: 65536}.assemble(), "", "(max_memory)"},
		"inbox_outside":   {guest{inbox: -1}.assemble(), "", "bad pointer"},
		"odd_reply":       {guest{start: const64(1)}.assemble(), "", "bad reply"},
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
	filter := load(t, wasm.Spec{Limits: wasm.Limits{Timeout: time.Hour}, Module: guest{
		imports: []string{importing("router_v1", "count", typeThreeToNone)},
		inbox:   8, filter: const32(0) + const32(1) + const32(1) + call(0) + loop + again + end,
		sections: map[byte]string{11: vector("\x00" + const32(0) + end + sized("n"))},
	}.assemble()})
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
