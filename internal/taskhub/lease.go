package taskhub

import (
	"context"
	"errors"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/depot"
)

// lease is the locks behind a work item, and one of its worker's slots. The locks
// are the fence: an answer commits only together with the completion of the messages.
type lease struct {
	worker *worker
	lane   *depot.Lane
	kind   string

	session  *actors.Session // of a turn
	messages []*broker.ReceivedMessage

	turn   *turn
	flight *flight // of an activity
	aside  bool    // it has given up its slot
}

func (l *lease) take(ctx context.Context, wait bool) (err error) {
	switch {
	case l.kind == activityLane:
		l.messages, err = l.lane.ReceiveBatch(ctx, actors.ReceiveOptions{NoWait: !wait})
	case wait:
		l.session, err = l.lane.AcceptNextSession(ctx)
	default:
		l.session, err = l.lane.TryAcceptNextSession(ctx)
	}
	return err
}

func (l *lease) source() actors.Source {
	if l.session != nil {
		return l.session
	}
	return l.lane
}

// settle commits a change together with the completion of the messages.
func (l *lease) settle(ctx context.Context, plan func(*change) error) error {
	err := l.worker.hub.change(ctx, func(c *change) error {
		c.Complete(l.source(), l.messages...)
		return plan(c)
	})
	if err == nil {
		l.messages = nil
	}
	return err
}

// errOvertaken is from a plan whose instance has changed since its messages were taken.
var errOvertaken = errors.New("the instance has changed")

// conclude ends a lease after an attempt to settle it.
func (l *lease) conclude(err error) {
	if err == nil || errors.Is(err, errOvertaken) || errors.Is(err, errStopped) {
		l.end(broker.Settlement{Outcome: broker.Release})
		return
	}
	if !isLockLost(err) {
		l.worker.hub.log.Warn("a work item was not settled, and will be handed out again", "kind", l.kind, "cause", err)
	}
	l.end(retryAfter(l.deliveries()))
}

func isLockLost(err error) bool {
	return errors.Is(err, broker.ErrMessageLockLost) || errors.Is(err, broker.ErrSessionLockLost)
}

func (l *lease) end(unsettled broker.Settlement) {
	if l.flight != nil {
		l.worker.hub.flights.land(l.flight)
	}
	l.unlock(unsettled)
	l.standAside()
}

func (l *lease) standAside() {
	if !l.aside {
		l.aside = true
		l.worker.slots[l.kind].Release(1)
	}
}

// unlock fails only if the depot has reloaded or closed, which ends all locks.
func (l *lease) unlock(unsettled broker.Settlement) {
	ctx := context.Background()
	if len(l.messages) > 0 {
		_ = l.lane.Settle(ctx, unsettled, l.messages...)
	}
	if l.session != nil {
		_ = l.session.Close(ctx)
	}
}

func (l *lease) deliveries() (most int) {
	for _, m := range l.messages {
		most = max(most, m.DeliveryCount)
	}
	return most
}

// retryAfter waits a second after one failure, and twice as long after each more, up to a minute.
func retryAfter(failures int) broker.Settlement {
	s := broker.Settlement{Outcome: broker.Abandon}
	if failures > 0 {
		s.Delay = min(time.Second<<min(failures-1, 6), time.Minute)
	}
	return s
}

var errStale = refuse(ErrWrongState, "the completion token is stale: the work item was answered already, or taken back when its stream or the server stopped")

// claim takes a lease for the one caller who will end it.
func (h *Hub) claim(token, kind string) (*lease, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	l := h.leases[token]
	if l == nil || l.kind != kind {
		return nil, errStale
	}
	delete(h.leases, token)
	return l, nil
}

// answer ends a lease with the outcome of its commit, and returns what to tell the worker.
func (l *lease) answer(err error) error {
	switch l.conclude(err); {
	case errors.Is(err, errOvertaken):
		return nil
	case isLockLost(err):
		return errStale
	}
	return err
}

// AbandonTurn takes back a turn that a worker will not run, for a later try.
func (h *Hub) AbandonTurn(token string) error { return h.abandon(token, turnLane) }

// AbandonActivity is [Hub.AbandonTurn] for an activity.
func (h *Hub) AbandonActivity(token string) error { return h.abandon(token, activityLane) }

func (h *Hub) abandon(token, kind string) error {
	l, err := h.claim(token, kind)
	if err == nil {
		l.end(retryAfter(l.deliveries()))
	}
	return err
}
