// Package eventlog is the rules of an event hub: partitions that only grow at one
// end and expire at the other. Like a queue, a [Log] is a state machine with no
// goroutine, lock, clock or I/O, and notes its changes in a journal.
//
// A log keeps no event in memory, and hands none out. It says how far each
// partition reaches, and a [Cursor] reads that much from the store.
package eventlog

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/shipment"
)

// ErrNoPartition is wrapped by the error for a partition that the hub does not have.
var ErrNoPartition = fmt.Errorf("%w: no such partition", broker.ErrInvalidArgument)

// Log is one event hub.
type Log struct {
	record     journal.Entity
	journal    *journal.Journal
	partitions []partition
	marks      map[journal.EntityID]int64

	due     int64 // when the first segment expires
	turn    int   // the partition of the next batch that asks for none
	changed []int // partitions whose readers have not been told
}

type partition struct {
	tail     journal.Tail
	segments []journal.Segment // oldest first
	readers  []Reader

	unstored, changed bool // its tail; and for Log.changed
}

// Extent is the events that a partition holds: from First up to the tail.
type Extent struct {
	First, FirstOffset int64
	journal.Tail
}

// Last returns the last sequence number and offset that were given out, or -1 for both.
func (e Extent) Last() (sequence, offset int64) {
	if e.Next == 0 {
		return -1, -1
	}
	return e.Next - 1, e.LastOffset
}

// New rebuilds a log from its description, and the records that replay gives it.
func New(record journal.Entity, j *journal.Journal, replay func(journal.HubRestorer) error) (*Log, error) {
	settings, err := Complete(record.Hub)
	if err != nil {
		return nil, err
	}
	record.Hub, record.Settings = settings, journal.Settings{MaxMessageSizeInKilobytes: MaxBatchSize >> 10}
	l := &Log{record: record, journal: j, partitions: make([]partition, settings.Partitions), marks: map[journal.EntityID]int64{}}
	if err := replay(restorer{l}); err != nil {
		return nil, err
	}
	l.findDue()
	return l, nil
}

type restorer struct{ *Log }

var errMisplaced = errors.New("it belongs to no partition that could hold it")

func (r restorer) Tail(p journal.Sub, t journal.Tail) error {
	if int64(p) >= int64(len(r.partitions)) {
		return errMisplaced
	}
	r.partitions[p].tail = t
	return nil
}

func (r restorer) Segment(p journal.Sub, s journal.Segment) error {
	if int64(p) >= int64(len(r.partitions)) || s.First >= r.partitions[p].tail.Next {
		return errMisplaced
	}
	r.partitions[p].segments = append(r.partitions[p].segments, s)
	return nil
}

func (r restorer) Mark(source journal.EntityID, number int64) error {
	r.marks[source] = number
	return nil
}

// Record returns the hub's description, with the defaults filled in.
func (l *Log) Record() journal.Entity { return l.record }

// Extent returns what a partition holds.
func (l *Log) Extent(i int) Extent {
	p := &l.partitions[i]
	if len(p.segments) == 0 {
		return Extent{p.tail.Next, p.tail.NextOffset, p.tail}
	}
	return Extent{p.segments[0].First, p.segments[0].Offset, p.tail}
}

// Receipt says where a batch went.
type Receipt struct {
	Partition     int
	First, Offset int64 // of its first event
}

// Append stores batches, each whole in one partition, and takes ownership of them.
// It stores none if one names a partition that the hub does not have.
func (l *Log) Append(now time.Time, batches ...Batch) ([]Receipt, error) {
	for i := range batches {
		if p := batches[i].Partition; p != AnyPartition {
			if err := CheckPartition(l.record.Hub, p); err != nil {
				return nil, err
			}
		}
	}
	receipts := make([]Receipt, len(batches))
	for i := range batches {
		receipts[i] = l.append(now.UnixMicro(), &batches[i])
	}
	for _, r := range receipts {
		if p := &l.partitions[r.Partition]; p.unstored {
			p.unstored = false
			l.journal.PutTail(journal.Sub(r.Partition), p.tail)
		}
	}
	return receipts, nil
}

func (l *Log) append(now int64, b *Batch) Receipt {
	i := l.route(b)
	p := &l.partitions[i]
	first, offset := p.tail.Next, p.tail.NextOffset
	if first > 0 {
		now = max(now, p.tail.LastTime)
	}
	if n := len(p.segments); n == 0 || now > p.segments[n-1].Closes {
		s := journal.Segment{First: first, Offset: offset, Closes: now + l.span()}
		p.segments, l.due = append(p.segments, s), min(l.due, l.expiry(s))
		l.journal.PutSegment(journal.Sub(i), s)
	}
	p.tail = journal.Tail{Next: first + int64(b.count), NextOffset: offset + int64(b.size), LastOffset: offset + int64(b.lastAt), LastTime: now}
	p.unstored = true
	l.journal.PutBatch(journal.Sub(i), p.tail.Next-1, offset, now, b.record)
	l.noteChange(i)
	return Receipt{i, first, offset}
}

func (l *Log) route(b *Batch) int {
	switch {
	case b.Partition != AnyPartition:
		return b.Partition
	case b.key != "":
		return PartitionOf(b.key, len(l.partitions))
	}
	i := l.turn
	l.turn = (i + 1) % len(l.partitions)
	return i
}

// Arrive takes another entity's shipment exactly once, as broker/outbox.go describes.
func (l *Log) Arrive(now time.Time, source journal.EntityID, arrivals []shipment.Arrival) (v shipment.Verdict) {
	var batches []Batch
	mark := l.marks[source]
	for i := range arrivals {
		a := &arrivals[i]
		if a.Number > mark {
			if a.Envelope.Size > MaxBatchSize || checkKey(a.Envelope.PartitionKey) != nil {
				v.Refused = []journal.Cause{journal.TargetRefused}
				break
			}
			batches, mark = append(batches, frame(a.Envelope.PartitionKey, a.Envelope.Data)), a.Number
		}
		v.Taken++
	}
	if len(batches) > 0 {
		_, _ = l.Append(now, batches...) // none names a partition
		l.marks[source] = mark
		l.journal.PutMark(source, mark)
	}
	return v
}

func (l *Log) noteChange(i int) {
	if p := &l.partitions[i]; !p.changed && len(p.readers) > 0 {
		p.changed, l.changed = true, append(l.changed, i)
	}
}

// Report tells the readers of each partition that has changed since the last time.
func (l *Log) Report(tell func(ReaderID, Extent)) {
	for _, i := range l.changed {
		p := &l.partitions[i]
		p.changed = false
		for j := range p.readers {
			tell(p.readers[j].ID, l.Extent(i))
		}
	}
	l.changed = l.changed[:0]
}

const never = math.MaxInt64
