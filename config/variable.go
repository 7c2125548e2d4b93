package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

// variablePrefix starts the environment variables that set a config's variables.
const variablePrefix = "ROUTER_VAR_"

// variables reads the variable blocks, and makes them var.NAME for the rest of the config.
func (d *decoder) variables(root *block, assignments []string) error {
	given := map[string]string{}
	for _, assignment := range assignments {
		name, value, found := strings.Cut(assignment, "=")
		if !found {
			return errors.New("--var takes NAME=VALUE") // not quoted, as it may be a secret
		}
		given[name] = value
	}
	values := map[string]cty.Value{}
	for _, b := range d.uniquelyNamed(root.labelled("variable", "name")) {
		text, isGiven := given[b.label]
		if !isGiven {
			text, isGiven = LookupEnv(variablePrefix + b.label)
		}
		values[b.label] = variable(b, text, isGiven)
	}
	for name := range given {
		if _, declared := values[name]; !declared && !d.incomplete && !d.gaveUp {
			return fmt.Errorf("--var %s: the config has no such variable, only %q", name, slices.Sorted(maps.Keys(values)))
		}
	}
	d.variableNames = slices.Sorted(maps.Keys(values))
	root.context.Variables = map[string]cty.Value{"var": cty.ObjectVal(values)}
	return nil
}

// variable is unknown if it is wrong, so that its uses add no more problems.
func variable(b *block, text string, isGiven bool) cty.Value {
	defer b.close()
	b.holdsSecrets = true
	b.text("description")
	b.flag("sensitive") // no value is ever shown, but Terraform's users write it
	typ := cty.DynamicPseudoType
	if b.has("type") {
		var diagnostics hcl.Diagnostics
		typ, diagnostics = typeexpr.TypeConstraint(b.body.Attributes["type"].Expr)
		b.diagnose(diagnostics)
	}
	if !isGiven && !b.has("default") {
		b.lacks("a value", fmt.Sprintf("Give it with --var %s=VALUE or %s%[1]s, or add a default.", b.label, variablePrefix))
		return cty.DynamicVal
	}
	if !isGiven {
		if value, ok := b.value("default", typ, "It must be of the variable's type."); ok {
			return value
		}
		return cty.DynamicVal
	}

	// As in Terraform, text is read as an expression only where text is not what is wanted.
	value, wanted := b.spellings.value(text), typ
	if b.has("default") && typ == cty.DynamicPseudoType {
		fallback, _ := b.body.Attributes["default"].Expr.Value(b.context) // it is not used, so it may fail
		wanted = fallback.Type()
	}
	var diagnostics hcl.Diagnostics
	if !wanted.IsPrimitiveType() && wanted != cty.DynamicPseudoType {
		value, diagnostics = b.evaluate("the value of "+b.title, []byte(text))
	}
	value, err := convert.Convert(value, typ)
	if err != nil || diagnostics.HasErrors() {
		b.problem(b.header, "The value given for "+b.title+" is of the wrong type", `It must be a `+wanted.FriendlyName()+`. A list is written ["a", "b"], and a map { a = "b" }.`)
		return cty.DynamicVal
	}
	return value
}

// evaluate works out an expression that is in no file, within the same limits.
func (d *decoder) evaluate(name string, text []byte) (cty.Value, hcl.Diagnostics) {
	if !d.canParse(name, text) {
		return cty.DynamicVal, nil
	}
	expression, diagnostics := hclsyntax.ParseExpression(text, name, hcl.InitialPos)
	if diagnostics.HasErrors() {
		return cty.DynamicVal, diagnostics
	}
	whole := &hclsyntax.Attribute{Expr: expression}
	d.meter(whole)
	return whole.Expr.Value(nil)
}

// checkVariables reports the variables that an expression uses and the config lacks.
func (b *block) checkVariables(expression hclsyntax.Expression) (allKnown bool) {
	allKnown = true
	for _, traversal := range expression.Variables() {
		if name, isNamed := stepName(traversal, 1); traversal.RootName() == "var" && isNamed && !slices.Contains(b.variableNames, name) {
			allKnown = false
			suggestion := `Declare it in a variable "NAME" block.`
			if len(b.variableNames) > 0 && !b.gaveUp {
				suggestion = Suggest(name, b.variableNames)
			}
			if !b.incomplete {
				b.problem(traversal.SourceRange(), "There is no variable of that name", suggestion)
			}
		}
	}
	return allKnown
}

// stepName is the name at one step of a traversal, written .name or ["name"].
func stepName(traversal hcl.Traversal, step int) (string, bool) {
	if step < len(traversal) {
		switch at := traversal[step].(type) {
		case hcl.TraverseAttr:
			return at.Name, true
		case hcl.TraverseIndex:
			if at.Key.Type() == cty.String {
				return at.Key.AsString(), true
			}
		}
	}
	return "", false
}
