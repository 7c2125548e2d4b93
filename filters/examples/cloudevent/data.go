package main

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"fmt"
	"mime"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/wasmrouter/wasmrouter/filters/examples/internal/body"
	"github.com/wasmrouter/wasmrouter/wasm/sdk"
)

func parseContentType(text string) (mediaType string, parameters map[string]string, err error) {
	if text == "" {
		return "", nil, nil
	}
	mediaType, parameters, err = mime.ParseMediaType(text)
	if err != nil || !strings.Contains(mediaType, "/") || !isString(text) {
		return "", nil, fmt.Errorf(`the content type %.60q is not a media type: set "datacontenttype" to one such as "text/plain"`, text)
	}
	return mediaType, parameters, nil
}

func hasFormat(mediaType, format string) bool {
	return strings.HasSuffix(mediaType, "/"+format) || strings.HasSuffix(mediaType, "+"+format)
}

// appendData appends datacontenttype, and the body as data or data_base64.
func appendData(event []byte, m *sdk.Message, contentType string) ([]byte, error) {
	mediaType, parameters, err := parseContentType(contentType)
	if err != nil {
		return nil, err
	}
	content, kind, saysJSON := m.Body(), m.Kind(), hasFormat(mediaType, "json")
	if kind == sdk.KindNone || len(content) == 0 && saysJSON {
		return event, nil
	}
	charset := strings.ToLower(parameters["charset"])
	saysUTF8 := charset == "" || charset == "utf-8" || charset == "us-ascii"
	isUTF8 := utf8.Valid(content) && (saysUTF8 || kind == sdk.KindText || !slices.ContainsFunc(content, notPlainASCII))

	if isUTF8 && (saysJSON || mediaType == "" && opensJSON(content)) {
		if value, err := body.JSON(m, ""); err == nil {
			event = appendMember(event, "datacontenttype", cmp.Or(contentType, "application/json"))
			return append(appendKey(event, "data"), value...), nil
		}
	}
	if saysJSON {
		return nil, fmt.Errorf("the content type is %s, but the body is not valid JSON in UTF-8", mediaType)
	}

	saysText := mediaType == "" || strings.HasPrefix(mediaType, "text/") || hasFormat(mediaType, "xml")
	if isUTF8 && (kind == sdk.KindText || kind == sdk.KindUnstated && saysText && !slices.ContainsFunc(content, isBinary)) {
		// JMS text is Unicode, whatever encoding its label or its XML declaration still names.
		if !saysUTF8 || kind == sdk.KindText && hasFormat(mediaType, "xml") && bytes.HasPrefix(content, []byte("<?xml")) {
			parameters["charset"] = "utf-8"
			contentType = mime.FormatMediaType(mediaType, parameters)
		}
		event = appendMember(event, "datacontenttype", cmp.Or(contentType, "text/plain; charset=utf-8"))
		return appendMember(event, "data", string(content)), nil
	}
	event = appendMember(event, "datacontenttype", cmp.Or(contentType, "application/octet-stream"))
	return append(base64.StdEncoding.AppendEncode(append(appendKey(event, "data_base64"), '"'), content), '"'), nil
}

// opensJSON is true of objects and arrays only: with no content type, 42 may as well be text.
func opensJSON(content []byte) bool {
	content = bytes.TrimLeft(content, body.ByteOrderMark+" \t\r\n")
	return len(content) > 0 && (content[0] == '{' || content[0] == '[')
}

func isBinary(c byte) bool { return c < ' ' && c != '\t' && c != '\n' && c != '\r' }

func notPlainASCII(c byte) bool { return c >= utf8.RuneSelf || isBinary(c) }
