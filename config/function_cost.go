package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"
)

// estimate is about the most that a call can cost. It is a float so that products cannot overflow.
type estimate func(arguments []cty.Value) (float64, error)

// prepaid pays for a call before it is made. The meter around the call reports an overdraft.
func (d *decoder) prepaid(inner function.Function, estimate estimate) function.Function {
	return function.New(&function.Spec{
		Params: inner.Params(), VarParam: inner.VarParam(),
		Type: func(arguments []cty.Value) (cty.Type, error) { // some do their work to find the type
			cost, err := estimate(arguments)
			if d.spent = int(min(float64(d.spent)+cost, budget+1)); d.spent > budget {
				err = errors.New("it is over the budget")
			}
			return cty.DynamicPseudoType, err
		},
		Impl: func(arguments []cty.Value, _ cty.Type) (cty.Value, error) { return inner.Call(arguments) },
	})
}

func textOf(value cty.Value) string {
	if value.Type() != cty.String || !value.IsKnown() || value.IsNull() {
		return ""
	}
	return value.AsString()
}

// argumentsCost is for numbers that were given as text, and so paid for only as that.
func argumentsCost(arguments []cty.Value) (float64, error) {
	return float64(costOf(cty.TupleVal(arguments))), nil
}

func replaceCost(arguments []cty.Value) (float64, error) {
	return float64(strings.Count(textOf(arguments[0]), textOf(arguments[1]))) * float64(len(textOf(arguments[2]))), nil
}

func splitCost(arguments []cty.Value) (float64, error) {
	return float64(strings.Count(textOf(arguments[1]), textOf(arguments[0]))) * valueCost, nil
}

func joinCost(arguments []cty.Value) (float64, error) {
	return float64(len(textOf(arguments[0]))) * float64(costOf(cty.TupleVal(arguments[1:]))) / valueCost, nil
}

func regexCost(arguments []cty.Value) (float64, error) {
	return float64(len(textOf(arguments[0]))) * float64(valueCost+len(textOf(arguments[1]))/8), nil
}

func csvCost(arguments []cty.Value) (float64, error) {
	text := textOf(arguments[0])
	return float64(strings.Count(text, ",")+8*strings.Count(text, "\n")) * valueCost, nil
}

// jsonCost counts each value once for each level that it is in, since cty reads it that often.
func jsonCost(arguments []cty.Value) (cost float64, _ error) {
	tokens := json.NewDecoder(strings.NewReader(textOf(arguments[0])))
	tokens.UseNumber()
	for depth := 1; cost <= budget; cost += float64(depth) * valueCost {
		token, err := tokens.Token()
		if err != nil {
			break // the end, or a fault that the function reports
		}
		switch token {
		case json.Delim('['), json.Delim('{'):
			if depth++; depth > maxNesting+1 {
				return 0, fmt.Errorf("JSON may nest %d deep", maxNesting)
			}
		case json.Delim(']'), json.Delim('}'):
			depth--
		}
	}
	return cost, nil
}

var formatVerb = regexp.MustCompile(`%[-+# 0]*(\d*)\.?(\d*)(?:\[\d+\])?(.)`)

// formatCost serves formatlist too, which makes a text for each item of its lists.
func formatCost(arguments []cty.Value) (float64, error) {
	var perText, largest float64
	texts, takesNumbers := 1, false
	verbs := formatVerb.FindAllStringSubmatch(textOf(arguments[0]), mostWords/10)
	for _, verb := range verbs {
		width, _ := strconv.ParseFloat(verb[1], 64) // none is zero
		precision, _ := strconv.ParseFloat(verb[2], 64)
		perText, takesNumbers = perText+width+precision, takesNumbers || !strings.Contains("%sqvt", verb[3])
	}
	for _, argument := range arguments[1:] {
		items := []cty.Value{argument}
		if argument.IsKnown() && !argument.IsNull() && argument.CanIterateElements() {
			items = argument.AsValueSlice()
			texts = max(texts, len(items))
		}
		for _, item := range items {
			if number, err := convert.Convert(item, cty.Number); takesNumbers && err == nil {
				item = number
			}
			largest = max(largest, float64(costOf(item)))
		}
	}
	return (perText + float64(len(textOf(arguments[0]))) + float64(len(verbs))*largest) * float64(texts), nil
}

// distinct takes the place of cty's, which compares every two items.
var distinct = function.New(&function.Spec{
	Params: stdlib.DistinctFunc.Params(),
	Type:   func(arguments []cty.Value) (cty.Type, error) { return arguments[0].Type(), nil },
	Impl: func(arguments []cty.Value, typ cty.Type) (cty.Value, error) {
		if !arguments[0].IsWhollyKnown() {
			return cty.UnknownVal(typ), nil
		}
		var items []cty.Value
		seen := cty.NewValueSet(typ.ElementType())
		for _, item := range arguments[0].Elements() {
			if !seen.Has(item) {
				seen.Add(item)
				items = append(items, item)
			}
		}
		if items == nil {
			return arguments[0], nil
		}
		return cty.ListVal(items), nil
	},
})
