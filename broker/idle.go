package broker

import "github.com/peeklock/peeklock/internal/journal"

// The time of the last use is not stored, or a peek would cost a write. So a
// restart can delay the deletion of an idle entity, and never hastens it.

func (f *family) use() { f.lastUsed, f.root.lastUsed = f.now, f.now }

func (q *Queue) idleDue() instant {
	if q.config.AutoDeleteOnIdle == 0 || q.part != journal.Main || q.deleted || q.idle {
		return never
	}
	return q.lastUsed.add(q.config.AutoDeleteOnIdle)
}

// retireIfIdle reports whether the time had come to decide.
func (q *Queue) retireIfIdle(limit instant) bool {
	switch {
	case q.idleDue() > limit:
		return false
	case q.inUse():
		q.use()
	case q.family == q.root:
		q.idle = true
	default:
		q.deleteSubscription()
	}
	return true
}

// inUse counts the use of any subscription as that of its topic.
func (f *family) inUse() bool {
	for _, q := range f.parts() {
		if q.listeners > 0 || q.counts.Locked > 0 || q.sessionLockDue() != never {
			return true
		}
	}
	if f == f.root && f.topic != nil {
		for _, s := range f.topic.byName {
			if s.inUse() {
				return true
			}
		}
	}
	return f.main.counts.Scheduled > 0 || f.config.ForwardTo != "" || f.transfers > 0 || f == f.root && len(f.outbox.routes) > 0
}
