package compress_test

import (
	"bytes"
	stdgzip "compress/gzip"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"

	"github.com/wasmrouter/wasmrouter/internal/compress"
)

var algorithms = []compress.Algorithm{compress.Zstd, compress.Gzip, compress.S2}

func text(size int) []byte {
	var out []byte
	for i := 0; len(out) < size; i++ {
		out = fmt.Appendf(out, `{"order":%d,"region":"EU","qty":%d}`, i*7919, i%13)
	}
	return out[:size]
}

func noise(size int) []byte {
	out := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(out)
	return out
}

func shrink(t testing.TB, algorithm compress.Algorithm, plain []byte) []byte {
	t.Helper()
	frame, shrank := algorithm.Compress(plain)
	if !shrank || len(frame) >= len(plain) {
		t.Errorf("%s made %d bytes of %d, shrank = %v", algorithm, len(frame), len(plain), shrank)
	}
	return frame
}

func TestForEncoding(t *testing.T) {
	for encoding, want := range map[string]compress.Algorithm{
		"zstd": compress.Zstd, "GZip": compress.Gzip, "S2": compress.S2, "": "", "br": "", "gzip, zstd": "",
	} {
		if got, known := compress.ForEncoding(encoding); got != want || known != (want != "") {
			t.Errorf("ForEncoding(%q) = %q, %v", encoding, got, known)
		}
	}
}

func TestRoundTripAtTheLimitConcurrently(t *testing.T) {
	var group sync.WaitGroup
	for _, algorithm := range algorithms {
		for _, size := range []int{500, 1 << 10, 70_000, 1<<20 + 1} {
			group.Go(func() {
				plain := text(size)
				frame := shrink(t, algorithm, plain)
				if got, err := algorithm.Decompress(frame, size); err != nil || !bytes.Equal(got, plain) {
					t.Errorf("%s, %d bytes: got %d bytes, %v", algorithm, size, len(got), err)
				}
				_, err := algorithm.Decompress(frame, size-1)
				if !errors.Is(err, compress.ErrTooLarge) || !strings.Contains(err.Error(), fmt.Sprint("size limit of ", size-1)) {
					t.Errorf("%s, %d bytes, one over the limit: %v", algorithm, size, err)
				}
			})
		}
	}
	group.Wait()
}

func TestWhatDoesNotShrinkIsLeftAlone(t *testing.T) {
	for _, algorithm := range algorithms {
		for _, plain := range [][]byte{nil, []byte("a"), noise(300_000)} {
			if got, shrank := algorithm.Compress(plain); shrank || !bytes.Equal(got, plain) {
				t.Errorf("%s changed %d bytes that cannot shrink", algorithm, len(plain))
			}
		}
	}
}

func TestOrdinaryReadersOpenTheFrames(t *testing.T) {
	plain := text(600_000)
	for algorithm, open := range map[compress.Algorithm]func(io.Reader) (io.Reader, error){
		compress.Gzip: func(r io.Reader) (io.Reader, error) { return stdgzip.NewReader(r) },
		compress.Zstd: func(r io.Reader) (io.Reader, error) { return zstd.NewReader(r, zstd.WithDecoderConcurrency(1)) },
		compress.S2:   func(r io.Reader) (io.Reader, error) { return s2.NewReader(r), nil },
	} {
		reader, err := open(bytes.NewReader(shrink(t, algorithm, plain)))
		if err != nil {
			t.Fatal(algorithm, err)
		}
		if got, err := io.ReadAll(reader); err != nil || !bytes.Equal(got, plain) {
			t.Errorf("%s: got %d bytes, %v", algorithm, len(got), err)
		}
	}
}

// zeros is a zstd frame with no declared size and the largest window, made of
// run-length blocks of 128 KiB.
func zeros(blocks int) []byte {
	frame := append([]byte{0x28, 0xb5, 0x2f, 0xfd, 0x00, 0xff}, bytes.Repeat([]byte{0x02, 0x00, 0x10, 0x00}, blocks)...)
	frame[len(frame)-4] |= 1 // the last block
	return frame
}

func TestUndeclaredSizeAndHugeWindow(t *testing.T) {
	const limit = 1 << 20
	if got, err := compress.Zstd.Decompress(zeros(8), limit); err != nil || !bytes.Equal(got, make([]byte, limit)) {
		t.Errorf("at the limit: got %d bytes, %v", len(got), err)
	}
	for _, blocks := range []int{9, 1 << 20} { // the second is 128 GiB
		if _, err := compress.Zstd.Decompress(zeros(blocks), limit); !errors.Is(err, compress.ErrTooLarge) {
			t.Errorf("%d blocks: %v", blocks, err)
		}
	}
}

// A streaming encoder declares no size, and its blocks end anywhere.
func TestStreamedZstdOpensUpToTheLimit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	writer, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest))
	if err != nil {
		t.Fatal(err)
	}
	for _, source := range [][]byte{bytes.Repeat([]byte("héllo world "), 50_000), text(600_000), make([]byte, 600_000)} {
		for _, declared := range []int{0, 0, 0, 1000} {
			plain := source[:2000+random.IntN(len(source)-2000)]
			var frames bytes.Buffer
			if declared > 0 {
				frames.Write(shrink(t, compress.Zstd, plain[:declared]))
			}
			writer.Reset(&frames)
			for part := range slices.Chunk(plain[declared:], 1000+random.IntN(300_000)) {
				_, _ = writer.Write(part)
				_ = writer.Flush()
			}
			_ = writer.Close()
			for _, limit := range []int{len(plain), 64 << 20} {
				if got, err := compress.Zstd.Decompress(frames.Bytes(), limit); err != nil || !bytes.Equal(got, plain) {
					t.Errorf("%d bytes within %d: got %d, %v", len(plain), limit, len(got), err)
				}
			}
			for _, limit := range []int{len(plain) - 1, len(plain) / 3} {
				if _, err := compress.Zstd.Decompress(frames.Bytes(), limit); !errors.Is(err, compress.ErrTooLarge) {
					t.Errorf("%d bytes within %d: %v", len(plain), limit, err)
				}
			}
		}
	}
}

func TestFloodsOfEmptyFramesHideNoBomb(t *testing.T) {
	for algorithm, empty := range map[compress.Algorithm]string{
		compress.Zstd: "\x28\xb5\x2f\xfd\x00\xff\x01\x00\x00" + "\x50\x2a\x4d\x18\x00\x00\x00\x00", // the largest window, and a skippable frame
		compress.Gzip: "\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff\x03\x00\x00\x00\x00\x00\x00\x00\x00\x00",
		compress.S2:   "\xff\x06\x00\x00S2sTwO" + "\xfe\x00\x00\x00",
	} {
		const limit = 1 << 20
		flood, full := bytes.Repeat([]byte(empty), 20_000), shrink(t, algorithm, make([]byte, limit))
		if got, err := algorithm.Decompress(slices.Concat(flood, full), limit); err != nil || len(got) != limit {
			t.Errorf("%s: got %d bytes, %v", algorithm, len(got), err)
		}
		if _, err := algorithm.Decompress(slices.Concat(flood, bytes.Repeat(full, 10_000)), limit); !errors.Is(err, compress.ErrTooLarge) {
			t.Errorf("%s, 10 GiB: %v", algorithm, err)
		}
	}
}

func TestTheLimitCoversAllFrames(t *testing.T) {
	plain := text(1000)
	for _, algorithm := range algorithms {
		frames := bytes.Repeat(shrink(t, algorithm, plain), 50)
		if got, err := algorithm.Decompress(frames, 50_000); err != nil || !bytes.Equal(got, bytes.Repeat(plain, 50)) {
			t.Errorf("%s: got %d bytes, %v", algorithm, len(got), err)
		}
		if _, err := algorithm.Decompress(frames, 49_999); !errors.Is(err, compress.ErrTooLarge) {
			t.Errorf("%s: %v", algorithm, err)
		}
	}
}

func TestDamageIsNamed(t *testing.T) {
	plain := text(5000)
	for _, algorithm := range algorithms {
		frame := shrink(t, algorithm, plain)
		flipped := bytes.Clone(frame)
		flipped[len(frame)/2] ^= 0x10
		for name, body := range map[string][]byte{"cut short": frame[:len(frame)-3], "flipped": flipped, "plain": plain} {
			if _, err := algorithm.Decompress(body, 1<<20); err == nil || !strings.Contains(err.Error(), "not valid "+string(algorithm)) {
				t.Errorf("%s, %s: %v", algorithm, name, err)
			}
		}
	}
}

// FuzzZstd holds the growing of room to a decoder that streams.
func FuzzZstd(f *testing.F) {
	writer, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<17))
	for _, plain := range [][]byte{text(300), bytes.Repeat([]byte("héllo "), 30_000)} {
		var streamed bytes.Buffer
		writer.Reset(&streamed)
		_, _ = writer.Write(plain)
		_ = writer.Close()
		f.Add(streamed.Bytes(), uint32(len(plain)))
		f.Add(append(shrink(f, compress.Zstd, plain), streamed.Bytes()...), uint32(len(plain)*3/2))
	}
	reader, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(8<<20))
	f.Fuzz(func(t *testing.T, frames []byte, size uint32) {
		limit := int(size % (1 << 20))
		got, err := compress.Zstd.Decompress(frames, limit)
		_ = reader.Reset(bytes.NewReader(frames))
		want, damage := io.ReadAll(io.LimitReader(reader, 2<<20))
		switch {
		case len(got) > limit:
			t.Errorf("got %d bytes within %d", len(got), limit)
		case damage != nil, len(frames) == 0:
		case len(want) > limit && err == nil, len(want) <= limit && (err != nil || !bytes.Equal(got, want)):
			t.Errorf("%d bytes within %d: got %d, %v", len(want), limit, len(got), err)
		}
	})
}

func BenchmarkCompress(b *testing.B) {
	for _, algorithm := range algorithms {
		for _, size := range []int{100, 1 << 10, 64 << 10, 16 << 20} {
			measure := func(name string, work func()) {
				b.Run(fmt.Sprintf("%s/%s/%dB", algorithm, name, size), func(b *testing.B) {
					b.SetBytes(int64(size))
					b.ReportAllocs()
					for b.Loop() {
						work()
					}
				})
			}
			plain, random := text(size), noise(size)
			measure("text", func() { algorithm.Compress(plain) })
			measure("noise", func() { algorithm.Compress(random) })
			if frame, shrank := algorithm.Compress(plain); shrank {
				measure("open", func() { _, _ = algorithm.Decompress(frame, size) })
			}
		}
	}
}
