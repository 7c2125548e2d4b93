package meter

import (
	"math"
	"reflect"
	"testing"
)

// The host's tests run metered modules. These are about the encoding.

func TestSignedNumbersRoundTrip(t *testing.T) {
	for _, number := range []int64{0, 63, 64, -64, -65, math.MaxInt32, math.MinInt32, math.MaxInt32 + 1, math.MaxInt64, math.MinInt64} {
		var out writer
		out.signed(number)
		for _, bits := range []int{32, 64} {
			in := reader{rest: out}
			got, fits := in.signed(bits), bits == 64 || number == int64(int32(number))
			if err := in.finish(); (err == nil) != fits || fits && got != number {
				t.Errorf("%d in %d bits: got %d and error %v", number, bits, got, err)
			}
		}
	}
}

// wazero reads one byte of a vector opcode. Copied as it stands, a padded one
// would show it the operand as instructions, unmetered.
func TestPaddedOpcodeIsShortened(t *testing.T) {
	var out writer
	in := reader{rest: append([]byte{0x8c, 0x00}, make([]byte, 16)...)}
	copyVectorInstruction(&in, &out)
	if in.finish() != nil || len(out) != 17 || out[0] != 0x0c {
		t.Fatalf("got %x and error %v", out, in.err)
	}
}

func TestJoinSegments(t *testing.T) {
	at := func(address int64, content string) segment {
		return segment{address: address, content: []byte(content)}
	}
	got := join([]segment{at(4, "b"), at(9000, "c"), at(1, "a")})
	if want := []segment{at(1, "a\x00\x00b"), at(9000, "c")}; !reflect.DeepEqual(got, want) {
		t.Fatalf("got %v", got)
	}
}
