package xmlread

import (
	"fmt"
	"strings"
)

// Path names elements, or an attribute of them:
//
//	order/id     <id> within the root, <order>; a "/" may come first
//	order/@id    the root's attribute
//	//item/sku   at any depth
//	*/id         within any one element
//
// A name with no prefix matches under any prefix, since senders choose those freely.
type Path struct {
	steps     []string
	anywhere  bool
	attribute string
}

// ParsePath refuses the rest of XPath, which would match nothing and say nothing.
func ParsePath(text string) (Path, error) {
	var path Path
	rest, anywhere := strings.CutPrefix(text, "//")
	if path.anywhere = anywhere; !anywhere {
		rest = strings.TrimPrefix(rest, "/")
	}
	if !strings.Contains(text, "/") {
		return path, fmt.Errorf(`path %q: join names with "/" from the root, as in "order/id", or write "//id" for any depth`, text)
	}
	steps := strings.Split(rest, "/")
	for i, step := range steps {
		name, isAttribute := strings.CutPrefix(step, "@")
		switch {
		case isAttribute && isName(name) && i == len(steps)-1 && (i > 0 || anywhere):
			path.attribute = name
		case step == "*" || isName(step):
			path.steps = append(path.steps, step)
		default:
			return path, fmt.Errorf(`path %q: the step %q is not a name, "*" or an element's "@name" at the end`, text, step)
		}
	}
	return path, nil
}

func isName(text string) bool {
	scanner := reader{doc: text}
	return text != "" && startsName(text[0]) && scanner.name() == text && !strings.Contains(text, "::")
}

// NamesAttribute reports whether the path ends in an attribute.
func (p Path) NamesAttribute() bool { return p.attribute != "" }

// MatchesElement reports whether the path leads to the last of the open elements.
func (p Path) MatchesElement(open []string) bool {
	above := len(open) - len(p.steps)
	if above < 0 || above > 0 && !p.anywhere {
		return false
	}
	for i := len(p.steps) - 1; i >= 0; i-- {
		if step := p.steps[i]; step != "*" && !matches(step, open[above+i]) {
			return false
		}
	}
	return true
}

// MatchesAttribute reports whether the path ends in this attribute.
func (p Path) MatchesAttribute(attribute Attribute) bool {
	_, declares := attribute.Declares()
	return !declares && matches(p.attribute, attribute.Name)
}

func matches(step, name string) bool {
	prefix, found := strings.CutSuffix(name, step)
	return found && (prefix == "" || prefix[len(prefix)-1] == ':')
}
