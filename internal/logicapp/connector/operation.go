package connector

import (
	"context"
	"errors"
	"fmt"

	"github.com/google/uuid"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/logicapp/definition"
	"github.com/peeklock/peeklock/internal/logicapp/expr"
	"github.com/peeklock/peeklock/internal/logicapp/plug"
)

// operation is one attempt at a Service Bus action.
type operation struct {
	*request
	held  *holdings
	call  plug.Call
	queue *actors.Queue
}

var outcomes = map[definition.Operation]broker.Outcome{
	definition.Complete: broker.Complete, definition.Abandon: broker.Abandon, definition.Defer: broker.Defer, definition.DeadLetter: broker.DeadLetter,
}

func (c *Connectors) serviceBus(ctx context.Context, call plug.Call) (plug.Result, error) {
	r, err := readRequest(call.Step.Call, call.Inputs)
	if err != nil {
		return plug.Result{}, err
	} else if r.Operation == definition.Send {
		return c.send(r)
	}
	o := &operation{request: r, held: c.held, call: call}
	if _, settles := outcomes[r.Operation]; !settles || !r.Session { // those in a session name no entity
		if o.queue, err = c.source(r.path); err != nil {
			return plug.Result{}, err
		}
	}
	var body expr.Value
	switch r.Operation {
	case definition.Receive:
		body, err = o.receive(ctx)
	case definition.ReceiveDeferred:
		body, err = o.receiveDeferred(ctx)
	case definition.RenewLock:
		err = o.renewLock(ctx)
	case definition.RenewSession:
		err = o.renewSession(ctx)
	case definition.CloseSession:
		err = o.closeSession(ctx)
	default:
		err = o.settle(ctx)
	}
	return succeeded(body), err
}

// send leaves the sending to the engine, which commits it with the action's result.
func (c *Connectors) send(r *request) (plug.Result, error) {
	to, err := c.target(r.path)
	if err != nil {
		return plug.Result{}, err
	}
	items, isArray := r.messages.([]expr.Value)
	if !r.Batch {
		items = []expr.Value{r.messages}
	} else if !isArray {
		return plug.Result{}, badRequest("the messages are of type %s: give an array of them", expr.TypeName(r.messages))
	}
	messages := make([]broker.Message, len(items))
	for i, item := range items {
		if messages[i], err = readMessage(item, r.Managed); err != nil {
			return plug.Result{}, err
		}
	}
	result := succeeded(nil)
	if len(messages) > 0 {
		result.Sends = []plug.Send{{To: to, Messages: messages}}
	}
	return result, nil
}

func (o *operation) lockToken() (broker.LockToken, error) {
	token, err := uuid.Parse(o.text("lockToken"))
	if err != nil {
		return broker.LockToken{}, badRequest("%.60q is no lock token: give that of a message from a peek-lock trigger or action. A batch needs splitOn or a Foreach", o.text("lockToken"))
	}
	return broker.LockToken(token), nil
}

// lockedBy stands for a message. Its token alone says which it is.
func lockedBy(token broker.LockToken) *broker.ReceivedMessage {
	return &broker.ReceivedMessage{DeliveryInfo: broker.DeliveryInfo{LockToken: token}}
}

func (o *operation) settle(ctx context.Context) error {
	from, token, err := o.findLock()
	if err != nil {
		return err
	}
	settlement := broker.Settlement{Outcome: outcomes[o.Operation], Reason: o.text("deadLetterReason"), Description: o.text("deadLetterErrorDescription")}
	if err = from.Settle(ctx, settlement, lockedBy(token)); err == nil {
		o.held.settled(token)
	}
	return err
}

func (o *operation) findLock() (*actors.Receiver, broker.LockToken, error) {
	token, err := o.lockToken()
	if err != nil && (!o.Session || o.text("lockToken") != "") {
		return nil, token, err
	} else if !o.Session {
		return &o.queue.Receiver, token, nil
	}
	id := expr.Text(expr.Field(o.arguments, "messageId"))
	session, token := o.held.findInSession(o.call.Run, id, token)
	if session == nil {
		return nil, token, fmt.Errorf("%w: no session of this run holds a message %.130q: it is settled already, or its session was closed or has expired", broker.ErrMessageLockLost, id)
	}
	return &session.Receiver, token, nil
}

func (o *operation) renewLock(ctx context.Context) error {
	token, err := o.lockToken()
	if err == nil {
		_, err = o.queue.RenewLock(ctx, lockedBy(token), 0)
	}
	return err
}

func (o *operation) receive(ctx context.Context) (expr.Value, error) {
	size, err := o.batchSize()
	if err != nil {
		return nil, err
	}
	messages, err := o.take(ctx, func(from *actors.Receiver) ([]*broker.ReceivedMessage, error) {
		return from.ReceiveBatch(ctx, actors.ReceiveOptions{Max: size, NoWait: true})
	})
	if errors.Is(err, broker.ErrNoMessage) || errors.Is(err, broker.ErrNoSession) {
		err = nil
	}
	return o.show(messages), err
}

func (o *operation) receiveDeferred(ctx context.Context) (expr.Value, error) {
	number, err := o.number("sequenceNumber")
	if err != nil {
		return nil, err
	}
	messages, err := o.take(ctx, func(from *actors.Receiver) ([]*broker.ReceivedMessage, error) {
		return from.ReceiveDeferred(ctx, broker.PeekLock, broker.SequenceNumber(number))
	})
	if err != nil {
		return nil, err
	}
	return o.show(messages), nil
}

// take receives from the queue, or from the session that the operation names.
func (o *operation) take(ctx context.Context, receive func(*actors.Receiver) ([]*broker.ReceivedMessage, error)) ([]*broker.ReceivedMessage, error) {
	if !o.inSession() {
		return receive(&o.queue.Receiver)
	}
	var messages []*broker.ReceivedMessage
	h, err := o.heldSession()
	if err == nil {
		messages, err = receive(&h.session.Receiver)
	}
	if o.acquire && errors.Is(err, broker.ErrSessionLockLost) {
		if h, err = o.accept(ctx); err == nil {
			messages, err = receive(&h.session.Receiver)
		}
	}
	if err == nil {
		o.held.took(h, messages)
	}
	return messages, err
}

func (o *operation) accept(ctx context.Context) (*holding, error) {
	var session *actors.Session
	var err error
	if o.next {
		session, err = o.queue.TryAcceptNextSession(ctx)
	} else {
		session, err = o.queue.AcceptSession(ctx, o.session)
	}
	if err != nil {
		return nil, err
	}
	return o.held.open(o.call.Run, o.queue, session, nil), nil
}

// heldSession finds a session that this server has locked for runs. Another
// workflow's run may share it, but not one that the session itself started under
// an earlier lock: that would meddle with its successor.
func (o *operation) heldSession() (*holding, error) {
	key, source := sessionKey{o.queue.Name(), o.session}, o.call.Source
	if o.session == "" {
		for _, h := range o.held.sessionsOf(o.call.Run) {
			if h.key.path == key.path {
				return h, nil
			}
		}
	} else if h, uses := o.held.session(key, o.call.Run); uses || h != nil && (source == nil || key != sessionKey{source.Path, broker.SessionID(source.SessionID)}) {
		o.held.join(h, o.call.Run)
		return h, nil
	}
	return nil, fmt.Errorf("%w: this run does not hold the session %.130q of %q: renew it before its lock expires, or receive with acquireNewSession", broker.ErrSessionLockLost, o.session, key.path)
}

func (o *operation) renewSession(ctx context.Context) error {
	h, err := o.heldSession()
	if err == nil {
		_, err = h.session.RenewLock(ctx, 0)
	}
	return err
}

// closeSession succeeds if the run has lost the session, since that is all it asks for.
func (o *operation) closeSession(ctx context.Context) error {
	h, err := o.heldSession()
	if err == nil {
		err = o.held.close(ctx, h)
	}
	if errors.Is(err, broker.ErrSessionLockLost) {
		return nil
	}
	return err
}
