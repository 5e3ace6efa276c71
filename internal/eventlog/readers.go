package eventlog

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/peeklock/peeklock/broker"
)

// A consumer group holds no position. It only limits who may read a partition at
// one time: a few readers without an owner level, or one that has the highest.

const maxReaders = 5

// The errors of a reader.
var (
	ErrOutranked = errors.New("another reader owns the partition")
	ErrNoGroup   = fmt.Errorf("%w: no such consumer group", broker.ErrEntityNotFound)
)

// ReaderID tells a hub's readers apart.
type ReaderID uint64

// Reader is one who follows a partition.
type Reader struct {
	ID         ReaderID
	Group      string
	Partition  int
	OwnerLevel *int64 // nil if it has none

	// These are only for an operator to see. The reader keeps Next up to date: the
	// number of the event that it will be given next.
	Who   string
	Since time.Time
	Next  *atomic.Int64
}

// Join adds a reader that means to start at a position, and returns those that it
// puts out. A reader that is refused puts out nobody.
func (l *Log) Join(now time.Time, r Reader, start Position) (outranked []ReaderID, err error) {
	group, ok := findGroup(l.record.Hub, r.Group)
	if !ok {
		return nil, fmt.Errorf("%w: %.60q: create it, or use %s", ErrNoGroup, r.Group, DefaultGroup)
	}
	if err := CheckPartition(l.record.Hub, r.Partition); err != nil {
		return nil, err
	}
	if err := start.check(l.Extent(r.Partition)); err != nil {
		return nil, err
	}
	p, rivals := &l.partitions[r.Partition], 0
	isRival := func(other Reader) bool { return other.Group == group }
	for _, other := range p.readers {
		if !isRival(other) {
			continue
		}
		// An equal level wins, because the SDKs' processors all use zero.
		if rivals++; other.OwnerLevel != nil && (r.OwnerLevel == nil || *r.OwnerLevel < *other.OwnerLevel) {
			return nil, fmt.Errorf("%w, with the owner level %d: use that level or a higher one", ErrOutranked, *other.OwnerLevel)
		}
	}
	if r.OwnerLevel != nil {
		outranked = p.evict(isRival)
	} else if rivals >= maxReaders {
		return nil, fmt.Errorf("%w: the partition has %d readers in the consumer group %q, which is the limit: close one, or use another group",
			broker.ErrQuotaExceeded, rivals, group)
	}
	r.Group, r.Since = group, now
	p.readers = append(p.readers, r)
	return outranked, nil
}

// Leave removes a reader.
func (l *Log) Leave(partition int, id ReaderID) {
	l.partitions[partition].evict(func(r Reader) bool { return r.ID == id })
}

func (p *partition) evict(goes func(Reader) bool) (gone []ReaderID) {
	p.readers = slices.DeleteFunc(p.readers, func(r Reader) bool {
		if !goes(r) {
			return false
		}
		gone = append(gone, r.ID)
		return true
	})
	return gone
}

// Figures is a partition at one moment.
type Figures struct {
	Extent
	Readers []Reader // oldest first
}

// Behind returns how many of the partition's events a reader has yet to be given.
func (f *Figures) Behind(r Reader) int64 { return max(f.Next-max(r.Next.Load(), f.First), 0) }

// GroupFigures sums up the readers of one consumer group.
type GroupFigures struct {
	Readers int
	Behind  int64 // of the slowest
}

// Groups returns the figures of the groups that have a reader, by name.
func (f *Figures) Groups() map[string]GroupFigures {
	groups := map[string]GroupFigures{}
	for _, r := range f.Readers {
		g := groups[r.Group]
		groups[r.Group] = GroupFigures{g.Readers + 1, max(g.Behind, f.Behind(r))}
	}
	return groups
}

// Figures describes each partition.
func (l *Log) Figures() []Figures {
	all := make([]Figures, len(l.partitions))
	for i := range all {
		all[i] = Figures{l.Extent(i), slices.Clone(l.partitions[i].readers)}
	}
	return all
}
