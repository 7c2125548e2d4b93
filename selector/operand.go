package selector

import (
	"math"

	"github.com/wasmrouter/wasmrouter/message"
)

// operand is a part of a selector that has a value.
type operand interface {
	evaluate(*message.Message) value
}

// A literal is its own operand.
func (v value) evaluate(*message.Message) value { return v }

// identifier is a header or a property.
type identifier struct {
	name string
	// header is nil for a property. Where it gives NULL, a property of the same name stands in.
	header func(*message.Message) value
}

func (id *identifier) evaluate(m *message.Message) value {
	if id.header != nil {
		if v := id.header(m); v.kind != nullKind {
			return v
		}
	}
	property, _ := m.Properties.Get(id.name)
	return valueOf(property)
}

// names are a selector's identifiers.
type names struct {
	set  map[string]bool
	uses int
}

// narrow leaves out the properties that no identifier names, where searching them
// for each use would cost more. So a long selector and a flood of properties do not multiply.
func (n names) narrow(m *message.Message) *message.Message {
	const few = 64
	if n.uses <= few || len(m.Properties) <= few {
		return m
	}
	narrowed := *m
	narrowed.Properties = nil
	for _, property := range m.Properties {
		if n.set[property.Name] {
			narrowed.Properties = append(narrowed.Properties, property)
		}
	}
	return &narrowed
}

var headers = map[string]func(*message.Message) value{
	"JMSMessageID":      func(m *message.Message) value { return optional(m.ID) },
	"JMSCorrelationID":  func(m *message.Message) value { return optional(m.CorrelationID) },
	"JMSType":           func(m *message.Message) value { return optional(m.Type) },
	"JMSXGroupID":       func(m *message.Message) value { return optional(m.GroupID) },
	"JMSXUserID":        func(m *message.Message) value { return optional(m.UserID) },
	"JMSPriority":       func(m *message.Message) value { return exact(intKind, int64(m.Priority.Level())) },
	"JMSTimestamp":      func(m *message.Message) value { return exact(longKind, int64(m.Timestamp)) },
	"JMSExpiration":     func(m *message.Message) value { return exact(longKind, int64(m.Expiration)) },
	"JMSDeliveryTime":   func(m *message.Message) value { return exact(longKind, int64(m.DeliveryTime)) },
	"JMSRedelivered":    func(m *message.Message) value { return boolean(m.Redeliveries > 0) },
	"JMSXDeliveryCount": func(m *message.Message) value { return counter(int64(m.Redeliveries) + 1) },
	"JMSXGroupSeq": func(m *message.Message) value {
		if m.GroupSeq == 0 {
			return value{}
		}
		return counter(int64(m.GroupSeq))
	},
	"JMSDeliveryMode": func(m *message.Message) value {
		if m.NonPersistent {
			return stringValue("NON_PERSISTENT")
		}
		return stringValue("PERSISTENT")
	},
}

func optional(header string) value {
	if header == "" {
		return value{}
	}
	return stringValue(header)
}

// counter is an int, as in JMS, unless AMQP's wider count does not fit one.
func counter(n int64) value {
	if n > math.MaxInt32 {
		return exact(longKind, n)
	}
	return exact(intKind, n)
}

// outcome is a condition used as a value, as in (a > 1) = rush.
type outcome struct{ condition }

func (o outcome) evaluate(m *message.Message) value {
	result := o.test(m)
	if result == unknown {
		return value{}
	}
	return boolean(result == yes)
}

// arithmetic is a chain of operators of one precedence, worked from the left.
type arithmetic struct {
	first operand
	steps []step
}

type step struct {
	operator byte
	operand  operand
}

func (a *arithmetic) evaluate(m *message.Message) value {
	result := a.first.evaluate(m)
	for _, step := range a.steps {
		result = calculate(result, step.operator, step.operand.evaluate(m))
	}
	return result
}

// calculate follows Java. Where Java would throw or not compile, the result is NULL.
func calculate(left value, operator byte, right value) value {
	left, right = left.as(max(right.kind, longKind)), right.as(max(left.kind, longKind))
	if !left.isNumber() || !right.isNumber() {
		return value{}
	}
	wider := max(left.kind, right.kind)
	if wider <= longKind {
		if operator == '/' && right.bits == 0 {
			return value{}
		}
		return exact(wider, apply(int64(left.bits), operator, int64(right.bits)))
	}
	if wider == hugeKind {
		wider = doubleKind
	}
	// A double has bits enough that rounding its result gives the float's.
	return approximate(wider, apply(left.promoted(wider), operator, right.promoted(wider)))
}

func apply[Number int64 | float64](left Number, operator byte, right Number) Number {
	switch operator {
	case '+':
		return left + right
	case '-':
		return left - right
	case '*':
		return left * right
	default:
		return left / right
	}
}
