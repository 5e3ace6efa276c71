package stress

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/stress/internal/model"
)

// liveNamespace is a subject whose operations name their queue, topic or
// subscription. Only one goroutine may call do, which points liveQueue at that.
type liveNamespace struct {
	liveQueue
	leaps leapingClock
}

// leapingClock can be at the end of an advance from its start. A mock stops at
// each timer on the way, and whichever time a forward saw would be right.
type leapingClock struct {
	*clockx.Mock
	landing atomic.Int64
}

func (c *leapingClock) Now() time.Time {
	return epoch.Add(max(sinceEpoch(c.Mock.Now()), time.Duration(c.landing.Load())))
}

func (c *leapingClock) leap(d time.Duration) {
	c.landing.Store(int64(sinceEpoch(c.Now()) + d))
	c.Advance(d)
}

// topicName is the one topic. Every other path without a slash is a queue.
const topicName = "events"

func openLiveNamespace(t failer, s storage.Store, log *slog.Logger) *liveNamespace {
	l := &liveNamespace{leaps: leapingClock{Mock: clockx.NewMock()}}
	l.clock, l.options = l.leaps.Mock, actors.Options{Store: storage.NewHandle(s), Clock: &l.leaps, Logger: log}
	if err := l.open(context.Background()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := errors.Join(l.namespace.Close(context.Background()), l.options.Store.Close()); err != nil {
			t.Fatal(err)
		}
	})
	return l
}

func (l *liveNamespace) lookUp(path string) (*actors.Queue, error) {
	root, name, isSubscription := strings.Cut(path, "/")
	if root != topicName {
		return l.namespace.Queue(path)
	}
	topic, err := l.namespace.Topic(root)
	if err != nil {
		return nil, err
	} else if !isSubscription {
		return actors.QueueOf(topic), nil
	}
	subscription, err := topic.Subscription(name)
	if err != nil {
		return nil, err
	}
	return subscription.Queue, nil
}

func (l *liveNamespace) do(ctx context.Context, op model.Op) model.Result {
	var err error
	switch op.Kind {
	case model.Advance:
		l.leaps.leap(op.Duration)
	case model.Restart:
		err = l.reopen(ctx)
	case model.Commit:
		err = l.commit(ctx, op.Parts)
	case model.CreateQueue, model.CreateTopic, model.Subscribe, model.Update, model.Remove, model.AddRule, model.RemoveRule:
		err = l.administer(ctx, op)
	default:
		if l.queue, err = l.lookUp(op.Path); err == nil {
			return l.liveQueue.do(ctx, op)
		}
	}
	return fromError(err)
}

func (l *liveNamespace) commit(ctx context.Context, parts []model.Op) error {
	var tx actors.Transaction
	for _, op := range parts {
		q, err := l.lookUp(op.Path)
		switch {
		case err != nil:
			return err
		case op.Kind == model.Send:
			tx.Send(q, toMessages(op.Messages...)...)
		case op.Kind == model.Cancel:
			tx.CancelScheduled(q, toNumbers(op.Numbers)...)
		case op.DeadLetters:
			tx.Settle(q.DeadLetters(), toSettlement(op), toLocked(op))
		default:
			tx.Settle(q, toSettlement(op), toLocked(op))
		}
	}
	return tx.Commit(ctx)
}

func (l *liveNamespace) administer(ctx context.Context, op model.Op) (err error) {
	n, isTopic := l.namespace, op.Path == topicName
	switch {
	case strings.Contains(op.Path, "/"):
		err = l.administerSubscription(ctx, op)
	case op.Kind == model.CreateTopic:
		_, err = n.CreateTopic(ctx, op.Path, toTopicConfig(op.Config))
	case op.Kind == model.CreateQueue:
		_, err = n.CreateQueue(ctx, op.Path, toConfig(op.Config))
	case op.Kind == model.Update && isTopic:
		err = n.UpdateTopic(ctx, op.Path, toTopicConfig(op.Config))
	case op.Kind == model.Update:
		err = n.UpdateQueue(ctx, op.Path, toConfig(op.Config))
	case isTopic:
		err = n.DeleteTopic(ctx, op.Path)
	default:
		err = n.DeleteQueue(ctx, op.Path)
	}
	return err
}

func (l *liveNamespace) administerSubscription(ctx context.Context, op model.Op) error {
	root, name, _ := strings.Cut(op.Path, "/")
	topic, err := l.namespace.Topic(root)
	switch {
	case err != nil:
		return err
	case op.Kind == model.Subscribe:
		_, err = topic.CreateSubscription(ctx, name, toSubscriptionConfig(op.Config), toRules(op.Rules)...)
		return err
	case op.Kind == model.Update:
		return topic.UpdateSubscription(ctx, name, toSubscriptionConfig(op.Config))
	case op.Kind == model.Remove:
		return topic.DeleteSubscription(ctx, name)
	}
	subscription, err := topic.Subscription(name)
	if err != nil {
		return err
	} else if op.Kind == model.AddRule {
		return subscription.AddRule(ctx, toRules(op.Rules)[0])
	}
	return subscription.RemoveRule(ctx, op.Rules[0].Name)
}
