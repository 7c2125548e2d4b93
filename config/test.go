package config

import (
	"fmt"
	"math"
	"slices"

	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"
)

// Test is a test block: sample messages, and what a route should make of them.
type Test struct {
	Name  string
	Route *Route
	Input Messages
	// Expected has what each destination should get. One that is not here should get nothing.
	Expected map[string]Messages
	// Failures is how many of the samples should fail.
	Failures int
}

// Messages are in the JSON form, one a line: in File, or else in Lines. The
// file is not read here, so that a config runs without its samples.
type Messages struct {
	File  string
	Lines []byte
}

func (d *decoder) test(b *block) *Test {
	defer b.close()
	test := &Test{Name: b.label, Route: d.testedRoute(b), Input: b.messages("input"), Expected: map[string]Messages{}, Failures: b.integer("failures", 0, math.MaxInt32)}
	for _, inner := range d.uniquelyNamed(b.labelled("expect", "destination")) {
		test.Expected[inner.label] = inner.messages("messages")
		inner.close()
		if test.Route == nil {
			continue
		}
		var names []string
		for _, to := range test.Route.To {
			names = append(names, to.Name)
		}
		if !slices.Contains(names, inner.label) {
			b.problem(inner.header, fmt.Sprintf("Route %q has no destination %q", test.Route.Name, inner.label), Suggest(inner.label, names))
		}
	}
	return test
}

func (d *decoder) testedRoute(b *block) *Route {
	name := b.name("route")
	route, err := d.config.RouteNamed(name)
	if err != nil && !d.incomplete && (name != "" || !b.has("route")) {
		b.problem(b.at("route"), b.title+" needs a route", sentence(err))
	}
	return route
}

// RouteNamed returns the route of that name. An empty name will do if there is only one.
func (c *Config) RouteNamed(name string) (*Route, error) {
	var names []string
	for _, route := range c.Routes {
		if route.Name == name || name == "" && len(c.Routes) == 1 {
			return route, nil
		}
		names = append(names, route.Name)
	}
	return nil, fmt.Errorf("name one of the routes %q", names)
}

func (b *block) messages(name string) (messages Messages) {
	const expected = `It must be a list of messages, such as [{ id = "m1", body = "text" }], or the path of a file of JSON lines.`
	b.oneOf(name)
	value, ok := b.value(name, cty.DynamicPseudoType, expected)
	switch {
	case !ok:
	case value.Type() == cty.String:
		messages.File = b.path(value.AsString())
	case value.Type().IsTupleType() || value.Type().IsListType():
		for _, item := range value.AsValueSlice() {
			line, err := ctyjson.SimpleJSONValue{Value: item}.MarshalJSON()
			if err != nil {
				b.invalid(name, expected)
			}
			messages.Lines = append(append(messages.Lines, line...), '\n')
		}
	default:
		b.invalid(name, expected)
	}
	return messages
}
