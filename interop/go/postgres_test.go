package interop

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	sb "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/storage/postgres/pgtest"
	"github.com/peeklock/peeklock/internal/storage/teststore"
)

// Under scripts/postgres-test.sh, each in-process server has a database.
func init() {
	if beside := os.Getenv(pgtest.Variable); beside != "" {
		teststore.URL = func(t testing.TB) string {
			url, err := pgtest.CreateBeside(beside)
			if err != nil {
				t.Fatal(err)
			}
			return url
		}
	}
}

func (p *process) awaitHealth(status int) {
	p.t.Helper()
	ctx := patient(p.t)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+p.addr()+"/health", nil)
	check(p.t, err)
	for {
		response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
		check(p.t, err)
		response.Body.Close()
		if response.StatusCode == status {
			return
		}
		check(p.t, clockx.SleepUntil(ctx, clockx.Real(), now().Add(20*time.Millisecond)))
	}
}

func TestPostgresMayRestartUnderAServer(t *testing.T) {
	t.Parallel()
	database, book := pgtest.New(t), newLedger(1<<10)
	url := database.URL("postgres")
	p := serve(t, url)
	launch(t, serveCommand(t, url)).wantFailure("in use by another Peeklock server")
	idle := p.connect(carts)
	idle.sendToSession("A", "before")
	l := startLoad(t, p, book)
	check(t, l.runFor(200))

	database.Kill()
	p.awaitHealth(http.StatusServiceUnavailable)
	if err := idle.sender.SendMessage(idle.ctx, sessionMessage("B", "refused"), nil); err == nil {
		t.Fatal("a send was confirmed with no database")
	}

	// The SDK's own retries carry a send over the outage, which they do only for errors that it takes for passing.
	retrying := connectWith(t, p.connectionString, carts, sb.RetryOptions{MaxRetries: 1000, RetryDelay: 20 * time.Millisecond, MaxRetryDelay: 100 * time.Millisecond})
	sent := make(chan error, 1)
	go func() { sent <- retrying.sender.SendMessage(retrying.ctx, sessionMessage("A", "during"), nil) }()
	check(t, clockx.SleepUntil(idle.ctx, clockx.Real(), now().Add(300*time.Millisecond))) // for its first attempts to fail
	check(t, errors.Join(database.Start(), <-sent))
	p.awaitHealth(http.StatusOK)
	l.stop()
	idle.sendToSession("A", "after")
	idle.receive(idle.accept("A"), "before", "during", "after")

	l = startLoad(t, p, book)
	check(t, l.runFor(200))
	p.kill()
	l.stop()
	if log := p.stderr.String(); strings.Contains(log, pgtest.Password) || !strings.Contains(log, "the database is back") {
		t.Errorf("the log has the password, or no word of the outage:\n%s", log)
	}
	drainAndAudit(t, serve(t, url), book)
}

func TestPostgresTakesABackupFromPebbleAndGivesOneBack(t *testing.T) {
	t.Parallel()
	url, dir := pgtest.New(t).URL("postgres"), t.TempDir()
	leave := func(p *process) string {
		file := filepath.Join(t.TempDir(), "peeklock.backup")
		equal(t, "exit status of backup", launch(t, command(t, "backup", file, "--connection-string", p.connectionString)).exitCode(), 0)
		p.stop(os.Interrupt)
		return file
	}

	p := serve(t, t.TempDir())
	p.connect(orders).send("completed", "from Pebble")
	sessions := p.connect(carts)
	check(t, sessions.accept("A").SetSessionState(sessions.ctx, []byte("step 1"), nil))
	file := leave(p)
	launch(t, command(t, "restore", file, "--store", url, "--data", dir)).wantFailure("leave one out")
	launch(t, command(t, "restore", file, "--store", "mysql://127.0.0.1")).wantFailure("not a PostgreSQL URL")
	said, err := command(t, "restore", file, "--store", url).CombinedOutput()
	if err != nil || !strings.Contains(string(said), "into PostgreSQL database postgres") || strings.Contains(string(said), pgtest.Password) {
		t.Fatalf("restore gave %v: %s", err, said)
	}
	launch(t, command(t, "restore", file, "--store", url)).wantFailure("already holds data")

	p = serve(t, url)
	a := p.connect(orders)
	r := a.receiver()
	check(t, r.CompleteMessage(a.ctx, a.next(r, "completed", 1), nil))
	a.send("from PostgreSQL")
	back := command(t, "restore", leave(p), "--data", dir)
	back.Env = append(back.Env, "PEEKLOCK_STORE="+url) // the flag overrides it
	equal(t, "exit status of restore", launch(t, back).exitCode(), 0)

	p = serve(t, dir)
	a, sessions = p.connect(orders), p.connect(carts)
	a.peek(a.receiver(), "from Pebble", "from PostgreSQL")
	sessions.wantState(sessions.accept("A"), "step 1")
}
