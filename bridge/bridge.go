// Package bridge declares what the engine needs from a broker.
//
// A bridge only translates. It never retries, backs off or reconnects: a
// [Source] or [Sink] is one attachment, and once broken it stays broken. The
// engine then closes it and opens another. Attachments may share a connection,
// as long as one that waits, breaks or closes does no harm to the others.
package bridge

import (
	"context"
	"errors"
)

// ErrMissing is wrapped by the error for a queue or stream that does not exist.
var ErrMissing = errors.New("does not exist")

// Broker opens attachments to one logical broker. It is safe for concurrent use.
//
// The context bounds the opening only. An error says what to do about it, names
// a missing queue or stream, and never holds a password.
type Broker interface {
	OpenSource(ctx context.Context, spec SourceSpec) (Source, error)
	OpenSink(ctx context.Context, spec SinkSpec, reporter Reporter) (Sink, error)
}
