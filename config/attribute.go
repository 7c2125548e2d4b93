package config

import (
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

// The readers in this file return the zero value for an attribute that is
// missing or wrong. They have then reported a wrong one.

func (b *block) has(name string) bool {
	if !slices.Contains(b.attributeNames, name) {
		b.attributeNames = append(b.attributeNames, name)
	}
	return b.body.Attributes[name] != nil
}

// at is where an attribute's value is, or else the block's header.
func (b *block) at(name string) hcl.Range {
	if attribute := b.body.Attributes[name]; attribute != nil {
		return attribute.Expr.Range()
	}
	return b.header
}

func (b *block) invalid(name, suggestion string) {
	b.problem(b.at(name), fmt.Sprintf("Invalid %s in %s", name, b.title), suggestion)
}

// value evaluates an attribute as the given type. expected is a sentence that describes it.
func (b *block) value(name string, typ cty.Type, expected string) (cty.Value, bool) {
	if !b.has(name) || b.gaveUp || !b.checkVariables(b.body.Attributes[name].Expr) {
		return cty.NilVal, false
	}
	value, diagnostics := b.body.Attributes[name].Expr.Value(b.context)
	if b.diagnose(diagnostics); diagnostics.HasErrors() || !value.IsWhollyKnown() {
		return cty.NilVal, false
	}
	value, err := convert.Convert(value, typ)
	if err != nil || value.IsNull() {
		b.invalid(name, expected)
		return cty.NilVal, false
	}
	if !b.spend(costOf(value), b.at(name)) { // text may have become a huge number
		return cty.NilVal, false
	}
	if name != "for_each" { // an instance does not depend on the others
		b.note(name, []byte(value.GoString()))
	}
	return value, true
}

// text reads any string, even an empty one.
func (b *block) text(name string) (string, bool) {
	value, ok := b.value(name, cty.String, "It must be text in double quotes.")
	if !ok {
		return "", false
	}
	return value.AsString(), true
}

// name reads a string that names something.
func (b *block) name(name string) string {
	text, ok := b.text(name)
	switch {
	case !ok:
	case text == "":
		b.invalid(name, "It must not be empty.")
	case unseenFault(text) != "":
		b.invalid(name, unseenFault(text))
	case text != strings.TrimSpace(text):
		b.invalid(name, "It must have no space at either end.")
	default:
		return text
	}
	return ""
}

func (b *block) names(name string) []string {
	const expected = `It must be a list of names, such as ["a", "b"].`
	value, ok := b.value(name, cty.List(cty.String), expected)
	if !ok {
		return nil
	}
	var names []string
	for _, item := range value.AsValueSlice() {
		if item.IsNull() || item.AsString() == "" {
			b.invalid(name, expected)
			return nil
		}
		if fault := unseenFault(item.AsString()); fault != "" {
			b.invalid(name, fault)
			return nil
		}
		names = append(names, item.AsString())
	}
	return names
}

// oneOrMore reads a string, or a list of them. An empty name reads nothing.
func (b *block) oneOrMore(name string) []string {
	if name == "" {
		return nil
	}
	value, ok := b.value(name, cty.DynamicPseudoType, "It must be text in double quotes, or a list of such.")
	switch {
	case !ok:
		return nil
	case value.Type() == cty.String:
		return []string{value.AsString()}
	case value.CanIterateElements() && value.LengthInt() == 0:
		b.invalid(name, "The list must not be empty.")
	}
	return b.names(name)
}

func (b *block) flag(name string) bool {
	const expected = "It must be true or false."
	value, ok := b.value(name, cty.String, expected)
	if !ok {
		return false
	}
	isSet, err := strconv.ParseBool(squeezed(value.AsString()))
	if err != nil {
		b.invalid(name, expected)
	}
	return isSet
}

// squeezed is text in lower case, with no space of any kind.
func squeezed(text string) string { return strings.ToLower(strings.Join(strings.Fields(text), "")) }

func (b *block) integer(name string, least, most int) int {
	expected := fmt.Sprintf("It must be a whole number from %d to %d.", least, most)
	value, ok := b.value(name, cty.Number, expected)
	if !ok {
		return 0
	}
	number, accuracy := value.AsBigFloat().Int64()
	if accuracy != big.Exact || number < int64(least) || number > int64(most) {
		b.invalid(name, expected)
		return 0
	}
	return int(number)
}

// rate reads a number for each second, or text such as "600/m".
func (b *block) rate(name string) float64 {
	const expected = `It must be a number of messages a second, above zero, or such as "600/m" with s, m or h.`
	value, ok := b.value(name, cty.String, expected)
	if !ok {
		return 0
	}
	count, unit, _ := strings.Cut(squeezed(value.AsString()), "/")
	number, err := strconv.ParseFloat(count, 64)
	seconds := map[string]float64{"": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600}[unit]
	if rate := number / seconds; err == nil && rate >= 1e-5 && rate <= 1e9 {
		return rate
	}
	b.invalid(name, expected)
	return 0
}

func (b *block) size(name string, least, most int) int {
	return int(b.largeSize(name, int64(least), int64(most)))
}

func (b *block) largeSize(name string, least, most int64) int64 {
	expected := fmt.Sprintf(`It must be a size from %s to %s, such as "4KiB" or "1.5 MB".`, humanize.IBytes(uint64(least)), humanize.IBytes(uint64(most)))
	value, ok := b.value(name, cty.String, expected)
	if !ok {
		return 0
	}
	size, err := ParseSize(value.AsString())
	if err != nil || size < uint64(least) || size > uint64(most) {
		b.invalid(name, expected)
		return 0
	}
	return int64(size)
}

// ParseSize reads a number of bytes, which may have a unit.
func ParseSize(text string) (uint64, error) {
	// A comma, and a point in a count of bytes, is a decimal sign to some and a separator to others.
	if text = squeezed(text); strings.Contains(text, ",") || strings.Contains(text, ".") && !strings.ContainsAny(text, "kmgtpe") {
		return 0, errors.New("a size has no separators")
	}
	return humanize.ParseBytes(text)
}

func (b *block) duration(name string) time.Duration {
	const expected = `It must be a duration above zero with a unit (ms, s, m or h), such as "30s" or "1h30m".`
	value, ok := b.value(name, cty.String, expected)
	if !ok {
		return 0
	}
	duration, err := time.ParseDuration(squeezed(value.AsString()))
	if err != nil || duration <= 0 {
		b.invalid(name, expected)
		return 0
	}
	return duration
}

// choice reads one of the choices, of which the first is the default.
func choice[Word ~string](b *block, name string, choices ...Word) Word {
	text, ok := b.text(name)
	if !ok {
		return choices[0]
	}
	var words []string
	for _, word := range choices {
		if strings.EqualFold(strings.TrimSpace(text), string(word)) {
			return word
		}
		words = append(words, string(word))
	}
	b.invalid(name, Suggest(text, words))
	return choices[0]
}

// oneOf returns the name of the one attribute that is set, or reports that it is not so.
func (b *block) oneOf(names ...string) string {
	set := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !b.has(name) })
	if len(set) == 0 {
		// A misspelling of it is going to be reported as an unknown attribute.
		for given := range b.body.Attributes {
			if nearest(given, names) != "" && !slices.Contains(b.attributeNames, given) {
				return ""
			}
		}
		b.lacks(strings.Join(names, " or "), fmt.Sprintf(`Add %s = "...".`, names[0]))
		return ""
	}
	for _, extra := range set[1:] {
		b.problem(b.body.Attributes[extra].NameRange, fmt.Sprintf("Both %s and %s in %s", set[0], extra, b.title), "Keep one of them.")
	}
	return set[0]
}

// refuse reports the attribute, if it is set, as out of place.
func (b *block) refuse(name, reason string) {
	if b.has(name) {
		b.problem(b.body.Attributes[name].NameRange, fmt.Sprintf("%s does not apply in %s", name, b.title), reason)
	}
}
