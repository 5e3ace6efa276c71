package broker

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/peeklock/peeklock/internal/journal"
)

const maxSubscriptions = 2000

// subscription is what a family has only if it is one.
type subscription struct {
	rules              map[string]*rule // by name in lower case
	ignoreFilterErrors bool

	// A deleted subscription has no name and no rules any more. Its messages are
	// purged one by one, since each may be the last copy of its body.
	deleted bool
}

var errNoTopic = notAllowed("only a topic has subscriptions")

func (e *entity) createSubscription(record journal.Subscription, rules []Rule) error {
	if e.topic == nil {
		return errNoTopic
	}
	checkName := checkShortName
	if e.depot != nil {
		checkName = checkLaneName
	}
	if err := cmp.Or(checkName(record.Name), e.validate(QueueConfig(record.Settings))); err != nil {
		return err
	}
	switch {
	case e.topic.byName[strings.ToLower(record.Name)] != nil:
		return fmt.Errorf("%w: subscription %q", ErrEntityAlreadyExists, record.Name)
	case len(e.topic.byName) >= maxSubscriptions:
		return fmt.Errorf("%w: the topic has %d subscriptions: delete some, or forward to another topic", ErrQuotaExceeded, maxSubscriptions)
	case len(rules) == 0 && e.depot == nil:
		rules = []Rule{{Name: DefaultRuleName, Filter: &SQL{Expression: TrueFilter}}}
	}
	prepared, err := e.prepareRules(nil, nil, rules)
	if err != nil {
		return err
	}
	record.Sub = journal.Sub(e.journal.Next(&e.topic.lastSub))
	record.Profile.Created, record.Profile.Updated = int64(e.now), int64(e.now)
	f := e.addSubscription(record)
	f.addRules(prepared)
	e.journal.PutSubscription(f.record())
	f.start()
	return nil
}

func (e *entity) addSubscription(record journal.Subscription) *family {
	f := e.initFamily(new(family), record.Sub, record.Name, e.root.name+"/Subscriptions/"+record.Name, QueueConfig(record.Settings))
	f.profile = record.Profile
	f.subscription = subscription{rules: map[string]*rule{}, ignoreFilterErrors: record.IgnoreFilterErrors, deleted: record.Deleted}
	if e.topic.bySub[f.sub] = f; !f.deleted {
		e.topic.byName[strings.ToLower(f.name)] = f
	}
	return f
}

func (f *family) record() journal.Subscription {
	return journal.Subscription{
		Sub: f.sub, Name: f.name, Settings: journal.Settings(f.config), IgnoreFilterErrors: f.ignoreFilterErrors, Deleted: f.deleted,
		Profile: f.profile,
	}
}

func (f *family) update(settings journal.Subscription, profile *journal.Profile) error {
	if err := f.reconfigure(QueueConfig(settings.Settings)); err != nil {
		return err
	}
	old := f.profile
	if profile != nil {
		f.profile = *profile
	}
	f.profile.Created, f.profile.Updated, f.profile.Notes = old.Created, int64(f.now), old.Notes
	if f != f.root {
		f.ignoreFilterErrors, f.topic.router = settings.IgnoreFilterErrors, nil
	}
	f.describeAnew()
	return nil
}

func (f *family) describeAnew() {
	if f == f.root {
		f.journal.PutEntity(f.entityRecord())
	} else {
		f.journal.PutSubscription(f.record())
	}
}

func (e *entity) entityRecord() journal.Entity {
	record := journal.Entity{ID: e.id, Kind: journal.KindQueue, Name: e.root.name, Settings: journal.Settings(e.root.config), Profile: e.root.profile}
	switch {
	case e.depot != nil:
		record.Kind = journal.KindDepot
	case e.topic != nil:
		record.Kind = journal.KindTopic
	}
	return record
}

func (f *family) deleteSubscription() {
	f.deleted = true
	delete(f.topic.byName, strings.ToLower(f.name))
	f.journal.PutSubscription(f.record())
	f.notify(notice{described: f})
	f.beginPurge()
}

// beginPurge forgets all of a deleted subscription but its tables of messages.
func (f *family) beginPurge() {
	for key := range f.rules {
		f.forgetRule(key)
	}
	if all := f.main.sessions; all != nil {
		for _, s := range all.byID {
			f.size -= int64(s.stateSize)
		}
	}
	for _, q := range f.parts() {
		f.alarms.set(&q.alarm, never)
		*q = Queue{family: f, part: q.part, messages: q.messages, listeners: q.listeners}
	}
	f.main.resetAlarm()
}

func (q *Queue) purging() bool { return q.deleted && q == q.main && q.topic.bySub[q.sub] != nil }

func (f *family) purgeOne() {
	for _, q := range f.parts() {
		if m, ok := q.messages.from(0); ok {
			q.messages.remove(m.seq)
			f.journal.DeleteHeader(f.sub, int64(m.seq))
			f.dropContent(f.sub, &m)
			return
		}
	}
	delete(f.topic.bySub, f.sub)
	f.journal.DeleteSubscription(f.sub)
}
