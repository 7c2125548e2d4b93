package main

// This file writes a tree as JSON. It recurses no deeper than xmlread.MaxDepth.

func (t *tree) appendJSON(out []byte) []byte { return t.appendAlone(out, 0) }

// appendAlone appends an object that has just this element.
func (t *tree) appendAlone(out []byte, at int32) []byte {
	return append(t.appendValue(t.appendKey(append(out, '{'), at), at), '}')
}

// appendKey escapes nothing, since an XML name has nothing that needs it.
func (t *tree) appendKey(out []byte, at int32) []byte {
	return append(append(append(out, '"'), t.names[t.nodes[at].name].text...), '"', ':')
}

func (t *tree) appendText(out []byte, at int32) []byte {
	return append(append(append(out, '"'), t.escaped[t.nodes[at].from:t.nodes[at].to]...), '"')
}

func (t *tree) appendValue(out []byte, at int32) []byte {
	element := &t.nodes[at]
	empty := element.end == at+1
	if element.from == element.to && !element.hasElements {
		if empty {
			return append(out, '"', '"')
		}
		return t.appendText(out, at+1)
	}
	out = append(append(out, '{'), t.escaped[element.from:element.to]...)
	switch {
	case empty:
	case !element.hasElements:
		out = t.appendText(append(separate(out), `"#text":`...), at+1)
	case element.hasText:
		out = t.appendMixed(append(separate(out), `"#content":[`...), at)
	default:
		out = t.appendMembers(out, at)
	}
	return append(out, '}')
}

// appendMixed keeps text and elements in their order, without which the text would lose its sense.
func (t *tree) appendMixed(out []byte, parent int32) []byte {
	for at := parent + 1; at < t.nodes[parent].end; at = t.nodes[at].end {
		if out = separate(out); t.nodes[at].name == textName {
			out = t.appendText(out, at)
		} else {
			out = t.appendAlone(out, at)
		}
	}
	return append(out, ']')
}

func (t *tree) appendMembers(out []byte, parent int32) []byte {
	for at := parent + 1; at < t.nodes[parent].end; at = t.nodes[at].end {
		child := &t.nodes[at]
		if child.name == textName || child.follows {
			continue
		}
		if out = t.appendKey(separate(out), at); child.next == 0 && !child.forced {
			out = t.appendValue(out, at)
			continue
		}
		out = append(out, '[')
		for item := at; item != 0; item = t.nodes[item].next {
			out = t.appendValue(separate(out), item)
		}
		out = append(out, ']')
	}
	return out
}

// separate appends a comma, unless an object or array has just begun.
func separate(out []byte) []byte {
	if last := out[len(out)-1]; last == '{' || last == '[' {
		return out
	}
	return append(out, ',')
}
