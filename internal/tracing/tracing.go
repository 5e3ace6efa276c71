// Package tracing adds the broker's spans to the traces that messages carry: one
// until a message is stored, and one for each delivery until it is settled. It
// watches commands and replies from outside the actors, so a server that does not
// trace runs none of it. A span never holds a body or an application property.
package tracing

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/amqp/codec"
)

const (
	// flushTime is all that a collector can add to a shutdown.
	flushTime = time.Second

	maxText       = 256 // of an id in a span
	maxTraceState = 512 // what W3C asks to be passed on
)

// Tracer makes spans and exports them.
type Tracer struct {
	provider *sdk.TracerProvider
	spans    trace.Tracer
	exporter *exporter
	clock    clockx.Clock // the broker's

	mu       sync.Mutex
	held     map[broker.LockToken]*delivery
	sessions map[broker.LockToken]time.Time // renewed until then
	sweeper  clockx.Timer                   // nil while nothing is held
	closed   bool
}

// New returns a tracer that posts to an OTLP/HTTP URL, as the OTEL_* variables
// say. It connects only when it has spans. Locks run out by clock.
func New(url string, clock clockx.Clock, log *slog.Logger) (*Tracer, error) {
	exporter, err := newExporter(url, log)
	if err != nil {
		return nil, err
	}
	about, err := resource.New(context.Background(), resource.WithAttributes(attribute.String("service.name", "peeklock")), resource.WithFromEnv())
	if err != nil {
		return nil, errors.New("OTEL_RESOURCE_ATTRIBUTES cannot be read: write it as NAME=VALUE,NAME=VALUE")
	}
	provider := sdk.NewTracerProvider(sdk.WithResource(about), sdk.WithBatcher(exporter))
	return &Tracer{
		provider: provider, spans: provider.Tracer("peeklock"), exporter: exporter, clock: clock,
		held: map[broker.LockToken]*delivery{}, sessions: map[broker.LockToken]time.Time{},
	}, nil
}

// Close ends the spans of unsettled deliveries, and exports what it can in a second.
// A nil tracer has nothing to close.
func (t *Tracer) Close() {
	if t == nil {
		return
	}
	t.mu.Lock()
	t.closed = true
	if t.sweeper != nil {
		t.sweeper.Stop()
	}
	for token := range t.held {
		t.lose(token, broker.ErrClosed)
	}
	t.mu.Unlock()

	defer clockx.Real().At(clockx.Real().Now().Add(flushTime), t.exporter.giveUp).Stop()
	_ = t.provider.Shutdown(context.Background()) // the exporter logs its own failures
}

// An operation is a kind of span, in the words of the messaging conventions.
type operation struct {
	name, kind string
	spanKind   trace.SpanKind
}

var (
	enqueue = operation{"enqueue", "send", trace.SpanKindProducer}
	deliver = operation{"deliver", "process", trace.SpanKindConsumer}
)

// start returns nil unless the message is part of a sampled trace.
func (t *Tracer) start(op operation, path string, message *codec.Sections) trace.Span {
	parent := parentOf(message.ApplicationProperties)
	if !trace.SpanContextFromContext(parent).IsSampled() {
		return nil
	}
	name, subscription, isSubscription := strings.Cut(path, "/Subscriptions/")
	attributes := []attribute.KeyValue{
		attribute.String("messaging.system", "servicebus"),
		attribute.String("messaging.operation.name", op.name),
		attribute.String("messaging.operation.type", op.kind),
		attribute.String("messaging.destination.name", name),
	}
	if isSubscription {
		attributes = append(attributes, attribute.String("messaging.destination.subscription.name", subscription))
	}
	fields := message.PropertyFields()
	attributes = appendText(attributes, "messaging.message.id", fields[codec.PropMessageID])
	attributes = appendText(attributes, "messaging.message.conversation_id", fields[codec.PropCorrelationID])
	_, span := t.spans.Start(parent, op.name+" "+path, trace.WithSpanKind(op.spanKind), trace.WithAttributes(attributes...))
	if !span.IsRecording() {
		return nil
	}
	return span
}

func appendText(attributes []attribute.KeyValue, name string, field []byte) []attribute.KeyValue {
	if r := codec.NewReader(field); r.Type() == codec.TypeString {
		return append(attributes, attribute.String(name, fmt.Sprintf("%.*s", maxText, r.Bytes())))
	}
	return attributes
}

// parentOf reads a message's trace context. Azure's SDKs write a W3C traceparent
// as Diagnostic-Id, and some under its own name too.
func parentOf(applicationProperties []byte) context.Context {
	var parent, diagnosticID, state string
	r := codec.SectionReader(applicationProperties)
	for entries := r.Map(); entries.More(); {
		name, value := entries.Bytes(), codec.NewReader(entries.Raw())
		switch string(name) {
		case "traceparent":
			parent = contextText(value)
		case "Diagnostic-Id":
			diagnosticID = contextText(value)
		case "tracestate":
			state = contextText(value)
		}
	}
	for _, id := range [...]string{parent, diagnosticID} {
		if id == "" {
			continue
		}
		ctx := propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{"traceparent": id, "tracestate": state})
		if trace.SpanContextFromContext(ctx).IsValid() {
			return ctx
		}
	}
	return context.Background()
}

// contextText takes binary too, which Python writes when it sends a received message again.
func contextText(value codec.Reader) string {
	if text := value.Bytes(); len(text) <= maxTraceState {
		return string(text)
	}
	return ""
}

var knownErrors = []error{
	broker.ErrOutcomeUnknown, broker.ErrMessageLockLost, broker.ErrSessionLockLost, broker.ErrMessageSizeExceeded, broker.ErrQuotaExceeded,
	broker.ErrEntityNotFound, broker.ErrEntityDisabled, broker.ErrNotAllowed, broker.ErrInvalidArgument, broker.ErrServerBusy,
	broker.ErrUnavailable, broker.ErrClosed,
}

// end gives only the kind of an error, since its text may quote the message.
func end(span trace.Span, err error) {
	if err != nil {
		kind := "_OTHER"
		for _, known := range knownErrors {
			if errors.Is(err, known) {
				kind = known.Error()
				break
			}
		}
		span.SetAttributes(attribute.String("error.type", kind))
		span.SetStatus(codes.Error, kind)
	}
	span.End()
}
