package api

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/storagetest"
	"github.com/peeklock/peeklock/internal/wire"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

// fixture calls the routes directly, as a manager, with the clock at 2030.
type fixture struct {
	*testing.T
	api     *api
	options Options
	clock   *clockx.Mock
	disk    *storagetest.Faulty
	log     bytes.Buffer
}

func serve(t *testing.T, options Options) *fixture {
	f := &fixture{T: t, options: options, clock: clockx.NewMock(), disk: storagetest.NewFaulty(storage.NewMemory())}
	f.clock.Advance(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC).Sub(f.clock.Now()))
	f.restart(func() {})
	t.Cleanup(func() { f.api.Namespace.Close(context.Background()) })
	return f
}

func (f *fixture) restart(meanwhile func()) {
	if f.api != nil {
		check(f.api.Namespace.Close(f.Context()))
	}
	meanwhile()
	options := f.options
	options.Namespace = must(actors.Open(f.Context(), actors.Options{Store: storage.NewHandle(f.disk), Clock: f.clock, Logger: slog.New(slog.DiscardHandler)}))
	options.Keys, options.Logger = auth.NewKeyring(manager, reader), slog.New(slog.NewTextHandler(&f.log, nil))
	f.api = New(options).(*api)
}

// request takes a line such as "GET /info".
func request(ctx context.Context, line, body string) *http.Request {
	method, path, _ := strings.Cut(line, " ")
	r := httptest.NewRequestWithContext(ctx, method, prefix+path, strings.NewReader(body))
	r.Header.Set("Authorization", auth.Sign(manager, "sb://localhost/", clockx.Real().Now().Add(time.Hour)))
	return r
}

func (f *fixture) call(line, body string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	f.api.ServeHTTP(w, request(f.Context(), line, body))
	return w
}

func (f *fixture) do(line, body string) []byte {
	f.Helper()
	w := f.call(line, body)
	if w.Code >= 300 {
		f.Fatalf("%s: %d %s", line, w.Code, w.Body)
	}
	return w.Body.Bytes()
}

func ask[T any](f *fixture, line, body string) (answer T) {
	f.Helper()
	check(wire.Decode(f.do(line, body), &answer))
	return answer
}

func (f *fixture) refused(status int, mention, line, body string) {
	f.Helper()
	var p wire.Problem
	if w := f.call(line, body); json.Unmarshal(w.Body.Bytes(), &p) != nil || w.Code != status || !strings.Contains(p.Error, mention) {
		f.Errorf("%s %.200s: got %d %.300s, want %d and %q", line, body, w.Code, w.Body, status, mention)
	}
}

func (f *fixture) equal(got, want any) {
	f.Helper()
	if !reflect.DeepEqual(got, want) {
		f.Fatalf("got  %+v\nwant %+v", got, want)
	}
}

func (f *fixture) mentions(text string, parts ...string) {
	f.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			f.Errorf("%q is not in %q", part, text)
		}
	}
}

func text(v any) string { return string(must(json.Marshal(v))) }

func (f *fixture) create(kind, path, settings string) {
	f.Helper()
	f.do("POST /entities", fmt.Sprintf(`{"kind":%q,"path":%q,"settings":{%s}}`, kind, path, settings))
}

func (f *fixture) send(path string, messages ...string) {
	f.Helper()
	f.do("POST /messages?path="+path, `{"messages":[`+strings.Join(messages, ",")+`]}`)
}

func (f *fixture) browse(query string) []wire.Stored {
	f.Helper()
	return ask[wire.Page](f, "GET /messages?path="+query, "").Messages
}

func (f *fixture) receive(query string) []wire.Stored {
	f.Helper()
	return ask[wire.Page](f, "POST /messages/receive?path="+query, "").Messages
}

func (f *fixture) settle(path string, s wire.Settling, messages ...wire.Stored) {
	f.Helper()
	for _, m := range messages {
		s.LockTokens = append(s.LockTokens, m.LockToken)
	}
	f.do("POST /messages/settle?path="+path, text(s))
}

// kill dead-letters the next n messages.
func (f *fixture) kill(path string, n int, reason string) {
	f.Helper()
	for n > 0 {
		messages := f.receive(fmt.Sprint(path, "&max=", min(n, 1000)))
		f.settle(path, wire.Settling{Outcome: "dead-letter", Reason: reason, Description: "see " + reason}, messages...)
		n -= len(messages)
	}
}

func (f *fixture) counts(path string) wire.Counts {
	f.Helper()
	return ask[wire.Entity](f, "GET /entity?path="+path, "").Counts
}

func numbers(messages []wire.Stored) (all []int64) {
	for _, m := range messages {
		all = append(all, m.SequenceNumber)
	}
	return all
}
