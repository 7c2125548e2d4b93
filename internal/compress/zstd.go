package compress

import (
	"errors"

	"github.com/klauspost/compress/zstd"
)

const (
	// largestWindow is the most that a zstd frame can declare.
	largestWindow = 1<<41 + 7<<38
	// decodeSlack lets the decoder use its faster copies, which overshoot.
	decodeSlack = 16
	// largestBlock is the most that one block of a frame holds.
	largestBlock = 128 << 10
	// growth multiplies the room for a body that turned out not to fit.
	growth = 4
)

type zstdCodec struct {
	encoders pool[*zstd.Encoder]
	decoders pool[*zstd.Decoder]
}

func newZstdEncoder() *zstd.Encoder {
	return must(zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest),
		zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20)))
}

// DecodeAll uses its output as the window, so a declared window costs nothing.
func newZstdDecoder() *zstd.Decoder {
	return must(zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecodeAllCapLimit(true),
		zstd.WithDecoderMaxWindow(largestWindow), zstd.WithDecoderMaxMemory(largestWindow)))
}

func (c *zstdCodec) encode(dst, plain []byte) []byte {
	encoder := c.encoders.get(newZstdEncoder)
	defer c.encoders.put(encoder)
	return encoder.EncodeAll(plain, dst)
}

// decode gives the decoder a fixed amount of room, and starts again with more
// if that was too little. The sizes grow geometrically, so time stays linear,
// and a frame that declares its size, as ours do, takes one pass.
func (c *zstdCodec) decode(frame []byte, limit int) ([]byte, error) {
	var header zstd.Header
	if err := header.Decode(frame); err != nil {
		return nil, err
	}
	room := max(growth*len(frame), 4<<10)
	if header.HasFCS {
		if header.FrameContentSize > uint64(limit) {
			return nil, ErrTooLarge
		}
		room = max(int(header.FrameContentSize), 1)
	}
	decoder := c.decoders.get(newZstdDecoder)
	defer c.decoders.put(decoder)
	for ; ; room *= growth {
		// With a block to spare, only a body that is past the limit can run out of room.
		isLast := room > limit
		if isLast {
			room = limit + largestBlock
		}
		plain, err := decoder.DecodeAll(frame, make([]byte, 0, room+decodeSlack))
		overflowed := errors.Is(err, zstd.ErrDecoderSizeExceeded)
		// When the room ends within a block, the decoder reports that as damage.
		wasCramped := err != nil && room-len(plain) < largestBlock
		switch {
		case len(plain) > limit, overflowed && isLast:
			return nil, ErrTooLarge
		case isLast, !overflowed && !wasCramped:
			return plain, err
		}
	}
}
