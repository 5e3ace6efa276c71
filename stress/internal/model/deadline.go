package model

import (
	"maps"
	"slices"
	"time"
)

type deadline struct {
	at  time.Duration
	act func()
}

func (d deadline) dueBy(t time.Duration) bool { return d.at != 0 && d.at <= t }

// NextDeadline returns when the queue will next change by itself, or zero for never.
func (q *Queue) NextDeadline() time.Duration { return q.earliest().at }

func (q *Queue) actOnDeadlines() {
	for d := q.earliest(); d.dueBy(q.now); d = q.earliest() {
		d.act()
	}
}

// earliest looks at every deadline. Of those that fall together it takes the
// first it meets: message locks, session locks by id, then messages by number.
func (q *Queue) earliest() (first deadline) {
	sooner := func(at time.Duration) bool { return at != 0 && (first.at == 0 || at < first.at) }
	for i := range q.messages {
		if m := &q.messages[i]; m.session == "" && sooner(m.Until) {
			first = deadline{m.Until, func() { q.fail(m, m.Until) }}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(q.holders)) {
		if until := q.holders[id].until; sooner(until) {
			first = deadline{until, func() { q.endSession(id, func(m *message) { q.fail(m, until) }) }}
		}
	}
	for i := range q.messages {
		m := &q.messages[i]
		if m.State == scheduled && sooner(m.Enqueued) {
			first = deadline{m.Enqueued, func() { q.activate(*m) }}
		}
		if !m.dead && m.Lock == "" && sooner(m.Expires) {
			first = deadline{m.Expires, func() { q.expire(m) }}
		}
		if sooner(m.delayedUntil) {
			first = deadline{m.delayedUntil, func() { m.delayedUntil = 0 }}
		}
	}
	return first
}

func (q *Queue) activate(m message) {
	q.remove(m.Number)
	q.last++
	m.Number, m.State = q.last, active
	q.messages = append(q.messages, m)
}

func (q *Queue) expire(m *message) {
	expired := []*message{m}
	if q.config.Sessions && m.inLine() {
		expired = q.where(func(o *message) bool { return o != m && !o.dead && o.SessionID == m.SessionID && o.inLine() })
		expired = append(expired, m) // the order shows when dead letters are forwarded
	}
	var dropped []int64
	for _, m := range expired {
		if q.config.KeepExpired {
			q.deadLetter(m, "TTLExpiredException", "The message expired and was dead lettered.")
		} else {
			dropped = append(dropped, m.Number)
		}
	}
	q.remove(dropped...)
}
