package servicebus

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/amqp"
)

// m1 and m2 are handed out in two commits, and the link can take only the second.
func TestNothingOvertakesAMessageThatIsGoingBack(t *testing.T) {
	for _, clientReleases := range []bool{false, true} {
		inWorld(t, func(w *world) {
			w.fill(w.s, "m0")
			c := w.login()
			link := c.attach(fromSession("A"))
			c.Credit(link, 0, 10, false)
			m0 := c.next()
			first := w.store.HoldCommits()
			w.served.Go(func() { w.fill(w.s, "m1") })
			<-first.Entered()
			w.served.Go(func() { w.fill(w.s, "m2") })
			synctest.Wait()
			second := w.store.HoldCommits()

			if clientReleases {
				c.Send(&amqp.Disposition{Role: amqp.Receiver, First: m0.id, Settled: true, State: released})
			} else {
				c.Credit(link, 1, 0, false)
			}
			c.quiet()
			first.Release()
			<-second.Entered()
			pass(firstRest + time.Millisecond)
			c.Credit(link, 1, 10, false)
			c.quiet()
			second.Release()

			if clientReleases {
				c.receive("m0", 0)
			}
			c.receive("m1", 0)
			c.receive("m2", 0)
		})
	}
}

func TestAMessageDeletedForALinkThatHasJustClosedGoesBack(t *testing.T) {
	inWorld(t, func(w *world) {
		c, deleting := w.login(), from("q")
		deleting.SenderSettleMode = amqp.SendSettled
		link := c.attach(deleting)
		c.Credit(link, 0, 5, false)
		c.quiet()
		hold := w.store.HoldCommits()
		w.served.Go(func() { w.fill(w.q, "a") })
		<-hold.Entered()
		c.detach(link)
		hold.Release()

		c.Credit(c.attach(from("q")), 0, 1, false)
		c.receive("a", 0)
	})
}

func TestAMessageThatNeverExpiresStaysSoWhenSentAgain(t *testing.T) {
	inWorld(t, func(w *world) {
		w.fill(w.q, "a")
		other, c := w.create("other", broker.QueueConfig{}), w.login()
		sender := c.attach(to("other"))
		c.Credit(c.attach(from("q")), 0, 1, false)
		_, received := c.Receive()
		w.equal(c.send(sender, received), accepted)
		w.clock.Advance(50 * 24 * time.Hour)
		w.equal(w.stats(other).Active, 1)
	})
}
