package rest

import (
	"context"
	"encoding/json"
	"encoding/xml"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/manage"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var root = auth.Key{Name: "root", Secret: "root's secret", Rights: auth.Manage}

// world is a front over the queue "q", in a synctest bubble.
type world struct {
	*testing.T
	manager *manage.Manager
	clock   *clockx.Shiftable
	front   http.Handler
	q       *actors.Queue
}

func inWorld(t *testing.T, test func(w *world)) {
	synctest.Test(t, func(t *testing.T) {
		w, log := &world{T: t, clock: clockx.NewShiftable(clockx.Real())}, slog.New(slog.DiscardHandler)
		ns, err := actors.Open(t.Context(), actors.Options{Clock: w.clock, Logger: log})
		w.equal(err, nil)
		t.Cleanup(func() {
			w.equal(ns.Close(context.Background()), nil)
			_ = clockx.SleepUntil(context.Background(), clockx.Real(), now().Add(time.Second)) // Proto.Actor's log throttle
		})
		w.manager = manage.New(ns)
		w.front = New(Options{Manager: w.manager, Keys: auth.New(auth.Options{Keys: []auth.Key{root}, EntityKeys: w.manager.KeysFor}), Logger: log})
		w.q = w.create(manage.Queue, "q", broker.QueueConfig{})
		test(w)
	})
}

func now() time.Time { return clockx.Real().Now() }

func (w *world) equal(got, want any) {
	w.Helper()
	if !reflect.DeepEqual(got, want) {
		w.Fatalf("got  %#v\nwant %#v", got, want)
	}
}

func (w *world) create(kind manage.Kind, path string, config broker.QueueConfig) *actors.Queue {
	e, err := w.manager.Create(w.Context(), kind, path, manage.Spec{QueueConfig: config})
	w.equal(err, nil)
	return e.Handle
}

func (w *world) put(m broker.Message) {
	_, err := w.q.Send(w.Context(), m)
	w.equal(err, nil)
}

func (w *world) take() *broker.ReceivedMessage {
	w.Helper()
	m, err := w.q.TryReceive(w.Context())
	w.equal(err, nil)
	return m
}

func (w *world) wantEmpty() {
	w.Helper()
	_, err := w.q.TryReceive(w.Context())
	w.equal(errors.Is(err, broker.ErrNoMessage), true)
}

// request takes a line such as "POST /q/messages", and headers as "Name: value".
func request(line, body string, headers ...string) *http.Request {
	method, target, _ := strings.Cut(line, " ")
	r := httptest.NewRequest(method, target, strings.NewReader(body))
	r.Header.Set("Authorization", auth.Sign(root, "host", now().Add(time.Hour)))
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Set(name, value)
	}
	return r
}

func (w *world) serve(r *http.Request) *httptest.ResponseRecorder {
	answer := httptest.NewRecorder()
	w.front.ServeHTTP(answer, r)
	return answer
}

func (w *world) do(status int, line, body string, headers ...string) *httptest.ResponseRecorder {
	w.Helper()
	answer := w.serve(request(line, body, headers...))
	if answer.Code != status {
		w.Fatalf("%s: got %d %s, want %d", line, answer.Code, answer.Body, status)
	}
	return answer
}

// start makes a request, and returns once it waits.
func (w *world) start(r *http.Request) <-chan *httptest.ResponseRecorder {
	done := make(chan *httptest.ResponseRecorder, 1)
	go func() { done <- w.serve(r) }()
	synctest.Wait()
	return done
}

func (w *world) object(answer *httptest.ResponseRecorder, header string) (object map[string]any) {
	w.Helper()
	w.equal(json.Unmarshal([]byte(answer.Header()[header][0]), &object), nil)
	return object
}

func TestLockRenewUnlockComplete(t *testing.T) {
	inWorld(t, func(w *world) {
		w.clock.Advance(72 * time.Hour) // clients are told their own time
		w.do(201, "POST /Q/Messages", "hello", "Content-Type: text/plain", `BrokerProperties: {"MessageId":"a/b","Label":"é","TimeToLive":600.5,"State":"Active"}`)
		got := w.do(201, "POST https://host:1/q/messages/head", "")
		p := w.object(got, brokerHeader)
		token := p["LockToken"].(string)
		w.equal(p, map[string]any{
			"DeliveryCount": 1.0, "SequenceNumber": 1.0, "EnqueuedSequenceNumber": 0.0, "MessageId": "a/b", "Label": "é", "State": "Active", "TimeToLive": 600.5,
			"EnqueuedTimeUtc": "Sat, 01 Jan 2000 00:00:00 GMT", "LockedUntilUtc": "Sat, 01 Jan 2000 00:01:00 GMT", "LockToken": token,
		})
		location := got.Header().Get("Location")
		w.equal([]string{got.Body.String(), got.Header().Get("Content-Type"), location}, []string{"hello", "text/plain", "https://host:1/q/messages/1/" + token})

		for range 2 {
			w.clock.Advance(50 * time.Second)
			w.equal(w.object(w.do(200, "POST "+location, ""), brokerHeader)["LockedUntilUtc"], "Sat, 01 Jan 2000 00:01:00 GMT")
		}
		w.do(200, "PUT "+location, "")
		for _, method := range []string{"PUT ", "POST ", "DELETE "} {
			w.do(404, method+location, "")
		}
		p = w.object(w.do(201, "POST /q/messages/head", ""), brokerHeader)
		w.equal(p["DeliveryCount"], 2.0)
		w.do(200, "DELETE /q/messages/a%2Fb/"+strings.ToUpper(p["LockToken"].(string)), "")
		w.clock.Advance(2 * time.Minute)
		w.do(204, "DELETE /q/messages/head?timeout=0", "")
	})
}

func TestTopicsDeadLettersAndSessions(t *testing.T) {
	inWorld(t, func(w *world) {
		w.create(manage.Topic, "a/messages", broker.QueueConfig{})
		w.create(manage.Subscription, "a/messages/Subscriptions/s", broker.QueueConfig{MaxDeliveryCount: 1})
		w.do(201, "POST /a/messages/messages", "x")
		w.do(200, "PUT "+w.do(201, "POST /a/messages/subscriptions/s/messages/head", "").Header().Get("Location"), "")
		dead := w.do(201, "POST /a/messages/subscriptions/s/%24DeadLetterQueue/messages/head", "")
		w.equal(map[string][]string(dead.Header())["DeadLetterReason"], []string{`"MaxDeliveryCountExceeded"`})
		w.do(200, "DELETE "+dead.Header().Get("Location"), "")
		w.do(204, "DELETE /q/$Transfer/$DeadLetterQueue/messages/head?timeout=0", "")

		w.do(400, "POST /a/messages/messages/head", "")
		w.do(400, "POST /a/messages/subscriptions/s/messages", "x")
		w.do(400, "POST /q/$DeadLetterQueue/messages", "x")
		w.do(410, "POST /a/messages/$DeadLetterQueue/messages/head", "")
		w.do(410, "POST /q/$management/messages", "x")

		w.q = w.create(manage.Queue, "s", broker.QueueConfig{RequiresSession: true})
		w.do(400, "POST /s/messages", "x")
		w.do(201, "POST /s/messages", "x", `BrokerProperties: {"SessionId":"A"}`)
		w.do(400, "DELETE /s/messages/head", "")
		w.equal(w.take().SessionID, broker.SessionID("A"))
	})
}

func TestSchedule(t *testing.T) {
	inWorld(t, func(w *world) {
		w.clock.Advance(72 * time.Hour)
		for _, at := range []string{"Sat, 01 Jan 2000 00:10:00 GMT", "2000-01-01T01:10:00+01:00", "2000-01-01T00:10:00", "1/1/2000 12:10:00 AM"} {
			w.do(201, "POST /q/messages", "x", `BrokerProperties: {"ScheduledEnqueueTimeUtc":"`+at+`"}`)
			w.clock.Advance(10*time.Minute - time.Second)
			w.wantEmpty()
			w.clock.Advance(time.Second)
			w.equal(w.object(w.do(200, "DELETE /q/messages/head", ""), brokerHeader)["TimeToLive"], noExpiry)
		}
	})
}

func TestLongPoll(t *testing.T) {
	inWorld(t, func(w *world) {
		start := now()
		w.do(204, "POST /q/messages/head?timeout=7", "")
		w.do(204, "DELETE /q/messages/head", "")
		w.do(401, "DELETE /q/messages/head", "", "Authorization: "+auth.Sign(root, "host/q/messages", now().Add(3*time.Second)))
		w.equal(now().Sub(start), 70*time.Second)

		waiting := w.start(request("DELETE /q/messages/head", ""))
		w.put(broker.Message{Body: []byte("x")})
		w.equal((<-waiting).Body.String(), "x")

		waiting = w.start(request("DELETE /q/messages/head", ""))
		w.equal(w.manager.Namespace().DeleteQueue(w.Context(), "q"), nil)
		w.equal((<-waiting).Code, 410)
	})
}

type brokenPipe struct{ *httptest.ResponseRecorder }

func (brokenPipe) FlushError() error { return io.ErrClosedPipe }

func TestAReceiveThatIsNotDeliveredLosesNothing(t *testing.T) {
	for _, line := range []string{"DELETE /q/messages/head", "POST /q/messages/head"} {
		inWorld(t, func(w *world) {
			wantUntouched := func() {
				w.Helper()
				m := w.take()
				w.equal([]any{string(m.Body), m.DeliveryCount, w.q.Complete(w.Context(), m)}, []any{"x", 1, nil})
			}
			for range 20 { // the client leaves as the message comes
				ctx, leave := context.WithCancel(w.Context())
				waiting := w.start(request(line, "").WithContext(ctx))
				leave()
				w.put(broker.Message{Body: []byte("x")})
				w.equal((<-waiting).Code, 503)
				wantUntouched()
			}

			w.put(broker.Message{Body: []byte("x")})
			w.front.ServeHTTP(brokenPipe{httptest.NewRecorder()}, request(line, ""))
			wantUntouched()

			setKey := func(secret string) {
				e, _ := w.manager.Find("q")
				_, err := w.manager.Update(w.Context(), e, manage.Spec{Keys: []manage.Key{{Name: "k", Primary: secret, Rights: auth.Listen}}})
				w.equal(err, nil)
			}
			setKey("old")
			waiting := w.start(request(line, "", "Authorization: "+auth.Sign(auth.Key{Name: "k", Secret: "old"}, "host/q", now().Add(time.Hour))))
			setKey("new")
			w.put(broker.Message{Body: []byte("x")})
			w.equal((<-waiting).Code, 401)
			wantUntouched()
		})
	}
}

const batch = "Content-Type: " + batchType + "; charset=utf-8"

func TestBatch(t *testing.T) {
	inWorld(t, func(w *world) {
		w.do(201, "POST /q/messages", `[
			{"Body": "one\n", "BrokerProperties": {"Label": "L", "ContentType": "text/plain"}, "UserProperties": {"orderId": 9007199254740993, "f": 1.5, "l": [1]}},
			{"Body": {"a": 1}}, {}]`, batch)
		m := w.take()
		w.equal([]any{string(m.Body), m.Subject, m.ContentType, m.ApplicationProperties},
			[]any{"one\n", "L", "text/plain", map[string]any{"orderId": int64(9007199254740993), "f": 1.5, "l": []any{int64(1)}}})
		w.equal(string(w.take().Body), `{"a": 1}`)
		w.equal(string(w.take().Body), "")
	})
}

func TestBadRequestsNameTheirCauseAndChangeNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		w.create(manage.Queue, "off", broker.QueueConfig{SendDisabled: true})
		w.create(manage.Queue, "big", broker.QueueConfig{MaxMessageSizeInKilobytes: 1024})
		const send = "POST /q/messages"
		for _, c := range []struct {
			status                   int
			line, body, header, want string
		}{
			{401, "POST /missing/messages", "", "Authorization: ", "no Authorization header"},
			{410, "POST /%3Cb%3E/messages", "", "A: 1", "'<b>' could not be found"},
			{403, "POST /off/messages", "", "A: 1", "disabled"},
			{403, send, strings.Repeat("x", 256<<10+1), "A: 1", "over the limit of 262144"},
			{403, send, "", "A: " + strings.Repeat("x", 40_000), "move it to the body"},
			{400, send, "", "BrokerProperties: {", "JSON object"},
			{400, send, "", `BrokerProperties: {"Label":1}`, "Label of the wrong type"},
			{400, send, "", `BrokerProperties: {"TimeToLive":-1}`, "positive"},
			{400, send, "", `BrokerProperties: {"ScheduledEnqueueTimeUtc":"soon"}`, "no time"},
			{400, send, "", "A: \xff", "not UTF-8"},
			{400, send, "", "Content-Type: é", "ASCII"},
			{400, send, "", extraHeader + ": []", "JSON object"},
			{400, send, "", extraHeader + `: {"a":` + strings.Repeat("[", 40) + strings.Repeat("]", 40) + "}", "nests"},
			{400, send, `[]`, batch, "one or more"},
			{400, send, `{"Body":"x"}`, batch, "JSON array"},
			{400, send, `[{"Body":"x"}`, batch, "JSON array"},
			{400, send, `[{"Body":"x"},null]`, batch, "Message 2"},
			{400, send, `[{"Body":"x"},{"Bdy":"x"}]`, batch, "unknown key"},
			{400, send, `[{"Body":"x"},{"UserProperties":1}]`, batch, "Message 2: UserProperties"},
			{400, send, `[{},{"BrokerProperties":{"MessageId":"` + strings.Repeat("x", 129) + `"}}]`, batch, "message 2 of 2"},
			{403, "POST /big/messages", "[" + strings.Repeat("{},", maxBatchCount) + "{}]", batch, "split it"},
			{400, "POST /q/messages/head?timeout=-1", "", "A: 1", "whole seconds"},
			{400, "POST /q/messages/head?timeout=3601", "", "A: 1", "0 to 3600"},
		} {
			var got fault
			w.equal(xml.Unmarshal(w.do(c.status, c.line, c.body, c.header).Body.Bytes(), &got), nil)
			if got.Code != c.status || !strings.Contains(got.Detail, c.want) {
				w.Errorf("%s with %.60q: got %+v, want %q", c.line, c.header, got, c.want)
			}
		}
		w.wantEmpty()
	})
}

type endless struct{ read int }

func (e *endless) Read(p []byte) (int, error) {
	e.read += len(p)
	return len(p), nil
}

func TestABodyIsReadOnlyAsFarAsItIsAllowed(t *testing.T) {
	inWorld(t, func(w *world) {
		for header, want := range map[string][2]int{"Authorization: Bearer x": {401, 0}, "A: 1": {403, 256<<10 + 1}} {
			r, body := request("POST /q/messages", "", header), &endless{}
			r.Body, r.ContentLength = io.NopCloser(body), -1
			w.equal([2]int{w.serve(r).Code, body.read}, want)
		}
	})
}

func TestMatchesLeavesManagementAlone(t *testing.T) {
	const uuid, arm = "7da9cfd5-40d5-4bb1-8d64-ec5a52e1c547", "/subscriptions/0/resourceGroups/g/providers/Microsoft.ServiceBus/namespaces/n"
	for line, want := range map[string]bool{
		"POST /a/messages?api-version=2021-05":             true,
		"DELETE /a/messages/head?api-version=2021-05":      true,
		"PUT /a/messages/1/" + uuid:                        true,
		"POST /messages/messages":                          true,
		"POST /messages":                                   false,
		"GET /a/messages":                                  false,
		"PUT /a/messages":                                  false,
		"DELETE /a/messages":                               false,
		"PUT /a/messages/head":                             false,
		"DELETE /a/messages/b/c":                           false,
		"PUT /a/messages/Subscriptions/" + uuid:            false,
		"DELETE /t/Subscriptions/messages/Rules/" + uuid:   false,
		"PUT " + arm + "/queues/messages/anything/" + uuid: false,
	} {
		if Matches(request(line, "")) != want {
			t.Errorf("%s: want %v", line, want)
		}
	}
	if Matches(request("DELETE /a/messages/head?api-version=2021-05", "", "User-Agent: azsdk-go-azservicebus/v1.11.0")) {
		t.Error("an SDK cannot delete the queue a/messages/head")
	}
}
