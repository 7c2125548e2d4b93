// Package bridge declares what the engine needs from a broker.
//
// A bridge only translates. It never retries, backs off or reconnects: a
// [Source] or [Sink] is one attachment on one connection, and once broken it
// stays broken. The engine then closes it and opens another.
package bridge

import "context"

// Broker opens attachments to one logical broker. It is safe for concurrent use.
//
// The context bounds the opening only. An error says what to do about it, names
// a missing queue or stream, and never holds a password.
type Broker interface {
	OpenSource(ctx context.Context, spec SourceSpec) (Source, error)
	OpenSink(ctx context.Context, spec SinkSpec, reporter Reporter) (Sink, error)
}
