// Package tracing adds the router's hop to the traces that messages carry, and
// exports the spans with OTLP over HTTP. It never starts a trace of its own.
package tracing

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/router"
)

const (
	product        = "wasmrouter"
	parentProperty = "traceparent"
	// queuedSpans is how many spans wait for the collector. More are dropped.
	queuedSpans = 4096
	// longestText bounds what a span quotes from a message or a broker.
	longestText = 256
	// closeTimeout is how long a dead collector can delay a shutdown.
	closeTimeout = time.Second
)

// Tracer is a [router.Tracer].
type Tracer struct {
	provider *sdk.TracerProvider
	spans    trace.Tracer
	exporter *exporter
	closed   atomic.Bool
}

// New exports to a collector's URL, which gets /v1/traces if it has no path. It
// connects only when there is a span to send.
func New(endpoint string, headers map[string]string, version string, logger *slog.Logger) (*Tracer, error) {
	exporter, err := newExporter(endpoint, headers, logger)
	if err != nil {
		return nil, err
	}
	service, err := resource.New(context.Background(),
		resource.WithAttributes(attribute.String("service.name", product), attribute.String("service.version", version)), resource.WithFromEnv())
	if err != nil {
		return nil, err
	}
	provider := sdk.NewTracerProvider(sdk.WithResource(service), sdk.WithSampler(sdk.AlwaysSample()),
		sdk.WithBatcher(exporter, sdk.WithMaxQueueSize(queuedSpans), sdk.WithBatchTimeout(time.Second)))
	return &Tracer{provider: provider, spans: provider.Tracer(product), exporter: exporter}, nil
}

// Sending starts a span if the message belongs to a sampled trace, and makes it the parent in a copy of the message.
func (t *Tracer) Sending(route, destination string, entry *router.Entry) (*message.Message, func(bridge.Result)) {
	m := entry.Message
	// HTTP clients change the case of a header's name.
	at := slices.IndexFunc(m.Properties, func(p message.Property) bool {
		return len(p.Name) == len(parentProperty) && strings.EqualFold(p.Name, parentProperty) && p.Value.IsText()
	})
	if at < 0 || t.closed.Load() {
		return m, nil
	}
	parent := m.Properties[at].Value
	carrier := propagation.MapCarrier{parentProperty: parent.Raw()}
	ctx := propagation.TraceContext{}.Extract(context.Background(), carrier)
	if !trace.SpanContextFromContext(ctx).IsSampled() {
		return m, nil
	}

	ctx, span := t.spans.Start(ctx, "send "+destination,
		trace.WithSpanKind(trace.SpanKindProducer), trace.WithTimestamp(entry.TakenAt.Std()), trace.WithAttributes(describe(route, destination, m)...))
	propagation.TraceContext{}.Inject(ctx, carrier)
	m = m.Clone()
	m.Properties[at].Value, _ = message.ParseValue(parent.Type(), carrier[parentProperty]) // every type of text takes ASCII
	return m, func(result bridge.Result) {
		if result.Outcome != bridge.Accepted {
			reason := result.Outcome.String()
			span.SetAttributes(attribute.String("error.type", reason))
			if result.Reason != nil {
				reason = result.Reason.Error()
			}
			span.SetStatus(codes.Error, shortened(reason))
		}
		span.End()
	}
}

// describe follows OpenTelemetry's conventions for messaging spans.
func describe(route, destination string, m *message.Message) []attribute.KeyValue {
	attributes := []attribute.KeyValue{
		attribute.String("messaging.system", product),
		attribute.String("messaging.operation.name", "send"),
		attribute.String("messaging.operation.type", "send"),
		attribute.String("messaging.destination.name", destination),
		attribute.Int("messaging.message.body.size", len(m.Body)),
		attribute.String("messaging.wasmrouter.route", route),
	}
	if m.ID != "" {
		attributes = append(attributes, attribute.String("messaging.message.id", shortened(m.ID)))
	}
	if m.CorrelationID != "" {
		attributes = append(attributes, attribute.String("messaging.message.conversation_id", shortened(m.CorrelationID)))
	}
	return attributes
}

// shortened copies, so that a queued span does not keep a large message alive.
func shortened(text string) string { return strings.Clone(text[:min(len(text), longestText)]) }

// Close exports the spans that wait, if the collector is quick. Messages then pass untouched.
func (t *Tracer) Close() {
	t.closed.Store(true)
	giveUp := time.AfterFunc(closeTimeout, t.exporter.giveUp)
	defer giveUp.Stop()
	_ = t.provider.Shutdown(context.Background()) // the exporter logs its own failures
}
