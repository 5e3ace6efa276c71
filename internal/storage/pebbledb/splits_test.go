package pebbledb

import (
	"fmt"
	"testing"
)

func TestTablesAreCutOnlyAtBusyRanges(t *testing.T) {
	var s splitter
	for i := range sampleEvery * sampleSize / 2 {
		s.note(fmt.Appendf(nil, "m-busy----%d", i))
		s.note(fmt.Appendf(nil, "q%09d", i))
	}
	for start, want := range map[string]string{"c": "dm-busy----", "dm-busy----7": "dm-busy----\xff\xff\xff\xff", "dq": ""} {
		if _, end, _ := s.policy([]byte(start)); string(end) != want {
			t.Errorf("a table from %q ends at %q, want %q", start, end, want)
		}
	}
}
