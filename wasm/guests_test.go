package wasm_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/wasm"
	"github.com/wasmrouter/wasmrouter/wasm/rusttest"
)

// logs collects what the shared host logs.
var logs logBuffer

type logBuffer struct {
	lock sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(text []byte) (int, error) {
	b.lock.Lock()
	defer b.lock.Unlock()
	return b.text.Write(text)
}

// about returns the entries that name the test's filter.
func (b *logBuffer) about(t testing.TB) (entries []string) {
	b.lock.Lock()
	defer b.lock.Unlock()
	for line := range strings.Lines(b.text.String()) {
		if strings.Contains(line, "filter="+t.Name()+" ") {
			entries = append(entries, line)
		}
	}
	return entries
}

func (b *logBuffer) reset() {
	b.lock.Lock()
	defer b.lock.Unlock()
	b.text.Reset()
}

var host = wasm.NewHost(context.Background(), wasm.HostOptions{Logger: slog.New(slog.NewTextHandler(&logs, nil))})

// sharedGuest builds a guest once, and leaves one filter open so that the host
// compiles it only once.
func sharedGuest(build func(scratch string) ([]byte, error)) func() ([]byte, error) {
	return sync.OnceValues(func() ([]byte, error) {
		dir, err := os.MkdirTemp("", "probe")
		if err != nil {
			return nil, err
		}
		defer os.RemoveAll(dir)
		module, err := build(dir)
		if err == nil {
			_, err = host.Load(context.Background(), wasm.Spec{Module: module})
		}
		return module, err
	})
}

var goProbe = sharedGuest(func(string) ([]byte, error) { return wasm.Build(context.Background(), "testdata/probe") })

func probeModule(t testing.TB) []byte {
	t.Helper()
	module, err := goProbe()
	if err != nil {
		t.Fatal(err)
	}
	return module
}

// rustProject writes a guest from testdata/rust into dir, as a user's filter.
func rustProject(dir, name string) error {
	source, err := os.ReadFile(filepath.Join("testdata", "rust", name+".rs"))
	if err != nil {
		return err
	}
	if err := wasm.NewProject(dir, "rust"); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "src", "lib.rs"), source, 0o666)
}

var rustProbe = sharedGuest(func(dir string) ([]byte, error) {
	if err := rustProject(dir, "probe"); err != nil {
		return nil, err
	}
	return wasm.Build(context.Background(), dir)
})

func rustModule(t testing.TB) []byte {
	t.Helper()
	rusttest.Require(t)
	module, err := rustProbe()
	if err != nil {
		t.Fatal(err)
	}
	return module
}

// probes has the guest of each SDK.
var probes = map[string]func(testing.TB) []byte{"go": probeModule, "rust": rustModule}

func load(t testing.TB, spec wasm.Spec) *wasm.Filter {
	t.Helper()
	spec.Name = t.Name()
	filter, err := host.Load(t.Context(), spec)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(filter.Close)
	return filter
}

func loadProbe(t testing.TB, limits wasm.Limits) *wasm.Filter {
	t.Helper()
	return load(t, wasm.Spec{Module: probeModule(t), Limits: limits})
}

// applyOne expects the filter to make exactly one message.
func applyOne(t testing.TB, filter *wasm.Filter, m *message.Message) *message.Message {
	t.Helper()
	out, err := filter.Apply(m, nil)
	if err != nil || len(out) != 1 {
		t.Fatalf("got %d messages and error %v, want one message", len(out), err)
	}
	return out[0]
}

// wantError checks that an error names the test's filter and the cause.
func wantError(t testing.TB, err error, cause string) {
	t.Helper()
	if err == nil || !strings.HasPrefix(err.Error(), fmt.Sprintf("filter %q: ", t.Name())) || !strings.Contains(err.Error(), cause) {
		t.Fatalf("got error %v, want one that names the filter and says %q", err, cause)
	}
}

func wantLoadError(t *testing.T, spec wasm.Spec, cause string) {
	t.Helper()
	spec.Name = t.Name()
	_, err := host.Load(t.Context(), spec)
	wantError(t, err, cause)
}

// wantFailure checks that a message fails, and that nothing is appended for it.
func wantFailure(t *testing.T, filter *wasm.Filter, m *message.Message, cause string) {
	t.Helper()
	out, err := filter.Apply(m, []*message.Message{nil})
	wantError(t, err, cause)
	if len(out) != 1 {
		t.Fatalf("a failed call left %d messages, want the 1 that was there", len(out))
	}
}
