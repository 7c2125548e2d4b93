package main

import (
	"encoding/binary"
	"testing"
	"unicode/utf16"

	"github.com/wasmrouter/wasmrouter/filters/examples/internal/try"
	"github.com/wasmrouter/wasmrouter/wasm/sdk"
)

func TestPaths(t *testing.T) {
	const envelope = `<s:Envelope xmlns:s="urn:s" xmlns:id="urn:id"><s:Header><w:id>h</w:id></s:Header><s:Body>
		<o:order id=" o1 " o:ref="r"><o:id> a&amp;<![CDATA[<b]]><!-- -->1 </o:id><paid>p</paid><n>1</n><n>1</n><none/></o:order>
		</s:Body></s:Envelope>`
	for path, want := range map[string]string{
		"Envelope/Body/order/id": "a&<b1",
		"/*/Body/*/@id":          "o1",
		"//@id":                  "o1",
		"//order/@ref":           "r",
		"//w:id":                 "h",
		"//n":                    "1",
		"//id":                   "error: different values",
		"//order":                "error: elements within it",
		"//none":                 "error: is empty",
		"order/id":               "error: nothing at",
		"//x:id":                 "error: nothing at",
	} {
		try.Check(t, `{"path": "`+path+`"}`, sdk.NewMessage(envelope), (*sdk.Message).ID, want)
	}
}

func inUTF16(text string, order binary.AppendByteOrder) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		out = order.AppendUint16(out, unit)
	}
	return string(out)
}

func TestEncodings(t *testing.T) {
	declared := func(encoding, text string) string {
		return `<?xml version="1.0" encoding = '` + encoding + `'?><a>` + text + `</a>`
	}
	const config = `{"path": "/a"}`
	try.Bodies(t, config, (*sdk.Message).ID, map[string]string{
		"\uFEFF<a>é</a>":                                                "é",
		"\uFEFF" + declared("ISO-8859-1", "é"):                          "é",
		declared("ISO-8859-1", "\xe9"):                                  "é",
		declared("Windows-1252", "\x80\x8e\x93\x9f\xe9"):                "€Ž“Ÿé",
		declared("utf-16", "é"):                                         "é",
		inUTF16("\uFEFF"+declared("UTF-16", "é😀"), binary.LittleEndian): "é😀",
		inUTF16("\uFEFF<a>é</a>", binary.BigEndian):                     "é",
		inUTF16("<a>é</a>", binary.LittleEndian):                        "é",
		inUTF16("<a>é</a>", binary.BigEndian):                           "é",
		inUTF16("<a>é</a>", binary.BigEndian) + "x":                     "error: UTF-16",
		"\xff\xfe<\x00\x00\xd8a\x00":                                    "error: UTF-16",
		"\xff\xfe\x00\x00<\x00\x00\x00":                                 "error: UTF-16",
		declared("ISO-8859-1", "é"):                                     "error: looks like UTF-8",
		declared("ISO-8859-1", "\x80"):                                  "error: looks like windows-1252",
		declared("windows-1252", "\x81"):                                "error: not windows-1252",
		declared("Shift_JIS", "x"):                                      `error: "Shift_JIS" is not`,
		"<a>\xe9</a>":                                                   "error: not UTF-8",
	})
	for _, encoding := range []string{"ISO-8859-1", "windows-1252", "UTF-16", "Shift_JIS"} {
		try.Check(t, config, try.Message(declared(encoding, "é"), sdk.KindText, ""), (*sdk.Message).ID, "é")
	}
	try.Check(t, config, try.Message(declared("UTF-8", "\xe9"), sdk.KindBytes, "text/xml; charset=iso-8859-1"), (*sdk.Message).ID, "é")
	try.Check(t, `{"path": "/a", "encoding": "UTF-8"}`, sdk.NewMessage(declared("ISO-8859-1", "é")), (*sdk.Message).ID, "é")
	try.Check(t, `{"path": "/a", "encoding": "ISO-8859-1"}`, sdk.NewMessage("<a>é</a>"), (*sdk.Message).ID, "Ã©")
}

func TestBadConfig(t *testing.T) {
	try.Refused(t, map[string]string{
		`{}`: `needs a "path"`, `{"path": "order.id"}`: `join names with "/"`, `{"path": "a/b[1]"}`: `"b[1]" is not`,
		`{"path": "a//b"}`: `"" is not`, `{"path": "a/@b/c"}`: `"@b" is not`, `{"path": "/@b"}`: `"@b" is not`,
		`{"path": "a/text()"}`: "is not a name", `{"path": "/a", "encoding": "koi8-r"}`: "is not UTF-8",
	})
}
