package broker

import (
	"cmp"
	"math"
	"math/rand/v2"

	"github.com/peeklock/peeklock/internal/insight"
	"github.com/peeklock/peeklock/internal/journal"
)

// entity is all that one actor owns, and so all that can change in one commit:
// a queue, or a topic with its subscriptions.
type entity struct {
	id    journal.EntityID
	root  *family // a topic's holds its scheduled messages
	topic *topic  // nil for a queue
	depot *depot  // nil unless the topic is one

	journal *journal.Journal
	now     instant
	alarms  alarms
	hosted  bool
	idle    bool // it has been for too long, and its host is to delete it
	notices []notice
	chores  []func() (more bool) // an operator's, which go ahead of every deadline
	caller  string               // who is being served, for the locks that they take

	size         int64
	extraCopies  map[SequenceNumber]int32 // by body; only for those that are shared
	copies       int64                    // their sum
	history      history
	reservations reservations
	outbox       outbox

	rootRoom family // what root points to: every command touches both, so they lie together
}

// family is a queue or subscription with its two dead-letter queues.
type family struct {
	*entity
	main, dead, transferDead *Queue

	sub       journal.Sub
	name      string
	path      string
	config    QueueConfig
	profile   journal.Profile
	lastSeq   journal.Counter
	transfers int
	lastUsed  instant

	counters  insight.Counters
	timelines timelines

	subscription

	mainRoom Queue // what main points to, as with rootRoom
}

func newEntity(record journal.Entity, j *journal.Journal) (*entity, error) {
	config := QueueConfig(record.Settings)
	if err := config.Validate(); err != nil {
		return nil, err
	}
	e := &entity{id: record.ID, journal: j, now: math.MinInt64, alarms: alarms{first: never}}
	e.outbox.last.Sub = journal.TransferCounter
	switch record.Kind {
	case journal.KindTopic:
		e.topic = newTopic()
	case journal.KindDepot:
		e.topic, e.depot = newTopic(), &depot{revision: journal.Revision{Load: rand.Uint64()}}
	}
	e.root = e.initFamily(&e.rootRoom, 0, record.Name, record.Name, config)
	e.root.profile = record.Profile
	return e, nil
}

func (e *entity) initFamily(f *family, sub journal.Sub, name, path string, config QueueConfig) *family {
	*f = family{entity: e, sub: sub, name: name, path: path, config: config.withDefaults(), lastSeq: journal.Counter{Sub: sub}}
	f.main, f.mainRoom = &f.mainRoom, Queue{family: f, part: journal.Main}
	f.dead = &Queue{family: f, part: journal.DeadLetters}
	f.transferDead = &Queue{family: f, part: journal.TransferDeadLetters}
	if config.RequiresSession {
		f.main.sessions = newSessions()
	}
	return f
}

func (f *family) parts() [3]*Queue { return [...]*Queue{f.main, f.dead, f.transferDead} }

// familyOf returns nil for a subscription that is gone.
func (e *entity) familyOf(sub journal.Sub) *family {
	if sub == 0 {
		return e.root
	}
	if e.topic == nil {
		return nil
	}
	return e.topic.bySub[sub]
}

func (q *Queue) isTopic() bool { return q.topic != nil && q == q.root.main }

// reconfigure puts new settings into force. Locks and messages keep the times that they have.
func (f *family) reconfigure(config QueueConfig) error {
	if err := cmp.Or(config.checkUpdate(f.config), f.validate(config)); err != nil {
		return err
	}
	f.config = config.withDefaults()
	f.start()
	return nil
}

// start begins the wait for idleness, and sets off whatever the settings call for.
func (f *family) start() {
	f.use()
	f.main.resetAlarm()
	f.notify(notice{described: f})
}
