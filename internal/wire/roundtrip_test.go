package wire_test

import (
	"flag"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/wasmrouter/wasmrouter/internal/wire"
	"github.com/wasmrouter/wasmrouter/message"
)

func TestMain(m *testing.M) {
	// The command line, which is parsed later, may ask for others.
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "1000")
	os.Exit(m.Run())
}

var (
	texts = rapid.OneOf(
		rapid.SampledFrom([]string{"", "7", "true", " edge", "a\r\nb", "\xff", "%41;,", "1;u", "NON_PERSISTENT", "queue://q"}),
		rapid.String())
	names = rapid.OneOf(texts, rapid.StringMatching(`[a-z]{1,3}`), rapid.SampledFrom(append([]string{
		"type", "Nats-Msg-Id", wire.MetaHeader, message.UnitOfOrderProperty}, wire.JMSNames[:]...)))
	scalars = rapid.OneOf(
		rapid.Just(message.Value{}), rapid.Map(rapid.Bool(), message.BoolValue), rapid.Map(rapid.Int8(), message.ByteValue),
		rapid.Map(rapid.Int64(), message.LongValue), rapid.Map(rapid.Uint64(), message.ULongValue),
		rapid.Map(rapid.Float32(), message.FloatValue), rapid.Map(rapid.Float64(), message.DoubleValue),
		rapid.Map(texts, message.StringValue), rapid.Map(texts, message.UntypedValue), rapid.Map(texts, message.SymbolValue),
		rapid.Map(rapid.SliceOf(rapid.Byte()), message.BytesValue))
	values = rapid.OneOf(scalars, scalars,
		rapid.Map(rapid.SliceOfN(scalars, 0, 3), func(items []message.Value) message.Value { return message.ListValue(items...) }),
		rapid.Map(rapid.SliceOfN(rapid.Map(texts, message.UntypedValue), 0, 3), func(items []message.Value) message.Value { return message.ArrayValue(items...) }))
	properties = rapid.SliceOfNDistinct(rapid.Custom(func(t *rapid.T) message.Property {
		return message.Property{Name: names.Draw(t, "name"), Value: values.Draw(t, "value")}
	}), 0, 40, func(p message.Property) string { return p.Name })
)

func drawMessage(t *rapid.T) *message.Message {
	text := func() string { return texts.Draw(t, "field") }
	moment := func() message.Time { return message.Time(rapid.Int64().Draw(t, "time")) }
	return &message.Message{
		ID: text(), CorrelationID: text(), Type: text(), GroupID: text(), UserID: text(), ContentType: text(), ContentEncoding: text(),
		ReplyTo:  message.Address{Kind: message.AddressKind(rapid.IntRange(0, 4).Draw(t, "reply")), Name: text()},
		GroupSeq: rapid.Uint32().Draw(t, "seq"), Priority: message.Priority(rapid.IntRange(0, 256).Draw(t, "priority")),
		NonPersistent: rapid.Bool().Draw(t, "mode"), Timestamp: moment(), Expiration: moment(), DeliveryTime: moment(),
		Properties: properties.Draw(t, "properties"), Annotations: properties.Draw(t, "annotations"),
		Kind: message.BodyKind(rapid.IntRange(0, int(message.Single)).Draw(t, "kind")), Body: []byte(text()),
	}
}

// roundTrip says how a message changes on its way, beyond a string losing its type.
func roundTrip(p *wire.Protocol, sent *message.Message) error {
	headers, err := p.Encode(nil, sent, message.Unstated)
	if err != nil {
		return err
	}
	seen := map[string]bool{}
	for _, header := range headers {
		if p.IsControl(header.Name) || !p.CarriesName(header.Name) || !p.CarriesValue(header.Value) || seen[header.Name] && !p.Repeats {
			return fmt.Errorf("the protocol cannot carry %q", header)
		}
		seen[header.Name] = true
	}
	got, want := decode(p, sent.Body, headers), *sent
	kept := func(got, want message.Properties) bool {
		return len(got) == len(want) && !slices.ContainsFunc(want, func(property message.Property) bool {
			value, found := got.Get(property.Name)
			lostType := property.Value.Type() == message.TypeString && value.Equal(message.UntypedValue(property.Value.Raw()))
			return !found || !value.Equal(property.Value) && !lostType
		})
	}
	want.Properties, want.Annotations = got.Properties, got.Annotations
	if !kept(got.Properties, sent.Properties) || !kept(got.Annotations, sent.Annotations) || !reflect.DeepEqual(*got, want) {
		return fmt.Errorf("sent %+v\nas   %q\ngot  %+v", *sent, headers, *got)
	}
	return nil
}

func TestRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		if err := roundTrip(rapid.SampledFrom([]*wire.Protocol{plain, poor}).Draw(t, "protocol"), drawMessage(t)); err != nil {
			t.Fatal(err)
		}
	})
}

// FuzzDecode checks that whatever headers make of a message, it survives the next hop.
func FuzzDecode(f *testing.F) {
	f.Add("JMSType: order\nqty: 3\nnote: two lines\n"+orderMeta, []byte("hello"))
	f.Add("JMS_BEA_UnitOfOrder: g\nrouter_meta: 1;u;f,JMSXUserID,ann;a,x,list,%5B1%5D;b,0,none", []byte{})
	f.Add("JMSPriority: high\nJMSPriority: 3\nrouter_meta: 1;\nrouter_meta: 2", []byte{})
	f.Fuzz(func(t *testing.T, lines string, body []byte) {
		for _, p := range []*wire.Protocol{plain, poor} {
			if err := roundTrip(p, decode(p, body, headersOf(strings.Split(lines, "\n")...))); err != nil {
				t.Fatal(err)
			}
		}
	})
}
