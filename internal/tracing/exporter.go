package tracing

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"time"

	sdk "go.opentelemetry.io/otel/sdk/trace"
	"golang.org/x/time/rate"
)

const (
	exportTimeout   = 10 * time.Second
	warningInterval = 5 * time.Minute
)

// exporter posts spans in OTLP's JSON encoding. OpenTelemetry's own links gRPC,
// which costs every router about 8 MB of binary and 4 MB of memory, traced or not.
//
// The SDK calls it from one goroutine. A batch that fails is dropped, since newer ones wait.
type exporter struct {
	url     string
	headers http.Header
	client  *http.Client
	logger  *slog.Logger

	// patience ends when the tracer has waited long enough to close.
	patience context.Context
	giveUp   context.CancelFunc

	warning rate.Sometimes
	dropped int
}

func newExporter(endpoint string, headers map[string]string, logger *slog.Logger) (*exporter, error) {
	target, err := url.Parse(endpoint)
	if err != nil || target.Host == "" || target.Scheme != "http" && target.Scheme != "https" {
		return nil, errors.New("the tracing endpoint must be a URL such as http://127.0.0.1:4318") // it may hold a password
	}
	if target.Path == "" || target.Path == "/" {
		target.Path = "/v1/traces"
	}
	e := &exporter{url: target.String(), headers: http.Header{}, logger: logger, warning: rate.Sometimes{Interval: warningInterval}}
	e.client = &http.Client{
		Timeout:   exportTimeout,
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment},
		// A redirect would take the headers, which are often keys, to another host.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	for name, value := range headers {
		e.headers.Set(name, value)
	}
	e.headers.Set("Content-Type", "application/json")
	e.patience, e.giveUp = context.WithCancel(context.Background())
	return e, nil
}

// ExportSpans returns no error, since the SDK would print each one.
func (e *exporter) ExportSpans(_ context.Context, spans []sdk.ReadOnlySpan) error {
	if err := e.post(spans); err != nil {
		e.dropped += len(spans)
		e.warning.Do(func() {
			e.logger.Warn("spans cannot be exported, and are dropped; messages are not affected", "reason", err, "dropped", e.dropped)
		})
	}
	return nil
}

func (e *exporter) post(spans []sdk.ReadOnlySpan) error {
	body, err := json.Marshal(requestOf(spans))
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(e.patience, http.MethodPost, e.url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header = e.headers.Clone()
	response, err := e.client.Do(request)
	if err != nil {
		return errors.Unwrap(err) // without the URL, which may hold a key
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, 64<<10) // only so that the connection can be used again
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("the collector answers %s", response.Status)
	}
	return nil
}

func (e *exporter) Shutdown(context.Context) error {
	e.giveUp()
	e.client.CloseIdleConnections()
	return nil
}
