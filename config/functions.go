package config

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"
)

// functions are those that an expression may call.
func functions(config *Config) map[string]function.Function {
	return map[string]function.Function{
		"jsonencode": stdlib.JSONEncodeFunc, "jsondecode": stdlib.JSONDecodeFunc, "csvdecode": stdlib.CSVDecodeFunc,
		"upper": stdlib.UpperFunc, "lower": stdlib.LowerFunc, "title": stdlib.TitleFunc, "substr": stdlib.SubstrFunc,
		"format": stdlib.FormatFunc, "formatlist": stdlib.FormatListFunc, "join": stdlib.JoinFunc, "split": stdlib.SplitFunc,
		"replace": stdlib.ReplaceFunc, "regex": stdlib.RegexFunc, "chomp": stdlib.ChompFunc,
		"trim": stdlib.TrimFunc, "trimspace": stdlib.TrimSpaceFunc, "trimprefix": stdlib.TrimPrefixFunc, "trimsuffix": stdlib.TrimSuffixFunc,
		"coalesce": stdlib.CoalesceFunc, "compact": stdlib.CompactFunc, "concat": stdlib.ConcatFunc, "contains": stdlib.ContainsFunc,
		"distinct": stdlib.DistinctFunc, "flatten": stdlib.FlattenFunc, "keys": stdlib.KeysFunc, "values": stdlib.ValuesFunc,
		"length": stdlib.LengthFunc, "lookup": stdlib.LookupFunc, "merge": stdlib.MergeFunc, "range": stdlib.RangeFunc,
		"tostring": stdlib.MakeToFunc(cty.String), "tonumber": stdlib.MakeToFunc(cty.Number), "toset": stdlib.MakeToFunc(cty.Set(cty.DynamicPseudoType)),

		"env": function.New(&function.Spec{
			Params:   []function.Parameter{{Name: "name", Type: cty.String}},
			VarParam: &function.Parameter{Name: "default", Type: cty.String},
			Type:     function.StaticReturnType(cty.String),
			Impl:     env,
		}),
		"file": function.New(&function.Spec{
			Params: []function.Parameter{{Name: "path", Type: cty.String}},
			Type:   function.StaticReturnType(cty.String),
			Impl: func(arguments []cty.Value, _ cty.Type) (cty.Value, error) {
				return config.file(resolve(config.Dir, arguments[0].AsString()))
			},
		}),
	}
}

func env(arguments []cty.Value, _ cty.Type) (cty.Value, error) {
	name := arguments[0].AsString()
	switch value, set := os.LookupEnv(name); {
	case len(arguments) > 2:
		return cty.NilVal, errors.New("it takes a name, and at most one default")
	case set:
		return cty.StringVal(value), nil
	case len(arguments) == 2:
		return arguments[1], nil
	default:
		return cty.NilVal, fmt.Errorf("the environment variable %s is not set; set it, or give a default as the second argument", name)
	}
}

// file leaves out the final line breaks, which editors add to a secret unasked.
func (c *Config) file(name string) (cty.Value, error) {
	text, err := asText(c.read(name, maxTextFile))
	if err != nil {
		return cty.NilVal, err
	}
	if !utf8.Valid(text) {
		return cty.NilVal, fmt.Errorf("%s is not UTF-8 text", name)
	}
	return cty.StringVal(strings.TrimRight(string(text), "\r\n")), nil
}
