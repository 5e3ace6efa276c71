package storagetest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/peeklock/peeklock/internal/storage"
)

// Terms of a lease that outlasts any test, and of one that has run out at once.
const (
	longTerm = time.Hour
	noTerm   = time.Duration(0)
)

// SharedContract checks what storage.Shared adds to a store. Each call of open must
// return two nodes' handles on one new, empty store, and close them with the test.
func SharedContract(t *testing.T, open func(t *testing.T) (a, b storage.Shared)) {
	for _, clause := range []struct {
		name  string
		check func(t *testing.T, a, b storage.Shared)
	}{
		{"lists running leases", listsLeases},
		{"gives a subject to one lease at a time", givesToOne},
		{"fences each group alone", fencesEachGroup},
		{"ends tenures", endsTenures},
		{"lets one of many takers win", oneTakerWins},
		{"stores nothing under a tenure after its end", nothingAfterTheEnd},
		{"skips no announcement", skipsNoName},
		{"lets nodes write the same records in any order", crossesWrites},
	} {
		t.Run(clause.name, func(t *testing.T) {
			a, b := open(t)
			clause.check(t, a, b)
		})
	}
}

func listsLeases(t *testing.T, a, b storage.Shared) {
	ctx := t.Context()
	first, second, third := enlist(t, a, "one", noTerm), enlist(t, b, "two", longTerm), enlist(t, a, "three", longTerm)
	wantLeases(t, b, storage.Lease{ID: second, Address: "two"}, storage.Lease{ID: third, Address: "three"})
	must(t, a.Renew(ctx, first, longTerm))
	must(t, a.Evict(ctx, second))
	must(t, a.Resign(ctx, third))
	wantLeases(t, b, storage.Lease{ID: first, Address: "one"}, storage.Lease{ID: second, Address: "two"})
	wantError(t, b.Renew(ctx, second, longTerm), storage.ErrRevoked)
	wantError(t, a.Renew(ctx, third, longTerm), storage.ErrRevoked)
	must(t, errors.Join(a.Resign(ctx, third), b.Evict(ctx, third)))
	if next := enlist(t, b, "three", longTerm); first <= 0 || next <= third {
		t.Fatalf("leases were numbered %d, %d, %d and %d", first, second, third, next)
	}
}

func givesToOne(t *testing.T, a, b storage.Shared) {
	ctx := t.Context()
	mine, yours := enlist(t, a, "a", longTerm), enlist(t, b, "b", longTerm)
	tenures := []storage.Tenure{{}, take(t, a, mine, 1), take(t, a, mine, storage.Services), take(t, a, mine, 1)}
	must(t, b.Release(ctx, yours, 1))
	_, err := b.Take(ctx, yours, 1)
	wantError(t, err, storage.ErrHeld)
	wantOwners(t, b, map[storage.Subject]storage.LeaseID{1: mine, storage.Services: mine})

	must(t, a.Renew(ctx, mine, noTerm))
	wantOwners(t, b, nil)
	_, err = a.Take(ctx, mine, 2)
	wantError(t, err, storage.ErrRevoked)
	wantFenced(t, a, []storage.Group{{Tenure: tenures[1]}, {Tenure: tenures[3]}}, true, false) // nobody has taken it yet

	tenures = append(tenures, take(t, b, yours, 1), seize(t, a, storage.Topology))
	wantError(t, a.Renew(ctx, mine, longTerm), storage.ErrRevoked)
	wantOwners(t, a, map[storage.Subject]storage.LeaseID{1: yours})
	must(t, b.Release(ctx, yours, 1))
	wantFenced(t, b, []storage.Group{{Tenure: tenures[4]}}, true)

	evicted := enlist(t, a, "a", longTerm)
	tenures = append(tenures, take(t, a, evicted, 1))
	must(t, b.Evict(ctx, evicted))
	_, err = b.Take(ctx, yours, 1)
	wantError(t, err, storage.ErrHeld)
	must(t, a.Resign(ctx, evicted))
	tenures = append(tenures, take(t, b, yours, 1))
	for i := range tenures[1:] {
		if tenures[i+1].Epoch <= tenures[i].Epoch {
			t.Fatalf("the epochs do not rise: %v", tenures)
		}
	}
}

func fencesEachGroup(t *testing.T, a, b storage.Shared) {
	old, kept := seize(t, a, 1), seize(t, a, 2)
	fresh := seize(t, b, 1)
	must(t, b.Commit([]storage.Op{Put("c", "0")}))
	wantFenced(t, a, []storage.Group{
		{Tenure: kept, Ops: []storage.Op{Put("a", "1"), Put("b", "1")}, Announce: []string{"kept"}},
		{Tenure: old, Ops: []storage.Op{Put("a", "2"), DeleteRange("b", "d")}, Announce: []string{"lost"}, Ends: []storage.Subject{2}},
		{Ops: []storage.Op{Put("d", "3")}},
		{Tenure: fresh, Ops: []storage.Op{Put("d", "4")}, Announce: []string{"kept"}},
		{Tenure: storage.Tenure{Subject: 3, Epoch: fresh.Epoch}, Ops: []storage.Op{Put("e", "5")}},
		{Tenure: kept, Ops: []storage.Op{Put("f", "6")}},
	}, false, true, false, false, true, false)
	wantScan(t, b, nil, nil, "a=1", "b=1", "c=0", "d=4", "f=6")
	names, mark, err := b.Announced(t.Context(), 0)
	must(t, err)
	later, _, err := b.Announced(t.Context(), mark)
	must(t, err)
	if !slices.Equal(names, []string{"kept"}) || len(later) > 0 {
		t.Fatalf("%q were announced, and then %q", names, later)
	}
	wantFenced(t, a, nil)
}

func endsTenures(t *testing.T, a, b storage.Shared) {
	lease := enlist(t, a, "a", longTerm)
	ended := take(t, a, lease, 1)
	wantFenced(t, b, []storage.Group{
		{Tenure: ended, Ops: []storage.Op{Put("a", "1")}},
		{Tenure: seize(t, b, storage.Topology), Ends: []storage.Subject{1, 2}},
		{Tenure: ended, Ops: []storage.Op{Put("b", "1")}},
	}, false, false, true)
	wantFenced(t, a, []storage.Group{{Tenure: ended, Ops: []storage.Op{Put("c", "1")}}}, true)
	wantScan(t, a, nil, nil, "a=1")
	wantOwners(t, a, nil)
	must(t, a.Renew(t.Context(), lease, longTerm))
}

func oneTakerWins(t *testing.T, a, b storage.Shared) {
	for subject := range storage.Subject(20) {
		var group errgroup.Group
		var won [4]int
		for i, s := range []storage.Shared{a, b, a, b} {
			lease := enlist(t, s, "node", longTerm)
			group.Go(func() error {
				_, err := s.Take(t.Context(), lease, subject+1)
				if err == nil {
					won[i] = 1
				} else if errors.Is(err, storage.ErrHeld) {
					return nil
				}
				return err
			})
		}
		must(t, group.Wait())
		if won[0]+won[1]+won[2]+won[3] != 1 {
			t.Fatalf("the winners were %v", won)
		}
	}
}

// nothingAfterTheEnd counts by reading and then writing, which loses a step if a commit outlives its tenure.
func nothingAfterTheEnd(t *testing.T, a, b storage.Shared) {
	const steps = 25
	var group errgroup.Group
	for _, s := range []storage.Shared{a, b, a, b} {
		group.Go(func() (err error) {
			for i := 0; i < steps && err == nil; i++ {
				err = storage.Exclusively(t.Context(), s, func(tenure storage.Tenure) error {
					values, err := s.Get([]byte("n"))
					if err != nil {
						return err
					}
					n, _ := strconv.Atoi(string(values[0])) // zero at first
					fenced, err := s.CommitEach([]storage.Group{{Tenure: tenure, Ops: []storage.Op{Put("n", strconv.Itoa(n+1))}}})
					if err == nil && fenced[0] {
						return storage.ErrFenced
					}
					return err
				})
			}
			return err
		})
	}
	must(t, group.Wait())
	wantScan(t, a, nil, nil, fmt.Sprint("n=", 4*steps))
}

func skipsNoName(t *testing.T, a, b storage.Shared) {
	const each = 50
	var group errgroup.Group
	for i, s := range []storage.Shared{a, b, a, b} {
		tenure := seize(t, s, storage.Subject(i+1))
		group.Go(func() (err error) {
			for n := 0; n < each && err == nil; n++ {
				_, err = s.CommitEach([]storage.Group{{Tenure: tenure, Announce: []string{fmt.Sprint(i, "/", n)}}})
			}
			return err
		})
	}
	done := make(chan error, 1)
	go func() { done <- group.Wait() }()
	var heard []string
	for mark, last := int64(0), false; !last; {
		last = len(done) > 0
		names, next, err := b.Announced(t.Context(), mark)
		must(t, err)
		heard, mark = append(heard, names...), next
	}
	must(t, <-done)
	slices.Sort(heard)
	if total, distinct := len(heard), len(slices.Compact(heard)); total != 4*each || distinct != total {
		t.Fatalf("heard %d names, %d of them different, of %d", total, distinct, 4*each)
	}
}

func crossesWrites(t *testing.T, a, b storage.Shared) {
	x, y := seize(t, a, 1), seize(t, b, 2)
	var group errgroup.Group
	for i, groups := range [][]storage.Group{
		{{Tenure: x, Ops: []storage.Op{Put("x", "1")}}, {Tenure: y, Ops: []storage.Op{Delete("y")}, Ends: []storage.Subject{4, 3}}},
		{{Tenure: y, Ops: []storage.Op{Put("y", "1")}}, {Tenure: x, Ops: []storage.Op{Delete("x")}, Ends: []storage.Subject{3, 4}}},
		{{Ops: []storage.Op{Put("a", "1"), Delete("b")}}},
		{{Ops: []storage.Op{Put("b", "1"), DeleteRange("a", "b")}}},
	} {
		group.Go(func() (err error) {
			for n := 0; n < 50 && err == nil; n++ {
				_, err = []storage.Shared{a, b}[i%2].CommitEach(groups)
			}
			return err
		})
	}
	must(t, group.Wait())
	left, err := Dump(a)
	must(t, err)
	if left["a"] == left["b"] || left["x"] == left["y"] {
		t.Fatalf("no order of the commits leaves %v", left)
	}
}

func enlist(t *testing.T, s storage.Shared, address string, term time.Duration) storage.LeaseID {
	t.Helper()
	id, err := s.Enlist(t.Context(), address, term)
	must(t, err)
	return id
}

func take(t *testing.T, s storage.Shared, id storage.LeaseID, subject storage.Subject) storage.Tenure {
	t.Helper()
	tenure, err := s.Take(t.Context(), id, subject)
	must(t, err)
	return tenure
}

func seize(t *testing.T, s storage.Shared, subject storage.Subject) storage.Tenure {
	t.Helper()
	tenure, err := s.Seize(t.Context(), subject)
	must(t, err)
	return tenure
}

func wantFenced(t *testing.T, s storage.Shared, groups []storage.Group, want ...bool) {
	t.Helper()
	got, err := s.CommitEach(groups)
	must(t, err)
	if !slices.Equal(got, want) {
		t.Fatalf("fenced: %v, want %v", got, want)
	}
}

func wantLeases(t *testing.T, s storage.Shared, want ...storage.Lease) {
	t.Helper()
	got, err := s.Leases(t.Context())
	must(t, err)
	if !slices.Equal(got, want) {
		t.Fatalf("the leases are %v, want %v", got, want)
	}
}

func wantOwners(t *testing.T, s storage.Shared, want map[storage.Subject]storage.LeaseID) {
	t.Helper()
	got, err := s.Owners(t.Context())
	must(t, err)
	if !maps.Equal(got, want) {
		t.Fatalf("the owners are %v, want %v", got, want)
	}
}

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}
