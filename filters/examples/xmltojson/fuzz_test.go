package main

import (
	"encoding/json"
	"encoding/xml"
	"maps"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/wasmrouter/wasmrouter/wasm/sdk"
)

// FuzzNothingIsLost checks that the result is JSON, with the same visible
// characters of text and attribute values as encoding/xml finds.
func FuzzNothingIsLost(f *testing.F) {
	f.Add(`<?xml version="1.0"?><s:a xmlns:s="u" n='&lt;'>x<b>1</b><![CDATA[y]]><c><b/><d m="2">&#233;</d><b>3</b></c></s:a>`)
	f.Add(`<!DOCTYPE a [<!ENTITY e "&#120;"><!ATTLIST a n CDATA #IMPLIED>]><a>&e;<!-- c --></a>`)
	f.Fuzz(func(t *testing.T, document string) {
		m := convert(t, `{"strip_namespaces": true, "arrays": ["//b"]}`, document)
		if m != nil && !json.Valid(m.Body()) {
			t.Fatalf("%q is not JSON", m.Body())
		}
		if m = convert(t, `{}`, document); m == nil {
			return
		}
		var value any
		if err := json.Unmarshal(m.Body(), &value); err != nil || !utf8.Valid(m.Body()) {
			t.Fatalf("%q is not JSON: %v", m.Body(), err)
		}
		var root element
		if strings.Contains(document, "<!DOCTYPE") || xml.Unmarshal([]byte(document), &root) != nil {
			return
		}
		if got, want := letters(stringsIn(value)), letters(root.content()); !maps.Equal(got, want) {
			t.Fatalf("%s has %v, want %v", m.Body(), got, want)
		}
	})
}

func convert(t *testing.T, config, document string) *sdk.Message {
	filter, err := sdk.Start(config)
	if err != nil {
		t.Fatal(err)
	}
	if m := sdk.NewMessage(document); filter(m) == nil {
		return m
	}
	return nil
}

type element struct {
	Attributes []xml.Attr `xml:",any,attr"`
	Text       string     `xml:",chardata"`
	Children   []element  `xml:",any"`
}

func (e element) content() string {
	text := e.Text
	for _, attribute := range e.Attributes {
		text += attribute.Value
	}
	for _, child := range e.Children {
		text += child.content()
	}
	return text
}

func stringsIn(value any) (text string) {
	switch value := value.(type) {
	case string:
		return value
	case []any:
		for _, item := range value {
			text += stringsIn(item)
		}
	case map[string]any:
		for _, member := range value {
			text += stringsIn(member)
		}
	}
	return text
}

func letters(text string) map[rune]int {
	counts := map[rune]int{}
	for _, r := range text {
		if !unicode.IsSpace(r) {
			counts[r]++
		}
	}
	return counts
}
