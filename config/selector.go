package config

import (
	"errors"
	"fmt"
	"strings"

	"github.com/wasmrouter/wasmrouter/selector"
)

func (b *block) selector(name string) *selector.Selector {
	text, ok := b.text(name)
	if !ok {
		return nil
	}
	if text = strings.TrimSpace(text); text == "" {
		b.invalid(name, "It must not be empty. To take every message, remove it.")
		return nil
	}
	parsed, err := selector.Parse(text)
	fault, isSyntax := errors.AsType[*selector.SyntaxError](err)
	if !isSyntax {
		return parsed
	}
	// The pointer can be exact where the source spells the selector letter for letter.
	at := b.at(name)
	if source := string(at.SliceBytes(b.config.sources[at.Filename])); source == `"`+text+`"` {
		at.Start.Byte, at.Start.Column = at.Start.Byte+1+fault.Offset, at.Start.Column+fault.Column
		at.End = at.Start
	}
	b.problem(at, fmt.Sprintf("Invalid selector in %s of %s", name, b.title), "At "+fault.Error())
	return nil
}
