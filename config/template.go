package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/wasmrouter/wasmrouter/message"
)

// longestAddress is RabbitMQ's limit, and the lowest of the brokers'.
const longestAddress = 255

// Template makes an address from a message.
type Template struct {
	kind  message.AddressKind
	parts []templatePart
}

// templatePart is text, or else what text names: a value to read from the message.
type templatePart struct {
	text string
	read func(*message.Message) string
	// mayHaveDots is for the source's address, which is segments already.
	mayHaveDots bool
}

// Address fills in the template. A value from a message stays within its segment.
func (t *Template) Address(m *message.Message) (message.Address, error) {
	var name strings.Builder
	for _, part := range t.parts {
		if part.read == nil {
			name.WriteString(part.text)
			continue
		}
		value := part.read(m)
		if value == "" {
			return message.Address{}, fmt.Errorf("the address needs %s, which the message lacks", part.text)
		}
		if strings.ContainsFunc(value, func(r rune) bool { return !isPlain(r) && (r != '.' || !part.mayHaveDots) }) {
			return message.Address{}, fmt.Errorf("%s is %.100q, but in an address it may have only letters, digits and - _ @ = ~", part.text, value)
		}
		name.WriteString(value)
	}
	if name.Len() > longestAddress {
		return message.Address{}, fmt.Errorf("the address would have %d bytes, and the limit is %d", name.Len(), longestAddress)
	}
	return message.Address{Kind: t.kind, Name: name.String()}, nil
}

// isPlain lists what is safe, since every broker has separators and wildcards of its own.
func isPlain(r rune) bool {
	return unicode.In(r, unicode.Letter, unicode.Digit, unicode.Mark) || strings.ContainsRune("-_@=~", r)
}

// Sample is an address such as the template makes.
func (t *Template) Sample() message.Address {
	return message.Address{Kind: t.kind, Name: t.spell(func(string) string { return "x" })}
}

func (t *Template) spell(placeholder func(name string) string) (text string) {
	for _, part := range t.parts {
		if part.read == nil {
			text += part.text
		} else {
			text += placeholder(part.text)
		}
	}
	return text
}

func usesMessage(expression hclsyntax.Expression) bool {
	return slices.ContainsFunc(expression.Variables(), func(traversal hcl.Traversal) bool { return traversal.RootName() == "message" })
}

func usesSource(expression hclsyntax.Expression) bool {
	return slices.ContainsFunc(expression.Variables(), func(traversal hcl.Traversal) bool { return traversal.RootName() == "source" })
}

// templatedPlace is a sending place whose address may depend on the message.
func (d *decoder) templatedPlace(b *block, source message.Address) (Place, *Template) {
	// With no wildcard, the source's address is known now, and any expression may use it.
	sourceVaries := hasWildcard(source.Name)
	if !sourceVaries {
		b.context = b.context.NewChild()
		b.context.Variables = map[string]cty.Value{"source": cty.ObjectVal(map[string]cty.Value{"address": cty.StringVal(source.Name)})}
	}
	varies := func(expression hclsyntax.Expression) bool {
		return usesMessage(expression) || sourceVaries && usesSource(expression)
	}
	index := slices.IndexFunc(addressAttributes, func(name string) bool { return b.has(name) && varies(b.body.Attributes[name].Expr) })
	if index < 0 || d.destinations[b.label] != nil {
		return d.sendingPlace(b), nil
	}

	b.oneOf(addressAttributes...)
	attribute := addressAttributes[index]
	parts := []hclsyntax.Expression{b.body.Attributes[attribute].Expr}
	switch whole := asWritten(parts[0]).(type) {
	case *hclsyntax.TemplateExpr:
		parts = whole.Parts
	case *hclsyntax.TemplateWrapExpr:
		parts[0] = whole.Wrapped
	}
	template := &Template{kind: addressKinds[attribute]}
	for _, part := range parts {
		if varies(part) {
			template.parts = append(template.parts, b.placeholder(part))
		} else {
			template.parts = append(template.parts, b.literal(part))
		}
	}
	place := Place{Range: b.header, Broker: d.brokerNamed(b.label, b.header), Address: template.Sample()}
	if fault := cmp.Or(unseenFault(place.Address.Name), place.nameFault()); fault != "" {
		b.invalid(attribute, fault)
	} else if hasWildcard(place.Address.Name) {
		b.invalid(attribute, "A message cannot be sent to a wildcard.")
	}
	place.Address.Name = template.spell(func(name string) string { return "${" + name + "}" })
	b.notePlace(place)
	return place, template
}

func (b *block) literal(expression hclsyntax.Expression) templatePart {
	value, diagnostics := expression.Value(b.context)
	if b.diagnose(diagnostics); !diagnostics.HasErrors() && value.IsWhollyKnown() {
		if text, err := convert.Convert(value, cty.String); err == nil && !text.IsNull() {
			return templatePart{text: text.AsString()}
		}
		b.problem(expression.Range(), "This part of the address is not text", "Make it text or a number.")
	}
	return templatePart{text: "x"}
}

func (b *block) placeholder(expression hclsyntax.Expression) templatePart {
	scope, isPlain := asWritten(expression).(*hclsyntax.ScopeTraversalExpr)
	if !isPlain {
		b.problem(expression.Range(), "A value from the message is used in an expression", "In an address it must stand alone, as in ${message.type}. To compute one, set a property in a filter.")
		return templatePart{text: "x"}
	}
	traversal := scope.Traversal
	second, _ := stepName(traversal, 1)
	property, hasProperty := stepName(traversal, 2)
	switch name := traversal.RootName() + "." + second; {
	case name == "source.address" && len(traversal) == 2:
		return templatePart{text: name, mayHaveDots: true, read: func(m *message.Message) string { return m.Destination.Name }}
	case name == "message.type" && len(traversal) == 2:
		return templatePart{text: name, read: func(m *message.Message) string { return m.Type }}
	case name == "message.properties" && len(traversal) == 3 && hasProperty:
		return templatePart{text: name + "." + property, read: func(m *message.Message) string {
			value, _ := m.Properties.Get(property)
			return value.String()
		}}
	}
	b.problem(expression.Range(), "An address cannot use that", "Use source.address, message.type or message.properties.NAME.")
	return templatePart{text: "x"}
}
