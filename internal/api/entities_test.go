package api

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/config"
	"github.com/peeklock/peeklock/internal/controls"
	"github.com/peeklock/peeklock/internal/manage"
	"github.com/peeklock/peeklock/internal/wire"
)

func says(word string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, word) })
}

func TestEveryRouteNeedsManageAndKnowsItsInput(t *testing.T) {
	f := serve(t, Options{Controls: controls.Handler(nil, clockx.Real(), slog.New(slog.DiscardHandler))})
	for _, route := range routes {
		line := route.method + " " + route.path
		for _, token := range []string{"", auth.Sign(reader, "sb://localhost/", clockx.Real().Now().Add(time.Hour))} {
			r, w := request(t.Context(), line, "{}"), httptest.NewRecorder()
			r.Header.Set("Authorization", token)
			if f.api.ServeHTTP(w, r); w.Code != 401 {
				t.Errorf("%s without Manage: %d", line, w.Code)
			}
		}
		f.refused(405, route.method, "TRACE "+route.path, "")
		if route.serve == nil {
			if line != "GET /clock" {
				f.refused(403, "--dev", line, "")
			}
			continue
		}
		f.refused(400, `"colour"`, line+"?colour=red", "{}")
		if route.in == reflect.TypeFor[none]() {
			f.refused(400, "no body", line, `{"colour":1}`)
		} else {
			f.refused(400, `"colour"`, line, `{"colour":1}`)
		}
	}
}

func TestMountedHandlers(t *testing.T) {
	mounted := Options{Console: says("console"), Metrics: says("metrics"), Controls: says("controls")}
	guarded, bare := serve(t, mounted), serve(t, Options{Dev: true})
	mounted.Dev = true
	dev := serve(t, mounted)
	for path, want := range map[string][3]int{ // without a key
		"/": {302, 302, 404}, "/-": {302, 302, 404}, "/-/": {200, 200, 404}, "/-/main.js": {200, 200, 404}, "/metrics": {401, 200, 404},
		"/-/api/faults": {401, 200, 404}, "/-/api/info": {401, 200, 200}, "/-/api": {404, 404, 404}, "/-/api/x": {404, 404, 404}, openAPIPath: {200, 200, 200},
	} {
		for i, f := range []*fixture{guarded, dev, bare} {
			if got := get(f.api, path, "127.0.0.1", "").Code; got != want[i] {
				t.Errorf("%s on server %d: got %d, want %d", path, i, got, want[i])
			}
		}
	}
	guarded.equal(string(guarded.do("GET /clock", "")), "controls")
}

func TestTheControlsAnswerAsDeclared(t *testing.T) {
	f := serve(t, Options{Dev: true})
	f.api.Controls = controls.Handler(controls.New(f.api.Manager, clockx.NewShiftable(f.clock)), f.clock, slog.New(slog.DiscardHandler))
	bodies := map[string]string{"POST /clock/advance": `{"by":"1s"}`, "POST /faults": `{"kind":"server-busy"}`}
	for _, route := range routes {
		if line := route.method + " " + route.path; route.serve == nil {
			w := f.call(line, bodies[line])
			if w.Code != route.status || w.Code != 204 && wire.Decode(w.Body.Bytes(), reflect.New(route.out).Interface()) != nil {
				t.Errorf("%s: %d %s", line, w.Code, w.Body)
			}
		}
	}
}

func TestSettingsComeBackAsGiven(t *testing.T) {
	f := serve(t, Options{})
	f.create("queue", "next", "")
	const both = `"lockDuration":"30s","maxDeliveryCount":3,"requiresSession":false,`
	const detection = `"requiresDuplicateDetection":true,"duplicateDetectionWindow":"1h0m0s",`
	const life, sizes = `"defaultTimeToLive":"72h0m0s",`, `"maxSizeInMegabytes":5,"maxMessageSizeInKilobytes":64,`
	const forward, idle = `"forwardTo":"next","forwardDeadLetteredMessagesTo":"next",`, `"autoDeleteOnIdle":"24h0m0s",`
	for _, c := range [][3]string{
		{"queue", "q", `"status":"SendDisabled",` + both + detection + life + `"deadLetterOnExpiration":true,` + sizes + forward + idle + `"enablePartitioning":true,"userMetadata":"m"`},
		{"topic", "t", `"status":"Disabled",` + detection + life + sizes + idle + `"enablePartitioning":false,"userMetadata":"m"`},
		{"subscription", "t/Subscriptions/s", `"status":"ReceiveDisabled",` + both + life + `"deadLetterOnExpiration":true,"deadLetterOnFilterError":false,` + forward + idle + `"userMetadata":"m"`},
	} {
		f.create(c[0], c[1], c[2])
		want := "{" + c[2] + "}"
		f.equal(text(ask[wire.Entity](f, "GET /entity?path="+strings.ToUpper(c[1]), "").Settings), want)
		f.equal(text(ask[wire.Entity](f, "PATCH /entity?path="+c[1], want).Settings), want)
		f.equal(text(ask[wire.Entity](f, "PATCH /entity?path="+c[1], `{"defaultTimeToLive":"0s"}`).Settings), strings.Replace(want, "72h0m0s", "0s", 1))
	}
	f.do("DELETE /entity?path=t/Subscriptions/s", "")
	f.refused(404, "not found", "GET /entity?path=t/Subscriptions/s", "")
	f.mentions(f.log.String(), `msg="an entity was deleted" entity=t/Subscriptions/s kind=subscription by="manager from 192.0.2.1"`)
}

func TestBadRequestsAreToldTheCause(t *testing.T) {
	f := serve(t, Options{})
	f.create("queue", "q", `"maxMessageSizeInKilobytes":1`)
	f.create("queue", "off", `"status":"Disabled"`)
	f.create("topic", "t", "")
	f.create("subscription", "t/Subscriptions/s", "")
	const send, replay = "POST /messages?path=q", "POST /dead-letters/replay?path=q"
	for _, c := range []struct {
		status              int
		mention, line, body string
	}{
		{400, `"path" is missing`, "GET /entity", ""},
		{400, "twice", "GET /entity?path=q&path=t", ""},
		{400, "percent-encode", "GET /entity?path=%z", ""},
		{400, `use the path "q"`, "DELETE /entity?path=q/$DeadLetterQueue", ""},
		{404, "$DeadLetterQueue", "GET /messages?path=q/$Dead", ""},
		{400, "limit", "GET /entities?limit=-1", ""},
		{400, "sort", "GET /entities?sort=size", ""},
		{404, "not found", "GET /entities?topic=q", ""},
		{400, "state", "GET /messages?path=q&state=dead", ""},
		{400, "since", "GET /messages?path=q&since=today", ""},
		{400, "where", "GET /messages?path=q&where=a%3D", ""},
		{404, "sequence number 7", "GET /message?path=q&sequence=7", ""},
		{400, "sessions", "GET /sessions?path=q", ""},
		{409, "exists", "POST /entities", `{"kind":"topic","path":"Q"}`},
		{400, "kind", "POST /entities", `{"path":"x"}`},
		{400, "TOPIC/Subscriptions/NAME", "POST /entities", `{"kind":"subscription","path":"x"}`},
		{400, "only a subscription", "POST /entities", `{"kind":"queue","path":"x","rules":[{}]}`},
		{400, "lockDuration: a topic has no", "PATCH /entity?path=t", `{"lockDuration":"1s"}`},
		{400, "lockDuration", "PATCH /entity?path=q", `{"lockDuration":"0s"}`},
		{400, "no duration", "PATCH /entity?path=q", `{"lockDuration":"soon"}`},
		{400, "maxDeliveryCount", "PATCH /entity?path=q", `{"maxDeliveryCount":0}`},
		{400, "maxDeliveryCount: this must be a whole number", "PATCH /entity?path=q", `{"maxDeliveryCount":"3"}`},
		{400, "cannot be changed", "PATCH /entity?path=q", `{"requiresSession":true}`},
		{400, "Active, Disabled, SendDisabled", "PATCH /entity?path=t", `{"status":"ReceiveDisabled"}`},
		{400, "JSON object", "PATCH /entity?path=q", ""},
		{400, "follows", "PATCH /entity?path=q", "{}{}"},
		{413, "1048576", "PATCH /entity?path=q", strings.Repeat(" ", wire.MaxBody) + "{}"},
		{400, "UTF-8", send, "{\"messages\":[{\"body\":\"\xff\"}]}"},
		{400, "there are none", send, "{}"},
		{413, "values", send, `{"messages":[` + strings.Repeat("{},", 300_000) + `{}]}`},
		{400, "message 2 of 2: a message has one body", send, `{"messages":[{},{"body":"","value":1}]}`},
		{400, `properties: "n"`, send, `{"messages":[{"properties":{"n":{"type":"byte","value":"300"}}}]}`},
		{400, "messages.subject: this must be a string", send, `{"messages":[{"subject":5}]}`},
		{400, "Filter, at character 3", "POST /rules/try", `{"rule":{"filter":{"expression":"a ="}}}`},
		{400, "sequence", "GET /message?path=q&sequence=", ""},
		{400, "is no time", send, `{"messages":[{"scheduledAt":"noon"}]}`},
		{413, "MaxMessageSizeInKilobytes", send, `{"messages":[{},{"body":"` + strings.Repeat("a", 1024) + `"}]}`},
		{409, "disabled", "POST /messages?path=off", `{"messages":[{}]}`},
		{400, "send to its topic", "POST /messages?path=t/Subscriptions/s", `{"messages":[{}]}`},
		{400, "wait", "POST /messages/receive?path=q&wait=2h", ""},
		{410, "1 of 1", "POST /messages/settle?path=q", `{"outcome":"complete","lockTokens":["00000000-0000-0000-0000-000000000001"]}`},
		{400, "no lock token", "POST /messages/settle?path=q", `{"outcome":"complete","lockTokens":["1"]}`},
		{400, "outcome", "POST /messages/settle?path=q", `{"outcome":"drop"}`},
		{400, "either filter or correlation", "POST /rules?path=t/Subscriptions/s", `{"name":"r"}`},
		{400, "position", "POST /rules?path=t/Subscriptions/s", `{"name":"r","filter":{"expression":"a ="}}`},
		{404, "rule not found", "DELETE /rules?path=t/Subscriptions/s&name=r", ""},
		{400, "say what to try", "POST /rules/try", "{}"},
		{400, "is a topic", "GET /dead-letters?path=t", ""},
		{400, "safe or unsafe", "PUT /dead-letters/note?path=q", `{"replay":"maybe"}`},
		{400, "say which", replay, "{}"},
		{400, "say which", replay, `{"all":true,"sequenceNumbers":[1]}`},
		{400, "go with all", replay, `{"sequenceNumbers":[1],"filter":{"reason":""}}`},
		{400, "from needs through", replay, `{"all":true,"from":5}`},
		{400, "one message", replay, `{"all":true,"edit":{"body":""}}`},
		{400, "scheduledAt", replay, `{"all":true,"edit":{"scheduledAt":"2031-01-01T00:00:00Z"}}`},
		{400, "PeeklockReplayedBy", replay, `{"all":true,"edit":{"properties":{"PeeklockReplayedBy":"x"}}}`},
		{400, "one line", replay, `{"all":true,"by":"a\nb"}`},
		{400, "another entity", replay + "/$Transfer/$DeadLetterQueue", `{"all":true}`},
		{400, "edit", "POST /dead-letters/discard?path=q", `{"all":true,"edit":{}}`},
	} {
		f.refused(c.status, c.mention, c.line, c.body)
	}
	f.equal(f.counts("q"), wire.Counts{})
}

func (f *fixture) listed(query string) (paths []string) {
	f.Helper()
	for _, e := range ask[wire.EntityList](f, "GET /entities?"+query, "").Entities {
		paths = append(paths, e.Path)
	}
	return paths
}

func TestListsAreSearchedSortedAndSummed(t *testing.T) {
	f := serve(t, Options{})
	const a, b = "t/Subscriptions/a", "t/Subscriptions/b"
	for _, e := range [][2]string{{"queue", "Z"}, {"queue", "t-1"}, {"topic", "t"}, {"subscription", b}, {"subscription", a}} {
		f.create(e[0], e[1], "")
	}
	f.send("Z", "{}")
	f.clock.Advance(time.Second)
	f.send("t", "{}", "{}")
	f.kill(b, 1, "bad")
	for query, want := range map[string][]string{
		"": {"t", a, b, "t-1", "Z"}, "skip=1&limit=2": {a, b}, "skip=9": nil, "search=z": {"Z"}, "kind=queue": {"t-1", "Z"}, "topic=T": {a, b},
		"sort=active&limit=3": {a, b, "Z"}, "sort=dead&limit=1": {b}, "sort=oldest": {"Z", a, b, "t", "t-1"},
	} {
		f.equal(f.listed(query), want)
	}
	list := ask[wire.EntityList](f, "GET /entities?limit=1", "")
	f.equal([]any{list.Total, list.Sum.Counts, list.Sum.Totals.DeadLettered}, []any{5, wire.Counts{Active: 4, Dead: 1}, uint64(1)})
	f.equal(list.Sum.SizeInBytes, int64(3*f.browse("Z")[0].Size))
	f.equal(list.Now.Sub(list.Sum.Oldest), time.Second)

	f.equal(ask[wire.Deleted](f, "POST /purge?path="+b+"/$deadletterqueue", "").Messages, 1)
	f.equal(f.counts(b), wire.Counts{Active: 1})
}

func TestALargeReadingIsSharedButHasTheCallersChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := serve(t, Options{})
		for i := range sharedAbove + 1 {
			must(f.api.Namespace.CreateQueue(t.Context(), fmt.Sprint("q", i), broker.QueueConfig{}))
		}
		active := func() int { return ask[wire.EntityList](f, "GET /entities", "").Sum.Counts.Active }
		q := must(f.api.Namespace.Queue("q0"))
		f.equal(active(), 0)
		must(q.Send(t.Context(), broker.Message{}))
		f.equal(active(), 0)
		f.send("q1", "{}")
		f.equal(active(), 2)
		must(q.Send(t.Context(), broker.Message{}))
		check(clockx.SleepUntil(t.Context(), clockx.Real(), clockx.Real().Now().Add(sharedFor)))
		f.equal(active(), 3)
	})
}

func TestAFailedStoreKeepsItsCauseToItself(t *testing.T) {
	f := serve(t, Options{})
	f.create("queue", "q", "")
	f.disk.Fail(errors.New("/secret/path"))
	for range 2 {
		if w := f.call("POST /messages?path=q", `{"messages":[{}]}`); w.Code < 500 || strings.Contains(w.Body.String(), "secret") {
			t.Errorf("%d %s", w.Code, w.Body)
		}
	}
	f.equal(f.listed(""), []string{"q"})
}

func TestTheExportedConfigRebuildsTheTopology(t *testing.T) {
	f, other := serve(t, Options{}), serve(t, Options{})
	f.create("queue", "q", `"maxDeliveryCount":2`)
	f.create("topic", "t", "")
	f.do("POST /entities", `{"kind":"subscription","path":"t/Subscriptions/s","rules":[{"name":"big","filter":{"expression":"n > @n","parameters":{"@n":5}}}]}`)
	file, exported := filepath.Join(t.TempDir(), "Config.json"), f.do("GET /config", "")
	f.mentions(string(exported), "n > @n")
	check(os.WriteFile(file, exported, 0o600))
	must(config.Load(file).Apply(t.Context(), other.api.Manager))
	f.equal(string(other.do("GET /config", "")), string(exported))
}

func TestKeysSurviveAPatchAndAreNeverShown(t *testing.T) {
	f := serve(t, Options{})
	must(f.api.Manager.Create(t.Context(), manage.Queue, "q", manage.Spec{Keys: []manage.Key{{Name: "app", Primary: "hush", Rights: auth.Send}}}))
	all := fmt.Sprintf("%s%s%s", f.do("PATCH /entity?path=q", `{"userMetadata":"x"}`), f.do("GET /entities", ""), f.do("GET /config", ""))
	f.equal(strings.Contains(all+f.log.String(), "hush"), false)
	f.equal(must(f.api.Manager.Find("q")).Keys[0].Primary, "hush")
}

func TestRulesAreManagedAndTried(t *testing.T) {
	f := serve(t, Options{})
	f.create("topic", "t", "")
	f.create("subscription", "t/Subscriptions/s", "")
	const at = " /rules?path=t/Subscriptions/s"
	const red = `{"name":"red","correlation":{"subject":"paint","properties":{"colour":"red"}}}`
	const big = `{"name":"big","filter":{"expression":"n = @n","parameters":{"@n":{"type":"int","value":"5"}}},"action":{"expression":"SET m = n + 1; REMOVE n"}}`
	f.do("POST"+at, red)
	f.do("POST"+at, `{"name":"big","filter":{"expression":"1=0"}}`)
	f.do("PUT"+at, big)
	f.do("DELETE"+at+"&name=$Default", "")
	f.equal(string(f.do("GET"+at, "")), `{"rules":[`+big+`,`+red+`],"more":false}`+"\n")
	f.equal(ask[wire.RuleList](f, "GET"+at+"&limit=1", "").More, true)

	const sample = `{"subject":"paint","properties":{"n":5}}`
	verdicts := ask[wire.TrialResult](f, "POST /rules/try", `{"path":"t/Subscriptions/s","message":`+sample+`}`).Verdicts
	f.equal([]any{verdicts[0].Matches, verdicts[1].Matches, verdicts[1].Steps[1].Because}, []any{true, false, "colour is missing"})
	f.equal(f.counts("t/Subscriptions/s"), wire.Counts{})
	f.send("t", sample)
	f.equal(text(verdicts[0].Result), text(f.browse("t/Subscriptions/s")[0].Properties))
}
