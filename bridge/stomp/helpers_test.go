package stomp_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
	"github.com/wasmrouter/wasmrouter/message"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// patient is a context that outlasts all that must happen.
func patient(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func numbered(number int) *message.Message {
	return &message.Message{Kind: message.Bytes, Body: fmt.Appendf(nil, "%-1024d", number)}
}

func numberOf(t testing.TB, m *message.Message) int {
	t.Helper()
	number, err := strconv.Atoi(strings.TrimSpace(string(m.Body)))
	must(t, err)
	return number
}

func firstNumbered(count int) (messages []*message.Message) {
	for i := range count {
		messages = append(messages, numbered(i))
	}
	return messages
}

// sendOnce sends one batch on a new sink. It returns a result for each message,
// unknown if there was none, and why the sink broke, if it did.
func sendOnce(t *testing.T, broker bridge.Broker, address message.Address, messages ...*message.Message) ([]bridge.Result, error) {
	t.Helper()
	ctx, recorder := patient(t), transfer.NewRecorder(len(messages))
	sink, err := broker.OpenSink(ctx, bridge.SinkSpec{Address: address}, recorder)
	must(t, err)
	defer sink.Close()
	batch, results := make([]bridge.Envelope, len(messages)), make([]bridge.Result, len(messages))
	for i, m := range messages {
		batch[i] = bridge.Envelope{Ref: uint64(i), Message: m}
	}
	must(t, sink.Send(ctx, batch))
	for range messages {
		result, err := recorder.Next(ctx)
		must(t, ctx.Err())
		if err != nil {
			return results, err
		}
		results[result.Ref] = result
	}
	return results, nil
}

// settle sends again what is neither accepted nor refused, as the engine does, for up to so many rounds.
func settle(t *testing.T, broker bridge.Broker, address message.Address, rounds int, messages ...*message.Message) (refused map[*message.Message]error) {
	t.Helper()
	refused = map[*message.Message]error{}
	for round := 0; len(messages) > 0; round++ {
		if round == rounds {
			t.Fatalf("%d messages have no final result after %d rounds", len(messages), rounds)
		}
		results, _ := sendOnce(t, broker, address, messages...)
		var unsettled []*message.Message
		for i, result := range results {
			switch result.Outcome {
			case bridge.Accepted:
			case bridge.Refused:
				refused[messages[i]] = result.Reason
			default:
				unsettled = append(unsettled, messages[i])
			}
		}
		messages = unsettled
	}
	return refused
}

// receive takes exactly count deliveries, and acknowledges none.
func receive(t *testing.T, source bridge.Source, count int) []bridge.Delivery {
	t.Helper()
	ctx, all := patient(t), make([]bridge.Delivery, 0, count)
	for len(all) < count {
		var err error
		if all, err = source.Receive(ctx, all); err != nil {
			t.Fatalf("after %d of %d deliveries: %v", len(all), count, err)
		}
	}
	return all
}

func expectFromStart(t *testing.T, source bridge.Source, count int) []bridge.Delivery {
	t.Helper()
	deliveries := receive(t, source, count)
	for i, delivery := range deliveries {
		if got := numberOf(t, delivery.Message); got != i {
			t.Fatalf("got message %d where %d was due", got, i)
		}
	}
	return deliveries
}

// abandon closes a source without a goodbye, as the end of its process would.
func abandon(source bridge.Source) {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	_ = source.Close(ended)
}

func wantInError(t *testing.T, err error, phrase string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(err), phrase) {
		t.Errorf("want %q in the error, got: %v", phrase, err)
	}
}
