package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agext/levenshtein"
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// block is the body of a block that is being read. It notes each name that is
// asked for, so that close can report the rest.
type block struct {
	*decoder
	// title names the block in a sentence.
	title   string
	label   string
	header  hcl.Range
	body    *hclsyntax.Body
	context *hcl.EvalContext
	// holdsSecrets says that an unknown attribute may be a misnamed password.
	holdsSecrets bool

	attributeNames, blockNames []string
	digestState
}

func (b *block) open(title string, header hcl.Range, body *hclsyntax.Body) *block {
	if body == nil {
		body = &hclsyntax.Body{}
	}
	return &block{decoder: b.decoder, context: b.context, digestState: digestState{outer: b}, title: title, header: header, body: body}
}

// labelled returns the inner blocks of a type that takes one label, or none if
// labelName is empty.
func (b *block) labelled(typeName, labelName string) []*block {
	b.blockNames = append(b.blockNames, typeName)
	var blocks []*block
	for _, found := range b.body.Blocks {
		if found.Type != typeName || !b.spend(blockCost, found.DefRange()) {
			continue
		}
		inner := b.open(typeName, found.DefRange(), found.Body)
		switch {
		case labelName == "" && len(found.Labels) > 0:
			b.problem(found.LabelRanges[0], typeName+" takes no label", fmt.Sprintf("Write %s { ... }.", typeName))
		case labelName == "":
		case len(found.Labels) != 1 || strings.TrimSpace(found.Labels[0]) == "":
			b.problem(inner.header, typeName+" takes one label", fmt.Sprintf(`Write %s "%s" { ... }.`, typeName, strings.ToUpper(labelName)))
		default:
			inner.label = found.Labels[0]
			inner.title = fmt.Sprintf("%s %q", typeName, inner.label)
			if fault := unseenFault(inner.label); fault != "" {
				b.problem(found.LabelRanges[0], "Invalid label in "+inner.title, fault)
			}
		}
		b.note(typeName, []byte(inner.label))
		blocks = append(blocks, inner)
	}
	return blocks
}

// single returns the inner block of a type that may appear once, or nil.
func (b *block) single(typeName, labelName string) *block {
	blocks := b.labelled(typeName, labelName)
	if len(blocks) == 0 {
		return nil
	}
	for _, extra := range blocks[1:] {
		b.problem(extra.header, fmt.Sprintf("A second %s block in %s", typeName, b.title),
			fmt.Sprintf("There can be only one, and the first is at %s.", where(blocks[0].header)))
	}
	return blocks[0]
}

func (d *decoder) uniquelyNamed(blocks []*block) []*block {
	first := map[string]*block{}
	for _, b := range blocks {
		if other := first[b.label]; other != nil && b.label != "" {
			d.problem(b.header, b.title+" is defined twice", fmt.Sprintf("The first is at %s. Rename or remove one.", where(other.header)))
			continue
		}
		first[b.label] = b
	}
	return blocks
}

// lacks reports something that the block must have.
func (b *block) lacks(what, suggestion string) {
	if !b.incomplete {
		b.problem(b.header, fmt.Sprintf("%s needs %s", b.title, what), suggestion)
	}
}

// close reports whatever nobody asked for.
func (b *block) close() {
	b.note("end", nil)
	for name, attribute := range b.body.Attributes {
		if b.gaveUp || slices.Contains(b.attributeNames, name) {
			continue
		}
		suggestion := b.suggestName(name)
		if slices.Contains(b.blockNames, name) {
			suggestion = fmt.Sprintf("%s is a block: write it without the equals sign.", name)
		}
		b.report(finding{attribute.NameRange, fmt.Sprintf("Unknown attribute %q in %s", name, b.title), suggestion}, b.holdsSecrets && !b.isNearHarmless(name))
	}
	for _, inner := range b.body.Blocks {
		if b.gaveUp || slices.Contains(b.blockNames, inner.Type) {
			continue
		}
		suggestion := b.suggestName(inner.Type)
		if slices.Contains(b.attributeNames, inner.Type) {
			suggestion = fmt.Sprintf("%s is an attribute: write %s = ...", inner.Type, inner.Type)
		}
		b.problem(inner.TypeRange, fmt.Sprintf("Unknown block %q in %s", inner.Type, b.title), suggestion)
	}
}

// isNearHarmless reports whether name is a slip for an attribute that is no secret.
func (b *block) isNearHarmless(name string) bool {
	meant := nearest(name, b.attributeNames)
	return meant != "" && meant != "password" && meant != "token"
}

func (b *block) suggestName(name string) string {
	return Suggest(name, slices.Concat(b.attributeNames, b.blockNames))
}

// Suggest is a sentence that offers the nearest of the choices, or else all of them.
func Suggest(name string, choices []string) string {
	if meant := nearest(name, choices); meant != "" {
		return fmt.Sprintf("Did you mean %q?", meant)
	}
	return "Use one of: " + strings.Join(slices.Compact(slices.Sorted(slices.Values(choices))), ", ") + "."
}

func nearest(name string, choices []string) string {
	best, bestDistance := "", min(max(len(name)/3, 2), 4)+1
	for _, choice := range choices {
		distance := levenshtein.Distance(strings.ToLower(name[:min(len(name), 100)]), strings.ToLower(choice), nil)
		if distance < bestDistance && distance < len(choice) {
			best, bestDistance = choice, distance
		}
	}
	return best
}
