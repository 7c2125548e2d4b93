package selector_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
)

// expression is a random selector with its worth for the model's message: an int64, a
// float64, a bool, or nil for NULL and unknown. Parentheses are written only
// where the level, which is higher for a tighter operator, needs them.
type expression struct {
	text  string
	level int
	worth any
}

const modelMessage = `{"properties":{"i":7,"j":-2,"z":0,"d":2.5,"s":"a","t":"b"}}`

const (
	orLevel = iota
	andLevel
	notLevel
	comparisonLevel
	sumLevel
	productLevel
	atomLevel
)

func (e expression) at(level int) string {
	if e.level < level {
		return "(" + e.text + ")"
	}
	return e.text
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func asFloat(worth any) float64 {
	if whole, is := worth.(int64); is {
		return float64(whole)
	}
	return worth.(float64)
}

func work[N int64 | float64](a N, operator string, b N) any {
	if operator == "/" {
		return a / b
	}
	return map[string]N{"+": a + b, "-": a - b, "*": a * b}[operator]
}

func drawNumber(random *rand.Rand, depth int) expression {
	if depth == 0 || random.IntN(3) == 0 {
		worths := map[string]any{"i": int64(7), "-j": int64(2), "j": int64(-2), "z": int64(0), "3": int64(3), "-1": int64(-1), "d": 2.5, ".5": 0.5}
		text := pick(random, "i", "-j", "j", "z", "3", "-1", "d", ".5", "absent")
		return expression{text, atomLevel, worths[text]}
	}
	a, operator, b := drawNumber(random, depth-1), pick(random, "+", "-", "*", "/"), drawNumber(random, depth-1)
	e := expression{level: sumLevel}
	if operator == "*" || operator == "/" {
		e.level = productLevel
	}
	e.text = a.at(e.level) + " " + operator + " " + b.at(e.level+1)
	left, leftIsWhole := a.worth.(int64)
	switch right, rightIsWhole := b.worth.(int64); {
	case a.worth == nil || b.worth == nil:
	case !leftIsWhole || !rightIsWhole:
		e.worth = work(asFloat(a.worth), operator, asFloat(b.worth))
	case operator != "/" || right != 0:
		e.worth = work(left, operator, right)
	}
	return e
}

func drawComparison(random *rand.Rand) expression {
	if random.IntN(2) == 0 {
		name, text := pick(random, "s", "s", "t", "i", "absent"), pick(random, "a", "b", "c")
		worths := map[string]any{"s": text == "a", "t": text == "b", "i": false}
		return expression{fmt.Sprintf(pick(random, "%s = '%s'", "%s = '%s'", "%s IN ('x', '%s')", "%s LIKE '%s%%'"), name, text), comparisonLevel, worths[name]}
	}
	a, relation, b := drawNumber(random, 2), pick(random, "=", "<>", "<", "<=", ">", ">="), drawNumber(random, 2)
	e := expression{text: a.text + " " + relation + " " + b.text, level: comparisonLevel}
	if a.worth != nil && b.worth != nil {
		x, y := asFloat(a.worth), asFloat(b.worth)
		e.worth = map[string]bool{"=": x == y, "<>": x != y, "<": x < y, "<=": x <= y, ">": x > y, ">=": x >= y}[relation]
	}
	return e
}

func drawCondition(random *rand.Rand, depth int) expression {
	if depth == 0 || random.IntN(5) == 0 {
		return drawComparison(random)
	}
	a := drawCondition(random, depth-1)
	if random.IntN(4) == 0 {
		e := expression{text: "NOT " + a.at(notLevel), level: notLevel}
		if a.worth != nil {
			e.worth = a.worth == false
		}
		return e
	}
	b, e := drawCondition(random, depth-1), pick(random, expression{" OR ", orLevel, true}, expression{" AND ", andLevel, false})
	e.text = a.at(e.level) + e.text + b.at(e.level)
	switch deciding := e.worth; {
	case a.worth == deciding || b.worth == deciding:
	case a.worth == nil || b.worth == nil:
		e.worth = nil
	default:
		e.worth = a.worth
	}
	return e
}

func TestAgreesWithAModel(t *testing.T) {
	random, m := rand.New(rand.NewPCG(1, 2)), mustMessage(t, modelMessage)
	for range 2000 {
		e := drawCondition(random, 3)
		isTrue, isFalse := mustParse(t, e.text).Matches(m), mustParse(t, "NOT ("+e.text+")").Matches(m)
		if isTrue != (e.worth == true) || isFalse != (e.worth == false) {
			t.Fatalf("%s is %v, but it matches: %v, and its negation: %v", e.text, e.worth, isTrue, isFalse)
		}
	}
}
