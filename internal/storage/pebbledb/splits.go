package pebbledb

import (
	"bytes"
	"slices"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
)

// A queue writes at the ends of a few long key ranges. A table that holds the
// end of one and the end of the next spans all the data between them, and
// compacting it rewrites that data for nothing. So tables are cut at the edges of
// the ranges that are busy. Cutting at every range would give a thousand quiet
// queues thousands of tiny files.

const (
	rangePrefixLen = 10 // keys that agree this far are one range: an entity's records of one kind

	sampleEvery = 7 // a prime, so that it does not keep step with a pattern of writes
	sampleSize  = 256
	busyShare   = 16 // a range is busy if it has one in this many of the samples
)

// splitter is told of keys by one goroutine at a time, and asked by any.
type splitter struct {
	seen   int
	counts map[[rangePrefixLen]byte]int
	edges  atomic.Pointer[[][]byte] // as stored keys, ascending
}

func (s *splitter) note(key []byte) {
	if s.seen++; s.seen%sampleEvery == 0 && len(key) >= rangePrefixLen {
		if s.counts == nil {
			s.counts = map[[rangePrefixLen]byte]int{}
		}
		s.counts[[rangePrefixLen]byte(key)]++
	}
	if s.seen < sampleEvery*sampleSize {
		return
	}
	var edges [][]byte
	for prefix, count := range s.counts {
		if count*busyShare >= sampleSize {
			start := storedKey(nil, prefix[:])
			edges = append(edges, start, append(slices.Clip(start), 0xff, 0xff, 0xff, 0xff))
		}
	}
	slices.SortFunc(edges, bytes.Compare)
	s.edges.Store(&edges)
	s.seen, s.counts = 0, nil
}

// policy is a pebble.SpanPolicyFunc. Any answer is correct, and only speed depends on it.
func (s *splitter) policy(start []byte) (_ pebble.SpanPolicy, end []byte, _ error) {
	if edges := s.edges.Load(); edges != nil {
		if i := slices.IndexFunc(*edges, func(edge []byte) bool { return bytes.Compare(edge, start) > 0 }); i >= 0 {
			end = (*edges)[i]
		}
	}
	return pebble.SpanPolicy{}, end, nil
}
