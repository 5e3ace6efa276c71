package pebbledb

import (
	"encoding/binary"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/pebbledb/faultfs"
	"github.com/peeklock/peeklock/internal/storage/storagetest"
)

// A message is a header and a body, each at the tail of its own range.
const (
	headers      = 'h'
	bodies       = 'b'
	messageBatch = 250
)

func messageKey(kind byte, sequence int) []byte {
	return binary.BigEndian.AppendUint64(append([]byte("e\x00\x00\x00\x00\x00\x00\x00\x01"), kind, 0, 0, 0, 0), uint64(sequence))
}

func send(t testing.TB, s storage.Store, to int) {
	random := rand.NewChaCha8([32]byte{})
	for from := 0; from < to; from += messageBatch {
		var ops []storage.Op
		for i := from; i < min(to, from+messageBatch); i++ {
			value := make([]byte, 45+1024)
			_, _ = random.Read(value)
			ops = append(ops,
				storage.Op{Kind: storage.OpPut, New: true, Key: messageKey(headers, i), Value: value[:45]},
				storage.Op{Kind: storage.OpPut, New: true, Key: messageKey(bodies, i), Value: value[45:]})
		}
		must(t, s.Commit(ops))
	}
}

func drain(t testing.TB, s storage.Store, from, to int) {
	for ; from < to; from += messageBatch {
		var keys [][]byte
		var ops []storage.Op
		for i := from; i < min(to, from+messageBatch); i++ {
			keys = append(keys, messageKey(bodies, i))
			ops = append(ops,
				storage.Op{Kind: storage.OpDelete, Key: messageKey(headers, i)},
				storage.Op{Kind: storage.OpDelete, Key: messageKey(bodies, i)})
		}
		values, err := s.Get(keys...)
		must(t, err)
		for i, value := range values {
			if len(value) != 1024 {
				t.Fatalf("body %d has %d bytes", from+i, len(value))
			}
		}
		must(t, s.Commit(ops))
	}
}

func folderBytes(t testing.TB, fs vfs.FS, dir string) (total int64) {
	names, err := fs.List(dir)
	must(t, err)
	for _, name := range names {
		if info, err := fs.Stat(fs.PathJoin(dir, name)); err == nil { // Pebble may be deleting it
			total += info.Size()
		}
	}
	return total
}

// idle lets time pass in a synctest bubble, until all work is done.
func idle(t *testing.T, d time.Duration) {
	must(t, clockx.SleepUntil(t.Context(), clockx.Real(), clockx.Real().Now().Add(d)))
	synctest.Wait()
}

func TestSpaceComesBack(t *testing.T) {
	const messages = 8000
	for name, remove := range map[string]func(*testing.T, *Store, Options){
		"after a drain": func(t *testing.T, s *Store, _ Options) { drain(t, s, 0, messages) },
		"after a range delete": func(t *testing.T, s *Store, _ Options) {
			must(t, s.Commit([]storage.Op{storagetest.DeleteRange("e", "f")}))
		},
		"after a drain and a restart": func(t *testing.T, s *Store, opts Options) {
			drain(t, s, 0, messages)
			must(t, s.Close())
			mustOpen(t, testDir, opts)
		},
		"around a few that stay": func(t *testing.T, s *Store, _ Options) {
			for from := 0; from < messages; from += 500 {
				drain(t, s, from+1, from+500)
			}
		},
		"from the log of a large value": func(t *testing.T, s *Store, _ Options) {
			drain(t, s, 0, messages)
			must(t, s.Commit([]storage.Op{storagetest.Put("large", strings.Repeat("x", 5<<20))}))
			must(t, s.Commit([]storage.Op{storagetest.Delete("large")}))
		},
		"when a snapshot lets go": func(t *testing.T, s *Store, _ Options) {
			snap, err := s.Snapshot()
			must(t, err)
			drain(t, s, 0, messages)
			idle(t, 3*quietPeriod)
			must(t, snap.Close())
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				opts := Options{FS: vfs.NewMem(), MemTableBytes: 2 << 20}
				s := mustOpen(t, testDir, opts)
				send(t, s, messages)
				idle(t, 3*quietPeriod)
				full := folderBytes(t, opts.FS, testDir)
				remove(t, s, opts)
				idle(t, 3*quietPeriod)
				if left := folderBytes(t, opts.FS, testDir); full < messages<<10 || left > 256<<10 {
					t.Fatalf("%d of %d bytes are left", left, full)
				}
			})
		})
	}
}

func TestReclaimingWaitsForQuietAndThenRests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := faultfs.New()
		s := mustOpen(t, testDir, Options{FS: fs})
		send(t, s, 3000)
		for from := 0; from < 3000; from += messageBatch {
			drain(t, s, from, from+messageBatch)
			idle(t, quietPeriod/2)
		}
		if flushes := s.engine.db.Metrics().Flush.Count; flushes > 1 {
			t.Fatalf("%d flushes under load", flushes)
		}
		idle(t, 3*quietPeriod)
		if folderBytes(t, fs, testDir) > 256<<10 {
			t.Fatal("nothing was reclaimed in the quiet")
		}
		calls := fs.Calls()
		if idle(t, time.Minute); fs.Calls() != calls {
			t.Fatalf("an idle store made %d changes", fs.Calls()-calls)
		}
	})
}

func TestAFewDeletesDoNotRewriteABacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := faultfs.New()
		s := mustOpen(t, testDir, Options{FS: fs})
		send(t, s, 3000)
		must(t, s.emptyLog())
		drain(t, s, 0, 10)
		synctest.Wait()
		calls := fs.Calls()
		if idle(t, time.Minute); fs.Calls() != calls {
			t.Fatalf("10 of 3000 messages were worth %d changes", fs.Calls()-calls)
		}
	})
}

func TestPowerCutWhileReclaiming(t *testing.T) {
	for n, cut := 1, true; cut; n++ {
		fs, h, rng := faultfs.New(), newHistory(), seeded(n)
		s := mustOpen(t, testDir, small(fs))
		fill(t, s, h.confirmed, rng, 12)
		fs.CutPowerAt(n)
		_, _ = s.call(s.emptyLog), s.Close() // both fail if the power is off
		cut = isCut(fs)
		must(t, h.live(fs.Reboot(50*(n%2), rng), rng, 1))
	}
}
