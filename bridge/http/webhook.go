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
	"strings"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

const (
	excerptBytes = 200
	// answerBytes is how much of an answer is read, to keep the connection.
	answerBytes = 64 << 10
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
	timeout := c.endpoint.SilenceLimit()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	silence := time.AfterFunc(timeout, cancel)
	defer silence.Stop()
	request, err := c.request(envelope, func() { silence.Reset(timeout) })
	if err != nil {
		return bridge.Result{Outcome: bridge.Refused, Reason: err}
	}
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

// upload tells of each step of a large body, whose time on a slow link is not the webhook's silence.
type upload struct {
	io.Reader
	progress func()
}

func (u upload) Read(buffer []byte) (int, error) {
	u.progress()
	return u.Reader.Read(buffer)
}

func (c *caller) request(envelope bridge.Envelope, progress func()) (*http.Request, error) {
	body := envelope.Message.Body
	request := &http.Request{
		Method: http.MethodPost, URL: c.target, Header: make(http.Header, 8+len(envelope.Message.Properties)), ContentLength: int64(len(body)),
	}
	request.Header.Set("User-Agent", routerAgent)
	if len(body) > 0 {
		// With GetBody, net/http can start over when an idle connection turns out to be closed.
		request.GetBody = func() (io.ReadCloser, error) {
			if len(body) > stride {
				return io.NopCloser(upload{bytes.NewReader(body), progress}), nil
			}
			return io.NopCloser(bytes.NewReader(body)), nil // which net/http writes together with the head
		}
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
