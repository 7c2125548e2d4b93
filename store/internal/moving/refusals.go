// Package moving has the reasons for which any store refuses to rename something.
package moving

import "fmt"

// InDoubt refuses a destination whose doubtful sends were made under its present names.
func InDoubt(route, destination string) error {
	return fmt.Errorf("destination %q of route %q has sends in doubt, which only its present names can settle; "+
		"run the router once under the old names, with that broker up, and then move it", destination, route)
}

// Merging refuses a new name that has a backlog of its own.
func Merging(route, destination, backlog string) error {
	return fmt.Errorf("destination %q of route %q already has %s, and merging would break their order; "+
		"let the router deliver them first, or use `router store export --remove`", destination, route, backlog)
}

// Identities refuses a destination of a route that remembers identities. Those of a destination with
// filters or options of its own are made with its name, and a store cannot tell them from the others.
func Identities(route, destination string) error {
	return fmt.Errorf("route %q remembers identities for exactly_once, and renaming a destination could let duplicates through; "+
		"leave the store as it is, and put name = %q in the `to` block, which may then point anywhere", route, destination)
}
