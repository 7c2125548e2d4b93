package bridgetest

import (
	"context"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
)

// Recorder is a [bridge.Reporter] that passes on what it hears through channels.
type Recorder = transfer.Recorder

// These fill and drain queues in a bridge's own tests. Package transfer describes them.
var (
	NewRecorder = transfer.NewRecorder
	Fill        = transfer.Fill
	SourceSpec  = transfer.SourceSpec
	Drain       = transfer.Drain
	Take        = transfer.Take
)

const (
	// maxUnread is more results than any case leaves unread.
	maxUnread = 2048
	batchSize = 256
)

func closeSource(source bridge.Source) error {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	return source.Close(ctx)
}
