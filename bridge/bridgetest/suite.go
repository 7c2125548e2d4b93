// Package bridgetest checks a bridge against the contracts of package bridge, on
// a real broker.
package bridgetest

import (
	"context"
	"crypto/rand"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
)

const (
	// patience is how long a case waits for what must happen.
	patience = 90 * time.Second
	// quiet is how long it watches for what must not.
	quiet = 400 * time.Millisecond
	// shortTimeout is the endpoint's timeout in the cases that wait it out.
	shortTimeout = 2 * time.Second
	// slack allows for a busy machine where a case checks that timeout.
	slack = 3 * time.Second

	// maxUnread is more results than any case leaves unread.
	maxUnread = 2048
	batchSize = 256
)

// Suite is a bridge and the broker to try it on.
type Suite struct {
	Kind testbroker.Kind
	New  func(bridge.Endpoint) bridge.Broker
	// Settles says that a sink can tell what arrived. Otherwise it must refuse a Sender.
	Settles bool
	// CommitText starts the write that makes sends count, unless their own writes do.
	CommitText string
}

type namedCase struct {
	name string
	run  func(*trial)
}

// busyCases run one after another.
var busyCases = []namedCase{
	{"WholeMessage", wholeMessage},
	{"Order", keepsOrder},
	{"SameIDIsNotARepeat", sameIDIsNotARepeat},
	{"AcksInAnyOrder", acksInAnyOrder},
	{"Flush", flushedAcksSurviveACut},
	{"FlushWithAFullWindow", flushesWithAFullWindow},
	{"Depth", measuresDepth},
	{"DepthWithAFullWindow", outlivesADepthThatTimesOut},
	{"RedeliveryAfterClose", redeliveryAfterClose},
	{"InterruptedRedelivery", interruptedRedelivery},
	{"RedeliveryAfterCut", redeliveryAfterCut},
	{"PicksMessages", picksMessages},
	{"TooLarge", tooLarge},
	{"MissingQueue", missingQueue},
	{"Create", createsQueue},
	{"DeletedQueue", deletedQueue},
	{"BrokerRestart", survivesRestart},
	{"PlainTopic", plainTopic},
	{"TopicWithoutMayLose", topicWithoutMayLose},
	{"TopicWildcards", topicWildcards},
	{"DurableSubscription", durableSubscription},
	{"EditedSubscription", editedSubscription},
	{"RequestAndReply", requestAndReply},
	{"Peek", peekTakesNothing},
	{"ManySinks", manySinks},
}

// waitingCases spend their time on timeouts, and run all at once.
var waitingCases = []namedCase{
	{"Pipelining", pipelines},
	{"Window", respectsWindow},
	{"WindowBytes", respectsWindowBytes},
	{"IdleConnectionsLive", idleConnectionsLive},
	{"RedeliveryAfterSilence", redeliveryAfterSilence},
	{"SinkNoticesSilence", sinkNoticesSilence},
	{"FullQueue", fullQueue},
	{"WrongPassword", wrongPassword},
	{"SharedSubscription", sharedSubscription},
	{"SubscriptionInUse", subscriptionInUse},
	{"SecondReaderStandsBy", secondReaderStandsBy},
	{"DeliveryTime", deliveryTime},
}

// settleCases also run one after another.
var settleCases = []namedCase{
	{"SettlesArrivedAndAbsent", settlesArrivedAndAbsent},
	{"SettlesLateDelivery", settlesLateDelivery},
	{"SettlesPastTheDuplicateWindow", settlesPastTheDuplicateWindow},
	{"SettlesWhatWasConsumed", settlesWhatWasConsumed},
	{"SettlesAfterAKill", settlesAfterAKill},
	{"ExactlyOnceThroughCuts", exactlyOnceThroughCuts},
}

// Run runs every case as a subtest. Suites may run in parallel.
func (s Suite) Run(t *testing.T) {
	broker := s.Kind.Shared(t)
	run := func(c namedCase) {
		t.Run(c.name, func(t *testing.T) {
			forbidLeaks(t)
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			c.run(&trial{T: t, ctx: ctx, suite: s, broker: broker})
		})
	}
	settling := []namedCase{{"CannotSettle", refusesToSettle}}
	if s.Settles {
		settling = settleCases
	}
	for _, c := range slices.Concat(busyCases, settling) {
		run(c)
	}
	var running sync.WaitGroup
	for _, c := range waitingCases {
		running.Go(func() { run(c) })
	}
	running.Wait()
}

// forbidLeaks fails the test if a goroutine that it started outlives it. They are
// told from those of other tests by a profiler label, which goroutines inherit.
func forbidLeaks(t *testing.T) {
	label := rand.Text()
	pprof.SetGoroutineLabels(pprof.WithLabels(t.Context(), pprof.Labels("case", label)))
	t.Cleanup(func() {
		pprof.SetGoroutineLabels(t.Context())
		for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(10 * time.Millisecond) {
			var profile, leaked strings.Builder
			_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // a Builder takes everything
			for stack := range strings.SplitSeq(profile.String(), "\n\n") {
				if strings.Contains(stack, label) {
					leaked.WriteString(stack + "\n\n")
				}
			}
			if leaked.Len() == 0 {
				return
			}
			if time.Now().After(deadline) {
				t.Fatalf("goroutines outlive Close:\n%s", &leaked)
			}
		}
	})
}
