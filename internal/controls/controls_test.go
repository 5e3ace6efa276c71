package controls_test

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/connstr"
	"github.com/peeklock/peeklock/internal/wire"
	"github.com/peeklock/peeklock/server"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// world is a server with the queue "orders", and a caller with its root key.
type world struct {
	*testing.T
	*server.Server
}

func start(t *testing.T, config server.Config) world {
	config.Listen, config.Logger = []string{"127.0.0.1:0"}, slog.New(slog.DiscardHandler)
	config.Memory, config.Queues = config.DataDir == "", []server.Queue{{Name: "orders"}}
	s, err := server.Start(t.Context(), config)
	w := world{t, s}
	w.check(err)
	t.Cleanup(w.stop)
	return w
}

func (w world) stop() { w.check(w.Close(context.Background())) }

func (w world) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// try takes a line such as "POST /-/api/reset". The status is zero if no answer came.
func (w world) try(line, body string) (status int, text string, header http.Header) {
	method, path, _ := strings.Cut(line, " ")
	if strings.HasPrefix(path, "/") {
		path = "http://" + w.Addrs()[0].String() + path
	}
	r, err := http.NewRequestWithContext(w.Context(), method, path, strings.NewReader(body))
	w.check(err)
	r.Close = true
	root := auth.Key{Name: "RootManageSharedAccessKey", Secret: connstr.WellKnownKey}
	r.Header.Set("Authorization", auth.Sign(root, "host", clockx.Real().Now().Add(time.Hour)))
	answer, err := new(http.Transport).RoundTrip(r)
	if err != nil {
		return 0, err.Error(), nil
	}
	defer answer.Body.Close()
	all, err := io.ReadAll(answer.Body)
	w.check(err)
	return answer.StatusCode, string(all), answer.Header
}

func (w world) want(status int, line, body, part string) string {
	w.Helper()
	got, text, _ := w.try(line, body)
	if got != status || !strings.Contains(text, part) {
		w.Fatalf("%s %s: got %d %s, want %d with %s", line, body, got, text, status, part)
	}
	return text
}

func (w world) clock(line, body string) (c wire.Clock) {
	w.Helper()
	w.check(json.Unmarshal([]byte(w.want(200, line, body, "")), &c))
	return c
}

func (w world) wantCounts(want broker.Counts) {
	w.Helper()
	q, err := w.Namespace().Queue("orders")
	w.check(err)
	stats, err := q.Stats(w.Context())
	if w.check(err); stats.Counts != want {
		w.Fatalf("got %+v, want %+v", stats.Counts, want)
	}
}

func TestControlsAreRefusedWithoutDev(t *testing.T) {
	w := start(t, server.Config{Clock: clockx.NewShiftable(clockx.Real())})
	w.want(201, "POST /orders/messages", "kept", "")
	for line, body := range map[string]string{
		"POST /-/api/clock/advance": `{"by":"1h"}`, "POST /-/api/clock/freeze": "", "POST /-/api/clock/resume": "", "POST /-/api/reset": "",
		"POST /-/api/faults": `{"kind":"server-busy"}`, "GET /-/api/faults": "", "DELETE /-/api/faults": "",
	} {
		w.want(403, line, body, "--dev")
	}
	w.want(200, "GET /-/api/clock", "", `"offset":"0s","frozen":false`)
	w.want(200, "HEAD /-/api/clock", "", "")
	w.wantCounts(broker.Counts{Active: 1})
}

func TestFreezeAdvanceResume(t *testing.T) {
	for name, clock := range map[string]clockx.Clock{"system": nil, "shiftable": clockx.NewShiftable(clockx.Real()), "mock": clockx.NewMock()} {
		t.Run(name, func(t *testing.T) {
			w := start(t, server.Config{Dev: true, Clock: clock})
			frozen := w.clock("POST /-/api/clock/freeze", "")
			q, err := w.Namespace().Queue("orders")
			w.check(err)
			_, err = q.Schedule(t.Context(), broker.Message{}, frozen.Now.Add(73*time.Hour))
			w.check(err)

			w.clock("POST /-/api/clock/advance", `{"by":"3d59m59.999s"}`)
			w.wantCounts(broker.Counts{Scheduled: 1})
			later := w.clock("POST /-/api/clock/advance", `{"by":"1ms"}`)
			w.wantCounts(broker.Counts{Active: 1})
			resumed := w.clock("POST /-/api/clock/resume", "{}")
			if !frozen.Frozen || !later.Frozen || resumed.Frozen || later.Now.Sub(frozen.Now) != 73*time.Hour || resumed.Now.Before(later.Now) {
				t.Fatalf("got %+v, then %+v, then %+v", frozen, later, resumed)
			}
			if own, ok := clock.(*clockx.Shiftable); ok && own.Now().Before(later.Now) {
				t.Fatal("the configured clock was not the one that moved")
			}
		})
	}
}

func TestRestartKeepsAnAdvanceAndItsBoundButNoFreezeOrFault(t *testing.T) {
	config := server.Config{Dev: true, DataDir: t.TempDir()}
	w := start(t, config)
	w.clock("POST /-/api/clock/freeze", "")
	before := w.clock("POST /-/api/clock/advance", `{"by":"30000d"}`)
	w.want(200, "POST /-/api/faults", `{"kind":"server-busy"}`, "")
	w.stop()

	w = start(t, config)
	if after := w.clock("GET /-/api/clock", ""); after.Frozen || after.Now.Before(before.Now.Truncate(time.Microsecond)) {
		t.Fatalf("got %+v after %+v", after, before)
	}
	w.want(400, "POST /-/api/clock/advance", `{"by":"7000d"}`, "100 years")
	w.want(201, "POST /orders/messages", "a", "")
	w.clock("POST /-/api/clock/advance", `{"by":"6000d"}`)
	w.want(201, "POST /orders/messages/head", "", "a")
}

func TestBadRequestsAreRefusedByName(t *testing.T) {
	w := start(t, server.Config{Dev: true})
	_, err := w.Namespace().CreateTopic(t.Context(), "events", broker.TopicConfig{})
	w.check(err)
	w.want(201, "POST /orders/messages", "kept", "")
	for body, part := range map[string]string{
		`{}`: "by:", `{"by":"-1h"}`: "only goes forward", `{"by":3}`: "must be a string", `{"by":"999999999999d"}`: "100 years", `{"to":"1h"}`: "to",
	} {
		w.want(400, "POST /-/api/clock/advance", body, part)
	}
	for body, part := range map[string]string{
		`{"kind":"fire"}`:                                                       "lost-completion, lost-lock",
		`{"kind":"server-busy","operation":"eat"}`:                              "is unknown: use send, schedule",
		`{"kind":"lost-lock","operation":"send"}`:                               "lost-lock cannot strike send",
		`{"kind":"lost-lock","entity":"events"}`:                                "could never strike",
		`{"kind":"unconfirmed-send","entity":"orders/$deadletterqueue"}`:        "could never strike",
		`{"kind":"server-busy","entity":"orders","operation":"accept-session"}`: "could never strike",
		`{"kind":"server-busy","rate":0}`:                                       "rate: 0",
		`{"kind":"server-busy","rate":1.5}`:                                     "rate: 1.5",
		`{"kind":"server-busy","count":-1}`:                                     "count: -1",
		`{"kind":"server-busy","seed":1}`:                                       "seed:",
		`{"kind":"server-busy","delay":"1s"}`:                                   "not with server-busy",
		`{"kind":"server-busy","id":4}`:                                         "set by the server",
		`{"kind":"delay"}`:                                                      "delay: 0s",
		`{"kind":"delay","delay":"1h"}`:                                         "up to 5m",
		`{"kind":"delay","delay":"soon"}`:                                       "no duration",
	} {
		w.want(400, "POST /-/api/faults", body, part)
	}
	w.want(404, "POST /-/api/faults", `{"kind":"server-busy","entity":"odrers"}`, "odrers")
	w.want(400, "POST /-/api/faults", `{"kind":"server-busy","entity":"events/$DeadLetterQueue"}`, "has no dead letters")
	w.want(404, "DELETE /-/api/faults?id=x", "", "no fault")
	w.want(400, "POST /-/api/reset?path=other", "", "path")
	w.want(400, "POST /-/api/reset", `{"entity":"other"}`, "entity")
	w.want(405, "GET /-/api/reset", "", "POST")
	w.want(200, "GET /-/api/faults", "", `{"faults":[]}`)
	w.want(200, "GET /-/api/clock", "", `"offset":"0s"`)
	w.wantCounts(broker.Counts{Active: 1})
}

func TestFaultsAreListedRemovedAndReset(t *testing.T) {
	w := start(t, server.Config{Dev: true})
	w.want(200, "POST /-/api/faults", `{"kind":"server-busy","entity":"ORDERS/$deadletterqueue"}`, `{"id":1,"kind":"server-busy","entity":"orders/$DeadLetterQueue","count":1,"struck":0}`)
	w.want(201, "POST /orders/messages", "a", "")
	w.want(503, "POST /orders/$DeadLetterQueue/messages/head?timeout=0", "", "test fault 1")
	w.want(200, "GET /-/api/faults", "", `"struck":1`)

	for _, removal := range []string{"DELETE /-/api/faults?id=2", "DELETE /-/api/faults"} {
		w.want(200, "POST /-/api/faults", `{"kind":"server-busy","rate":1,"seed":3}`, `"rate":1,"seed":3`)
		w.want(204, removal, "", "")
		w.want(201, "POST /orders/messages", "b", "")
	}
	w.want(200, "POST /-/api/faults", `{"kind":"delay","delay":"90s"}`, `"delay":"1m30s"`)
	w.want(200, "POST /-/api/reset", "", `{"messages":3}`)
	w.want(200, "GET /-/api/faults", "", `{"faults":[]}`)
	w.wantCounts(broker.Counts{})
}

func TestFaultsThatCutARESTCallersConnection(t *testing.T) {
	w := start(t, server.Config{Dev: true})
	cut := func(kind, line string, left broker.Counts) {
		t.Helper()
		w.want(200, "POST /-/api/faults", `{"kind":"`+kind+`"}`, "")
		w.want(0, line, "", "")
		w.wantCounts(left)
	}
	cut("drop-connection", "POST /orders/messages", broker.Counts{})
	cut("unconfirmed-send", "POST /orders/messages", broker.Counts{Active: 1})
	_, _, header := w.try("POST /orders/messages/head", "")
	cut("drop-connection", "DELETE "+header.Get("Location"), broker.Counts{Locked: 1})
	cut("unconfirmed-completion", "DELETE "+header.Get("Location"), broker.Counts{})
}
