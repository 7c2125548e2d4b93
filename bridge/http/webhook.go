package http

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

const (
	excerptBytes = 200
	// answerBytes is how much of an answer is read, to keep the connection.
	answerBytes = 64 << 10
	// slowestUpload, in bytes a second, lengthens the timeout of a large body.
	slowestUpload = 1 << 20
)

// WebhookOptions say what to add to each request, and how to read the answers.
type WebhookOptions struct {
	// Headers win over a message's properties. Their values are kept out of errors.
	Headers map[string]string
	// AcceptStatus count as delivered besides 2xx, and RefuseStatus as refused for good.
	AcceptStatus, RefuseStatus []int
}

// Webhook returns a broker whose sinks POST each message to the endpoint's URL,
// or to the address's path under it. It does not connect.
func Webhook(endpoint bridge.Endpoint, options WebhookOptions) bridge.Broker {
	return &webhook{endpoint, options}
}

type webhook struct {
	endpoint bridge.Endpoint
	options  WebhookOptions
}

func (*webhook) OpenSource(context.Context, bridge.SourceSpec) (bridge.Source, error) {
	return nil, errors.New("an HTTP URL can only be sent to; to take messages over HTTP, give the broker listen instead of url")
}

func (h *webhook) OpenSink(ctx context.Context, spec bridge.SinkSpec, reporter bridge.Reporter) (bridge.Sink, error) {
	if !spec.Sender.IsZero() {
		return nil, fmt.Errorf("a webhook's answer may be lost, so %w", bridge.ErrCannotSettle)
	}
	for name, value := range h.options.Headers {
		if !isToken(name) || !carriesValue(strings.TrimSpace(value)) {
			return nil, fmt.Errorf("the header %q has a name or a value that HTTP cannot carry", name)
		}
	}
	target, err := h.target(spec.Address)
	if err != nil {
		return nil, err
	}
	// A host that is down must show as such before any message is taken for it.
	probe, err := h.dial(ctx, "", "")
	if err != nil {
		return nil, err
	}
	_ = probe.Close() // nothing was sent
	transport := &http.Transport{
		DialContext: h.dial, DialTLSContext: h.dial, DisableCompression: true,
		MaxIdleConnsPerHost: webhookWorkers, IdleConnTimeout: transferTimeout / 2, MaxResponseHeaderBytes: maxHeaderBytes,
	}
	return newWebhookSink(&caller{h, target, transport, spec.MayRepeat}, spec, reporter), nil
}

// unreachable is a failure before anything was sent.
type unreachable struct{ error }

func (h *webhook) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	c, err := h.endpoint.Dial(ctx, defaultPort(h.endpoint.URL), h.endpoint.URL.Scheme == "https")
	if err != nil {
		return nil, unreachable{err}
	}
	return c, nil
}

// target keeps a name, which may come from a message, from leading anywhere but under the URL.
func (h *webhook) target(address message.Address) (*url.URL, error) {
	target := *h.endpoint.URL
	if address.Name == "" {
		return &target, nil
	}
	path := "/" + strings.TrimPrefix(address.Name, "/")
	if address.Kind != message.Raw {
		path = pathOf(address)
	}
	if address.IsTemporary() || slices.ContainsFunc(strings.Split(path, "/"), func(segment string) bool { return segment == "." || segment == ".." }) {
		return nil, fmt.Errorf("%q %w under a webhook's URL", address, bridge.ErrBadAddress)
	}
	target.RawPath = strings.TrimSuffix(target.EscapedPath(), "/") + (&url.URL{Path: path}).EscapedPath()
	target.Path = strings.TrimSuffix(target.Path, "/") + path
	return &target, nil
}

// caller makes the requests of one sink. Having no http.Client, it follows no
// redirect, and its errors do not quote the URL.
type caller struct {
	*webhook
	target    *url.URL
	transport *http.Transport
	mayRepeat bool
}

func (c *caller) call(ctx context.Context, envelope bridge.Envelope) bridge.Result {
	request, err := c.request(envelope)
	if err != nil {
		return bridge.Result{Outcome: bridge.Refused, Reason: err}
	}
	timeout := c.endpoint.SilenceLimit() + time.Duration(request.ContentLength/slowestUpload)*time.Second
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	response, err := c.transport.RoundTrip(request.WithContext(ctx))
	switch _, unsent := errors.AsType[unreachable](err); {
	case unsent:
		return bridge.Result{Outcome: bridge.TryLater, Reason: err}
	case err != nil && ctx.Err() != nil:
		return bridge.Result{Reason: fmt.Errorf("the webhook has not answered in %v", timeout)}
	case err != nil:
		return bridge.Result{Reason: fmt.Errorf("the webhook did not answer: %s", c.redact(err.Error()))}
	}
	defer response.Body.Close()
	result := c.judge(response.StatusCode)
	if result.Outcome == bridge.Accepted {
		_, _ = io.CopyN(io.Discard, response.Body, answerBytes) // the status has said it all
		return result
	}
	answer, _ := io.ReadAll(io.LimitReader(response.Body, answerBytes)) // as much as there is
	result.RetryAfter = retryAfter(response.Header.Get("Retry-After"))
	status := strings.TrimSpace(fmt.Sprint(response.StatusCode, " ", http.StatusText(response.StatusCode)))
	if isRedirect(response.StatusCode) {
		result.Reason = fmt.Errorf("the webhook answered %s, and redirects are not followed; correct the url", status)
	} else {
		result.Reason = fmt.Errorf("the webhook answered %s: %q", status, excerpt(strings.NewReader(c.redact(string(answer)))))
	}
	return result
}

func (c *caller) request(envelope bridge.Envelope) (*http.Request, error) {
	body := envelope.Message.Body
	request := &http.Request{
		Method: http.MethodPost, URL: c.target, Header: make(http.Header, 8+len(envelope.Message.Properties)), ContentLength: int64(len(body)),
	}
	request.Header.Set("User-Agent", routerAgent)
	if len(body) > 0 {
		// With GetBody, net/http can start over when an idle connection turns out to be closed.
		request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
		request.Body, _ = request.GetBody() // never fails
	}
	if err := encodeHeaders(request.Header, envelope.Message); err != nil {
		return nil, err
	}
	if !envelope.Key.IsZero() {
		request.Header.Set(idempotencyHeader, envelope.Key.ID())
	}
	if c.endpoint.Username != "" || c.endpoint.Password != "" {
		request.SetBasicAuth(c.endpoint.Username, string(c.endpoint.Password))
	}
	for name, value := range c.options.Headers {
		overrideHeader(request.Header, name, strings.TrimSpace(value))
	}
	request.Host = request.Header.Get("Host")
	if !c.mayRepeat {
		forbidReplay(request.Header)
	}
	return request, nil
}

// forbidReplay keeps net/http from sending a request again by itself when a used connection
// ends with no answer. It does that if it finds one of these headers, in just this spelling.
func forbidReplay(header http.Header) {
	for _, name := range []string{idempotencyHeader, "X-Idempotency-Key"} {
		if values, has := header[name]; has {
			delete(header, name)
			header[strings.ToLower(name)] = append(header[strings.ToLower(name)], values...)
		}
	}
}

func isRedirect(status int) bool { return status/100 == 3 }

// waitStatus are the 4xx that say nothing against the message: they would meet any other too.
var waitStatus = []int{401, 402, 403, 404, 405, 407, 408, 410, 421, 423, 425, 426, 429}

func (c *caller) judge(status int) bridge.Result {
	switch {
	case slices.Contains(c.options.RefuseStatus, status):
		return bridge.Result{Outcome: bridge.Refused}
	case status/100 == 2, slices.Contains(c.options.AcceptStatus, status) && !isRedirect(status):
		return bridge.Result{Outcome: bridge.Accepted}
	case status/100 == 4 && !slices.Contains(waitStatus, status):
		return bridge.Result{Outcome: bridge.Refused}
	default:
		return bridge.Result{Outcome: bridge.TryLater, Suspect: status == http.StatusInternalServerError}
	}
}

func retryAfter(text string) time.Duration {
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(text); err == nil {
		return max(time.Until(at), 0)
	}
	return 0
}

// redact hides the secrets of a request in an answer that quotes them.
func (c *caller) redact(text string) string {
	// Anything shorter would hide ordinary words, and is no secret.
	const shortest = 4
	address := c.endpoint.URL
	login := &http.Request{Header: http.Header{}}
	login.SetBasicAuth(c.endpoint.Username, string(c.endpoint.Password))
	secrets := []string{strings.TrimPrefix(login.Header.Get("Authorization"), "Basic "), address.Path, address.EscapedPath()}
	for _, value := range c.options.Headers {
		secrets = append(secrets, strings.Fields(value)...)
	}
	for _, values := range address.Query() {
		secrets = append(secrets, values...)
	}
	secrets = append(secrets, strings.FieldsFunc(address.RawQuery, func(r rune) bool { return r == '&' || r == '=' })...)
	secrets = slices.DeleteFunc(secrets, func(secret string) bool { return len(secret) < shortest })
	if c.endpoint.Password != "" {
		secrets = append(secrets, string(c.endpoint.Password))
	}
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	for _, secret := range secrets {
		text = strings.ReplaceAll(text, secret, bridge.Secret(secret).String())
	}
	return text
}

func excerpt(text io.Reader) string {
	start, _ := io.ReadAll(io.LimitReader(text, excerptBytes)) // as much as there is
	return strings.TrimSpace(strings.ToValidUTF8(string(start), ""))
}
