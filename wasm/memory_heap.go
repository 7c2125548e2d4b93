//go:build !(unix && (amd64 || arm64))

package wasm

func (m *memory) reserve(int) error {
	m.bytes = []byte{}
	return nil
}

func (m *memory) grow(size int) error {
	m.bytes = append(m.bytes, make([]byte, size-len(m.bytes))...)
	return nil
}

func (m *memory) release() { m.bytes = nil }
