package amqp

import (
	"github.com/wasmrouter/wasmrouter/bridge/internal/prefetch"
)

type arrival = prefetch.Arrival[delivery]

// window decides how much credit the broker gets.
//
// Credit counts messages, and their sizes are not known beforehand. So credit is
// given for as many as fit at the size of recent ones, and if much larger ones
// follow, overflowing tells the source to stop reading.
type window struct {
	*prefetch.Window[delivery]
	// credit is how many more the broker may send.
	credit     int
	recentSize int
}

func newWindow(count, bytes int) window {
	return window{Window: prefetch.NewWindow[delivery](prefetch.Load{Count: count, Bytes: bytes})}
}

func (w *window) arrive(a arrival) {
	w.Arrive(a)
	w.useCredit()
	w.recentSize = max(a.Size, w.recentSize-w.recentSize/8, 1)
}

func (w *window) useCredit() { w.credit = max(w.credit-1, 0) }

// grant returns the credit to give now.
func (w *window) grant() int {
	var fit int
	if limit, held := w.Limit(), w.Held(); w.recentSize > 0 {
		fit = min(limit.Count-held.Count, (limit.Bytes-held.Bytes)/w.recentSize)
	}
	if w.WantsMore() {
		fit = max(fit, 1)
	}
	// Small top-ups would cost a frame each, and gain nothing while credit lasts.
	more := fit - w.credit
	if more <= w.credit/4 {
		return 0
	}
	w.credit += more
	return more
}

func (w *window) overflowing() bool {
	return w.credit > 0 && !w.IsSorting() && w.Held().Bytes/2 > w.Limit().Bytes
}
