package tracing

import (
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"google.golang.org/protobuf/encoding/protowire"
)

// message is a protocol buffer. The field numbers are those of OTLP 1.0's trace.proto and common.proto.
type message []byte

func (m message) bytes(field protowire.Number, b []byte) message {
	return protowire.AppendBytes(protowire.AppendTag(m, field, protowire.BytesType), b)
}

// text mends invalid UTF-8, for which a collector would refuse the whole request.
func (m message) text(field protowire.Number, s string) message {
	return m.bytes(field, []byte(strings.ToValidUTF8(s, "\uFFFD")))
}

func (m message) varint(field protowire.Number, n int64) message {
	return protowire.AppendVarint(protowire.AppendTag(m, field, protowire.VarintType), uint64(n))
}

func (m message) fixed64(field protowire.Number, n int64) message {
	return protowire.AppendFixed64(protowire.AppendTag(m, field, protowire.Fixed64Type), uint64(n))
}

func (m message) attributes(field protowire.Number, attributes []attribute.KeyValue) message {
	for _, a := range attributes {
		var value message
		if a.Value.Type() == attribute.INT64 {
			value = value.varint(3, a.Value.AsInt64())
		} else {
			value = value.text(1, a.Value.String())
		}
		m = m.bytes(field, message{}.text(1, string(a.Key)).bytes(2, value))
	}
	return m
}

// encode makes an ExportTraceServiceRequest of one tracer's spans, of which there is at least one.
func encode(spans []sdk.ReadOnlySpan) []byte {
	scope := message{}.bytes(1, message{}.text(1, spans[0].InstrumentationScope().Name))
	for _, span := range spans {
		scope = scope.bytes(2, encodeSpan(span))
	}
	resource := message{}.attributes(1, spans[0].Resource().Attributes())
	return message{}.bytes(1, message{}.bytes(1, resource).bytes(2, scope))
}

func encodeSpan(s sdk.ReadOnlySpan) message {
	const statusError = 2
	own := s.SpanContext()
	traceID, spanID, parentID := own.TraceID(), own.SpanID(), s.Parent().SpanID()
	m := message{}.bytes(1, traceID[:]).bytes(2, spanID[:]).text(3, own.TraceState().String()).bytes(4, parentID[:]).
		text(5, s.Name()).varint(6, int64(s.SpanKind())).
		fixed64(7, s.StartTime().UnixNano()).fixed64(8, s.EndTime().UnixNano()).
		attributes(9, s.Attributes())
	if status := s.Status(); status.Code == codes.Error {
		m = m.bytes(15, message{}.text(2, status.Description).varint(3, statusError))
	}
	return m
}
