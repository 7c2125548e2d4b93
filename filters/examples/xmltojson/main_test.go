package main

import (
	"strings"
	"testing"

	"github.com/wasmrouter/wasmrouter/filters/examples/internal/try"
	"github.com/wasmrouter/wasmrouter/wasm/sdk"
)

func TestMapping(t *testing.T) {
	try.Bodies(t, `{}`, try.Body, map[string]string{
		`<a/>`:             `{"a":""}`,
		`<a> 007 </a>`:     `{"a":" 007 "}`,
		`<a n="1" m='"'/>`: `{"a":{"@n":"1","@m":"\""}}`,
		`<a n="1">x</a>`:   `{"a":{"@n":"1","#text":"x"}}`,
		"<a n='1'>\n <b>1</b>\n <c/>\n <b><b/></b>\n</a>":             `{"a":{"@n":"1","b":["1",{"b":""}],"c":""}}`,
		`<a n="1">x <b>y</b> <b/></a>`:                                `{"a":{"@n":"1","#content":["x ",{"b":"y"}," ",{"b":""}]}}`,
		`<a>x<!-- c --><![CDATA[<&\]]><?p i?>&lt;&#233;&#x1F600;</a>`: `{"a":"x<&\\<é😀"}`,
		"<a n='x\r\ny&#10;'>x\r\ny\r&#13;</a>":                        `{"a":{"@n":"x y\n","#text":"x\ny\n\u000d"}}`,
		`<s:a xmlns:s="u"><s:b/><b/></s:a>`:                           `{"s:a":{"@xmlns:s":"u","s:b":"","b":""}}`,
	})
	try.Check(t, `{}`, try.Message(`<a/>`, sdk.KindText, "text/xml"), (*sdk.Message).ContentType, "application/json")
}

func TestArrays(t *testing.T) {
	try.Bodies(t, `{"arrays": ["a/b", "//d"]}`, try.Body, map[string]string{
		`<a><b/><c><b/><d/></c></a>`: `{"a":{"b":[""],"c":{"b":"","d":[""]}}}`,
		`<a><b>1</b><b>2</b></a>`:    `{"a":{"b":["1","2"]}}`,
	})
}

func TestStripNamespaces(t *testing.T) {
	try.Bodies(t, `{"strip_namespaces": true}`, try.Body, map[string]string{
		`<s:a xmlns:s="u" s:n="1"><s:b/><t:b xmlns:t="u"/><b xmlns="u" n="2"/></s:a>`: `{"a":{"@n":"1","b":["","",{"@n":"2"}]}}`,
		`<a><b xmlns="u"/><b/></a>`: "error: two namespaces",
		`<a><s:b/><t:b/></a>`:       "error: two namespaces",
		`<a s:n="1" n="2"/>`:        "error: two namespaces",
	})
}

func TestDoctype(t *testing.T) {
	tenfold := func(name, of string) string { return `<!ENTITY ` + name + ` "` + strings.Repeat("&"+of+";", 10) + `">` }
	try.Bodies(t, `{}`, try.Body, map[string]string{
		`<!DOCTYPE a SYSTEM "a>[.dtd"><a/>`: `{"a":""}`,
		`<!DOCTYPE a [<!-- ' --><!ELEMENT a ANY><!ATTLIST a n CDATA #IMPLIED><!ENTITY e "&#233;&f;"><!ENTITY f '&lt;]>'>]><a n="&e;">&e;</a>`: `{"a":{"@n":"é<]>","#text":"é<]>"}}`,
		`<!DOCTYPE a [<!ENTITY e SYSTEM "e.txt">]><a>&e;</a>`: "error: &e; is not declared",
		`<!DOCTYPE a [<!ENTITY e "&#60;b/>">]><a>&e;</a>`:     `error: has a "<"`,
		`<!DOCTYPE a [<!ENTITY e "&e;">]><a>&e;</a>`:          "error: expand too far",
		`<!DOCTYPE a [<!ATTLIST a n CDATA "1">]><a/>`:         "error: a default",
		`<!DOCTYPE a [<!ENTITY % p "x"> %p;]><a/>`:            "error: parameter entity",
		`<!DOCTYPE a [<!ENTITY b "">` + tenfold("c", "b") + tenfold("d", "c") + tenfold("e", "d") + tenfold("f", "e") +
			tenfold("g", "f") + tenfold("h", "g") + `]><a>&h;</a>`: "error: expand too far",
	})
}

func TestMalformed(t *testing.T) {
	nested := func(open, inner, end string, depth int) string {
		return strings.Repeat(open, depth) + inner + strings.Repeat(end, depth)
	}
	try.Bodies(t, `{}`, try.Body, map[string]string{
		``:                              "error: no element",
		`{"a":1}`:                       "error: outside the root",
		`<a/><a/>`:                      "error: second root",
		"<a>\n<b></a>":                  "error: line 2: </a> does not close",
		`<a><b/>`:                       "error: ends within <a>",
		`<a n="1" m="" n="2"/>`:         "error: twice",
		`<a n=1/>`:                      "error: in quotes",
		`<a>R&D</a>`:                    "error: starts no reference",
		`<a>&nbsp;</a>`:                 "error: not declared",
		`<a>&#xD800;</a>`:               "error: not a character",
		"<a>\x01</a>":                   "error: U+0001",
		nested("<a>", "", "</a>", 1000): nested(`{"a":`, `""`, "}", 1000),
		nested("<a>", "", "</a>", 1001): "error: more than 1000 deep",
	})
}

func TestBadConfig(t *testing.T) {
	try.Refused(t, map[string]string{
		`{"arrays": ["item"]}`: "any depth", `{"arrays": ["a/@n"]}`: "cannot be an array", `{"encoding": "x"}`: "is not UTF-8",
	})
}
