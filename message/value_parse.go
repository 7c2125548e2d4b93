package message

import (
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// ParseType is the inverse of [Type.String].
func ParseType(name string) (Type, bool) { return parseName[Type](typeNames, name) }

// ParseValue reads what [Value.String] wrote for a value of the given type.
func ParseValue(typ Type, text string) (Value, error) {
	value, err := parseValue(typ, text)
	if err != nil {
		return Value{}, fmt.Errorf("%.40q is not a valid %s", text, typ)
	}
	return value, nil
}

var errWrongType = errors.New("wrong type")

var numberBits = [...]int{
	TypeByte: 8, TypeShort: 16, TypeInt: 32, TypeLong: 64, TypeTimestamp: 64,
	TypeUByte: 8, TypeUShort: 16, TypeUInt: 32, TypeULong: 64,
}

func parseValue(typ Type, text string) (Value, error) {
	switch typ {
	case TypeNull:
		if text != "" {
			return Value{}, errWrongType
		}
		return Value{}, nil
	case TypeBool:
		truth, err := strconv.ParseBool(text)
		return BoolValue(truth), err
	case TypeByte, TypeShort, TypeInt, TypeLong, TypeTimestamp:
		number, err := strconv.ParseInt(text, 10, numberBits[typ])
		return Value{typ: typ, number: uint64(number)}, err
	case TypeUByte, TypeUShort, TypeUInt, TypeULong:
		number, err := strconv.ParseUint(text, 10, numberBits[typ])
		return Value{typ: typ, number: number}, err
	case TypeFloat:
		number, err := strconv.ParseFloat(text, 32)
		return FloatValue(float32(number)), err
	case TypeDouble:
		number, err := strconv.ParseFloat(text, 64)
		return DoubleValue(number), err
	case TypeString, TypeUntyped, TypeSymbol:
		return Value{typ: typ, text: text}, nil
	case TypeBytes:
		content, err := base64.StdEncoding.DecodeString(text)
		return BytesValue(content), err
	case TypeUUID:
		content, err := hex.DecodeString(strings.ReplaceAll(text, "-", ""))
		if err != nil || len(content) != 16 {
			return Value{}, errWrongType
		}
		return UUIDValue([16]byte(content)), nil
	default:
		value, err := ParseValueJSON([]byte(text))
		if err == nil && value.typ != typ {
			err = errWrongType
		}
		return value, err
	}
}
