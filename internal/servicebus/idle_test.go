package servicebus

import (
	"testing"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/amqp"
)

// linger sends only heartbeats for some minutes, and calls each after every one.
func (c *client) linger(minutes int, each func()) {
	c.Helper()
	for range minutes {
		pass(time.Minute)
		c.Client.Send(amqp.Frame{})
		each()
	}
}

func TestUnusedLinkIsDetachedAfterTenMinutesOfRealTime(t *testing.T) {
	for _, link := range []*amqp.Attach{to("q"), from("q")} {
		inWorld(t, func(w *world) {
			c, start := w.login(), now()
			c.attach(link)
			w.clock.Advance(time.Hour)
			c.linger(9, c.quiet)
			w.wantError(c.detached(), amqp.DetachForced, "unused")
			w.equal(now().Sub(start), 10*time.Minute)
		})
	}
}

func TestSendsCreditSessionsAndManagementCallsKeepTheirLinks(t *testing.T) {
	inWorld(t, func(w *world) {
		w.create("other", broker.QueueConfig{})
		c := w.login()
		sender, management, sessions := c.attach(to("other")), c.rpc("q/$management"), c.rpc("s/$management")
		c.Credit(c.attach(from("q/$DeadLetterQueue")), 0, 1, false)
		c.attach(from("q"))
		c.attach(fromSession("A"))
		for range 30 {
			pass(30 * time.Second)
			w.equal(c.send(sender, data("a")), accepted)
			sessions.ok("renew-session-lock", "session-id", "A")
			management.request(pairs("operation", "com.microsoft:peek-message", "associated-link-name", "from q"),
				pairs("from-sequence-number", 1, "message-count", 1))
		}
		c.quiet()
	})
}

func TestConnectionWithoutLinksIsClosed(t *testing.T) {
	inWorld(t, func(w *world) {
		c, start := w.login(), now()
		c.rpc("$cbs")
		w.wantError(c.Client.ExpectClose(amqp.ConnectionForced), amqp.ConnectionForced, "no active links")
		w.equal(now().Sub(start), time.Minute)

		c, start = w.login(), now()
		c.detach(c.attach(to("q")))
		c.linger(4, c.quiet)
		w.wantError(c.Client.ExpectClose(amqp.ConnectionForced), amqp.ConnectionForced, "no active links")
		w.equal(now().Sub(start), 5*time.Minute)
	})
}
