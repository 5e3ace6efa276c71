package actors_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
)

const year = 365 * 24 * time.Hour

// settable is a system clock that someone can set, either way.
type settable struct {
	*clockx.Mock
	wrongBy atomic.Int64
}

func (c *settable) Now() time.Time { return c.Mock.Now().Add(time.Duration(c.wrongBy.Load())) }

func (c *settable) At(t time.Time, f func()) clockx.Timer {
	return c.Mock.At(t.Add(-time.Duration(c.wrongBy.Load())), f)
}

func TestTimeRunsOnWhenTheClockIsSetBack(t *testing.T) {
	for name, restart := range map[string]bool{"across a restart": true, "while running": false} {
		t.Run(name, func(t *testing.T) {
			run(t, broker.QueueConfig{LockDuration: 10 * time.Second}, func(r *rig) {
				clock := &settable{Mock: r.clock}
				r.clock.Advance(30 * year)
				r.restart(clock)
				must(r.q.Schedule(ctx, text("a"), clock.Now().Add(time.Hour)))
				before := r.ns.Clock().Now()

				if clock.wrongBy.Store(int64(-20 * year)); restart {
					r.restart(clock)
				}
				if now := r.ns.Clock().Now(); !now.Equal(before) {
					r.Fatalf("broker time went from %v to %v", before, now)
				}
				for _, wait := range []time.Duration{time.Hour, 10 * time.Second} { // its schedule, then its lock
					waiter := r.beginReceive()
					if r.clock.Advance(wait - time.Second/2); !waiter.waiting() {
						r.Fatal("the message came early")
					}
					r.clock.Advance(time.Second / 2)
					must(waiter.result())
				}
			})
		})
	}
}

func TestAClockThatWasWrongAndIsFixedExpiresNothing(t *testing.T) {
	run(t, broker.QueueConfig{DefaultTimeToLive: time.Hour}, func(r *rig) {
		clock := &settable{Mock: r.clock}
		r.clock.Advance(30 * year)
		r.send("before")
		clock.wrongBy.Store(int64(-30 * year))
		r.restart(clock)
		r.send("during")
		check(r.ns.Close(ctx))
		clock.wrongBy.Store(0)
		r.restart(clock)
		r.wantBodies("before during")
	})
}

func TestWhatCameDueWhileTheBrokerWasDownHappensAtItsStart(t *testing.T) {
	run(t, broker.QueueConfig{DeadLetterOnExpiration: true, RequiresDuplicateDetection: true}, func(r *rig) {
		must(r.q.Schedule(ctx, text("second"), r.clock.Now().Add(2*time.Hour)))
		must(r.q.Schedule(ctx, text("first"), r.clock.Now().Add(time.Hour)))
		must(r.q.Send(ctx, broker.Message{MessageID: "7", TimeToLive: time.Hour}))
		check(r.ns.Close(ctx))
		r.clock.Advance(year)
		r.restart(r.clock)

		must(r.q.Send(ctx, broker.Message{MessageID: "7", Body: []byte("again")}))
		r.wantBodies("first second again")
		if dead := must(r.q.DeadLetters().TryReceive(ctx)); dead.DeadLetterReason != broker.ReasonExpired {
			r.Fatalf("got %+v", dead)
		}
	})
}
