package eventlog

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/storage"
)

// Measure is what a [Position] counts in.
type Measure uint8

// The measures.
const (
	FromStart  Measure = iota // the oldest event that is held
	FromEnd                   // the next that is sent
	BySequence                // a sequence number
	ByOffset                  // an offset
	ByTime                    // microseconds since 1970 on the broker's clock; it may lie ahead
)

// Position is where a reader starts: at the first event that is held and is at
// Value or, if After is set, past it. The zero value is the start.
type Position struct {
	By    Measure
	Value int64
	After bool
}

// check refuses a number that has not been given out. It is a checkpoint of
// another log, and waiting for it would skip events in silence.
func (p Position) check(e Extent) error {
	switch sequence, offset := e.Last(); {
	case p.By == BySequence && p.Value > sequence:
		return invalid("position", "the sequence number %d is past the partition's last, which is %d: start earlier, or delete the checkpoint", p.Value, sequence)
	case p.By == ByOffset && p.Value > offset:
		return invalid("position", "the offset %d is past the partition's last, which is %d: start earlier, or delete the checkpoint", p.Value, offset)
	}
	return nil
}

func (p Position) admits(e *Event) bool {
	var value int64
	switch p.By {
	case FromStart, FromEnd:
		return true
	case BySequence:
		value = e.Sequence
	case ByOffset:
		value = e.Offset
	case ByTime:
		value = e.Enqueued.UnixMicro()
	}
	return value > p.Value || value == p.Value && !p.After
}

// Event is a stored event. Its bytes must not be changed.
type Event struct {
	Sequence, Offset int64
	Enqueued         time.Time
	Key              []byte // of its batch
	Data             []byte // an AMQP message, as it was sent
}

// Cursor reads one partition from the store, on its owner's goroutine. It stays
// within the extents that it is given, since what lies past them may not be synced.
type Cursor struct {
	from  journal.Batches
	start Position
	next  int64           // the first event that has not been passed
	ahead []journal.Batch // what is left of the last read
}

// readAhead is how many bytes end a read. A cursor holds that, plus one batch.
const readAhead = 256 << 10

var errEnough = errors.New("enough")

// Seek returns a cursor at a position.
func Seek(from journal.Batches, within Extent, start Position) (*Cursor, error) {
	if err := start.check(within); err != nil {
		return nil, err
	}
	c := &Cursor{from: from, start: start, next: within.First}
	switch start.By {
	case FromStart:
	case FromEnd:
		c.next = within.Next
	case BySequence:
		if c.next = max(c.next, start.Value); start.After && c.next == start.Value {
			c.next++
		}
	case ByOffset, ByTime:
		return c, c.search(within.Next)
	}
	return c, nil
}

// search moves to the first batch that may hold an event at the start or past it.
func (c *Cursor) search(end int64) error {
	for c.next < end {
		middle := c.next + (end-c.next)/2
		first, after, early := middle, end, true // with no batch there, all before it has expired too
		err := c.from.Scan(middle, end, func(b journal.Batch) error {
			last := Event{Offset: b.Offset + int64(len(b.Events)) - 1, Enqueued: time.UnixMicro(b.Enqueued)}
			first, after, early = b.First, b.First+int64(b.Count), !c.start.admits(&last)
			return errEnough
		})
		switch {
		case err != nil && !errors.Is(err, errEnough):
			return err
		case early:
			c.next = after
		default:
			end = min(first, middle)
		}
	}
	return nil
}

// At returns the number of the first event that the cursor has not passed.
func (c *Cursor) At() int64 { return c.next }

// Next returns the next event, or false at the end of the extent. It passes over
// what has expired meanwhile.
func (c *Cursor) Next(within Extent) (Event, bool, error) {
	for c.next = max(c.next, within.First); c.next < within.Next; {
		if len(c.ahead) == 0 {
			if err := c.read(within.Next); err != nil {
				return Event{}, false, err
			}
			continue
		}
		e, err := c.take()
		if err != nil {
			return Event{}, false, err
		}
		if e.Sequence >= c.next {
			if c.next = e.Sequence + 1; c.start.admits(&e) {
				return e, true, nil
			}
		}
	}
	c.ahead = nil
	return Event{}, false, nil
}

func (c *Cursor) read(end int64) error {
	size := 0
	err := c.from.Scan(c.next, end, func(b journal.Batch) error {
		b.Key, b.Events = bytes.Clone(b.Key), bytes.Clone(b.Events)
		c.ahead = append(c.ahead, b)
		if size += len(b.Key) + len(b.Events) + 128; size >= readAhead {
			return errEnough
		}
		return nil
	})
	if err != nil && !errors.Is(err, errEnough) {
		return err
	}
	if len(c.ahead) == 0 { // it has expired, and we have yet to hear
		c.next = end
	}
	return nil
}

func (c *Cursor) take() (Event, error) {
	b := &c.ahead[0]
	data, rest, err := cutEvent(b.Events)
	if err != nil {
		return Event{}, fmt.Errorf("%w: event %d of partition %d: %w", storage.ErrCorrupt, b.First, c.from.Partition, err)
	}
	e := Event{Sequence: b.First, Offset: b.Offset, Enqueued: time.UnixMicro(b.Enqueued), Key: b.Key, Data: data}
	b.First, b.Offset, b.Events = b.First+1, b.Offset+int64(len(b.Events)-len(rest)), rest
	if b.Count--; b.Count == 0 {
		*b, c.ahead = journal.Batch{}, c.ahead[1:]
	}
	return e, nil
}
