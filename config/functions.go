package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"
)

// functions are those that an expression may call.
func (d *decoder) functions() map[string]function.Function {
	return map[string]function.Function{
		"jsonencode": stdlib.JSONEncodeFunc, "jsondecode": d.prepaid(stdlib.JSONDecodeFunc, jsonCost), "csvdecode": d.prepaid(stdlib.CSVDecodeFunc, csvCost),
		"upper": stdlib.UpperFunc, "lower": stdlib.LowerFunc, "title": stdlib.TitleFunc, "substr": stdlib.SubstrFunc,
		"format": d.prepaid(stdlib.FormatFunc, formatCost), "formatlist": d.prepaid(stdlib.FormatListFunc, formatCost),
		"join": d.prepaid(stdlib.JoinFunc, joinCost), "split": d.prepaid(stdlib.SplitFunc, splitCost),
		"replace": d.prepaid(stdlib.ReplaceFunc, replaceCost), "regex": d.prepaid(stdlib.RegexFunc, regexCost), "chomp": stdlib.ChompFunc,
		"trim": stdlib.TrimFunc, "trimspace": stdlib.TrimSpaceFunc, "trimprefix": stdlib.TrimPrefixFunc, "trimsuffix": stdlib.TrimSuffixFunc,
		"coalesce": stdlib.CoalesceFunc, "compact": stdlib.CompactFunc, "concat": stdlib.ConcatFunc, "contains": stdlib.ContainsFunc,
		"distinct": distinct, "flatten": stdlib.FlattenFunc, "keys": stdlib.KeysFunc, "values": stdlib.ValuesFunc,
		"length": stdlib.LengthFunc, "lookup": stdlib.LookupFunc, "merge": stdlib.MergeFunc, "range": d.prepaid(stdlib.RangeFunc, argumentsCost),
		"tostring": stdlib.MakeToFunc(cty.String), "tonumber": stdlib.MakeToFunc(cty.Number), "toset": stdlib.MakeToFunc(cty.Set(cty.DynamicPseudoType)),

		"env": function.New(&function.Spec{
			Params:   []function.Parameter{{Name: "name", Type: cty.String}},
			VarParam: &function.Parameter{Name: "default", Type: cty.String},
			Type:     function.StaticReturnType(cty.String),
			Impl:     d.env,
		}),
		"file": function.New(&function.Spec{
			Params: []function.Parameter{{Name: "path", Type: cty.String}},
			Type:   function.StaticReturnType(cty.String),
			Impl:   d.file,
		}),
	}
}

func (d *decoder) env(arguments []cty.Value, _ cty.Type) (cty.Value, error) {
	name := arguments[0].AsString()
	switch value, set := LookupEnv(name); {
	case len(arguments) > 2:
		return cty.NilVal, errors.New("it takes a name, and at most one default")
	case set:
		return d.spellings.value(value), nil
	case len(arguments) == 2:
		return arguments[1], nil
	default:
		return cty.NilVal, fmt.Errorf("the environment variable %s is not set; set it, or give a default as the second argument", name)
	}
}

// file leaves out the final line breaks, which editors add to a secret unasked.
func (d *decoder) file(arguments []cty.Value, _ cty.Type) (cty.Value, error) {
	name := d.path(arguments[0].AsString())
	text, err := asText(d.config.read(name, maxTextFile))
	if err != nil {
		return cty.NilVal, err
	}
	if !utf8.Valid(text) || slices.Contains(text, 0) {
		return cty.NilVal, fmt.Errorf("%s is not UTF-8 text", name)
	}
	return d.spellings.value(strings.TrimRight(string(text), "\n")), nil
}
