package broker

import (
	"fmt"
	"maps"
	"slices"

	"github.com/peeklock/peeklock/internal/amqp/codec"
	"github.com/peeklock/peeklock/internal/filter"
	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/payload"
)

// A topic gives a copy of each message to every subscription with a rule that
// matches. A subscription is a full queue with sequence numbers of its own. One
// owner has them all, so a fan-out is one commit, and its copies share one body.
//
// The topic itself keeps scheduled messages. Rules see one when its time comes,
// and by then its body may have to be read back first. The rest of a batch with
// too many copies for one commit waits in the same way, and no other command
// runs until it is published.

type topic struct {
	bySub   map[journal.Sub]*family // those being deleted too
	byName  map[string]*family      // in lower case
	lastSub journal.Counter

	router                     *filter.Router // nil when the rules have changed
	sqlRules, correlationRules int
	copies                     []filter.Copy // scratch space

	publishing []publication
}

// publication is a scheduled message that has come due, and waits for its body.
type publication struct {
	seq  SequenceNumber
	body journal.Blob
}

const (
	maxPublishCount = 256
	maxPublishSize  = 1 << 20

	maxFanOutBytes = 2 << 20    // of one commit, before messages wait to be published
	maxBatchCopies = 10_000_000 // messages times subscriptions

	// copyWeight is what a further copy costs. Copies do not count toward a topic's
	// size, but it is also full when they alone would fill it.
	copyWeight = 64
)

func newTopic() *topic {
	return &topic{bySub: map[journal.Sub]*family{}, byName: map[string]*family{}, lastSub: journal.Counter{Sub: journal.SubscriptionCounter}}
}

func (e *entity) route(m *message, data []byte) []filter.Copy {
	t := e.topic
	if e.depot != nil {
		return t.addressees(data)
	}
	if t.router == nil {
		var all []filter.Subscription
		for _, sub := range slices.Sorted(maps.Keys(t.bySub)) {
			f := t.bySub[sub]
			s := filter.Subscription{ID: uint32(sub), DeadLetterErrors: !f.ignoreFilterErrors}
			for _, r := range f.sortedRules() {
				s.Rules = append(s.Rules, r.compiled)
			}
			all = append(all, s)
		}
		t.router = filter.NewRouter(all)
	}
	t.copies = t.router.Route(filter.Message{
		Data: data, Size: int(m.size), SequenceNumber: int64(m.seq), EnqueuedTime: m.enqueued.time(), TimeToLive: m.life(),
	}, t.copies[:0])
	return t.copies
}

// canFanOut says whether a topic's new message may go to its subscriptions at once.
// In a depot a scheduled one waits in its lanes, where its session can cancel it.
func (q *Queue) canFanOut(m *message) bool {
	if m.standing == scheduled {
		return q.depot != nil
	}
	return q.line.empty() && q.journal.Pending() < maxFanOutBytes
}

func (q *Queue) checkFanOut(messages int) error {
	switch {
	case q.topic == nil || q.depot != nil || messages == 0:
	case messages*len(q.topic.byName) > maxBatchCopies:
		return tooLarge("messages", "%d for %d subscriptions could make over %d copies: split the batch", messages, len(q.topic.byName), maxBatchCopies)
	case q.copies*copyWeight >= int64(q.config.MaxSizeInMegabytes)<<20:
		return fmt.Errorf("%w: the topic's subscriptions hold %d further copies of its messages: receive some, or raise MaxSizeInMegabytes", ErrQuotaExceeded, q.copies)
	}
	return nil
}

// fanOut copies a message to its subscriptions, and returns how many copies it
// made. The caller sees to the body.
func (e *entity) fanOut(original *message, envelope *payload.Envelope) int {
	copies := e.route(original, envelope.Data)
	for _, c := range copies {
		e.topic.bySub[journal.Sub(c.Subscription)].takeCopy(original, envelope, c)
	}
	return len(copies)
}

func (f *family) takeCopy(original *message, e *payload.Envelope, c filter.Copy) {
	m := message{f.nextSequenceNumber(), row{body: original.body, size: original.size, enqueued: original.enqueued, expires: original.expires}}
	if original.standing == scheduled {
		m.standing = scheduled
	}
	f.counters.Arrived++
	session, hasSession := e.SessionID, e.HasSession
	var changes []byte
	if edit := c.Edit; edit != nil {
		if edit.TimeToLive > 0 {
			m.expires = m.enqueued.add(edit.TimeToLive)
			m.limitLife(f.root.config.DefaultTimeToLive)
		}
		if id, changed := edit.Fields[codec.PropGroupID]; changed {
			session, hasSession = codec.Text(id)
		}
		if changes, c.Err = payload.Edit(edit.Set, edit.Remove, edit.Fields); c.Err == nil {
			c.Err = checkID("SessionID", session)
		}
	}
	m.limitLife(f.config.DefaultTimeToLive)

	q := f.main
	if c.Err != nil {
		f.putChanges(f.sub, &m, explain(ReasonFilterError, c.Err.Error()))
		f.bury(&m, journal.FilterError)
		return
	}
	if f.putChanges(f.sub, &m, changes); q.sessions != nil && !hasSession {
		f.bury(&m, journal.NoSession)
		return
	}
	if q.sessions != nil {
		m.session = q.sessions.named(SessionID(session)).number
	}
	q.enter(&m)
	q.storeNew(&m)
	if q.forwarding() {
		q.wakeBy(m.enqueued) // not now: after a jump of the clock, its expiry would come first
	}
}

// mustPublishBefore says whether messages that have come due must reach their
// subscriptions before an alarm is acted on. More of their own kind may go first,
// so that many bodies are read together, and so may what fell due between them.
func (e *entity) mustPublishBefore(a *alarm) bool {
	if e.topic == nil {
		return false
	}
	if next := e.topic.publishing; len(next) > 0 {
		return a.queue.isTopic() || a.at >= e.root.main.mustGet(next[0].seq).enqueued
	}
	due := e.root.main.counts.Active
	return due >= maxPublishCount || due > 0 && !a.queue.isTopic()
}

// publish takes one step toward fanning out what has come due, and reports whether it could.
func (e *entity) publish() bool {
	if e.topic == nil {
		return false
	}
	t, q := e.topic, e.root.main
	if len(t.publishing) == 0 {
		for size := 0; !q.line.empty() && len(t.publishing) < maxPublishCount && size < maxPublishSize; {
			seq, _ := q.line.first()
			m := q.mustGet(seq)
			body, _ := e.contentOf(0, &m)
			t.publishing, size = append(t.publishing, publication{seq, body}), size+int(m.size)
			q.move(&m, active|locked)
		}
		return len(t.publishing) > 0
	}

	p := t.publishing[0]
	if !e.journal.Ready(p.body) {
		return false
	}
	t.publishing = deleteAt(t.publishing, 0)
	m := q.mustGet(p.seq)
	envelope, err := payload.Parse(p.body.Bytes())
	if err != nil { // damaged: set it aside, or the topic would never get past it
		q.leave(&m)
		m.cause = journal.TargetRefused
		q.transferDead.lodge(&m)
		return true
	}
	e.share(m.body, e.fanOut(&m, &envelope))
	q.discard(&m)
	return true
}
