// Package explain says in words what the routes of a config promise, and why.
//
// It knows only the config. A promise names no address, so that the instances of a
// route block which promise the same can be explained once.
package explain

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/wasmrouter/wasmrouter/config"
)

const (
	width      = 110
	topicWidth = 18
	// mostNames is how many other instances are named.
	mostNames = 5
)

// promise is what is said on one topic. Its empty sentences are left out.
type promise struct {
	topic     string
	sentences []string
}

func about(topic string, sentences ...string) promise { return promise{topic, sentences} }

func when(holds bool, sentence string) string {
	if holds {
		return sentence
	}
	return ""
}

// group is the instances of a block that promise the same.
type group struct {
	first  *config.Route
	others []string
	// sections has the text for the route, and then for each destination.
	sections []string
}

// Config explains every route.
func Config(loaded *config.Config) string {
	type likeness struct {
		block hcl.Range
		text  string
	}
	var groups []*group
	alike := map[likeness]*group{}
	for _, route := range loaded.Routes {
		sections := []string{layOut("  ", routePromises(route, loaded.Store))}
		for _, to := range route.To {
			sections = append(sections, layOut("    ", destinationPromises(route, to)))
		}
		key := likeness{route.Range, strings.Join(sections, "\n")}
		if found := alike[key]; found != nil {
			found.others = append(found.others, route.Name)
		} else {
			alike[key] = &group{first: route, sections: sections}
			groups = append(groups, alike[key])
		}
	}
	if len(groups) == 0 {
		return "The config has no routes.\n"
	}
	var out strings.Builder
	for _, g := range groups {
		g.write(&out)
	}
	out.WriteString("A broker's make and settings are not known until the router connects. `router probe` tests them.\n")
	return out.String()
}

func (g *group) write(out *strings.Builder) {
	route := g.first
	from := route.From.Place
	if route.Guarantee != config.AtMostOnce {
		from.Members = nil // only the first member of a replicated topic is read
	}
	fmt.Fprintf(out, "route %q from %s\n", route.Name, spell(from))
	if count := len(g.others); count > 0 {
		fmt.Fprintf(out, "  and %d more with the same promises: %q%s\n", count, g.others[:min(count, mostNames)], when(count > mostNames, " ..."))
	}
	out.WriteString(g.sections[0])
	for i, to := range route.To {
		fmt.Fprintf(out, "  to %s%s", spell(to.Place), when(to.Otherwise, ", if no when matches"))
		if to.When != nil {
			fmt.Fprintf(out, ", when %q", to.When)
		}
		out.WriteString("\n" + g.sections[1+i])
	}
	if route.DeadLetter != nil {
		fmt.Fprintf(out, "  dead letters to %s\n", spell(*route.DeadLetter))
	}
	out.WriteString("\n")
}

func spell(place config.Place) string {
	var members []string
	for _, member := range place.Each() {
		members = append(members, fmt.Sprintf("%s %q on %q", member.Address.Kind, member.Address.Name, member.Broker.Name))
	}
	return strings.Join(members, " or ")
}

// layOut puts the topics in a column, and wraps the sentences beside them.
func layOut(indent string, promises []promise) string {
	var out strings.Builder
	for _, p := range promises {
		words := strings.Fields(strings.Join(p.sentences, " "))
		for lead := indent + p.topic; len(words) > 0; lead = "" {
			line := fmt.Sprintf("%-*s %s", topicWidth, lead, words[0])
			for words = words[1:]; len(words) > 0 && len(line)+len(words[0]) < width; words = words[1:] {
				line += " " + words[0]
			}
			out.WriteString(line + "\n")
		}
	}
	return out.String()
}

// brief writes 1h for 1h0m0s.
func brief(duration time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(duration.String())
}

// list joins the items that are not empty.
func list(separator string, items ...string) string {
	return strings.Join(slices.DeleteFunc(items, func(item string) bool { return item == "" }), separator)
}

// byProtocol joins what is said of each protocol that a place's members speak.
func byProtocol(place config.Place, sentences map[config.Protocol]string) string {
	var said []string
	for _, member := range place.Each() {
		if sentence := sentences[member.Broker.Protocol]; !slices.Contains(said, sentence) {
			said = append(said, sentence)
		}
	}
	return list(" ", said...)
}
