package servicebus

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/peeklock/peeklock/actors"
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
	queue *actors.Queue
	args  *arguments
}

// errNoContent is how an operation says that it succeeded and found nothing.
var errNoContent = errors.New("no content")

// serveManagement has a goroutine of its own.
func (c *connection) serveManagement(q *request) {
	body, err := c.manage(q)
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

func (c *connection) manage(q *request) (codec.Map, error) {
	name := q.property("operation")
	known, ok := operations[name]
	if !ok {
		return nil, errNotImplemented("The management operation %.100q", name)
	}
	if err := c.access.check(claim{q.node.path, known.right}); err != nil {
		return nil, err
	}
	entity, err := q.node.find(c.namespace)
	if err != nil {
		return nil, err
	}
	values, ok := q.body.(codec.Map)
	if !ok {
		return nil, errArgument("The body of %s must be a map.", name)
	}
	// The Go SDK mostly leaves the prefix out.
	wait := milliseconds(q.properties, "com.microsoft:server-timeout", milliseconds(q.properties, "server-timeout", 0))
	if wait == 0 {
		wait = defaultOperationWait
	}
	ctx, cancel := context.WithTimeout(c.engine.Context(), wait)
	defer cancel()
	return known.run(&operation{request: q, ctx: ctx, queue: entity.Queue, args: &arguments{values: values}})
}

var errNoRoom = amqp.Errorf(timedOut, "The operation did not start within the allotted timeout, and changed nothing. Retry it.")

// call carries out a command, unless an argument was bad.
func (o *operation) call(cmd command.Command) (*command.Reply, error) {
	if o.args.err != nil {
		return nil, o.args.err
	}
	reply, err := call(o.ctx, actors.PortOf(o.queue), cmd)
	if errors.Is(err, command.ErrCanceled) {
		err = errNoRoom
	}
	return reply, err
}

// fetch is call for a command whose reply may hold that many messages or states.
// It waits until the connection has room for them.
func (o *operation) fetch(cmd command.Command, items int) (*command.Reply, error) {
	room := min(int64(max(items, 1))*int64(maxMessageSize(o.queue)), replyRoom/2)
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

var operations = map[string]struct {
	right auth.Rights
	run   func(*operation) (codec.Map, error)
}{
	"com.microsoft:schedule-message":           {auth.Send, (*operation).schedule},
	"com.microsoft:cancel-scheduled-message":   {auth.Send, (*operation).cancelScheduled},
	"com.microsoft:peek-message":               {auth.Listen, (*operation).peek},
	"com.microsoft:receive-by-sequence-number": {auth.Listen, (*operation).receiveDeferred},
	"com.microsoft:update-disposition":         {auth.Listen, (*operation).updateDisposition},
	"com.microsoft:renew-lock":                 {auth.Listen, (*operation).renewLock},
	"com.microsoft:renew-session-lock":         {auth.Listen, (*operation).renewSessionLock},
	"com.microsoft:get-session-state":          {auth.Listen, (*operation).getSessionState},
	"com.microsoft:set-session-state":          {auth.Listen, (*operation).setSessionState},
	"com.microsoft:get-message-sessions":       {auth.Listen, (*operation).listSessions},
	"com.microsoft:batch-delete-messages":      {auth.Listen, (*operation).deleteMessages},
	"com.microsoft:add-rule":                   {auth.Listen, (*operation).addRule},
	"com.microsoft:remove-rule":                {auth.Listen, (*operation).removeRule},
	"com.microsoft:enumerate-rules":            {auth.Listen, (*operation).listRules},
}
