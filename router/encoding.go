package router

import (
	"fmt"

	"github.com/wasmrouter/wasmrouter/internal/compress"
	"github.com/wasmrouter/wasmrouter/message"
)

func (c Compression) validate() error {
	if _, known := compress.ForEncoding(c.Algorithm); !known && c.Algorithm != "" {
		return fmt.Errorf("%q is not a compression algorithm", c.Algorithm)
	}
	return nil
}

// encodeFor returns m as the destination wants its body.
func encodeFor(to *Destination, m *message.Message, limit int) (*message.Message, error) {
	if to.Decompress {
		var err error
		if m, err = compress.Inflate(m, limit); err != nil {
			return nil, err
		}
	}
	algorithm, wanted := compress.ForEncoding(to.Compress.Algorithm)
	if !wanted || m.ContentEncoding != "" || len(m.Body) <= to.Compress.Above {
		return m, nil
	}
	if body, shrank := algorithm.Compress(m.Body); shrank {
		return withBody(m, body, string(algorithm)), nil
	}
	return m, nil
}

func withBody(m *message.Message, body []byte, encoding string) *message.Message {
	changed := *m
	changed.Body, changed.ContentEncoding = body, encoding
	return &changed
}

// sameBytes reports whether a and b are one slice, not just equal ones.
func sameBytes(a, b []byte) bool {
	return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0])
}
