package sdk_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/wasmrouter/wasmrouter/wasm/sdk"
)

func TestEditJSON(t *testing.T) {
	edits := map[string]func(*sdk.Message, string) error{
		"set":     func(m *sdk.Message, path string) error { return m.SetJSON(path, "7") },
		"replace": func(m *sdk.Message, path string) error { return m.ReplaceJSON(path, "7") },
		"delete":  (*sdk.Message).DeleteJSON,
		"bad":     func(m *sdk.Message, path string) error { return m.SetJSON(path, "seven") },
	}
	for _, test := range []struct{ edit, path, body, want string }{
		{"set", "a", `{ "a" : [1], "b": 1.50 }`, `{ "a" : 7, "b": 1.50 }`},
		{"set", "a.b.c", `{"a":{}}`, `{"a":{"b":{"c":7}}}`},
		{"set", `0.x\.y`, `[{"k":1} ]`, `[{"k":1,"x.y":7} ]`},
		{"set", "", ` 1 `, ` 7 `},
		{"set", "*.a", `[{}]`, `[{}]`},
		{"set", "a.b", `{"a":1}`, `error: not an object`},
		{"set", "2", `[]`, `error: not an object`},
		{"replace", "b", `{"a":1}`, `{"a":1}`},
		{"replace", "a", `{"a":1,"\u0061":"}","a":2}`, `{"a":7,"\u0061":7,"a":7}`},
		{"replace", "*.n", `[{"n":1},3,{"m":1},{"n":{}}]`, `[{"n":7},3,{"m":1},{"n":7}]`},
		{"delete", "a", `{"a":1, "a":2, "b":3, "a":4}`, `{"b":3}`},
		{"delete", "1", `[0, 1, 2]`, `[0, 2]`},
		{"delete", "*.*", `{"a":[1,2],"b":{"c":3},"d":4}`, `{"a":[],"b":{},"d":4}`},
		{"delete", "", `{}`, `error: cannot be deleted`},
		{"delete", "a", `{"a":1`, `error: not valid JSON`},
		{"bad", "a", `{}`, `error: new value`},
	} {
		m := sdk.NewMessage(test.body)
		err := edits[test.edit](m, test.path)
		if cause, fails := strings.CutPrefix(test.want, "error: "); fails != (err != nil) ||
			fails && !strings.Contains(err.Error(), cause) || !fails && string(m.Body()) != test.want {
			t.Errorf("%+v: got %s and error %v", test, m.Body(), err)
		}
	}
}

func TestReadJSON(t *testing.T) {
	const doc sdk.JSON = `{"a":[{"@id":"x\ny"}],"n":null}`
	for path, want := range map[string]string{"a.0.@id": "x\ny", "n": "null", "a.1": "", "n.x": "", "a": `[{"@id":"x\ny"}]`} {
		if got, err := doc.Get(path); err != nil || got.Text() != want {
			t.Errorf("%s: got %s and error %v", path, got, err)
		}
	}
}

func TestPathsOfOtherLanguagesAreRefused(t *testing.T) {
	for _, path := range []string{"$.a", "/a/b", "a[0]", "a.#.b", "a..b", "a.", `a\`, "a*", "a|b", strings.Repeat("a.", 32) + "a"} {
		if sdk.CheckEditPath(path) == nil {
			t.Errorf("%s is accepted", path)
		}
	}
	if sdk.CheckReadPath("a.*") == nil || sdk.CheckEditPath("a.*") != nil {
		t.Error("a wildcard is for edits only")
	}
}

func TestValuesConvert(t *testing.T) {
	for _, test := range []struct {
		value                  sdk.Value
		text                   string
		isInt, isFloat, isBool bool
	}{
		{sdk.Value{}, "", false, false, false},
		{sdk.Int(-3), "-3", true, true, false},
		{sdk.Raw(sdk.TypeUntyped, "-3"), "-3", true, true, false},
		{sdk.Double(-3), "-3", false, true, false},
		{sdk.Float(0.1), "0.1", false, true, false},
		{sdk.Integer(sdk.TypeULong, math.MinInt64), "9223372036854775808", false, true, false},
		{sdk.Bool(true), "true", false, false, true},
		{sdk.String("true"), "true", false, false, true},
		{sdk.Bytes([]byte("-3")), "-3", false, false, false},
	} {
		whole, isInt := test.value.Int()
		_, isFloat := test.value.Float()
		truth, isBool := test.value.Bool()
		if test.value.String() != test.text || isInt != test.isInt || isInt && whole != -3 || isFloat != test.isFloat || isBool != test.isBool || truth != isBool {
			t.Errorf("%+v: got %q, int %v, float %v, bool %v", test, test.value, isInt, isFloat, isBool)
		}
	}
}

func TestPartsReplaceTheMessage(t *testing.T) {
	m := sdk.NewMessage("whole")
	m.SetProperty("gone", sdk.Long(1))
	m.SetProperty("kept", sdk.Long(2))
	m.DeleteProperty("gone")
	m.AddPart([]byte("a")).Drop()
	part := m.AddPart([]byte("b"))
	m.SetID("too late")
	if !slices.Equal(m.Results(), []*sdk.Message{part}) || part.ID() != "" || !slices.Equal(part.PropertyNames(), []string{"kept"}) {
		t.Errorf("got %d results, ID %q and properties %q", len(m.Results()), part.ID(), part.PropertyNames())
	}
}

func TestFilterWithNoConfigRefusesOne(t *testing.T) {
	sdk.Register(func(*sdk.Message) error {
		sdk.Count("calls", 1)
		return nil
	})
	if _, err := sdk.Start(`{"a":1}`); err == nil {
		t.Error("a config is accepted")
	}
	before := sdk.Counted("calls")
	filter, err := sdk.Start(`{}`)
	if err != nil || filter(sdk.NewMessage("")) != nil || sdk.Counted("calls") != before+1 {
		t.Errorf("the filter did not run, or error %v", err)
	}
}
