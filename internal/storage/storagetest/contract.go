// Package storagetest holds the contract that every store passes, and a store
// that stalls or fails on command, for testing what is built on a store.
package storagetest

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/peeklock/peeklock/internal/storage"
)

// Contract checks what storage.Store promises. Each call of open must return a
// new, empty store, which Contract closes.
func Contract(t *testing.T, open func(t *testing.T) storage.Store) {
	for _, clause := range []struct {
		name  string
		check func(*testing.T, storage.Store)
	}{
		{"starts empty and healthy", startsEmpty},
		{"applies operations in order", appliesInOrder},
		{"tells an empty value from an absent one", keepsEmptyValues},
		{"treats ranges as half open", rangesAreHalfOpen},
		{"copies keys", copiesKeys},
		{"keeps a large value", keepsLargeValue},
		{"stops a scan at the first error", scanStops},
		{"can be used during a scan", usableDuringScan},
		{"freezes snapshots", freezesSnapshots},
		{"never shows half a commit", commitsAtomically},
		{"refuses calls once closed", refusesWhenClosed},
		{"agrees with a map", agreesWithMap},
	} {
		t.Run(clause.name, func(t *testing.T) {
			s := open(t)
			defer func() { must(t, s.Close()) }()
			clause.check(t, s)
		})
	}
}

func startsEmpty(t *testing.T, s storage.Store) {
	must(t, s.Commit())
	must(t, s.Commit(nil, []storage.Op{Delete("absent")}))
	wantScan(t, s, nil, nil)
	must(t, s.Err())
	select {
	case <-s.Failed():
		t.Fatal("a new store has failed")
	default:
	}
}

func appliesInOrder(t *testing.T, s storage.Store) {
	must(t, s.Commit(
		[]storage.Op{Put("a", "1"), Put("a", "2"), Put("b", "1"), Put("c", "1"), Put("d", "1")},
		[]storage.Op{Delete("b"), DeleteRange("c", "e"), Put("d", "2")},
	))
	wantScan(t, s, nil, nil, "a=2", "d=2")
}

func keepsEmptyValues(t *testing.T, s storage.Store) {
	must(t, s.Commit([]storage.Op{Put("a", ""), {Kind: storage.OpPut, Key: []byte("b")}}))
	got, err := s.Get([]byte("a"), []byte("b"), []byte("c"))
	must(t, err)
	if got[0] == nil || got[1] == nil || len(got[0])+len(got[1]) != 0 || got[2] != nil {
		t.Fatalf("got %#v, want two empty values and nil", got)
	}
}

func rangesAreHalfOpen(t *testing.T, s storage.Store) {
	must(t, s.Commit([]storage.Op{Put("", "0"), Put("a", "1"), Put("b", "2"), Put("c", "3"), Put("\xff\xff", "4")}))
	wantScan(t, s, []byte("a"), []byte("c"), "a=1", "b=2")
	wantScan(t, s, []byte("c"), nil, "c=3", "\xff\xff=4")
	wantScan(t, s, nil, []byte("a"), "=0")
	wantScan(t, s, nil, []byte{})
	wantScan(t, s, []byte("c"), []byte("a"))
	must(t, s.Commit([]storage.Op{DeleteRange("c", "a"), DeleteRange("c", "c"), DeleteRange("", "b")}))
	wantScan(t, s, nil, nil, "b=2", "c=3", "\xff\xff=4")
}

func copiesKeys(t *testing.T, s storage.Store) {
	op := Put("a", "1")
	must(t, s.Commit([]storage.Op{op}))
	op.Key[0] = 'z'
	wantScan(t, s, nil, nil, "a=1")
}

func keepsLargeValue(t *testing.T, s storage.Store) {
	value := bytes.Repeat([]byte("0123456789abcdef"), 9<<20/16)
	must(t, s.Commit([]storage.Op{{Kind: storage.OpPut, Key: []byte("a"), Value: value}}))
	got, err := s.Get([]byte("a"))
	must(t, err)
	must(t, s.Commit([]storage.Op{Delete("a")}))
	if !bytes.Equal(got[0], value) {
		t.Fatalf("got %d bytes that are not the %d stored", len(got[0]), len(value))
	}
}

func scanStops(t *testing.T, s storage.Store) {
	must(t, s.Commit([]storage.Op{Put("a", "1"), Put("b", "2")}))
	stop, visits := errors.New("stop"), 0
	err := s.Scan(nil, nil, func(_, _ []byte) error { visits++; return stop })
	if !errors.Is(err, stop) || visits != 1 {
		t.Fatalf("got %v after %d visits, want %v after 1", err, visits, stop)
	}
	must(t, s.Err())
}

func usableDuringScan(t *testing.T, s storage.Store) {
	must(t, s.Commit([]storage.Op{Put("a", "1"), Put("b", "2")}))
	must(t, s.Scan(nil, nil, func(key, _ []byte) error {
		if _, err := s.Get(key); err != nil {
			return err
		}
		return s.Commit([]storage.Op{Delete(string(key))})
	}))
	wantScan(t, s, nil, nil)
}

func freezesSnapshots(t *testing.T, s storage.Store) {
	must(t, s.Commit([]storage.Op{Put("a", "1"), Put("b", "1")}))
	snap, err := s.Snapshot()
	must(t, err)
	must(t, s.Commit([]storage.Op{Put("a", "2"), Delete("b"), Put("c", "2")}))
	wantScan(t, snap, nil, nil, "a=1", "b=1")
	must(t, snap.Close())
	must(t, snap.Close())
	if _, err := snap.Get([]byte("a")); !errors.Is(err, storage.ErrClosed) {
		t.Fatalf("Get on a closed snapshot: %v", err)
	}
	wantScan(t, s, nil, nil, "a=2", "c=2")
}

func commitsAtomically(t *testing.T, s storage.Store) {
	const rounds = 200
	var group errgroup.Group
	group.Go(func() error {
		for i := range rounds {
			value := fmt.Sprint(i)
			if err := s.Commit([]storage.Op{Put("a", value)}, []storage.Op{Put("z", value)}); err != nil {
				return err
			}
		}
		return nil
	})
	group.Go(func() error {
		for range rounds {
			snap, err := s.Snapshot()
			if err != nil {
				return err
			}
			if err := errors.Join(endsAgree(s), endsAgree(snap), snap.Close()); err != nil {
				return err
			}
		}
		return nil
	})
	must(t, group.Wait())
}

func endsAgree(r storage.Reader) error {
	got, err := r.Get([]byte("a"), []byte("z"))
	if err == nil && !bytes.Equal(got[0], got[1]) {
		return fmt.Errorf("read %q, which no commit left", got)
	}
	return err
}

func refusesWhenClosed(t *testing.T, s storage.Store) {
	snap, err := s.Snapshot()
	must(t, err)
	must(t, s.Close())
	_, getErr := s.Get([]byte("a"))
	_, snapErr := s.Snapshot()
	_, snapGetErr := snap.Get([]byte("a"))
	for call, err := range map[string]error{
		"Commit":       s.Commit([]storage.Op{Put("a", "1")}),
		"Get":          getErr,
		"Scan":         s.Scan(nil, nil, func(_, _ []byte) error { return nil }),
		"Snapshot":     snapErr,
		"Snapshot.Get": snapGetErr,
	} {
		if !errors.Is(err, storage.ErrClosed) {
			t.Errorf("%s returned %v, want %v", call, err, storage.ErrClosed)
		}
	}
	must(t, snap.Close())
}

func wantScan(t *testing.T, r storage.Reader, from, to []byte, want ...string) {
	t.Helper()
	var got []string
	must(t, r.Scan(from, to, func(key, value []byte) error {
		got = append(got, string(key)+"="+string(value))
		return nil
	}))
	if !slices.Equal(got, want) {
		t.Fatalf("[%q, %q) holds %.40q, want %.40q", from, to, got, want)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
