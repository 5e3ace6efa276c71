package postgres_test

import (
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/postgres"
	"github.com/peeklock/peeklock/internal/storage/postgres/pgtest"
	"github.com/peeklock/peeklock/internal/storage/storagetest"
)

// common is the server of the tests that do not stop theirs.
var (
	common       *pgtest.Server
	launchCommon = sync.OnceValue(func() (err error) {
		common, err = pgtest.Launch("autovacuum=off", "max_connections=200")
		return err
	})
)

type suite struct{ *testing.M }

func (s suite) Run() int {
	code := s.M.Run()
	if common != nil {
		common.Close()
	}
	return code
}

func TestMain(m *testing.M) { goleak.VerifyTestMain(suite{m}) }

func database(t testing.TB) string {
	pgtest.Require(t)
	must(t, launchCommon())
	return common.Database(t)
}

func open(t testing.TB, url string) *postgres.Store {
	t.Helper()
	s, err := postgres.Open(t.Context(), url, postgres.Options{})
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func openShared(t testing.TB, url string) *postgres.Shared {
	t.Helper()
	s, err := postgres.OpenShared(t.Context(), url, postgres.Options{})
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func query(t testing.TB, url, sql string) string {
	t.Helper()
	value, err := pgtest.Query(url, sql)
	must(t, err)
	return value
}

func put(key, value string) []storage.Op { return []storage.Op{storagetest.Put(key, value)} }

func get(t *testing.T, r storage.Reader, key string) string {
	t.Helper()
	values, err := r.Get([]byte(key))
	must(t, err)
	return string(values[0])
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	system := clockx.Real()
	for deadline := system.Now().Add(30 * time.Second); !done(); {
		if system.Now().After(deadline) {
			t.Fatal("waited in vain until", what)
		}
		must(t, clockx.SleepUntil(t.Context(), system, system.Now().Add(10*time.Millisecond)))
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantValue(t *testing.T, r storage.Reader, key, want string) {
	t.Helper()
	if got := get(t, r, key); got != want {
		t.Fatalf("%.40q holds %.40q, want %.40q", key, got, want)
	}
}

// wantError expects an error with the text and no password, which matches kind unless that is nil.
func wantError(t *testing.T, err, kind error, text string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) || !strings.Contains(err.Error(), text) || strings.Contains(err.Error(), pgtest.Password) {
		t.Fatalf("got %v, want %v with %q", err, kind, text)
	}
}
