package selector

import (
	"cmp"

	"github.com/wasmrouter/wasmrouter/message"
)

// truth is SQL's three-valued logic. In this order AND is the least of its
// terms, OR the greatest, and NOT the negative.
type truth int8

const (
	no      truth = -1
	unknown truth = 0
	yes     truth = 1
)

func truthOf(b bool) truth {
	if b {
		return yes
	}
	return no
}

// condition is a part of a selector that is true, false or unknown.
type condition interface {
	test(*message.Message) truth
}

// allOf is a chain of AND.
type allOf []condition

func (terms allOf) test(m *message.Message) truth {
	result := yes
	for _, term := range terms {
		if result = min(result, term.test(m)); result == no {
			break
		}
	}
	return result
}

// anyOf is a chain of OR.
type anyOf []condition

func (terms anyOf) test(m *message.Message) truth {
	result := no
	for _, term := range terms {
		if result = max(result, term.test(m)); result == yes {
			break
		}
	}
	return result
}

// newAnyOf joins a run such as a = 'x' OR a = 'y' into one look-up, since
// programs write thousands of them.
func newAnyOf(terms []condition) condition {
	var joined anyOf
	var run *membership
	for _, term := range terms {
		id, text := equalsString(term)
		switch {
		case id == nil:
			run = nil
			joined = append(joined, term)
		case run != nil && run.id.name == id.name:
			run.set[text] = true
		default:
			run = &membership{id: id, set: map[string]bool{text: true}}
			joined = append(joined, run)
		}
	}
	return joined
}

// equalsString takes apart name = 'text'. The identifier is nil for any other condition.
func equalsString(c condition) (*identifier, string) {
	if c, ok := c.(*comparison); ok && c.relation == equal {
		id, _ := c.left.(*identifier)
		if literal, _ := c.right.(value); literal.kind == stringKind {
			return id, literal.text
		}
	}
	return nil, ""
}

type negation struct{ inner condition }

func (n negation) test(m *message.Message) truth { return -n.inner.test(m) }

// flag is a value that stands alone as a condition.
type flag struct{ operand }

func (f flag) test(m *message.Message) truth { return compare(f.evaluate(m), equal, boolean(true)) }

type isNull struct{ id *identifier }

func (n isNull) test(m *message.Message) truth { return truthOf(n.id.evaluate(m).kind == nullKind) }

type membership struct {
	id  *identifier
	set map[string]bool
}

func (in *membership) test(m *message.Message) truth {
	v := in.id.evaluate(m)
	if v.kind == nullKind {
		return unknown
	}
	return truthOf(v.isText() && in.set[v.text])
}

type like struct {
	id      *identifier
	pattern pattern
}

func (l *like) test(m *message.Message) truth {
	v := l.id.evaluate(m)
	if v.kind == nullKind {
		return unknown
	}
	return truthOf(v.isText() && l.pattern.matches(v.text))
}

// relation is the set of orderings for which a comparison is true.
type relation uint8

const (
	less relation = 1 << iota
	equal
	greater
	// unordered is two values that differ with neither the greater: strings, booleans or a NaN.
	unordered

	different = less | greater | unordered
)

var relations = map[string]relation{
	"=": equal, "<>": different, "<": less, "<=": less | equal, ">": greater, ">=": greater | equal,
}

// orders reports whether the relation is one that only numbers have.
func (r relation) orders() bool { return r != equal && r != different }

type comparison struct {
	left     operand
	relation relation
	right    operand
}

func (c *comparison) test(m *message.Message) truth {
	return compare(c.left.evaluate(m), c.relation, c.right.evaluate(m))
}

// compare is false for values of unlike types whatever the relation, <> included.
func compare(left value, wanted relation, right value) truth {
	if left.kind == nullKind || right.kind == nullKind {
		return unknown
	}
	if wanted.orders() {
		left = left.as(max(right.kind, longKind))
	}
	left, right = left.as(right.kind), right.as(left.kind)

	var same bool
	switch {
	case left.isNumber() && right.isNumber():
		return truthOf(wanted&order(left, right) != 0)
	case wanted.orders():
		return no
	case left.isText() && right.isText():
		same = left.text == right.text
	case left.kind == boolKind && right.kind == boolKind:
		same = left.bits == right.bits
	default:
		return no
	}
	return truthOf(same == (wanted == equal))
}

func order(left, right value) relation {
	switch wider := max(left.kind, right.kind); {
	case wider <= longKind:
		return ordering(int64(left.bits), int64(right.bits))
	case wider > hugeKind:
		return ordering(left.promoted(wider), right.promoted(wider))
	case left.kind == right.kind:
		return ordering(left.bits, right.bits)
	default: // the huge one is the greater
		return ordering(left.kind, right.kind)
	}
}

func ordering[Number cmp.Ordered](left, right Number) relation {
	switch {
	case left < right:
		return less
	case left > right:
		return greater
	case left == right:
		return equal
	default:
		return unordered
	}
}
