package main

import (
	"strings"
	"testing"
	"time"

	"github.com/wasmrouter/wasmrouter/filters/examples/internal/try"
	"github.com/wasmrouter/wasmrouter/wasm/sdk"
)

const plain = `{"source": "/s", "type": "t"}`

func TestAttributes(t *testing.T) {
	m := try.Message("", sdk.KindNone, "")
	m.SetID(`m"1`)
	m.SetType("placed")
	m.SetTimestamp(time.UnixMilli(1_700_000_000_120))
	m.SetProperty("Qty", sdk.Int(3))
	m.SetProperty("Serial", sdk.Long(1<<53+1))
	m.SetProperty("Key", sdk.Bytes([]byte{0xff}))
	try.Check(t, `{"source": "urn:a", "subject": "s", "dataschema": "https://example.com/s", "extensions": {"v": 2, "on": true, "z": "eu"},
		"properties": {"qty": "Qty", "serial": "Serial", "key": "Key", "absent": "Absent"}}`, m, try.Body,
		`{"specversion":"1.0","source":"urn:a","subject":"s","dataschema":"https://example.com/s","on":true,"v":2,"z":"eu",`+
			`"type":"placed","id":"m\"1","time":"2023-11-14T22:13:20.12Z","key":"/w==","qty":3,"serial":"9007199254740993"}`)
	if m.ContentType() != "application/cloudevents+json" || m.Kind() != sdk.KindText {
		t.Errorf("got content type %q and kind %d", m.ContentType(), m.Kind())
	}
}

func TestData(t *testing.T) {
	data := func(m *sdk.Message) string {
		_, rest, _ := strings.Cut(try.Body(m), `"datacontenttype":`)
		return strings.TrimSuffix(rest, "}")
	}
	for _, test := range []struct {
		body              string
		kind              sdk.Kind
		contentType, want string
	}{
		{"\uFEFF {\"n\":9007199254740993}\n", sdk.KindBytes, "", `"application/json","data":{"n":9007199254740993}`},
		{`42`, sdk.KindText, "Application/Vnd.A+JSON", `"Application/Vnd.A+JSON","data":42`},
		{`42`, sdk.KindText, "", `"text/plain; charset=utf-8","data":"42"`},
		{"[x]\n", sdk.KindUnstated, "", `"text/plain; charset=utf-8","data":"[x]\n"`},
		{``, sdk.KindText, "", `"text/plain; charset=utf-8","data":""`},
		{`{}`, sdk.KindText, "text/plain", `"text/plain","data":"{}"`},
		{`é`, sdk.KindText, "text/plain; charset=ISO-8859-1", `"text/plain; charset=utf-8","data":"é"`},
		{`<?xml?><a/>`, sdk.KindText, "text/xml", `"text/xml; charset=utf-8","data":"<?xml?><a/>"`},
		{`é`, sdk.KindUnstated, "text/plain; charset=ISO-8859-1", `"text/plain; charset=ISO-8859-1","data_base64":"w6k="`},
		{"\xe9", sdk.KindUnstated, "text/xml", `"text/xml","data_base64":"6Q=="`},
		{"\x00a", sdk.KindUnstated, "", `"application/octet-stream","data_base64":"AGE="`},
		{`abc`, sdk.KindBytes, "", `"application/octet-stream","data_base64":"YWJj"`},
		{``, sdk.KindBytes, "application/json", ``},
		{`{"a":`, sdk.KindText, "application/json", "error: not valid JSON"},
		{"\"\xe9\"", sdk.KindBytes, "application/json", "error: in UTF-8"},
		{`{}`, sdk.KindText, "json", "error: not a media type"},
		{`{"map":{}}`, sdk.KindMap, "", "error: JMS map"},
	} {
		try.Check(t, plain, try.Message(test.body, test.kind, test.contentType), data, test.want)
	}
	try.Check(t, `{"source": "/s", "type": "t", "datacontenttype": "text/csv"}`, try.Message("a", sdk.KindText, "csv"), data, `"text/csv","data":"a"`)
}

func TestIDOfAMessageWithNone(t *testing.T) {
	filter, err := sdk.Start(plain)
	if err != nil {
		t.Fatal(err)
	}
	idAfter := func(change func(*sdk.Message)) sdk.JSON {
		m := sdk.NewMessage("a")
		change(m)
		if err := filter(m); err != nil {
			t.Fatal(err)
		}
		id, _ := m.JSON("id")
		return id
	}
	seen := map[sdk.JSON]bool{}
	for i, change := range []func(*sdk.Message){
		func(*sdk.Message) {},
		func(m *sdk.Message) { m.SetBody([]byte("b")) },
		func(m *sdk.Message) { m.SetTimestamp(time.UnixMilli(1)) },
		func(m *sdk.Message) { m.SetProperty("a", sdk.String("bc")) },
		func(m *sdk.Message) { m.SetProperty("ab", sdk.String("c")) },
		func(m *sdk.Message) { m.SetID("not\nallowed") },
	} {
		id := idAfter(change)
		if len(id.Text()) != 32 || seen[id] || id != idAfter(change) {
			t.Errorf("change %d: the id %s is not a hash of its own, or not the same twice", i, id)
		}
		seen[id] = true
	}
}

func TestFailures(t *testing.T) {
	try.Check(t, `{"source": "/s"}`, sdk.NewMessage(""), try.Body, "error: no type")
	try.Check(t, `{"source": "/s", "type": "t", "require_id": true}`, sdk.NewMessage(""), try.Body, "error: no ID")
	m := sdk.NewMessage("")
	m.SetProperty("p", sdk.String("a\nb"))
	try.Check(t, `{"source": "/s", "type": "t", "properties": {"p": "p"}}`, m, try.Body, "error: control character")
	m.SetTimestamp(time.UnixMilli(1_700_000_000_000_000))
	try.Check(t, plain, m, try.Body, "error: RFC 3339")
	m.SetContentEncoding("br")
	try.Check(t, plain, m, try.Body, "error: content encoding")
}

func TestBadConfig(t *testing.T) {
	try.Refused(t, map[string]string{
		`{}`:                                                                 `needs a "source"`,
		`{"source": "my shop"}`:                                              "URI reference",
		`{"source": "/a[1]"}`:                                                "URI reference",
		`{"source": "urn:%zz"}`:                                              "URI reference",
		`{"source": "/s", "dataschema": "/x"}`:                               "absolute URI",
		`{"source": "/s", "type": "a\n"}`:                                    "control character",
		`{"source": "/s", "datacontenttype": "xml"}`:                         "not a media type",
		`{"source": "/s", "extensions": {"my_ext": 1}}`:                      "lower-case letters",
		`{"source": "/s", "properties": {"data": "p"}}`:                      "cannot be an extension",
		`{"source": "/s", "extensions": {"a": 1.5}}`:                         "32-bit integer",
		`{"source": "/s", "extensions": {"a": 2147483648}}`:                  "32-bit integer",
		`{"source": "/s", "extensions": {"a": 1}, "properties": {"a": "p"}}`: "in both",
	})
}
