package servicebus

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/command"
)

// receiver is a link on which the client receives from a queue. Behind it is a
// stream of the queue's actor, which pushes messages while it has credit.
//
// Locks belong to the queue and outlive the link, as in Azure: a client may
// still settle them through $management.
type receiver struct {
	conn    *connection
	link    *amqp.Link
	who     string        // see connection.who
	queue   string        // its name
	root    *actors.Queue // see entity
	port    command.Port
	mode    broker.ReceiveMode
	unwatch func() bool // stops watching for the connection's closing

	held  atomic.Int64    // deliveries that have had no final answer on this link
	batch settlementBatch // the reader's alone
	used  atomic.Bool     // see idler

	mu       sync.Mutex
	stream   command.ID          // zero until it has started
	session  *broker.SessionLock // while it is held
	unfollow func() bool         // nil unless an update of the entity may detach it
	stopWait context.CancelFunc  // ends the wait for a session, while there is one
	ended    bool
	vanished bool
	flow

	delayedBy int // the fault that has held up its next delivery, or zero
}

// topicPeeker is a receiver on a topic. The Python SDK attaches one before it
// peeks at the topic's scheduled messages, so it is refused only once it asks for a message.
type topicPeeker struct{}

var errTopicReceiver = amqp.Errorf(amqp.NotAllowed, "Cannot create a message receiver on a topic. Receive from one of its subscriptions.")

func (c *connection) attachReceiver(l *amqp.Link, queue entity) error {
	if err := queue.checkReceivable(); err != nil {
		return err
	}
	wanted, err := parseSessionRequest(l.Request)
	switch requiresSession := queue.Config().RequiresSession; {
	case err != nil:
		return err
	case wanted == nil && requiresSession:
		return errNeedsSession
	case wanted != nil && !requiresSession:
		return errHasNoSessions
	}
	if queue.isTopic {
		l.Value = topicPeeker{}
		_ = l.Accept(amqp.Reply{MaxMessageSize: largestMessage}) // it fails only if Detached is to follow
		return nil
	}
	if err := c.strikeAttach(queue, wanted); err != nil {
		return err
	}
	if err := c.joinCrossEntity(l, queue); err != nil {
		return err
	}
	r := &receiver{conn: c, link: l, who: c.who(l.Request), queue: queue.Name(), root: queue.root, port: c.portOf(queue.Queue)}
	if l.Request.SenderSettleMode == amqp.SendSettled {
		r.mode = broker.ReceiveAndDelete
	}
	l.Value = r
	c.receivers.Add(1)
	r.unwatch = context.AfterFunc(c.engine.Context(), func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.cutOff()
	})
	if wanted == nil {
		r.start(nil, amqp.Reply{})
		r.follow(queue.Queue)
		return nil
	}
	ctx, cancel := context.WithCancel(c.engine.Context())
	r.stopWait = cancel
	c.spawn(func() { r.acceptSession(ctx, wanted) })
	return nil
}

// start opens the stream and accepts the link. It takes over the session, if there is one.
func (r *receiver) start(session *broker.SessionLock, reply amqp.Reply) {
	who := broker.Receiver{Mode: r.mode}
	if session != nil {
		who.Session = session.Token
	}
	r.conn.work.Add(1) // until the stream's last reply
	stream, err := r.port.Submit(r.conn.engine.Context(), &command.Attach{Receiver: who, Who: r.who}, r.onReply)
	if err != nil {
		r.onReply(&command.Reply{Err: err})
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	r.stream, r.session = stream, session
	if r.ended {
		r.port.Cancel(stream)
		r.closeSession()
		return
	}
	if session != nil {
		r.conn.sessions.add(r, session)
	}
	reply.MaxMessageSize = largestMessage + maxDecoration // the entity's limit may change, or have been higher
	if r.link.Accept(reply) == nil && (r.limit > 0 || r.drainWanted) {
		r.grant() // the credit that came while it waited
	}
}

// onReply runs on the actor.
func (r *receiver) onReply(reply *command.Reply) {
	if reply.Err != nil {
		defer r.conn.work.Done()
		r.link.Detach(detachment(reply.Err, r.link.Address()))
		r.end(false)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.deliver(reply.Deliveries)
	switch {
	case reply.Err != nil:
		r.closeSession()
	case reply.Drained:
		r.finishDrain()
	default:
		r.topUp()
	}
}

// deliver sends what the stream was given, and gives back what cannot be sent.
func (r *receiver) deliver(deliveries []broker.Delivery) {
	if len(deliveries) == 0 {
		return
	}
	r.used.Store(true)
	encoder := newEncoder(r.conn.lead())
	defer encoder.free()
	sent := 0
	for i := range deliveries {
		d := &deliveries[i]
		r.had.messages++
		r.had.bytes += uint64(d.Size)
		if sent == i && !r.ended && !r.paused() && r.count < r.limit && (!r.conn.faults.Armed() || !r.strikeDelivery()) && r.send(encoder, d) {
			sent++
		}
	}
	if unsent := deliveries[sent:]; len(unsent) > 0 && r.mode == broker.ReceiveAndDelete {
		r.giveBack(&command.PutBack{Deliveries: unsent})
	} else {
		tokens := make([]broker.LockToken, len(unsent))
		for i := range unsent {
			tokens[i] = unsent[i].LockToken
		}
		r.release(tokens)
	}
}

func (r *receiver) release(tokens []broker.LockToken) {
	if len(tokens) > 0 {
		r.giveBack(settleAll(tokens, broker.Settlement{Outcome: broker.Release}))
	}
}

// giveBack pauses the stream until the queue has its messages again. Those that
// it handed out meanwhile come before that reply, and so go back too, instead of
// overtaking the others.
func (r *receiver) giveBack(cmd command.Command) {
	r.returning++
	r.grant()
	r.conn.post(r.port, cmd, func(reply *command.Reply) {
		if reply.Err == nil { // or the stream has ended too, and we may still hold the lock
			r.returned(1)
		}
	})
}

func (r *receiver) returned(n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.returning -= n
	r.topUp()
}

// send reports false if the link has ended.
func (r *receiver) send(encoder *encoder, d *broker.Delivery) bool {
	parts, err := encoder.encode(d)
	if err != nil {
		// Its lock will expire, so in time it is dead-lettered and blocks nothing.
		r.conn.log.Error("a stored message cannot be sent", "entity", r.queue, "cause", err)
		return true
	}
	if r.link.Send(amqp.Delivery{Tag: guidOrder(d.LockToken), Settled: r.mode == broker.ReceiveAndDelete}, parts[:]...) != nil {
		r.cutOff()
		return false
	}
	r.count++
	r.held.Add(1)
	r.unwritten += parts.size()
	return true
}

// takeBack releases the deliveries that the engine has queued and can no longer send.
func (r *receiver) takeBack() {
	if r.mode == broker.ReceiveAndDelete {
		return
	}
	var tokens []broker.LockToken
	for _, unsent := range r.link.TakeUnsent() {
		r.unwritten -= unsent.Unwritten
		r.held.Add(-1)
		tokens = append(tokens, guidOrder(unsent.Tag))
	}
	r.release(tokens)
}

// end stops the stream of a link that has ended. Only its first call counts.
func (r *receiver) end(vanished bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ended {
		return
	}
	r.ended, r.vanished = true, vanished
	r.conn.receivers.Add(-1)
	r.unwatch()
	if r.unfollow != nil {
		r.unfollow()
	}
	r.endWait()
	r.wake()
	if r.stream != 0 {
		r.port.Cancel(r.stream) // first, or it would be handed what it gives back
	}
	r.takeBack()
	// A client that says goodbye may accept the session again as soon as we answer.
	// One that vanished has failed its deliveries, so its session waits for the
	// stream's last reply: by then those that it never got are released.
	if !vanished {
		r.closeSession()
	}
}
