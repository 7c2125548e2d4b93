package wasm

import (
	"fmt"

	"github.com/tetratelabs/wazero/experimental"
)

// memory is an instance's linear memory. Being its allocator lets the limit
// differ from call to call, while one compiled module serves every filter.
type memory struct {
	bytes   []byte
	limit   int
	refused bool // whether the guest has asked for more than it could have
}

// Allocate implements [experimental.MemoryAllocator].
func (m *memory) Allocate(_, _ uint64) experimental.LinearMemory { return m }

// Reallocate implements [experimental.LinearMemory].
func (m *memory) Reallocate(size uint64) []byte {
	if size > uint64(m.limit) || m.grow(int(size)) != nil {
		m.refused = true
		return nil
	}
	return m.bytes
}

// Free implements [experimental.LinearMemory]. The memory outlives its module.
func (m *memory) Free() {}

// wipe makes the memory blank. A small one keeps its pages, since getting them
// from the system again is half the cost of starting an instance.
func (m *memory) wipe() {
	const keptSize = 8 << 20
	if len(m.bytes) > keptSize {
		m.release()
	}
	clear(m.bytes)
	m.bytes = m.bytes[:0]
}

// view returns the guest's own bytes, which are valid until the guest next runs.
func (m *memory) view(address, size uint32) ([]byte, error) {
	end := uint64(address) + uint64(size)
	if end > uint64(len(m.bytes)) {
		return nil, fmt.Errorf("bad pointer: %d bytes at %#x are outside its memory", size, address)
	}
	return m.bytes[address:end:end], nil
}
