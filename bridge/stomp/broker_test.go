package stomp_test

import (
	"bufio"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/bridge/bridgetest"
	"github.com/wasmrouter/wasmrouter/bridge/stomp"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
	"github.com/wasmrouter/wasmrouter/message"
)

func fill(t testing.TB, queue *testbroker.Queue, count int) *testbroker.Queue {
	t.Helper()
	must(t, transfer.Fill(patient(t), stomp.New(queue.Endpoint()), queue.Address(), count, numbered))
	return queue
}

// read opens a source, and tries again while the broker holds on to an earlier one.
func read(t *testing.T, endpoint bridge.Endpoint, spec bridge.SourceSpec) bridge.Source {
	t.Helper()
	for ctx := patient(t); ; time.Sleep(time.Millisecond) {
		source, err := stomp.New(endpoint).OpenSource(ctx, spec)
		if err == nil {
			return source
		}
		if ctx.Err() != nil || !strings.Contains(err.Error(), "another connection") {
			t.Fatal(err)
		}
	}
}

// plainClient writes frames as another STOMP client would, and returns the broker's first answer.
func plainClient(t *testing.T, queue *testbroker.Queue, frames string) string {
	t.Helper()
	socket, err := net.Dial("tcp", queue.URL.Host)
	must(t, err)
	defer socket.Close()
	must(t, socket.SetDeadline(time.Now().Add(time.Minute)))
	var answer string
	replies := bufio.NewReader(socket)
	for _, request := range []string{
		fmt.Sprintf("CONNECT\naccept-version:1.2\nlogin:%s\npasscode:%s\n\n\x00", testbroker.Username, testbroker.Password),
		strings.ReplaceAll(frames, "QUEUE", "destination:/queue/"+queue.Name),
	} {
		_, err = socket.Write([]byte(request))
		must(t, err)
		answer, err = replies.ReadString(0)
		must(t, err)
	}
	return answer
}

func TestRedeliveryKeepsOrderWhenReadersKeepDying(t *testing.T) {
	// A quorum queue allows 20 redeliveries. ActiveMQ's Java client would allow 6.
	for kind, deaths := range map[*testbroker.Kind]int{&testbroker.ActiveMQ: 30, &testbroker.RabbitSTOMP: 30, &testbroker.RabbitSTOMPQuorum: 15} {
		t.Run(kind.Name, func(t *testing.T) {
			queue := fill(t, kind.Shared(t).Queue(t), 600)
			spec := transfer.SourceSpec(queue.Address())
			spec.Window = 250
			for death := range deaths {
				source := read(t, queue.Endpoint(), spec)
				if first := expectFromStart(t, source, spec.Window)[0]; (first.Message.Redeliveries > 0) != (death > 0) {
					t.Fatalf("delivery %d counts %d before it", death+1, first.Message.Redeliveries)
				}
				abandon(source)
			}
		})
	}
}

// Each reader is a new process here, which knows nothing of the earlier windows.
func TestQuorumRedeliveriesAreSorted(t *testing.T) {
	const count = 100
	queue := fill(t, testbroker.RabbitSTOMPQuorum.Shared(t).Queue(t), count)
	spec := transfer.SourceSpec(queue.Address())
	for _, spec.Window = range []int{count / 2, 20, 2 * count, 2 * count} {
		source := read(t, queue.Endpoint(), spec)
		expectFromStart(t, source, min(spec.Window, count))
		must(t, source.Close(patient(t)))
	}
}

func TestOneReaderAtATime(t *testing.T) {
	for _, kind := range []testbroker.Kind{testbroker.ActiveMQ, testbroker.RabbitSTOMP} {
		t.Run(kind.Name, func(t *testing.T) {
			queue := kind.Shared(t).Queue(t)
			spec := transfer.SourceSpec(queue.Address())
			defer abandon(read(t, queue.Endpoint(), spec))
			_, err := stomp.New(queue.Endpoint()).OpenSource(patient(t), spec)
			wantInError(t, err, "another connection reads queue://"+queue.Name)

			spec.Reader.Name = "someone else"
			abandon(read(t, queue.Endpoint(), spec))
		})
	}
}

func TestActiveMQFillsTheWindowWithoutAcks(t *testing.T) {
	queue := fill(t, testbroker.ActiveMQ.Shared(t).Queue(t), 2000)
	source := read(t, queue.Endpoint(), transfer.SourceSpec(queue.Address()))
	defer abandon(source)
	expectFromStart(t, source, 2000)
}

func TestWhatActiveMQConsumersSee(t *testing.T) {
	broker := testbroker.ActiveMQ.Shared(t)
	for name, c := range map[string]struct {
		sent         message.Message
		want, absent string
	}{
		"Java's text":      {message.Message{Kind: message.Text, Body: []byte("\x00😀")}, "\n\n\xc0\x80\xed\xa0\xbd\xed\xb8\x80\x00", "content-length"},
		"JSON is text":     {message.Message{ContentType: "application/json; charset=utf-8", Body: []byte("{}")}, "\n\n{}", "content-length"},
		"plain needs none": {message.Message{Body: []byte("{}")}, "\ncontent-length:2\n", "router_meta"},
		"unit":             {message.Message{GroupID: "c42", Body: []byte("x")}, "\nJMS_BEA_UnitOfOrder:c42\n", "transaction"},
		"empty header":     {message.Message{Properties: message.Properties{{Name: "JMSType", Value: message.StringValue("")}}, Kind: message.Bytes}, "\ntype:\n", "router_meta"},
		"high priority":    {message.Message{Priority: message.PriorityOf(200)}, "\npriority:9\n", "priority:0"},
	} {
		t.Run(name, func(t *testing.T) {
			queue := broker.Queue(t)
			settle(t, stomp.New(queue.Endpoint()), queue.Address(), 1, &c.sent)
			if got := plainClient(t, queue, "SUBSCRIBE\nid:0\nQUEUE\n\n\x00"); !strings.Contains(got, c.want) || strings.Contains(got, c.absent) {
				t.Errorf("want %q and not %q in %q", c.want, c.absent, got)
			}
		})
	}
}

func TestActiveMQEmptyBodyNeedsSomeoneToVouch(t *testing.T) {
	queue := testbroker.ActiveMQ.Shared(t).Queue(t)
	plainClient(t, queue, "SEND\nQUEUE\npersistent:true\nreceipt:1\n\n\x00")
	settle(t, stomp.New(queue.Endpoint()), queue.Address(), 1, &message.Message{Kind: message.Text}, &message.Message{Kind: message.Bytes})
	for _, allowed := range []bool{false, true} {
		source := read(t, queue.Endpoint(), bridge.SourceSpec{Address: queue.Address(), AllowEmptyBody: allowed})
		for i, delivery := range receive(t, source, 3) {
			if i == 0 && !allowed {
				wantInError(t, delivery.Unreadable, "allow_empty_body")
			} else {
				must(t, delivery.Unreadable)
			}
		}
		abandon(source)
	}
}

func TestActiveMQRefusalSkipsTheRestOfTheBatch(t *testing.T) {
	for reason, spoil := range map[string]func(*message.Message){
		`header "type"`: func(m *message.Message) { m.Type = strings.Repeat(":", 6000) },
		"frame size":    func(m *message.Message) { m.Body = make([]byte, 100<<10) },
	} {
		queue := testbroker.ActiveMQ.Shared(t).QueueWith(t, testbroker.QueueOptions{LimitSize: true})
		broker, messages := stomp.New(queue.Endpoint()), firstNumbered(4)
		spoil(messages[2])
		results, _ := sendOnce(t, broker, queue.Address(), messages...)
		for i, want := range []bridge.Outcome{bridge.Accepted, bridge.Accepted, bridge.Refused, bridge.Skipped} {
			if results[i].Outcome != want {
				t.Fatalf("%s: got %+v", reason, results)
			}
		}
		wantInError(t, results[2].Reason, reason)
	}
}

func TestKnownOversizeCostsNoConnection(t *testing.T) {
	queue := testbroker.RabbitSTOMP.Shared(t).Queue(t)
	broker, large := stomp.New(queue.Endpoint()), &message.Message{Body: make([]byte, 5<<20)}
	wantInError(t, settle(t, broker, queue.Address(), 1, large)[large], "stomp.max_frame_size")
	if results, err := sendOnce(t, broker, queue.Address(), large, numbered(0)); results[0].Outcome != bridge.Refused || results[1].Outcome != bridge.Accepted {
		t.Errorf("got %+v, %v", results, err)
	}
}

// A transaction that alone exceeds an ActiveMQ queue's memory can never commit, and
// RabbitMQ hangs up on a full queue with sends before and behind the one it refuses.
func TestSmallQueueTakesALargeBatch(t *testing.T) {
	for _, kind := range []testbroker.Kind{testbroker.ActiveMQ, testbroker.RabbitSTOMP} {
		t.Run(kind.Name, func(t *testing.T) {
			t.Parallel()
			const count = 100
			queue := kind.Shared(t).QueueWith(t, testbroker.QueueOptions{Capacity: 16})
			broker, ctx := stomp.New(queue.Endpoint()), patient(t)
			missing, drained := map[string]bool{}, make(chan error, 1)
			for _, m := range firstNumbered(count) {
				missing[string(m.Body)] = true
			}
			go func() {
				drained <- transfer.Drain(ctx, broker, queue.Address(), func(m *message.Message) bool {
					delete(missing, string(m.Body))
					return len(missing) > 0
				})
			}()
			if refused := settle(t, broker, queue.Address(), 10*count, firstNumbered(count)...); len(refused) > 0 {
				t.Errorf("refused: %v", refused)
			}
			must(t, <-drained)
		})
	}
}

func TestFullRabbitMQQueueIsNotBlamedOnALargeMessage(t *testing.T) {
	queue := fill(t, testbroker.RabbitSTOMP.Shared(t).QueueWith(t, testbroker.QueueOptions{Capacity: 2}), 2)
	broker := stomp.New(queue.Endpoint())
	for range 4 {
		results, err := sendOnce(t, broker, queue.Address(), &message.Message{Body: make([]byte, 1<<20)})
		if results[0].Outcome != bridge.Unknown {
			t.Fatalf("got %+v", results[0])
		}
		wantInError(t, err, "is full")
	}
}

func TestRabbitMQUserWhoMayNotDeclare(t *testing.T) {
	broker := testbroker.RabbitSTOMP.Shared(t)
	queue, missing := fill(t, broker.Queue(t), 1), broker.MissingQueue(testbroker.QueueOptions{})
	endpoint := queue.Endpoint()
	endpoint.Username = testbroker.RestrictedUsername
	restricted := stomp.New(endpoint)

	_, err := transfer.Take(patient(t), restricted, queue.Address(), 1)
	must(t, err)
	_, err = transfer.Take(patient(t), restricted, missing.Address(), 1)
	wantInError(t, err, missing.Name)
	wantInError(t, transfer.Fill(patient(t), restricted, missing.Address(), 1, numbered), "let it configure the queue")
}

func TestRabbitMQExpiresWhatItIsSent(t *testing.T) {
	queue := testbroker.RabbitSTOMP.Shared(t).Queue(t)
	broker, messages := stomp.New(queue.Endpoint()), firstNumbered(2)
	messages[0].Expiration = message.Now() - 1
	messages[1].Expiration = message.TimeOf(time.Now().AddDate(50, 0, 0))
	settle(t, broker, queue.Address(), 1, messages...)
	got, err := transfer.Take(patient(t), broker, queue.Address(), 1)
	must(t, err)
	if differences := bridgetest.Differences(messages[1], got[0]); len(differences) > 0 {
		t.Error(differences)
	}
}

func BenchmarkBacklog(b *testing.B) {
	for _, kind := range []testbroker.Kind{testbroker.ActiveMQ, testbroker.RabbitSTOMP} {
		b.Run(kind.Name, func(b *testing.B) {
			queue, m := kind.Shared(b).Queue(b), numbered(0)
			broker := stomp.New(queue.Endpoint())
			b.ReportAllocs()
			b.ResetTimer()
			must(b, transfer.Fill(patient(b), broker, queue.Address(), b.N, func(int) *message.Message { return m }))
			filling, left := b.Elapsed(), b.N
			must(b, transfer.Drain(patient(b), broker, queue.Address(), func(*message.Message) bool { left--; return left > 0 }))
			b.ReportMetric(float64(b.N)/filling.Seconds(), "sent/s")
			b.ReportMetric(float64(b.N)/(b.Elapsed()-filling).Seconds(), "received/s")
		})
	}
}
