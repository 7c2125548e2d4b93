package e2e

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/wasmrouter/wasmrouter/internal/compress"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/router"
)

func text(body string) *message.Message {
	return &message.Message{Kind: message.Text, Body: []byte(body)}
}

func TestFiltersSelectExtractAndTransform(t *testing.T) {
	t.Parallel()
	nats := testbroker.NATS.Shared(t)
	from, to, dead := nats.Queue(t), nats.Queue(t), nats.Queue(t)
	send(t, from, text(`{"id":"a","region":"US","card":"1"}`), text(`{"region":"EU","card":"2"}`), text(`{"id":"c","region":"EU","card":"3"}`))

	running := startRouter(t, routeConfig(from, to, deadLetterBlock(dead),
		filterBlock("jsonselect", `{ path = "region", equals = "EU" }`),
		filterBlock("redact", `{ paths = ["card"] }`),
		filterBlock("jsonid", `{ path = "id" }`)))

	if got := take(t, to, 1)[0]; got.ID != "c" || string(got.Body) != `{"id":"c","region":"EU","card":"[redacted]"}` {
		t.Errorf("got %q with the body %s", got.ID, got.Body)
	}
	letter := take(t, dead, 1)[0]
	if reason := reasonOf(letter); string(letter.Body) != `{"region":"EU","card":"2"}` || !strings.Contains(reason, "jsonid") {
		t.Errorf("the dead letter is %s, because %q; want the unfiltered message and the filter's name", letter.Body, reason)
	}
	running.stop()
	expectEmpty(t, to)
	expectEmpty(t, dead)
}

// TestCompressedTextCrossesEveryProtocol has three hops: one compresses, one has a
// filter that reads each body and edits the last, and one restores it.
func TestCompressedTextCrossesEveryProtocol(t *testing.T) {
	t.Parallel()
	first, second := testbroker.RabbitAMQP.Shared(t).Queue(t), testbroker.ActiveMQ.Shared(t).Queue(t)
	third, last := testbroker.NATS.Shared(t).Queue(t), testbroker.RabbitAMQP.Shared(t).Queue(t)
	copies := testbroker.NATS.Shared(t).Queue(t)

	large := `{"keep":true,"text":"` + strings.Repeat("héllo ", 10_000) + `"}`
	gzipped := text(large)
	gzipped.Body, _ = compress.Gzip.Compress(gzipped.Body)
	gzipped.ContentEncoding = "gzip"
	secret, redacted := `{"card":"1",`+large[1:], `{"card":"[redacted]",`+large[1:]
	send(t, first, text(large), text(`{"keep":true}`), gzipped, text(secret))

	startRouter(t, brokerBlock("rabbit", first)+brokerBlock("active", second)+brokerBlock("nats", third)+fmt.Sprintf(`
route "compress" {
  from "rabbit" { queue = %q }
  order = "total"
  to "active" {
    queue = %q
    compress { above = "4KiB" }
  }
}
route "filter" {
  from "active" { queue = %[2]q }
  order = "total"
  %[6]s
  to "nats" { queue = %[3]q }
  to "nats" { queue = %[5]q }
}
route "restore" {
  from "nats" { queue = %[3]q }
  order = "total"
  to "rabbit" {
    queue      = %[4]q
    decompress = true
  }
}`, first.Name, second.Name, third.Name, last.Name, copies.Name, filterBlock("redact", `{ paths = ["card"] }`)))

	between := take(t, copies, 4)
	if plain, err := compress.Zstd.Decompress(between[0].Body, len(large)); err != nil || string(plain) != large || between[0].ContentEncoding != "zstd" {
		t.Errorf("the large message is not one zstd frame: encoding %q, error %v", between[0].ContentEncoding, err)
	}
	if between[1].ContentEncoding != "" {
		t.Errorf("the small message has the encoding %q", between[1].ContentEncoding)
	}
	if between[2].ContentEncoding != "gzip" || !bytes.Equal(between[2].Body, gzipped.Body) {
		t.Errorf("the gzipped message changed, to the encoding %q", between[2].ContentEncoding)
	}
	if edited, err := compress.Inflate(between[3], len(redacted)); err != nil || string(edited.Body) != redacted {
		t.Errorf("the edited message does not match its encoding %q: error %v", between[3].ContentEncoding, err)
	}
	for i, got := range take(t, last, 4) {
		if want := []string{large, `{"keep":true}`, large, redacted}[i]; string(got.Body) != want || got.Kind != message.Text || got.ContentEncoding != "" {
			t.Errorf("message %d came out as %v with the encoding %q and %d bytes", i, got.Kind, got.ContentEncoding, len(got.Body))
		}
	}
}

func TestSelectorsAndFiltersOfOneDestination(t *testing.T) {
	t.Parallel()
	for name, more := range map[string][2]string{"direct": {}, "exactly once": {`guarantee = "exactly_once"`, withStore}} {
		t.Run(name, func(t *testing.T) {
			nats := testbroker.NATS.Shared(t)
			from, large, rest, parts, dead := nats.Queue(t), nats.Queue(t), nats.Queue(t), nats.Queue(t), nats.Queue(t)
			order := func(quantity, body string) *message.Message {
				m := inUnit("a", body)
				m.Properties.Set("qty", message.UntypedValue(quantity))
				return m
			}
			send(t, from, order("0", `["dropped"]`), order("101", `[1,1]`), order("7", `not JSON`), order("99", `[3]`))

			config := routeConfig(from, large, more[0], `drop_unless = "qty > 0"`, deadLetterBlock(dead),
				fmt.Sprintf("to \"to\" {\nqueue = %q\notherwise = true\n}", rest.Name),
				fmt.Sprintf("to \"to\" {\nqueue = %q\n%s}", parts.Name, filterBlock("split", "{}")))
			running := startRouter(t, withInTo(config, `when = "qty > 100"`)+more[1])
			expectBodies(t, large, `[1,1]`)
			expectBodies(t, rest, `not JSON`, `[3]`)
			expectBodies(t, parts, `1`, `1`, `3`)
			if to, _ := take(t, dead, 1)[0].Properties.Get(router.ToProperty); to.String() != "to/"+parts.Name {
				t.Errorf("the dead letter failed at %q", to)
			}
			running.stop()
			for _, queue := range []*testbroker.Queue{large, rest, parts, dead} {
				expectEmpty(t, queue)
			}
		})
	}
}

func TestBrokerSelectorLeavesOtherMessagesOrIsRefused(t *testing.T) {
	t.Parallel()
	for _, kind := range []testbroker.Kind{testbroker.ActiveMQ, testbroker.RabbitAMQP, testbroker.RabbitAMQPQuorum, testbroker.RabbitSTOMP} {
		t.Run(kind.Name, func(t *testing.T) {
			from, to := kind.Shared(t).Queue(t), testbroker.NATS.Shared(t).Queue(t)
			wanted := text("wanted")
			wanted.Properties.Set("region", message.StringValue("E:U"))
			send(t, from, text("other"), wanted)

			running := startRouter(t, addTo(routeConfig(from, to), `from "from"`, `selector = "region = 'E:U'"`))
			if kind.Name == testbroker.ActiveMQ.Name {
				expectBodies(t, to, "wanted")
			} else {
				running.awaitLog("would ignore the selector")
			}
			running.stop()
			expectEmpty(t, to)
			expectBodies(t, from, "other")
		})
	}
}
