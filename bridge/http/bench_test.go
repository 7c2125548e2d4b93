package http_test

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/wasmrouter/wasmrouter/bridge"
	httpbridge "github.com/wasmrouter/wasmrouter/bridge/http"
	"github.com/wasmrouter/wasmrouter/message"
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

// BenchmarkListener posts over one connection to a route that acknowledges at once. Its figures include the client's.
func BenchmarkListener(b *testing.B) {
	for _, c := range []struct{ size, properties, routes, batch int }{
		{100, 0, 1, 0}, {100, 200, 1, 0}, {100, 0, 500, 0}, {16 << 20, 0, 1, 0}, {100, 0, 1, 10}, {1 << 10, 4, 1, 10_000},
	} {
		b.Run(fmt.Sprintf("%dB/%dproperties/%droutes/batch%d", c.size, c.properties, c.routes, c.batch), func(b *testing.B) {
			l := listen(b, httpbridge.ListenOptions{})
			for n := range c.routes - 1 {
				attach(b, l, strconv.Itoa(n), message.Address{Kind: message.Queue, Name: strconv.Itoa(n)}, 1)
			}
			source := attach(b, l, "route", orders, 4096)
			var route sync.WaitGroup
			b.Cleanup(route.Wait)
			route.Go(func() {
				var tags []bridge.Tag
				for batch, err := make([]bridge.Delivery, 0, 256), error(nil); err == nil; err = cmp.Or(err, source.Ack(tags)) {
					batch, err = source.Receive(b.Context(), batch[:0])
					tags = tags[:0]
					for _, delivery := range batch {
						tags = append(tags, delivery.Tag)
					}
				}
			})
			m := sized(c.size, c.properties)
			address, body, headers := l.URL().String()+"/queues/orders", string(m.Body), []string{}
			if c.batch > 0 {
				address, body = address+"?batch", strings.Repeat(string(m.AppendJSON(nil))+"\n", c.batch)
			} else {
				for _, property := range m.Properties {
					headers = append(headers, property.Name+": "+property.Value.String())
				}
			}
			b.ReportAllocs()
			for b.Loop() {
				ask("POST", address, body, headers...).expect(b, http.StatusNoContent, "")
			}
		})
	}
}

// BenchmarkProducer sends through the Go library and a webhook's sink. Its figures include the server's.
func BenchmarkProducer(b *testing.B) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	defer server.Close()
	for _, c := range []struct{ size, properties int }{{100, 0}, {100, 200}, {16 << 20, 0}} {
		b.Run(fmt.Sprintf("%dB/%dproperties", c.size, c.properties), func(b *testing.B) {
			webhook := httpbridge.Webhook(bridge.Endpoint{URL: parse(b, server.URL)}, httpbridge.WebhookOptions{})
			producer, err := bridge.OpenProducer(b.Context(), webhook, orders)
			must(b, err)
			m := sized(c.size, c.properties)
			b.ReportAllocs()
			b.ResetTimer()
			for n := range b.N {
				must(b, producer.WithUnit(strconv.Itoa(n%1000)).SendAsync(b.Context(), m, nil))
			}
			must(b, producer.Close(b.Context()))
		})
	}
}

func sized(size, properties int) *message.Message {
	m := &message.Message{Kind: message.Text, Body: bytes.Repeat([]byte("x"), size)}
	for n := range properties {
		m.Properties.Set("orderField"+strconv.Itoa(n), message.StringValue("value"))
	}
	return m
}
