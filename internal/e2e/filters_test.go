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

func filterBlock(builtin, config string) string {
	return fmt.Sprintf("filter %q {\n module = \"builtin:%[1]s\"\n config = %s\n}\n", builtin, config)
}

func text(body string) *message.Message {
	return &message.Message{Kind: message.Text, Body: []byte(body)}
}

func TestFiltersSelectExtractAndTransform(t *testing.T) {
	nats := testbroker.NATS.Shared(t)
	from, to, dead := nats.Queue(t), nats.Queue(t), nats.Queue(t)
	send(t, from, text(`{"id":"a","region":"US","card":"1"}`), text(`{"region":"EU","card":"2"}`), text(`{"id":"c","region":"EU","card":"3"}`))

	running := startRouter(t, routeConfig(from, to, fmt.Sprintf(`dead_letter "from" { queue = %q }`, dead.Name),
		filterBlock("jsonselect", `{ path = "region", equals = "EU" }`),
		filterBlock("redact", `{ paths = ["card"] }`),
		filterBlock("jsonid", `{ path = "id" }`)))

	if got := take(t, to, 1)[0]; got.ID != "c" || string(got.Body) != `{"id":"c","region":"EU","card":"[redacted]"}` {
		t.Errorf("got %q with the body %s", got.ID, got.Body)
	}
	letter := take(t, dead, 1)[0]
	if reason, _ := letter.Properties.Get(router.ErrorProperty); string(letter.Body) != `{"region":"EU","card":"2"}` || !strings.Contains(reason.String(), "jsonid") {
		t.Errorf("the dead letter is %s, because %q; want the unfiltered message and the filter's name", letter.Body, reason)
	}
	running.stop()
	expectEmpty(t, to)
	expectEmpty(t, dead)
}

// TestCompressedTextCrossesEveryProtocol has three hops: one compresses, one only
// reads the body in a filter, and one restores it.
func TestCompressedTextCrossesEveryProtocol(t *testing.T) {
	first, second := testbroker.RabbitAMQP.Shared(t).Queue(t), testbroker.ActiveMQ.Shared(t).Queue(t)
	third, last := testbroker.NATS.Shared(t).Queue(t), testbroker.RabbitAMQP.Shared(t).Queue(t)
	copies := testbroker.NATS.Shared(t).Queue(t)

	large := `{"keep":true,"text":"` + strings.Repeat("héllo ", 10_000) + `"}`
	gzipped := text(large)
	gzipped.Body, _ = compress.Gzip.Compress(gzipped.Body)
	gzipped.ContentEncoding = "gzip"
	send(t, first, text(large), text(`{"keep":true}`), gzipped)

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
}`, first.Name, second.Name, third.Name, last.Name, copies.Name, filterBlock("jsonselect", `{ path = "keep", equals = true }`)))

	between := take(t, copies, 3)
	if plain, err := compress.Zstd.Decompress(between[0].Body, len(large)); err != nil || string(plain) != large || between[0].ContentEncoding != "zstd" {
		t.Errorf("the large message is not one zstd frame: encoding %q, error %v", between[0].ContentEncoding, err)
	}
	if between[1].ContentEncoding != "" {
		t.Errorf("the small message has the encoding %q", between[1].ContentEncoding)
	}
	if between[2].ContentEncoding != "gzip" || !bytes.Equal(between[2].Body, gzipped.Body) {
		t.Errorf("the gzipped message changed, to the encoding %q", between[2].ContentEncoding)
	}
	for i, got := range take(t, last, 3) {
		if want := []string{large, `{"keep":true}`, large}[i]; string(got.Body) != want || got.Kind != message.Text || got.ContentEncoding != "" {
			t.Errorf("message %d came out as %v with the encoding %q and %d bytes", i, got.Kind, got.ContentEncoding, len(got.Body))
		}
	}
}
