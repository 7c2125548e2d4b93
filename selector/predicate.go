package selector

import (
	"regexp"
	"unicode/utf8"
)

// hyphenated is what reads as a subtraction, but was probably meant as one name.
var hyphenated = regexp.MustCompile(`^\pL[\pL\d_]*(-[\pL\d_]+)+$`)

func (p *parser) predicate() term {
	left := p.sum()
	leftEnd := p.consumed
	refuseHyphens := func() {
		if left.kind == longKind && p.fault == nil && hyphenated.MatchString(p.source[left.start:leftEnd]) {
			p.fail(left.start, "this is a subtraction: %s", quoteTheName)
		}
	}
	name := func(keyword string) *identifier {
		id, ok := left.operand.(*identifier)
		if !ok {
			refuseHyphens()
			p.fail(left.start, "%s needs the name of a property or header on its left", keyword)
		}
		return id
	}

	if wanted, found := relations[p.token.text]; found && p.token.kind == fixedToken {
		operator := p.take().text
		right := p.right()
		if wanted.orders() {
			return conditionTerm(left.start, &comparison{p.asNumber(left, operator), wanted, p.asNumber(right, operator)})
		}
		if right.kind == stringKind {
			refuseHyphens()
		}
		return conditionTerm(left.start, &comparison{left.asValue(), wanted, right.asValue()})
	}

	var result condition
	negated := p.accept("NOT")
	switch {
	case p.accept("BETWEEN"):
		return conditionTerm(left.start, p.between(p.asNumber(left, "BETWEEN"), negated))
	case p.accept("IN"):
		result = p.in(name("IN"))
	case p.accept("LIKE"):
		result = p.like(name("LIKE"))
	case negated:
		p.expected("BETWEEN, IN or LIKE after NOT")
	case p.accept("IS"):
		result = isNull{name("IS NULL")}
		negated = p.accept("NOT")
		p.expect("NULL", "NULL")
	default:
		return left
	}
	if negated {
		result = negation{result}
	}
	return conditionTerm(left.start, result)
}

// right parses what a value is compared with.
func (p *parser) right() term {
	outer := p.onRight
	p.onRight = true
	right := p.sum()
	p.onRight = outer
	return right
}

// between expands as the specification does. So NOT BETWEEN is not the negation
// of BETWEEN: both are false of a string.
func (p *parser) between(subject operand, negated bool) condition {
	low := p.asNumber(p.right(), "BETWEEN")
	p.expect("AND", "AND and the upper bound of BETWEEN")
	high := p.asNumber(p.right(), "BETWEEN")
	if negated {
		return anyOf{&comparison{subject, less, low}, &comparison{subject, greater, high}}
	}
	return allOf{&comparison{subject, greater | equal, low}, &comparison{subject, less | equal, high}}
}

func (p *parser) in(id *identifier) condition {
	p.expect("(", "a list in parentheses after IN")
	set := map[string]bool{}
	for more := true; more; more = p.accept(",") {
		if p.token.kind == numberToken {
			p.fail(p.token.start, "IN takes only strings: for numbers, write n = 1 OR n = 2")
		}
		set[p.stringLiteral("a string in single quotes")] = true
	}
	p.expect(")", "a comma or )")
	return &membership{id, set}
}

func (p *parser) like(id *identifier) condition {
	patternStart := p.token.start
	text, escape := p.stringLiteral("a pattern in single quotes"), noEscape
	if p.accept("ESCAPE") {
		start := p.token.start
		character := p.stringLiteral("an escape character in single quotes")
		if utf8.RuneCountInString(character) != 1 {
			p.fail(start, "ESCAPE takes exactly one character")
		}
		escape, _ = utf8.DecodeRuneInString(character)
	}
	compiled := compilePattern(text, escape)
	if compiled.isTooCostly() {
		p.fail(patternStart, "between two %%, a pattern with _ can have at most %d characters", MaxSearch)
	}
	return &like{id, compiled}
}

func (p *parser) stringLiteral(what string) string {
	if p.token.kind != stringToken {
		p.expected(what)
	}
	return p.take().text
}
