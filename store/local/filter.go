package local

import "hash/maphash"

// maxFilterWords is 8 MiB, which serves four million units well.
const maxFilterWords = 1 << 20

// smallFilterWords is the size that is not worth giving back.
const smallFilterWords = 1 << 10

// unitFilter is a Bloom filter of a lot's units, so that asking about any other
// unit rarely reads the disk. Nothing leaves it: it is built anew once it has
// taken twice what it was built for. Its zero value is yet to be built.
type unitFilter struct {
	seed  maphash.Seed
	words []uint64
	room  int
}

func newUnitFilter(units int) unitFilter {
	room := 2*units + 1024
	return unitFilter{seed: maphash.MakeSeed(), words: make([]uint64, min(room/4, maxFilterWords)), room: room}
}

func (f *unitFilter) isStale() bool { return f.room <= 0 }

// locate puts all of a unit's bits in one word, which makes a lookup one cache miss.
func (f *unitFilter) locate(unit string) (word *uint64, mask uint64) {
	hash := maphash.String(f.seed, unit)
	return &f.words[hash>>32%uint64(len(f.words))], 1<<(hash&63) | 1<<(hash>>6&63) | 1<<(hash>>12&63) | 1<<(hash>>18&63)
}

func (f *unitFilter) add(unit string) {
	if f.words == nil {
		return
	}
	if word, mask := f.locate(unit); *word&mask != mask {
		*word |= mask
		f.room--
	}
}

func (f *unitFilter) mayHave(unit string) bool {
	word, mask := f.locate(unit)
	return *word&mask == mask
}
