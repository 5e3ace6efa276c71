package broker

import (
	"time"

	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/payload"
)

// This file is the side of a queue that faces its actor and the protocol
// fronts. It deals in internal types, and so is of no use outside this module.

// Host is a queue whose changes go to a journal, and whose content may be on
// disk. It is for Peeklock's own packages, and outside the compatibility promise.
type Host struct{ q *Queue }

// NewHost returns an empty queue, to be filled by journal.Replay.
func NewHost(config QueueConfig, j *journal.Journal) (Host, error) {
	q, err := newQueue(config, j)
	if err == nil {
		q.hosted = true
	}
	return Host{q}, err
}

// Queue returns the queue.
func (h Host) Queue() *Queue { return h.q }

// DeadLetters returns the host of the dead-letter queue.
func (h Host) DeadLetters() Host { return Host{h.q.dead} }

// Send is [Queue.Send] for messages that are encoded already.
func (h Host) Send(now time.Time, envelopes []payload.Envelope) ([]Receipt, error) {
	return h.q.send(now, envelopes)
}

// SessionState is [Queue.SessionState] for a state that may have to be read.
func (h Host) SessionState(now time.Time, token LockToken) (journal.Blob, error) {
	return h.q.sessionState(now, token)
}

// TickOnce is [Queue.Tick] for one deadline, and reports whether there was any.
// When a million fall together, the actor can then commit them in parts.
func (h Host) TickOnce(now time.Time) bool {
	h.q.setTime(now)
	return h.q.act()
}

// TouchedSession returns, one at a time, the session locks that have ended or
// may have a message to deliver, so that the actor need not try every receiver.
func (h Host) TouchedSession() (LockToken, bool) {
	e := h.q.entity
	if len(e.touched) == 0 {
		return LockToken{}, false
	}
	l := e.touched[0]
	e.touched, l.touched = deleteAt(e.touched, 0), false
	return l.token, true
}

// CheckReceiver returns the error that any receive by r would, if there is one.
func (h Host) CheckReceiver(r Receiver) error {
	_, err := h.q.check(r)
	return err
}

func (e *entity) touch(l *sessionLock) {
	if e.hosted && !l.touched {
		l.touched, e.touched = true, append(e.touched, l)
	}
}

// RestoreLastSequence implements journal.Restorer.
func (h Host) RestoreLastSequence(n int64) { h.q.lastSeq = SequenceNumber(n) }

// RestoreMessage implements journal.Restorer.
func (h Host) RestoreMessage(r journal.Header) {
	q := h.q
	m := message{SequenceNumber(r.Sequence), row{
		body: SequenceNumber(r.Body), enqueued: instant(r.Enqueued), expires: instant(r.Expires), due: instant(r.Due),
		size: r.Size, failures: r.Failures, standing: standing(r.State), cause: r.Cause, changed: r.Changed,
	}}
	if r.Cause != journal.Alive {
		q = q.dead
	}
	if r.HasSession {
		m.session = q.sessions.named(SessionID(r.Session)).number
	}
	q.size += int64(m.size)
	q.enter(&m)
}

// RestoreSighting implements journal.Restorer.
func (h Host) RestoreSighting(s journal.Sighting) { h.q.history.add(s) }

// RestoreSessionState implements journal.Restorer.
func (h Host) RestoreSessionState(id string, size int) {
	h.q.setStateSize(h.q.sessions.named(SessionID(id)), size)
}

// Envelopes encodes messages for [Host.Send], which spares the actor that work.
// Like Host, it is for Peeklock's own packages.
func Envelopes(messages []Message) ([]payload.Envelope, error) {
	envelopes := make([]payload.Envelope, len(messages))
	for i := range messages {
		var err error
		if envelopes[i], err = messages[i].envelope(); err != nil {
			return nil, inBatch(i, len(messages), err)
		}
	}
	return envelopes, nil
}

// ContentOf returns a delivery's content without decoding it. Like [Host], it
// is for Peeklock's own packages.
func ContentOf(d *Delivery) payload.Content {
	return payload.Content{
		Data:     d.body.Bytes(),
		Changes:  payload.Overlay(d.changes.Bytes(), d.explanation()),
		Failures: d.failures,
	}
}
