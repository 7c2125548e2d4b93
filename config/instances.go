package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/wasmrouter/wasmrouter/message"
)

const mostRoutes = 10_000

// instances is the block itself, or with for_each one for each item, which sees each.key and each.value.
func (b *block) instances() (instances []*block) {
	if !b.has("for_each") {
		return []*block{b}
	}
	expected := fmt.Sprintf(`It must be a list of names, such as ["a", "b"], or a map, with %d items at most.`, mostRoutes)
	items, ok := b.value("for_each", cty.DynamicPseudoType, expected)
	if ok && (!items.CanIterateElements() || items.LengthInt() > mostRoutes) {
		b.invalid("for_each", expected)
		ok = false
	}
	if !ok {
		// The rest of the block is still checked, as far as it can be.
		return []*block{b.instance(b.label, cty.DynamicVal)}
	}
	isMap := items.Type().IsMapType() || items.Type().IsObjectType()
	for key, value := range items.Elements() {
		if !isMap {
			var err error
			if key, err = convert.Convert(value, cty.String); err != nil || key.IsNull() || key.AsString() == "" {
				b.invalid("for_each", expected)
				return nil
			}
		}
		if fault := unseenFault(key.AsString()); fault != "" {
			b.problem(b.at("for_each"), fmt.Sprintf("Invalid item %.100q in for_each of %s", key.AsString(), b.title), fault)
			return nil
		}
		if !b.spend(blockCost+len(b.label), b.header) {
			return nil
		}
		instances = append(instances, b.instance(b.label+"/"+key.AsString(), cty.ObjectVal(map[string]cty.Value{"key": key, "value": value})))
	}
	return instances
}

func (b *block) instance(name string, each cty.Value) *block {
	instance := *b
	instance.label, instance.context, instance.attributeNames = name, b.context.NewChild(), slices.Clone(b.attributeNames)
	instance.hash = nil
	instance.context.Variables = map[string]cty.Value{"each": each}
	return &instance
}

// perMember makes a route for each member of a distributed queue. A replicated
// topic has the same messages on every member, so one route reads one of them.
func perMember(route *Route) (routes []*Route) {
	if len(route.From.Members) == 0 || route.From.Address.Kind == message.Topic {
		return []*Route{route}
	}
	for _, member := range route.From.Members {
		one := *route
		one.Name, one.From.Place = route.Name+"/"+member.MemberName(), member
		routes = append(routes, &one)
	}
	return routes
}

// checkRouteNames finds instances that have come to share a name, and so would share a store.
func (d *decoder) checkRouteNames() {
	named := map[string]*Route{}
	for _, route := range d.config.Routes {
		first := named[route.Name]
		if first == nil {
			named[route.Name] = route
		} else if strings.Contains(route.Name, "/") {
			d.problem(route.Range, fmt.Sprintf("Two routes are named %q", route.Name), "The items of a for_each must differ, and no other route may have the name of one.")
		}
	}
}
