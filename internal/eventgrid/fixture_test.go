package eventgrid_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/eventgrid"
	"github.com/peeklock/peeklock/internal/outbound"
	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/storagetest"
	"github.com/peeklock/peeklock/internal/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// world is the service in a synctest bubble, where time is exact. Its network is
// pipes to one web server, and its topic is "orders".
type world struct {
	*testing.T
	*eventgrid.Service
	ctx   context.Context
	store *storagetest.Faulty
	ns    *actors.Namespace
	web   pipes
	began time.Time
	dev   bool // from the next start on

	mu        sync.Mutex
	calls     []call
	status    func(call) int   // of a delivery; nil means 200
	handshake http.HandlerFunc // nil consents
	dialled   []string
}

type call struct {
	*http.Request
	body string
	at   time.Duration
}

type pipes chan net.Conn

func (p pipes) Addr() net.Addr { return &net.TCPAddr{} }
func (p pipes) Close() error   { close(p); return nil }

func (p pipes) Accept() (net.Conn, error) {
	if conn, ok := <-p; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func inWorld(t *testing.T, settings wire.GridTopicSettings, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, ctx: t.Context(), store: storagetest.NewFaulty(storage.NewMemory()), web: make(pipes), began: now()}
		server := &http.Server{Handler: http.HandlerFunc(w.serve), ReadHeaderTimeout: time.Hour}
		go func() { _ = server.Serve(w.web) }()
		defer server.Close()
		w.open()
		defer w.close()
		must(w.PutTopic(w.ctx, "orders", settings))
		test(w)
	})
}

func withTopic(t *testing.T, test func(*world)) { inWorld(t, wire.GridTopicSettings{}, test) }

func (w *world) open() {
	w.ns = must(actors.Open(w.ctx, actors.Options{Store: storage.NewHandle(w.store), Logger: slog.New(slog.DiscardHandler)}))
	w.openService()
}

func (w *world) openService() {
	log := slog.New(slog.DiscardHandler)
	w.Service = must(eventgrid.Open(eventgrid.Options{
		Namespace: w.ns, BaseURL: "http://localhost:5300", Logger: log, Outbound: outbound.Options{Dev: w.dev, Resolve: resolve, Dial: w.dial},
	}))
}

func (w *world) close() {
	w.Close()
	check(w.ns.Close(context.Background()))
}

func (w *world) restart() {
	w.close()
	w.open()
	synctest.Wait()
}

func resolve(_ context.Context, host string) ([]netip.Addr, error) {
	if addr, ok := map[string]string{"localhost": "127.0.0.1", "metadata.test": "169.254.169.254"}[host]; ok {
		return []netip.Addr{netip.MustParseAddr(addr)}, nil
	}
	return nil, errors.New("no such host")
}

func (w *world) dial(_ context.Context, to netip.AddrPort) (net.Conn, error) {
	w.mu.Lock()
	w.dialled = append(w.dialled, to.String())
	w.mu.Unlock()
	if to.Port() != 80 {
		return nil, errors.New("connection refused")
	}
	near, far := net.Pipe()
	w.web <- far
	return near, nil
}

// silence is the status of a webhook that never answers.
const silence = -1

func (w *world) serve(rw http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	c := call{r, string(body), now().Sub(w.began)}
	r.Body = io.NopCloser(strings.NewReader(c.body))
	w.mu.Lock()
	status, handshake, delivery := w.status, w.handshake, r.Header.Get("aeg-event-type") == "Notification"
	if delivery {
		w.calls = append(w.calls, c)
	}
	w.mu.Unlock()
	switch {
	case !delivery && handshake != nil:
		handshake(rw, r)
	case r.Method == http.MethodOptions:
		rw.Header().Set("WebHook-Allowed-Origin", r.Header.Get("WebHook-Request-Origin"))
	case !delivery:
		fmt.Fprintf(rw, `{"ValidationResponse": %q}`, validationOf(r).ValidationCode)
	case status != nil:
		if code := status(c); code == silence {
			<-r.Context().Done()
		} else {
			rw.Header().Set("Location", "/elsewhere")
			rw.WriteHeader(code)
		}
	}
}

type validation struct{ ValidationCode, ValidationURL string }

func validationOf(r *http.Request) validation {
	var events []struct{ Data validation }
	check(json.NewDecoder(r.Body).Decode(&events))
	return events[0].Data
}

func (w *world) answer(status int) { w.answerWith(func(call) int { return status }) }

func (w *world) answerWith(status func(call) int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.status = status
}

func (w *world) shakeWith(handshake http.HandlerFunc) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.handshake = handshake
}

// taken returns the deliveries since the last time.
func (w *world) taken() (calls []call) {
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	calls, w.calls = w.calls, nil
	return calls
}

// wantCalls compares each delivery's event ids and time.
func (w *world) wantCalls(want string) {
	w.Helper()
	var got []string
	for _, c := range w.taken() {
		var events []struct{ ID string }
		check(json.Unmarshal([]byte(c.body), &events))
		var ids []string
		for _, e := range events {
			ids = append(ids, e.ID)
		}
		got = append(got, fmt.Sprintf("%s@%v", strings.Join(ids, "+"), c.at))
	}
	w.want(strings.Join(got, " "), want)
}

func (w *world) orders() *eventgrid.Topic { return must(w.Topic("orders")) }

func (w *world) sub() *eventgrid.Subscription { return must(w.orders().Subscription("sub")) }

// hook is the properties of a webhook. Both parts are further members, each with its comma.
func hook(endpoint, more string) string {
	return `{"destination": {"endpointType": "WebHook", "properties": {"endpointUrl": "http://localhost/hook?code=secret"` + endpoint + `}}` + more + `}`
}

func entity(kind, name, more string) string {
	return fmt.Sprintf(`{"destination": {"endpointType": %q, "properties": {"resourceId": %q%s}}}`, kind, name, more)
}

func (w *world) subscribe(properties string) {
	must(w.orders().Subscribe(w.ctx, "sub", []byte(properties)))
}

func (w *world) publish(ids ...string) {
	w.publishAll(ids)
	synctest.Wait()
}

func (w *world) publishAll(ids []string) {
	form, header := `{"id": %q, "subject": %[1]q, "eventType": "Paid", "eventTime": "2030-01-02T03:04:05Z", "data": {"shop": %.1[1]q}}`, http.Header{}
	if w.orders().Settings().InputSchema != "EventGridSchema" {
		form = `{"id": %q, "specversion": "1.0", "source": "/o", "type": "Paid"}`
		header.Set("Content-Type", "application/cloudevents-batch+json")
	}
	events := make([]string, len(ids))
	for i, id := range ids {
		events[i] = fmt.Sprintf(form, id)
	}
	check(w.orders().Publish(w.ctx, must(w.orders().Input().Parse(header, []byte("["+strings.Join(events, ",")+"]")))))
}

func (w *world) dead() []wire.GridEvent { return must(w.sub().Browse(w.ctx, true, 0, 250)).Events }

// wantDead compares each dead letter's id, reason and attempts.
func (w *world) wantDead(want string) {
	w.Helper()
	var got []string
	for _, e := range w.dead() {
		got = append(got, fmt.Sprint(e.ID, " ", e.Reason, " ", e.Deliveries))
	}
	w.want(strings.Join(got, ", "), want)
}

func (w *world) figures() wire.GridSubscription { return must(w.sub().Describe(w.ctx)) }

func (w *world) want(got, want any) {
	w.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		w.Errorf("got  %v\nwant %v", got, want)
	}
}

func (w *world) wantWords(got any, want ...string) {
	w.Helper()
	for _, words := range want {
		if text := fmt.Sprintf("%s", got); !strings.Contains(text, words) {
			w.Errorf("%s\nlacks %s", text, words)
		}
	}
}

func now() time.Time { return clockx.Real().Now() }

func pass(d time.Duration) {
	check(clockx.SleepUntil(context.Background(), clockx.Real(), now().Add(d)))
	synctest.Wait()
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func errorOf[T any](_ T, err error) error { return err }
