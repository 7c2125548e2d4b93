package compress

import (
	"bytes"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
)

var gzipCodec = &streamCodec[*gzip.Writer, *gzip.Reader]{
	newWriter: func() *gzip.Writer { return must(gzip.NewWriterLevel(nil, gzip.BestSpeed)) },
	newReader: func() *gzip.Reader { return new(gzip.Reader) },
	open:      (*gzip.Reader).Reset,
}

const s2BlockSize = 256 << 10

var s2Codec = &streamCodec[*s2.Writer, *s2.Reader]{
	newWriter: func() *s2.Writer {
		return s2.NewWriter(nil, s2.WriterConcurrency(1), s2.WriterBlockSize(s2BlockSize))
	},
	newReader: func() *s2.Reader { return s2.NewReader(nil, s2.ReaderAllocBlock(s2BlockSize)) },
	open: func(reader *s2.Reader, frame io.Reader) error {
		reader.Reset(frame)
		return nil
	},
}

type streamWriter interface {
	io.WriteCloser
	Reset(io.Writer)
}

// streamCodec serves the formats whose window is small and fixed, so that
// bounding what is read from them bounds their memory.
type streamCodec[W streamWriter, R io.Reader] struct {
	newWriter func() W
	newReader func() R
	open      func(R, io.Reader) error

	writers pool[W]
	readers pool[R]
}

func (c *streamCodec[W, R]) encode(dst, plain []byte) []byte {
	writer := c.writers.get(c.newWriter)
	defer c.writers.put(writer)
	frame := bytes.NewBuffer(dst)
	writer.Reset(frame)
	// Writing to memory cannot fail.
	_, _ = writer.Write(plain)
	_ = writer.Close()
	return frame.Bytes()
}

func (c *streamCodec[W, R]) decode(frame []byte, limit int) ([]byte, error) {
	reader := c.readers.get(c.newReader)
	defer c.readers.put(reader)
	if err := c.open(reader, bytes.NewReader(frame)); err != nil {
		return nil, err
	}
	plain, err := io.ReadAll(io.LimitReader(reader, int64(limit)))
	if err != nil {
		return nil, err
	}
	// Reading on finds either a byte too many or the checksum and the end.
	switch _, err := io.ReadFull(reader, make([]byte, 1)); err {
	case nil:
		return nil, ErrTooLarge
	case io.EOF:
		return plain, nil
	default:
		return nil, err
	}
}
