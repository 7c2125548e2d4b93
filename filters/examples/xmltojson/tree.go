package main

import (
	"bytes"
	"fmt"

	"github.com/wasmrouter/wasmrouter/filters/examples/internal/body"
	"github.com/wasmrouter/wasmrouter/filters/examples/internal/xmlread"
)

// tree is a document on its way to JSON. Its nodes are in document order, so an
// element's descendants follow it, and text that is side by side is one node.
// Nodes hold no pointers, which spares the collector a large document.
type tree struct {
	arrays []xmlread.Path
	scopes *scopes // nil unless namespaces are stripped

	nodes   []node
	escaped []byte
	open    []int32
	inText  bool // the last node is text that may yet grow

	names   []name
	numbers map[string]int32
}

type node struct {
	name      int32 // in names, or textName
	namespace int32
	from, to  int32 // in escaped: text, or an element's attributes as JSON members
	end       int32 // the node after its descendants
	next      int32 // the next sibling of its name, or 0

	follows, forced      bool // an earlier sibling has its name; it is always in an array
	hasElements, hasText bool // white space alone does not count as text
}

const textName = -1

type name struct {
	text string
	// Where it was last used, to find a repeat with no search.
	parent, child, attributeOf int32
}

func newTree(source []byte, arrays []xmlread.Path, stripNamespaces bool) *tree {
	t := &tree{
		arrays: arrays, numbers: make(map[string]int32, 16), names: make([]name, 0, 16),
		nodes: make([]node, 0, bytes.Count(source, []byte("<"))*3/2), escaped: make([]byte, 0, len(source)/2),
	}
	if stripNamespaces {
		t.scopes = newScopes()
	}
	return t
}

func (t *tree) number(text string) int32 {
	number, known := t.numbers[text]
	if !known {
		number = int32(len(t.names))
		t.numbers[text], t.names = number, append(t.names, name{text: text, parent: -1, attributeOf: -1})
	}
	return number
}

func (t *tree) Start(open []string, attributes []xmlread.Attribute) error {
	element, key := node{from: int32(len(t.escaped))}, open[len(open)-1]
	if t.scopes != nil {
		t.scopes.enter(attributes)
		prefix, local := xmlread.SplitName(key)
		key, element.namespace = local, t.scopes.namespace(prefix)
	}
	for _, attribute := range attributes {
		if err := t.addAttribute(attribute, element.from); err != nil {
			return err
		}
	}
	element.name, element.to = t.number(key), int32(len(t.escaped))
	for _, path := range t.arrays {
		element.forced = element.forced || path.MatchesElement(open)
	}
	if len(t.open) > 0 {
		t.nodes[t.open[len(t.open)-1]].hasElements = true
	}
	t.open, t.nodes, t.inText = append(t.open, int32(len(t.nodes))), append(t.nodes, element), false
	return nil
}

func (t *tree) addAttribute(attribute xmlread.Attribute, first int32) error {
	key := attribute.Name
	if t.scopes != nil {
		if _, declares := attribute.Declares(); declares {
			return nil
		}
		_, key = xmlread.SplitName(key)
		number, element := t.number(key), int32(len(t.nodes))
		if t.names[number].attributeOf == element {
			return clash(key)
		}
		t.names[number].attributeOf = element
	}
	if len(t.escaped) > int(first) {
		t.escaped = append(t.escaped, ',')
	}
	t.escaped = append(append(append(t.escaped, '"', '@'), key...), '"', ':')
	t.escaped = body.AppendString(t.escaped, attribute.Value)
	return nil
}

func clash(name string) error {
	return fmt.Errorf("%.40q is in two namespaces within one element, so strip_namespaces would mix them up", name)
}

func (t *tree) Text(text string) {
	if text == "" {
		return
	}
	if !t.inText {
		t.nodes, t.inText = append(t.nodes, node{name: textName, from: int32(len(t.escaped)), end: int32(len(t.nodes) + 1)}), true
	}
	t.escaped = body.AppendEscaped(t.escaped, text)
	t.nodes[len(t.nodes)-1].to = int32(len(t.escaped))
	if parent := &t.nodes[t.open[len(t.open)-1]]; !parent.hasText {
		parent.hasText = text[0] > ' ' || xmlread.Trim(text) != ""
	}
}

// End links the element's children that share a name.
func (t *tree) End() error {
	parent, end := t.open[len(t.open)-1], int32(len(t.nodes))
	t.nodes[parent].end, t.open, t.inText = end, t.open[:len(t.open)-1], false
	if t.scopes != nil {
		t.scopes.leave()
	}
	for at := parent + 1; at < end; at = t.nodes[at].end {
		child := &t.nodes[at]
		if child.name == textName {
			continue
		}
		used := &t.names[child.name]
		if used.parent == parent {
			if t.nodes[used.child].namespace != child.namespace {
				return clash(used.text)
			}
			t.nodes[used.child].next, child.follows = at, true
		}
		used.parent, used.child = parent, at
	}
	return nil
}
