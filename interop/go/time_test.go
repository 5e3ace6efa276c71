package interop

import (
	"testing"
	"time"

	sb "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"

	"github.com/peeklock/peeklock/broker"
)

// A client speaks in its own time, so its results must not depend on how far the
// server's clock has been advanced.
func atEveryOffset(t *testing.T, config broker.QueueConfig, test func(*testing.T, *fixture)) {
	for name, offset := range map[string]time.Duration{"clocks agree": 0, "server is days ahead": 3 * day} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, config)
			f.advance(offset)
			test(t, f)
		})
	}
}

func TestScheduledMessageWaitsAndBlocksNothing(t *testing.T) {
	ways := map[string]func(*fixture, *sb.Message){
		"schedule": func(f *fixture, m *sb.Message) { equal(f.t, "numbers", f.schedule(time.Hour, m), []int64{1}) },
		"send": func(f *fixture, m *sb.Message) {
			m.ScheduledEnqueueTime = new(now().Add(time.Hour))
			f.sendMessage(m)
		},
		"batch": func(f *fixture, m *sb.Message) {
			m.ScheduledEnqueueTime = new(now().Add(time.Hour))
			check(f.t, sendBatch(f.ctx, f.sender, m))
		},
	}
	for name, scheduleInAnHour := range ways {
		t.Run(name, func(t *testing.T) {
			atEveryOffset(t, broker.QueueConfig{}, func(t *testing.T, f *fixture) {
				r, start := f.receiver(), now()
				scheduleInAnHour(f, message("later"))
				waiting := f.peek(r, "later")[0]
				equal(t, "state", waiting.State, sb.MessageStateScheduled)
				wantTime(t, "scheduled time", waiting.ScheduledEnqueueTime, start, time.Hour)

				f.send("ready")
				check(t, r.CompleteMessage(f.ctx, f.next(r, "ready", 1), nil))
				f.advance(55 * time.Minute)
				f.wantCounts(broker.Counts{Scheduled: 1})

				f.advance(5 * time.Minute)
				m := f.next(r, "later", 1)
				equal(t, "state", m.State, sb.MessageStateActive)
				equal(t, "new sequence number", *m.SequenceNumber, 3)
			})
		})
	}
}

func TestScheduleInThePastIsDeliveredAtOnce(t *testing.T) {
	atEveryOffset(t, broker.QueueConfig{}, func(_ *testing.T, f *fixture) {
		f.schedule(-time.Hour, message("overdue"))
		f.next(f.receiver(), "overdue", 1)
	})
}

func TestCancelScheduled(t *testing.T) {
	atEveryOffset(t, broker.QueueConfig{}, func(t *testing.T, f *fixture) {
		numbers := f.schedule(time.Hour, message("a"), message("b"), message("c"))
		equal(t, "numbers", numbers, []int64{1, 2, 3})
		check(t, f.sender.CancelScheduledMessages(f.ctx, []int64{1, 3}, nil))
		f.advance(time.Hour)
		wantCode(t, f.sender.CancelScheduledMessages(f.ctx, []int64{2}, nil), sb.CodeNotFound)
		f.peek(f.receiver(), "b")
	})
}

func TestTimestampsAreInTheClientsTime(t *testing.T) {
	atEveryOffset(t, broker.QueueConfig{DefaultTimeToLive: time.Hour}, func(t *testing.T, f *fixture) {
		start := now()
		f.send("a")
		m := f.next(f.receiver(), "a", 1)
		wantTime(t, "enqueued time", m.EnqueuedTime, start, 0)
		wantTime(t, "lock's end", m.LockedUntil, start, lockDuration)
		wantTime(t, "expiry", m.ExpiresAt, start, time.Hour)
		wantTime(t, "absolute expiry", m.RawAMQPMessage.Properties.AbsoluteExpiryTime, start, time.Hour)
	})
}

func livingFor(id string, d time.Duration) *sb.Message {
	m := message(id)
	m.TimeToLive = &d
	return m
}

func TestTimeToLiveIsTheLesserOfTheMessagesAndTheQueues(t *testing.T) {
	f := setUp(t, broker.QueueConfig{DefaultTimeToLive: day})
	f.sendMessage(livingFor("short", time.Hour))
	f.sendMessage(livingFor("cut", 2*day))
	f.send("default")
	r := f.receiver()
	for i, m := range f.peek(r, "short", "cut", "default") {
		equal(t, "time to live of "+m.MessageID, *m.TimeToLive, []time.Duration{time.Hour, day, day}[i])
	}
	f.advance(time.Hour)
	f.peek(r, "cut", "default")
	f.advance(day - time.Hour)
	f.peek(r)
	f.peek(f.deadLetterReceiver())
}

// Microsoft's live tests expect this of Azure.
func TestMessageThatNeverExpiresHasNoTimeToLive(t *testing.T) {
	f := setUp(t, broker.QueueConfig{})
	f.send("a")
	if raw := f.next(f.receiver(), "a", 1).RawAMQPMessage; raw.Header.TTL != 0 || raw.Properties.AbsoluteExpiryTime != nil {
		t.Fatalf("expires at %v, with a time to live of %v", raw.Properties.AbsoluteExpiryTime, raw.Header.TTL)
	}
}

func TestExpiredMessageIsDeadLettered(t *testing.T) {
	f := setUp(t, broker.QueueConfig{DeadLetterOnExpiration: true})
	f.sendMessage(livingFor("a", time.Hour))
	f.advance(time.Hour)
	equal(t, "reason", f.receive(f.deadLetterReceiver(), "a")[0].DeadLetterReason, new("TTLExpiredException"))
	f.peek(f.receiver())
}

func TestLockedMessageOutlivesItsTimeToLive(t *testing.T) {
	f := setUp(t, broker.QueueConfig{DefaultTimeToLive: mostOfALock, DeadLetterOnExpiration: true})
	f.send("completed", "abandoned")
	r := f.receiver()
	got := f.receive(r, "completed", "abandoned")
	f.advance(mostOfALock)
	check(t, r.CompleteMessage(f.ctx, got[0], nil))
	check(t, r.AbandonMessage(f.ctx, got[1], nil))
	f.peek(r)
	f.peek(f.deadLetterReceiver(), "abandoned")
}
