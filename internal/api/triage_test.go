package api

import (
	"bytes"
	"fmt"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/auth/oidctest"
	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/wire"
)

const (
	replay  = "POST /dead-letters/replay?path="
	discard = "POST /dead-letters/discard?path="
)

func TestAReplayReturnsToTheOneSubscriptionThatFailed(t *testing.T) {
	f := serve(t, Options{})
	const failing, healthy = "t/Subscriptions/a", "t/Subscriptions/b"
	f.create("topic", "t", `"requiresDuplicateDetection":true`)
	f.create("subscription", healthy, "")
	f.do("POST /entities", `{"kind":"subscription","path":"`+failing+`","rules":[{"name":"r","filter":{"expression":"1=1"},
		"action":{"expression":"SET sys.Label = 'ruled'; SET sys.TimeToLive = '01:00:00'; REMOVE gone"}}]}`)
	f.send("t", `{"messageId":"once","body":"b","properties":{"gone":1,"n":{"type":"short","value":"7"}}}`)
	s := must(f.api.Manager.Subscription(failing))
	check(s.Settle(t.Context(), broker.Settlement{Outcome: broker.Abandon, Properties: map[string]any{"tried": true}}, must(s.Receive(t.Context()))))

	for round := int64(1); round <= 2; round++ {
		f.kill(failing, 1, "bad")
		f.clock.Advance(time.Minute)
		done := ask[wire.Triaged](f, replay+failing, fmt.Sprintf(`{"sequenceNumbers":[%d],"by":"ann"}`, round))
		f.equal(done, wire.Triaged{SequenceNumbers: []int64{round}, ReplayedAs: []int64{round + 1}})
		f.mentions(f.timeline(failing, round+1), "dead-lettered bad, replayed")

		f.restart(func() {})
		m := f.browse(failing)[0]
		f.equal(text(m.Message), fmt.Sprintf(`{"body":"b","messageId":"once","subject":"ruled","timeToLive":"1h0m0s","properties":{"PeeklockFormerReason":"bad",`+
			`"PeeklockReplayCount":%d,"PeeklockReplayedAt":{"type":"timestamp","value":"2030-01-01T00:0%[1]d:00Z"},"PeeklockReplayedBy":"ann (manager from 192.0.2.1)",`+
			`"RuleName":"r","n":{"type":"short","value":"7"},"tried":true}}`, round))
		f.equal([]any{m.DeliveryCount, m.DeadLetterReason, f.counts(failing), f.counts(healthy)}, []any{0, "", wire.Counts{Active: 1}, wire.Counts{Active: 1}})
	}
	f.mentions(f.log.String(), `msg="an operator replayed dead letters" entity=t/Subscriptions/a messages=1 first=1 last=1 edited=false by="ann (manager from 192.0.2.1)"`)
}

func TestWhoIsATokensSubjectOrNobody(t *testing.T) {
	issuer := oidctest.Start()
	defer issuer.Close()
	f := serve(t, Options{Dev: true})
	f.api.Keys = auth.New(auth.Options{Issuer: must(auth.NewIssuer(auth.IssuerConfig{URL: issuer.URL}))})
	f.create("queue", "q", "")
	for header, want := range map[string]string{
		"Bearer " + issuer.Sign(map[string]any{"sub": "robot", "roles": []string{"Manage"}}): "robot from 192.0.2.1",
		auth.Sign(auth.Key{Name: "forged", Secret: "x"}, "", f.clock.Now()):                  "anonymous from 192.0.2.1",
	} {
		r, w := request(t.Context(), "PUT /dead-letters/note?path=q", "{}"), httptest.NewRecorder()
		r.Header.Set("Authorization", header)
		f.api.ServeHTTP(w, r)
		f.mentions(w.Body.String(), want)
	}
}

func TestAnEditChangesOnlyWhatItNames(t *testing.T) {
	f := serve(t, Options{})
	f.create("queue", "q", "")
	f.send("q", `{"body":"old","messageId":"m","subject":"old","properties":{"a":1,"b":2,"c":3}}`)
	f.kill("q", 1, "")
	f.do(replay+"q", `{"sequenceNumbers":[1],"edit":{"body":null,"value":null}}`)
	f.equal(*f.browse("q")[0].Body, "old")
	f.kill("q", 1, "")
	f.do(replay+"q", `{"sequenceNumbers":[2],"edit":{"body":"","subject":"new","partitionKey":"p","timeToLive":"90d","properties":{"a":"x"},"removeProperties":["b"]}}`)
	m := f.browse("q")[0].Message
	for _, name := range []string{"PeeklockReplayedAt", "PeeklockReplayedBy", "PeeklockReplayCount"} {
		delete(m.Properties, name)
	}
	f.equal(text(m), `{"body":"","messageId":"m","subject":"new","partitionKey":"p","timeToLive":"2160h0m0s","properties":{"a":"x","c":3}}`)
}

func TestAMessageAtEveryLimitCanBeReplayedButNotGrown(t *testing.T) {
	f := serve(t, Options{})
	f.create("queue", "q", "")
	half := strings.Repeat("p", 32<<10-6)
	message := func(body int) string {
		return fmt.Sprintf(`{"body":%q,"properties":{"a":%q,"b":%[2]q}}`, strings.Repeat("x", body), half)
	}
	f.send("q", message(1000))
	body := 1000 + 256<<10 - f.browse("q")[0].Size
	f.do("POST /purge?path=q", "")
	f.send("q", message(body))
	for range 2 {
		f.kill("q", 1, strings.Repeat("r", 2000))
		f.do(replay+"q", `{"all":true}`)
		f.equal(f.browse("q")[0].Size, 256<<10)
	}
	f.kill("q", 1, "bad")
	edit := func(e string) string { return `{"sequenceNumbers":[4],"edit":{` + e + `}}` }
	f.refused(413, "MaxMessageSizeInKilobytes", replay+"q", edit(`"body":"`+strings.Repeat("y", body+1)+`"`))
	f.refused(413, "move some to the body", replay+"q", edit(`"body":"","properties":{"c":1}`))
	f.do(replay+"q", edit(`"body":"`+strings.Repeat("y", body)+`"`))
}

func TestAReplayForgetsHopsAndSchedule(t *testing.T) {
	f := serve(t, Options{})
	f.create("queue", "q5", "")
	for i := 4; i >= 0; i-- {
		f.create("queue", fmt.Sprint("q", i), fmt.Sprintf(`"forwardTo":"q%d"`, i+1))
	}
	f.send("q0", `{"scheduledAt":"2029-01-01T00:00:00Z"}`)
	dead := f.receive("q4/$DeadLetterQueue&wait=1m")
	f.equal(dead[0].DeadLetterReason, broker.ReasonHopLimit)
	f.settle("q4/$DeadLetterQueue", wire.Settling{Outcome: "release"}, dead...)
	f.do(replay+"q4", `{"all":true}`)
	f.equal(f.receive("q5&wait=1m")[0].ScheduledAt, time.Time{})
}

func TestASelectionIsAllOrNone(t *testing.T) {
	f := serve(t, Options{})
	f.create("queue", "q", "")
	f.send("q", "{}", "{}", "{}", "{}")
	f.kill("q", 4, "bad")
	f.receive("q/$DeadLetterQueue")
	for _, route := range []string{replay, discard} {
		f.refused(404, "number 9", route+"q", `{"sequenceNumbers":[2,9]}`)
		f.refused(409, "message 1 is locked by 192.0.2.1", route+"q", `{"sequenceNumbers":[2,1]}`)
		f.equal(ask[wire.Triaged](f, route+"q", `{"all":true,"dryRun":true}`), wire.Triaged{SequenceNumbers: []int64{2, 3, 4}, Locked: 1, Through: 4})
	}
	f.equal(f.counts("q"), wire.Counts{Dead: 4})
	f.equal(strings.Contains(f.log.String(), "dead letters"), false)
	f.do(replay+"q", `{"sequenceNumbers":[4,2,4]}`)
	f.do(discard+"q/$DeadLetterQueue", `{"all":true}`)
	f.equal(f.counts("q"), wire.Counts{Active: 2, Dead: 1})
}

func TestReplayAllEndsThoughTheMessagesDieAgain(t *testing.T) {
	f := serve(t, Options{})
	f.create("queue", "q", "")
	const n = 1100
	f.send("q", slices.Repeat([]string{"{}"}, n)...)
	f.kill("q", n, "bad")
	total, calls := 0, 0
	for next := (wire.Triage{All: true}); calls == 0 || next.From != 0; calls++ {
		done := ask[wire.Triaged](f, replay+"q", text(next))
		f.kill("q", len(done.ReplayedAs), "bad")
		total, next.From, next.Through = total+len(done.ReplayedAs), done.Next, done.Through
	}
	f.equal([]int{total, calls, f.counts("q").Dead}, []int{n, 2, n})
}

func TestOperatorsWhoReplayAtOnceMakeNoCopies(t *testing.T) {
	f := serve(t, Options{})
	f.create("queue", "q", "")
	f.send("q", slices.Repeat([]string{"{}"}, 100)...)
	f.kill("q", 100, "bad")
	var operators sync.WaitGroup
	for range 4 {
		operators.Go(func() {
			if w := f.call(replay+"q", `{"all":true}`); w.Code != 200 {
				t.Errorf("%d %s", w.Code, w.Body)
			}
		})
	}
	operators.Wait()
	f.equal(f.counts("q"), wire.Counts{Active: 100})
}

func TestWhatCannotBeReplayedIsNamedAndHoldsUpNothing(t *testing.T) {
	f := serve(t, Options{})
	const s = "t/Subscriptions/s"
	f.create("topic", "t", "")
	f.create("subscription", s, `"requiresSession":true`)
	f.send("t", "{}", `{"sessionId":"a","body":"to be damaged"}`, `{"sessionId":"a"}`)
	f.kill(s, 2, "bad")
	f.restart(func() {
		var ops []storage.Op
		check(f.disk.Scan(nil, []byte{0xff}, func(key, value []byte) error {
			if bytes.HasSuffix(value, []byte("to be damaged")) {
				ops = append(ops, storage.Op{Kind: storage.OpPut, Key: bytes.Clone(key), Value: bytes.Clone(value[:len(value)-1])})
			}
			return nil
		}))
		check(f.disk.Commit(ops))
	})
	damaged := f.browse(s + "/$DeadLetterQueue")[1]
	f.mentions(damaged.Undecodable+string(damaged.BodyBase64)+damaged.DeadLetterReason, "malformed", "to be damage", "bad")
	f.diagnosis(s+"/$DeadLetterQueue", 2, "can only be discarded")
	f.refused(400, "message 2: it cannot be decoded", replay+s, `{"sequenceNumbers":[2,3]}`)

	done := ask[wire.Triaged](f, replay+s, `{"all":true}`)
	f.equal(done.SequenceNumbers, []int64{3})
	f.mentions(text(done.Skipped), `1,"why":"SessionID`, `2,"why":"it cannot be decoded`)
	f.do(replay+s, `{"sequenceNumbers":[1],"edit":{"sessionId":"b"}}`)
	f.do(discard+s, `{"all":true,"filter":{"reason":"bad"}}`)
	f.equal([]any{f.counts(s), len(f.receive(s + "&session=b"))}, []any{wire.Counts{Active: 2}, 1})
}

func TestALongQueueIsCountedInParts(t *testing.T) {
	f := serve(t, Options{})
	f.create("queue", "q", `"defaultTimeToLive":"1s","deadLetterOnExpiration":true`)
	must(must(f.api.Namespace.Queue("q")).SendBatch(t.Context(), make([]broker.Message, 50_001)))
	f.clock.Advance(time.Second)
	first := ask[wire.Reasons](f, "GET /dead-letters?path=q", "")
	rest := ask[wire.Reasons](f, fmt.Sprint("GET /dead-letters?path=q&from=", first.Next), "")
	f.equal([]int{first.Total, first.Groups[0].Count, rest.Groups[0].Count, int(rest.Next)}, []int{50_001, 50_000, 1, 0})
}

func TestReasonsAreGroupedWithTheirNotes(t *testing.T) {
	f := serve(t, Options{})
	f.create("queue", "q", "")
	long := strings.Repeat("é", 600)
	start := f.clock.Now()
	for _, reason := range []string{"rare", long + "1", long + "2"} {
		f.send("q", "{}")
		f.kill("q", 1, reason)
		f.clock.Advance(time.Second)
	}
	note := ask[wire.Note](f, "PUT /dead-letters/note?path=q", `{"reason":"rare","owner":"billing","replay":"safe","text":"fixed","by":"ann"}`)
	f.equal(note, wire.Note{Reason: "rare", Owner: "billing", Replay: "safe", Text: "fixed", By: "ann (manager from 192.0.2.1)", At: f.clock.Now()})
	f.do("PATCH /entity?path=q", `{"userMetadata":"x"}`)
	f.restart(func() {})

	got := ask[wire.Reasons](f, "GET /dead-letters?path=q", "")
	f.equal([]any{got.Total, got.Notes, got.Groups[0].Count, got.Groups[0].Newest.Sub(got.Groups[0].Oldest)}, []any{3, []wire.Note{note}, 2, time.Second})
	f.equal(got.Groups[1], wire.Group{Reason: "rare", Description: "see rare", Count: 1, Oldest: start, Newest: start})
	f.equal(ask[wire.Triaged](f, discard+"q", text(wire.Triage{All: true, Filter: wire.Filter{Reason: &got.Groups[0].Reason}})).SequenceNumbers, []int64{2, 3})
	f.do("DELETE /dead-letters/note?path=q&reason=rare", "")
	f.equal(len(ask[wire.Reasons](f, "GET /dead-letters?path=q", "").Notes), 0)
}
