package bridge

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
)

// Key is a 128-bit identity. The zero Key means none.
type Key [16]byte

// KeyOf derives a key from names. Different lists give different keys.
func KeyOf(names ...string) Key {
	text := make([]byte, 0, 256)
	for _, name := range names {
		text = append(binary.AppendUvarint(text, uint64(len(name))), name...)
	}
	sum := sha256.Sum256(text)
	return Key(sum[:])
}

// At derives the key of the nth item in the series that k identifies. It costs
// no hash, and is safe as long as k itself came from a hash or at random.
func (k Key) At(n uint64) Key {
	binary.BigEndian.PutUint64(k[8:], binary.BigEndian.Uint64(k[8:])+n)
	return k
}

// IsZero reports whether the key means none.
func (k Key) IsZero() bool { return k == Key{} }

// IDPrefix starts each ID that a router gives a broker, so that the next router
// can tell it from a producer's.
const IDPrefix = "wr~"

// ArtemisIDProperty is where Artemis looks for that ID. It delivers the property too, by any protocol.
const ArtemisIDProperty = "_AMQ_DUPL_ID"

// ID is the key as a broker's duplicate detection gets it.
func (k Key) ID() string {
	return string(base64.RawURLEncoding.AppendEncode(append(make([]byte, 0, 32), IDPrefix...), k[:]))
}

func (k Key) String() string { return hex.EncodeToString(k[:]) }
