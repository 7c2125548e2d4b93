package wasm

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"unicode"

	"golang.org/x/time/rate"
)

const (
	maxLogEntry   = 2 << 10
	logsPerSecond = 10
	logBurst      = 100
	maxReason     = 512
	maxCounters   = 64
)

var counterName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]{0,63}$`)

// reporter takes the log entries and counts of all a filter's instances, within bounds.
type reporter struct {
	logger  *slog.Logger
	limiter *rate.Limiter
	leftOut atomic.Uint64

	lock     sync.Mutex
	counters map[string]*uint64
}

func newReporter(logger *slog.Logger) *reporter {
	return &reporter{logger: logger, limiter: rate.NewLimiter(logsPerSecond, logBurst), counters: map[string]*uint64{}}
}

// log makes the guest's text an attribute, which handlers quote, so that it
// cannot pass for an entry of the router's.
func (r *reporter) log(level slog.Level, event string, text []byte) {
	ctx := context.Background()
	if !r.logger.Enabled(ctx, level) {
		return
	}
	if !r.limiter.Allow() {
		r.leftOut.Add(1)
		return
	}
	attributes := []slog.Attr{slog.String("text", string(text[:min(len(text), maxLogEntry)]))}
	if leftOut := r.leftOut.Swap(0); leftOut > 0 {
		attributes = append(attributes, slog.Uint64("entries_left_out", leftOut))
	}
	r.logger.LogAttrs(ctx, level, event, attributes...)
}

func (r *reporter) count(name []byte, amount uint32) {
	if !r.add(name, amount) {
		r.log(slog.LevelWarn, "counter ignored: a filter has up to 64, each named by up to 64 letters, digits and underscores", name)
	}
}

func (r *reporter) add(name []byte, amount uint32) bool {
	if len(name) > maxLogEntry { // or hashing it would be work without a bound
		return false
	}
	r.lock.Lock()
	defer r.lock.Unlock()
	counter := r.counters[string(name)]
	if counter == nil {
		if len(r.counters) == maxCounters || !counterName.Match(name) {
			return false
		}
		counter = new(uint64)
		r.counters[string(name)] = counter
	}
	*counter += uint64(amount)
	return true
}

func (r *reporter) snapshot() map[string]uint64 {
	r.lock.Lock()
	defer r.lock.Unlock()
	counts := make(map[string]uint64, len(r.counters))
	for name, counter := range r.counters {
		counts[name] = *counter
	}
	return counts
}

// guestError makes one short, printable line of a reason that a guest gave.
func guestError(reason []byte) error {
	line := strings.TrimSpace(strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, string(reason[:min(len(reason), maxReason)])))
	if line == "" {
		return errors.New("failed, and gave no reason")
	}
	return errors.New(line)
}

// console is the start of what a guest printed during one call, and apart from
// that, what it printed from the start of a crash report.
type console struct {
	printed, crash []byte
}

// crashOpenings are how a runtime starts a write when it is about to die.
var crashOpenings = [][]byte{[]byte("panic: "), []byte("fatal error: ")}

func (c *console) write(text []byte) {
	into := &c.printed
	if c.crash != nil {
		into = &c.crash
	}
	for _, opening := range crashOpenings {
		if bytes.HasPrefix(text, opening) {
			into = &c.crash
		}
	}
	*into = append(*into, text[:min(len(text), maxLogEntry-len(*into))]...)
}

// lastWords is the first line of a crash report, or nil.
func (c *console) lastWords() []byte {
	line, _, _ := bytes.Cut(c.crash, []byte("\n"))
	return line
}

func (c *console) flush(to *reporter) {
	if len(c.printed) > 0 {
		to.log(slog.LevelInfo, "filter printed", bytes.TrimSpace(c.printed))
		c.printed = c.printed[:0]
	}
	if c.crash != nil {
		to.log(slog.LevelWarn, "filter printed", bytes.TrimSpace(c.crash))
		c.crash = nil
	}
}
