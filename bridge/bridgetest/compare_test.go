package bridgetest

import (
	"testing"

	"github.com/wasmrouter/wasmrouter/message"
)

func TestDifferencesTellsEverySampleFromEveryOther(t *testing.T) {
	samples := Samples()
	for _, sent := range samples {
		for _, got := range samples {
			changes := append(Differences(sent.Message, got.Message), Differences(got.Message, sent.Message)...)
			if (len(changes) == 0) != (sent.Name == got.Name) {
				t.Errorf("%s against %s: %q", sent.Name, got.Name, changes)
			}
		}
	}
}

func TestDifferencesSeesAChangedType(t *testing.T) {
	with := func(value message.Value) *message.Message {
		return &message.Message{Properties: message.Properties{{Name: "qty", Value: value}}}
	}
	for _, changed := range []message.Value{message.LongValue(3), message.UntypedValue("3")} {
		if len(Differences(with(message.IntValue(3)), with(changed))) != 1 {
			t.Errorf("an int passes for a %v", changed.Type())
		}
	}
}
