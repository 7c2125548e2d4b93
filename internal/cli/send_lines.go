package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/jsonl"
)

// sendLines sends the input up to its first failure, and closes the producer.
func sendLines(ctx context.Context, producer bridge.Producer, input io.Reader, oneByOne bool) error {
	reading, stopReading := context.WithCancel(ctx)
	defer stopReading()
	var (
		tally    sendTally
		lastLine int
		stopped  error
	)
	for line, err := range jsonl.Lines(interruptible(reading, input)) {
		if err == nil {
			err = producer.SendAsync(reading, line.Message, func(err error) {
				if tally.record(line.Number, err); err != nil {
					stopReading()
				}
			})
		}
		if stopped = err; stopped != nil {
			break
		}
		lastLine = line.Number
		if oneByOne {
			_ = producer.Flush(ctx) // the tally has any failure
		}
	}
	_ = producer.Close(ctx) // likewise
	return tally.verdict(lastLine, stopped)
}

// interruptible reads input until ctx ends. A read of stdin cannot be cancelled,
// so its goroutine may last until the process exits.
func interruptible(ctx context.Context, input io.Reader) io.Reader {
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
	go func() {
		_, err := io.Copy(writer, input)
		writer.CloseWithError(err)
	}()
	return reader
}

// sendTally hears the outcome of each line, in order.
type sendTally struct {
	confirmed int
	// cause is the first failure.
	cause  error
	failed []failedLines
	// previous is the fate of the last line, if it failed.
	previous string
}

type failedLines struct {
	first, last int
	fate        string
}

func (t *sendTally) record(line int, err error) {
	failure, failed := errors.AsType[*bridge.SendError](err)
	switch {
	case !failed:
		t.confirmed++
		t.previous = ""
	case fate(failure) == t.previous:
		t.failed[len(t.failed)-1].last = line
	default:
		t.previous = fate(failure)
		t.failed = append(t.failed, failedLines{line, line, t.previous})
		if t.cause == nil {
			t.cause = fmt.Errorf("line %d: %w", line, failure.Reason)
		}
	}
}

// verdict is nil if all went well. stopped is why the input was left after lastLine, if it was.
func (t *sendTally) verdict(lastLine int, stopped error) error {
	cause := t.cause
	switch {
	case cause != nil:
	case stopped == nil:
		return nil
	case errors.Is(stopped, context.Canceled):
		cause = errors.New("interrupted")
	default:
		cause = stopped
	}
	var account strings.Builder
	for _, lines := range t.failed {
		if lines.first == lines.last {
			fmt.Fprintf(&account, "\n  line %d %s", lines.first, lines.fate)
		} else {
			fmt.Fprintf(&account, "\n  lines %d to %d %s", lines.first, lines.last, lines.fate)
		}
	}
	if stopped != nil {
		fmt.Fprintf(&account, "\n  nothing from line %d on was sent", lastLine+1)
	}
	return fmt.Errorf("%w\n  the broker confirmed %s%s", cause, plural(t.confirmed, "message"), &account)
}
