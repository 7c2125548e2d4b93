//go:build unix && (amd64 || arm64)

package wasm

import "golang.org/x/sys/unix"

// reserve takes address space only. So growing never copies, untouched pages
// cost nothing, and release gives all back at once.
func (m *memory) reserve(most int) error {
	space, err := unix.Mmap(-1, 0, most, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON)
	m.bytes = space[:0]
	return err
}

func (m *memory) grow(size int) error {
	if size <= len(m.bytes) {
		return nil
	}
	if err := unix.Mprotect(m.bytes[len(m.bytes):size], unix.PROT_READ|unix.PROT_WRITE); err != nil {
		return err
	}
	m.bytes = m.bytes[:size]
	return nil
}

func (m *memory) release() {
	_ = unix.Munmap(m.bytes[:cap(m.bytes)]) // it fails only if nothing was reserved
	m.bytes = nil
}
