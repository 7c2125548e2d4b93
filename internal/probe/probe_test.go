package probe

import (
	"context"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/config"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// targetOf allows for a busy machine. A probe that works takes only what it needs.
func targetOf(endpoint bridge.Endpoint) Target {
	return Target{Endpoint: endpoint, MaxMessageSize: 5 << 20, Time: 90 * time.Second}
}

// The brokers mostly wait, so all are tested at once, which t.Parallel allows only with a core for each.
func TestBrokers(t *testing.T) {
	t.Parallel()
	var running sync.WaitGroup
	defer running.Wait()
	for _, known := range []struct {
		kind        testbroker.Kind
		product     string
		has         []Feature
		limit, left int
	}{
		{testbroker.NATS, "NATS", []Feature{Confirms, Redelivery, Transactions, Duplicates, Settling, SizeLimit}, 1 << 20, 0},
		{testbroker.RabbitAMQP, "RabbitMQ over AMQP", []Feature{Confirms, Redelivery, Expiry}, 0, 0},
		{testbroker.RabbitSTOMP, "RabbitMQ over STOMP", []Feature{Confirms, Redelivery, Expiry, SizeLimit}, 4 << 20, 1},
		{testbroker.ActiveMQ, "ActiveMQ", []Feature{Confirms, Redelivery, Transactions, Settling, Selectors, Expiry}, 0, 2},
	} {
		running.Go(func() {
			t.Run(known.kind.Name, func(t *testing.T) {
				target := targetOf(known.kind.Shared(t).MissingQueue(testbroker.QueueOptions{}).Endpoint())
				began := time.Now()
				report, err := Run(t.Context(), target)
				must(t, err)
				t.Logf("in %v: %+v", time.Since(began), report)
				for _, check := range checks {
					want := map[bool]Answer{true: Yes, false: No}[slices.Contains(known.has, check.feature)]
					if got := report.Finding(check.feature); got.Answer != want || got.Detail == "" {
						t.Errorf("%s is %q, not %q: %s", check.feature, got.Answer, want, got.Detail)
					}
				}
				if !strings.HasPrefix(report.Make, known.product) || len(report.Left) != known.left {
					t.Errorf("the make is %q, and %q is left", report.Make, report.Left)
				}
				if report.RefusedSize < known.limit-headerRoom || report.RefusedSize > known.limit+known.limit/16 {
					t.Errorf("%d bytes were refused, and the limit is %d", report.RefusedSize, known.limit)
				}
			})
		})
	}
}

func TestRemovesItsQueueAfterAnInterrupt(t *testing.T) {
	t.Parallel()
	for _, kind := range []testbroker.Kind{testbroker.NATS, testbroker.RabbitAMQP} {
		endpoint := kind.Shared(t).MissingQueue(testbroker.QueueOptions{}).Endpoint()
		ctx, interrupt := context.WithCancel(t.Context())
		trial, err := reach(ctx, targetOf(endpoint))
		must(t, err)
		must(t, trial.makeQueue(ctx))
		interrupt()
		trial.cleanUp(ctx, nil)
		plain, err := brokerAt(endpoint)
		must(t, err)
		if err := trial.touch(t.Context(), plain); !errors.Is(err, bridge.ErrMissing) {
			t.Errorf("%s still has the queue: %v, %q", kind.Name, err, trial.report.Left)
		}
	}
}

func requireUntested(t *testing.T, endpoint bridge.Endpoint, reason string) {
	t.Helper()
	report, err := Run(t.Context(), targetOf(endpoint))
	must(t, err)
	for _, check := range checks {
		if got := report.Finding(check.feature); got.Answer != NotTested || !strings.Contains(got.Detail, reason) || len(report.Left) > 0 {
			t.Fatalf("got %+v", report)
		}
	}
}

func TestWithoutPermissionToDeclare(t *testing.T) {
	t.Parallel()
	for _, kind := range []testbroker.Kind{testbroker.RabbitAMQP, testbroker.RabbitSTOMP} {
		endpoint := kind.Shared(t).MissingQueue(testbroker.QueueOptions{}).Endpoint()
		endpoint.Username = testbroker.RestrictedUsername
		requireUntested(t, endpoint, "configure access")
	}
}

func TestStaysOutOfAStreamThatCoversItsName(t *testing.T) {
	t.Parallel()
	endpoint := testbroker.NATS.Private(t).MissingQueue(testbroker.QueueOptions{}).Endpoint()
	conn, err := nats.Connect(endpoint.URL.String(), nats.UserInfo(testbroker.Username, testbroker.Password))
	must(t, err)
	defer conn.Close()
	js, err := jetstream.New(conn)
	must(t, err)
	stream, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "all", Subjects: []string{"*"}})
	must(t, err)
	requireUntested(t, endpoint, errCovered.Error())
	if info, err := stream.Info(t.Context()); err != nil || info.State.LastSeq > 0 || info.State.Consumers > 0 {
		t.Fatalf("the stream was touched: %+v, %v", info, err)
	}
}

func TestUnreachable(t *testing.T) {
	t.Parallel()
	queue := testbroker.NATS.Shared(t).MissingQueue(testbroker.QueueOptions{})
	target := targetOf(queue.Endpoint())
	target.Endpoint.Password = "not-the-password"
	if _, err := Run(t.Context(), target); err == nil || strings.Contains(err.Error(), "not-the-password") {
		t.Errorf("with a wrong password: %v", err)
	}

	dead, proxy := queue.Proxied(t)
	proxy.Close()
	target = targetOf(dead.Endpoint())
	target.Fallbacks = []*url.URL{queue.URL}
	if trial, err := reach(t.Context(), target); err != nil || trial.report.Host != queue.URL.Host {
		t.Errorf("with a second URL: %v", err)
	}
}

func TestSizeSearch(t *testing.T) {
	for _, most := range []int{1, 5000, 1 << 20, 64 << 20} {
		for limit := 1; limit < 100<<20; limit += limit/3 + 1 {
			taken, refused, steps := 0, 0, 0
			for size := nextSize(0, 0, most); size > 0; size = nextSize(taken, refused, most) {
				if steps++; size > most || steps > 20 {
					t.Fatalf("step %d towards %d of %d sends %d", steps, limit, most, size)
				} else if size <= limit {
					taken = size
				} else {
					refused = size
				}
			}
			if limit >= most && taken != most || limit < most && (refused == 0 || refused-taken > max(limit/16, 2*headerRoom)) {
				t.Errorf("the search for %d of %d ends between %d and %d", limit, most, taken, refused)
			}
		}
	}
}

func TestLacks(t *testing.T) {
	path := filepath.Join(t.TempDir(), "router.hcl")
	must(t, os.WriteFile(path, []byte(`
broker "a" { url = "stomp://a.example" }
broker "b" { url = "stomp://b.example" }
store { dir = "data" }
route "once" {
  for_each  = ["x", "y"]
  guarantee = "exactly_once"
  from "b" { queue = each.key }
  to "a" {
    queue = "out"
    delay = "1s"
  }
}
route "direct" {
  reliability      = "direct"
  max_message_size = 2000
  from "a" {
    queue    = "in"
    selector = "n > 1"
  }
  to "a" {
    queue = "later"
    delay = "1s"
    ttl   = "1m"
  }
}`), 0o600))
	loaded, err := config.Load(path)
	must(t, err)
	report := &Report{RefusedSize: 1000, Findings: []Finding{{Settling, No, ""}, {Selectors, No, ""}, {Delay, No, ""}, {Expiry, NotTested, ""}}}
	want := []string{
		`route "once/x" needs settling for exactly_once`,
		`route "direct" needs selectors for the selector in its from`,
		`route "direct" needs delay for its delay, since it has no store`,
		`route "direct" sets max_message_size to 2000 bytes, which is over the size limit`,
	}
	if got := Lacks(loaded, loaded.Brokers[0], report); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	if got := Lacks(loaded, loaded.Brokers[1], report); got != nil {
		t.Errorf("the other broker lacks %q", got)
	}
}
