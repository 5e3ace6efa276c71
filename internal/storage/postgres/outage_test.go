package postgres_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/postgres"
	"github.com/peeklock/peeklock/internal/storage/postgres/pgtest"
)

func awaitAway(t *testing.T, s storage.Store) {
	t.Helper()
	eventually(t, "the store is away", func() bool { return errors.Is(storage.Health(s), storage.ErrAway) })
}

func awaitBack(t *testing.T, s storage.Store) {
	t.Helper()
	eventually(t, "the store is back", func() bool { return storage.Health(s) == nil })
}

func awaitFailure(t *testing.T, s storage.Store, cause string) {
	t.Helper()
	eventually(t, "the store has failed", func() bool { return s.Err() != nil })
	<-s.Failed()
	wantError(t, storage.Health(s), storage.ErrFailed, cause)
	wantError(t, s.Commit(put("late", "1")), storage.ErrFailed, cause)
}

func TestItOutlastsRestartsOfTheDatabase(t *testing.T) {
	t.Parallel()
	server := pgtest.New(t)
	url := server.URL("postgres")
	s := open(t, url)
	for name, stop := range map[string]func(){"stop": server.Stop, "crash": server.Kill} {
		must(t, s.Commit(put(name, "kept")))
		snapshot, err := s.Snapshot()
		must(t, err)
		stop()
		wantError(t, s.Commit(put("refused", "1")), storage.ErrAway, "")
		awaitAway(t, s)
		_, err = s.Get([]byte(name))
		wantError(t, err, storage.ErrAway, "")
		_, err = postgres.Open(t.Context(), strings.Replace(url, "=disable", "=prefer", 1), postgres.Options{})
		wantError(t, err, nil, "cannot open PostgreSQL database postgres at "+server.Addr)
		if strings.Count(err.Error(), "dial error") != 1 {
			t.Error("the cause is not there just once:", err)
		}

		must(t, server.Start())
		awaitBack(t, s)
		wantValue(t, s, name, "kept")
		wantValue(t, s, "refused", "")
		_, err = snapshot.Get([]byte(name))
		wantError(t, err, storage.ErrAway, "")
		must(t, snapshot.Close())
	}
	_, err := postgres.Open(t.Context(), url, postgres.Options{})
	wantError(t, err, postgres.ErrInUse, "")
}

func TestSilenceIsAnOutage(t *testing.T) {
	t.Parallel()
	network := newProxy(t, database(t))
	s := open(t, network.url)
	must(t, s.Commit(put("a", "1")))
	network.silent.Store(true)
	wantError(t, s.Commit(put("a", "2")), storage.ErrAway, "")
	awaitAway(t, s)
	network.cut()
	network.silent.Store(false)
	network.mend()
	awaitBack(t, s)
	wantValue(t, s, "a", "1")
	must(t, s.Commit(put("a", "3")))
}

func TestACommitWhoseReplyIsLostIsStoredWhole(t *testing.T) {
	t.Parallel()
	network := newProxy(t, database(t))
	s := open(t, network.url)
	commit, result := network.catch([]byte("unknown"), func() error { return s.Commit(put("a", "unknown"), put("b", "unknown")) })
	commit.deliver(t)
	commit.client.Close()
	wantError(t, <-result, storage.ErrAway, "")
	wantValue(t, s, "a", "unknown")
	wantValue(t, s, "b", "unknown")
	must(t, s.Commit(put("a", "next")))
	wantValue(t, s, "a", "next")
}

// An actor loads its state again after a failed commit. That commit must not land behind its back.
func TestACommitThatComesAfterItWasReadAsAbsentIsNotStored(t *testing.T) {
	t.Parallel()
	network := newProxy(t, database(t))
	s := open(t, network.url)
	commit, result := network.catch([]byte("delayed"), func() error { return s.Commit(put("a", "delayed")) })
	commit.client.Close()
	wantError(t, <-result, storage.ErrAway, "")
	wantValue(t, s, "a", "")
	if answer := commit.deliver(t); !bytes.Contains(answer, []byte("given up")) {
		t.Errorf("the database answered %q", answer)
	}
	wantValue(t, s, "a", "")
	must(t, s.Commit(put("a", "next")))
}

func TestAPausedNodeBlocksNobody(t *testing.T) {
	t.Parallel()
	const number, syncBytes = 3_600_123_456, 5 // as a subject and as a term, it marks the call
	const subject, term = storage.Subject(number), number * time.Microsecond
	marker := binary.BigEndian.AppendUint64(nil, number)
	write := func(tenure storage.Tenure, value string) []storage.Group {
		return []storage.Group{{Ops: put("a", value), Tenure: tenure, Announce: []string{"orders"}}, {Ops: put("b", value)}}
	}
	url, ctx := database(t), t.Context()
	other := openShared(t, url)
	for _, name := range []string{"commit", "take", "seize", "release", "renew"} {
		for _, unsent := range []int{40, syncBytes, 0} {
			t.Run(fmt.Sprintf("%s with %d bytes to go", name, unsent), func(t *testing.T) {
				network := newProxy(t, url)
				paused := openShared(t, network.url)
				lease, err := paused.Enlist(ctx, "paused", time.Hour)
				must(t, err)
				tenure, err := paused.Take(ctx, lease, subject)
				must(t, err)
				call, result := network.catch(marker, map[string]func() error{
					"commit":  func() error { _, err := paused.CommitEach(write(tenure, "old")); return err },
					"take":    func() error { _, err := paused.Take(ctx, lease, subject); return err },
					"seize":   func() error { _, err := paused.Seize(ctx, subject); return err },
					"release": func() error { return paused.Release(ctx, lease, subject) },
					"renew":   func() error { return paused.Renew(ctx, lease, term) },
				}[name])
				sent := len(call.request) - unsent
				_, err = call.database.Write(call.request[:sent])
				must(t, err)
				call.request = call.request[sent:]
				if unsent <= syncBytes { // the database has enough to run it
					eventually(t, "the call has run", func() bool {
						return query(t, url, fmt.Sprintf("SELECT state <> 'idle' AND wait_event = 'ClientRead' OR %t FROM pg_stat_activity WHERE client_port = %d",
							unsent == 0 && len(call.answers) > 0, call.database.LocalAddr().(*net.TCPAddr).Port)) == "t"
					})
				}

				soon, cancel := context.WithTimeout(ctx, 8*time.Second) // less than the database's wait for a lock
				defer cancel()
				must(t, other.Resign(soon, lease)) // stands in for its running out
				mine, err := other.Enlist(soon, "other", time.Hour)
				must(t, err)
				taken, err := other.Take(soon, mine, subject)
				must(t, err)
				_, err = other.CommitEach(write(taken, "new"))
				must(t, err)
				must(t, other.Resign(soon, mine))

				call.deliver(t)
				wantValue(t, other, "a", "new")
				call.client.Close()
				wantError(t, <-result, storage.ErrAway, "")
			})
		}
	}
}

func TestAServerThatWasReplacedWhileCutOffFailsForGood(t *testing.T) {
	t.Parallel()
	url := database(t)
	network := newProxy(t, url)
	old := open(t, network.url)
	network.cut()
	awaitAway(t, old)
	successor := open(t, url)
	must(t, successor.Close())
	network.mend()
	awaitFailure(t, old, "taken by another server")
	wantValue(t, open(t, url), "late", "")
}

func TestADatabaseThatHasGoneBackIsNoticed(t *testing.T) {
	t.Parallel()
	address, err := url.Parse(database(t))
	must(t, err)
	name, admin := address.Path[1:], common.URL("postgres")
	network := newProxy(t, address.String())
	s := openShared(t, network.url)
	must(t, s.Commit(put("a", "1")))
	network.cut()
	awaitAway(t, s)
	query(t, admin, "CREATE DATABASE older"+name+" TEMPLATE "+name)
	network.mend()
	awaitBack(t, s)
	must(t, s.Commit(put("a", "2")))
	network.cut()
	awaitAway(t, s)
	query(t, admin, "DROP DATABASE "+name)
	query(t, admin, "ALTER DATABASE older"+name+" RENAME TO "+name)
	network.mend()
	awaitFailure(t, s, "has lost commits")
	wantValue(t, openShared(t, address.String()), "a", "1")
}

// These come with no broken connection to warn of them.
func TestACommitChecksThatTheStoreIsStillThere(t *testing.T) {
	t.Parallel()
	for cause, sql := range map[string]string{
		"has lost commits":        "UPDATE peeklock.tallies SET commits = commits - 1",
		"taken by another server": "UPDATE peeklock.store SET generation = generation + 1",
		"no longer has":           "DROP SCHEMA peeklock CASCADE",
	} {
		url := database(t)
		s := open(t, url)
		must(t, s.Commit(put("a", "1")))
		query(t, url, sql)
		wantError(t, s.Commit(put("a", "2")), storage.ErrFailed, cause)
	}
}

func TestOfSeveralHostsItFindsTheOneThatAnswers(t *testing.T) {
	t.Parallel()
	target := database(t)
	first, second := newProxy(t, target), newProxy(t, target)
	second.cut()
	s := open(t, strings.Replace(first.url, first.host, first.host+","+second.host, 1))
	must(t, s.Commit(put("a", "1")))
	first.cut()
	awaitAway(t, s)
	second.mend()
	awaitBack(t, s)
	wantValue(t, s, "a", "1")
}
