package crash

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
)

// Beside the queues of workload_test.go, each run has this network. A message
// that starts at desk makes all four hops that are allowed.
//
//	desk ─dead letters─▶ entry ─▶ news ┬ onward ────────────▶ relay ─▶ end
//	                                   ├ urgent ─dead letters─▶ relay
//	                                   ├ marked
//	                                   └ passing
//
// Transactions at desk and at urgent also send to entry and to end.
const (
	desk  = "desk"
	entry = "entry"
	news  = "news" // the topic
	relay = "relay"
	end   = "end" // refuses large messages, and at times all

	onward  = "onward"
	urgent  = "urgent"  // takes only messages with that subject
	marked  = "marked"  // has an action, and loses its messages to batch deletes
	passing = "passing" // is created, changed and deleted all the time

	endLimitKB = 1
	markValue  = int32(7)
	unlimited  = 1 << 20 // as a MaxDeliveryCount
)

// networkQueues has each after those that it forwards to, but for the topic.
var networkQueues = []string{end, relay, entry, desk}

// networkConfig carries a stamp in MaxSizeInMegabytes, by which an audit knows each update.
func networkConfig(name string, stamp int) broker.QueueConfig {
	config := broker.QueueConfig{LockDuration: tick / 2, MaxDeliveryCount: unlimited, MaxSizeInMegabytes: stamp}
	switch name {
	case desk:
		config.ForwardDeadLetteredMessagesTo = entry
	case entry:
		config.ForwardTo = news
	case relay:
		config.ForwardTo = end
	case end:
		config.MaxMessageSizeInKilobytes, config.SendDisabled = endLimitKB, stamp%3 == 0
	}
	return config
}

var lastingSubscriptions = []struct {
	name   string
	config broker.SubscriptionConfig
	rules  []broker.Rule
}{
	{onward, broker.SubscriptionConfig{ForwardTo: relay}, nil},
	{urgent, broker.SubscriptionConfig{LockDuration: tick / 2, MaxDeliveryCount: unlimited, ForwardDeadLetteredMessagesTo: relay},
		[]broker.Rule{{Name: "subject", Correlation: &broker.CorrelationFilter{Subject: urgent}}}},
	{marked, broker.SubscriptionConfig{}, []broker.Rule{{
		Name: "mark", Filter: &broker.SQL{Expression: broker.TrueFilter},
		Action: &broker.SQL{Expression: "SET mark = @value", Parameters: map[string]any{"@value": markValue}},
	}}},
}

// copiesOf says where a message that is given to an entity must end up.
func copiesOf(m broker.Message, to, source string) []copyID {
	at := func(stop string) copyID { return copyID{stop, m.MessageID, source} }
	switch {
	case to == desk:
		return []copyID{at(desk)}
	case to == relay || to == end:
		return []copyID{at(end)}
	case m.Subject == urgent:
		return []copyID{at(end), at(marked), at(urgent)}
	}
	return []copyID{at(end), at(marked)}
}

// network is the handles of one life.
type network struct {
	topic  *actors.Topic
	queues map[string]*actors.Queue // with the topic's own, and the lasting subscriptions
}

// stop is a queue in which copies come to rest.
type stop struct {
	*actors.Queue
	name     string
	refusals bool // it has what the stop of that name has refused
}

func (n *network) stop(name string) stop { return stop{Queue: n.queues[name], name: name} }

func (n *network) stops() []stop {
	all := []stop{
		n.stop(desk), n.stop(urgent), n.stop(marked), n.stop(end),
		{n.queues[relay].DeadLetters(), end, true},
		{n.queues[desk].TransferDeadLetters(), end, true},
		{n.topic.TransferDeadLetters(), end, true},
	}
	if s, err := n.topic.Subscription(passing); err == nil {
		all = append(all, stop{Queue: s.Queue, name: passing})
	}
	return all
}

func (l *life) stamp() int { return int(l.serial.Add(1)) }

func settingsOf(name string) string { return "the settings of " + name }

// provide notes what the start of a life has found of an entity, and creates it
// if that was nothing. It reports whether the entity is there now.
func (l *life) provide(name string, found func() (stamp int), create func(stamp int) error) bool {
	stamp := found()
	lookUp := l.do("look up", func() error { return nil })
	if stamp != 0 {
		l.register(settingsOf(name), read(lookUp, fmt.Sprint(stamp)))
		return true
	}
	l.register(settingsOf(name), read(lookUp, ""))
	stamp = l.stamp()
	c := l.do("create", func() error { return create(stamp) })
	l.register(settingsOf(name), written(c, fmt.Sprint(stamp)))
	return c.verdict == done
}

// connect finds or creates the network. It returns nil if a fault came first.
func (l *life) connect() *network {
	n := &network{queues: map[string]*actors.Queue{}}
	ok := l.provide(news, func() int {
		if n.topic, _ = l.ns.Topic(news); n.topic == nil {
			return 0
		}
		return n.topic.Config().MaxSizeInMegabytes
	}, func(stamp int) (err error) {
		n.topic, err = l.ns.CreateTopic(l.ctx, news, broker.TopicConfig{MaxSizeInMegabytes: stamp})
		return err
	})
	for _, name := range networkQueues {
		ok = ok && l.provide(name, func() int {
			if n.queues[name], _ = l.ns.Queue(name); n.queues[name] == nil {
				return 0
			}
			return n.queues[name].Config().MaxSizeInMegabytes
		}, func(stamp int) (err error) {
			n.queues[name], err = l.ns.CreateQueue(l.ctx, name, networkConfig(name, stamp))
			return err
		})
	}
	for _, want := range lastingSubscriptions {
		var s *actors.Subscription
		ok = ok && l.provide(want.name, func() int {
			if s, _ = n.topic.Subscription(want.name); s == nil {
				return 0
			}
			return int(s.Config().DefaultTimeToLive / time.Hour / 24)
		}, func(stamp int) (err error) {
			want.config.DefaultTimeToLive = time.Duration(stamp) * 24 * time.Hour // longer than any run
			s, err = n.topic.CreateSubscription(l.ctx, want.name, want.config, want.rules...)
			return err
		})
		if !ok {
			return nil
		}
		n.queues[want.name] = s.Queue
	}
	n.queues[news] = actors.QueueOf(n.topic)
	return n
}

// awaitTransfers reports whether all messages came to rest before the store failed.
func (l *life) awaitTransfers() bool {
	for _, name := range []string{desk, news, entry, onward, urgent, relay, end} { // downstream
		if !l.awaitRest(l.network.queues[name]) {
			return false
		}
	}
	return true
}

// awaitRest waits until a queue answers, and has no transfers. No event tells of that, so it polls.
func (l *life) awaitRest(q *actors.Queue) bool {
	for !l.failed() {
		stats, err := q.Stats(l.ctx)
		if err == nil && stats.Transfers == 0 {
			return true
		}
		l.expect("stats", err)
		if clockx.SleepUntil(l.ctx, clockx.Real(), clockx.Real().Now().Add(200*time.Microsecond)) != nil {
			l.problem("%s never came to rest: %+v, %v", q.Name(), stats, err)
			break
		}
	}
	return false
}

func (l *life) peekAt(s stop) ([]*broker.ReceivedMessage, bool) {
	messages, c := ask(l, "peek", func() ([]*broker.ReceivedMessage, error) { return peekAll(l.ctx, s.Queue) })
	l.sawCopies(c, s, messages)
	return messages, c.verdict == done
}

// auditNetwork notes every copy. It also holds the topic to counting each body
// once, for as long as it has a copy.
func (l *life) auditNetwork() {
	if l.network == nil || !l.awaitTransfers() {
		return
	}
	l.auditPassing()
	bodies := map[string]int{}
	for _, s := range l.network.stops() {
		messages, ok := l.peekAt(s)
		if !ok {
			return
		}
		if actors.PortOf(s.Queue).Entity() == actors.PortOf(l.network.queues[news]).Entity() {
			for _, m := range messages {
				bodies[m.MessageID] = m.Size
			}
		}
	}
	own, c := ask(l, "audit", func() (contents, error) { return contentsOf(l.ctx, l.network.queues[news]) })
	size := own.size()
	for _, body := range bodies {
		size += int64(body)
	}
	if c.verdict == done && size != own.stats.SizeInBytes {
		l.problem("%s shows bodies of %d bytes, and counts %d", news, size, own.stats.SizeInBytes)
	}
}

func (l *life) auditPassing() {
	found, c := ask(l, "audit", func() (state subscriptionState, _ error) {
		s, err := l.network.topic.Subscription(passing)
		if errors.Is(err, broker.ErrEntityNotFound) {
			return state, nil
		}
		rules, err := s.Rules(l.ctx)
		for _, r := range rules {
			state.rules[slices.Index(ruleNames[:], r.Name)] = r.Filter.Expression
		}
		state.stamp = s.Config().MaxDeliveryCount
		return state, err
	})
	l.notePassing(event[subscriptionState]{c, "audit", found, func(s subscriptionState) (subscriptionState, bool) { return s, s == found }})
}

// drainNetwork takes every copy. The clock must be past every schedule and lock.
func (l *life) drainNetwork() {
	l.auditNetwork()
	for _, s := range l.network.stops() {
		for more := true; more; {
			messages, c := ask(l, string(deleted), func() ([]*broker.ReceivedMessage, error) {
				return s.ReceiveBatch(l.ctx, actors.ReceiveOptions{Max: 100, Mode: broker.ReceiveAndDelete, NoWait: true})
			})
			l.sawCopies(c, s, messages)
			l.did(&deed{call: c, what: "drain", removes: s.copies(messages)})
			more = len(messages) > 0
		}
	}
}

func (s stop) copies(messages []*broker.ReceivedMessage) (ids []copyID) {
	for _, m := range messages {
		ids = append(ids, copyOf(s.name, m))
	}
	return ids
}

func (l *life) deleteNetwork() {
	_, err := l.network.topic.Send(l.ctx, broker.Message{Subject: urgent}) // so that there is something to delete
	err = cmp.Or(err, l.ns.DeleteTopic(l.ctx, news))
	for _, name := range networkQueues {
		err = cmp.Or(err, l.ns.DeleteQueue(l.ctx, name))
	}
	l.expect("delete the network", err)
}
