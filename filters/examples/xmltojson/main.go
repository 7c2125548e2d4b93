// Xmltojson is a filter that turns an XML body into JSON.
//
//	config = { arrays = ["order/item"], strip_namespaces = true }
//
//	<a>x</a>                  {"a":"x"}
//	<a n="1">x</a>            {"a":{"@n":"1","#text":"x"}}
//	<a><b>1</b><c/><b/></a>   {"a":{"b":["1",""],"c":""}}
//	<a>x <b>y</b> z</a>       {"a":{"#content":["x ",{"b":"y"}," z"]}}
//
// Values stay strings. An element at one of the paths in "arrays" is in an
// array even when it is alone.
package main

import (
	"fmt"

	"github.com/wasmrouter/wasmrouter/filters/examples/internal/xmlread"
	"github.com/wasmrouter/wasmrouter/wasm/sdk"
)

type config struct {
	Arrays          []string `json:"arrays"`
	StripNamespaces bool     `json:"strip_namespaces"`
	Encoding        string   `json:"encoding"`
}

func init() { sdk.RegisterWithConfig(start) }
func main() {}

func start(c config) (sdk.Filter, error) {
	var arrays []xmlread.Path
	for _, text := range c.Arrays {
		path, err := xmlread.ParsePath(text)
		if err != nil {
			return nil, err
		}
		if path.NamesAttribute() {
			return nil, fmt.Errorf("path %q: an attribute cannot be an array", text)
		}
		arrays = append(arrays, path)
	}
	return func(m *sdk.Message) error {
		document := newTree(m.Body(), arrays, c.StripNamespaces)
		if err := xmlread.Read(m, c.Encoding, document); err != nil {
			return err
		}
		m.SetBody(document.appendJSON(make([]byte, 0, m.BodySize())))
		m.SetContentType("application/json")
		return nil
	}, xmlread.CheckEncoding(c.Encoding)
}
