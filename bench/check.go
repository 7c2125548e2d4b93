package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/wasmrouter/wasmrouter/internal/compress"
	"github.com/wasmrouter/wasmrouter/message"
)

var (
	errLost     = errors.New("lost")
	errChanged  = errors.New("changed")
	errRepeated = errors.New("repeated")
	errDisorder = errors.New("out of order")
)

// checker compares what arrives with the workload. A repeat is a fault too, since
// nothing fails during a run, and it would have been counted as progress.
type checker struct {
	load     workload
	ordered  bool
	seen     []bool
	expected []byte
}

func newChecker(load workload, ordered bool) *checker {
	return &checker{load: load, ordered: ordered, seen: make([]bool, load.messages)}
}

// check reads count messages from the queue. Unless the run was cut short, they must be
// the whole backlog, on each subject that gets a copy.
func check(ctx context.Context, from queue, load workload, ordered bool, count int, cutShort bool) error {
	checkers := map[string]*checker{}
	err := from.read(ctx, count, func(m *message.Message) error {
		subject := m.Destination.Name
		if checkers[subject] == nil {
			checkers[subject] = newChecker(load, ordered)
		}
		return checkers[subject].take(m)
	})
	if err != nil || cutShort {
		return err
	}
	if len(checkers) != max(load.copies, 1) {
		return fmt.Errorf("messages are %w: they came on %d subjects", errLost, len(checkers))
	}
	for _, c := range checkers {
		for n, seen := range c.seen {
			if !seen && load.wanted(n) {
				return fmt.Errorf("message %d is %w", n, errLost)
			}
		}
	}
	return nil
}

func (c *checker) take(m *message.Message) error {
	n, err := c.identify(m)
	if err != nil {
		return err
	}
	if c.seen[n] {
		return fmt.Errorf("message %d is %w", n, errRepeated)
	}
	c.seen[n] = true
	if !c.ordered {
		return nil
	}
	_, apart := c.load.turn(n)
	if c.load.total {
		apart = 1
	}
	before := n - apart
	for before >= 0 && !c.load.wanted(before) {
		before -= apart
	}
	if before >= 0 && !c.seen[before] {
		return fmt.Errorf("message %d is %w or %w: %d came in its place", before, errLost, errDisorder, n)
	}
	return nil
}

// identify returns the number of a message that is as it should be.
func (c *checker) identify(m *message.Message) (n int, err error) {
	body, wantSecret := m.Body, secret
	if c.load.transformed {
		wantSecret = hiddenSecret
		if m.ContentEncoding != string(compress.Zstd) {
			return 0, fmt.Errorf("a message is %w: its encoding is %q", errChanged, m.ContentEncoding)
		}
		if body, err = compress.Zstd.Decompress(body, 2*c.load.size+1024); err != nil {
			return 0, fmt.Errorf("a message is %w: %w", errChanged, err)
		}
	}
	id := bytes.TrimPrefix(body, []byte(bodyStart))
	n, err = strconv.Atoi(string(id[:min(idDigits, len(id))]))
	if err != nil || n < 0 || n >= c.load.messages || !c.load.wanted(n) {
		return 0, fmt.Errorf("a message is %w, or should not have come: %.40q", errChanged, body)
	}
	c.expected = c.load.appendBody(c.expected[:0], n, wantSecret)
	if !bytes.Equal(body, c.expected) || m.GroupID != c.load.unit(n) || m.NonPersistent || len(m.Properties) < c.load.properties {
		return 0, fmt.Errorf("message %d is %w: unit %q, persistent %t, %d properties, body %.40q", n, errChanged, m.GroupID, !m.NonPersistent, len(m.Properties), body)
	}
	return n, nil
}
