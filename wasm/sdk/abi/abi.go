// Package abi holds the numbers and the record format that the router and a
// filter share. Filters use package sdk instead.
//
// A message, and a filter's reply, is a run of records:
//
//	+--------+-----------+--------------------+
//	| tag u8 | size u32  | payload, size long |
//	+--------+-----------+--------------------+
//
// Numbers are little-endian. All of this is a promise to modules that are
// already built: add to it, and never change it.
package abi

import "encoding/binary"

// Tag says what a record is.
type Tag uint8

// Headers whose payload is text.
const (
	ID Tag = 1 + iota
	CorrelationID
	Type
	ReplyTo
	Unit
	UserID
	ContentType
	ContentEncoding
)

// Headers whose payload is an i64.
const (
	GroupSeq Tag = 16 + iota
	Priority
	NonPersistent
	Timestamp
	Expiration
	DeliveryTime
	BodyKind
	Redeliveries // never in a reply
	BodySize     // never in a reply
)

// Records that hold names. Each name follows its size, a u32.
const (
	Property     Tag = 32 + iota // a name, a type u8 and a value; in a reply, a name alone deletes
	Annotation                   // the same
	Destinations                 // one name or more
)

// Records that only a reply has.
const (
	Body Tag = 48 + iota
	Emit     // pass on the message as the records since the last Emit changed it
	Drop     // pass on nothing
	Fail     // the payload is the reason
)

// TheBody, in place of a document's size, stands for the body that the
// router holds.
const TheBody = 0xffff_ffff

// The outcomes of the JSON functions.
const (
	JSONDone    = 0
	JSONNoMatch = 1
	JSONError   = 2
)

// HeadSize is the size of a record with no payload.
const HeadSize = 5

// AppendHead starts a record whose payload the caller appends.
func AppendHead(out []byte, tag Tag, size int) []byte {
	return append(out, byte(tag), byte(size), byte(size>>8), byte(size>>16), byte(size>>24))
}

// AppendText appends a record whose payload is text.
func AppendText(out []byte, tag Tag, text string) []byte {
	return append(AppendHead(out, tag, len(text)), text...)
}

// AppendNumber appends a record whose payload is an i64.
func AppendNumber(out []byte, tag Tag, number int64) []byte {
	return binary.LittleEndian.AppendUint64(AppendHead(out, tag, 8), uint64(number))
}

// AppendNames appends a record whose payload is only names.
func AppendNames(out []byte, tag Tag, names ...string) []byte {
	size := 0
	for _, name := range names {
		size += 4 + len(name)
	}
	out = AppendHead(out, tag, size)
	for _, name := range names {
		out = appendName(out, name)
	}
	return out
}

// AppendValue appends a property or an annotation. Its type says which one of
// number and text is its value.
func AppendValue(out []byte, tag Tag, name string, typ uint8, number uint64, text string) []byte {
	if IsNumber(typ) {
		out = appendName(AppendHead(out, tag, 4+len(name)+1+8), name)
		return binary.LittleEndian.AppendUint64(append(out, typ), number)
	}
	out = appendName(AppendHead(out, tag, 4+len(name)+1+len(text)), name)
	return append(append(out, typ), text...)
}

// IsNumber reports whether a value of this type is held in eight bytes: boolean
// to double, and ubyte to timestamp.
func IsNumber(typ uint8) bool { return typ >= 1 && typ <= 7 || typ >= 11 && typ <= 15 }

func appendName(out []byte, name string) []byte {
	return append(binary.LittleEndian.AppendUint32(out, uint32(len(name))), name...)
}

// CutRecord takes the first record off records, if it is whole.
func CutRecord(records []byte) (tag Tag, payload, rest []byte, whole bool) {
	if len(records) == 0 {
		return 0, nil, nil, false
	}
	payload, rest, whole = CutName(records[1:])
	return Tag(records[0]), payload, rest, whole
}

// CutName takes the first name off a payload, if it is whole.
func CutName(payload []byte) (name, rest []byte, whole bool) {
	if len(payload) < 4 {
		return nil, nil, false
	}
	size, rest := binary.LittleEndian.Uint32(payload), payload[4:]
	if uint64(size) > uint64(len(rest)) {
		return nil, nil, false
	}
	return rest[:size], rest[size:], true
}
