package cli

import (
	"context"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// awaitRead waits until a pipe is empty. It fails if the reader leaves first.
func awaitRead(ctx context.Context, pipe *os.File) error {
	const patienceMillis = 100
	descriptor := pipe.Fd()
	for readerLeft := false; ; {
		switch unread, err := unix.IoctlGetUint32(int(descriptor), unix.TIOCINQ); {
		case err != nil || unread == 0:
			return err
		case readerLeft:
			return fmt.Errorf("the next program has stopped reading: %w", unix.EPIPE)
		case ctx.Err() != nil:
			return ctx.Err()
		}
		// A pipe of one page has room only when it is empty, so poll can wait for that.
		if _, err := unix.FcntlInt(descriptor, unix.F_SETPIPE_SZ, 1); err != nil {
			time.Sleep(time.Millisecond) // it holds more than a page as yet
		}
		state := []unix.PollFd{{Fd: int32(descriptor), Events: unix.POLLOUT}}
		_, _ = unix.Poll(state, patienceMillis) // a signal only ends it early
		readerLeft = state[0].Revents&unix.POLLERR != 0
	}
}
