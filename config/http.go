package config

import (
	"fmt"
	"net/url"
	"slices"

	"github.com/zclconf/go-cty/cty"
	"golang.org/x/net/http/httpguts"
)

// httpSettings reads what only a listener or only a webhook has.
func (b *block) httpSettings(broker *Broker) {
	isListener, isWebhook := broker.Protocol == HTTP && broker.Listen, broker.Protocol == HTTP && !broker.Listen
	broker.Token, broker.Headers = b.name("token"), b.headers("headers")
	broker.AcceptStatus, broker.RefuseStatus = b.statuses("accept_status"), b.statuses("refuse_status")
	if broker.URL == nil {
		return
	}
	if !isListener {
		b.refuse("token", `It is what an HTTP listener demands. A NATS token goes in password, and a webhook's in headers = { Authorization = "Bearer ..." }.`)
	} else {
		for _, name := range []string{"username", "password"} {
			b.refuse(name, "An HTTP listener demands a token, not a login.")
		}
		b.refuse("dir", "An HTTP listener keeps nothing itself. A store does.")
	}
	if !isWebhook {
		for _, name := range []string{"headers", "accept_status", "refuse_status"} {
			b.refuse(name, "Only a webhook has it: a broker whose url is http:// or https://.")
		}
	}
	if i := slices.IndexFunc(broker.AcceptStatus, func(status int) bool { return status/100 == 3 || slices.Contains(broker.RefuseStatus, status) }); i >= 0 {
		b.invalid("accept_status", fmt.Sprintf("%d is a redirect, which delivers nothing, or is in refuse_status too.", broker.AcceptStatus[i]))
	}
}

func (b *block) statuses(name string) (statuses []int) {
	const expected = "It must be a list of HTTP statuses, such as [200, 409]."
	value, ok := b.value(name, cty.List(cty.Number), expected)
	if !ok {
		return nil
	}
	for _, item := range value.AsValueSlice() {
		var status int64
		if !item.IsNull() && item.AsBigFloat().IsInt() {
			status, _ = item.AsBigFloat().Int64()
		}
		if status < 200 || status > 599 {
			b.invalid(name, expected)
			return nil
		}
		statuses = append(statuses, int(status))
	}
	return statuses
}

func (b *block) headers(name string) map[string]string {
	const expected = `It must be an object of HTTP headers, such as { "X-Key" = env("KEY") }, with no line break in a value.`
	value, ok := b.value(name, cty.Map(cty.String), expected)
	if !ok {
		return nil
	}
	headers := map[string]string{}
	for header, text := range value.AsValueMap() {
		if text.IsNull() || !httpguts.ValidHeaderFieldName(header) || !httpguts.ValidHeaderFieldValue(text.AsString()) {
			b.report(finding{b.body.Attributes[name].NameRange, "Invalid " + name + " in " + b.title, expected}, true)
			return nil
		}
		headers[header] = text.AsString()
	}
	return headers
}

func tracing(b *block) *Tracing {
	defer b.close()
	b.holdsSecrets = true
	b.oneOf("endpoint")
	tracing := &Tracing{Endpoint: b.name("endpoint"), Headers: b.headers("headers")}
	if parsed, err := url.Parse(tracing.Endpoint); tracing.Endpoint != "" && (err != nil || protocolOfScheme[parsed.Scheme] != HTTP || parsed.Host == "") {
		b.invalid("endpoint", `It must be the URL of a collector's OTLP/HTTP receiver, such as "http://127.0.0.1:4318".`)
	}
	tracing.Digest = b.digest()
	return tracing
}
