package journal

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/peeklock/peeklock/internal/storage"
)

// Step is what a run of commands needs from the store: first its reads, then
// its operations as one atomic group. The reads go first because the same step
// may delete what they read, as a receive-and-delete does. That order is also
// why a body never has to outlive its message, and recovery meets no orphans.
type Step struct {
	Ops       []storage.Op
	Describes bool // it changes the settings of the entity or of a subscription
	reads     []*read
	weight    int
}

type read struct {
	key  []byte
	data []byte
	step uint64
}

// HasReads reports whether [Step.Read] has anything to do.
func (s Step) HasReads() bool { return len(s.reads) > 0 }

// Read fills in the blobs that were asked for during the step and were not in
// memory. It may run on any goroutine, once the previous step is committed.
func (s Step) Read(from storage.Reader) error {
	slices.SortFunc(s.reads, func(a, b *read) int { return bytes.Compare(a.key, b.key) })
	keys := make([][]byte, len(s.reads))
	for i, r := range s.reads {
		keys[i] = r.key
	}
	values, err := from.Get(keys...)
	if err != nil {
		return err
	}
	for i, r := range s.reads {
		if values[i] == nil {
			return fmt.Errorf("%w: record %x is missing", storage.ErrCorrupt, r.key)
		}
		r.data = values[i]
	}
	return nil
}
