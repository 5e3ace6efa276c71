package cli

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/peeklock/peeklock/internal/client"
	"github.com/peeklock/peeklock/internal/connstr"
	"github.com/peeklock/peeklock/internal/wire"
)

func numbered(n int) string {
	var lines strings.Builder
	for i := range n {
		fmt.Fprintf(&lines, `{"body": "%d", "properties": {"n": %[1]d}}`+"\n", i+1)
	}
	return lines.String()
}

// kill dead-letters the first n messages, as a receiver would.
func (s shell) kill(path, reason string, n int) {
	api := must(client.New(s.srv.ConnectionString()))
	defer api.Close()
	a := &app{ctx: s.ctx, api: api}
	for n > 0 {
		settling := wire.Settling{Outcome: "dead-letter", Reason: reason, Description: "it broke"}
		for _, m := range must(call[wire.Page](a, http.MethodPost, "/messages/receive", params("path", path, "max", min(n, 100), "wait", "10s"), nil)).Messages {
			settling.LockTokens, n = append(settling.LockTokens, m.LockToken), n-1
		}
		if err := api.Call(s.ctx, http.MethodPost, "/messages/settle", params("path", path), settling, nil); err != nil {
			s.t.Fatal(err)
		}
	}
}

type writerFunc func([]byte) (int, error)

func (w writerFunc) Write(p []byte) (int, error) { return w(p) }

func TestSendPeekReceiveAndPurge(t *testing.T) {
	t.Chdir(t.TempDir())
	sh := start(t, false, "orders")
	if err := os.WriteFile("binary", []byte("\xff\x00"), 0o600); err != nil {
		t.Fatal(err)
	}
	sh.ok("send orders first --subject s --property a=1 --property b:=1").has("Sent message 1")
	sh.ok("send orders --file binary")
	sh.input("two\nlines").ok("send orders")
	sh.ok("send orders later --at 1h")
	sh.ok("peek orders").has("1 active", "0xff00", `two\nlines`, "4 scheduled")
	sh.ok("peek orders --state scheduled").has("later").lacks("first")
	sh.ok("peek orders --where b=1 --since 1h").has("first").lacks("later")
	sh.ok("peek orders --before 1h").has("No messages")
	sh.ok("peek orders 1").has(`property a: "1"`, "property b: 1", "subject: s", "why:")
	if _, remarks, _ := sh.run("peek orders --limit 2"); !strings.Contains(remarks, "--from 3") {
		t.Error(remarks)
	}
	sh.ok("receive orders --json").has(`"body":"first"`).lacks("lockToken")
	sh.ok("receive orders --count 5 --wait 0s").is("\xff\x00\ntwo\nlines\n")
	sh.fails("receive orders --wait 0s").has("no message came")
	sh.fails("purge orders").has("1 now", "--yes")
	sh.ok("purge orders --yes").has("Deleted 1 message")
	sh.wantCounts("orders", wire.Counts{})

	sh.fails("send orders x --file binary").has("twice")
	sh.fails("send orders --jsonl --subject s").has("each line")
	sh.fails("send orders x --property a:=b").has("no JSON")
	sh.fails("send orders x --at noon").has("--at")
	sh.fails("peek orders --state asleep").has("asleep")
}

func TestAPurgeOfATopicSaysWhatItLeaves(t *testing.T) {
	sh := start(t, false)
	sh.ok("topic create events")
	if _, remarks, err := sh.run("purge events --yes"); err != nil || !strings.Contains(remarks, "subscriptions keep theirs") {
		t.Errorf("%v, %q", err, remarks)
	}
}

func TestJSONLinesStopAtTheFirstBadLine(t *testing.T) {
	sh := start(t, false, "orders")
	sh.input(numbered(1200) + "\n").ok("send orders --jsonl").has("Sent 1200 messages")
	if all := decode[wire.Stored](sh.ok("peek orders --json --limit 0")); len(all) != 1200 || *all[1199].Body != "1200" {
		t.Errorf("peeked %d", len(all))
	}
	for _, bad := range []string{
		`{"boddy": "x"}`, `{"body": "x"} {}`, "null", "{", "{\"body\": \"\xff\"}", `{"body": "x", "truncated": true}`,
		`{"timeToLive": "soon"}`, `{"body": "` + strings.Repeat("x", 2<<20) + `"}`, // which only the server refuses
	} {
		sh.ok("purge orders --yes")
		sh.input(numbered(6)+"\n"+bad+"\n"+numbered(3)).fails("send orders --jsonl").has("line 8:", "the 6 messages before line 8", "tail -n +8")
		sh.wantCounts("orders", wire.Counts{Active: 6})
	}

	sh.ok("queue create once --duplicate-detection")
	sh.input(strings.Repeat(`{"messageId": "a"}`+"\n", 2)).ok("send once --jsonl").has("dropped 1 of them")
	sh.input("\n"+`{"messageId": "a"}`).ok("send once --jsonl --json").has(`"line":2`, `"duplicate":true`)
}

func TestASendWithoutAnAnswerIsCalledUncertain(t *testing.T) {
	sh := start(t, false)
	broken := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			panic(http.ErrAbortHandler)
		}
		fmt.Fprint(w, `{"path": "orders"}`)
	}))
	defer broken.Close()
	t.Setenv(client.Variable, connstr.Connection{Host: broken.Listener.Addr().String(), KeyName: "a", Key: "b"}.String())
	sh.input(numbered(3)).fails("send orders --jsonl").has("Perhaps sent, all or none: lines 1 to 3")
	sh.fails("send orders x").has("may have been stored")
}

func TestLinesAreSentAsTheyComeUntilAnInterrupt(t *testing.T) {
	sh := start(t, false, "orders")
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	in, producer := io.Pipe()
	defer producer.Close()
	go fmt.Fprint(producer, numbered(2)+`{"body"`)
	sender := sh
	sender.ctx, sender.in, sender.out = ctx, in, writerFunc(func(p []byte) (int, error) { interrupt(); return len(p), nil })
	sender.fails("send orders --jsonl --json").has("stopped", "the 2 messages before line 3")
	sh.wantCounts("orders", wire.Counts{Active: 2})
}

func TestAClosedPipeLosesNothing(t *testing.T) {
	sh := start(t, false, "orders")
	sh.input(numbered(5)).ok("send orders --jsonl")
	piped, writes := sh, 0
	piped.out = writerFunc(func(p []byte) (int, error) {
		if writes++; writes > 2 {
			return 0, syscall.EPIPE
		}
		return len(p), nil
	})
	piped.fails("receive orders --follow").has("stay in orders")
	sh.wantCounts("orders", wire.Counts{Active: 3})
	sh.ok("receive orders --follow --count 3").is("3\n4\n5\n")
}

func TestAnInterruptCompletesWhatWasPrinted(t *testing.T) {
	sh := start(t, false, "orders")
	sh.ok("send orders x")
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	follower := sh
	follower.ctx, follower.out = ctx, writerFunc(func(p []byte) (int, error) { interrupt(); return len(p), nil })
	follower.ok("receive orders --follow")
	sh.wantCounts("orders", wire.Counts{})
}

func TestReceiveFromSessions(t *testing.T) {
	sh := start(t, false)
	sh.ok("queue create carts --requires-session")
	for _, session := range []string{"a", "b", "c"} {
		sh.input(strings.Repeat(`{"body": "`+session+`", "sessionId": "`+session+`"}`+"\n", 40)).ok("send carts --jsonl")
	}
	sh.ok("sessions carts").has("b 40")
	sh.ok("receive carts --session b --count 99 --wait 0s").is(strings.Repeat("b\n", 40))
	sh.ok("receive carts --count 80")
	sh.wantCounts("carts", wire.Counts{})
}

func TestDeadLetterTriage(t *testing.T) {
	sh := start(t, false, "orders")
	sh.ok("dlq list").has("No dead letters")
	sh.input(numbered(6)).ok("send orders --jsonl")
	sh.kill("orders", "BadSchema", 3)
	sh.kill("orders", "Declined", 3)
	sh.ok("dlq list").has("orders 6")
	sh.ok("dlq list orders --reason Declined").has("Declined it broke").lacks("BadSchema")
	sh.ok("dlq note orders Declined --owner payments --text twice --by ann")
	sh.ok("dlq note orders Declined --replay unsafe")
	sh.ok("dlq reasons orders").has("BadSchema 3", "payments unsafe twice")
	sh.ok("dlq show orders 4").has("reason: Declined", "owner: payments")

	for line, warned := range map[string]bool{"--all": true, "1 4": true, "--where n>5": true, "1": false, "--reason BadSchema": false, "--where n<4": false} {
		if _, remarks, err := sh.run("dlq replay orders --dry-run " + line); err != nil || strings.Contains(remarks, "unsafe") != warned {
			t.Errorf("%s: %v, %q", line, err, remarks)
		}
	}
	sh.typing("n\n").fails("dlq replay orders --all").has("nothing was changed")
	sh.fails("dlq replay orders --all").has("--yes")
	sh.fails("dlq replay orders").has("--all")
	sh.fails("dlq replay orders 1 --all").has("in one way")
	sh.fails("dlq replay orders 1 99").has("99")
	sh.fails("dlq discard orders --all --yes --message-id", "").has("--message-id is empty")
	sh.fails("dlq discard orders --reason Declined").has("discard 3 dead letters", "--yes")
	sh.ok("dlq discard orders --all --dry-run").has("Would discard 6 dead letters")
	sh.wantCounts("orders", wire.Counts{Dead: 6})

	sh.ok("dlq replay orders 1 --set-body fixed --set-property v:=2 --remove-property n").has("Replayed 1 dead letter of orders: 1")
	sh.ok("receive orders --json").has(`"body":"fixed"`, `"v":2`).lacks(`"n":`)
	sh.typing("yes\n").ok("dlq discard orders --reason BadSchema").has("Discarded 2 dead letters of orders: 2 3")
	sh.ok("dlq replay orders --all --yes").has("Replayed 3")
	sh.wantCounts("orders", wire.Counts{Active: 3})
	sh.ok("dlq note orders Declined --delete")
	sh.fails("dlq note orders Declined").has("no note")
}

func TestPeekSaysWhereAMissingMessageIs(t *testing.T) {
	sh := start(t, false, "orders")
	sh.ok("peek orders").is("No messages.\n")
	sh.ok("send orders x --message-id o-1")
	sh.kill("orders", "r", 1)
	sh.fails("peek orders 1").has("was dead-lettered", "peeklock dlq show orders 1")
	sh.fails("peek orders 2").has("no message with sequence number 2")
	sh.ok("peek orders --message-id o-1").has("1 dead letter", "peeklock dlq list orders")
	sh.ok("peek orders --json").is("")
	sh.ok("topic create events")
	sh.ok("peek events").has("peeklock subscription list events")
	sh.fails("rule try events").has("write events/NAME")
}

func TestANoteOnAReasonThatNothingHasIsSavedWithAWarning(t *testing.T) {
	sh := start(t, false, "orders")
	sh.ok("send orders x")
	sh.kill("orders", "Declined", 1)
	for reason, warns := range map[string]bool{"Declined": false, "declined": true, "": true} {
		if _, stderr, err := sh.run("dlq note orders --replay unsafe", reason); err != nil || strings.Contains(stderr, "Warning") != warns {
			t.Errorf("a note on %q gave %q and %v", reason, stderr, err)
		}
		sh.ok("dlq note orders", reason).has("unsafe")
	}
}

func TestZeroIsNotTakenForADefault(t *testing.T) {
	sh := start(t, true, "orders")
	sh.input("{nonsense}\n").fails("send orders --jsonl").has("line 1", "Nothing was sent")
	sh.fails("fault add server-busy --count 0").has("never strike")
	sh.fails("fault add server-busy --rate 0").has("never strike")
	sh.ok("fault add lost-lock")
	sh.ok("fault add server-busy --rate 0.5")
	sh.ok("fault list").has("lost-lock (all) (all) 1 1 - 0", "server-busy (all) (all) (no end) 0.5 - 0")
}

func TestWhatTriagePassesOverIsAFailure(t *testing.T) {
	sh := start(t, false)
	sh.ok("queue create orders --max-message-size-kb 1024")
	sh.ok("send orders locked")
	sh.ok("send orders", strings.Repeat("x", 1000<<10))
	sh.ok("send orders fine")
	sh.kill("orders", "r", 3)
	dead := must(sh.srv.Namespace().Queue("orders")).DeadLetters()
	must(dead.TryReceive(t.Context()))
	sh.fails("dlq replay orders --all --set-property", "pad="+strings.Repeat("x", 30<<10)).has("1 dead letter that a receiver has locked", "The first is 2:")
	sh.wantCounts("orders", wire.Counts{Active: 1, Dead: 2})
}

func TestAFailedForwardIsReplayedToItsTarget(t *testing.T) {
	sh := start(t, false, "back")
	sh.ok("queue create front --forward-to back")
	sh.ok("queue disable back")
	sh.ok("send front x")
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	dead := must(sh.srv.Namespace().Queue("front")).DeadLetters()
	if err := dead.Abandon(ctx, must(dead.Receive(ctx))); err != nil { // which waits for the forward to fail
		t.Fatal(err)
	}
	sh.ok("dlq reasons front").has("MessagingEntityDisabled 1")
	sh.ok("queue enable back")
	sh.ok("dlq replay front --all")
	sh.ok("receive back --wait 20s").is("x\n")

	const transfers = "front/$Transfer/$DeadLetterQueue"
	sh.ok("dlq export", transfers).is("")
	sh.fails("dlq replay --all", transfers).has("send it there")
}

func TestAReplayCanGiveAMissingSession(t *testing.T) {
	sh := start(t, false)
	sh.ok("topic create events")
	sh.ok("subscription create events/carts --requires-session")
	sh.ok("send events x")
	sh.fails("dlq replay events/carts --all").has("passed over 1")
	sh.ok("dlq replay events/carts --set-session-id a --reason", "Session id is null.")
	sh.ok("receive events/carts --session a").is("x\n")
}

func TestTriageCoversAQueueLongerThanOneCall(t *testing.T) {
	const n = 2100
	sh := start(t, false)
	sh.ok("topic create events")
	sh.ok("subscription create events/audit")
	sh.ok("subscription create events/other")
	sh.input(numbered(n)).ok("send events --jsonl")
	sh.kill("events/Subscriptions/audit", "r", n)
	sh.fails("dlq list events").has("is a topic")
	sh.ok("dlq reasons events/audit").has("r 2100")
	out, remarks, err := sh.typing("").run("dlq replay events/audit --all")
	if err != nil || !strings.Contains(out, "Replayed 2100") || !strings.Contains(remarks, " replayed") {
		t.Errorf("%v: %s %q", err, out, remarks)
	}
	sh.wantCounts("events/audit", wire.Counts{Active: n})
	sh.wantCounts("events/other", wire.Counts{Active: n})
}

func TestAnExportCanBeSent(t *testing.T) {
	sh := start(t, false, "orders", "copy")
	lines := `{"body": "` + strings.Repeat("é", 100_000) + `", "messageId": "a", "correlationId": "c", "timeToLive": "1h"}
		{"bodyBase64": "/wA=", "messageId": "b", "properties": {"at": {"type": "timestamp", "value": "2030-01-01T00:00:00Z"}}}
		{"value": 12, "messageId": "c"}`
	sh.input(lines).ok("send orders --jsonl")
	before := decode[wire.Message](sh.ok("peek orders --json"))
	sh.kill("orders", "r", 3)
	sh.input(sh.ok("dlq export orders").text).ok("send copy --jsonl")
	if after := decode[wire.Message](sh.ok("peek copy --json")); len(*after[0].Body) != 200_000 || !reflect.DeepEqual(before, after) {
		t.Errorf("before: %+v\nafter: %+v", before, after)
	}
	sh.ok("purge orders --yes")
	sh.wantCounts("orders", wire.Counts{Dead: 3})
	sh.ok("receive orders/$DeadLetterQueue")
	sh.ok("purge orders/$DeadLetterQueue --yes").has("Deleted 2")
}
