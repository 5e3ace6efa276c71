package stress

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/stress/internal/model"
)

// subject is a queue under test, spoken to in the model's words.
type subject interface {
	do(context.Context, model.Op) model.Result
	now() time.Duration
}

// pureQueue is a broker.Queue and the time to tell it.
type pureQueue struct {
	queue   *broker.Queue
	elapsed time.Duration
}

func (p *pureQueue) now() time.Duration { return p.elapsed }

func (p *pureQueue) do(_ context.Context, op model.Op) model.Result {
	q, now := p.queue, epoch.Add(p.elapsed)
	if op.DeadLetters {
		q = q.DeadLetters()
	}
	session, id := toToken(op.Session), broker.SessionID(op.SessionID)
	receiver := broker.Receiver{Mode: toMode(op), Session: session}
	switch op.Kind {
	case model.Advance:
		p.elapsed += op.Duration
		return model.Result{}
	case model.Send:
		return fromReceipts(q.Send(now, toMessages(op.Messages...)...))
	case model.Cancel:
		return fromError(q.CancelScheduled(now, toNumbers(op.Numbers)...))
	case model.Receive:
		return fromDeliveries(receiveUpTo(q, now, receiver, max(op.Max, 1)))
	case model.ReceiveDeferred:
		return fromDeliveries(q.ReceiveDeferred(now, receiver, toNumbers(op.Numbers)...))
	case model.Renew:
		return fromRenewal(q.RenewLock(now, toToken(op.Lock), op.Duration))
	case model.Peek:
		if op.Session != "" {
			return fromDeliveries(q.PeekSession(now, id, broker.SequenceNumber(op.From), op.Max))
		}
		return fromDeliveries(q.Peek(now, broker.SequenceNumber(op.From), op.Max))
	case model.Count:
		return fromStats(q.Stats(now), nil)
	case model.Accept:
		return fromSessionLock(q.AcceptSession(now, id))
	case model.AcceptNext:
		return fromSessionLock(q.AcceptNextSession(now))
	case model.RenewSession:
		return fromRenewal(q.RenewSessionLock(now, session, op.Duration))
	case model.CloseSession:
		return fromError(q.CloseSession(now, session))
	case model.AbandonSession:
		return fromError(q.AbandonSession(now, session))
	case model.GetState:
		return fromState(q.SessionState(now, session))
	case model.SetState:
		return fromError(q.SetSessionState(now, session, toBytes(op.State)))
	}
	return fromError(q.Settle(now, toToken(op.Lock), toSettlement(op)))
}

func receiveUpTo(q *broker.Queue, now time.Time, r broker.Receiver, n int) (deliveries []broker.Delivery, _ error) {
	for range n {
		d, err := q.Receive(now, r)
		if errors.Is(err, broker.ErrNoMessage) && deliveries != nil {
			break
		} else if err != nil {
			return nil, err
		}
		deliveries = append(deliveries, d)
	}
	return deliveries, nil
}

// liveQueue is a queue in a running namespace, used through the public handles.
// Any number of goroutines may share it, except to restart it.
type liveQueue struct {
	clock     *clockx.Mock
	options   actors.Options
	namespace *actors.Namespace
	queue     *actors.Queue
	sessions  sync.Map // model.Token to *actors.Session
}

const liveQueueName = "stress"

// failer is what *testing.T and *rapid.T share.
type failer interface {
	Fatal(...any)
	Cleanup(func())
}

// A disk says how an actor's steps are stored. To the memory store it commits them
// itself. To any other they go through the committer, while the next step is open.
type disk bool

const instant, queued disk = false, true

func (d disk) open() storage.Store {
	if d == queued {
		return struct{ storage.Store }{storage.NewMemory()}
	}
	return storage.NewMemory()
}

func openLiveQueue(t failer, config model.Config, d disk) *liveQueue {
	ctx := context.Background()
	clock := clockx.NewMock()
	l := &liveQueue{clock: clock, options: actors.Options{Store: storage.NewHandle(d.open()), Clock: clock}}
	err := l.open(ctx)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := errors.Join(l.namespace.Close(ctx), l.options.Store.Close()); err != nil {
			t.Fatal(err)
		}
	})
	if l.queue, err = l.namespace.CreateQueue(ctx, liveQueueName, toConfig(config)); err != nil {
		t.Fatal(err)
	}
	return l
}

func (l *liveQueue) open(ctx context.Context) error {
	namespace, err := actors.Open(ctx, l.options)
	if err == nil {
		l.namespace = namespace
	}
	return err
}

func (l *liveQueue) reopen(ctx context.Context) error {
	if err := l.namespace.Close(ctx); err != nil {
		return err
	}
	return l.open(ctx)
}

func (l *liveQueue) restart(ctx context.Context) (err error) {
	if err := l.reopen(ctx); err != nil {
		return err
	}
	l.queue, err = l.namespace.Queue(liveQueueName)
	return err
}

func (l *liveQueue) now() time.Duration { return sinceEpoch(l.clock.Now()) }

func (l *liveQueue) do(ctx context.Context, op model.Op) model.Result {
	q := l.queue
	if op.Stranded {
		q = q.TransferDeadLetters()
	} else if op.DeadLetters {
		q = q.DeadLetters()
	}
	receiver := &q.Receiver
	var session *actors.Session
	if s, ok := l.sessions.Load(op.Session); ok {
		session = s.(*actors.Session)
		receiver = &session.Receiver
	}
	switch op.Kind {
	case model.Advance:
		l.clock.Advance(op.Duration)
		return model.Result{}
	case model.Restart:
		return fromError(l.restart(ctx))
	case model.Send:
		return fromReceipts(q.SendBatch(ctx, toMessages(op.Messages...)))
	case model.Cancel:
		return fromError(q.CancelScheduled(ctx, toNumbers(op.Numbers)...))
	case model.Receive:
		return fromMessages(receiver.ReceiveBatch(ctx, actors.ReceiveOptions{Max: op.Max, Mode: toMode(op), NoWait: !op.Wait}))
	case model.ReceiveDeferred:
		return fromMessages(receiver.ReceiveDeferred(ctx, toMode(op), toNumbers(op.Numbers)...))
	case model.Renew:
		return fromRenewal(q.RenewLock(ctx, toLocked(op), op.Duration))
	case model.Peek:
		return fromMessages(receiver.Peek(ctx, broker.SequenceNumber(op.From), op.Max))
	case model.DeleteBatch:
		n, err := receiver.DeleteMessages(ctx, op.Max, toTime(op.Before))
		return answer(model.Result{Deleted: n}, err)
	case model.ListSessions:
		return fromSessionIDs(q.ListSessions(ctx, broker.SessionQuery{}))
	case model.Count:
		return fromStats(q.Stats(ctx))
	case model.Accept:
		return l.accepted(q.AcceptSession(ctx, broker.SessionID(op.SessionID)))
	case model.AcceptNext:
		if op.Wait {
			return l.accepted(q.AcceptNextSession(ctx))
		}
		return l.accepted(q.TryAcceptNextSession(ctx))
	case model.RenewSession:
		return fromRenewal(session.RenewLock(ctx, op.Duration))
	case model.CloseSession:
		return fromError(session.Close(ctx))
	case model.GetState:
		return fromState(session.State(ctx))
	case model.SetState:
		return fromError(session.SetState(ctx, toBytes(op.State)))
	}
	return fromError(receiver.Settle(ctx, toSettlement(op), toLocked(op)))
}

// accepted names a session's handle, which keeps its real token to itself.
func (l *liveQueue) accepted(s *actors.Session, err error) model.Result {
	if err != nil {
		return fromError(err)
	}
	name := model.Token(rand.Text())
	l.sessions.Store(name, s)
	return model.Result{Session: name, SessionID: string(s.ID()), Until: sinceEpoch(s.LockedUntil())}
}
