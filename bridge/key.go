package bridge

import (
	"crypto/sha256"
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

func (k Key) String() string { return hex.EncodeToString(k[:]) }
