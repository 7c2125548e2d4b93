package amqp

import (
	"math"
	"slices"
	"time"

	"github.com/wasmrouter/wasmrouter/message"
)

// The capabilities that Qpid JMS looks for in a greeting.
const (
	delayedDelivery     = "DELAYED_DELIVERY"
	sharedSubscriptions = "SHARED-SUBS"
)

// greeting is what go-amqp keeps private of the broker's open frame.
type greeting struct {
	maxSessions int
	// maxFrameSize is that of the frames to send.
	maxFrameSize int
	// idleTimeout is zero if the broker advertises none.
	idleTimeout  time.Duration
	capabilities []message.Value
}

func greetingOf(open *message.Value) greeting {
	g := greeting{maxSessions: math.MaxUint16, maxFrameSize: maxUnsent}
	if open == nil {
		return g
	}
	if size := field(*open, 2); size.Type() != message.TypeNull {
		const least = 512 // by the standard
		g.maxFrameSize = int(min(max(size.Uint(), least), maxUnsent))
	}
	if lastChannel := field(*open, 3); lastChannel.Type() != message.TypeNull {
		g.maxSessions = int(uint16(lastChannel.Uint())) + 1
	}
	g.idleTimeout = time.Duration(uint32(field(*open, 4).Uint())) * time.Millisecond
	// A single capability need not be in an array.
	if offered := field(*open, 7); offered.IsText() {
		g.capabilities = []message.Value{offered}
	} else {
		g.capabilities = offered.Items()
	}
	return g
}

func (g greeting) offers(capability string) bool {
	return slices.ContainsFunc(g.capabilities, func(offered message.Value) bool { return offered.Raw() == capability })
}
