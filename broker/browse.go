package broker

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/peeklock/peeklock/internal/insight"
	"github.com/peeklock/peeklock/internal/journal"
)

// An operator's look changes nothing, does not count as a use of the queue, and
// works on one that is disabled. Like [Host], all this is for Peeklock's own packages.

const (
	// maxSearched bounds the rows that one look passes over, to about a millisecond.
	maxSearched   = 200_000
	maxBrowseBare = 5000
)

func (r *row) state() insight.State {
	if r.standing&locked != 0 {
		return insight.Locked
	}
	return [...]insight.State{active: insight.Active, deferred: insight.Deferred, scheduled: insight.Scheduled, delayed: insight.Delayed}[r.standing]
}

func (c Counts) in(states insight.State) (n int) {
	for i, count := range [...]int{c.Active, c.Locked, c.Delayed, c.Deferred, c.Scheduled} {
		if states&(1<<i) != 0 {
			n += count
		}
	}
	return n
}

// search visits the messages in the given states, from a number on, while visit
// returns true. It returns the number to go on from, or zero at the end.
func (q *Queue) search(from SequenceNumber, states insight.State, visit func(*message) bool) (next SequenceNumber) {
	if states == 0 {
		states = ^states
	}
	left, searched, more := q.counts.in(states), 0, true
	first, _, _ := q.messages.find(max(from, 0))
	for _, p := range q.messages.pages[first:] {
		for i := range p.rows {
			seq := p.base + SequenceNumber(p.rows[i].slot)
			switch searched++; {
			case left == 0:
				return 0
			case seq < from:
			case searched > maxSearched:
				return seq
			case p.rows[i].state()&states == 0:
			case !more:
				return seq
			default:
				more = visit(new(p.message(i)))
				left--
			}
		}
	}
	return 0
}

// Browse returns a page of messages, a detail for each unless the query has
// NoBodies, and the number to go on from, which is zero at the end. A page may
// be empty before the end.
func (h Host) Browse(q *Queue, query insight.Query) (page []Delivery, details []insight.Detail, next SequenceNumber) {
	limit, size := min(query.Limit, maxPeekCount), 0
	if query.NoBodies {
		limit = min(query.Limit, maxBrowseBare)
	}
	var found []message
	next = q.search(SequenceNumber(query.From), query.States, func(m *message) bool {
		if found = append(found, *m); !query.NoBodies {
			size += int(m.size)
		} else if m.changed {
			size += maxPropertiesSize / 8
		}
		return len(found) < limit && size < maxPeekSize
	})
	page = slices.Grow(page, len(found))
	locks := q.locksOf(found)
	for i := range found {
		m := &found[i]
		if query.NoBodies {
			d := q.outline(m, false)
			d.changes = q.changesOf(q.sub, m)
			page = append(page, d)
			continue
		}
		l := locks[m.seq]
		detail := insight.Detail{State: m.state(), Timeline: q.timelineOf(m, l)}
		if l != nil {
			detail.Holder, detail.Until = l.who, l.expiry().time()
		} else if m.standing == delayed {
			detail.Due = m.due.time()
		}
		page, details = append(page, q.describe(m, false)), append(details, detail)
	}
	return page, details, next
}

// Last returns the highest number among a queue's messages, or zero.
func (h Host) Last(q *Queue) SequenceNumber {
	for _, p := range slices.Backward(q.messages.pages) {
		if len(p.rows) > 0 {
			return p.base + SequenceNumber(p.rows[len(p.rows)-1].slot)
		}
	}
	return 0
}

// locksOf passes over all locks, which are not indexed by number, if any of the messages has one.
func (q *Queue) locksOf(ascending []message) map[SequenceNumber]*lock {
	if !slices.ContainsFunc(ascending, func(m message) bool { return m.standing&locked != 0 }) {
		return nil
	}
	locks := map[SequenceNumber]*lock{}
	for _, l := range q.locks {
		if l.seq >= ascending[0].seq && l.seq <= ascending[len(ascending)-1].seq {
			locks[l.seq] = l
		}
	}
	return locks
}

// Sessions returns up to limit of a queue's sessions after the first skip, and how
// many there are. Those that are held come first. With an id, it returns that one alone.
func (h Host) Sessions(q *Queue, id *SessionID, skip, limit int) (page []insight.Session, total int, err error) {
	if q.sessions == nil {
		return nil, 0, errNoSessions
	}
	add := func(s *session) {
		if skip--; skip >= 0 || len(page) >= min(limit, maxListed) {
			return
		}
		about := insight.Session{ID: string(s.id), Messages: s.line.len() + s.aside.len(), StateSize: int(s.stateSize)}
		if s.holder != nil {
			about.Holder, about.Until = s.holder.who, s.holder.until.time()
		}
		page = append(page, about)
	}
	if id != nil {
		if s := q.sessions.byID[*id]; s != nil {
			add(s)
		}
		return page, len(page), nil
	}
	for _, l := range slices.SortedFunc(maps.Values(q.sessions.locks), func(a, b *sessionLock) int {
		return strings.Compare(string(a.session.id), string(b.session.id))
	}) {
		add(l.session)
	}
	for _, s := range q.sessions.byNumber {
		if s != nil && s.holder == nil {
			add(s)
		}
	}
	return page, len(q.sessions.byID), nil
}

// Examine reports on the entity itself, with an empty name, and then on each of
// its subscriptions, in name order.
func (h Host) Examine(report func(subscription string, stats Stats, vitals insight.Vitals)) {
	report("", h.e.root.stats(), h.e.root.vitals())
	if t := h.e.topic; t != nil {
		for _, key := range slices.Sorted(maps.Keys(t.byName)) {
			f := t.byName[key]
			report(f.name, f.stats(), f.vitals())
		}
	}
}

func (f *family) vitals() insight.Vitals {
	v := insight.Vitals{Counters: f.counters, Oldest: f.main.oldest(), OldestDead: f.dead.oldest(), Receivers: f.main.listeners, DeadReceivers: f.dead.listeners}
	v.DeadLettered = maps.Clone(v.DeadLettered)
	if all := f.main.sessions; all != nil {
		v.Sessions, v.SessionsHeld = len(all.byID), len(all.locks)
	}
	return v
}

func (q *Queue) oldest() (at time.Time) {
	first := func(m *message) bool {
		at = m.enqueued.time()
		return false
	}
	if q.search(0, insight.Active|insight.Locked|insight.Delayed, first); at.IsZero() {
		if seq, ok := q.next(nil); ok { // it is behind more scheduled messages than a search passes
			first(new(q.mustGet(seq)))
		}
	}
	return at
}

// Traffic says how far the entity has come with its messages for others.
func (h Host) Traffic() insight.Traffic {
	e := h.e
	t := insight.Traffic{Shipped: e.outbox.last.Last, Answered: e.outbox.last.Last}
	for _, r := range e.outbox.routes {
		t.Answered = min(t.Answered, r.waiting[0].number-1)
	}
	for f := range e.families {
		t.Timed = t.Timed || e.depot != nil || f.config.ForwardTo != "" || f.config.ForwardDeadLetteredMessagesTo != ""
		if f.config.LockDuration == journal.Unending {
			t.Busy += f.main.counts.Active + f.main.counts.Locked + f.dead.counts.Locked
			t.Moves += f.counters.Arrived + f.counters.Delivered
		}
	}
	if returned := e.root.transferDead; e.depot != nil && returned != nil {
		t.Busy += returned.counts.Locked
	}
	if t.Timed {
		t.Next, _ = h.NextDeadline()
	}
	return t
}

// families yields the entity's own, and those of its subscriptions in the order of their creation.
func (e *entity) families(yield func(*family) bool) {
	if !yield(e.root) || e.topic == nil {
		return
	}
	for _, sub := range slices.Sorted(maps.Keys(e.topic.bySub)) {
		if f := e.topic.bySub[sub]; !f.deleted && !yield(f) {
			return
		}
	}
}

// SetNote keeps an operator's note with a queue or subscription, in place of any
// for the same reason. A note with no time removes it.
func (h Host) SetNote(q *Queue, note journal.Note) error {
	notes := slices.DeleteFunc(slices.Clone(q.profile.Notes), func(old journal.Note) bool { return old.Reason == note.Reason })
	if note.At != 0 {
		notes = append(notes, note)
	}
	if len(notes) > maxNotes {
		return invalid("Reason", "%d reasons have notes already: remove one", maxNotes)
	}
	q.profile.Notes = notes
	q.describeAnew()
	q.notify(notice{described: q.family})
	return nil
}

const maxNotes = 100
