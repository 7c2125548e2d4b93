// Package xmlread reads the XML in a message, for the examples.
//
// It is not encoding/xml because that is several times as slow, and passes over
// what would change a result: a second root, an attribute given twice, line
// breaks in attributes, and what a DOCTYPE declares.
//
// Time and memory are linear in the body. Nothing outside it is ever read.
package xmlread

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/wasmrouter/wasmrouter/filters/examples/internal/body"
	"github.com/wasmrouter/wasmrouter/wasm/sdk"
)

// MaxDepth is how deep elements may nest.
const MaxDepth = 1000

const maxAttributes = 10_000 // of one element

// Attribute has its name as written, and its value with references resolved.
type Attribute struct{ Name, Value string }

// Handler is told of a document's content, in order. An error ends the reading.
type Handler interface {
	// Start is given the names of the open elements, the new one last. It must keep neither slice.
	Start(open []string, attributes []Attribute) error
	// Text is given text and CDATA within the root, perhaps in several pieces.
	Text(text string)
	End() error
}

// Read checks that the body is one well-formed document, and reports its
// content. An encoding that is not empty overrules what the body is labelled.
func Read(m *sdk.Message, encoding string, handler Handler) error {
	if err := body.CheckPlain(m); err != nil {
		return err
	}
	doc, err := decode(m, encoding)
	if err != nil {
		return err
	}
	doc = strings.TrimPrefix(doc, body.ByteOrderMark)
	if strings.IndexByte(doc, '\r') >= 0 {
		doc = strings.ReplaceAll(strings.ReplaceAll(doc, "\r\n", "\n"), "\r", "\n")
	}
	r := reader{doc: doc, handler: handler, expansionLeft: len(doc) + 1<<20}
	if err := r.document(); err != nil {
		return fmt.Errorf("XML line %d: %w", 1+strings.Count(doc[:r.at], "\n"), err)
	}
	return nil
}

type reader struct {
	doc     string
	at      int
	handler Handler

	open       []string
	attributes []Attribute
	sorted     []string
	rooted     bool

	entities      map[string]string
	expansionLeft int
}

func (r *reader) document() error {
	for r.at < len(r.doc) {
		var err error
		switch {
		case r.doc[r.at] != '<':
			err = r.text()
		case r.at+1 < len(r.doc) && startsName(r.doc[r.at+1]):
			err = r.startTag()
		case r.take("</"):
			err = r.endTag()
		case len(r.open) > 0 && r.take("<![CDATA["):
			var text string
			text, err = r.until("]]>")
			r.handler.Text(text)
		case !r.rooted && r.take("<!DOCTYPE"):
			err = r.doctype()
		default:
			err = r.remark()
		}
		if err != nil {
			return err
		}
	}
	if len(r.open) > 0 {
		return fmt.Errorf("the body ends within <%.40s>", r.open[len(r.open)-1])
	}
	if !r.rooted {
		return errors.New("the body has no element")
	}
	return nil
}

// remark skips a comment or a processing instruction, which must be next.
func (r *reader) remark() (err error) {
	switch {
	case r.take("<!--"):
		_, err = r.until("-->")
	case r.take("<?"):
		_, err = r.until("?>")
	default:
		err = errors.New("there is markup that is malformed or out of place")
	}
	return err
}

func (r *reader) text() error {
	if len(r.open) == 0 {
		if !r.skipSpace() {
			return errors.New("there is text outside the root element")
		}
		return nil
	}
	doc, end, plain := r.doc, r.at, true
	for ; end < len(doc) && doc[end] != '<'; end++ {
		if c := doc[end]; c == '&' || c < ' ' && !isSpace(c) {
			plain = false
		}
	}
	text := doc[r.at:end]
	if !plain {
		resolved, err := r.resolve(nil, text, false, 0)
		if err != nil {
			return err
		}
		text = string(resolved)
	}
	r.at = end
	r.handler.Text(text)
	return nil
}

func (r *reader) startTag() error {
	switch {
	case r.rooted && len(r.open) == 0:
		return errors.New("there is a second root element")
	case len(r.open) == MaxDepth:
		return fmt.Errorf("elements nest more than %d deep", MaxDepth)
	}
	r.at++
	name := r.name()
	r.open, r.attributes, r.rooted = append(r.open, name), r.attributes[:0], true
	for r.skipSpace() && r.at < len(r.doc) && startsName(r.doc[r.at]) {
		if err := r.attribute(); err != nil {
			return err
		}
	}
	empty := r.takeByte('/')
	if !r.takeByte('>') {
		return fmt.Errorf("the tag <%.40s> is malformed", name)
	}
	if err := r.checkDistinct(); err != nil {
		return err
	}
	if err := r.handler.Start(r.open, r.attributes); err != nil || !empty {
		return err
	}
	return r.end()
}

func (r *reader) attribute() error {
	if len(r.attributes) == maxAttributes {
		return fmt.Errorf("an element has more than %d attributes", maxAttributes)
	}
	name := r.name()
	r.skipSpace()
	assigned := r.takeByte('=')
	r.skipSpace()
	value, quoted := r.quoted()
	if !assigned || !quoted {
		return fmt.Errorf("the attribute %.40q has no value in quotes", name)
	}
	for i := range len(value) {
		if c := value[i]; c == '&' || c == '<' || c < ' ' {
			resolved, err := r.resolve(nil, value, true, 0)
			if err != nil {
				return err
			}
			value = string(resolved)
			break
		}
	}
	r.attributes = append(r.attributes, Attribute{name, value})
	return nil
}

func (r *reader) checkDistinct() error {
	if len(r.attributes) < 2 {
		return nil
	}
	r.sorted = r.sorted[:0]
	for _, attribute := range r.attributes {
		r.sorted = append(r.sorted, attribute.Name)
	}
	slices.Sort(r.sorted)
	for i, name := range r.sorted[1:] {
		if name == r.sorted[i] {
			return fmt.Errorf("the attribute %.40q is given twice", name)
		}
	}
	return nil
}

func (r *reader) endTag() error {
	name := r.name()
	r.skipSpace()
	switch {
	case !r.takeByte('>'):
		return fmt.Errorf("the tag </%.40s> is malformed", name)
	case len(r.open) == 0 || r.open[len(r.open)-1] != name:
		return fmt.Errorf("</%.40s> does not close the element that is open", name)
	}
	return r.end()
}

func (r *reader) end() error {
	r.open = r.open[:len(r.open)-1]
	return r.handler.End()
}
