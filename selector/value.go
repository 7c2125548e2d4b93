package selector

import (
	"math"
	"math/bits"
	"strconv"
	"strings"

	"github.com/wasmrouter/wasmrouter/message"
)

type kind uint8

// The numbers come last, in the order in which Java promotes them.
const (
	nullKind kind = iota
	// opaqueKind is bytes, a UUID or a collection: there, but like nothing else.
	opaqueKind
	boolKind
	stringKind
	untypedKind
	intKind
	longKind
	// hugeKind is an unsigned number above the greatest long.
	hugeKind
	floatKind
	doubleKind
)

// value is what an operand yields. Its zero value is NULL.
type value struct {
	kind kind
	// bits holds a boolean, an integer, or a float or double as a float64.
	bits uint64
	text string
}

func exact(k kind, n int64) value {
	if k == intKind {
		n = int64(int32(n))
	}
	return value{kind: k, bits: uint64(n)}
}

func approximate(k kind, n float64) value {
	if k == floatKind {
		n = float64(float32(n))
	}
	return value{kind: k, bits: math.Float64bits(n)}
}

func unsigned(n uint64) value {
	if n > math.MaxInt64 {
		return value{kind: hugeKind, bits: n}
	}
	return value{kind: longKind, bits: n}
}

func boolean(b bool) value {
	if b {
		return value{kind: boolKind, bits: 1}
	}
	return value{kind: boolKind}
}

func stringValue(s string) value { return value{kind: stringKind, text: s} }

func valueOf(v message.Value) value {
	switch v.Type() {
	case message.TypeNull:
		return value{}
	case message.TypeBool:
		return boolean(v.Bool())
	case message.TypeByte, message.TypeShort, message.TypeInt, message.TypeUByte, message.TypeUShort:
		return exact(intKind, v.Int())
	case message.TypeLong, message.TypeUInt, message.TypeTimestamp:
		return exact(longKind, v.Int())
	case message.TypeULong:
		return unsigned(v.Uint())
	case message.TypeFloat:
		return approximate(floatKind, v.Float())
	case message.TypeDouble:
		return approximate(doubleKind, v.Float())
	case message.TypeString, message.TypeSymbol:
		return stringValue(v.Raw())
	case message.TypeUntyped:
		return value{kind: untypedKind, text: v.Raw()}
	default:
		return value{kind: opaqueKind}
	}
}

func (v value) isNumber() bool { return v.kind >= intKind }
func (v value) isText() bool   { return v.kind == stringKind || v.kind == untypedKind }

// promoted is a number converted to a float or a double.
func (v value) promoted(to kind) float64 {
	switch {
	case v.kind >= floatKind:
		return math.Float64frombits(v.bits)
	case v.kind == hugeKind && to == floatKind:
		return float64(float32(v.bits))
	case v.kind == hugeKind:
		return float64(v.bits)
	case to == floatKind:
		return float64(float32(int64(v.bits)))
	default:
		return float64(int64(v.bits))
	}
}

// as reads untyped text as the kind of value that it meets. Any other value,
// and text that does not spell that kind, stays as it is.
func (v value) as(other kind) value {
	switch {
	case v.kind != untypedKind:
		return v
	case other >= intKind:
		return v.spelledNumber(other)
	case other == boolKind && spells(v.text, "true"):
		return boolean(true)
	case other == boolKind && spells(v.text, "false"):
		return boolean(false)
	}
	return v
}

// spelledNumber reads decimal text as a long if it is whole, and else as a
// double, or as a float to meet one. It checks the syntax itself, because
// strconv allocates its errors.
func (v value) spelledNumber(other kind) value {
	body := trimSign(v.text)
	whole, rest := cutDigits(body)
	if whole != "" && rest == "" {
		switch magnitude, fits := wholeNumber(whole); {
		case fits && v.text[0] != '-':
			return unsigned(magnitude)
		case fits && magnitude <= 1<<63:
			return exact(longKind, -int64(magnitude))
		}
	}
	fraction := ""
	if afterPoint, found := strings.CutPrefix(rest, "."); found {
		fraction, rest = cutDigits(afterPoint)
	}
	if rest != "" && rest[0]|0x20 == 'e' {
		if exponent, tail := cutDigits(trimSign(rest[1:])); exponent != "" {
			rest = tail
		}
	}
	if rest != "" || whole == "" && fraction == "" {
		return v
	}
	number, _ := strconv.ParseFloat(v.text, 64) // beyond a double's range, it is infinite
	if other == floatKind {
		return approximate(floatKind, number)
	}
	return approximate(doubleKind, number)
}

func trimSign(text string) string {
	if text != "" && (text[0] == '-' || text[0] == '+') {
		return text[1:]
	}
	return text
}

func cutDigits(text string) (leading, rest string) {
	end := 0
	for end < len(text) && isDigit(text[end]) {
		end++
	}
	return text[:end], text[end:]
}

func wholeNumber(decimal string) (number uint64, fits bool) {
	for i := range len(decimal) {
		overflow, tens := bits.Mul64(number, 10)
		sum, carry := bits.Add64(tens, uint64(decimal[i]-'0'), 0)
		if overflow|carry != 0 {
			return 0, false
		}
		number = sum
	}
	return number, true
}
