package filters_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/wasmrouter/wasmrouter/filters"
	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/wasm"
)

// shape is a body of any size: an item, repeated between two ends.
type shape struct{ before, item, after string }

func (s shape) body(size int) []byte {
	return []byte(s.before + strings.Repeat(s.item, (size-len(s.before)-len(s.after))/len(s.item)) + s.after)
}

const jsonItem = `{"sku":"SKU-0042","name":"Widget, large","qty":3,"price":19.99,"note":"Leave it with the neighbour at No. 7"}`

// In each order the ID comes last, which is the slowest place for it.
var (
	jsonOrder = shape{`{"items":[`, jsonItem + ",", `{}],"order":{"region":"EU","id":"ord-42"}}`}
	xmlOrder  = shape{
		`<s:Envelope xmlns:s="urn:soap"><s:Body><order>`,
		`<item sku="SKU-0042"><name>Nuts &amp; bolts</name><qty>3</qty><price>19.99</price></item>` + "\n",
		`<id>ord-42</id></order></s:Body></s:Envelope>`,
	}
)

// BenchmarkBuiltin runs under the default limits, and fails if a body does not fit them.
func BenchmarkBuiltin(b *testing.B) {
	host := wasm.NewHost(b.Context(), wasm.HostOptions{})
	defer host.Close()
	for _, test := range []struct {
		filter, variant, config string
		shape                   shape
	}{
		{"jsonid", "", `{"path":"order.id"}`, jsonOrder},
		{"jsonunit", "", `{"path":"order.id"}`, jsonOrder},
		{"jsonselect", "-keep", `{"path":"order.region","equals":"EU"}`, jsonOrder},
		{"jsonselect", "-drop", `{"path":"order.region","equals":"US"}`, jsonOrder},
		{"redact", "", `{"paths":["items.*.name"]}`, jsonOrder},
		{"split", "-array", `{"path":"items"}`, jsonOrder},
		{"split", "-lines", `{"lines":true}`, shape{item: jsonItem + "\n"}},
		{"xmlid", "", `{"path":"//order/id"}`, xmlOrder},
		{"xmltojson", "", `{"strip_namespaces":true}`, xmlOrder},
		{"xmltojson", "-dense", `{}`, shape{"<a>", "<b/>x", "</a>"}},
		{"cloudevent", "-json", `{"source":"/shop","type":"order"}`, jsonOrder},
		{"cloudevent", "-text", `{"source":"/shop","type":"order"}`, xmlOrder},
	} {
		module, _ := filters.Builtin(test.filter)
		for _, size := range []int{200, 1 << 10, 10 << 20} {
			b.Run(fmt.Sprintf("%s%s/%dB", test.filter, test.variant, size), func(b *testing.B) {
				filter, err := host.Load(b.Context(), wasm.Spec{Module: module, Config: []byte(test.config)})
				if err != nil {
					b.Fatal(err)
				}
				m := &message.Message{ID: "ID:broker-1:1:1:42", Timestamp: 1, Kind: message.Text, Body: test.shape.body(size)}
				var out []*message.Message
				for b.Loop() {
					if out, err = filter.Apply(m, out[:0]); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
