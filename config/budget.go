package config

// A few lines of HCL can ask for terabytes: loops nest, and text doubles. A running router
// reads its config again by itself, so that must end in a problem and not in a crash.
//
//   - A value is paid for, by its size, each time that an expression passes it on.
//   - A function that can return far more than it is given is paid for before it runs.
//   - Once the budget is spent every expression is unknown at once, so loops unwind.

import (
	"fmt"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// The budget and the costs are in bytes, roughly those that are allocated.
const (
	budget    = 256 << 20
	valueCost = 64
	blockCost = 1 << 10
	errorCost = 1 << 10
	// largestExponent is a little over a float64's. A number is turned into text digit by digit.
	largestExponent = 1100
)

// spend reports whether the work may go on.
func (d *decoder) spend(cost int, at hcl.Range) bool {
	if d.spent += min(cost, budget+1); d.spent > budget {
		d.spent = budget + 1
		d.giveUp(at, "The config takes too much working out",
			fmt.Sprintf("Its expressions may handle %d MiB in all. Look for loops within loops, or for a huge list, text or number. A function pays for all that it is given, so in a large for_each write map[key] and not lookup.", budget>>20))
	}
	return !d.gaveUp
}

// costOf stops counting once it is over the budget, as a value may hold one list many times.
func costOf(value cty.Value) int {
	cost := valueCost
	switch typ := value.Type(); {
	case !value.IsKnown() || value.IsNull():
	case typ == cty.String:
		cost += len(value.AsString())
	case typ == cty.Number:
		if exponent := value.AsBigFloat().MantExp(nil); max(exponent, -exponent) > largestExponent {
			return budget + 1
		}
	case value.CanIterateElements():
		if length := int64(value.LengthInt()); typ.IsTupleType() { // to make a list of it, cty compares every two types
			cost += int(min(length*length/8, budget))
		}
		for key, item := range value.Elements() {
			if key.Type() == cty.String && key.IsKnown() && !key.IsNull() {
				cost += len(key.AsString())
			}
			if cost += costOf(item); cost > budget {
				break
			}
		}
	}
	return min(cost, budget+1)
}

// metered is an expression that pays for its value. To HCL it looks like one in parentheses.
type metered struct {
	*hclsyntax.ParenthesesExpr
	decoder *decoder
}

func (m metered) Value(context *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	if m.decoder.gaveUp {
		return cty.DynamicVal, nil
	}
	value, diagnostics := m.Expression.Value(context)
	if m.decoder.gaveUp || !m.decoder.spend(costOf(value)+len(diagnostics)*errorCost, m.SrcRange) {
		return cty.DynamicVal, nil
	}
	return value, diagnostics
}

// asWritten is an expression without its meter, to look at its form.
func asWritten(expression hclsyntax.Expression) hclsyntax.Expression {
	if m, isMetered := expression.(metered); isMetered {
		return m.Expression
	}
	return expression
}

// meter puts a meter on each expression under root whose value is copied, compared or repeated.
// To pick an item from a collection costs only the item.
func (d *decoder) meter(root hclsyntax.Node) {
	var places []*hclsyntax.Expression
	each := func(expressions []hclsyntax.Expression) {
		for i := range expressions {
			places = append(places, &expressions[i])
		}
	}
	visit := func(node hclsyntax.Node) hcl.Diagnostics {
		switch node := node.(type) {
		case *hclsyntax.Attribute:
			places = append(places, &node.Expr)
		case *hclsyntax.ForExpr:
			places = append(places, &node.CollExpr, &node.KeyExpr, &node.ValExpr, &node.CondExpr)
		case *hclsyntax.ConditionalExpr:
			places = append(places, &node.TrueResult, &node.FalseResult)
		case *hclsyntax.BinaryOpExpr:
			places = append(places, &node.LHS, &node.RHS)
		case *hclsyntax.SplatExpr:
			places = append(places, &node.Source, &node.Each)
		case *hclsyntax.IndexExpr:
			places = append(places, &node.Key)
		case *hclsyntax.ObjectConsExpr:
			for i := range node.Items {
				places = append(places, &node.Items[i].KeyExpr, &node.Items[i].ValueExpr)
			}
		case *hclsyntax.TupleConsExpr:
			each(node.Exprs)
		case *hclsyntax.FunctionCallExpr:
			each(node.Args)
		case *hclsyntax.TemplateExpr:
			each(node.Parts)
		}
		return nil
	}
	_ = hclsyntax.VisitAll(root, visit)
	for _, place := range places {
		if *place != nil {
			*place = metered{&hclsyntax.ParenthesesExpr{Expression: *place, SrcRange: (*place).Range()}, d}
		}
	}
}
