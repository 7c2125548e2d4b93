// Package compress turns a body into one standard frame and back.
//
// Everything here is safe for concurrent use. Encoders and decoders are made on
// first use and pooled, so an algorithm that is not used costs no memory.
package compress

import (
	"errors"
	"fmt"
	"strings"

	"github.com/wasmrouter/wasmrouter/message"
)

// Algorithm is a compression format, spelt as its content encoding.
type Algorithm string

const (
	Zstd Algorithm = "zstd"
	Gzip Algorithm = "gzip"
	// S2 is the stream format, which the s2c and s2d tools use.
	S2 Algorithm = "s2"
)

// ErrTooLarge is wrapped by the error for a body that inflates past the limit.
var ErrTooLarge = errors.New("larger than the size limit")

type codec interface {
	// encode appends one frame to dst.
	encode(dst, plain []byte) []byte
	// decode fails with ErrTooLarge rather than return more than limit bytes.
	decode(frame []byte, limit int) ([]byte, error)
}

var codecs = map[Algorithm]codec{Zstd: &zstdCodec{}, Gzip: gzipCodec, S2: s2Codec}

// ForEncoding finds the algorithm of a content encoding, in any case. A body
// with any other encoding is opaque.
func ForEncoding(contentEncoding string) (Algorithm, bool) {
	algorithm := Algorithm(strings.ToLower(contentEncoding))
	if codecs[algorithm] == nil {
		return "", false
	}
	return algorithm, true
}

// Inflate returns a copy of m with its plain body, of at most limit bytes. If
// the body has no encoding, or an unknown one, it returns m itself.
func Inflate(m *message.Message, limit int) (*message.Message, error) {
	algorithm, known := ForEncoding(m.ContentEncoding)
	if !known {
		return m, nil
	}
	body, err := algorithm.Decompress(m.Body, limit)
	if err != nil {
		return nil, fmt.Errorf("cannot decompress the body: %w", err)
	}
	plain := *m
	plain.Body, plain.ContentEncoding = body, ""
	return &plain, nil
}

// Compress returns body as one frame if that is smaller, and else body itself.
func (a Algorithm) Compress(body []byte) (compressed []byte, shrank bool) {
	// The frame is built in scratch space and copied out, so that a message in
	// flight holds only what it needs, and a failed attempt allocates nothing.
	buffer := scratch.get(func() *[]byte { return new([]byte) })
	defer scratch.put(buffer)
	room := (*buffer)[:0]
	if len(body) > maxScratch { // growing step by step would take five times a body that does not shrink
		room = make([]byte, 0, len(body)+len(body)/256)
	}
	frame := codecs[a].encode(room, body)
	if cap(frame) <= maxScratch {
		*buffer = frame
	}
	if len(frame) >= len(body) {
		return body, false
	}
	return append([]byte(nil), frame...), true
}

// Decompress opens body, which may hold several frames. It stops as soon as
// there are more than limit bytes, whatever the frames declare.
func (a Algorithm) Decompress(body []byte, limit int) ([]byte, error) {
	plain, err := codecs[a].decode(body, limit)
	switch {
	case errors.Is(err, ErrTooLarge):
		return nil, fmt.Errorf("the %s body, once decompressed, is %w of %d bytes", a, ErrTooLarge, limit)
	case err != nil:
		return nil, fmt.Errorf("the body is not valid %s: %w", a, err)
	}
	return plain, nil
}
