package broker

import (
	"slices"
	"sort"
)

// seqSet is an ordered set of sequence numbers at eight bytes each. It is kept
// in short sorted runs, so that a change anywhere moves only one run.
type seqSet struct {
	runs [][]SequenceNumber // none is empty, unless it is the only one
}

const maxRun = 128

// runFor returns the first run that ends at or after seq, or else the last.
func (s *seqSet) runFor(seq SequenceNumber) int {
	return sort.Search(len(s.runs)-1, func(i int) bool { return s.runs[i][len(s.runs[i])-1] >= seq })
}

func (s *seqSet) add(seq SequenceNumber) {
	if s.runs == nil {
		s.runs = [][]SequenceNumber{nil}
	}
	r := s.runFor(seq)
	run := s.runs[r]
	i, _ := slices.BinarySearch(run, seq)
	switch {
	case len(run) < maxRun:
		s.runs[r] = slices.Insert(run, i, seq)
	case i == maxRun: // the usual send: leave the full run full
		s.runs = append(s.runs, []SequenceNumber{seq})
	default:
		s.runs[r] = run[:maxRun/2]
		s.runs = slices.Insert(s.runs, r+1, slices.Clone(run[maxRun/2:]))
		s.add(seq)
	}
}

// remove takes out a number that is in the set.
func (s *seqSet) remove(seq SequenceNumber) {
	r := s.runFor(seq)
	i, _ := slices.BinarySearch(s.runs[r], seq)
	s.runs[r] = slices.Delete(s.runs[r], i, i+1)
	if len(s.runs[r]) == 0 && len(s.runs) > 1 {
		s.runs = deleteAt(s.runs, r)
	}
}

// change adds a number (+1) or removes it (-1).
func (s *seqSet) change(seq SequenceNumber, delta int) {
	if delta > 0 {
		s.add(seq)
	} else {
		s.remove(seq)
	}
}

// first returns the least number.
func (s *seqSet) first() (SequenceNumber, bool) {
	if s.empty() {
		return 0, false
	}
	return s.runs[0][0], true
}

// from returns the least number that is at least seq.
func (s *seqSet) from(seq SequenceNumber) (SequenceNumber, bool) {
	if s.empty() {
		return 0, false
	}
	run := s.runs[s.runFor(seq)]
	if i, _ := slices.BinarySearch(run, seq); i < len(run) {
		return run[i], true
	}
	return 0, false
}

func (s *seqSet) len() (n int) {
	for _, run := range s.runs {
		n += len(run)
	}
	return n
}

func (s *seqSet) empty() bool { return len(s.runs) == 0 || len(s.runs[0]) == 0 }

// deleteAt removes s[i] by moving the shorter side, so that taking from the
// front of a long list, which is what queues do, costs nothing.
func deleteAt[T any](s []T, i int) []T {
	if i >= len(s)/2 {
		return slices.Delete(s, i, i+1)
	}
	copy(s[1:], s[:i])
	clear(s[:1])
	return s[1:]
}
