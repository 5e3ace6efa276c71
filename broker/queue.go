package broker

import (
	"time"

	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/minheap"
)

// Queue is one queue's messages, locks and sessions. It is not safe for
// concurrent use: give it one owner, as package actors does.
//
// A method that returns an error has changed nothing but what was due anyway.
// No method scans the backlog or, but for listing them, the sessions.
type Queue struct {
	*family
	part journal.Part

	messages table
	line     seqSet // who can be received next, if there are no sessions
	locks    map[LockToken]*lock
	expiries minheap.Heap[*lock] // all locks but those under a session's
	sessions *sessions           // nil if there are none
	counts   Counts

	alarm            alarm
	listeners        int  // receivers that its host keeps waiting
	stirred, unheard bool // it is in entity.notices
}

// NewQueue returns an empty queue that keeps everything in memory. It stands
// alone, so it can neither forward nor be deleted.
func NewQueue(config QueueConfig) (*Queue, error) {
	const alone = "it needs a namespace: create the queue with package actors"
	switch {
	case config.ForwardTo != "":
		return nil, invalid("ForwardTo", alone)
	case config.ForwardDeadLetteredMessagesTo != "":
		return nil, invalid("ForwardDeadLetteredMessagesTo", alone)
	case config.AutoDeleteOnIdle != 0:
		return nil, invalid("AutoDeleteOnIdle", alone)
	}
	e, err := newEntity(journal.Entity{Settings: journal.Settings(config)}, journal.InMemory())
	if err != nil {
		return nil, err
	}
	return e.root.main, nil
}

// Config returns the queue's settings with the defaults filled in.
func (q *Queue) Config() QueueConfig { return q.config }

// DeadLetters returns the dead-letter queue. It is received from like any
// queue, but has no sessions, time to live or delivery limit, and takes no sends.
func (q *Queue) DeadLetters() *Queue { return q.dead }

func (q *Queue) holdsDeadLetters() bool { return q.part != journal.Main }

// Counts says how many messages stand where. Each is counted once.
type Counts struct {
	Active    int // waiting for a receiver
	Locked    int
	Delayed   int // abandoned with a delay that has not passed
	Deferred  int
	Scheduled int
}

// Total is the sum of the counts.
func (c Counts) Total() int { return c.Active + c.Locked + c.Delayed + c.Deferred + c.Scheduled }

func (c *Counts) of(s standing) *int {
	switch s {
	case active:
		return &c.Active
	case delayed:
		return &c.Delayed
	case deferred:
		return &c.Deferred
	case scheduled:
		return &c.Scheduled
	}
	return &c.Locked
}

// Stats describes a queue and its dead-letter queue at one moment.
type Stats struct {
	Counts
	DeadLetters Counts

	// Transfers are on their way to other entities. TransferDeadLetters were sent
	// through this queue to another, which refused them.
	Transfers           int
	TransferDeadLetters Counts

	SizeInBytes int64 // what counts toward MaxSizeInMegabytes; for a subscription, its topic's
}

// Stats returns the same figures for a queue and for its dead-letter queue.
func (q *Queue) Stats(now time.Time) Stats {
	q.Tick(now)
	return q.stats()
}

func (f *family) stats() Stats {
	return Stats{
		Counts: f.main.counts, DeadLetters: f.dead.counts,
		Transfers: f.transfers, TransferDeadLetters: f.transferDead.counts, SizeInBytes: f.size,
	}
}

// Every change to a message goes through enter, move and leave, which keep the
// table, the lines and the counts in step. Whoever makes a change that must
// survive a restart then calls store.

func (q *Queue) enter(m *message) {
	q.index(m, +1)
	q.put(m)
	if m.standing == active && q.counts.Active == 1 {
		q.noteIfUnheard()
	}
}

func (q *Queue) move(m *message, to standing) {
	q.index(m, -1)
	m.standing = to
	q.enter(m)
}

func (q *Queue) leave(m *message) {
	q.index(m, -1)
	q.messages.remove(m.seq)
	if s := q.sessionOf(m); s != nil {
		q.review(s)
	}
}

func (q *Queue) put(m *message) {
	switch {
	case m.standing&locked != 0:
		m.due = never // a locked message does not expire
	case m.standing == scheduled:
		m.due = m.enqueued
	case m.standing == delayed:
		m.due = min(m.due, q.expiry(m))
	default:
		m.due = q.expiry(m)
	}
	q.messages.put(*m)
	q.wakeBy(min(m.due, q.choreDue()))
	if s := q.sessionOf(m); s != nil {
		q.review(s)
	} else if m.standing == active {
		q.stir()
	}
}

// index adds a message to the counts and its line (+1), or takes it out (-1).
func (q *Queue) index(m *message, delta int) {
	*q.counts.of(m.standing) += delta
	if s := q.sessionOf(m); s != nil {
		s.index(m, delta)
	} else if m.standing == active {
		q.line.change(m.seq, delta)
	}
}

func (q *Queue) expiry(m *message) instant {
	if q.holdsDeadLetters() || q.isTopic() {
		return never
	}
	return m.expires
}

// storeNew notes a message that has just been given its sequence number, and store a change to one.
func (q *Queue) storeNew(m *message) { q.storeHeader(m, true) }

func (q *Queue) store(m *message) { q.storeHeader(m, false) }

func (q *Queue) storeHeader(m *message, first bool) {
	h := m.header(journal.Place{Sub: q.sub, Part: q.part})
	if s := q.sessionOf(m); s != nil {
		h.HasSession, h.Session = true, string(s.id)
	}
	q.journal.PutHeader(&h, first)
}

// discard removes a message for good.
func (q *Queue) discard(m *message) {
	q.leave(m)
	q.timelines.forget(m.seq)
	q.journal.DeleteHeader(q.sub, int64(m.seq))
	q.dropContent(q.sub, m)
}

// mustGet returns a message that one of the queue's own indexes names.
func (q *Queue) mustGet(seq SequenceNumber) message {
	m, ok := q.messages.get(seq)
	if !ok {
		panic("broker: an index names a message that the queue does not hold")
	}
	return m
}
