package tracing

import (
	"bytes"
	"context"
	"encoding/pem"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.uber.org/goleak"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/amqp/codec"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/payload"
)

func TestMain(m *testing.M) {
	for _, v := range os.Environ() { // a developer's own could name a real collector
		if name, _, _ := strings.Cut(v, "="); strings.HasPrefix(name, "OTEL_") {
			os.Unsetenv(name)
		}
	}
	goleak.VerifyTestMain(m)
}

const sampled = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fixture is a traced queue in a synctest bubble, whose spans go to no socket.
type fixture struct {
	t     *testing.T
	port  command.Port
	ended *tracetest.SpanRecorder
	seen  int
}

func setUp(t *testing.T, sessions bool) *fixture {
	n, err := actors.Open(t.Context(), actors.Options{})
	check(t, err)
	q, err := n.CreateQueue(t.Context(), "q", broker.QueueConfig{LockDuration: time.Minute, RequiresSession: sessions})
	check(t, err)
	tracer, err := New("http://127.0.0.1:0", n.Clock(), slog.New(slog.DiscardHandler))
	check(t, err)
	tracer.exporter.giveUp()
	f := &fixture{t: t, port: tracer.Watch(actors.PortOf(q), q.Name()), ended: tracetest.NewSpanRecorder()}
	tracer.provider.RegisterSpanProcessor(f.ended)
	t.Cleanup(func() {
		check(t, n.Close(context.Background()))
		tracer.Close()
		f.wait(time.Second) // for Proto.Actor's timers
	})
	return f
}

func (f *fixture) wait(d time.Duration) {
	check(f.t, clockx.SleepUntil(context.Background(), clockx.Real(), clockx.Real().Now().Add(d)))
}

func (f *fixture) do(cmd command.Command) *command.Reply {
	replies := make(chan *command.Reply, 1)
	_, err := f.port.Submit(f.t.Context(), cmd, func(r *command.Reply) { replies <- r })
	check(f.t, err)
	return <-replies
}

func (f *fixture) envelope(id, session string) payload.Envelope {
	var fields codec.Properties
	if fields[codec.PropMessageID] = codec.AppendString(nil, id); session != "" {
		fields[codec.PropGroupID] = codec.AppendString(nil, session)
	}
	data, err := payload.AppendProperties(fields.Append(nil), map[string]any{"a": 1, "Diagnostic-Id": []byte(sampled), "traceparent": 7})
	check(f.t, err)
	e, err := payload.Parse(data)
	check(f.t, err)
	return e
}

// want expects the spans that have ended since it was last called.
func (f *fixture) want(want ...string) {
	f.t.Helper()
	var got []string
	for _, span := range f.ended.Ended()[f.seen:] {
		text := span.Name()
		for _, a := range span.Attributes() {
			if a.Key == "messaging.message.id" || a.Key == "messaging.servicebus.disposition_status" || a.Key == "error.type" {
				text += ", " + a.Value.String()
			}
		}
		got, f.seen = append(got, text), f.seen+1
	}
	if !slices.Equal(got, want) {
		f.t.Fatalf("spans %q, want %q", got, want)
	}
}

func TestEachSendOfABatchHasItsOwnOutcome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t, true)
		send := command.Send{Envelopes: []payload.Envelope{f.envelope("a", "s"), f.envelope("b", "s"), f.envelope("no session", "")}}
		f.do(&command.SendEach{Send: send, Counts: []int{2, 1}})
		f.want("enqueue q, a", "enqueue q, b", "enqueue q, no session, invalid argument")
	})
}

func TestADeliveryLastsAsLongAsItsLock(t *testing.T) {
	for _, session := range []string{"", "cart"} {
		synctest.Test(t, func(t *testing.T) {
			f := setUp(t, session != "")
			f.do(&command.Send{Envelopes: []payload.Envelope{f.envelope("a", session)}})
			var who broker.Receiver
			if session != "" {
				who.Session = f.do(&command.AcceptNextSession{}).Session.Token
			}
			token := f.do(&command.Receive{Receiver: who, Max: 1}).Deliveries[0].LockToken
			f.wait(50 * time.Second)
			if session != "" {
				check(t, f.do(&command.RenewSessionLock{Token: who.Session}).Err)
			} else {
				check(t, f.do(&command.RenewLock{Tokens: []broker.LockToken{token}}).Err)
			}
			f.wait(50 * time.Second)
			f.want("enqueue q, a")
			f.wait(12 * time.Second)
			f.want("deliver q, a, message lock lost")
		})
	}
}

func TestATransactionIsTracedAtItsCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setUp(t, false)
		f.do(&command.Send{Envelopes: []payload.Envelope{f.envelope("a", "")}})
		token := f.do(&command.Receive{Max: 1}).Deliveries[0].LockToken
		complete := []command.PlacedSettlement{{Place: f.port.Place(), Settlement: command.Settlement{Token: token, Settlement: broker.Settlement{Outcome: broker.Complete}}}}
		check(t, f.do(&command.Transact{Settlements: complete, DryRun: true}).Err)
		f.want("enqueue q, a")
		check(t, f.do(&command.Transact{Settlements: complete, Sends: []command.Send{{Envelopes: []payload.Envelope{f.envelope("b", "")}}}}).Err)
		f.want("deliver q, a, complete", "enqueue q, b")
	})
}

func TestURLFromEnvironment(t *testing.T) {
	for settings, want := range map[string]string{
		"":                                      "",
		prefix + "ENDPOINT=http://c:4318/otlp/": "http://c:4318/otlp/v1/traces",
		prefix + "ENDPOINT=http://c/v1/traces?k=1":                             "http://c/v1/traces?k=1",
		prefix + "ENDPOINT=http://c " + prefix + "TRACES_ENDPOINT=http://d/in": "http://d/in",
		prefix + "ENDPOINT=http://c OTEL_SDK_DISABLED=TRUE":                    "",
		prefix + "ENDPOINT=http://c OTEL_TRACES_EXPORTER=none":                 "",
	} {
		t.Run(settings, func(t *testing.T) {
			for setting := range strings.FieldsSeq(settings) {
				name, value, _ := strings.Cut(setting, "=")
				t.Setenv(name, value)
			}
			if got := URLFromEnvironment(); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestBadSettingsAreRefusedByName(t *testing.T) {
	for name, value := range map[string]string{
		"PROTOCOL": "grpc", "TRACES_TIMEOUT": "5s", "COMPRESSION": "zstd", "HEADERS": "a=b,Bearer secret",
		"CERTIFICATE": filepath.Join(t.TempDir(), "none"), "CLIENT_KEY": filepath.Join(t.TempDir(), "none"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(prefix+name, value)
			if got := fmt.Sprint(Check("http://localhost:4318")); !strings.Contains(got, prefix+name) || strings.Contains(got, "secret") {
				t.Errorf("got %s", got)
			}
		})
	}
	for _, url := range []string{"localhost:4318", "grpc://secret@host", "http://", "http://secret:port"} {
		if got := fmt.Sprint(Check(url)); !strings.Contains(got, "not an HTTP URL") || strings.Contains(got, "secret") {
			t.Errorf("%s: got %s", url, got)
		}
	}
}

func TestARefusingCollectorIsLoggedOnceAndNotFollowed(t *testing.T) {
	collector := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/in" {
			t.Errorf("a redirect to %s was followed", r.URL.Path)
		}
		http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
	}))
	defer collector.Close()
	authority := filepath.Join(t.TempDir(), "ca.pem")
	check(t, os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: collector.Certificate().Raw}), 0o600))
	t.Setenv(prefix+"CERTIFICATE", authority)
	var log bytes.Buffer
	e, err := newExporter(collector.URL+"/in?key=secret", slog.New(slog.NewTextHandler(&log, nil)))
	check(t, err)
	for range 2 {
		check(t, e.ExportSpans(t.Context(), tracetest.SpanStubs{{Name: "one"}}.Snapshots()))
	}
	check(t, e.Shutdown(t.Context()))
	if got := log.String(); strings.Count(got, "status 307") != 1 || strings.Contains(got, "secret") {
		t.Errorf("the log is %s", got)
	}
}
