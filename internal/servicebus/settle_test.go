package servicebus

import (
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/peeklock/peeklock/internal/amqp"
)

// Each may carry a frame's worth of properties, so a stalled store must stop the reading.
func TestSettlementsWithContentAreHeldBackThoughNoAnswerIsWanted(t *testing.T) {
	const count = maxPosted + 100
	for name, state := range map[string]amqp.State{
		"abandon":     {Kind: amqp.Modified, Annotations: pairs("note", "text")},
		"dead-letter": {Kind: amqp.Rejected, Error: amqp.Errorf(amqp.InternalError, "text")},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.fill(w.q, slices.Repeat([]string{"a"}, count)...)
				c := w.login()
				c.Credit(c.attach(from("q")), 0, count, false)
				ids := make([]uint32, count)
				for i := range ids {
					ids[i] = c.next().id
				}

				hold := w.store.HoldCommits()
				var read atomic.Int64
				w.served.Go(func() {
					for _, id := range ids {
						c.Send(&amqp.Disposition{Role: amqp.Receiver, First: id, Settled: true, State: state})
						read.Add(1)
					}
				})
				if synctest.Wait(); read.Load() == count {
					t.Errorf("all %d were read while the store stalled", count)
				}
				hold.Release()
				synctest.Wait()
				w.equal(w.stats(w.q).Locked, 0)
			})
		})
	}
}

func TestACompletionThatWantsNoAnswerIsCarriedOutAndFreesItsLink(t *testing.T) {
	inWorld(t, func(w *world) {
		w.fill(w.q, "a")
		c := w.login()
		c.Credit(c.attach(from("q")), 0, 10, false)
		c.Send(&amqp.Disposition{Role: amqp.Receiver, First: c.receive("a", 0).id, Settled: true, State: accepted})
		c.quiet()
		w.equal(w.stats(w.q).Total(), 0)

		w.update(w.q) // which spares a link that still holds a lock
		w.wantError(c.detached(), amqp.DetachForced, "updated")
	})
}
