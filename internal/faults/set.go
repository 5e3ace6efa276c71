package faults

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/peeklock/peeklock/broker"
)

// maxFaults bounds what each operation has to search.
const maxFaults = 1000

// Set is a server's faults. The zero value is empty, and it is safe for concurrent use.
type Set struct {
	armed atomic.Bool

	mu      sync.Mutex
	entries []*entry // oldest first
	lastID  int
}

// Each fault has dice of its own, so other entities' traffic does not change its pattern.
type entry struct {
	Fault
	dice *rand.Rand
}

// Armed reports whether any fault may strike. It is cheap enough for each
// message, and false for a nil set.
func (s *Set) Armed() bool { return s != nil && s.armed.Load() }

// Add checks a fault, and returns it with its ID. A full set forgets the oldest that is spent.
func (s *Set) Add(f Fault) (Fault, error) {
	if err := f.validate(); err != nil {
		return Fault{}, err
	}
	if f.Count == 0 && f.Rate == 0 {
		f.Count = 1
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.entries) == maxFaults {
		i := slices.IndexFunc(s.entries, (*entry).spent)
		if i < 0 {
			return Fault{}, fmt.Errorf("%w: %d faults are waiting to strike: remove some", broker.ErrQuotaExceeded, maxFaults)
		}
		s.entries = slices.Delete(s.entries, i, i+1)
	}
	s.lastID++
	f.ID, f.Struck, f.removed = s.lastID, 0, make(chan struct{})
	s.entries = append(s.entries, &entry{f, rand.New(rand.NewPCG(f.Seed, 0))})
	s.rearm()
	return f, nil
}

// List returns the faults, spent ones too, oldest first.
func (s *Set) List() []Fault {
	s.mu.Lock()
	defer s.mu.Unlock()
	faults := make([]Fault, len(s.entries))
	for i, e := range s.entries {
		faults[i] = e.Fault
	}
	return faults
}

// Remove reports whether there was a fault with that ID.
func (s *Set) Remove(id int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.entries, func(e *entry) bool { return e.ID == id })
	if i >= 0 {
		close(s.entries[i].removed)
		s.entries = slices.Delete(s.entries, i, i+1)
		s.rearm()
	}
	return i >= 0
}

// Clear removes all faults.
func (s *Set) Clear() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.entries {
		close(e.removed)
	}
	s.entries = nil
	s.rearm()
}

// MayStrike reports whether the fault with that ID is neither spent nor removed.
func (s *Set) MayStrike(id int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.entries, func(e *entry) bool { return e.ID == id && !e.spent() })
}

// Strike returns the oldest fault that strikes an operation, or nil. If kinds
// are given, no other is considered.
func (s *Set) Strike(entity string, op Operation, kinds ...Kind) *Fault {
	if !s.Armed() {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.entries {
		switch {
		case e.spent(), !e.covers(op):
		case e.Entity != "" && !strings.EqualFold(e.Entity, entity):
		case kinds != nil && !slices.Contains(kinds, e.Kind):
		case e.Rate == 0 || e.dice.Float64() < e.Rate:
			e.Struck++
			s.rearm()
			return new(e.Fault)
		}
	}
	return nil
}

func (s *Set) rearm() {
	s.armed.Store(slices.ContainsFunc(s.entries, func(e *entry) bool { return !e.spent() }))
}
