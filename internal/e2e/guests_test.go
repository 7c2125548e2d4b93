package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/wasm/asm"
)

// guestBlock is the filter block of a module that is written by hand.
func guestBlock(t *testing.T, name string, guest asm.Guest, timeout string) string {
	module := filepath.Join(t.TempDir(), name+".wasm")
	must(t, os.WriteFile(module, guest.Assemble(), 0o600))
	return fmt.Sprintf("filter %q {\n module = %q\n timeout = %q\n}\n", name, module, timeout)
}

// poison marks a message for [squeamish].
func poison(m *message.Message) { m.Body[0] = 0x80 }

// squeamish traps on a body whose first byte has its top bit set. It leaves that
// byte in its memory, so an instance that ran again would trap on any message.
func squeamish() asm.Guest {
	const firstByte, loadSigned8, lessSigned = 60_000, "\x2c\x00\x00", "\x48"
	check := asm.Const32(firstByte) + loadSigned8 + asm.Const32(0) + lessSigned + asm.If + asm.Trap + asm.End
	return asm.Guest{
		Imports: []string{asm.Importing("router_v1", "read_body", asm.TypeThreeToOne)},
		Filter:  check + asm.Const32(0) + asm.Const32(firstByte) + asm.Const32(1) + asm.Call(0) + asm.Drop + check,
	}
}

// laborious keeps each message, after counting down from ten million in its parameter.
func laborious() asm.Guest {
	const get, set, tee, subtract, againIf = "\x20\x00", "\x21\x00", "\x22\x00", "\x6b", "\x0d\x00"
	return asm.Guest{Filter: asm.Const32(10_000_000) + set + asm.Loop + get + asm.Const32(1) + subtract + tee + againIf + asm.End}
}
