// Package streamlog keeps a route's log in a JetStream stream.
package streamlog

import (
	"context"
	"errors"

	"github.com/wasmrouter/wasmrouter/router"
)

// Log is one partition of a route's log.
type Log struct{ router.StoredLog }

// Layout is the newest that the log has seen.
func (l *Log) Layout() Layout { return Layout{} }

// Declare makes the route's stream if it is missing, and returns what is stored.
func Declare(context.Context, Options) (Layout, error) { return Layout{}, errors.ErrUnsupported }

// Open fences out the partition's earlier holders, and loads it.
func Open(context.Context, Options, Hold) (*Log, error) { return nil, errors.ErrUnsupported }
