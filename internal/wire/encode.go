package wire

import (
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/wasmrouter/wasmrouter/message"
)

// Encode appends m's headers. native is the kind that a reader will find the
// body to have, which is [message.Unstated] where the protocol has no kinds.
// [MetaHeader] comes last. It fails only if that would be larger than [MaxMeta].
func (p *Protocol) Encode(headers []Header, m *message.Message, native message.BodyKind) ([]Header, error) {
	e := encoder{protocol: p, headers: headers}
	for field := range fieldCount {
		if text := field.text(m); text != "" && (field != GroupID || !e.groupAsUnit(m)) {
			e.field(field, text)
		}
	}
	var foreignMeta *message.Property
	for i := range m.Properties {
		switch property := &m.Properties[i]; {
		case property.Name == MetaHeader && p.passesOn(property.Value):
			foreignMeta = property
		case p.isPlain(property):
			e.show(property.Name, property.Value.Raw())
		default:
			e.property(*property)
		}
	}
	meta, err := e.meta.finish(m, m.Annotations, native)
	switch {
	case err != nil:
	case foreignMeta != nil && meta == "":
		e.show(MetaHeader, foreignMeta.Value.Raw())
	case foreignMeta != nil:
		e.meta.addValue(entryProperty, *foreignMeta)
		meta, err = e.meta.value()
	}
	if meta != "" {
		e.show(MetaHeader, meta)
	}
	return e.headers, err
}

// passesOn reports whether value is a [MetaHeader] that is damaged or of another
// version, and can go on as it came to a router that may know better.
func (p *Protocol) passesOn(value message.Value) bool {
	_, readable := parseMeta(nil, value.Raw())
	return !readable && value.Type() == message.TypeUntyped && p.CarriesValue(value.Raw())
}

// isPlain tells the usual property, which is a header and nothing more.
func (p *Protocol) isPlain(property *message.Property) bool {
	name := property.Name
	if property.Value.Type() != message.TypeUntyped || name == MetaHeader {
		return false
	}
	_, isField := p.Names.Field(name)
	return !isField && p.CarriesName(name) && !p.IsControl(name) && p.CarriesValue(property.Value.Raw())
}

type encoder struct {
	protocol *Protocol
	headers  []Header
	meta     metaWriter
	// stated are the fields that have text, and shown those that have a header.
	stated, shown [fieldCount]bool
}

func (e *encoder) show(name, value string) { e.headers = append(e.headers, Header{name, value}) }

// groupAsUnit shows the group as the unit of order, if that is called for and possible.
func (e *encoder) groupAsUnit(m *message.Message) bool {
	if !e.protocol.GroupAsUnit {
		return false
	}
	if _, taken := m.Properties.Get(message.UnitOfOrderProperty); taken {
		return false
	}
	e.property(message.Property{Name: message.UnitOfOrderProperty, Value: message.UntypedValue(m.GroupID)})
	e.meta.add(entryGroupAsUnit)
	return true
}

func (e *encoder) field(field Field, text string) {
	p, shown := e.protocol, text
	e.stated[field] = true
	if p.Spell != nil {
		shown = p.Spell(field, text)
	}
	if !p.CarriesValue(shown) {
		shown = standIn(shown)
	}
	seen, parses := p.read(field, shown), true
	if seen != text {
		seen, parses = field.normal(seen)
	}
	if p.Names[field] == "" || shown == "" || !parses || !p.CarriesValue(shown) {
		e.meta.hideField(field, text)
		return
	}
	e.show(p.Names[field], shown)
	e.shown[field] = true
	if seen != text {
		e.meta.add(entryFieldStandIn, JMSNames[field], text, checksum([]byte(seen)))
	}
}

func (e *encoder) property(property message.Property) {
	p, name, value := e.protocol, property.Name, property.Value
	if e.emptyField(property) {
		return
	}
	if name == MetaHeader || !p.CarriesName(name) || p.IsControl(name) {
		e.meta.addValue(entryProperty, property)
		return
	}
	if p.isRepeatedHeader(value) && !e.readsAsField(name, value.Items()[0].Raw()) {
		for _, item := range value.Items() {
			e.show(name, item.Raw())
		}
		return
	}
	shown := value.String()
	exact := p.CarriesValue(shown)
	if !exact {
		shown = standIn(shown)
	}
	if !exact && !p.CarriesValue(shown) || e.readsAsField(name, shown) {
		e.meta.addValue(entryProperty, property)
		return
	}
	e.show(name, shown)
	switch typ := value.Type(); {
	case !exact:
		e.meta.add(entryValueStandIn, name, typ.String(), value.String(), checksum([]byte(shown)))
	case typ == message.TypeUntyped, typ == message.TypeString && !looksTyped(shown):
	default:
		e.meta.add(entryType, name, typ.String())
	}
}

// emptyField shows a header that is stated and empty, if that is what the property stands for.
func (e *encoder) emptyField(property message.Property) bool {
	if property.Value.Type() != message.TypeString || property.Value.Raw() != "" {
		return false
	}
	field, isField := JMSNames.Field(property.Name)
	if !isField || !field.mayBeEmpty() {
		return false
	}
	if e.stated[field] || e.protocol.Names[field] == "" || !e.protocol.CarriesValue("") {
		e.meta.addValue(entryProperty, property)
	} else {
		e.show(e.protocol.Names[field], "")
		e.shown[field] = true
	}
	return true
}

// readsAsField reports whether a property, if shown, would be taken for a field
// or clash with one.
func (e *encoder) readsAsField(name, shown string) bool {
	field, isField := e.protocol.Names.Field(name)
	if !isField {
		return false
	}
	if e.shown[field] {
		return !e.protocol.Repeats
	}
	_, parses := field.normal(e.protocol.read(field, shown))
	return parses || field.mayBeEmpty() && shown == ""
}

// isRepeatedHeader reports whether value is what Decode makes of a repeated
// header, and can be sent as one.
func (p *Protocol) isRepeatedHeader(value message.Value) bool {
	return p.Repeats && value.Type() == message.TypeArray && len(value.Items()) > 1 &&
		!slices.ContainsFunc(value.Items(), func(item message.Value) bool {
			return item.Type() != message.TypeUntyped || !p.CarriesValue(item.Raw())
		})
}

// standIn is the nearest thing to text that a header is likely to carry.
func standIn(text string) string {
	return strings.TrimSpace(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text))
}

// looksTyped reports whether a selector could take text for a number or a
// boolean, were it not known to be a string.
func looksTyped(text string) bool {
	if strings.Trim(text, "0123456789+-.eE") != "" {
		return strings.EqualFold(text, "true") || strings.EqualFold(text, "false")
	}
	_, err := strconv.ParseFloat(text, 64)
	return err == nil
}
