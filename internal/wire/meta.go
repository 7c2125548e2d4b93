package wire

import (
	"fmt"
	"hash/crc32"
	"net/url"
	"strconv"
	"strings"

	"github.com/wasmrouter/wasmrouter/message"
)

// The value of router_meta is a version, then entries:
//
//	1;t,qty,long;p,a%20b,string,x;b,9f3c2a11,text
//
//	t,NAME,TYPE              the visible property NAME has this type
//	v,NAME,TYPE,VALUE,SUM    the visible property NAME stands in for this value
//	p,NAME,TYPE,VALUE        a property that is not visible
//	a,NAME,TYPE,VALUE        an annotation
//	s,FIELD,VALUE,SUM        the visible field stands in for this value
//	f,FIELD,VALUE            a field that is not visible
//	u                        the unit-of-order property is really the group
//	b,SUM,KIND               the body's kind
//
// Parts are percent-encoded. A SUM is the CRC-32C, in hexadecimal, of the
// stand-in or the body. It tells whether an application has changed that since.

// MetaHeader is the header that carries what the others cannot.
const MetaHeader = "router_meta"

// MaxMeta is the largest [MetaHeader], in bytes, that is written or read.
const MaxMeta = 1 << 20

const metaVersion = "1"

const (
	entryType          = 't'
	entryValueStandIn  = 'v'
	entryProperty      = 'p'
	entryAnnotation    = 'a'
	entryFieldStandIn  = 's'
	entryField         = 'f'
	entryGroupAsUnit   = 'u'
	entryBody          = 'b'
	maxPartsAfterEntry = 4
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(content []byte) string {
	return strconv.FormatUint(uint64(crc32.Checksum(content, castagnoli)), 16)
}

// metaWriter builds the value of [MetaHeader]. Its zero value has no entries.
type metaWriter struct {
	text strings.Builder
	// hidesFields says that an entry counts only beside the body's checksum.
	hidesFields bool
}

func (w *metaWriter) add(entry byte, parts ...string) {
	if w.text.Len() == 0 {
		w.text.Grow(96)
		w.text.WriteString(metaVersion)
	}
	w.text.WriteByte(';')
	w.text.WriteByte(entry)
	for _, part := range parts {
		w.text.WriteByte(',')
		w.text.WriteString(url.PathEscape(part))
	}
}

func (w *metaWriter) addValue(entry byte, property message.Property) {
	w.add(entry, property.Name, property.Value.Type().String(), property.Value.String())
}

func (w *metaWriter) hideField(field Field, text string) {
	w.add(entryField, JMSNames[field], text)
	w.hidesFields = true
}

// finish adds the annotations and the body's kind, and returns the value, which
// is empty if there is nothing to say.
func (w *metaWriter) finish(m *message.Message, annotations message.Properties, native message.BodyKind) (string, error) {
	for _, annotation := range annotations {
		w.addValue(entryAnnotation, annotation)
	}
	// That a producer named no kind is not worth a header of its own.
	worthSaying := m.Kind != message.Unstated || w.text.Len() > 0
	if w.hidesFields || worthSaying && m.Kind != assumedKind(m, native) {
		w.add(entryBody, checksum(m.Body), m.Kind.String())
	}
	return w.value()
}

func (w *metaWriter) value() (string, error) {
	if w.text.Len() > MaxMeta {
		return "", fmt.Errorf("the headers that the protocol cannot carry need %d bytes of %s, and the limit is %d",
			w.text.Len(), MetaHeader, MaxMeta)
	}
	return w.text.String(), nil
}

// assumedKind is what a reader takes the body for unless told otherwise. An
// encoded body always travels as bytes, so its native kind says nothing.
func assumedKind(m *message.Message, native message.BodyKind) message.BodyKind {
	if m.ContentEncoding != "" {
		return message.Unstated
	}
	return native
}

// Pack returns the value of [MetaHeader] for a protocol with typed fields, or ""
// if none is needed. native is the kind that a reader will find the body to
// have. rest, which may be nil, holds only those of m's fields, properties and
// annotations that the protocol cannot carry; a property of m that is itself
// named [MetaHeader] belongs there too.
func Pack(m *message.Message, native message.BodyKind, rest *message.Message) (string, error) {
	var meta metaWriter
	if rest == nil {
		return meta.finish(m, nil, native)
	}
	for field := range fieldCount {
		if text := field.text(rest); text != "" {
			meta.hideField(field, text)
		}
	}
	for _, property := range rest.Properties {
		meta.addValue(entryProperty, property)
	}
	return meta.finish(m, rest.Annotations, native)
}

// metaEntry is a parsed entry. Which parts are set depends on its letter.
type metaEntry struct {
	letter byte
	field  Field
	typ    message.Type
	kind   message.BodyKind
	name   string
	sum    string
	// value is untyped text in an entry about a field.
	value message.Value
}

// parseMeta appends all of the entries, or reports false.
func parseMeta(entries []metaEntry, text string) ([]metaEntry, bool) {
	rest, known := strings.CutPrefix(text, metaVersion+";")
	if !known || len(text) > MaxMeta {
		return nil, false
	}
	for more := true; more; {
		text, rest, more = strings.Cut(rest, ";")
		entry, valid := parseEntry(text)
		if !valid {
			return nil, false
		}
		entries = append(entries, entry)
	}
	return entries, true
}

func parseEntry(text string) (entry metaEntry, valid bool) {
	letter, text, more := strings.Cut(text, ",")
	var parts [maxPartsAfterEntry]string
	count := 0
	for ; more && count < len(parts); count++ {
		var err error
		parts[count], text, more = strings.Cut(text, ",")
		if parts[count], err = url.PathUnescape(parts[count]); err != nil {
			return entry, false
		}
	}
	if len(letter) != 1 || more || count+1 != entryLengths[letter[0]] {
		return entry, false
	}
	switch entry.letter = letter[0]; entry.letter {
	case entryGroupAsUnit:
		return entry, true
	case entryBody:
		entry.sum = parts[0]
		entry.kind, valid = message.ParseBodyKind(parts[1])
	case entryField, entryFieldStandIn:
		entry.value, entry.sum = message.UntypedValue(parts[1]), parts[2]
		if entry.field, valid = JMSNames.Field(parts[0]); valid {
			_, valid = entry.field.normal(parts[1])
		}
	default:
		entry.name, entry.sum = parts[0], parts[3]
		if entry.typ, valid = message.ParseType(parts[1]); valid && entry.letter != entryType {
			var err error
			entry.value, err = message.ParseValue(entry.typ, parts[2])
			valid = err == nil
		}
	}
	return entry, valid
}

// entryLengths counts each entry's parts, with its letter.
var entryLengths = [256]int{
	entryType: 3, entryValueStandIn: 5, entryProperty: 4, entryAnnotation: 4,
	entryFieldStandIn: 4, entryField: 3, entryGroupAsUnit: 1, entryBody: 3,
}
