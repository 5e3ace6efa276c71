package actors_test

import (
	"testing"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
)

// One jump of the clock must end as many small steps would, on a topic too.

func TestAScheduledCopyIsForwardedBeforeItCanExpire(t *testing.T) {
	runTopic(t, broker.TopicConfig{}, func(r *rig, topic *actors.Topic) {
		must(topic.CreateSubscription(ctx, "s", broker.SubscriptionConfig{ForwardTo: "orders"}))
		must(topic.Schedule(ctx, broker.Message{Body: []byte("brief"), TimeToLive: time.Second}, r.clock.Now().Add(time.Minute)))
		r.clock.Advance(time.Hour)
		r.wantBodies("brief")
	})
}

func TestAnExpiredCopyTakesNoLaterScheduledOneAlong(t *testing.T) {
	runTopic(t, broker.TopicConfig{}, func(r *rig, topic *actors.Topic) {
		s := must(topic.CreateSubscription(ctx, "s", broker.SubscriptionConfig{RequiresSession: true}))
		must(topic.Schedule(ctx, broker.Message{Body: []byte("brief"), SessionID: "a", TimeToLive: time.Second}, r.clock.Now().Add(time.Minute)))
		must(topic.Schedule(ctx, broker.Message{Body: []byte("later"), SessionID: "a"}, r.clock.Now().Add(2*time.Minute)))
		r.clock.Advance(time.Hour)
		r.wantIn(s.Queue, "later")
	})
}
