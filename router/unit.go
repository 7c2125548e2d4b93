package router

import (
	"strconv"

	"github.com/wasmrouter/wasmrouter/message"
)

// Units that the router makes up, spelt so that a shell needs no quotes for them.
// If a producer used one of these names, its messages would only be kept in order
// with more others than they need be.
const (
	wholeRouteUnit = "@route"
	hiddenUnit     = "@unnamed"
	loneUnitPrefix = "@message-"
	sourceUnit     = "@source"
)

// loneUnit names a unit for a message that has none but must wait by itself.
func loneUnit(entry *Entry) string {
	return loneUnitPrefix + strconv.FormatUint(entry.Position.Seq, 10)
}

// unitOf names the unit of a part that the filters made of original. What the
// producer said outranks what a filter left behind, so that redacting a
// property does not undo the order. otherwise is for a message that names none.
func (r *Route) unitOf(part, original *message.Message, otherwise string) string {
	switch {
	case r.Order == OrderTotal:
		return wholeRouteUnit
	case r.Order == OrderNone:
		return ""
	case part.Marks.UnitSet:
		return part.GroupID
	}
	for _, property := range [...]string{r.OrderBy, message.UnitOfOrderProperty} {
		if unit := textOf(original, property); unit != "" {
			return unit
		}
		if part != original {
			if unit := textOf(part, property); unit != "" {
				return unit
			}
		}
	}
	if original.GroupID != "" {
		return original.GroupID
	}
	return otherwise
}

// mayRename reports whether filters that have yet to run could put a message in
// another unit than it now seems to have.
func (r *Route) mayRename(part, original *message.Message, remaining []Filter) bool {
	if r.Order != OrderByUnit {
		return false
	}
	for _, filter := range remaining {
		if filter.NamesUnits() {
			return true
		}
	}
	lacksOrderBy := r.OrderBy != "" && !part.Marks.UnitSet && textOf(original, r.OrderBy) == ""
	return lacksOrderBy && len(remaining) > 0
}

func textOf(m *message.Message, property string) string {
	if property == "" {
		return ""
	}
	value, _ := m.Properties.Get(property)
	return value.String()
}
