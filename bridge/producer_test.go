package bridge_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
	"github.com/wasmrouter/wasmrouter/message"
)

func openProducer(t *testing.T, broker bridge.Broker, address message.Address) bridge.Producer {
	t.Helper()
	producer, err := bridge.OpenProducer(patient(t), broker, address)
	must(t, err)
	t.Cleanup(func() { _ = producer.Close(t.Context()) }) // ctx has ended, so it only disconnects
	return producer
}

func outcomeOf(err error) bridge.Outcome {
	if failure, failed := errors.AsType[*bridge.SendError](err); failed {
		return failure.Outcome
	}
	return bridge.Accepted
}

func TestProducersShareOrderButNotOptions(t *testing.T) {
	for _, kind := range testbroker.Kinds {
		t.Run(kind.Name, func(t *testing.T) {
			ctx, queue := patient(t), kind.Shared(t).Queue(t)
			plain := openProducer(t, brokerOf(t, queue), queue.Address())
			typed := plain.WithType("order").WithTTL(time.Hour).WithProperty("qty", message.IntValue(3))
			const count = 300
			for n := range count {
				if m := numbered(n); n%50 == 49 {
					must(t, plain.Send(ctx, m))
				} else {
					must(t, []bridge.Producer{typed, plain}[n%2].SendAsync(ctx, m, nil))
				}
			}
			must(t, plain.Close(ctx))
			mustMention(t, typed.Send(ctx, numbered(0)), "closed")

			ids := map[string]bool{}
			for n, m := range take(t, queue, count) {
				qty, _ := m.Properties.Get("qty")
				ids[m.ID] = true
				if even := n%2 == 0; !slices.Equal(m.Body, numbered(n).Body) || m.Timestamp == 0 ||
					even != (m.Type == "order") || even != (m.Expiration != 0) || even != (qty == message.IntValue(3)) {
					t.Fatalf("message %d is %+v", n, m)
				}
			}
			if len(ids) != count {
				t.Errorf("%d different IDs", len(ids))
			}
		})
	}
}

func TestProducerHintsAndDelay(t *testing.T) {
	ctx, queue := patient(t), testbroker.RabbitAMQP.Shared(t).Queue(t)
	producer := openProducer(t, brokerOf(t, queue), queue.Address())
	if err := producer.WithDelay(time.Hour).Send(ctx, numbered(0)); !errors.Is(err, bridge.ErrCannotDelay) {
		t.Errorf("got %v", err)
	}
	original := numbered(1)
	must(t, producer.WithoutID().WithoutTimestamp().WithPriority(7).Send(ctx, original))
	if m := take(t, queue, 1)[0]; string(m.Body) != "1" || m.ID != "" || m.Timestamp != 0 || m.Priority.Level() != 7 || original.Priority.Stated() {
		t.Errorf("sent %+v and got %+v", original, m)
	}
}

func TestProducerSetsHeadersOfARequest(t *testing.T) {
	queue, replies := testbroker.NATS.Shared(t).Queue(t), message.Address{Kind: message.Queue, Name: "replies"}
	producer := openProducer(t, brokerOf(t, queue), queue.Address())
	must(t, producer.WithPersistence(false).WithCorrelationID("r7").WithReplyTo(replies).Send(patient(t), numbered(0)))
	if m := take(t, queue, 1)[0]; !m.NonPersistent || m.CorrelationID != "r7" || m.ReplyTo != replies {
		t.Errorf("got %+v", m)
	}
}

func TestProducerStopsAtAFullQueueOrWaitsForRoom(t *testing.T) {
	for _, kind := range []testbroker.Kind{testbroker.NATS, testbroker.RabbitAMQP} {
		t.Run(kind.Name, func(t *testing.T) {
			ctx, queue := patient(t), kind.Shared(t).QueueWith(t, testbroker.QueueOptions{Capacity: 4})
			producer := openProducer(t, brokerOf(t, queue), queue.Address())
			for n := range 4 {
				must(t, producer.Send(ctx, numbered(n)))
			}
			outcomes := make(chan error, 1)
			must(t, producer.SendAsync(ctx, numbered(-2), func(err error) { outcomes <- err }))
			got := []bridge.Outcome{outcomeOf(<-outcomes), outcomeOf(producer.Send(ctx, numbered(-3))), outcomeOf(producer.Flush(ctx))}
			if !slices.Equal(got, []bridge.Outcome{bridge.TryLater, bridge.Skipped, bridge.TryLater}) {
				t.Fatalf("got %v", got)
			}
			must(t, producer.WithPatience(time.Minute).SendAsync(ctx, numbered(4), nil))
			expectNext(t, queue, upTo(5)...)
			must(t, producer.Flush(ctx))
		})
	}
}

func TestPatientProducerFillsASmallActiveMQQueueInOrder(t *testing.T) {
	const count = 100
	ctx, queue := patient(t), testbroker.ActiveMQ.Shared(t).QueueWith(t, testbroker.QueueOptions{Capacity: 16})
	producer := openProducer(t, brokerOf(t, queue), queue.Address()).WithPatience(time.Minute)
	for n := range count {
		must(t, producer.SendAsync(ctx, numbered(n), nil))
	}
	expectNext(t, queue, upTo(count)...)
	must(t, producer.Flush(ctx))
}

func TestProducerRepeatsOnlyWhatNothingHasPassed(t *testing.T) {
	for name, c := range map[string]struct {
		putOff, arrived string
		fails           bool
	}{"the last two": {"23", "0123", false}, "one in the middle": {"2", "013", true}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				putOff, arrived := c.putOff, ""
				producer := openProducer(t, &scripted{send: func(batch []bridge.Envelope, reporter bridge.Reporter) {
					time.Sleep(time.Second)
					for _, envelope := range batch {
						result := bridge.Result{Ref: envelope.Ref, Outcome: bridge.Accepted}
						if body := string(envelope.Message.Body); strings.Contains(putOff, body) {
							putOff = strings.Replace(putOff, body, "", 1)
							result.Outcome, result.Reason = bridge.TryLater, errors.New("full")
						} else {
							arrived += body
						}
						reporter.Report(result)
					}
				}}, message.Address{}).WithPatience(time.Minute)
				for n := range 4 {
					must(t, producer.SendAsync(t.Context(), numbered(n), nil))
					synctest.Wait()
				}
				if err := producer.Close(t.Context()); arrived != c.arrived || c.fails != (err != nil) {
					t.Errorf("%q arrived, with the error %v", arrived, err)
				}
			})
		})
	}
}

func TestPatientProducerReconnectsOnlyWithNothingInDoubt(t *testing.T) {
	for name, c := range map[string]struct {
		// first is how the first line answers for the messages 1 and 2, before it breaks.
		first   [2]bridge.Outcome
		arrived string
		flushed bridge.Outcome
	}{
		"put off":  {[2]bridge.Outcome{bridge.Accepted, bridge.TryLater}, "0123", bridge.Accepted},
		"in doubt": {[2]bridge.Outcome{bridge.Unknown, bridge.TryLater}, "0", bridge.Unknown},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				arrived, broke := "", false
				producer := openProducer(t, &scripted{traits: bridge.SinkTraits{OrderedBatch: 8}, send: func(batch []bridge.Envelope, reporter bridge.Reporter) {
					time.Sleep(time.Second)
					breaks := len(batch) == 3 && !broke
					for i, envelope := range batch {
						result := bridge.Result{Ref: envelope.Ref, Outcome: bridge.Accepted}
						if breaks && i == len(c.first) {
							broke = true
							reporter.Broken(errors.New("stalled"))
							return
						} else if breaks {
							result.Outcome = c.first[i]
						}
						if reporter.Report(result); result.Outcome == bridge.Accepted {
							arrived += string(envelope.Message.Body)
						}
					}
				}}, message.Address{}).WithPatience(time.Minute)
				for n := range 4 {
					must(t, producer.SendAsync(t.Context(), numbered(n), nil))
					synctest.Wait()
				}
				if flushed := outcomeOf(producer.Flush(t.Context())); arrived != c.arrived || flushed != c.flushed || !broke {
					t.Errorf("%s arrived, and the flush was %v", arrived, flushed)
				}
			})
		})
	}
}

func TestProducerIsBoundedAndGivesUpOnASilentBroker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		producer := openProducer(t, &scripted{send: func([]bridge.Envelope, bridge.Reporter) {}}, message.Address{})
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		queued, outcomes := 0, map[bridge.Outcome]int{}
		for ; producer.SendAsync(ctx, numbered(queued), func(err error) { outcomes[outcomeOf(err)]++ }) == nil; queued++ {
			synctest.Wait()
		}
		mustMention(t, producer.Close(t.Context()), "has not confirmed")
		if queued != 4096 || outcomes[bridge.Unknown] != 1 || outcomes[bridge.Skipped] != queued-1 {
			t.Errorf("%d were queued, with the outcomes %v", queued, outcomes)
		}
	})
}

func TestTransactionReceivesAndSendsTogether(t *testing.T) {
	ctx, server := patient(t), testbroker.ActiveMQ.Shared(t)
	from, to, audit := server.Queue(t), server.Queue(t), server.Queue(t)
	must(t, transfer.Fill(ctx, brokerOf(t, from), from.Address(), 2, numbered))
	transaction, err := openProducer(t, brokerOf(t, to), to.Address()).Begin(ctx, new(transfer.SourceSpec(from.Address())))
	must(t, err)
	move := func() {
		m, err := transaction.Receive(ctx)
		must(t, err)
		must(t, errors.Join(transaction.Send(m), transaction.SendTo(audit.Address(), m)))
	}
	move()
	transaction.Rollback()
	move()
	must(t, transaction.Commit(ctx))
	move()
	must(t, transaction.Close())
	expectOnly(t, from, 1)
	expectOnly(t, to, 0)
	expectOnly(t, audit, 0)
}
