//go:build !linux

package cli

import (
	"context"
	"os"
)

// awaitRead returns at once: only Linux tells a writer how much of a pipe is unread.
func awaitRead(context.Context, *os.File) error { return nil }
