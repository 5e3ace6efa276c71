package actors_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/peeklock/peeklock/broker"
)

func TestSessionsComeFreeWithTheNodeThatTheyWereHeldThrough(t *testing.T) {
	inCluster(t, func(c *cluster) {
		name := c.queueAt(c.b, broker.QueueConfig{RequiresSession: true, LockDuration: time.Minute})
		must(c.b.queue(name).Send(ctx, broker.Message{Body: []byte("one"), SessionID: "next"}))
		next := must(c.a.queue(name).AcceptNextSession(ctx))
		must(next.Receive(ctx))
		bystander := must(c.c.queue(name).AcceptSession(ctx, "bystander"))

		// A lock that is renewed outlasts the forgetting of those that have expired.
		for _, round := range "abcd" {
			for i := range 100 {
				must(c.a.queue(name).AcceptSession(ctx, broker.SessionID([]rune{round, 'A' + rune(i)})))
			}
			wait(45 * time.Second)
			must(next.RenewLock(ctx, 0))
			must(bystander.RenewLock(ctx, 0))
		}

		c.a.mesh.CutFromPeers(true)
		synctest.Wait()
		must(c.c.queue(name).AcceptSession(ctx, "dA"))
		c.want(must(must(c.c.queue(name).AcceptSession(ctx, "next")).Receive(ctx)).DeliveryCount, 2)
		check(bystander.SetState(ctx, []byte("still mine")))
		c.a.mesh.CutFromPeers(false)
		c.wantError(next.SetState(ctx, []byte("stale")), broker.ErrSessionLockLost)
	})
}

func TestSessionsComeFreeWhenTheirNodeLosesTheStore(t *testing.T) {
	inCluster(t, func(c *cluster) {
		name := c.queueAt(c.b, broker.QueueConfig{RequiresSession: true, LockDuration: time.Minute})
		must(c.a.queue(name).AcceptSession(ctx, "s"))
		c.a.line.cut.Store(true)
		wait(10 * time.Second)
		must(c.c.queue(name).AcceptSession(ctx, "s"))
	})
}
