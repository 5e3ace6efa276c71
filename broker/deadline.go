package broker

import (
	"cmp"
	"time"

	"github.com/peeklock/peeklock/internal/insight"
	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/minheap"
)

// A deadline has passed when now >= deadline. Deadlines are acted on in their
// own order and as of their own time, so one jump of an hour ends exactly as
// 3,600 steps of a second would. Azure expires messages only when a receiver
// comes by; here they expire when due, deferred ones too.

// Tick acts on every deadline up to now. Every other method begins with it, so
// a caller needs it only to make things happen in a queue that nobody is using.
// A time before one that the queue has been told counts as that one.
func (q *Queue) Tick(now time.Time) {
	q.setTime(now)
	for q.act() {
		// until nothing is due
	}
}

func (e *entity) setTime(now time.Time) { e.now = max(e.now, instantOf(now)) }

// NextDeadline returns when to call [Queue.Tick] next, or false if no deadline
// is set. It may be early, and is never late for anything that can be observed.
func (q *Queue) NextDeadline() (time.Time, bool) {
	next := q.alarms.first
	if due := q.historyDue(); due != never {
		// Only a send can tell whether an id has been forgotten, and it ticks
		// first. So old ids can wait, and be cleared many at a time.
		next = min(next, due.add(time.Minute))
	}
	return next.time(), next != never
}

// alarm is a queue's place among those of its entity, of which a topic has
// thousands. Its time may be early, and is put right when it comes.
type alarm struct {
	minheap.Slot
	at    instant
	queue *Queue
}

func (a *alarm) Less(o *alarm) bool {
	return cmp.Or(cmp.Compare(a.at, o.at), cmp.Compare(a.queue.sub, o.queue.sub), cmp.Compare(a.queue.part, o.queue.part)) < 0
}

// alarms knows the time of its first without a look at the heap, since every command asks.
type alarms struct {
	first instant
	heap  minheap.Heap[*alarm]
}

func (all *alarms) set(a *alarm, at instant) {
	if a.at = at; at == never {
		all.heap.Remove(a)
	} else {
		all.heap.Push(a)
	}
	if all.first = never; all.heap.Len() > 0 {
		all.first = all.heap.Min().at
	}
}

// wakeBy must be told of every deadline that is set.
func (q *Queue) wakeBy(t instant) {
	if t != never && (!q.alarm.InHeap() || t < q.alarm.at) {
		q.alarm.queue = q
		q.alarms.set(&q.alarm, t)
	}
}

func (q *Queue) resetAlarm() {
	q.alarms.set(&q.alarm, never)
	q.wakeBy(min(q.lockDue(), q.sessionLockDue(), q.messages.earliest(), q.choreDue(), q.idleDue()))
}

// choreDue says "now" if the queue has work that waits for no deadline. Doing it
// as a deadline lets the actor commit a million messages' worth in parts.
func (q *Queue) choreDue() instant {
	if q.purging() || q.forwarding() {
		return q.now
	}
	return never
}

func (q *Queue) lockDue() instant {
	if q.expiries.Len() == 0 {
		return never
	}
	return q.expiries.Min().until
}

// act deals with one deadline, and reports whether there was any.
func (e *entity) act() bool {
	if len(e.chores) > 0 {
		if !e.chores[0]() {
			e.chores = deleteAt(e.chores, 0)
		}
		return true
	}
	if e.historyDue() <= e.now {
		e.forgetOldest()
		return true
	}
	for e.alarms.first <= e.now {
		a := e.alarms.heap.Min()
		if e.mustPublishBefore(a) {
			break
		}
		if a.queue.actOnEarliest(a.at) {
			return true
		}
		a.queue.resetAlarm()
	}
	return e.publish()
}

// actOnEarliest takes deadlines that fall together in this order: message
// locks, session locks, then messages by sequence number. It acts on none after limit.
func (q *Queue) actOnEarliest(limit instant) bool {
	if q.purging() {
		q.purgeOne()
		return true
	}
	lockDue, sessionDue := q.lockDue(), q.sessionLockDue()
	if m, ok := q.messages.firstDue(min(limit, lockDue-1, sessionDue-1)); ok {
		q.actOn(&m)
		return true
	}
	switch {
	case min(lockDue, sessionDue) > limit:
		return q.forwardOne() || q.retireIfIdle(limit)
	case lockDue <= sessionDue:
		q.noteLoss(q.expiries.Min(), lockDue, insight.LockExpired)
		m := q.unlock(q.expiries.Min())
		q.fail(&m, lockDue, 0)
	default:
		q.failSession(q.sessions.expiries.Min(), sessionDue, insight.LockExpired)
	}
	return true
}

func (q *Queue) actOn(m *message) {
	switch {
	case m.standing == scheduled:
		q.activate(m)
	case m.due < q.expiry(m):
		// Its delay is over. That needs no storing: after a restart it is over again.
		q.move(m, active)
	default:
		q.expire(m)
	}
}

// activate enqueues a scheduled message as if it had just been sent.
func (q *Queue) activate(m *message) {
	q.use()
	placeholder := *m
	m.seq, m.standing = q.nextSequenceNumber(), active
	q.enter(m) // before the other leaves, so that their session is never empty
	q.leave(&placeholder)
	q.journal.DeleteHeader(q.sub, int64(placeholder.seq))
	q.storeNew(m)
}

// expire drops or dead-letters a message. As in Azure, it takes along all that
// wait in line in its session, since they would arrive with a gap among them.
// Those go first, one for each call, while the message itself stays due.
func (q *Queue) expire(m *message) {
	if s := q.sessionOf(m); s != nil && m.standing != deferred {
		if seq, ok := s.otherThan(m.seq); ok {
			*m = q.mustGet(seq)
		}
	}
	if q.counters.Expired++; q.config.DeadLetterOnExpiration {
		q.deadLetter(m, journal.Expired)
	} else {
		q.discard(m)
	}
}
