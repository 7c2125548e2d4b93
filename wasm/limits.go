package wasm

import (
	"cmp"
	"errors"
	"fmt"
	"time"
)

// Limits bound one call of a filter. A limit that is set is flat. One left at
// zero has a default that grows with the message, so that a large message can
// pass while a runaway filter on a small one is stopped early.
type Limits struct {
	// Timeout is the running time for one message: by default 1 s, and 1 s more
	// for each MiB. Time for which the machine kept the filter waiting is left out.
	Timeout time.Duration
	// StartTimeout is the running time for starting one instance: by default 10 s.
	// It does not cover compiling.
	StartTimeout time.Duration
	// Memory is the bytes of one instance: by default 128 MiB and 32 times the
	// message. It is never more than 2 GiB.
	Memory int
	// Output is the bytes that a filter makes of one message: by default 64 MiB
	// and 4 times the message.
	Output int
	// Parts is how many messages a filter makes of one: by default 100,000.
	Parts int
}

const (
	pageSize = 64 << 10
	// mostMemory keeps every address and size within an int32.
	mostMemory = 2<<30 - pageSize
)

func (l Limits) check() error {
	if l.Timeout < 0 || l.StartTimeout < 0 || l.Memory < 0 || l.Output < 0 || l.Parts < 0 {
		return errors.New("a limit is negative")
	}
	return nil
}

// forSize fills in the defaults for a message of that size.
func (l Limits) forSize(size int) Limits {
	scaled := func(set int, base, times int64) int {
		return int(min(cmp.Or(int64(set), base+times*int64(size)), mostMemory))
	}
	return Limits{
		Timeout:      cmp.Or(l.Timeout, time.Duration(1+size>>20)*time.Second),
		StartTimeout: cmp.Or(l.StartTimeout, 10*time.Second),
		Memory:       scaled(l.Memory, 128<<20, 32),
		Output:       scaled(l.Output, 64<<20, 4),
		Parts:        cmp.Or(l.Parts, 100_000),
	}
}

func (l Limits) memoryError() error {
	return fmt.Errorf("needs more than %s of memory (max_memory)", spellSize(l.Memory))
}

func (l Limits) outputError() error {
	return fmt.Errorf("makes more than %s of output (max_output)", spellSize(l.Output))
}

func spellSize(size int) string {
	if size < 1<<20 {
		return fmt.Sprintf("%d bytes", size)
	}
	return fmt.Sprintf("%.4g MiB", float64(size)/(1<<20))
}
