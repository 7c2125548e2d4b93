package cli

import (
	"context"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// awaitRead waits until a pipe is empty. It fails if the reader leaves first, or ctx ends.
// Even then the reader has a moment, as a line that is read and not acknowledged comes twice.
func awaitRead(ctx context.Context, pipe *os.File) error {
	const patience = 500 * time.Millisecond
	descriptor := pipe.Fd()
	for readerLeft, patientUntil := false, time.Now().Add(patience); ; {
		switch unread, err := unix.IoctlGetUint32(int(descriptor), unix.TIOCINQ); {
		case err != nil || unread == 0:
			return err
		case readerLeft:
			return fmt.Errorf("the next program has stopped reading: %w", unix.EPIPE)
		case ctx.Err() != nil && time.Now().After(patientUntil):
			return ctx.Err()
		}
		// A pipe of one page has room only when it is empty, so poll can wait for that.
		if _, err := unix.FcntlInt(descriptor, unix.F_SETPIPE_SZ, 1); err != nil {
			time.Sleep(time.Millisecond) // it holds more than a page as yet
		}
		state := []unix.PollFd{{Fd: int32(descriptor), Events: unix.POLLOUT}}
		_, _ = unix.Poll(state, int(patience.Milliseconds())) // a signal only ends it early
		readerLeft = state[0].Revents&unix.POLLERR != 0
	}
}
