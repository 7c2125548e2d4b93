package selector

import (
	"math"
	"regexp"
	"strconv"
	"strings"
)

// Numbers are written as in Java.
const (
	digits    = `[0-9](?:[0-9_]*[0-9])?`
	hexDigits = `[0-9a-f](?:[0-9a-f_]*[0-9a-f])?`
)

var (
	exactLiteral = regexp.MustCompile(`^(?:` + digits + `|0x` + hexDigits + `|0b[01](?:[01_]*[01])?)l?$`)
	// The submatches are the number without its suffix, and a decimal or hexadecimal mantissa.
	approximateLiteral = regexp.MustCompile(strings.NewReplacer("D", digits, "H", hexDigits).Replace(
		`^((D(?:\.(?:D)?)?|\.D)(?:e[+-]?D)?|0x(H(?:\.(?:H)?)?|\.H)p[+-]?D)[fd]?$`))
)

// numberLength measures the number that text starts with. It takes in any
// letters that follow, so that 10kg is one bad number.
func numberLength(text string) int {
	exponent := byte('e')
	if len(text) > 1 && spells(text[:2], "0x") {
		exponent = 'p'
	}
	for i, r := range text {
		signsExponent := (r == '+' || r == '-') && text[i-1]|0x20 == exponent
		if r != '.' && !continuesName(r) && !signsExponent {
			return i
		}
	}
	return len(text)
}

// numberLiteral reads a number. It takes the sign too, since the least int and
// the least long have no positive twin.
func numberLiteral(t token, negative bool) (value, *SyntaxError) {
	text := strings.ToLower(t.text)
	if exactLiteral.MatchString(text) {
		return exactNumber(t, text, negative)
	}
	parts := approximateLiteral.FindStringSubmatch(text)
	if parts == nil {
		return value{}, errorAt(t.start, "%s is not a number; a string goes in single quotes", t)
	}
	kind, bits, name := doubleKind, 64, "double"
	if strings.HasSuffix(text, "f") {
		kind, bits, name = floatKind, 32, "float"
	}
	number, err := strconv.ParseFloat(strings.ReplaceAll(parts[1], "_", ""), bits)
	if err != nil || number == 0 && strings.Trim(parts[2]+parts[3], "0._") != "" {
		return value{}, errorAt(t.start, "%s is outside the range of a %s", t, name)
	}
	if negative {
		number = -number
	}
	return approximate(kind, number), nil
}

func exactNumber(t token, text string, negative bool) (value, *SyntaxError) {
	text, isLong := strings.CutSuffix(strings.ReplaceAll(text, "_", ""), "l")
	if len(text) > 1 && text[0] == '0' && isDigit(text[1]) && strings.ContainsAny(text, "89") {
		return value{}, errorAt(t.start, "%s starts with 0, so it is octal and cannot have an 8 or a 9", t)
	}
	// Only a decimal has to fit. The other bases may spell all 64 bits.
	most := uint64(math.MaxInt64)
	if negative {
		most++
	}
	magnitude, err := strconv.ParseUint(text, 0, 64)
	if err != nil || text[0] != '0' && magnitude > most {
		return value{}, errorAt(t.start, "%s is outside the range of a long; add .0 to make it a double", t)
	}
	number := int64(magnitude)
	if negative {
		number = -number
	}
	if isLong || magnitude > most || number != int64(int32(number)) {
		return exact(longKind, number), nil
	}
	return exact(intKind, number), nil
}
