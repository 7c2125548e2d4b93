package wasm_test

import (
	"bytes"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/wasm"
)

// TestConformance holds every SDK to the same cases.
func TestConformance(t *testing.T) {
	for name, test := range map[string]func(*testing.T, []byte){
		"UnchangedMessageIsPassedOnItself":        testUnchangedMessageIsPassedOnItself,
		"EveryHeaderAndTypeSurvivesTheGuest":      testEveryHeaderAndTypeSurvivesTheGuest,
		"RandomMessagesSurviveTheGuest":           testRandomMessagesSurviveTheGuest,
		"OneChangeLeavesTheRest":                  testOneChangeLeavesTheRest,
		"DropFailAndSplit":                        testDropFailAndSplit,
		"JSONFunctions":                           testJSONFunctions,
		"GuestHasTimeAndRandomnessAndNothingElse": testGuestHasTimeAndRandomnessAndNothingElse,
		"LogsAndCounters":                         testLogsAndCounters,
		"OnlyATrapDiscardsTheInstance":            testOnlyATrapDiscardsTheInstance,
		"ConcurrentCallsDoNotMix":                 testConcurrentCallsDoNotMix,
		"HeadersLargerThanTheInbox":               testHeadersLargerThanTheInbox,
		"ValuesAreRead":                           testValuesAreRead,
		"ManyLookupsSeeEachChange":                testManyLookupsSeeEachChange,
		"Config":                                  testConfig,
		"BodyIsCopiedOnlyOnDemand":                testBodyIsCopiedOnlyOnDemand,
		"LargestBody":                             testLargestBody,
		"RunawayIsStopped":                        testRunawayIsStopped,
		"StartIsLimited":                          testStartIsLimited,
	} {
		for language, probe := range probes {
			t.Run(language+"/"+name, func(t *testing.T) { test(t, probe(t)) })
		}
	}
}

func testUnchangedMessageIsPassedOnItself(t *testing.T, probe []byte) {
	filter := load(t, wasm.Spec{Module: probe})
	for _, action := range []string{"", "same"} {
		if m := fullMessage(action); applyOne(t, filter, m) != m {
			t.Errorf("%q: got a copy", action)
		}
	}
}

func testEveryHeaderAndTypeSurvivesTheGuest(t *testing.T, probe []byte) {
	m := fullMessage("rewrite")
	out, err := load(t, wasm.Spec{Module: probe}).Apply(m, nil)
	if err != nil || len(out) != 2 {
		t.Fatalf("got %d messages and error %v", len(out), err)
	}
	wantEqual(t, out[0], fullMessage("rewrite"))
	wantEqual(t, out[1], &message.Message{
		GroupID: "c42", GroupSeq: 2, Priority: message.PriorityOf(4), Redeliveries: 2, Marks: m.Marks,
		Properties: message.Properties{}, Annotations: message.Properties{}, Body: []byte{},
	})
	wantEqual(t, m, fullMessage("rewrite"))
}

func testOneChangeLeavesTheRest(t *testing.T, probe []byte) {
	filter := load(t, wasm.Spec{Module: probe})
	for action, change := range map[string]func(*message.Message){
		"id":     func(m *message.Message) { m.ID = "new" },
		"unit":   func(m *message.Message) { m.GroupID = "u1" },
		"choose": func(m *message.Message) { m.Marks.Destinations = []string{"a", "b"} },
	} {
		m, want := fullMessage(action), fullMessage(action)
		change(want)
		got := applyOne(t, filter, m)
		wantEqual(t, got, want)
		wantEqual(t, m, fullMessage(action))
		if &got.Body[0] != &m.Body[0] {
			t.Errorf("%s: the body was copied", action)
		}
	}
	if !applyOne(t, filter, &message.Message{Type: "unit", GroupID: "u1"}).Marks.UnitSet {
		t.Error("a unit that was set to what it was is not marked")
	}
}

func testDropFailAndSplit(t *testing.T, probe []byte) {
	filter := load(t, wasm.Spec{Module: probe})
	if out, err := filter.Apply(&message.Message{Type: "drop"}, nil); err != nil || len(out) != 0 {
		t.Fatalf("drop: got %d messages and error %v", len(out), err)
	}
	wantFailure(t, filter, &message.Message{Type: "fail"}, "no thanks")

	earlier := &message.Message{}
	out, err := filter.Apply(&message.Message{Type: "split", ID: "m", Body: []byte("a b")}, []*message.Message{earlier})
	part := func(body string, index int64) *message.Message {
		return &message.Message{Type: "split", ID: "m", Body: []byte(body), Properties: message.Properties{
			{Name: "shared", Value: message.BoolValue(true)}, {Name: "index", Value: message.LongValue(index)},
		}}
	}
	wantEqual(t, err, nil)
	wantEqual(t, out, []*message.Message{earlier, part("a", 0), part("b", 1)})
}

func testJSONFunctions(t *testing.T, probe []byte) {
	filter := load(t, wasm.Spec{Module: probe})
	for _, value := range []string{`[1, 2]`, `"` + strings.Repeat("x", 20_000) + `"`} { // the second outgrows the SDK's buffer
		got := applyOne(t, filter, &message.Message{Type: "json", Body: []byte(`{"a":{"b":` + value + `}, "z":1.0}`)})
		wantEqual(t, string(got.Body), `{"z":1.0,"copy":{"of":`+value+`},"name":"x\"y"}`)
	}
	for _, body := range []string{"", `text {"a":{"b":1}}`, `{"a":{"b":12`, `{"a":{"b":nope}}`, strings.Repeat("[", 8<<20)} {
		wantFailure(t, filter, &message.Message{Type: "json", Body: []byte(body)}, "not valid JSON")
	}
}

func testGuestHasTimeAndRandomnessAndNothingElse(t *testing.T, probe []byte) {
	t.Setenv("SECRET", "x")
	filter := load(t, wasm.Spec{Module: probe})
	before := message.Now()
	first := applyOne(t, filter, &message.Message{Type: "world"})
	if first.Timestamp < before || first.Timestamp > message.Now() {
		t.Errorf("the guest's time is %v", first.Timestamp.Std())
	}
	wantEqual(t, first.Properties, message.Properties{{Name: "files", Value: message.BoolValue(false)}, {Name: "environment", Value: message.LongValue(0)}})

	wantFailure(t, filter, &message.Message{Type: "panic"}, "panic")
	second := applyOne(t, filter, &message.Message{Type: "world"})
	if second.ID == first.ID || first.CorrelationID != "" && second.CorrelationID == first.CorrelationID {
		t.Error("a new instance repeats the random numbers of the last")
	}
}

func testLogsAndCounters(t *testing.T, probe []byte) {
	logs.reset()
	filter := load(t, wasm.Spec{Module: probe})
	applyOne(t, filter, &message.Message{Type: "report"})
	applyOne(t, filter, &message.Message{Type: "report"})
	wantEqual(t, filter.Counters(), map[string]uint64{"seen": 4})
	entries := logs.about(t)
	if len(entries) != 2 || !strings.Contains(entries[0], `level=WARN`) || !strings.Contains(entries[0], `"seen 1"`) {
		t.Errorf("got %q", entries)
	}

	applyOne(t, filter, &message.Message{Type: "count flood"})
	if names := slices.Collect(maps.Keys(filter.Counters())); len(names) != 64 || slices.Contains(names, "bad name") {
		t.Errorf("got %d counters: %q", len(names), names)
	}
}

func testOnlyATrapDiscardsTheInstance(t *testing.T, probe []byte) {
	filter := load(t, wasm.Spec{Module: probe})
	calls := func() string { return applyOne(t, filter, &message.Message{Type: "calls"}).ID }
	wantEqual(t, calls(), "1")
	wantFailure(t, filter, &message.Message{Type: "fail"}, "no thanks")
	wantEqual(t, calls(), "2")
	for range 20 {
		wantFailure(t, filter, &message.Message{Type: "panic"}, "panic: out of cheese")
		wantEqual(t, calls(), "1")
	}
}

func testConcurrentCallsDoNotMix(t *testing.T, probe []byte) {
	filter := load(t, wasm.Spec{Module: probe})
	var workers sync.WaitGroup
	for worker := range 8 {
		workers.Go(func() {
			for i := range 200 {
				m := &message.Message{Type: "upper", Body: fmt.Appendf(nil, "body %d %d", worker, i)}
				if i%50 == 0 {
					m.Type = "panic"
				}
				out, err := filter.Apply(m, nil)
				if (err != nil) != (m.Type == "panic") || err == nil && !bytes.Equal(out[0].Body, bytes.ToUpper(m.Body)) {
					t.Errorf("%s: got %v and error %v", m.Body, out, err)
				}
			}
		})
	}
	workers.Wait()
}

func testHeadersLargerThanTheInbox(t *testing.T, probe []byte) {
	filter := load(t, wasm.Spec{Module: probe})
	m := &message.Message{Type: "rewrite"}
	for i := range 100 {
		m.Properties.Set(strconv.Itoa(i), message.StringValue(strings.Repeat("v", 20_000)))
	}
	out, err := filter.Apply(m, nil)
	if err != nil || !reflect.DeepEqual(out[0].Properties, m.Properties) {
		t.Fatalf("the properties changed, or error %v", err)
	}
}

func testManyLookupsSeeEachChange(t *testing.T, probe []byte) {
	filter := load(t, wasm.Spec{Module: probe})
	for start := range int64(2) { // the second must see nothing of the first
		m := &message.Message{Type: "tally", Annotations: message.Properties{{Name: "tally", Value: message.StringValue("noted")}}}
		m.Properties.Set("tally", message.LongValue(start))
		m.Properties.Set("long", message.StringValue(strings.Repeat("v", 1000)))
		got := applyOne(t, filter, m)
		wantEqual(t, got.Properties, message.Properties{{Name: "tally", Value: message.LongValue(start + 40)}})
		wantEqual(t, got.ID, "noted")
	}
}

func testValuesAreRead(t *testing.T, probe []byte) {
	filter := load(t, wasm.Spec{Module: probe})
	for value, want := range map[string]string{
		`{"short":-2}`:                  `"text":"-2","int":-2,"float":-2.0`,
		`1.5`:                           `"text":"1.5","float":1.5`,
		`true`:                          `"text":"true","bool":true`,
		`"1"`:                           `"text":"1","int":1,"float":1.0,"bool":true`,
		`{"untyped":"0.25"}`:            `"text":"0.25","float":0.25`,
		`"é"`:                           `"text":"é"`,
		`null`:                          `"text":""`,
		`[1]`:                           `"text":"[1]"`,
		`{"ulong":9223372036854775808}`: `"text":"9223372036854775808","float":9223372036854775808.0`,
	} {
		var given, wanted message.Message
		wantEqual(t, given.UnmarshalJSON([]byte(`{"type":"read","properties":{"value":`+value+`}}`)), nil)
		wantEqual(t, wanted.UnmarshalJSON([]byte(`{"properties":{`+want+`}}`)), nil)
		wantEqual(t, applyOne(t, filter, &given).Properties, wanted.Properties)
	}
}

func testConfig(t *testing.T, probe []byte) {
	filter := load(t, wasm.Spec{Module: probe, Config: []byte(`{ "tags": ["a\n\"", "\u00e9\ud83d\ude00\ud83d"], "at_start": null }`)})
	wantEqual(t, applyOne(t, filter, &message.Message{Type: "config"}).ID, "a\n\"+é😀\ufffd")
	for config, cause := range map[string]string{
		`{"at_stat":""}`:      `config: unknown field "at_stat"`,
		`{"at_start":1}`:      `where a string belongs`,
		`{"tags":[1]}`:        `config: "tags`,
		`{"at_start":"fail"}`: "cannot start: no thanks",
	} {
		wantLoadError(t, wasm.Spec{Module: probe, Config: []byte(config)}, cause)
	}
}

// The body is larger than all the memory that the guest may have.
func testBodyIsCopiedOnlyOnDemand(t *testing.T, probe []byte) {
	filter := load(t, wasm.Spec{Module: probe, Limits: wasm.Limits{Memory: 8 << 20}})
	body := []byte(`{"a":"x","b":"` + strings.Repeat("b", 9<<20) + `"}`)
	wantEqual(t, applyOne(t, filter, &message.Message{Type: "size", Body: body}).ID, strconv.Itoa(len(body)))
	wantEqual(t, string(applyOne(t, filter, &message.Message{Type: "path", CorrelationID: "a", Body: body}).Body), "x")
	wantFailure(t, filter, &message.Message{Type: "upper", Body: body}, "(max_memory)")
}

func testLargestBody(t *testing.T, probe []byte) {
	const size = 64 << 20
	filter := load(t, wasm.Spec{Module: probe})
	applyOne(t, filter, &message.Message{Type: "calls"})
	if !bytes.Equal(applyOne(t, filter, &message.Message{Type: "upper", Body: bytes.Repeat([]byte("a"), size)}).Body, bytes.Repeat([]byte("A"), size)) {
		t.Error("the largest body is not in upper case")
	}
	// The instance that grew is gone, and its memory with it.
	wantEqual(t, applyOne(t, filter, &message.Message{Type: "calls"}).ID, "1")
}
