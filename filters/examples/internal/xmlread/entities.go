package xmlread

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

const maxEntityDepth = 16

var (
	predefined = map[string]byte{"lt": '<', "gt": '>', "amp": '&', "quot": '"', "apos": '\''}

	errDoctype   = errors.New("the DOCTYPE is malformed")
	errAmpersand = errors.New(`an "&" starts no reference: write "&amp;"`)
)

// resolve appends text with its references replaced. In an attribute, tabs and
// line breaks become spaces unless they are written as references.
func (r *reader) resolve(out []byte, text string, inAttribute bool, depth int) ([]byte, error) {
	if out == nil {
		out = make([]byte, 0, len(text))
	}
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '&':
			name, _, found := strings.Cut(text[i+1:], ";")
			if !found {
				return nil, errAmpersand
			}
			var err error
			if out, err = r.reference(out, name, inAttribute, depth); err != nil {
				return nil, err
			}
			i += len(name) + 1
		case c == '<':
			return nil, errors.New(`an attribute or an entity has a "<"`)
		case c < ' ' && !isSpace(c):
			return nil, fmt.Errorf("XML cannot have the character %U", c)
		case c < ' ' && inAttribute:
			out = append(out, ' ')
		default:
			out = append(out, c)
		}
	}
	return out, nil
}

func (r *reader) reference(out []byte, name string, inAttribute bool, depth int) ([]byte, error) {
	if number, found := strings.CutPrefix(name, "#"); found {
		return appendCharacter(out, number)
	}
	if c, found := predefined[name]; found {
		return append(out, c), nil
	}
	text, found := r.entities[name]
	switch {
	case !found && !isName(name):
		return nil, errAmpersand
	case !found:
		return nil, fmt.Errorf("the entity &%.40s; is not declared in the body", name)
	}
	if r.expansionLeft -= len(text); r.expansionLeft < 0 || depth == maxEntityDepth {
		return nil, errors.New("entities expand too far")
	}
	return r.resolve(out, text, inAttribute, depth+1)
}

func appendCharacter(out []byte, number string) ([]byte, error) {
	base := 10
	digits, hexadecimal := strings.CutPrefix(number, "x")
	if hexadecimal {
		base = 16
	}
	code, err := strconv.ParseUint(digits, base, 31)
	if err != nil || code == 0 || !utf8.ValidRune(rune(code)) {
		return nil, fmt.Errorf("&#%.40s; is not a character", number)
	}
	return utf8.AppendRune(out, rune(code)), nil
}

// doctype learns the entities that are declared in place. It refuses whatever
// else in the body would change the content.
func (r *reader) doctype() error {
	if _, err := r.skipTo("[>"); err != nil || r.takeByte('>') {
		return err
	}
	for r.at++; ; {
		var err error
		switch r.skipSpace(); {
		case r.takeByte(']'):
			if r.skipSpace(); !r.takeByte('>') {
				return errDoctype
			}
			return nil
		case r.takeByte('%'):
			return errors.New("the DOCTYPE uses a parameter entity, which is not supported")
		case r.take("<!ENTITY"):
			err = r.entity()
		case r.take("<!ATTLIST"):
			var hasDefault bool
			if hasDefault, err = r.skipDeclaration(); hasDefault {
				return errors.New("the DOCTYPE gives an attribute a default, which is not supported")
			}
		case r.take("<!ELEMENT"), r.take("<!NOTATION"):
			_, err = r.skipDeclaration()
		default:
			err = r.remark()
		}
		if err != nil {
			return err
		}
	}
}

// entity passes over one that is external, so that a use of it fails.
func (r *reader) entity() error {
	r.skipSpace()
	name := r.name()
	r.skipSpace()
	literal, internal := r.quoted()
	if _, known := r.entities[name]; internal && !known {
		text, err := replacementText(literal)
		if err != nil {
			return err
		}
		if r.entities == nil {
			r.entities = map[string]string{}
		}
		r.entities[name] = text
	}
	_, err := r.skipDeclaration()
	return err
}

// replacementText resolves references to characters. Those to entities wait until it is used.
func replacementText(literal string) (string, error) {
	var out []byte
	for {
		before, after, found := strings.Cut(literal, "&#")
		if out = append(out, before...); !found {
			return string(out), nil
		}
		number, rest, found := strings.Cut(after, ";")
		if !found {
			return "", errAmpersand
		}
		var err error
		if out, err = appendCharacter(out, number); err != nil {
			return "", err
		}
		literal = rest
	}
}

func (r *reader) skipDeclaration() (hasQuotes bool, err error) {
	hasQuotes, err = r.skipTo(">")
	r.takeByte('>')
	return hasQuotes, err
}

// skipTo stops at the first of some bytes that is not within quotes.
func (r *reader) skipTo(stops string) (hasQuotes bool, err error) {
	for {
		next := strings.IndexAny(r.doc[r.at:], stops+`"'`)
		if next < 0 {
			return false, errDoctype
		}
		if r.at += next; strings.IndexByte(stops, r.doc[r.at]) >= 0 {
			return hasQuotes, nil
		}
		if _, hasQuotes = r.quoted(); !hasQuotes {
			return false, errDoctype
		}
	}
}
