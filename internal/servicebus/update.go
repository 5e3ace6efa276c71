package servicebus

import (
	"context"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/amqp"
)

// Azure detaches an entity's links when it is updated through management, and
// people use that to test their recovery. We detach those that end at no cost:
// peek-lock receivers that hold no lock and no session. As for the others, the
// SDKs drop what they have prefetched, only Go's accepts its session again, and
// Java's fails a send that crosses the detach.

// follow is for a receiver without a session.
func (r *receiver) follow(q *actors.Queue) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.mode == broker.PeekLock && !r.ended {
		r.unfollow = context.AfterFunc(actors.Plumbing{}.Revision(q), func() { r.updated(q) })
	}
}

func (r *receiver) updated(q *actors.Queue) {
	r.mu.Lock()
	free := r.held.Load() == 0
	if free { // under the lock, so that no delivery comes between
		r.link.Detach(amqp.Errorf(amqp.DetachForced, "The entity was updated. Attach the link again."))
	}
	r.mu.Unlock()
	if free {
		r.end(false)
	} else {
		r.follow(q)
	}
}
