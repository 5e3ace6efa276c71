package broker

import (
	"slices"
	"strings"
	"time"

	"github.com/peeklock/peeklock/internal/insight"
	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/payload"
)

// A message that is sent, locked and completed leaves no trace: its row and its
// lock say all there is to say. Only when something else happens does it get a
// timeline, which goes when the message does. So a flood of healthy messages
// costs nothing, and cannot push out the story of the one that is stuck.

const (
	maxEvents     = 24  // of one message
	maxTimelines  = 500 // of one generation
	maxReasons    = 20
	maxReasonSize = 100
)

// timelines has two generations. When the young one is full, the old one is forgotten.
type timelines struct {
	young, old map[SequenceNumber][]insight.Event
}

func (t *timelines) of(seq SequenceNumber) []insight.Event {
	if events, ok := t.young[seq]; ok {
		return events
	}
	return t.old[seq]
}

func (t *timelines) forget(seq SequenceNumber) {
	if t.young == nil {
		return
	}
	delete(t.young, seq)
	if delete(t.old, seq); len(t.young)+len(t.old) == 0 {
		*t = timelines{} // a map never shrinks
	}
}

func (t *timelines) add(seq SequenceNumber, more ...insight.Event) {
	events := append(t.of(seq), more...)
	if _, known := t.young[seq]; !known && (t.young == nil || len(t.young) >= maxTimelines) {
		t.young, t.old = map[SequenceNumber][]insight.Event{}, t.young
	}
	delete(t.old, seq)
	t.young[seq] = slices.Delete(events, 0, max(len(events)-maxEvents, 0))
}

func (l *lock) event() insight.Event {
	return insight.Event{At: l.since.time(), Kind: insight.WasLocked, Who: l.who}
}

// noteLock adds an event of a delivery, after the locking that began it.
func (q *Queue) noteLock(l *lock, at instant, kind insight.EventKind) {
	if !l.noted {
		l.noted = true
		q.timelines.add(l.seq, l.event())
	}
	if events := q.timelines.of(l.seq); kind == insight.WasRenewed && len(events) > 0 && events[len(events)-1].Kind == kind {
		events[len(events)-1].At = at.time() // long work would leave nothing else
		return
	}
	q.timelines.add(l.seq, insight.Event{At: at.time(), Kind: kind, Who: l.who})
}

func (q *Queue) noteLoss(l *lock, at instant, how insight.EventKind) {
	if q.noteLock(l, at, how); how == insight.LockExpired && !q.holdsDeadLetters() {
		q.counters.LockExpiries++
	}
}

func (q *Queue) noteSettlement(p *plannedSettlement, m *message) {
	switch p.Outcome {
	case Complete:
		q.noteCompletion(m)
	case Abandon:
		q.noteLock(p.lock, q.now, insight.WasAbandoned)
	case Defer:
		q.noteLock(p.lock, q.now, insight.WasDeferred)
	case DeadLetter:
		reason, _ := p.Properties[payload.DeadLetterReason].(string)
		if p.Reason != "" {
			reason = p.Reason
		}
		reason = strings.ToValidUTF8(strings.Clone(reason[:min(len(reason), maxReasonSize)]), "")
		q.noteLock(p.lock, q.now, insight.WasDeadLettered)
		events := q.timelines.of(m.seq)
		events[len(events)-1].Why = reason
		q.countDeadLetter(reason)
	case Release:
		if p.lock.noted {
			q.noteLock(p.lock, q.now, insight.WasReleased)
		}
	}
}

func (q *Queue) noteCompletion(m *message) {
	if !q.holdsDeadLetters() {
		q.counters.Completed++
		q.counters.ToCompletion.Add(time.Duration(max(q.now-m.enqueued, 0)) * time.Microsecond)
	}
}

var reasons = [...]string{
	journal.DeliveryLimit: ReasonMaxDeliveryCount, journal.Expired: ReasonExpired, journal.NoSession: ReasonNoSession,
	journal.FilterError: ReasonFilterError, journal.HopLimit: ReasonHopLimit, journal.TargetMissing: ReasonTargetNotFound,
	journal.TargetDisabled: ReasonTargetDisabled, journal.TargetFull: ReasonTargetFull, journal.TargetRefused: ReasonTargetRefused,
}

// noteBurial notes a dead letter of the queue's own making.
func (f *family) noteBurial(m *message) {
	if reason := reasons[m.cause]; reason != "" {
		f.timelines.add(m.seq, insight.Event{At: f.now.time(), Kind: insight.WasDeadLettered, Why: reason})
		f.countDeadLetter(reason)
	}
}

func (f *family) countDeadLetter(reason string) {
	c := &f.counters
	if c.DeadLettered == nil {
		c.DeadLettered = map[string]uint64{}
	}
	if c.DeadLettered[reason] == 0 && len(c.DeadLettered) >= maxReasons {
		reason = insight.OtherReasons
	}
	c.DeadLettered[reason]++
}

// timelineOf returns a message's events, with those that were never noted. l may be nil.
func (q *Queue) timelineOf(m *message, l *lock) []insight.Event {
	events := slices.Clone(q.timelines.of(m.seq))
	replayed := slices.ContainsFunc(events, func(e insight.Event) bool { return e.Kind == insight.WasReplayed })
	if m.standing != scheduled && !replayed {
		events = slices.Insert(events, 0, insight.Event{At: m.enqueued.time(), Kind: insight.WasEnqueued})
	}
	if l != nil && !l.noted {
		events = append(events, l.event())
	}
	return events
}
