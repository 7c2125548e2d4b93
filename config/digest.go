package config

import (
	"crypto/sha256"
	"fmt"
	"hash"
)

// Digest stands for the values of a block, however and wherever it was written.
// A reload compares digests to find what has changed.
type Digest [sha256.Size]byte

// note adds a fact to the digest of the block and of those around it.
func (b *block) note(name string, value []byte) {
	for ; b != nil; b = b.outer {
		if b.hash == nil {
			b.hash = sha256.New()
		}
		fmt.Fprintf(b.hash, "%q %d ", name, len(value))
		b.hash.Write(value)
	}
}

func (b *block) digest() (digest Digest) {
	b.note("", nil)
	return Digest(b.hash.Sum(digest[:0]))
}

// digestState is what a block has noted so far.
type digestState struct {
	hash  hash.Hash
	outer *block
}
