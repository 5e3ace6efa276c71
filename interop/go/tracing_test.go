package interop

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	sb "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	commonpb "go.opentelemetry.io/proto/slim/otlp/common/v1"
	tracepb "go.opentelemetry.io/proto/slim/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/server"
)

const (
	senderTrace, senderSpan = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"

	sampled    = "00-" + senderTrace + "-" + senderSpan + "-01"
	notSampled = "00-" + senderTrace + "-" + senderSpan + "-00"
)

// collector decodes OTLP with OpenTelemetry's own generated types.
type collector struct {
	url string

	mu       sync.Mutex
	raw      []byte
	request  *http.Request
	resource map[string]string
	spans    []*tracepb.Span
}

func newCollector(t *testing.T) *collector {
	c := new(collector)
	s := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if err := c.take(r); err != nil {
			t.Errorf("the collector: %v", err)
		}
	}))
	t.Cleanup(s.Close)
	c.url = s.URL
	return c
}

func (c *collector) take(r *http.Request) (err error) {
	body := io.Reader(r.Body)
	if r.Header.Get("Content-Encoding") == "gzip" {
		if body, err = gzip.NewReader(body); err != nil {
			return err
		}
	}
	raw, err := io.ReadAll(body)
	if err != nil {
		return err
	}
	var data tracepb.TracesData // the same on the wire as an export request
	err = proto.Unmarshal(raw, &data)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.raw, c.request = append(c.raw, raw...), r
	for _, r := range data.ResourceSpans {
		c.resource = attributesOf(r.Resource.Attributes)
		for _, scope := range r.ScopeSpans {
			c.spans = append(c.spans, scope.Spans...)
		}
	}
	return err
}

func attributesOf(list []*commonpb.KeyValue) map[string]string {
	m := map[string]string{}
	for _, a := range list {
		if m[a.Key] = a.Value.GetStringValue(); m[a.Key] == "" {
			m[a.Key] = fmt.Sprint(a.Value.GetIntValue())
		}
	}
	return m
}

// want expects these to be all the spans, each a child of the sender's. Stop the server first.
func (c *collector) want(t *testing.T, want ...string) {
	t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	var got []string
	for _, s := range c.spans {
		equal(t, "the parent", fmt.Sprintf("%x %x", s.TraceId, s.ParentSpanId), senderTrace+" "+senderSpan)
		if len(s.SpanId) != 8 || s.StartTimeUnixNano == 0 || s.EndTimeUnixNano < s.StartTimeUnixNano {
			t.Errorf("a span has no id or no times: %v", s)
		}
		a := attributesOf(s.Attributes)
		equal(t, "failed", s.Status.GetCode() == tracepb.Status_STATUS_CODE_ERROR, a["error.type"] != "")
		got = append(got, strings.TrimSpace(fmt.Sprint(s.Name, " ", a["messaging.message.id"], " ", a["messaging.servicebus.disposition_status"], a["error.type"])))
	}
	slices.Sort(got)
	slices.Sort(want)
	equal(t, "spans", got, want)
	if bytes.Contains(c.raw, []byte("body of")) || bytes.Contains(c.raw, []byte("private")) {
		t.Error("a span holds a message's content")
	}
}

func traced(id, property, context string) *sb.Message {
	m := message(id)
	m.ApplicationProperties = map[string]any{property: context, "tracestate": "vendor=1", "note": "private"}
	return m
}

func startTraced(t *testing.T, url string) (srv *server.Server, stop func()) {
	srv, err := server.Start(patient(t), server.Config{
		Listen: []string{"127.0.0.1:0"}, Memory: true, Queues: []server.Queue{{Name: orders}},
		TracesURL: url + "/v1/traces", Logger: slog.New(slog.NewTextHandler(t.Output(), nil)),
	})
	check(t, err)
	stop = func() { check(t, srv.Close(context.Background())) }
	t.Cleanup(stop)
	return srv, stop
}

func TestSpansContinueTheSendersTrace(t *testing.T) {
	t.Parallel()
	c := newCollector(t)
	srv, stop := startTraced(t, c.url)
	a := connect(t, srv.ConnectionString(), orders)
	check(t, sendBatch(a.ctx, a.sender, traced("w3c", "traceparent", sampled), traced("azure", "Diagnostic-Id", sampled),
		traced("unsampled", "traceparent", notSampled), traced("garbled", "traceparent", "00-nonsense"), message("plain")))
	a.sendMessage(traced("held", "traceparent", sampled))
	a.schedule(day, traced("later", "traceparent", sampled))

	r := a.receiver()
	got := a.receive(r, "w3c", "azure", "unsampled", "garbled", "plain", "held")
	equal(t, "the context that the receiver gets", got[0].ApplicationProperties["traceparent"], any(sampled))
	check(t, r.AbandonMessage(a.ctx, got[0], nil))
	check(t, r.DeferMessage(a.ctx, a.next(r, "w3c", 2), nil))
	check(t, r.CompleteMessage(a.ctx, a.fetch(r, got[0]), nil)) // through $management
	check(t, r.DeadLetterMessage(a.ctx, got[1], &sb.DeadLetterOptions{Reason: new("private")}))
	a.receive(a.receiverWith(sb.ReceiverOptions{SubQueue: sb.SubQueueDeadLetter, ReceiveMode: sb.ReceiveModeReceiveAndDelete}), "azure")
	stop()

	c.want(t, "enqueue orders w3c", "enqueue orders azure", "enqueue orders held", "enqueue orders later",
		"deliver orders w3c abandon", "deliver orders w3c defer", "deliver orders w3c complete", "deliver orders azure dead_letter",
		"deliver orders/$DeadLetterQueue azure", "deliver orders held the namespace is closed")
	equal(t, "the service", c.resource["service.name"], "peeklock")
}

func TestSpansFollowTheMessagingConventions(t *testing.T) {
	t.Parallel()
	c := newCollector(t)
	srv, stop := startTraced(t, c.url)
	a := connect(t, srv.ConnectionString(), "events")
	topic, err := srv.Namespace().CreateTopic(a.ctx, "events", broker.TopicConfig{})
	check(t, err)
	_, err = topic.CreateSubscription(a.ctx, "audit", broker.SubscriptionConfig{})
	check(t, err)
	m := traced("one", "traceparent", sampled)
	m.CorrelationID = new("order 7")
	a.sendMessage(m)
	r, err := a.client.NewReceiverForSubscription("events", "audit", nil)
	check(t, err)
	got := a.next(r, "one", 1)
	check(t, r.CompleteMessage(a.ctx, got, nil))
	stop()

	c.want(t, "enqueue events one", "deliver events/Subscriptions/audit one complete")
	enqueue, deliver := c.spans[0], c.spans[1]
	equal(t, "kinds", fmt.Sprint(enqueue.Kind, deliver.Kind), "SPAN_KIND_PRODUCER SPAN_KIND_CONSUMER")
	equal(t, "trace state", deliver.TraceState, "vendor=1")
	equal(t, "attributes", attributesOf(deliver.Attributes), map[string]string{
		"messaging.system": "servicebus", "messaging.operation.name": "deliver", "messaging.operation.type": "process",
		"messaging.destination.name": "events", "messaging.destination.subscription.name": "audit",
		"messaging.message.id": "one", "messaging.message.conversation_id": "order 7", "peeklock.sequence_number": "1",
		"messaging.servicebus.message.delivery_count": "1", "messaging.servicebus.disposition_status": "complete",
		"messaging.servicebus.message.enqueued_time": fmt.Sprint(got.EnqueuedTime.Unix()),
	})
}

func TestACollectorThatHangsHoldsUpNothing(t *testing.T) {
	// With this timeout and this queue, whatever waited for the collector would outlast the test's patience.
	t.Setenv("OTEL_EXPORTER_OTLP_TIMEOUT", fmt.Sprint(time.Hour.Milliseconds()))
	t.Setenv("OTEL_BSP_MAX_QUEUE_SIZE", "4")
	t.Setenv("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "1")
	called, done := make(chan struct{}), patient(t).Done()
	tell := sync.OnceFunc(func() { close(called) })
	hanging := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // or it would not notice the hanging up
		tell()
		select {
		case <-r.Context().Done():
		case <-done:
			t.Error("the server waited for the collector")
		}
	}))
	defer hanging.Close()
	srv, stop := startTraced(t, hanging.URL)
	a := connect(t, srv.ConnectionString(), orders)
	r := a.receiver()
	for range 20 {
		a.sendMessage(traced("one", "traceparent", sampled))
		<-called
		check(t, r.CompleteMessage(a.ctx, a.next(r, "one", 1), nil))
	}
	stop()
}

func TestTheEnvironmentSwitchesTracingOn(t *testing.T) {
	t.Parallel()
	c := newCollector(t)
	cmd := command(t, "serve", "--memory", "--listen", "127.0.0.1:0", "--queue", orders, "--log-format", "json")
	cmd.Env = append(slices.DeleteFunc(cmd.Env, func(v string) bool { return strings.HasPrefix(v, "OTEL_") }),
		"OTEL_EXPORTER_OTLP_ENDPOINT="+c.url, "OTEL_EXPORTER_OTLP_HEADERS=api-key=a%20b", "OTEL_EXPORTER_OTLP_COMPRESSION=gzip", "OTEL_SERVICE_NAME=bus")
	p := launch(t, cmd)
	p.wantReady()
	p.connect(orders).sendMessage(traced("one", "traceparent", sampled))
	p.stop(syscall.SIGTERM)

	c.want(t, "enqueue orders one")
	h := c.request.Header
	equal(t, "the request", []string{c.request.URL.Path, h.Get("Content-Type"), h.Get("Content-Encoding"), h.Get("Api-Key"), c.resource["service.name"]},
		[]string{"/v1/traces", "application/x-protobuf", "gzip", "a b", "bus"})
	wantText(t, p.stderr.String(), `"msg":"the server stopped"`)
}
