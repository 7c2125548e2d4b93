package local

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"github.com/cockroachdb/pebble/v2"

	"github.com/wasmrouter/wasmrouter/store/internal/record"
)

var errClosed = errors.New("the store is closed")

// health is whether a store still works. Its first fault is final: nothing is
// written after it, so the files are as a crash would have left them.
type health struct {
	folder folder
	logger *slog.Logger
	// alive ends with the fault as its cause.
	alive context.Context
	end   context.CancelCauseFunc
	once  sync.Once
}

func newHealth(folder folder, logger *slog.Logger) *health {
	h := &health{folder: folder, logger: logger}
	h.alive, h.end = context.WithCancelCause(context.Background())
	return h
}

func (h *health) fault() error { return context.Cause(h.alive) }

// check breaks the store if err is not nil, and then returns the fault.
func (h *health) check(err error) error {
	if err == nil {
		return nil
	}
	h.once.Do(func() {
		if h.fault() != nil {
			return
		}
		if isDamage(err) {
			err = h.folder.damaged(err)
		}
		h.end(h.folder.explain(err))
		h.logger.Error("the store has stopped", "error", h.fault())
	})
	return h.fault()
}

func isDamage(err error) bool {
	return pebble.IsCorruptionError(err) || errors.Is(err, record.ErrMalformed) || errors.Is(err, errMissing)
}

// await waits for a change, a fault or the end of ctx.
func (h *health) await(ctx context.Context, change <-chan struct{}) error {
	select {
	case <-change:
		return nil
	case <-h.alive.Done():
		return h.fault()
	case <-ctx.Done():
		return ctx.Err()
	}
}
