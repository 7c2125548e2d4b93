package bridge_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
)

// homeOf spells out the hash for the members "a" and "b", which no release may change.
func homeOf(unit string) string {
	score := func(name string) []byte {
		sum := sha256.Sum256([]byte(string(rune(len(unit))) + unit + "\x01" + name))
		return sum[:8]
	}
	if slices.Compare(score("a"), score("b")) > 0 {
		return "a"
	}
	return "b"
}

func unitOf(member string) bridge.Envelope {
	for n := 0; ; n++ {
		if unit := strconv.Itoa(n); homeOf(unit) == member {
			return bridge.Envelope{Unit: unit}
		}
	}
}

func pair(a, b bridge.Broker) bridge.Broker {
	return bridge.Distributed(bridge.Member{Name: "a", Broker: a}, bridge.Member{Name: "b", Broker: b})
}

func TestDistributedKeepsUnitsAtHomeAndSpreadsTheRest(t *testing.T) {
	a, b := testbroker.NATS.Shared(t).Queue(t), testbroker.RabbitAMQP.Shared(t).Queue(t)
	sink := openSink(t, pair(bridge.At(brokerOf(t, a), a.Address()), bridge.At(brokerOf(t, b), b.Address())), bridge.SinkSpec{})
	defer sink.Close()
	// A slow member may join after the sink has opened.
	exchange := func(envelope bridge.Envelope) {
		for ctx := patient(t); sink.exchange(envelope)[0].Outcome != bridge.Accepted; time.Sleep(10 * time.Millisecond) {
			must(t, ctx.Err())
		}
	}
	want := map[string][]int{}
	for n := range 40 {
		unit := "unit" + strconv.Itoa(n%10)
		exchange(bridge.Envelope{Message: numbered(n), Unit: unit})
		want[homeOf(unit)] = append(want[homeOf(unit)], n)
	}
	sink.exchange(slices.Repeat([]bridge.Envelope{{Message: numbered(99)}}, 4)...)
	expectOnly(t, a, append(want["a"], 99, 99)...)
	expectOnly(t, b, append(want["b"], 99, 99)...)
}

func expectAccepted(t *testing.T, results []bridge.Result) {
	t.Helper()
	for _, result := range results {
		if result.Outcome != bridge.Accepted {
			t.Fatalf("got %v: %v", result.Outcome, result.Reason)
		}
	}
}

func TestDistributedGoesOnWithoutAMemberAndFindsItAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var back atomic.Bool
		broker := pair(&scripted{send: acceptAll}, &scripted{send: acceptAll, open: func(ctx context.Context, spec bridge.SinkSpec, r bridge.Reporter) error {
			if back.Load() {
				return nil
			}
			return hang(ctx, spec, r)
		}})
		must(t, openSink(t, broker, bridge.SinkSpec{}).Close())
		started := time.Now()
		sink := openSink(t, broker, bridge.SinkSpec{})
		defer sink.Close()
		expectAccepted(t, sink.exchange(unitOf("a"), bridge.Envelope{}, bridge.Envelope{}))
		if waited := time.Since(started); waited > 0 {
			t.Errorf("waited %v for a member that is known to be dead", waited)
		}
		if result := sink.exchange(unitOf("b"))[0]; result.Outcome != bridge.TryLater {
			t.Errorf("got %v", result.Outcome)
		} else {
			mustMention(t, result.Reason, `member "b" is down`)
		}
		back.Store(true)
		time.Sleep(time.Minute)
		expectAccepted(t, sink.exchange(unitOf("b")))
	})
}

func TestDistributedAvoidsAMemberThatIsFullOrSilent(t *testing.T) {
	for name, send := range map[string]func([]bridge.Envelope, bridge.Reporter){
		"silent": func([]bridge.Envelope, bridge.Reporter) {},
		"full": func(batch []bridge.Envelope, reporter bridge.Reporter) {
			reporter.Report(bridge.Result{Ref: batch[0].Ref, Outcome: bridge.TryLater, Reason: errors.New("full")})
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				broker := pair(&scripted{send: acceptAll}, &scripted{send: send})
				sink := openSink(t, broker, bridge.SinkSpec{})
				must(t, sink.Send(t.Context(), []bridge.Envelope{unitOf("b")}))
				time.Sleep(3 * time.Second)
				for len(sink.Results) > 0 {
					<-sink.Results
				}
				expectAccepted(t, sink.exchange(make([]bridge.Envelope, 4)...))
				must(t, sink.Close())

				sink = openSink(t, broker, bridge.SinkSpec{})
				defer sink.Close()
				synctest.Wait()
				expectAccepted(t, sink.exchange(make([]bridge.Envelope, 4)...))
			})
		})
	}
}

func TestDistributedBreaksOverSendsInDoubt(t *testing.T) {
	cut := &scripted{send: func(_ []bridge.Envelope, reporter bridge.Reporter) { reporter.Broken(errors.New("cut")) }}
	sink := openSink(t, pair(cut, failing(errors.New("away"))), bridge.SinkSpec{})
	defer sink.Close()
	must(t, sink.Send(t.Context(), []bridge.Envelope{{}}))
	_, err := sink.Next(patient(t))
	mustMention(t, err, `"a" is down: cut`)

	_, err = pair(failing(errors.New("one")), failing(errors.New("two"))).OpenSink(t.Context(), bridge.SinkSpec{}, transfer.NewRecorder(0))
	mustMention(t, err, `"a" is down: one`, `"b" is down: two`)
}
