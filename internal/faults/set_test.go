package faults

import (
	"errors"
	"slices"
	"testing"

	"go.uber.org/goleak"

	"github.com/peeklock/peeklock/broker"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func add(t *testing.T, s *Set, f Fault) Fault {
	t.Helper()
	f, err := s.Add(f)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

// Tests in other projects rely on a seed's pattern, so it must not change.
func TestSeedKeepsItsPatternWhateverElseHappens(t *testing.T) {
	var s Set
	add(t, &s, Fault{Kind: ServerBusy, Entity: "Orders", Operation: Send, Rate: 0.3, Seed: 7, Count: 5})
	add(t, &s, Fault{Kind: ServerBusy, Entity: "other", Rate: 0.5})
	var struck []int
	for i := range 100 {
		s.Strike("other", Send)
		s.Strike("orders", Peek)
		if s.Strike("orders", Send) != nil {
			struck = append(struck, i)
		}
	}
	if want := []int{2, 3, 5, 6, 10}; !slices.Equal(struck, want) {
		t.Fatalf("struck %v, want %v", struck, want)
	}
}

func TestOldestFaultStrikesFirstAndSpentOnesDisarm(t *testing.T) {
	var s Set
	add(t, &s, Fault{Kind: LostLock, Count: 2})
	add(t, &s, Fault{Kind: ServerBusy})
	if f := s.Strike("q", Settling(broker.Release)); f != nil {
		t.Fatalf("%s struck a release", f.Kind)
	}
	var kinds []Kind
	for s.Armed() {
		kinds = append(kinds, s.Strike("q", Settling(broker.DeadLetter)).Kind)
	}
	if want := []Kind{LostLock, LostLock, ServerBusy}; !slices.Equal(kinds, want) {
		t.Fatalf("got %v, want %v", kinds, want)
	}
}

func TestFullSetForgetsOnlySpentFaults(t *testing.T) {
	var s Set
	for range maxFaults {
		add(t, &s, Fault{Kind: ServerBusy})
	}
	if _, err := s.Add(Fault{Kind: ServerBusy}); !errors.Is(err, broker.ErrQuotaExceeded) {
		t.Fatalf("got %v, want a refusal", err)
	}
	s.Strike("q", Send)
	add(t, &s, Fault{Kind: ServerBusy})
	if all := s.List(); len(all) != maxFaults || all[0].ID != 2 {
		t.Fatalf("got %d faults, from number %d", len(all), all[0].ID)
	}
}
