package cli

import (
	"bufio"
	"context"
	"io/fs"
	"os"

	"github.com/wasmrouter/wasmrouter/internal/terminal"
)

// keptOutput is stdout for lines that are about to be the only copy of their messages.
// Its Writer keeps the first error for secure.
type keptOutput struct {
	*bufio.Writer
	file *os.File
	mode fs.FileMode
}

func newKeptOutput(file *os.File) *keptOutput {
	out := &keptOutput{Writer: bufio.NewWriterSize(terminal.Escaping(file), 64<<10), file: file}
	if info, err := file.Stat(); err == nil { // otherwise the first write fails too
		out.mode = info.Mode()
	}
	return out
}

func (o *keptOutput) isPipe() bool { return o.mode&fs.ModeNamedPipe != 0 }

// secure writes out what is pending, and to a file syncs it.
func (o *keptOutput) secure() error {
	if err := o.Flush(); err != nil || !o.mode.IsRegular() {
		return err
	}
	return o.file.Sync()
}

// handOver writes what is pending to a pipe, and waits until the next program has read it.
// A program reads all that is there, so `head -1` would swallow whatever came with its line.
func (o *keptOutput) handOver(ctx context.Context) error {
	if err := o.Flush(); err != nil {
		return err
	}
	return awaitRead(ctx, o.file)
}
