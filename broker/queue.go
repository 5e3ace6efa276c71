package broker

import (
	cryptorand "crypto/rand"
	"math"
	"math/rand/v2"
	"time"

	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/minheap"
)

// Queue is one queue's messages, locks and sessions. It is not safe for
// concurrent use: give it one owner, as package actors does.
//
// A method that returns an error has changed nothing but what was due anyway.
// No method scans the backlog or the sessions.
type Queue struct {
	*entity

	messages table
	line     seqSet // who can be received next, if there are no sessions
	locks    map[LockToken]*lock
	expiries minheap.Heap[*lock] // all locks but those under a session's
	sessions *sessions           // nil if there are none
	counts   Counts
}

// entity is what a queue shares with its dead-letter queue.
type entity struct {
	main, dead *Queue

	config  QueueConfig
	journal *journal.Journal
	tokens  *rand.ChaCha8
	now     instant
	lastSeq SequenceNumber
	size    int64
	history history

	hosted  bool
	touched []*sessionLock // for Host.TouchedSession
}

// NewQueue returns an empty queue that keeps everything in memory.
func NewQueue(config QueueConfig) (*Queue, error) { return newQueue(config, journal.InMemory()) }

func newQueue(config QueueConfig, j *journal.Journal) (*Queue, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	// Tokens must differ from those of every other queue and every earlier run.
	// They are the queue's only randomness, and no decision depends on them.
	var seed [32]byte
	cryptorand.Read(seed[:]) //nolint:errcheck // documented never to fail

	e := &entity{config: config.withDefaults(), journal: j, tokens: rand.NewChaCha8(seed), now: math.MinInt64}
	e.main = &Queue{entity: e, locks: map[LockToken]*lock{}}
	e.dead = &Queue{entity: e, locks: map[LockToken]*lock{}}
	if config.RequiresSession {
		e.main.sessions = newSessions()
	}
	return e.main, nil
}

// Config returns the queue's settings with the defaults filled in.
func (q *Queue) Config() QueueConfig { return q.config }

// DeadLetters returns the dead-letter queue. It is received from like any
// queue, but has no sessions, time to live or delivery limit, and takes no sends.
func (q *Queue) DeadLetters() *Queue { return q.dead }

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
	SizeInBytes int64 // what counts toward MaxSizeInMegabytes
}

// Stats returns the same figures for a queue and for its dead-letter queue.
func (q *Queue) Stats(now time.Time) Stats {
	q.Tick(now)
	return Stats{Counts: q.main.counts, DeadLetters: q.dead.counts, SizeInBytes: q.size}
}

// Every change to a message goes through enter, move and leave, which keep the
// table, the lines and the counts in step. Whoever makes a change that must
// survive a restart then calls store.

func (q *Queue) enter(m *message) {
	q.index(m, +1)
	q.put(m)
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
	if s := q.sessionOf(m); s != nil {
		q.review(s)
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
	if q == q.dead {
		return never
	}
	return m.expires
}

func (q *Queue) store(m *message) {
	h := journal.Header{
		Sequence: int64(m.seq), Body: int64(m.body),
		Enqueued: int64(m.enqueued), Expires: int64(m.expires), Due: int64(m.due),
		Size: m.size, Failures: m.failures, State: journal.State(m.standing), Cause: m.cause, Changed: m.changed,
	}
	if s := q.sessionOf(m); s != nil {
		h.HasSession, h.Session = true, string(s.id)
	}
	q.journal.PutHeader(&h)
}

// discard removes a message for good.
func (q *Queue) discard(m *message) {
	q.leave(m)
	q.size -= int64(m.size)
	q.journal.DeleteHeader(int64(m.seq))
	q.journal.Delete(journal.BodyOf(int64(m.body)))
	if m.changed {
		q.journal.Delete(journal.PropertiesOf(int64(m.seq)))
	}
}

// mustGet returns a message that one of the queue's own indexes names.
func (q *Queue) mustGet(seq SequenceNumber) message {
	m, ok := q.messages.get(seq)
	if !ok {
		panic("broker: an index names a message that the queue does not hold")
	}
	return m
}
