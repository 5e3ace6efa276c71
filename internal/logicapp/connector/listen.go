package connector

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/logicapp/expr"
	"github.com/peeklock/peeklock/internal/logicapp/plug"
)

// maxCompleted leaves room in a transaction for the message that starts the runs.
const maxCompleted = broker.MaxTransactionSize - 1

// listener is a Service Bus trigger at work.
type listener struct {
	*request
	trigger plug.Trigger
	held    *holdings
	window  *window
	size    int
	queue   *actors.Queue

	failing bool // the last firing started no run, which stays on show until one does
}

func (c *Connectors) listenToServiceBus(ctx context.Context, trigger plug.Trigger) error {
	r, err := readRequest(trigger.Workflow().Trigger.Call, trigger.Inputs())
	if err != nil {
		return err
	}
	l := &listener{request: r, trigger: trigger, held: c.held, window: &window{freed: make(chan struct{}, 1)}}
	if l.size, err = r.batchSize(); err != nil {
		return err
	} else if !r.PeekLock {
		l.size = min(l.size, maxCompleted)
	}
	defer c.held.closeAll(l.window)
	return persist(ctx, trigger, func() (err error) {
		if l.queue, err = c.source(r.path); err == nil {
			err = l.checkEntity()
		}
		if err != nil {
			l.failing = false
			return err
		}
		return l.fireOnce(ctx)
	})
}

func (l *listener) checkEntity() error {
	if config := l.queue.Config(); config.ReceiveDisabled {
		return fmt.Errorf("receive from %q: %w: enable it", l.queue.Name(), broker.ErrEntityDisabled)
	} else if config.ForwardTo != "" && !l.queue.HoldsDeadLetters() {
		return fmt.Errorf("%q forwards its messages: receive from %q instead", l.queue.Name(), config.ForwardTo)
	} else if l.inSession() && !config.RequiresSession {
		return fmt.Errorf("%q has no sessions: create it with them, or use a trigger without", l.queue.Name())
	}
	return nil
}

func (l *listener) reportWell() {
	if !l.failing {
		l.trigger.Report(nil)
	}
}

// fireOnce waits for room and for messages, and starts their runs.
func (l *listener) fireOnce(ctx context.Context) error {
	named := l.inSession() && !l.next
	if !named { // which someone else may have locked
		l.reportWell()
	}
	size, err := l.awaitRoom(ctx)
	if err != nil {
		return err
	}
	session, err := l.accept(ctx)
	if err != nil {
		return err
	}
	l.reportWell()
	h, from := l.held.open(starting, l.queue, session, l.window), &l.queue.Receiver
	defer l.held.leave(h, starting)
	if session != nil {
		from = &session.Receiver
	}
	messages, err := from.ReceiveBatch(ctx, actors.ReceiveOptions{Max: size, NoWait: l.next})
	if err == nil && named { // the wait has used up some of its lock
		_, err = session.RenewLock(ctx, 0)
	}
	if errors.Is(err, broker.ErrNoMessage) || errors.Is(err, broker.ErrSessionLockLost) {
		return nil
	} else if err != nil {
		return err
	}
	l.held.took(h, messages)
	if err = l.start(ctx, h, from, messages); err != nil {
		l.release(context.WithoutCancel(ctx), from, messages)
	}
	return err
}

func (l *listener) awaitRoom(ctx context.Context) (size int, err error) {
	if size, err = l.held.room(ctx, l.window); err != nil {
		return 0, err
	}
	runs, err := l.trigger.Room(ctx)
	if l.trigger.Workflow().Trigger.SplitOn != nil {
		size = min(size, runs)
	}
	return min(size, l.size), err
}

// accept returns nil for a trigger without sessions.
func (l *listener) accept(ctx context.Context) (session *actors.Session, err error) {
	if l.next {
		return l.queue.AcceptNextSession(ctx)
	} else if !l.inSession() {
		return session, nil
	}
	// An earlier run may still have the session, and may renew it.
	clock := l.queue.Clock()
	for ctx.Err() == nil {
		h, _ := l.held.session(sessionKey{l.queue.Name(), l.session}, starting)
		if h == nil || !clock.Now().Before(h.session.LockedUntil()) {
			break
		}
		awaitEither(ctx, h.gone, l.queue, h.session.LockedUntil())
	}
	return l.queue.AcceptSession(ctx, l.session)
}

func awaitEither(ctx context.Context, gone <-chan struct{}, q *actors.Queue, expiry time.Time) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer q.Clock().At(expiry, cancel).Stop()
	select {
	case <-gone:
	case <-ctx.Done():
	}
}

// start dead-letters a message that can never start a run. Its neighbours in a batch go on without it.
func (l *listener) start(ctx context.Context, h *holding, from *actors.Receiver, messages []*broker.ReceivedMessage) error {
	err := l.fire(ctx, h, from, messages)
	failure, refused := errors.AsType[*plug.Failure](err)
	if l.failing = err != nil; !refused {
		return err
	} else if len(messages) > 1 {
		for i := range messages {
			if err := l.start(ctx, h, from, messages[i:i+1]); err != nil {
				return err
			}
		}
		return nil
	}
	l.trigger.Report(fmt.Errorf("message %d of %q cannot start a run: %w", messages[0].SequenceNumber, l.queue.Name(), failure))
	if l.queue.HoldsDeadLetters() { // it has nowhere to go, and is tried again when its lock expires
		return nil
	}
	defer l.held.settled(messages[0].LockToken)
	return from.DeadLetter(ctx, messages[0], "WorkflowTriggerFailed", fmt.Sprintf("%s: %.1000s", l.trigger.Workflow().Name, failure.Message))
}

func (l *listener) fire(ctx context.Context, h *holding, from *actors.Receiver, messages []*broker.ReceivedMessage) error {
	firing := plug.Firing{Outputs: expr.NewObject("body", l.show(messages))}
	for _, m := range messages {
		firing.Sources = append(firing.Sources, plug.Source{
			Path: l.queue.Name(), MessageID: m.MessageID, SessionID: string(m.SessionID), Sequence: int64(m.SequenceNumber), Enqueued: m.EnqueuedTime,
		})
	}
	if !l.PeekLock {
		var tx actors.Transaction
		for _, m := range messages {
			tx.Complete(from, m)
		}
		err := l.trigger.Start(ctx, firing, &tx)
		for i := 0; err == nil && i < len(messages); i++ {
			l.held.settled(messages[i].LockToken)
		}
		return err
	}
	firing.Claim = func(run string, _ int) { l.held.join(h, run) }
	return l.trigger.Start(ctx, firing, nil)
}

// release gives messages back with no delivery counted, since the fault is not theirs.
func (l *listener) release(ctx context.Context, from *actors.Receiver, messages []*broker.ReceivedMessage) {
	_ = from.Settle(ctx, broker.Settlement{Outcome: broker.Release}, messages...) // it fails for those that are settled or lost
	for _, m := range messages {
		l.held.settled(m.LockToken)
	}
}
