package servicebus

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/amqp/codec"
	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/command"
)

// Whatever is not a plain send, receive or settlement is a request to the
// entity's $management node. This file is what all of them share.

// defaultOperationWait is how long a request may wait for room, unless it says.
const defaultOperationWait = time.Minute

// maxManagementRequest leaves room to schedule the largest message, or many small
// ones. The entity holds each to its own limit.
const maxManagementRequest = largestMessage + maxBatchSize

// operation is one management request on its way to a queue.
type operation struct {
	*request
	ctx   context.Context
	queue entity
	args  *arguments
}

// errNoContent is how an operation says that it succeeded and found nothing.
var errNoContent = errors.New("no content")

// startManagement runs on the reader, and gives the request a goroutine of its own.
func (c *connection) startManagement(q *request, txnID []byte) {
	c.idle.touch(q.property("associated-link-name"))
	known, err := operationOf(q.property("operation"), txnID != nil)
	switch {
	case err != nil:
		c.transactions.failPart(txnID, err, q.node.entity)
	case txnID != nil && known.inTransaction == joins:
		q.txn, err = c.transactions.enlist(txnID)
	}
	if err != nil {
		q.answer(nil, err)
		return
	}
	q.turn = q.line.join()
	c.spawn(func() {
		body, err := c.manage(q, known)
		q.line.leave(q.turn)
		if q.txn != nil {
			q.txn.done(err, q.node.entity)
		}
		q.answer(body, err)
	})
}

func (q *request) answer(body codec.Map, err error) {
	switch {
	case err == nil:
		q.reply(status(http.StatusOK, "OK"), body)
	case errors.Is(err, errNoContent):
		q.reply(status(http.StatusNoContent, "No Content"), nil)
	default:
		f := explain(err, q.node.entity)
		q.reply(append(status(f.status, f.Description), codec.Entry{Key: "errorCondition", Value: f.Condition}), nil)
	}
}

func status(code int32, description string) codec.Map {
	return codec.Map{{Key: "statusCode", Value: code}, {Key: "statusDescription", Value: description}}
}

func (c *connection) manage(q *request, known operationKind) (codec.Map, error) {
	entity, err := c.reach(q.node, claim{q.node.path, known.right})
	if err != nil {
		return nil, err
	}
	values, ok := q.body.(codec.Map)
	if !ok {
		return nil, errArgument("The body of %s must be a map.", q.property("operation"))
	}
	// The Go SDK mostly leaves the prefix out.
	wait := milliseconds(q.properties, "com.microsoft:server-timeout", milliseconds(q.properties, "server-timeout", 0))
	if wait == 0 {
		wait = defaultOperationWait
	}
	ctx, cancel := context.WithTimeout(c.engine.Context(), wait)
	defer cancel()
	select {
	case <-q.turn:
	case <-ctx.Done():
		return nil, errNoRoom
	}
	return runWithFaults(known.run, &operation{request: q, ctx: ctx, queue: entity, args: &arguments{values: values}})
}

var errNoRoom = amqp.Errorf(timedOut, "The operation did not start within the allotted timeout, and changed nothing. Retry it.")

// call carries out a command, unless an argument was bad. The link's next request
// goes ahead once this one is submitted. A part of a transaction keeps its turn
// to the end, since it takes its place there only after the reply.
func (o *operation) call(cmd command.Command) (*command.Reply, error) {
	if o.args.err != nil {
		return nil, o.args.err
	}
	await := submit(o.ctx, o.conn.portOf(o.queue.Queue), cmd)
	if o.txn == nil {
		o.line.leave(o.turn)
	}
	reply, err := await()
	if errors.Is(err, command.ErrCanceled) {
		err = errNoRoom
	}
	return reply, err
}

// fetch is call for a command whose reply may hold that many messages or states.
// It waits until the connection has room for them.
func (o *operation) fetch(cmd command.Command, items int) (*command.Reply, error) {
	room := min(int64(max(items, 1))*int64(maxMessageSize(o.queue.Queue)), replyRoom/2)
	if o.conn.replyRoom.Acquire(o.ctx, room) != nil {
		return nil, errNoRoom
	}
	o.replyRoom = room
	return o.call(cmd)
}

// session returns the session that the request names by its id or, as the Go
// SDK does, by its link. This connection must hold it.
func (o *operation) session() (broker.SessionLock, error) {
	key := sessionKey{o.queue.Name(), true, o.property("associated-link-name")}
	if id, given := optional(o.args, "session-id", aString); given {
		key.byLink, key.name = false, id
	}
	lock, held := o.conn.sessions.find(key)
	switch {
	case o.args.err != nil:
		return lock, o.args.err
	case held:
		return lock, nil
	case !o.queue.Config().RequiresSession:
		return lock, errHasNoSessions
	case key.byLink && key.name == "":
		return lock, errNeedsSession
	}
	return lock, broker.ErrSessionLockLost
}

type operationKind struct {
	right         auth.Rights
	inTransaction transactionRole
	run           func(*operation) (codec.Map, error)
}

// transactionRole is what becomes of a request that is part of a transaction.
// .NET marks every request so that is made within a TransactionScope.
type transactionRole uint8

const (
	joins   transactionRole = iota // it takes effect at the commit
	atOnce                         // it receives, reads or renews, which no rollback undoes
	refused                        // it would make a change that a rollback could not undo
)

func operationOf(name string, inTransaction bool) (operationKind, error) {
	known, ok := operations[name]
	switch {
	case !ok:
		return known, errNotImplemented("The management operation %.100q", name)
	case inTransaction && known.inTransaction == refused:
		return known, errNotImplemented("The operation %q within a transaction", name)
	}
	return known, nil
}

var operations = map[string]operationKind{
	"com.microsoft:schedule-message":           {auth.Send, joins, (*operation).schedule},
	"com.microsoft:cancel-scheduled-message":   {auth.Send, joins, (*operation).cancelScheduled},
	"com.microsoft:peek-message":               {auth.Listen, atOnce, (*operation).peek},
	"com.microsoft:receive-by-sequence-number": {auth.Listen, atOnce, (*operation).receiveDeferred},
	"com.microsoft:update-disposition":         {auth.Listen, joins, (*operation).updateDisposition},
	"com.microsoft:renew-lock":                 {auth.Listen, atOnce, (*operation).renewLock},
	"com.microsoft:renew-session-lock":         {auth.Listen, atOnce, (*operation).renewSessionLock},
	"com.microsoft:get-session-state":          {auth.Listen, atOnce, (*operation).getSessionState},
	"com.microsoft:set-session-state":          {auth.Listen, joins, (*operation).setSessionState},
	"com.microsoft:get-message-sessions":       {auth.Listen, atOnce, (*operation).listSessions},
	"com.microsoft:batch-delete-messages":      {auth.Listen, refused, (*operation).deleteMessages},
	"com.microsoft:add-rule":                   {auth.Listen, refused, (*operation).addRule},
	"com.microsoft:remove-rule":                {auth.Listen, refused, (*operation).removeRule},
	"com.microsoft:enumerate-rules":            {auth.Listen, atOnce, (*operation).listRules},
}
