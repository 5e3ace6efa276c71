package servicebus

import (
	"context"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/amqp"
)

// Azure detaches an entity's links when it is updated through management, and
// people use that to test their recovery. So do we, but for a link whose end
// would cost a message, a lock or a session.

var errUpdated = amqp.Errorf(amqp.DetachForced, "The entity was updated or deleted. Attach the link again.")

func afterUpdate(q *actors.Queue, f func()) (stop func() bool) {
	return context.AfterFunc(actors.Plumbing{}.Revision(q), f)
}

// updated spares a client that sends settled: it would not repeat what crossed the detach.
func (s *sender) updated() {
	if s.link.Request.SenderSettleMode != amqp.SendSettled && !s.sentSettled.Load() {
		s.retire(errUpdated)
	}
}

// follow is for a receiver without a session, since only the Go SDK would accept
// its session again. Nor is it for receive-and-delete: the SDKs drop what they
// have prefetched on a link that ends.
func (r *receiver) follow(q *actors.Queue) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.mode == broker.PeekLock && !r.ended {
		r.unfollow = afterUpdate(q, func() { r.updated(q) })
	}
}

// updated spares a receiver that holds a lock, which would be left to expire.
func (r *receiver) updated(q *actors.Queue) {
	r.mu.Lock()
	free := r.held.Load() == 0
	if free {
		r.link.Detach(errUpdated) // under the lock, so that no delivery comes between
	}
	r.mu.Unlock()
	if free {
		r.end(false)
	} else {
		r.follow(q)
	}
}
