package postgres_test

import (
	"bytes"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/backup"
	"github.com/peeklock/peeklock/internal/storage/postgres"
	"github.com/peeklock/peeklock/internal/storage/postgres/pgtest"
)

func refusal(t *testing.T, url string) error {
	s, err := postgres.Open(t.Context(), url, postgres.Options{})
	if err == nil {
		s.Close()
	}
	return err
}

func sharedRefusal(t *testing.T, url string) error {
	s, err := postgres.OpenShared(t.Context(), url, postgres.Options{})
	if err == nil {
		s.Close()
	}
	return err
}

func TestNodesThatStartTogetherMakeOneSchema(t *testing.T) {
	t.Parallel()
	url := database(t)
	var nodes sync.WaitGroup
	for range 4 {
		nodes.Go(func() {
			if err := sharedRefusal(t, url); err != nil {
				t.Error(err)
			}
		})
	}
	nodes.Wait()
	if got := query(t, url, "SELECT version || ' ' || generation FROM peeklock.store"); got != "1 1" {
		t.Errorf("version and generation are %s", got)
	}
}

func TestANewerSchemaIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	url := database(t)
	must(t, open(t, url).Close())
	const state = "SELECT store::text FROM peeklock.store"
	before := query(t, url, "UPDATE peeklock.store SET version = 2; "+state)
	wantError(t, refusal(t, url), nil, "version 2, and this release knows up to 1: upgrade Peeklock")
	wantError(t, sharedRefusal(t, url), nil, "upgrade Peeklock")
	if after := query(t, url, state); after != before {
		t.Errorf("%s became %s", before, after)
	}
}

func TestAUserNeedsOnlyItsOwnSchema(t *testing.T) {
	t.Parallel()
	url := database(t)
	user := "plain" + query(t, url, "SELECT current_database()")
	query(t, url, "CREATE ROLE "+user+" LOGIN")
	plain := strings.Replace(url, "//test:", "//"+user+":", 1)
	wantError(t, refusal(t, plain), nil, "grant it CREATE")
	query(t, url, "CREATE SCHEMA peeklock AUTHORIZATION "+user)
	must(t, open(t, plain).Commit(put("a", "1")))
}

func TestAFailureToConnectNamesItsCauseOnce(t *testing.T) {
	t.Parallel()
	pgtest.Require(t)
	must(t, launchCommon())
	for _, c := range []struct{ url, mode, cause string }{
		{common.URL("absent"), "prefer", "does not exist"},
		{common.URL("postgres"), "require", "refused TLS"},
	} {
		err := refusal(t, strings.Replace(c.url, "=disable", "="+c.mode, 1))
		wantError(t, err, nil, c.cause)
		if text := err.Error(); strings.Count(text, c.cause) != 1 || c.mode == "prefer" && strings.Contains(text, "TLS") {
			t.Error(text)
		}
	}
}

func TestALoneServerKeepsOthersOut(t *testing.T) {
	t.Parallel()
	url := database(t)
	s := open(t, url)
	wantError(t, refusal(t, url), postgres.ErrInUse, "start every server with --cluster")
	wantError(t, sharedRefusal(t, url), postgres.ErrInUse, "another Peeklock server")
	must(t, s.Commit(put("a", "1")))
	must(t, s.Close())
	wantValue(t, openShared(t, url), "a", "1")
}

func TestAClusterKeepsALoneServerOut(t *testing.T) {
	t.Parallel()
	url := database(t)
	node := openShared(t, url)
	wantError(t, refusal(t, url), postgres.ErrInUse, "join it with --cluster")
	must(t, node.Commit(put("a", "1")))
	lease, err := node.Enlist(t.Context(), "node", time.Hour)
	must(t, err)
	must(t, node.Close())
	wantError(t, refusal(t, url), postgres.ErrInUse, "let their leases run out") // the node may only be cut off

	node = openShared(t, url)
	must(t, node.Resign(t.Context(), lease))
	must(t, node.Close())
	wantValue(t, open(t, url), "a", "1")
}

func TestARestoreIsWholeOrRefused(t *testing.T) {
	t.Parallel()
	source, large := storage.NewMemory(), strings.Repeat("x", 3<<20) // more than a batch, so a part is stored
	must(t, source.Commit(put("a", large), put("b", "2")))
	var file bytes.Buffer
	must(t, backup.Write(&file, source))
	url := database(t)
	restore := func(b []byte) error {
		return postgres.Restore(t.Context(), url, bytes.NewReader(b), postgres.Options{})
	}

	wantError(t, restore(file.Bytes()[:file.Len()-1]), storage.ErrCorrupt, "cut short")
	wantError(t, refusal(t, url), nil, "restore that did not finish")
	wantError(t, sharedRefusal(t, url), nil, "restore that did not finish")
	must(t, restore(file.Bytes()))
	wantError(t, restore(file.Bytes()), nil, "already holds data")
	s := open(t, url)
	wantValue(t, s, "a", large)
	wantValue(t, s, "b", "2")
}

func TestAURLIsDescribedWithoutItsPassword(t *testing.T) {
	const secret = pgtest.Password
	for url, want := range map[string]string{
		"postgres://me:" + secret + "@127.0.0.1:7/shop":                "PostgreSQL database shop at 127.0.0.1:7",
		"postgresql://me@[::1]:7/shop?password=" + secret:              "PostgreSQL database shop at [::1]:7",
		"postgres:///shop?port=7&host=/run/postgresql":                 "PostgreSQL database shop at /run/postgresql:7",
		"mysql://me:" + secret + "@127.0.0.1/shop":                     "not a PostgreSQL URL",
		"host=127.0.0.1 password=" + secret:                            "not a PostgreSQL URL",
		"postgres://me:a@" + secret + "@127.0.0.1/shop":                "%40",
		"postgres://me:7/" + secret + "@127.0.0.1/shop":                "%2F",
		"postgres://me:" + secret + "%zz@127.0.0.1/shop":               "%25",
		"postgres://me:" + secret + "@127.0.0.1:port/shop":             "invalid port",
		"postgres://me:" + secret + "@127.0.0.1/shop?sslmode=perhaps":  "sslmode",
		"postgres://me:" + secret + "@127.0.0.1/shop?pool_max_conns=1": "sizes its own pools",
	} {
		got, err := postgres.Describe(url)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) || strings.Contains(got, secret) {
			t.Errorf("%s gives %q, want %q", url, got, want)
		}
	}
}
