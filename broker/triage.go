package broker

import (
	"fmt"
	"slices"

	"github.com/peeklock/peeklock/internal/insight"
	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/payload"
)

// What an operator can do that a receiver cannot. Like [Host], it is for
// Peeklock's own packages.

// Replay turns dead letters into the given messages, all or none. Each joins the
// back of the one queue or subscription that it died in, as a new message that
// meets neither rules nor duplicate detection, nor the size quota that its dead
// letter was already counted in.
func (h Host) Replay(q *Queue, who string, numbers []SequenceNumber, envelopes []payload.Envelope) ([]Receipt, error) {
	if q.part != journal.DeadLetters {
		return nil, notAllowed("only a dead letter can be replayed; one in the transfer dead-letter queue was meant for another entity, so send it there")
	}
	dead, err := q.unlocked(numbers)
	if err != nil {
		return nil, err
	}
	if len(dead) != len(envelopes) {
		return nil, invalid("SequenceNumbers", "a message is named twice: name it once")
	}
	config := q.root.config
	config.RequiresSession = q.config.RequiresSession
	for i := range envelopes {
		if err := config.checkMessage(&envelopes[i]); err != nil {
			return nil, fmt.Errorf("message %d: %w", numbers[i], err)
		}
	}
	receipts := make([]Receipt, len(dead))
	for i := range dead {
		story := q.timelineOf(&dead[i], nil)
		q.discard(&dead[i])
		seq := q.main.revive(&envelopes[i])
		q.timelines.add(seq, append(story, insight.Event{At: q.now.time(), Kind: insight.WasReplayed, Who: who})...)
		receipts[i].SequenceNumber = seq
	}
	return receipts, nil
}

func (q *Queue) revive(e *payload.Envelope) SequenceNumber {
	q.use()
	q.counters.Replayed++
	m := message{q.nextSequenceNumber(), row{size: uint32(e.Size), enqueued: q.now, expires: never}}
	m.limitLife(e.TimeToLive)
	m.limitLife(q.root.config.DefaultTimeToLive)
	m.limitLife(q.config.DefaultTimeToLive)
	q.adopt(&m, SessionID(e.SessionID), e.Data, nil)
	return m.seq
}

// Discard deletes messages that nobody has locked, all or none.
func (h Host) Discard(q *Queue, numbers []SequenceNumber) (int, error) {
	found, err := q.unlocked(numbers)
	for i := range found {
		q.discard(&found[i])
	}
	return len(found), err
}

func (q *Queue) unlocked(numbers []SequenceNumber) ([]message, error) {
	return q.lookUp(numbers, func(s standing) bool { return s&locked == 0 }, "unlocked message")
}

// Purge begins to delete all of a queue's messages, in any state, and returns
// how many there are. It is done as deadlines are, so that a million commit in
// parts, and yet no command and no receiver comes between them.
func (h Host) Purge(q *Queue) int {
	for _, l := range q.locks { // the order decides nothing
		q.release(new(q.unlock(l)))
	}
	h.e.chores = append(h.e.chores, func() bool {
		m, ok := q.messages.from(0)
		if ok {
			q.discard(&m)
		}
		return ok
	})
	return q.counts.Total()
}

// Reset is Purge for all of the entity's queues, its sessions' states, its duplicate
// history and its keyed records. An accepted session stays with its holder.
func (h Host) Reset() (messages int) {
	e := h.e
	if e.depot != nil {
		e.write([]journal.Write{{Span: journal.Span{Prefix: true}}})
	}
	for f := range e.families {
		for _, q := range f.parts() {
			if q.counts.Total() > 0 {
				messages += h.Purge(q)
			}
		}
		if all := f.main.sessions; all != nil && all.states > 0 {
			e.chores = append(e.chores, f.main.stateClearer())
		}
	}
	e.chores = append(e.chores, func() bool {
		if len(e.history.order) > 0 {
			e.forgetOldest()
		}
		return len(e.history.order) > 0
	})
	return messages
}

func (q *Queue) stateClearer() func() bool {
	rest := slices.DeleteFunc(slices.Clone(q.sessions.byNumber), func(s *session) bool { return s == nil || s.stateSize == 0 })
	return func() bool {
		s := rest[0]
		(&plannedState{queue: q, session: s}).carryOut()
		q.review(s)
		rest = rest[1:]
		return len(rest) > 0
	}
}
