package broker

import (
	"slices"
	"sort"
	"time"

	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/minheap"
)

// message is what the queue knows of one. Its content is in the journal.
type message struct {
	seq SequenceNumber
	row
}

// row is 48 bytes with no pointer: a million waiting messages are a million of these.
type row struct {
	body     SequenceNumber // the number it was sent under, which names its body
	enqueued instant
	expires  instant
	due      instant // when the queue must next act on it, its lock aside
	size     uint32
	failures uint32 // deliveries that ended badly
	session  uint32 // its session's number; zero if it has none
	standing standing
	cause    journal.Cause
	changed  bool  // a rule or a receiver has changed its properties
	slot     uint8 // its sequence number within its page
}

func (m *message) header(place journal.Place) journal.Header {
	return journal.Header{
		Place: place, Sequence: int64(m.seq), Body: int64(m.body),
		Enqueued: int64(m.enqueued), Expires: int64(m.expires), Due: int64(m.due),
		Size: m.size, Failures: m.failures, State: journal.State(m.standing), Cause: m.cause, Changed: m.changed,
	}
}

func messageOf(h *journal.Header) message {
	return message{SequenceNumber(h.Sequence), row{
		body: SequenceNumber(h.Body), enqueued: instant(h.Enqueued), expires: instant(h.Expires), due: instant(h.Due),
		size: h.Size, failures: h.Failures, standing: standing(h.State), cause: h.Cause, changed: h.Changed,
	}}
}

// limitLife shortens a message's life to ttl, unless that is zero.
func (r *row) limitLife(ttl time.Duration) {
	if ttl > 0 {
		r.expires = min(r.expires, r.enqueued.add(ttl))
	}
}

// life returns zero for a message that never expires.
func (r *row) life() time.Duration {
	if r.expires == never {
		return 0
	}
	return r.expires.time().Sub(r.enqueued.time())
}

// standing is a stored state, and whether a receiver has the message locked.
type standing uint8

const (
	active    = standing(journal.Active)
	deferred  = standing(journal.Deferred)
	scheduled = standing(journal.Scheduled)
	delayed   = standing(journal.Delayed)

	locked standing = 1 << 2 // with active or deferred
)

func (s standing) is(other standing) bool { return s == other }

// table holds a queue's messages by sequence number, and finds the one that is
// due first. It keeps neighbouring numbers in pages, and a heap of pages
// instead of messages, so that a deadline costs a message no extra memory.
type table struct {
	pages []*page // ascending
	byDue minheap.Heap[*page]
}

const pageSize = 64

type page struct {
	minheap.Slot
	base SequenceNumber
	rows []row // ascending, never empty

	// due and dueSlot are those of the row that is due first. When that row
	// leaves they stay behind as a lower bound, until firstDue looks closer.
	due     instant
	dueSlot uint8
}

func (p *page) Less(o *page) bool { return p.due < o.due || p.due == o.due && p.base < o.base }

func (p *page) message(i int) message {
	return message{p.base + SequenceNumber(p.rows[i].slot), p.rows[i]}
}

// find returns where the row of a slot is or would go.
func (p *page) find(slot uint8) (int, bool) {
	if len(p.rows) > 0 {
		// Without gaps, the place follows from the slot.
		switch i := int(slot) - int(p.rows[0].slot); {
		case i >= 0 && i < len(p.rows) && p.rows[i].slot == slot:
			return i, true
		case slot > p.rows[len(p.rows)-1].slot:
			return len(p.rows), false
		}
	}
	i := sort.Search(len(p.rows), func(i int) bool { return p.rows[i].slot >= slot })
	return i, i < len(p.rows) && p.rows[i].slot == slot
}

// find returns where the page of seq is or would go, and seq's slot in it.
func (t *table) find(seq SequenceNumber) (i int, slot uint8, ok bool) {
	slot = uint8(seq % pageSize)
	base := seq - SequenceNumber(slot)
	if len(t.pages) > 0 {
		// Without gaps, the place follows from the number.
		if i := (base - t.pages[0].base) / pageSize; i >= 0 && i < SequenceNumber(len(t.pages)) && t.pages[i].base == base {
			return int(i), slot, true
		}
	}
	i = sort.Search(len(t.pages), func(i int) bool { return t.pages[i].base >= base })
	return i, slot, i < len(t.pages) && t.pages[i].base == base
}

// from returns the first message whose number is at least seq.
func (t *table) from(seq SequenceNumber) (message, bool) {
	i, slot, ok := t.find(max(seq, 0))
	if ok {
		if j, _ := t.pages[i].find(slot); j < len(t.pages[i].rows) {
			return t.pages[i].message(j), true
		}
		i++
	}
	if i == len(t.pages) {
		return message{}, false
	}
	return t.pages[i].message(0), true
}

func (t *table) get(seq SequenceNumber) (message, bool) {
	m, ok := t.from(seq)
	return m, ok && m.seq == seq
}

// put adds or replaces a message.
func (t *table) put(m message) {
	i, slot, ok := t.find(m.seq)
	if !ok {
		t.pages = slices.Insert(t.pages, i, &page{base: m.seq - SequenceNumber(slot), due: never})
	}
	p := t.pages[i]
	m.slot = slot
	if j, ok := p.find(slot); ok {
		p.rows[j] = m.row
	} else {
		if len(p.rows) == cap(p.rows) { // append would overshoot a full page
			p.rows = append(make([]row, 0, min(2*len(p.rows)+1, pageSize)), p.rows...)
		}
		p.rows = slices.Insert(p.rows, j, m.row)
	}
	if m.due < p.due || m.due == p.due && m.due != never && slot < p.dueSlot {
		p.due, p.dueSlot = m.due, slot
		t.byDue.Push(p)
	}
}

// remove takes out a message that is in the table.
func (t *table) remove(seq SequenceNumber) {
	i, slot, _ := t.find(seq)
	p := t.pages[i]
	j, _ := p.find(slot)
	p.rows = slices.Delete(p.rows, j, j+1)
	switch {
	case len(p.rows) == 0:
		t.byDue.Remove(p)
		t.pages = deleteAt(t.pages, i)
	case len(p.rows) < cap(p.rows)/8: // a straggler must not hold a whole page
		p.rows = slices.Clone(p.rows)
	}
}

// earliest returns a time before which no message is due.
func (t *table) earliest() instant {
	if t.byDue.Len() == 0 {
		return never
	}
	return t.byDue.Min().due
}

// firstDue returns the message that is due first, if it is due by limit. Of
// those due together, it is the one with the lowest number.
func (t *table) firstDue(limit instant) (message, bool) {
	for t.earliest() <= limit {
		p := t.byDue.Min()
		if j, ok := p.find(p.dueSlot); ok && p.rows[j].due == p.due {
			return p.message(j), true
		}
		p.due = never
		for i := range p.rows {
			if r := &p.rows[i]; r.due < p.due {
				p.due, p.dueSlot = r.due, r.slot
			}
		}
		if p.due == never {
			t.byDue.Remove(p)
		} else {
			t.byDue.Push(p)
		}
	}
	return message{}, false
}
