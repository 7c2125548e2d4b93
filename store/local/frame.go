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

// claimedSize is that of the frame at the start of data, or zero if that cannot be.
func claimedSize(data []byte) int {
	if len(data) < frameHeader || uint64(binary.BigEndian.Uint32(data[8:])) > uint64(len(data)-frameHeader) {
		return 0
	}
	return frameHeader + int(binary.BigEndian.Uint32(data[8:]))
}

// readFrame reads the frame at the start of data.
func readFrame(data []byte, magic string) (frame, error) {
	end := claimedSize(data)
	if end == 0 || string(data[:4]) != magic || crc32.Checksum(data[8:end], castagnoli) != binary.BigEndian.Uint32(data[4:]) {
		return frame{}, record.ErrMalformed
	}
	r := record.NewReader(data[frameHeader:end])
	found := frame{key: r.Bytes(), content: r.Rest(), end: end}
	return found, r.End()
}

// falseStarts is how many times over a search may read its data for frames that turn out unsound.
// Damage gives a few. A message's body can look like millions, each of them large.
const falseStarts = 16

// frames finds every sound frame in data, whatever lies between them. After
// too many false starts it passes over large ones, until it has gone far enough to afford them.
func frames(data []byte, magic string) iter.Seq[frame] {
	return func(yield func(frame) bool) {
		for at, inVain := 0, 0; ; {
			skip := bytes.Index(data[at:], []byte(magic))
			if skip < 0 {
				return
			}
			at += skip
			size := claimedSize(data[at:])
			if inVain+size > falseStarts*(len(data)+at) {
				at++
				continue
			}
			found, err := readFrame(data[at:], magic)
			if err != nil {
				at, inVain = at+1, inVain+size
				continue
			}
			found.start, found.end = at, at+found.end
			if at = found.end; !yield(found) {
				return
			}
		}
	}
}
