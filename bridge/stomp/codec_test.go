package stomp

import (
	"bufio"
	"bytes"
	"testing"
	"unicode/utf8"

	"github.com/go-stomp/stomp/v3/frame"

	"github.com/wasmrouter/wasmrouter/bridge/bridgetest"
	"github.com/wasmrouter/wasmrouter/message"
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

// FuzzRoundTrip checks that any text, in any place of a message, comes back from the wire as it went.
func FuzzRoundTrip(f *testing.F) {
	for _, text := range []string{"plain", "", " a:b\\c\\n ", "a\r\nreceipt:1\n\n\x00COMMIT\n", "😀\xff", "content-length", "/temp-queue/a,b", "amqp-1.0"} {
		f.Add(text, text)
	}
	f.Fuzz(func(t *testing.T, name, text string) {
		sent := &message.Message{
			ID: text, CorrelationID: text, Type: text, GroupID: text, UserID: text, ContentType: text, Kind: message.Text, Body: []byte(text),
			Properties: message.Properties{{Name: "p" + name, Value: message.StringValue(text)}, {Name: name, Value: message.UntypedValue(text)}},
		}
		if text != "" {
			sent.ReplyTo = message.Address{Kind: message.Queue, Name: text}
		}
		for _, d := range []*dialect{activeMQ, rabbitMQ, artemis, generic} {
			out, _, err := (&encoder{dialect: d, destination: "/queue/q"}).encode(sent)
			if err != nil {
				continue // a refusal is no corruption
			}
			var stream bytes.Buffer
			out.Command = frame.MESSAGE
			_ = frame.NewWriter(&stream).Write(out)
			reader := frameReader{in: bufio.NewReader(&stream), maxBody: 1 << 20, rawNames: d == activeMQ}
			in, err := reader.read()
			if err != nil || reader.in.Buffered()+stream.Len() > 0 {
				t.Fatalf("the message is not one frame: %v", err)
			}
			got := d.decode(in, "/queue/q", false)
			if differences := bridgetest.Differences(sent, got.Message); got.Unreadable != nil || len(differences) > 0 {
				t.Errorf("%q: %v, %v", out.Header, got.Unreadable, differences)
			}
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
			if len(in.headers) > maxHeaders+2 || in.command == "MESSAGE" && in.size < len(in.body)+len(in.headers) {
				t.Fatalf("kept %d headers, and counts %d bytes", len(in.headers), in.size)
			}
			for _, d := range []*dialect{activeMQ, rabbitMQ, artemis, generic} {
				e := encoder{dialect: d, destination: "/queue/q"}
				_, _, _ = e.encode(d.decode(in, "/queue/q", true).Message)
			}
		}
	})
}
