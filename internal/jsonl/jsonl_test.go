package jsonl

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"

	"github.com/wasmrouter/wasmrouter/message"
)

// read gives "number:body" for each message.
func read(input io.Reader, limit int) (string, error) {
	var got []string
	for line, err := range lines(input, limit) {
		if err != nil {
			return strings.Join(got, " "), err
		}
		got = append(got, fmt.Sprintf("%d:%s", line.Number, line.Message.Body))
	}
	return strings.Join(got, " "), nil
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const plain = `{"body":"é\\ud800"}` + "\n \t\n" + `{"body":"😀\ud83d\ude00"}` + "\n"
	windows := strings.ReplaceAll(plain, "\n", "\r\n")
	inUTF16 := func(order unicode.Endianness) string {
		encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(windows)
		if err != nil {
			t.Fatal(err)
		}
		return encoded
	}
	for name, file := range map[string]string{
		"plain": plain, "CRLF": windows, "no final newline": strings.TrimSpace(plain),
		"byte-order marks": strings.ReplaceAll(plain, "{", "\ufeff{"),
		"UTF-16LE":         inUTF16(unicode.LittleEndian), "UTF-16BE": inUTF16(unicode.BigEndian),
	} {
		if got, err := read(iotest.OneByteReader(strings.NewReader(file)), MaxLine); got != `1:é\ud800 3:😀😀` || err != nil {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestBadLines(t *testing.T) {
	for line, cause := range map[string]string{
		"{\"body\":\"\xe9\"}": "not valid UTF-8", `{"body":"\ud83d!"}`: `\ud83d is half`, `{"body":"\ude00\ud83d"}`: `\ude00 is half`,
		`{"body":"a"`: "not one whole", `{} {}`: "not one whole", `hello\`: "not one whole", strings.Repeat("[", 100_000): "depth",
		`null`: "not null", `[{}]`: "not a JSON array", `{"bdy":"a"}`: `"bdy"`, ` [`: "jq -c '.[]'", "{\x00}\x00": "UTF-16",
	} {
		for _, mark := range []string{"", "\ufeff"} {
			got, err := read(strings.NewReader(mark+"{}\n"+line+"\n{}\n"), MaxLine)
			if got != "1:" || err == nil || !strings.HasPrefix(err.Error(), "line 2: ") || !strings.Contains(err.Error(), cause) {
				t.Errorf("%.30q: got %q, %v; want %q", line, got, err, cause)
			}
		}
	}
}

func TestLongLines(t *testing.T) {
	const limit = 1 << 20
	body := strings.Repeat("x", limit-len(`{"body":""}`+"\n"))
	got, err := read(strings.NewReader(`{"body":"`+body+"\"}\n"+`{"body":"x`+body+"\"}\n"), limit)
	if got != "1:"+body || err == nil || err.Error() != "line 2: longer than the limit of 1 MiB" {
		t.Errorf("got %d bytes, %v", len(got), err)
	}
}

func TestFailedReadIsNotTheEnd(t *testing.T) {
	got, err := read(io.MultiReader(strings.NewReader("{}\n{}"), iotest.ErrReader(io.ErrClosedPipe)), MaxLine)
	if got != "1:" || !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %q, %v", got, err)
	}
}

// FuzzText holds the reading of strings to encoding/json, which differs only in mending what is refused here.
func FuzzText(f *testing.F) {
	for _, text := range []string{`a\"\\\/\b\f\n\r\t\u0000`, `\ud83d\ude00\u00e9`, `\ud83d\u0041`, `\\ud83d`, `\udc00`, "\xff", "\t"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var want string
		quoted := `"` + text + `"`
		if json.Unmarshal([]byte(quoted), &want) != nil {
			return
		}
		m, err := decode(fmt.Appendf(nil, `{"id":%[1]s,"body":%[1]s,"annotations":{%[1]s:%[1]s}}`, quoted))
		mended := strings.Count(want, "\ufffd") > strings.Count(text, "\ufffd")+strings.Count(strings.ToLower(text), `\ufffd`)
		switch {
		case err != nil && !strings.Contains(want, "\ufffd"), err == nil && mended:
			t.Errorf("%s gave %v", quoted, err)
		case err == nil && (m.ID != want || string(m.Body) != want || m.Annotations[0].Name != want || m.Annotations[0].Value.Raw() != want):
			t.Errorf("%s was read as %+v", quoted, m)
		}
	})
}

func BenchmarkLines(b *testing.B) {
	const item = `{"sku":"SKU-0042","name":"Widget, large","qty":3,"price":19.99},`
	for _, size := range []struct{ body, properties int }{{100, 4}, {1 << 10, 4}, {16 << 20, 4}, {100, 200}} {
		m := &message.Message{ID: "m1", Type: "order", Kind: message.Text, Body: []byte(strings.Repeat(item, size.body/len(item)))}
		for n := range size.properties {
			m.Properties.Set(fmt.Sprint("property", n), message.LongValue(int64(n)))
		}
		line, name := append(m.AppendJSON(nil), '\n'), fmt.Sprintf("/%dB/%dproperties", size.body, size.properties)
		b.Run("read"+name, func(b *testing.B) {
			input := bytes.NewReader(bytes.Repeat(line, b.N))
			b.SetBytes(int64(len(line)))
			b.ReportAllocs()
			b.ResetTimer()
			for _, err := range Lines(input) {
				if err != nil {
					b.Fatal(err)
				}
			}
		})
		b.Run("write"+name, func(b *testing.B) {
			b.SetBytes(int64(len(line)))
			b.ReportAllocs()
			for b.Loop() {
				line = m.AppendJSON(line[:0])
			}
		})
	}
}
