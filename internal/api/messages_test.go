package api

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/peeklock/peeklock/internal/wire"
)

func TestAMessageComesBackAsSent(t *testing.T) {
	f := serve(t, Options{})
	f.create("queue", "q", "")
	sent := []string{
		`{"body":"héllo","messageId":"m","correlationId":"c","sessionId":"s","subject":"j","contentType":"text/plain","to":"t","replyTo":"r","replyToSessionId":"rs",` +
			`"partitionKey":"p","timeToLive":"1h0m0s","scheduledAt":"2030-01-02T00:00:00Z","properties":{"a":1,"b":{"type":"int","value":"2"}}}`,
		`{"bodyBase64":"/wD/AA==","messageId":"m"}`,
		`{"value":"héllo","messageId":"m"}`,
		`{"value":{"type":"map","value":{"a":1.5}},"messageId":"m"}`,
		`{"body":"","messageId":"m"}`,
	}
	f.send("q", sent...)
	for i, m := range f.browse("q") {
		f.equal(text(m.Message), sent[i])
	}
	short := f.browse("q&bodyLimit=2")
	f.equal([]any{*short[0].Body, short[1].BodyBase64, string(short[2].Value), len(short[3].Value)}, []any{"h", []byte{255, 0}, `"h"`, 0})
	f.equal([]bool{short[0].Truncated, short[1].Truncated, short[2].Truncated, short[3].Truncated, short[4].Truncated}, []bool{true, true, true, true, false})
}

// scan follows next to the end.
func (f *fixture) scan(query string) (found []int64, calls int) {
	f.Helper()
	for from := int64(1); from != 0; calls++ {
		page := ask[wire.Page](f, fmt.Sprint("GET /messages?path=", query, "&from=", from), "")
		found, from = append(found, numbers(page.Messages)...), page.Next
	}
	return found, calls
}

func TestFiltersFindEachMatchOnceInBoundedParts(t *testing.T) {
	f := serve(t, Options{})
	f.create("queue", "q", "")
	filler := slices.Repeat([]string{"{}"}, 2100)
	f.send("q", `{"messageId":"m","properties":{"Contract-Version":2,"version":"9"}}`)
	f.send("q", filler...)
	f.clock.Advance(time.Hour)
	f.send("q", `{"correlationId":"c","properties":{"x-schema_version":"2","n":7}}`, `{"messageId":"m"}`)
	f.kill("q", 1, "rare")
	f.kill("q", len(filler), "common")
	f.kill("q", 1, "rare")
	f.kill("q", 1, "")
	const dead = "q/$DeadLetterQueue&"
	for query, want := range map[string][]int64{
		"messageId=m": {1, 2103}, "correlationId=c": {2102}, "contractVersion=2&limit=1": {1, 2102}, "reason=rare": {1, 2102}, "reason=": {2103},
		"since=2030-01-01T01:00:00Z": {2102, 2103}, "before=2030-01-01T01:00:00Z&messageId=m": {1}, "state=locked,deferred": nil,
		"where=" + url.QueryEscape("n > 5 AND sys.DeliveryCount = 1 AND DeadLetterReason = 'rare'"): {2102},
	} {
		if got, _ := f.scan(dead + query); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", query, got, want)
		}
	}
	_, calls := f.scan(dead + "messageId=none")
	f.equal(calls, 2)
	common, _ := f.scan(dead + "reason=common&limit=333")
	f.equal([]any{len(common), len(slices.Compact(common)), slices.IsSorted(common)}, []any{len(filler), len(filler), true})
}

func (f *fixture) diagnosis(path string, number int, parts ...string) {
	f.Helper()
	f.mentions(ask[wire.Stored](f, fmt.Sprint("GET /message?path=", path, "&sequence=", number), "").Diagnosis, parts...)
}

func TestDiagnosis(t *testing.T) {
	f := serve(t, Options{})
	f.create("queue", "q", `"maxDeliveryCount":2`)
	f.send("q", "{}", "{}", "{}", `{"scheduledAt":"2030-01-04T00:00:00Z"}`)
	f.diagnosis("q", 1, "first in line", "No receiver is attached")
	f.diagnosis("q", 3, "behind 2 messages")
	f.diagnosis("q", 4, "scheduled for 2030-01-04 00:00:00 UTC")
	f.receive("q")
	f.diagnosis("q", 1, "locked by 192.0.2.1:1234", "until 2030-01-01 00:01:00", "delivery 1 of 2", "delivered again")
	f.clock.Advance(time.Minute)
	f.diagnosis("q", 1, "after 1 failed delivery")
	held := f.receive("q&max=2")
	f.diagnosis("q", 1, "it is dead-lettered")
	f.settle("q", wire.Settling{Outcome: "abandon"}, held[0])
	f.settle("q", wire.Settling{Outcome: "defer"}, held[1])
	f.diagnosis("q/$DeadLetterQueue", 1, `"MaxDeliveryCountExceeded" after 2 deliveries`)
	f.diagnosis("q", 2, "deferred", "sequence number, 2")
	f.do("PATCH /entity?path=q", `{"status":"Disabled"}`)
	f.diagnosis("q", 3, "switched off")

	f.create("queue", "s", `"requiresSession":true`)
	f.send("s", `{"sessionId":"a"}`, `{"sessionId":"a"}`, `{"sessionId":"b"}`)
	f.diagnosis("s", 2, `Nobody holds its session "a", which has 2 messages`, "Start a session receiver")
	held = f.receive("s")
	f.diagnosis("s", 2, "waits for message 1, which is locked by")
	f.settle("s", wire.Settling{Outcome: "release"}, held...)
	f.receive("s&session=a")
	f.diagnosis("s", 2, `session "a" is held by 192.0.2.1`)
	f.diagnosis("s", 3, "busy with 1 other session")
}

func (f *fixture) timeline(path string, number int64) string {
	var words []string
	for _, e := range ask[wire.Stored](f, fmt.Sprint("GET /message?path=", path, "&sequence=", number), "").Timeline {
		words = append(words, strings.TrimSpace(e.Kind+" "+e.Detail))
	}
	return strings.Join(words, ", ")
}

func TestTheTimelineSaysWhereAMessageCameFrom(t *testing.T) {
	f := serve(t, Options{})
	f.create("queue", "last", "")
	f.create("queue", "first", `"forwardTo":"last"`)
	f.send("first", "{}")
	f.receive("last&wait=1m")
	f.equal(f.timeline("last", 1), "forwarded from first, enqueued, locked")
}

func TestASessionIsHeldUntilItsMessagesAreSettled(t *testing.T) {
	f := serve(t, Options{})
	f.create("queue", "q", `"requiresSession":true`)
	f.send("q", `{"sessionId":"a"}`, `{"sessionId":"b"}`, `{"sessionId":"b"}`, `{"sessionId":"b"}`)
	held := f.receive("q&session=b&max=2")
	f.equal(numbers(held), []int64{2, 3})
	list := ask[wire.SessionList](f, "GET /sessions?path=q", "")
	f.equal([]any{list.Total, list.Sessions[0].ID, list.Sessions[0].LockedUntil}, []any{2, "b", held[0].LockedUntil})
	f.settle("q", wire.Settling{Outcome: "complete"}, held[0])
	f.refused(409, "session", "POST /messages/receive?path=q&session=b", "")
	f.settle("q", wire.Settling{Outcome: "complete"}, held[1])
	f.equal(numbers(f.receive("q&session=b")), []int64{4})
	f.equal(len(f.receive("q&session=none"))+len(f.receive("q&session=none")), 0)
	f.clock.Advance(2 * time.Minute)
	f.receive("q&session=a")
	f.equal(len(f.api.loans.byToken), 1)
}

type gone struct{ *httptest.ResponseRecorder }

func (gone) Write([]byte) (int, error) { return 0, errors.New("broken pipe") }

func TestAReceiveWhoseCallerHasGoneLosesNothing(t *testing.T) {
	for _, c := range [][2]string{{"", ""}, {`"requiresSession":true`, "&session=a"}} {
		synctest.Test(t, func(t *testing.T) {
			f := serve(t, Options{})
			f.create("queue", "q", c[0])
			line := "POST /messages/receive?path=q&wait=30s" + c[1]
			f.equal(len(f.receive("q&wait=30s"+c[1])), 0)

			ctx, leave := context.WithCancel(t.Context())
			go f.api.ServeHTTP(httptest.NewRecorder(), request(ctx, line, ""))
			synctest.Wait()
			leave()
			synctest.Wait()
			f.send("q", `{"sessionId":"a"}`)
			f.api.ServeHTTP(gone{httptest.NewRecorder()}, request(t.Context(), line, ""))
			f.equal(f.receive("q" + c[1])[0].DeliveryCount, 1)
		})
	}
}
