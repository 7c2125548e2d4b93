package wire

import (
	"slices"
	"sort"
	"strings"

	"github.com/wasmrouter/wasmrouter/message"
)

// Decode fills in m from its headers. The caller has set Body, and Kind if the
// protocol has kinds. It reports the same as [Restore].
//
// No header is lost but the broker's own. One that does not parse as its field
// becomes a property, and one that is repeated becomes an array of its values.
func (p *Protocol) Decode(m *message.Message, headers []Header) (vouched bool) {
	var (
		tried    [fieldCount]bool
		index    nameIndex
		repeated map[int][]message.Value
	)
	for i, header := range headers {
		if field, isField := p.Names.Field(header.Name); isField {
			first := !tried[field]
			tried[field] = true
			if first && field.mayBeEmpty() && header.Value == "" {
				m.SetHeader(message.TextHeader(JMSNames[field]), "")
				continue
			}
			if first && field.set(m, p.read(field, header.Value)) {
				continue
			}
		} else if p.IsControl(header.Name) {
			continue
		}
		value := message.UntypedValue(header.Value)
		at := index.find(m.Properties, header.Name)
		if at < 0 {
			if m.Properties == nil {
				m.Properties = make(message.Properties, 0, len(headers)-i)
			}
			m.Properties = append(m.Properties, message.Property{Name: header.Name, Value: value})
			continue
		}
		if repeated == nil {
			repeated = map[int][]message.Value{}
		}
		if repeated[at] == nil {
			repeated[at] = []message.Value{m.Properties[at].Value}
		}
		repeated[at] = append(repeated[at], value)
	}
	for at, values := range repeated {
		m.Properties[at].Value = message.ArrayValue(values...)
	}
	return Restore(m)
}

// Restore applies m's property [MetaHeader], and removes it. One that is damaged
// or of an unknown version stays as it is. Whatever else m has, it keeps. The
// result says whether a router described this very body.
func Restore(m *message.Message) (vouched bool) {
	m.Kind = assumedKind(m, m.Kind)
	meta, found := m.Properties.Get(MetaHeader)
	if !found || !meta.IsText() {
		return false
	}
	entries, readable := parseMeta(make([]metaEntry, 0, 8), meta.Raw())
	if !readable {
		return false
	}
	m.Properties.Delete(MetaHeader)

	if at := slices.IndexFunc(entries, func(entry metaEntry) bool { return entry.letter == entryBody }); at >= 0 {
		if vouched = entries[at].sum == checksum(m.Body); vouched {
			m.Kind = entries[at].kind
		}
	}
	var properties, annotations nameIndex
	// Each is looked at once, or many short entries could make one long value be read over and over.
	var fieldsRefined, fieldsFilled [fieldCount]bool
	refined, groupAsUnit := make([]bool, len(m.Properties)), false
	for i := range entries {
		switch entry := &entries[i]; entry.letter {
		case entryType, entryValueStandIn:
			if at := properties.find(m.Properties, entry.name); at >= 0 && at < len(refined) && !refined[at] {
				refined[at] = true
				m.Properties[at].Value = entry.refine(m.Properties[at].Value)
			}
		case entryProperty:
			properties.addIfAbsent(&m.Properties, entry)
		case entryAnnotation:
			annotations.addIfAbsent(&m.Annotations, entry)
		case entryFieldStandIn:
			if !fieldsRefined[entry.field] && entry.sum == checksum([]byte(entry.field.text(m))) {
				entry.field.set(m, entry.value.Raw())
			}
			fieldsRefined[entry.field] = true
		case entryField:
			// A new message that only borrowed the headers has its own timestamp and user.
			if vouched && !fieldsFilled[entry.field] && entry.field.text(m) == "" {
				entry.field.set(m, entry.value.Raw())
			}
			fieldsFilled[entry.field] = true
		case entryGroupAsUnit:
			groupAsUnit = true
		}
	}
	if groupAsUnit {
		restoreGroup(m)
	}
	if len(m.Properties) == 0 {
		m.Properties = nil
	}
	return vouched
}

func restoreGroup(m *message.Message) {
	unit, _ := m.Properties.Get(message.UnitOfOrderProperty)
	if unit.IsText() && unit.Raw() != "" && (m.GroupID == "" || m.GroupID == unit.Raw()) {
		m.GroupID = unit.Raw()
		m.Properties.Delete(message.UnitOfOrderProperty)
	}
}

// refine returns what a visible value stands for, if the entry still fits it.
func (entry *metaEntry) refine(visible message.Value) message.Value {
	switch {
	case !visible.IsText():
	case entry.letter == entryValueStandIn:
		if entry.sum == checksum([]byte(visible.Raw())) {
			return entry.value
		}
	default:
		if typed, err := message.ParseValue(entry.typ, visible.Raw()); err == nil && typed.String() == visible.Raw() {
			return typed
		}
	}
	return visible
}

// nameIndex finds names in properties that only grow: by a search while they
// are few or in order, and by a map once that would cost more.
type nameIndex struct {
	// ascending counts the names at the start that are known to be in order.
	ascending int
	positions map[string]int
	indexed   int
}

const searchLimit = 16

func (x *nameIndex) find(properties message.Properties, name string) int {
	if len(properties) <= searchLimit {
		for i := range properties {
			if properties[i].Name == name {
				return i
			}
		}
		return -1
	}
	if x.positions == nil {
		for x.ascending < len(properties) && (x.ascending == 0 || properties[x.ascending-1].Name < properties[x.ascending].Name) {
			x.ascending++
		}
		if x.ascending == len(properties) {
			return findInOrder(properties, name)
		}
		x.positions = make(map[string]int, cap(properties))
	}
	for ; x.indexed < len(properties); x.indexed++ {
		x.positions[properties[x.indexed].Name] = x.indexed
	}
	if at, found := x.positions[name]; found {
		return at
	}
	return -1
}

func findInOrder(properties message.Properties, name string) int {
	if name > properties[len(properties)-1].Name {
		return -1
	}
	if at, found := sort.Find(len(properties), func(i int) int { return strings.Compare(name, properties[i].Name) }); found {
		return at
	}
	return -1
}

func (x *nameIndex) addIfAbsent(properties *message.Properties, entry *metaEntry) {
	if x.find(*properties, entry.name) < 0 {
		*properties = append(*properties, message.Property{Name: entry.name, Value: entry.value})
	}
}
