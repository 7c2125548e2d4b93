package stomp

import (
	"bufio"
	"bytes"
	"testing"
	"unicode/utf8"
)

func FuzzJavaText(f *testing.F) {
	for _, seed := range []string{"plain", "\x00😀\U0010FFFF한", "\xed\xa0\xbd", "\xc0"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		plain := fromJavaText(bytes.Clone(text))
		if !utf8.Valid(text) {
			return
		}
		java := toJavaText(text)
		if bytes.IndexByte(java, 0) >= 0 || !bytes.Equal(fromJavaText(bytes.Clone(java)), text) || !bytes.Equal(plain, text) {
			t.Errorf("%q is written as %q, and read as %q", text, java, plain)
		}
	})
}

func FuzzReader(f *testing.F) {
	f.Add([]byte("\nMESSAGE\nack:1\ncontent-length:2\nrouter_meta:1;u\n\na\x00\x00\r\nERROR\nmessage:a\\cb\n\nno\x00"))
	f.Add([]byte("MESSAGE\ntimestamp:1\nreply-to:/queue/\nexpiration:5\n\n0123456789012345678901234567890123456789\x00"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		const maxBody = 16
		reader := frameReader{in: bufio.NewReaderSize(bytes.NewReader(stream), 16), maxBody: maxBody}
		for {
			in, err := reader.read()
			if err != nil {
				return
			}
			if in.command == "MESSAGE" && len(in.body) > 2*maxBody {
				t.Fatalf("kept a body of %d bytes", len(in.body))
			}
			for _, d := range []*dialect{activeMQ, rabbitMQ, artemis, generic} {
				e := encoder{dialect: d, destination: "/queue/q"}
				_, _, _ = e.encode(d.decode(in, "/queue/q", true).Message)
			}
		}
	})
}
