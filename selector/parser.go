package selector

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// parser descends this grammar, with one token in hand:
//
//	or        = and {OR and}
//	and       = not {AND not}
//	not       = NOT not | predicate
//	predicate = sum [ relation sum | [NOT] BETWEEN sum AND sum ]
//	          | name ( IS [NOT] NULL | [NOT] IN (string {, string}) | [NOT] LIKE string [ESCAPE string] )
//	sum       = product {(+ | -) product}
//	product   = signed {(* | /) signed}
//	signed    = (+ | -) signed | name | literal | ( or )
//
// Only the first fault counts. From then on the token in hand is the end, so
// every rule returns without reading further, and its result is thrown away.
type parser struct {
	source string
	token  token
	// consumed is where the last token that was taken ends.
	consumed int
	depth    int
	// onRight is set after a comparison's operator, where double quotes are
	// more likely a slip for a string than a name.
	onRight bool
	names   names
	fault   *SyntaxError
}

// term is a parsed part of the selector. It has a condition or an operand.
type term struct {
	start     int
	condition condition
	operand   operand
	// kind is boolKind, stringKind, longKind for any number, or nullKind if only a message can tell.
	kind kind
}

func conditionTerm(start int, c condition) term {
	return term{start: start, condition: c, kind: boolKind}
}

func parse(source string) (condition, names, *SyntaxError) {
	for offset, r := range source {
		if offset+utf8.RuneLen(r) > MaxLength {
			return nil, names{}, errorAt(offset, "a selector can have at most %d bytes", MaxLength)
		}
		if r == utf8.RuneError && !strings.HasPrefix(source[offset:], string(r)) {
			return nil, names{}, errorAt(offset, "the selector is not valid UTF-8")
		}
	}
	p := &parser{source: source, names: names{set: map[string]bool{}}}
	if p.take(); p.token.kind == endToken {
		return allOf{}, p.names, p.fault
	}
	whole := p.or()
	if p.token.is(")") {
		p.fail(p.token.start, "this ) closes nothing")
	} else if p.token.kind != endToken {
		p.expected(whole.sequel() + " or the end of the selector")
	}
	root := p.asCondition(whole)
	return root, p.names, p.fault
}

// sequel names what may follow the term.
func (t term) sequel() string {
	if t.condition == nil {
		return "an operator"
	}
	return "AND, OR"
}

func (p *parser) fail(offset int, format string, values ...any) {
	if p.fault == nil {
		p.fault = errorAt(offset, format, values...)
	}
	p.token = token{}
}

func (p *parser) expected(what string) {
	if p.token.kind == quotedNameToken {
		p.fail(p.token.start, "expected %s, but found double quotes: %s", what, straightQuotes)
	}
	p.fail(p.token.start, "expected %s, but found %s", what, p.token)
}

// take returns the token in hand and reads the next.
func (p *parser) take() token {
	taken := p.token
	if p.fault == nil {
		p.consumed = taken.end
		p.token, p.fault = scan(p.source, taken.end)
	}
	return taken
}

func (p *parser) accept(fixed string) bool {
	found := p.token.is(fixed)
	if found {
		p.take()
	}
	return found
}

func (p *parser) expect(fixed, what string) {
	if !p.accept(fixed) {
		p.expected(what)
	}
}

// nested parses a rule one level further in.
func (p *parser) nested(start int, rule func() term) term {
	if p.depth == MaxDepth {
		p.fail(start, "the selector nests more than %d deep", MaxDepth)
		return term{}
	}
	p.depth++
	inner := rule()
	p.depth--
	return inner
}

var kindNames = map[kind]string{boolKind: "true or false", stringKind: "a string", longKind: "a number"}

func (p *parser) asCondition(t term) condition {
	if t.condition != nil {
		return t.condition
	}
	if t.kind != boolKind && t.kind != nullKind {
		p.fail(t.start, "this is %s, not a condition: compare it with something", kindNames[t.kind])
	}
	return flag{t.operand}
}

func (p *parser) asNumber(t term, operator string) operand {
	if t.kind != longKind && t.kind != nullKind {
		p.fail(t.start, "%s works only on numbers, and this is %s", operator, kindNames[t.kind])
	}
	return t.operand
}

func (t term) asValue() operand {
	if t.condition != nil {
		return outcome{t.condition}
	}
	return t.operand
}

func (p *parser) or() term { return p.logical("OR", p.and, newAnyOf) }

func (p *parser) and() term {
	return p.logical("AND", p.not, func(terms []condition) condition { return allOf(terms) })
}

func (p *parser) logical(keyword string, rule func() term, join func([]condition) condition) term {
	first := rule()
	if !p.token.is(keyword) {
		return first
	}
	terms := []condition{p.asCondition(first)}
	for p.accept(keyword) {
		terms = append(terms, p.asCondition(rule()))
	}
	return conditionTerm(first.start, join(terms))
}

func (p *parser) not() term {
	start := p.token.start
	if !p.accept("NOT") {
		return p.predicate()
	}
	return conditionTerm(start, negation{p.asCondition(p.nested(start, p.not))})
}

func (p *parser) sum() term     { return p.arithmetic(p.product, "+", "-") }
func (p *parser) product() term { return p.arithmetic(p.signed, "*", "/") }

func (p *parser) arithmetic(rule func() term, operators ...string) term {
	first := rule()
	if !slices.ContainsFunc(operators, p.token.is) {
		return first
	}
	chain := &arithmetic{first: p.asNumber(first, p.token.text)}
	for slices.ContainsFunc(operators, p.token.is) {
		operator := p.take().text
		chain.steps = append(chain.steps, step{operator[0], p.asNumber(rule(), operator)})
	}
	return term{start: first.start, operand: chain, kind: longKind}
}

func (p *parser) signed() term {
	if !p.token.is("-") && !p.token.is("+") {
		return p.primary()
	}
	sign := p.take()
	if p.token.kind == numberToken {
		return p.number(sign.start, sign.is("-"))
	}
	// Multiplying by an int promotes, wraps and signs a zero just as Java's unary operators do.
	factor := exact(intKind, 1)
	if sign.is("-") {
		factor = exact(intKind, -1)
	}
	inner := p.asNumber(p.nested(sign.start, p.signed), sign.text)
	return term{start: sign.start, operand: &arithmetic{inner, []step{{'*', factor}}}, kind: longKind}
}

func (p *parser) number(start int, negative bool) term {
	number, fault := numberLiteral(p.token, negative)
	if fault != nil {
		p.fail(fault.Offset, "%s", fault.Reason)
	}
	p.take()
	return term{start: start, operand: number, kind: longKind}
}

func (p *parser) primary() term {
	switch t := p.token; {
	case t.kind == numberToken:
		return p.number(t.start, false)
	case t.kind == stringToken:
		return term{start: t.start, operand: stringValue(p.take().text), kind: stringKind}
	case t.is("TRUE"), t.is("FALSE"):
		return term{start: t.start, operand: boolean(p.take().is("TRUE")), kind: boolKind}
	case t.kind == quotedNameToken && p.onRight:
		p.fail(t.start, "double quotes make a name, and only on the left of a comparison: %s", straightQuotes)
	case t.kind == nameToken, t.kind == quotedNameToken:
		if p.take(); t.kind == nameToken && p.token.is("(") {
			p.fail(p.token.start, "expected an operator after %s: selectors have no functions", t)
		}
		p.names.set[t.text] = true
		p.names.uses++
		return term{start: t.start, operand: &identifier{name: t.text, header: headers[t.text]}}
	case t.is("NULL"):
		p.fail(t.start, "NULL is not a value: write IS NULL or IS NOT NULL")
	case p.accept("("):
		inner := p.nested(t.start, p.or)
		if p.token.kind == endToken {
			p.fail(t.start, "this ( is never closed")
		}
		p.expect(")", inner.sequel()+" or )")
		inner.start = t.start
		return inner
	default:
		p.expected("a name or a value")
	}
	return term{}
}
