package wasm

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/wasm/sdk/abi"
)

// draft is a message that a reply is changing. It is the original until a
// record really changes something, and shares what no record changes.
type draft struct {
	instance          *instance
	original, current *message.Message
	outputLeft        int

	bodyChanged, ownsProperties, ownsAnnotations bool
}

func (d *draft) edit() *message.Message {
	if d.current == d.original {
		d.current = new(*d.original)
	}
	return d.current
}

func (d *draft) apply(tag abi.Tag, payload []byte) error {
	if tag == abi.Body && bytes.Equal(payload, d.original.Body) {
		if d.bodyChanged {
			d.current.Body, d.bodyChanged = d.original.Body, false
		}
		return nil
	}
	if err := d.charge(len(payload)); err != nil {
		return err
	}
	switch {
	case tag >= abi.ID && tag <= abi.ContentEncoding:
		return d.setText(tag, payload)
	case tag >= abi.GroupSeq && tag <= abi.BodyKind && len(payload) == 8:
		return d.setNumber(tag, int64(binary.LittleEndian.Uint64(payload)))
	case tag == abi.Property, tag == abi.Annotation:
		return d.setValue(tag, payload)
	case tag == abi.Destinations:
		return d.setDestinations(payload)
	case tag == abi.Body:
		d.edit().Body, d.bodyChanged = bytes.Clone(payload), true
		return nil
	}
	return fmt.Errorf("bad reply: a record with tag %d and %d bytes does not belong there", tag, len(payload))
}

// assign sets one field, and copies the message first if that changes it.
func assign[Field comparable](d *draft, field func(*message.Message) *Field, value Field) {
	if *field(d.current) != value {
		*field(d.edit()) = value
	}
}

func (d *draft) setText(tag abi.Tag, payload []byte) error {
	if !utf8.Valid(payload) {
		return fmt.Errorf("sets a header to %.40q, which is not UTF-8", payload)
	}
	switch text := string(payload); tag {
	case abi.ID:
		assign(d, func(m *message.Message) *string { return &m.ID }, text)
	case abi.CorrelationID:
		assign(d, func(m *message.Message) *string { return &m.CorrelationID }, text)
	case abi.Type:
		assign(d, func(m *message.Message) *string { return &m.Type }, text)
	case abi.ReplyTo:
		assign(d, func(m *message.Message) *message.Address { return &m.ReplyTo }, message.ParseAddress(text))
	case abi.UserID:
		assign(d, func(m *message.Message) *string { return &m.UserID }, text)
	case abi.ContentType:
		assign(d, func(m *message.Message) *string { return &m.ContentType }, text)
	case abi.ContentEncoding:
		assign(d, func(m *message.Message) *string { return &m.ContentEncoding }, text)
	case abi.Unit:
		if !d.instance.owner.NamesUnits() {
			return errors.New("sets a unit, but does not import " + importNamesUnits)
		}
		assign(d, func(m *message.Message) *string { return &m.GroupID }, text)
		assign(d, func(m *message.Message) *bool { return &m.Marks.UnitSet }, true)
	}
	return nil
}

// numberRanges has the headers that cannot hold every i64. Each starts at zero.
var numberRanges = map[abi.Tag]struct {
	name string
	most int64
}{
	abi.GroupSeq:      {"group sequence", math.MaxUint32},
	abi.Priority:      {"priority", math.MaxUint8},
	abi.NonPersistent: {"delivery mode", 1},
	abi.BodyKind:      {"body kind", int64(message.Single)},
}

func (d *draft) setNumber(tag abi.Tag, number int64) error {
	if allowed, bounded := numberRanges[tag]; bounded && (number < 0 || number > allowed.most) {
		return fmt.Errorf("sets the %s to %d, which is not from 0 to %d", allowed.name, number, allowed.most)
	}
	switch tag {
	case abi.GroupSeq:
		assign(d, func(m *message.Message) *uint32 { return &m.GroupSeq }, uint32(number))
	case abi.Priority:
		assign(d, func(m *message.Message) *message.Priority { return &m.Priority }, message.PriorityOf(uint8(number)))
	case abi.NonPersistent:
		assign(d, func(m *message.Message) *bool { return &m.NonPersistent }, number == 1)
	case abi.Timestamp:
		assign(d, func(m *message.Message) *message.Time { return &m.Timestamp }, message.Time(number))
	case abi.Expiration:
		assign(d, func(m *message.Message) *message.Time { return &m.Expiration }, message.Time(number))
	case abi.DeliveryTime:
		assign(d, func(m *message.Message) *message.Time { return &m.DeliveryTime }, message.Time(number))
	case abi.BodyKind:
		assign(d, func(m *message.Message) *message.BodyKind { return &m.Kind }, message.BodyKind(number))
	}
	return nil
}

func (d *draft) setValue(tag abi.Tag, payload []byte) error {
	name, encoded, whole := abi.CutName(payload)
	if !whole || len(name) == 0 || !utf8.Valid(name) {
		return errors.New("sets a property or annotation whose name is empty or not UTF-8")
	}
	values, owned := d.current.Properties, &d.ownsProperties
	if tag == abi.Annotation {
		values, owned = d.current.Annotations, &d.ownsAnnotations
	}
	if err := d.instance.budget.spend(len(values) * (1 + len(name)/64)); err != nil { // for the search
		return err
	}
	old, exists := values.Get(borrow(name))
	value, deleting := message.Value{}, len(encoded) == 0
	if !deleting {
		var err error
		if value, err = d.readValue(encoded); err != nil {
			return fmt.Errorf("sets %.40q: %w", name, err)
		}
	}
	if deleting && !exists || !deleting && exists && old.Equal(value) {
		return nil
	}

	overhead := propertyOverhead
	if !*owned {
		overhead += len(values) * propertyOverhead
		values, *owned = append(make(message.Properties, 0, len(values)+1), values...), true
	}
	if deleting {
		values.Delete(borrow(name))
	} else {
		values.Set(string(name), value)
	}
	if tag == abi.Annotation {
		d.edit().Annotations = values
	} else {
		d.edit().Properties = values
	}
	return d.charge(overhead)
}

func (d *draft) readValue(encoded []byte) (message.Value, error) {
	if isCollection(message.Type(encoded[0])) {
		if err := d.chargeItems(encoded); err != nil {
			return message.Value{}, err
		}
	}
	return decodeValue(encoded)
}

// chargeItems counts what the values in some JSON will take once decoded, which
// can be dozens of times its size.
func (d *draft) chargeItems(text []byte) error {
	items := bytes.Count(text, []byte(",")) + bytes.Count(text, []byte(":")) + bytes.Count(text, []byte("["))
	if err := d.charge(items * propertyOverhead); err != nil {
		return err
	}
	return d.instance.budget.spend(items * recordFuel)
}

func (d *draft) setDestinations(payload []byte) error {
	if len(payload) == 0 {
		return errors.New("chooses no destination: to discard a message, drop it")
	}
	var names []string
	for len(payload) > 0 {
		name, rest, whole := abi.CutName(payload)
		if !whole {
			return errors.New("bad reply: a destination's name is cut short")
		}
		if err := d.charge(nameOverhead); err != nil {
			return err
		}
		names, payload = append(names, string(name)), rest
	}
	if !slices.Equal(names, d.current.Marks.Destinations) {
		d.edit().Marks.Destinations = names
	}
	return nil
}

var structuredKinds = map[message.BodyKind]message.Type{message.Map: message.TypeMap, message.Stream: message.TypeList}

// checkBody refuses a body that its kind does not allow. Left to a sink, the
// error would not name the filter.
func (d *draft) checkBody() error {
	m := d.current
	switch {
	case m.Kind == message.None && len(m.Body) > 0 && d.original.Kind == message.None:
		m.Kind = message.Unstated
	case m.Kind == message.None && len(m.Body) > 0:
		return errors.New("sets the body kind to none, but leaves a body")
	case m.ContentEncoding != "":
	case m.Kind == message.Text:
		if !utf8.Valid(m.Body) {
			return errors.New("leaves a text body that is not UTF-8: set its kind to bytes")
		}
		return d.instance.budget.spend(len(m.Body) / 8)
	case m.Kind == message.Map, m.Kind == message.Stream, m.Kind == message.Single:
		if err := d.chargeItems(m.Body); err != nil {
			return err
		}
		value, err := message.ParseValueJSON(m.Body)
		if wanted, fixed := structuredKinds[m.Kind]; err == nil && fixed && value.Type() != wanted {
			err = fmt.Errorf("it is a %s", value.Type())
		}
		if err != nil {
			return fmt.Errorf("leaves a body that is not of kind %s, and does not set another: %w", m.Kind, err)
		}
		return d.instance.budget.spend(len(m.Body))
	}
	return nil
}
