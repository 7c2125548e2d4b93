package wasm

import (
	"fmt"
	"math"
	"runtime"
	"sync"
	"time"

	"github.com/wasmrouter/wasmrouter/message"
)

// Filter is a module with its config and limits. It is safe for concurrent use.
//
// It has one place for each core. Every place is at all times an instance in
// idle, a blank memory in vacant, or held by one call. Instances are started
// only when all that exist are busy, and retired when they have gone unused.
type Filter struct {
	name   string
	host   *Host
	module *module
	config []byte
	limits Limits
	report *reporter

	idle   chan *instance
	vacant chan *memory
	// sweeper is running whenever a place holds any memory.
	sweeper *time.Timer

	closing   chan struct{}
	interrupt func() // closes closing, once
	closeOnce sync.Once
}

func newFilter(host *Host, code *module, spec Spec, config []byte) *Filter {
	places := runtime.GOMAXPROCS(0)
	f := &Filter{
		name: spec.Name, host: host, module: code, config: config, limits: spec.Limits,
		report: newReporter(host.options.Logger.With("filter", spec.Name)),
		idle:   make(chan *instance, places), vacant: make(chan *memory, places), closing: make(chan struct{}),
	}
	f.interrupt = sync.OnceFunc(func() { close(f.closing) })
	for range places {
		f.vacant <- new(memory)
	}
	f.sweeper = time.AfterFunc(math.MaxInt64, f.sweep)
	return f
}

// Name is the name in the filter's [Spec].
func (f *Filter) Name() string { return f.name }

// NamesUnits reports whether the module is able to set a message's unit.
func (f *Filter) NamesUnits() bool { return f.module.namesUnits }

// Counters returns what the filter has counted so far, by name.
func (f *Filter) Counters() map[string]uint64 { return f.report.snapshot() }

// Apply runs the filter on m, and appends what it makes of it: nothing, one
// message or several. On an error it appends nothing.
//
// It never changes m. It appends m itself if the filter changed nothing, and
// otherwise copies that share with m whatever is unchanged, the body included.
func (f *Filter) Apply(m *message.Message, out []*message.Message) ([]*message.Message, error) {
	guest, err := f.acquire()
	if err == nil {
		var results []*message.Message
		results, err = guest.filter(m, out)
		f.release(guest)
		if err == nil {
			return results, nil
		}
	}
	return out, fmt.Errorf("filter %q: %w", f.name, err)
}

func (f *Filter) acquire() (*instance, error) {
	select {
	case guest := <-f.idle:
		return guest, nil
	default:
	}
	select {
	case guest := <-f.idle:
		return guest, nil
	case <-f.closing:
		return nil, ErrClosed
	case blank := <-f.vacant:
		guest := newInstance(f, blank)
		err := guest.start()
		if f.sweeper.Reset(guest.idleLimit()); err != nil {
			f.vacant <- guest.close()
			return nil, fmt.Errorf("%w: %w", ErrCannotStart, err)
		}
		return guest, nil
	}
}

func (f *Filter) release(guest *instance) {
	if guest.reusable() {
		f.idle <- guest
		return
	}
	f.vacant <- guest.close()
}

// Close stops the calls that are running, which fail with [ErrClosed], waits for
// them, and frees the filter. It may be called more than once.
func (f *Filter) Close() {
	f.closeOnce.Do(func() {
		f.interrupt()
		for range cap(f.idle) {
			select {
			case guest := <-f.idle:
				guest.close().release()
			case blank := <-f.vacant:
				blank.release()
			}
		}
		f.sweeper.Stop()
		f.host.forget(f)
	})
}
