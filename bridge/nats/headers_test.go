package nats

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/wire"
	"github.com/wasmrouter/wasmrouter/message"
)

// One encoder and one decoder serve a series of messages, as they do in a sink and a source.
func TestHeadersSurviveTheLibraryAndLeaveNoDecoy(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	texts := []string{"a", "b", "Status", "", " x", "a\r\nNats-Rollup: all", "é\xff", "a:b", "\x00", "nats-ttl", msgIDHeader, "X-" + lastMsgIDHeader, wire.MetaHeader}
	text := func() message.Value { return message.UntypedValue(texts[random.IntN(len(texts))]) }
	for _, hidesDecoys := range []bool{false, true} {
		writing, reading := encoder{hidesDecoys: hidesDecoys}, decoder{}
		for range 3000 {
			sent := &message.Message{CorrelationID: text().Raw(), Body: []byte(text().Raw())}
			for range random.IntN(3) {
				sent.Properties.Set(text().Raw(), []message.Value{text(), text(), message.ArrayValue(text(), text())}[random.IntN(3)])
			}
			header, err := writing.encode(bridge.Envelope{Message: sent, Key: bridge.Key{1}})
			if err != nil {
				t.Fatal(err)
			}
			block := "NATS/1.0\r\n"
			for name, values := range header {
				for _, value := range values {
					block += name + ": " + value + "\r\n"
				}
			}
			if strings.Count(strings.ToLower(block), "\nnats-") != 1 || hidesDecoys && isDecoy(strings.Replace(block, msgIDHeader, "", 1)) {
				t.Fatalf("a server could misread %q", block)
			}
			parsed, _ := nats.DecodeHeadersMsg([]byte(block + "\r\n"))
			got, err := reading.decode(&nats.Msg{Header: parsed, Data: sent.Body}, message.Queue)
			if err != nil || got.CorrelationID != sent.CorrelationID || len(got.Properties) != len(sent.Properties) {
				t.Fatalf("sent %+v, got %+v and %v", sent, got, err)
			}
			for _, property := range sent.Properties {
				if value, _ := got.Properties.Get(property.Name); !value.Equal(property.Value) {
					t.Fatalf("sent %+v, got %+v", sent, got)
				}
			}
		}
	}
}

// BenchmarkHeaders is all that the bridge adds to a relay that passes the library's headers on.
func BenchmarkHeaders(b *testing.B) {
	for _, count := range []int{4, 200, 10_000, 100_000} {
		msg := &nats.Msg{Subject: "q", Data: []byte("body"), Header: nats.Header{"JMSXGroupID": {"c42"}}}
		for i := range count {
			msg.Header.Set(fmt.Sprint("property", i), fmt.Sprint("value", i))
		}
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			var reading decoder
			var writing encoder
			b.ReportAllocs()
			for b.Loop() {
				m, _ := reading.decode(msg, message.Queue)
				if _, err := writing.encode(bridge.Envelope{Message: m, Key: bridge.Key{1}}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
