package bridgetest

import (
	"bytes"
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"github.com/wasmrouter/wasmrouter/message"
)

func wholeMessage(t *trial) {
	queue := t.reach(t.broker.Queue(t))
	source, sink := t.read(queue), t.write(queue)
	for _, sample := range Samples() {
		t.Log(sample.Name)
		before := sample.Message.Clone()
		sink.accept(sample.Message)
		if !reflect.DeepEqual(before, sample.Message) {
			t.Errorf("%s: the sink changed a message that it shares", sample.Name)
		}
		delivery := source.next(1)[0]
		source.ack(delivery)
		for _, difference := range Differences(sample.Message, delivery.Message) {
			t.Errorf("%s: %s", sample.Name, difference)
		}
	}
}

// Differences lists how a message changed on its way. These are no changes:
// a broker adding annotations, or an ID, timestamp, priority or body kind where
// the producer stated none; text losing or gaining the mark "untyped"; and the
// order of properties or of a map's keys.
func Differences(sent, got *message.Message) (differences []string) {
	differ := func(what string, sent, got any) {
		differences = append(differences, fmt.Sprintf("%s was %.200q, and is now %.200q", what, fmt.Sprint(sent), fmt.Sprint(got)))
	}
	spell := func(value message.Value) string { return string(canonical(value).AppendJSON(nil)) }

	want := *sent
	want.ID, want.Timestamp = cmp.Or(sent.ID, got.ID), cmp.Or(sent.Timestamp, got.Timestamp)
	want.Redeliveries, want.Destination = got.Redeliveries, got.Destination
	if sent.Priority.Level() == got.Priority.Level() {
		want.Priority = got.Priority
	}
	if sent.Kind == message.Unstated && got.Kind == message.Bytes {
		want.Kind = got.Kind
	}
	// Going by the struct's own list means that no later field is forgotten.
	wantFields, gotFields := reflect.ValueOf(want), reflect.ValueOf(*got)
	for i := range wantFields.NumField() {
		if a, b := wantFields.Field(i), gotFields.Field(i); a.Type().Comparable() && !a.Equal(b) {
			differ(wantFields.Type().Field(i).Name, a, b)
		}
	}

	if !bytes.Equal(sent.Body, got.Body) {
		sentValue, sentErr := message.ParseValueJSON(sent.Body)
		gotValue, gotErr := message.ParseValueJSON(got.Body)
		structured := slices.Contains([]message.BodyKind{message.Map, message.Stream, message.Single}, sent.Kind)
		if !structured || sentErr != nil || gotErr != nil || spell(sentValue) != spell(gotValue) {
			differ("the body", string(sent.Body), string(got.Body))
		}
	}

	kept := func(what string, sent, got message.Properties) {
		for _, property := range sent {
			now := "absent"
			if value, found := got.Get(property.Name); found {
				now = spell(value)
			}
			if now != spell(property.Value) {
				differ(fmt.Sprintf("%s %q", what, property.Name), spell(property.Value), now)
			}
		}
	}
	kept("annotation", sent.Annotations, got.Annotations)
	kept("property", sent.Properties, got.Properties)
	for _, property := range got.Properties {
		if _, found := sent.Properties.Get(property.Name); !found {
			differ(fmt.Sprintf("property %q", property.Name), "absent", spell(property.Value))
		}
	}
	return differences
}

func canonical(value message.Value) message.Value {
	var items []message.Value
	for _, item := range value.Items() {
		items = append(items, canonical(item))
	}
	switch value.Type() {
	case message.TypeUntyped:
		return message.StringValue(value.Raw())
	case message.TypeList:
		return message.ListValue(items...)
	case message.TypeArray:
		return message.ArrayValue(items...)
	case message.TypeMap:
		pairs := slices.SortedFunc(slices.Chunk(items, 2), func(a, b []message.Value) int {
			return bytes.Compare(a[0].AppendJSON(nil), b[0].AppendJSON(nil))
		})
		return message.MapValue(slices.Concat(pairs...)...)
	}
	return value
}
