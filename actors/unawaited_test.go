package actors_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/command"
)

// postSettlement settles as an AMQP client does that wants no answer.
func (r *rig) postSettlement(m *broker.ReceivedMessage, s broker.Settlement) {
	actors.PortOf(r.q).Post(&command.Settle{Settlements: []command.Settlement{{Token: m.LockToken, Settlement: s}}}, nil)
	synctest.Wait()
}

var completion = broker.Settlement{Outcome: broker.Complete}

func TestASettlementThatNobodyAwaitsIsStoredAtOnce(t *testing.T) {
	run(t, broker.QueueConfig{}, func(r *rig) {
		r.send("a", "b")
		a, b := must(r.q.Receive(ctx)), must(r.q.Receive(ctx))
		r.postSettlement(a, completion)
		r.postSettlement(b, completion)
		r.wantNoContent()
		r.send("c")
		r.wantBodies("c")
	})
}

func TestWhatFollowsAnUnawaitedSettlementWaitsForIt(t *testing.T) {
	run(t, broker.QueueConfig{}, func(r *rig) {
		r.send("a", "b")
		a, b := must(r.q.Receive(ctx)), must(r.q.Receive(ctx))
		hold := r.disk.HoldCommits()
		r.postSettlement(a, completion)
		r.postSettlement(b, completion)
		stats := begin(func() (broker.Stats, error) { return r.q.Stats(ctx) })
		if !stats.waiting() {
			r.Error("the counts were told before the commit")
		}
		hold.Release()
		if got := must(stats.result()); got.Total() != 0 {
			r.Errorf("got %+v", got)
		}
		r.wantNoContent()
	})
}

func TestAShutdownWaitsForAnUnawaitedSettlement(t *testing.T) {
	run(t, broker.QueueConfig{}, func(r *rig) {
		r.send("a")
		m := must(r.q.Receive(ctx))
		hold := r.disk.HoldCommits()
		r.postSettlement(m, completion)
		closing := begin(func() (any, error) { return nil, r.ns.Close(ctx) })
		if !closing.waiting() {
			r.Error("it closed before the commit")
		}
		hold.Release()
		check(closing.failure())
		r.wantNoContent()
	})
}

func TestAFailedCommitThatNobodyAwaitsReloadsTheQueue(t *testing.T) {
	run(t, broker.QueueConfig{}, func(r *rig) {
		r.send("a")
		m := must(r.q.Receive(ctx))
		waiter := r.beginReceive()
		r.disk.RefuseCommit(errDisk)
		r.postSettlement(m, completion)
		if waiter.waiting() {
			r.Fatal("the actor has not heard of the failure")
		}
		r.wantError(waiter.failure(), broker.ErrUnavailable, errDisk)
		r.wantBodies("a")
	})
}

func TestADeadlineSetByAnUnawaitedSettlementComes(t *testing.T) {
	run(t, broker.QueueConfig{}, func(r *rig) {
		r.send("a")
		m := must(r.q.Receive(ctx))
		waiter := r.beginReceive()
		r.postSettlement(m, broker.Settlement{Outcome: broker.Abandon, Delay: time.Second})
		if !waiter.waiting() {
			r.Fatal("it came back before its delay")
		}
		if r.clock.Advance(time.Second); waiter.waiting() {
			r.Fatal("it did not come back after its delay")
		}
	})
}
