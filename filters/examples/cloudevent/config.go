package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/wasmrouter/wasmrouter/filters/examples/internal/body"
	"github.com/wasmrouter/wasmrouter/wasm/sdk"
)

type config struct {
	Source          string `json:"source"`
	Type            string `json:"type"`
	Subject         string `json:"subject"`
	DataSchema      string `json:"dataschema"`
	DataContentType string `json:"datacontenttype"`
	RequireID       bool   `json:"require_id"`
	// Extensions have fixed values. Properties names the property that each takes its value from.
	Extensions map[string]json.RawMessage `json:"extensions"`
	Properties map[string]string          `json:"properties"`
}

const (
	lowerAndDigits = "abcdefghijklmnopqrstuvwxyz0123456789"
	uriCharacters  = lowerAndDigits + "ABCDEFGHIJKLMNOPQRSTUVWXYZ-._~:/?#[]@!$&'()*+,;=%"
)

var reserved = []string{"specversion", "id", "source", "type", "subject", "time", "dataschema", "datacontenttype", "data"}

func start(c config) (sdk.Filter, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	w := wrapper{config: c, fromValues: slices.Sorted(maps.Keys(c.Properties))}
	w.opening = appendMember([]byte(`{"specversion":"1.0"`), "source", c.Source)
	if c.Subject != "" {
		w.opening = appendMember(w.opening, "subject", c.Subject)
	}
	if c.DataSchema != "" {
		w.opening = appendMember(w.opening, "dataschema", c.DataSchema)
	}
	fixed := slices.Sorted(maps.Keys(c.Extensions))
	for _, name := range fixed {
		if !isAttributeValue(sdk.JSON(c.Extensions[name])) {
			return nil, fmt.Errorf("the extension %q must be a boolean, a 32-bit integer or a string with no control characters", name)
		}
		w.opening = append(appendKey(w.opening, name), c.Extensions[name]...)
	}
	return w.wrap, checkNames(append(fixed, w.fromValues...))
}

func (c config) check() error {
	switch {
	case c.Source == "":
		return errors.New(`config needs a "source", such as "/shop/orders"`)
	case !isURI(c.Source, false):
		return fmt.Errorf(`"source" must be a URI reference, such as "/shop/orders", not %q`, c.Source)
	case c.DataSchema != "" && !isURI(c.DataSchema, true):
		return fmt.Errorf(`"dataschema" must be an absolute URI with no fragment, not %q`, c.DataSchema)
	case !isString(c.Type):
		return notString("type")
	case !isString(c.Subject):
		return notString("subject")
	case slices.Contains(slices.Collect(maps.Values(c.Properties)), ""):
		return errors.New(`each of "properties" must name a property`)
	}
	_, _, err := parseContentType(c.DataContentType)
	return err
}

func checkNames(names []string) error {
	for i, name := range names {
		switch {
		case name == "" || len(name) > 20 || strings.Trim(name, lowerAndDigits) != "":
			return fmt.Errorf("the extension %q must be named by 1 to 20 lower-case letters and digits", name)
		case slices.Contains(reserved, name):
			return fmt.Errorf("%q is a name of CloudEvents itself, and cannot be an extension", name)
		case slices.Contains(names[:i], name):
			return fmt.Errorf(`%q is in both "extensions" and "properties"`, name)
		}
	}
	return nil
}

// isURI is stricter than net/url, which lets through what RFC 3986 says to escape.
func isURI(text string, absolute bool) bool {
	parsed, err := url.Parse(text)
	_, escapeErr := url.PathUnescape(text)
	if err != nil || escapeErr != nil || strings.Trim(text, uriCharacters) != "" || strings.Count(text, "#") > 1 {
		return false
	}
	if strings.Count(text, "[")+strings.Count(text, "]") != 2*strings.Count(parsed.Host, "[") { // only around an IPv6 address
		return false
	}
	return !absolute || parsed.IsAbs() && !strings.Contains(text, "#")
}

func isAttributeValue(value sdk.JSON) bool {
	if number, whole := value.Int(); whole {
		return isInteger(number)
	}
	text, err := body.Text(value)
	return value == "true" || value == "false" || value.IsString() && err == nil && isString(text)
}
