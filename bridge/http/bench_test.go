package http_test

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"testing"

	"github.com/wasmrouter/wasmrouter/bridge"
	httpbridge "github.com/wasmrouter/wasmrouter/bridge/http"
)

// BenchmarkWebhook sets the sink beside a bare client, with 32 requests of 1 KiB at a time.
func BenchmarkWebhook(b *testing.B) {
	const units = 32
	body := bytes.Repeat([]byte("x"), 1024)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	defer server.Close()
	b.Run("bare", func(b *testing.B) {
		client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: units}}
		var senders sync.WaitGroup
		for unit := range units {
			senders.Go(func() {
				for n := unit; n < b.N; n += units {
					response, err := client.Post(server.URL, "text/plain", bytes.NewReader(body))
					if err != nil {
						b.Error(err)
						return
					}
					response.Body.Close()
				}
			})
		}
		senders.Wait()
	})
	b.Run("sink", func(b *testing.B) {
		sink, results := openSink(b, httpbridge.Webhook(bridge.Endpoint{URL: parse(b, server.URL)}, httpbridge.WebhookOptions{}), orders)
		sent := envelope(0, "", string(body))
		for n := range b.N + units {
			if n >= units {
				results.expect(b, 0, bridge.Accepted)
			}
			sent.Unit = strconv.Itoa(n)
			send(b, sink, sent)
		}
	})
}
