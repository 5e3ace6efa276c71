package actors

import (
	"context"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/journal"
)

// Queue is a handle to a queue, a subscription or a dead-letter queue. It holds
// no state, and any number of goroutines may share it. Its main methods are
// those of [Sender] and [Receiver].
//
// On a queue with sessions, a receive through this handle borrows the session
// of the message that it gets, so the next message of that session comes only
// once this one is settled. To keep a session longer, accept it.
type Queue struct {
	Sender
	Receiver
	port port
}

func newQueue(p port) *Queue { return &Queue{Sender{p}, Receiver{port: p}, p} }

// CreateQueue adds a queue, and returns once it is stored. If a queue or topic
// has the name, in any letter case, it returns [broker.ErrEntityAlreadyExists].
func (n *Namespace) CreateQueue(ctx context.Context, name string, config broker.QueueConfig) (*Queue, error) {
	e, err := n.create(ctx, journal.Entity{Kind: journal.KindQueue, Name: name, Settings: journal.Settings(config)})
	if err != nil {
		return nil, err
	}
	return newQueue(e.rootPort()), nil
}

// UpdateQueue replaces all of a queue's settings. RequiresSession,
// RequiresDuplicateDetection and EnablePartitioning must stay as they are.
// Messages and locks keep the times that they have.
func (n *Namespace) UpdateQueue(ctx context.Context, name string, config broker.QueueConfig) error {
	q, err := n.Queue(name)
	if err != nil {
		return err
	}
	return q.port.update(ctx, &command.Update{Settings: journal.Settings(config)})
}

// DeleteQueue removes a queue with all its messages. Its waiting receivers, and
// later calls on its handles, get [broker.ErrEntityNotFound]. Messages that it
// has forwarded, or taken for another entity, are delivered first.
func (n *Namespace) DeleteQueue(ctx context.Context, name string) error {
	return n.delete(ctx, name, journal.KindQueue)
}

// Queue returns a handle to the queue with that name, in any letter case.
func (n *Namespace) Queue(name string) (*Queue, error) {
	e, err := n.findKind(name, journal.KindQueue)
	if err != nil {
		return nil, &opError{"look up", name, err}
	}
	return newQueue(e.rootPort()), nil
}

// Queues returns a handle to each queue, in name order.
func (n *Namespace) Queues() (queues []*Queue) {
	for _, e := range n.list(journal.KindQueue) {
		queues = append(queues, newQueue(e.rootPort()))
	}
	return queues
}

// Name returns the path by which an SDK knows it, such as "orders" or
// "events/Subscriptions/audit/$DeadLetterQueue".
func (q *Queue) Name() string { return q.port.path() }

// Config returns the settings with the defaults filled in. A subscription has
// its topic's size limits, and a dead-letter queue the settings of its queue
// but for RequiresSession.
func (q *Queue) Config() broker.QueueConfig {
	config, root := broker.QueueConfig(q.port.about.Load().Settings), q.port.directory.root.Load().Settings
	config.MaxSizeInMegabytes, config.MaxMessageSizeInKilobytes = root.MaxSizeInMegabytes, root.MaxMessageSizeInKilobytes
	config.RequiresSession = config.RequiresSession && !q.HoldsDeadLetters()
	return config
}

// Clock returns [Namespace.Clock].
func (q *Queue) Clock() clockx.Clock { return q.port.ns.clock }

// HoldsDeadLetters reports whether this is either kind of dead-letter queue.
func (q *Queue) HoldsDeadLetters() bool { return q.port.place.Part != journal.Main }

// DeadLetters returns a handle to the dead-letter queue.
func (q *Queue) DeadLetters() *Queue {
	return newQueue(q.port.portTo(q.port.about, journal.DeadLetters))
}

// TransferDeadLetters returns a handle to the transfer dead-letter queue. It has
// the messages that a [Transaction] sent through here to an entity that refused them.
func (q *Queue) TransferDeadLetters() *Queue {
	return newQueue(q.port.portTo(q.port.about, journal.TransferDeadLetters))
}

// RenewLock makes a message's lock last until d from now, and returns that
// time. Zero means the queue's LockDuration; at most five minutes. It does not
// change the message, so it may run beside the code that handles it.
func (q *Queue) RenewLock(ctx context.Context, message *broker.ReceivedMessage, d time.Duration) (time.Time, error) {
	reply, err := q.port.call(ctx, "renew lock", writes, &command.RenewLock{Tokens: []broker.LockToken{tokenOf(message)}, Duration: d})
	if err != nil {
		return time.Time{}, err
	}
	return reply.LockedUntil[0], nil
}

// Stats counts the messages of the queue and of its dead-letter queue.
func (q *Queue) Stats(ctx context.Context) (broker.Stats, error) {
	reply, err := q.port.call(ctx, "stats", reads, &command.Stats{})
	if err != nil {
		return broker.Stats{}, err
	}
	return *reply.Stats, nil
}

// ListSessions returns a page of the sessions that have messages or state.
func (q *Queue) ListSessions(ctx context.Context, query broker.SessionQuery) ([]broker.SessionID, error) {
	reply, err := q.port.call(ctx, "list sessions", reads, &command.ListSessions{Query: query})
	if err != nil {
		return nil, err
	}
	return reply.Sessions, nil
}

// PortOf returns the way to a queue for Peeklock's own protocol fronts. It
// deals in internal types, and is outside the compatibility promise.
func PortOf(q *Queue) command.Port { return q.port }
