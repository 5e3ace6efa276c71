package interop

import (
	"os"
	"path/filepath"
	"testing"
)

func TestBackupUnderLoadRestoresAConsistentCopy(t *testing.T) {
	t.Parallel()
	dir, book := t.TempDir(), newLedger(1<<10)
	p := serve(t, dir)
	sessions := p.connect(carts)
	check(t, sessions.accept("A").SetSessionState(sessions.ctx, []byte("step 1"), nil))
	l := startLoad(t, p, book)
	check(t, l.runFor(1000))

	book.freeze()
	file := filepath.Join(t.TempDir(), "peeklock.backup")
	backup := command(t, "backup", file)
	backup.Env = append(backup.Env, "PEEKLOCK_CONNECTION_STRING="+p.connectionString)
	equal(t, "exit status of backup", launch(t, backup).exitCode(), 0)
	check(t, l.runFor(1)) // the server carries on
	p.stop(os.Interrupt)
	l.stop()

	launch(t, command(t, "restore", file, "--data", dir)).wantFailure("already holds a store")
	restored := t.TempDir()
	equal(t, "exit status of restore", launch(t, command(t, "restore", file, "--data", restored)).exitCode(), 0)
	p = serve(t, restored)
	sessions = p.connect(carts)
	sessions.wantState(sessions.accept("A"), "step 1")

	drainAndAudit(t, p, book)
}
