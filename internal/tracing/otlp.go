package tracing

import (
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdk "go.opentelemetry.io/otel/sdk/trace"
)

// These are the parts of OTLP's ExportTraceServiceRequest that the router fills.
// In its JSON encoding IDs are hex, enums are numbers and 64-bit numbers are text.
type (
	exportRequest struct {
		ResourceSpans [1]struct {
			Resource struct {
				Attributes []keyValue `json:"attributes"`
			} `json:"resource"`
			ScopeSpans [1]struct {
				Scope struct {
					Name string `json:"name"`
				} `json:"scope"`
				Spans []span `json:"spans"`
			} `json:"scopeSpans"`
		} `json:"resourceSpans"`
	}
	span struct {
		TraceID      string     `json:"traceId"`
		SpanID       string     `json:"spanId"`
		ParentSpanID string     `json:"parentSpanId"`
		Name         string     `json:"name"`
		Kind         int        `json:"kind"`
		Start        int64      `json:"startTimeUnixNano,string"`
		End          int64      `json:"endTimeUnixNano,string"`
		Attributes   []keyValue `json:"attributes"`
		Status       spanStatus `json:"status,omitzero"`
	}
	spanStatus struct {
		Code    int    `json:"code"`
		Message string `json:"message"`
	}
	keyValue struct {
		Key   string `json:"key"`
		Value struct {
			String *string `json:"stringValue,omitempty"`
			Int    *int64  `json:"intValue,omitempty,string"`
		} `json:"value"`
	}
)

// statusError is OTLP's number for it, which is not the SDK's.
const statusError = 2

// requestOf takes the spans of one tracer, and at least one.
func requestOf(spans []sdk.ReadOnlySpan) (request exportRequest) {
	request.ResourceSpans[0].Resource.Attributes = keyValuesOf(spans[0].Resource().Attributes())
	scope := &request.ResourceSpans[0].ScopeSpans[0]
	scope.Scope.Name = spans[0].InstrumentationScope().Name
	for _, s := range spans {
		encoded := span{
			TraceID: s.SpanContext().TraceID().String(), SpanID: s.SpanContext().SpanID().String(), ParentSpanID: s.Parent().SpanID().String(),
			Name: s.Name(), Kind: int(s.SpanKind()), Start: s.StartTime().UnixNano(), End: s.EndTime().UnixNano(), Attributes: keyValuesOf(s.Attributes()),
		}
		if status := s.Status(); status.Code == codes.Error {
			encoded.Status = spanStatus{Code: statusError, Message: status.Description}
		}
		scope.Spans = append(scope.Spans, encoded)
	}
	return request
}

func keyValuesOf(attributes []attribute.KeyValue) []keyValue {
	encoded := make([]keyValue, len(attributes))
	for i, a := range attributes {
		encoded[i].Key = string(a.Key)
		if a.Value.Type() == attribute.INT64 {
			encoded[i].Value.Int = new(a.Value.AsInt64())
		} else {
			encoded[i].Value.String = new(a.Value.AsString())
		}
	}
	return encoded
}
