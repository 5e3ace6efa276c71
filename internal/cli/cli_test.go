package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/spf13/cobra"
	"go.uber.org/goleak"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/client"
	"github.com/peeklock/peeklock/internal/connstr"
	"github.com/peeklock/peeklock/internal/wire"
	"github.com/peeklock/peeklock/server"
	"github.com/peeklock/peeklock/server/servertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// shell runs commands against a server of its own. Its methods that set
// something return a copy.
type shell struct {
	t        *testing.T
	srv      *server.Server
	ctx      context.Context
	in       io.Reader
	out      io.Writer
	terminal bool
}

func start(t *testing.T, dev bool, queues ...string) shell {
	config := server.Config{Dev: dev}
	for _, name := range queues {
		config.Queues = append(config.Queues, server.Queue{Name: name})
	}
	return startWith(t, config)
}

func startWith(t *testing.T, config server.Config) shell {
	config.Listen, config.Memory, config.Logger = []string{"127.0.0.1:0"}, true, slog.New(slog.DiscardHandler)
	srv := must(server.Start(t.Context(), config))
	t.Cleanup(func() { _ = srv.Close(context.Background()) })
	t.Setenv(client.Variable, srv.ConnectionString())
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute) // so that a wait for what never comes names its test
	t.Cleanup(cancel)
	return shell{t: t, srv: srv, ctx: ctx, in: strings.NewReader("")}
}

func (s shell) input(text string) shell { s.in = strings.NewReader(text); return s }
func (s shell) typing(text string) shell {
	s.terminal = true
	return s.input(text)
}

// run splits the line at spaces, and adds the other arguments whole.
func (s shell) run(line string, more ...string) (stdout, stderr string, err error) {
	var out, remarks bytes.Buffer
	root := &cobra.Command{Use: "peeklock", SilenceUsage: true, SilenceErrors: true}
	root.AddCommand((&app{isTerminal: func(any) bool { return s.terminal }}).commands()...)
	root.SetArgs(append(strings.Fields(line), more...))
	root.SetIn(s.in)
	root.SetErr(&remarks)
	if root.SetOut(&out); s.out != nil {
		root.SetOut(s.out)
	}
	err = root.ExecuteContext(s.ctx)
	return out.String(), remarks.String(), err
}

// printed is output with the checks on it, which take any run of spaces as one.
type printed struct {
	t    *testing.T
	text string
}

func (s shell) ok(line string, more ...string) printed {
	s.t.Helper()
	out, _, err := s.run(line, more...)
	if err != nil {
		s.t.Fatalf("%s %q: %v", line, more, err)
	}
	return printed{s.t, out}
}

func (s shell) fails(line string, more ...string) printed {
	s.t.Helper()
	out, _, err := s.run(line, more...)
	if err == nil {
		s.t.Fatalf("%s %q succeeded: %s", line, more, out)
	}
	return printed{s.t, err.Error()}
}

func (p printed) contains(part string) bool {
	return strings.Contains(strings.Join(strings.Fields(p.text), " "), part)
}

func (p printed) has(parts ...string) printed {
	p.t.Helper()
	for _, part := range parts {
		if !p.contains(part) {
			p.t.Errorf("no %q in:\n%s", part, p.text)
		}
	}
	return p
}

func (p printed) lacks(part string) {
	p.t.Helper()
	if p.contains(part) {
		p.t.Errorf("%q is in:\n%s", part, p.text)
	}
}

func (p printed) is(want string) {
	p.t.Helper()
	if p.text != want {
		p.t.Errorf("got %.300q, want %.300q", p.text, want)
	}
}

func decode[T any](p printed) (all []T) {
	p.t.Helper()
	for line := range strings.Lines(p.text) {
		var v T
		if err := json.Unmarshal([]byte(line), &v); err != nil {
			p.t.Fatalf("%v: %s", err, line)
		}
		all = append(all, v)
	}
	return all
}

func (s shell) wantCounts(entity string, want wire.Counts) {
	s.t.Helper()
	if got := decode[wire.Entity](s.ok("stats --json", entity))[0].Counts; got != want {
		s.t.Errorf("%s has %+v, want %+v", entity, got, want)
	}
}

func TestEntitiesFromCreationToDeletion(t *testing.T) {
	sh := start(t, false)
	sh.ok("queue list").has("No queues")
	sh.ok("queue create orders --lock-duration 90s --max-delivery-count 3 --dead-letter-on-expiration --ttl 3d")
	sh.ok("queue update orders --max-delivery-count 4 --dead-letter-on-expiration=false")
	sh.ok("queue show ORDERS").has("lock-duration: 1m30s", "max-delivery-count: 4", "dead-letter-on-expiration: false", "ttl: 72h")
	sh.ok("queue disable orders")
	sh.fails("send orders x").has("disabled")
	sh.ok("queue enable orders")
	sh.ok("topic create shop/events")
	sh.ok("subscription create shop/events/audit")
	sh.ok("subscription create shop/events/Subscriptions/copy --forward-to orders --filter 1=0")
	sh.ok("subscription update shop/events/copy --forward-to", "")
	sh.ok("subscription show shop/events/copy").lacks("orders")
	sh.ok("send shop/events x")
	sh.ok("subscription list shop/events").has("shop/events/Subscriptions/audit subscription Active 1", "copy subscription Active 0").lacks("orders")
	sh.ok("stats --sort active --limit 1").has("audit", "(all 4)").lacks("orders")
	sh.ok("config export").has(`"shop/events"`, `"MaxDeliveryCount": 4`)

	sh.fails("queue create orders").has("exists")
	sh.fails("queue update orders").has("no setting")
	sh.fails("queue delete shop/events --yes").has("is a topic")
	sh.fails("topic create t --lock-duration 1m").has("unknown flag")
	sh.fails("subscription create audit").has("TOPIC/NAME")
	sh.fails("topic delete shop/events").has("2 subscriptions and 1 message", "--yes")
	sh.typing("\n").fails("topic delete shop/events").has("nothing was changed")
	sh.input("y\n").fails("topic delete shop/events").has("--yes")
	sh.typing("y\n").ok("topic delete shop/events")
	sh.ok("queue delete orders --yes")
	sh.ok("stats --json").is("")
}

func TestEverySettingHasAFlagOnTheKindsThatHaveIt(t *testing.T) {
	if flags, fields := len(settingsOf(&wire.Settings{})), reflect.TypeFor[wire.Settings]().NumField(); flags != fields {
		t.Errorf("%d flags for %d settings", flags, fields)
	}
	sh := start(t, false)
	for _, line := range []string{"queue create q", "topic create t", "subscription create t/s"} {
		e := decode[wire.Entity](sh.ok(line, "--json"))[0]
		for _, s := range settingsOf(&e.Settings) {
			if has := !reflect.ValueOf(s.field).Elem().IsNil(); has != strings.Contains(s.kinds, line[:1]) {
				t.Errorf("%s: the server has %s: %v", line, s.flag, has)
			}
		}
	}
}

func TestNames(t *testing.T) {
	sh := start(t, false, "orders", "events/audit")
	sh.ok("topic create events")
	sh.ok("subscription create events/audit")
	sh.ok("subscription create events/billing")
	sh.ok("stats events/audit").has("queue: events/audit")
	sh.ok("stats events/billing").has("subscription: events/Subscriptions/billing")
	sh.fails("peek odrers").has("did you mean orders?")
	sh.fails("peek billing").has("did you mean events/Subscriptions/billing?")
	sh.fails("queue show zebra").has("peeklock queue list")
	sh.fails("purge orders/ --yes").has("single quotes")
	sh.fails("queue delete orders/$DeadLetterQueue --yes").has("name the entity itself")
	sh.fails("queue nonsense").has("unknown command")
	sh.fails("rule show events/audit").has("peeklock rule show SUBSCRIPTION RULE")

	sh.ok("__complete peek or").is("orders\n:4\n")
	sh.ok("__complete topic show", "").is("events\n:4\n")
	sh.ok("__complete subscription show events/b").is("events/billing\n:4\n")
	sh.ok("__complete dlq list events/Subscriptions/a").is("events/Subscriptions/audit\n:4\n")
	sh.ok("__complete rule show events/audit", "").is("$Default\n:4\n")
	sh.ok("__complete fault add lost-l").is("lost-lock\n:4\n")
}

func TestRules(t *testing.T) {
	sh := start(t, false)
	sh.ok("topic create events")
	sh.ok("subscription create events/audit")
	_, remarks, err := sh.run("rule create events/audit large --filter amount>1000 --action", "SET big = TRUE")
	if err != nil || !strings.Contains(remarks, "$Default still takes every message") {
		t.Fatal(err, remarks)
	}
	sh.fails("rule delete events/audit $Default").has("--yes")
	sh.ok("rule delete events/audit $Default --yes")
	sh.ok("rule create events/audit paid --match-subject paid --match-property tier:=2")
	sh.ok("rule update events/audit large --filter amount>10")
	sh.ok("rule list events/audit").has("large amount>10 SET big = TRUE", `paid match subject="paid", tier=2`)
	sh.ok("rule try events/audit --property amount:=12").has("large matches", "big=true", "paid does not match")
	sh.ok("rule try --filter amount>10").has("does not match", "unknown")
	sh.ok("rule update events/audit large --action", "")
	sh.ok("rule show events/audit LARGE").has("filter: amount>10").lacks("SET")

	sh.fails("rule create events/audit r").has("--filter")
	sh.fails("rule create events/audit r --filter 1=1 --match-to x").has("one filter")
	sh.fails("rule create events/audit r --match-subject paid --match-to", "").has("--match-to is empty")
	sh.fails("rule show events/audit nope").has("no rule")
	sh.fails("rule try events/audit --filter 1=1").has("not both")
}

func TestControls(t *testing.T) {
	sh := start(t, true, "orders")
	sh.ok("clock freeze").has("frozen")
	sh.ok("send orders later --at 3d")
	sh.ok("clock advance 71h")
	sh.ok("send orders later --at 2h")
	sh.wantCounts("orders", wire.Counts{Scheduled: 2})
	sh.ok("clock advance 1h")
	sh.wantCounts("orders", wire.Counts{Active: 1, Scheduled: 1})
	sh.ok("clock resume").has("running")
	sh.ok("reset --yes").has("Deleted 2 messages")

	sh.fails("fault add delay odrers --delay 1s").has("did you mean orders")
	for _, kind := range faultKinds {
		sh.ok("fault add " + strings.Replace(kind, "delay", "delay --delay 1s", 1) + " orders --count 2")
	}
	sh.fails("fault remove", "")
	sh.ok("fault remove 1")
	sh.ok("fault list").has("lost-lock orders").lacks("delay")
	sh.ok("fault clear")
	sh.ok("fault list").has("No faults")
}

func TestResetWorksOnAServertestServer(t *testing.T) {
	t.Setenv(client.Variable, servertest.Start(t, "orders").ConnectionString)
	sh := shell{t: t, ctx: t.Context()}
	sh.ok("send orders x")
	sh.ok("reset --yes").has("Deleted 1 message")
}

func TestATokenKeepsToItsScopeAndLifetime(t *testing.T) {
	sh := start(t, false, "orders", "other")
	status := func(token printed, method, path string) int {
		r := must(http.NewRequestWithContext(t.Context(), method, "http://"+sh.srv.Addrs()[0].String()+path, nil))
		r.Header.Set("Authorization", strings.TrimSpace(token.text))
		r.Close = true
		answer, err := new(http.Transport).RoundTrip(r)
		if err != nil {
			t.Fatal(err)
		}
		defer answer.Body.Close()
		return answer.StatusCode
	}
	whole, scoped := sh.ok("token"), sh.ok("token --scope orders")
	got := []int{status(whole, "GET", "/metrics"), status(scoped, "GET", "/metrics"), status(scoped, "POST", "/orders/messages"), status(scoped, "POST", "/other/messages")}
	if !reflect.DeepEqual(got, []int{200, 401, 201, 401}) {
		t.Errorf("got %v", got)
	}

	const year = 365 * 24 * time.Hour
	before := clockx.Real().Now().Truncate(time.Second)
	long := decode[token](sh.ok("token --json --lifetime 365d"))[0]
	if long.ExpiresAt.Before(before.Add(year)) || long.ExpiresAt.After(clockx.Real().Now().Add(year)) || !strings.Contains(long.Token, fmt.Sprint("se=", long.ExpiresAt.Unix())) {
		t.Errorf("got %+v", long)
	}
	for _, wide := range []string{"", "/", "orders/", "?", "%2F"} {
		sh.fails("token --scope", wide).has("--scope")
	}
	sh.fails("token --lifetime 0s").has("--lifetime")
	sh.fails("token --lifetime soon").has("--lifetime")
}

func TestFailuresNameTheirFix(t *testing.T) {
	sh := start(t, false)
	sh.ok("health").has("is healthy")
	sh.ok("version --server").has("peeklock devel at")
	sh.ok("clock show")
	for _, line := range []string{"clock advance 1h", "reset", "fault list"} {
		sh.fails(line).has("--dev")
	}
	wrongKey := strings.Replace(sh.srv.ConnectionString(), connstr.WellKnownKey, "hush", 1)
	sh.fails("stats --connection-string", wrongKey).has("refused the key", client.Variable).lacks("hush")
	sh.fails("stats --connection-string", "").has("is empty")

	for _, status := range []int{http.StatusOK, http.StatusFound, http.StatusNotFound, http.StatusServiceUnavailable} {
		stranger := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "<html>", status) }))
		to := connstr.Connection{Host: stranger.Listener.Addr().String(), KeyName: "a", Key: "b"}.String()
		sh.fails("peek orders --connection-string", to).has("does not answer as Peeklock does")
		sh.fails("health --connection-string", to)
		stranger.Close()
	}

	if err := sh.srv.Close(t.Context()); err != nil {
		t.Fatal(err)
	}
	sh.fails("stats").has("cannot reach", "peeklock serve")
	sh.fails("health").has("cannot reach")
	sh.ok("version").has("peeklock devel")
	sh.ok("__complete peek o").is(":4\n")
}

func TestUsersTextCannotSteerATerminal(t *testing.T) {
	const evil = "a\x1b[2J\u009b\u202e\x7f\rz"
	sh := start(t, false, "orders").typing("")
	sh.ok("queue update orders --user-metadata", "a\u009bz")
	sh.ok("send orders", evil+strings.Repeat("x", 5000), "--message-id", evil, "--property", evil+"="+evil)
	sh.ok("send orders", evil)
	sh.kill("orders", evil, 1)
	sh.ok("dlq note orders", evil, "--owner", evil, "--text", evil, "--replay", "unsafe")
	for _, line := range []string{
		"peek orders", "peek orders 2", "peek orders --json", "queue show orders", "config export",
		"dlq list orders", "dlq reasons orders", "dlq show orders 1", "dlq export orders", "dlq replay orders --all --dry-run", "receive orders",
	} {
		out, remarks, err := sh.run(line)
		if strings.Contains(remarks, "\rz") || strings.ContainsFunc(out+strings.ReplaceAll(remarks, "\r", ""), func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) || err != nil {
			t.Errorf("%s: %v: %.300q %q", line, err, out, remarks)
		}
	}
	sh.ok("dlq show orders 1").has(`a\x1b[2J`, "--json gives the whole body")
	if got := decode[wire.Stored](sh.ok("dlq export orders"))[0].MessageID; got != evil {
		t.Errorf("JSON changed the id to %q", got)
	}
}
