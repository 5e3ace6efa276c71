package admin

import (
	"context"
	"encoding/xml"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/manage"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	root   = auth.Key{Name: "root", Secret: "root's secret", Rights: auth.Manage}
	sender = auth.Key{Name: "sender", Secret: "sender's secret", Rights: auth.Send}
)

// world is a front over an empty namespace, and a client that signs each whole URL with one key.
type world struct {
	t       testing.TB
	clock   *clockx.Shiftable
	manager *manage.Manager
	handler http.Handler
	key     auth.Key
}

func newWorld(t testing.TB) *world {
	clock, log := clockx.NewShiftable(clockx.Real()), slog.New(slog.DiscardHandler)
	ns, err := actors.Open(t.Context(), actors.Options{Clock: clock, Logger: log})
	check(t, err)
	t.Cleanup(func() { check(t, ns.Close(context.Background())) })
	m := manage.New(ns)
	keys := auth.New(auth.Options{Keys: []auth.Key{root, sender}, EntityKeys: m.KeysFor})
	return &world{t, clock, m, New(Options{Manager: m, Keys: keys, Logger: log}), root}
}

func (w *world) as(key auth.Key) *world {
	other := *w
	other.key = key
	return &other
}

func sign(key auth.Key, path string) string {
	return auth.Sign(key, "https://example.test"+path, clockx.Real().Now().Add(time.Hour))
}

type answer struct {
	t      testing.TB
	status int
	body   string
}

func (w *world) do(method, path, body string, headers ...string) answer {
	r := httptest.NewRequestWithContext(w.t.Context(), method, "https://example.test"+path, strings.NewReader(body))
	r.Header.Set("Authorization", sign(w.key, path))
	r.Header.Set("ServiceBusSupplementaryAuthorization", sign(w.key, "/"))
	r.Header.Set("ServiceBusDlqSupplementaryAuthorization", sign(w.key, "/"))
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	recorder := httptest.NewRecorder()
	w.handler.ServeHTTP(recorder, r)
	return answer{w.t, recorder.Code, recorder.Body.String()}
}

func entryOf(kind, inner string) string {
	return `<entry xmlns="` + atomNamespace + `"><content type="application/xml"><` + kind + `Description xmlns="` + descriptionNamespace +
		`" xmlns:i="` + instanceNamespace + `">` + inner + `</` + kind + `Description></content></entry>`
}

func (w *world) get(path string) answer { return w.do(http.MethodGet, path, "") }

func (w *world) create(path, kind, inner string, headers ...string) answer {
	return w.do(http.MethodPut, path, entryOf(kind, inner), headers...)
}

func (w *world) update(path, kind, inner string) answer {
	return w.create(path, kind, inner, "If-Match", "*")
}

// writeBack updates an entity with just what reading it gave.
func (w *world) writeBack(path string) answer {
	return w.do(http.MethodPut, path, w.get(path).body, "If-Match", "*")
}

func (w *world) add(kind manage.Kind, path string, spec manage.Spec, rules ...broker.Rule) manage.Entity {
	w.t.Helper()
	e, err := w.manager.Create(w.t.Context(), kind, path, spec, rules...)
	check(w.t, err)
	return e
}

func (w *world) spec(path string) manage.Spec {
	w.t.Helper()
	e, err := w.manager.Find(path)
	check(w.t, err)
	return e.Spec
}

func (w *world) rule(name string) broker.Rule {
	w.t.Helper()
	rule, err := w.manager.Rule(w.t.Context(), subscription, name)
	check(w.t, err)
	return rule
}

// want expects a status, and a body that has each of the texts.
func (a answer) want(status int, texts ...string) answer {
	a.t.Helper()
	if a.status != status {
		a.t.Fatalf("got %d, want %d: %.2000s", a.status, status, a.body)
	}
	for _, text := range texts {
		if !strings.Contains(a.body, text) {
			a.t.Fatalf("the answer lacks %q: %.3000s", text, a.body)
		}
	}
	return a
}

func (a answer) without(text string) {
	a.t.Helper()
	if strings.Contains(a.body, text) {
		a.t.Fatalf("the answer has %q: %.3000s", text, a.body)
	}
}

// texts returns the text of each element of a name. It fails on a body that is not well formed.
func (a answer) texts(name string) (texts []string) {
	a.t.Helper()
	for decoder := xml.NewDecoder(strings.NewReader(a.body)); ; {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return texts
		}
		check(a.t, err)
		if start, ok := token.(xml.StartElement); ok && start.Name.Local == name {
			var text string
			check(a.t, decoder.DecodeElement(&text, &start))
			texts = append(texts, text)
		}
	}
}

func (a answer) time(name string) time.Time {
	a.t.Helper()
	at, err := time.Parse(time.RFC3339, strings.Join(a.texts(name), ""))
	check(a.t, err)
	return at
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %#v\nwant %#v", what, got, want)
	}
}
