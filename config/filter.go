package config

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path"
	"strings"
	"syscall"

	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"
)

const (
	builtinPrefix = "builtin:"
	largestModule = 64 << 20
	// largestMemory is all that a 32-bit WebAssembly module can address.
	largestMemory = min(4<<30, math.MaxInt)
	mostParts     = 1_000_000
)

func (d *decoder) filters(b *block) []*Filter {
	var filters []*Filter
	for _, inner := range d.uniquelyNamed(b.labelled("filter", "name")) {
		filters = append(filters, d.filter(inner))
	}
	return filters
}

func (d *decoder) filter(b *block) *Filter {
	defer b.close()
	filter := &Filter{
		Name: b.label, Range: b.at("module"), Config: b.jsonObject("config"),
		Timeout: b.duration("timeout"), StartTimeout: b.duration("start_timeout"),
		MaxMemory: b.size("max_memory", 64<<10, largestMemory), MaxOutput: b.size("max_output", 1, largestMessage),
		MaxParts: b.integer("max_parts", 1, mostParts),
	}
	b.oneOf("module")
	module := b.name("module")
	if builtin, isBuiltin := strings.CutPrefix(module, builtinPrefix); isBuiltin && builtin != "" {
		filter.Builtin = builtin
	} else if module != "" {
		content, sum, err := d.module(module)
		b.note("content", sum[:])
		switch {
		case errors.Is(err, fs.ErrNotExist):
			b.invalid("module", fmt.Sprintf("There is no file %s. A path is relative to the config.", d.path(module)))
		case errors.Is(err, syscall.EISDIR):
			b.invalid("module", fmt.Sprintf("That is a folder. Name the file that `router filter build` writes there: %q.", path.Join(module, "filter.wasm")))
		case err != nil:
			b.invalid("module", sentence(fmt.Errorf("it cannot be read: %w", err)))
		default:
			filter.Module = content
		}
	}
	checkPin(b, filter, d.modules[module].sum)
	if b.has("config") && filter.Config == nil {
		filter.Builtin, filter.Module = "", nil // starting it without its config would only mislead
	}
	b.note(b.outermostTitle(), []byte(b.label))
	filter.Digest = b.digest()
	return filter
}

type module struct {
	content []byte
	sum     Digest
}

// module reads a file once, however many instances of a route name it.
func (d *decoder) module(name string) (_ []byte, _ Digest, err error) {
	known, found := d.modules[name]
	if !found {
		if known.content, err = d.config.read(d.path(name), largestModule); err == nil {
			known.sum = sha256.Sum256(known.content)
			d.modules[name] = known
		}
	}
	return known.content, known.sum, err
}

// outermostTitle names the route block. Filters of different blocks never share
// instances, so that a runaway in one route cannot keep another waiting.
func (b *block) outermostTitle() string {
	for b.outer.outer != nil {
		b = b.outer
	}
	return b.title
}

// checkPin keeps a module that is not the pinned one from being loaded at all.
func checkPin(b *block, filter *Filter, sum Digest) {
	pin := strings.TrimPrefix(strings.ToLower(b.name("sha256")), "sha256:")
	if filter.Builtin != "" {
		b.refuse("sha256", "A built-in filter is part of the router, and changes with it. Remove the pin.")
	} else if actual := fmt.Sprintf("%x", sum); b.has("sha256") && filter.Module != nil && pin != actual {
		b.invalid("sha256", fmt.Sprintf("The module is not the one that is pinned. If you trust it, its sha256 is %q.", actual))
		filter.Module = nil
	}
}

func (b *block) jsonObject(name string) []byte {
	const expected = `It must be an object, such as { path = "order.id" }.`
	value, ok := b.value(name, cty.DynamicPseudoType, expected)
	if !ok {
		return nil
	}
	text, err := ctyjson.SimpleJSONValue{Value: value}.MarshalJSON()
	if err != nil || !value.Type().IsObjectType() && !value.Type().IsMapType() {
		b.invalid(name, expected)
		return nil
	}
	return text
}
