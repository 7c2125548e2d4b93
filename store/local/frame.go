package local

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"iter"

	"github.com/wasmrouter/wasmrouter/store/internal/record"
)

// A frame can be found and checked in a file whose structure is lost:
//
//	magic[4] | CRC-32C of the rest[4] | size of the rest[4] | text(key) | content
//
// Commits in the journal are frames, and so are the values that hold messages.
type frame struct {
	key, content []byte
	// start and end are its place in the data where it was found.
	start, end int
}

const (
	commitMagic = "\xf7WRJ"
	valueMagic  = "\xf7WRV"
	frameHeader = 12
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// appendFrame adds a frame whose content is what fill appends.
func appendFrame(out []byte, magic string, key []byte, fill func([]byte) []byte) []byte {
	start := len(out)
	out = binary.BigEndian.AppendUint64(append(out, magic...), 0)
	out = fill(record.AppendText(out, key))
	binary.BigEndian.PutUint32(out[start+8:], uint32(len(out)-start-frameHeader))
	binary.BigEndian.PutUint32(out[start+4:], crc32.Checksum(out[start+8:], castagnoli))
	return out
}

func appending(content []byte) func([]byte) []byte {
	return func(out []byte) []byte { return append(out, content...) }
}

// readFrame reads the frame at the start of data.
func readFrame(data []byte, magic string) (frame, error) {
	if len(data) < frameHeader || string(data[:4]) != magic {
		return frame{}, record.ErrMalformed
	}
	end := frameHeader + uint64(binary.BigEndian.Uint32(data[8:]))
	if end > uint64(len(data)) || crc32.Checksum(data[8:end], castagnoli) != binary.BigEndian.Uint32(data[4:]) {
		return frame{}, record.ErrMalformed
	}
	r := record.NewReader(data[frameHeader:end])
	found := frame{key: r.Bytes(), content: r.Rest(), end: int(end)}
	return found, r.End()
}

// frames finds every sound frame in data, whatever lies between them.
func frames(data []byte, magic string) iter.Seq[frame] {
	return func(yield func(frame) bool) {
		for at := 0; ; {
			skip := bytes.Index(data[at:], []byte(magic))
			if skip < 0 {
				return
			}
			at += skip
			found, err := readFrame(data[at:], magic)
			if err != nil {
				at++
				continue
			}
			found.start, found.end = at, at+found.end
			if at = found.end; !yield(found) {
				return
			}
		}
	}
}
