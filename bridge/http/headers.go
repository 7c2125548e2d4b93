package http

import (
	"bytes"
	"errors"
	"maps"
	"net/http"
	"strings"
	"unicode"

	"github.com/wasmrouter/wasmrouter/internal/wire"
	"github.com/wasmrouter/wasmrouter/message"
)

const (
	idempotencyHeader = "Idempotency-Key"
	// routerAgent is how a router's requests name their sender.
	routerAgent = "wasmrouter"
)

// controlNames belong to HTTP, or carry credentials. They are never read as
// properties, and a property of such a name rides in router_meta.
var controlNames = setOf(`accept accept-charset accept-encoding accept-language accept-ranges alt-svc api-key
	authentication-info authorization cache-control cdn-loop clear-site-data connection content-digest content-disposition
	content-length content-location content-md5 content-range content-security-policy cookie cookie2 date early-data expect
	forwarded host http2-settings idempotency-key if-match if-modified-since if-none-match if-range if-unmodified-since
	keep-alive max-forwards origin postman-token pragma range referer retry-after set-cookie strict-transport-security te
	trailer transfer-encoding true-client-ip upgrade user-agent via www-authenticate x-amz-security-token x-api-key
	x-auth-token x-client-ip x-content-type-options x-csrf-token x-frame-options x-http-method x-http-method-override
	x-method-override x-original-url x-real-ip x-rewrite-url router-receipt`)

var controlPrefixes = []string{"access-control-", "proxy-", "sec-", "x-accel-", "x-auth-request-", "x-envoy-", "x-forwarded-", "l5d-"}

func setOf(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

// spellings has the names that mean something to the router, by their lower case.
var spellings = func() map[string]string {
	names := map[string]string{}
	for _, name := range append(wire.JMSNames[:], message.UnitOfOrderProperty, wire.MetaHeader, "traceparent", "tracestate") {
		names[strings.ToLower(name)] = name
	}
	return names
}()

// protocol has no repeats, since a client or proxy may join them into one value.
var protocol = &wire.Protocol{Names: wire.JMSNames, IsControl: isControl, CarriesName: carriesName, CarriesValue: carriesValue}

// lowerRoom holds a usual name in lower case, on the stack.
type lowerRoom [64]byte

// lower is for looking a name up, several times for each property of each message.
func (room *lowerRoom) lower(name string) []byte {
	lower := append(room[:0], name...)
	for i, c := range lower {
		if c >= 'A' && c <= 'Z' {
			lower[i] += 'a' - 'A'
		}
	}
	return lower
}

func isControl(name string) bool {
	lower := new(lowerRoom).lower(name)
	for _, prefix := range controlPrefixes {
		if len(lower) >= len(prefix) && string(lower[:len(prefix)]) == prefix {
			return true
		}
	}
	// Servers in the style of CGI read an underscore as a hyphen.
	for i, c := range lower {
		if c == '_' {
			lower[i] = '-'
		}
	}
	return controlNames[string(lower)]
}

var tokenBytes = func() (allowed [256]bool) {
	for c := '!'; c <= '~'; c++ {
		allowed[c] = !strings.ContainsRune(`"(),/:;<=>?@[\]{}`, c)
	}
	return allowed
}()

func isToken(name string) bool {
	for i := range len(name) {
		if !tokenBytes[name[i]] {
			return false
		}
	}
	return name != ""
}

// carriesName also rules out a name that a reader would take for another.
func carriesName(name string) bool {
	known, isKnown := spellings[string(new(lowerRoom).lower(name))]
	return isToken(name) && (!isKnown || known == name)
}

func carriesValue(value string) bool {
	return strings.TrimSpace(value) == value && !strings.ContainsFunc(value, unicode.IsControl)
}

// encodeHeaders adds the message's headers, with their names as they are spelt.
func encodeHeaders(header http.Header, m *message.Message) error {
	list, err := protocol.Encode(make([]wire.Header, 0, 16+len(m.Properties)), m, message.Unstated)
	for _, field := range list {
		header[field.Name] = append(header[field.Name], field.Value)
	}
	return err
}

// overrideHeader sets a header in place of any that differs only in case.
func overrideHeader(header http.Header, name, value string) {
	maps.DeleteFunc(header, func(other string, _ []string) bool { return strings.EqualFold(name, other) })
	header.Set(name, value)
}

var errPipelined = errors.New("the request was sent before the last one was answered; turn HTTP pipelining off")

// decodeMessage makes a message of a request.
func decodeMessage(r *http.Request, body []byte) (*message.Message, error) {
	requestLine, rest, _ := bytes.Cut(bytes.TrimLeft(connectionOf(r).head, "\r\n"), []byte("\n"))
	if !bytes.Contains(requestLine, []byte(" "+r.RequestURI+" "+r.Proto)) {
		return nil, errPipelined
	}
	fromRouter := r.UserAgent() == routerAgent
	list, unread := make([]wire.Header, 0, len(r.Header)), maps.Clone(r.Header)
	for line := range bytes.Lines(rest) {
		spelt, _, isHeader := bytes.Cut(line, []byte(":"))
		if len(bytes.TrimRight(line, "\r\n")) == 0 {
			break
		}
		name := string(spelt)
		if key := http.CanonicalHeaderKey(name); isHeader && len(unread[key]) > 0 {
			list = append(list, wire.Header{Name: propertyName(name, fromRouter), Value: unread[key][0]})
			unread[key] = unread[key][1:]
		}
	}
	for name, values := range unread {
		if len(values) > 0 && !isControl(name) {
			return nil, errPipelined
		}
	}
	m := &message.Message{Body: body}
	protocol.Decode(m, list)
	if m.ContentType == "application/x-www-form-urlencoded" && assumesForms(r.UserAgent()) {
		m.ContentType = ""
	}
	if !fromRouter && strings.EqualFold(m.ContentEncoding, "identity") {
		m.ContentEncoding = ""
	}
	return m, nil
}

// propertyName keeps a header's spelling, unless that is the Title-Case which
// many clients force on every name.
func propertyName(name string, exact bool) string {
	lower := new(lowerRoom).lower(name)
	if known, isKnown := spellings[string(lower)]; isKnown {
		return known
	}
	if !exact && (isTitleCase(name) || bytes.HasPrefix(lower, []byte("ce-"))) {
		return string(lower)
	}
	return name
}

func isTitleCase(name string) bool {
	for i := 1; i < len(name); i++ {
		if unicode.IsUpper(rune(name[i])) && unicode.IsLetter(rune(name[i-1])) {
			return false
		}
	}
	return unicode.IsUpper(rune(name[0]))
}

// assumesForms reports whether a client calls a body a form when it is told no type.
func assumesForms(agent string) bool {
	name, _, _ := strings.Cut(agent, "/")
	return name == "curl" || name == "Wget" || name == "Python-urllib"
}
