package servicebus

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/amqp/codec"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/payload"
)

// The management operations. In their replies an array and a list are not the
// same thing to the SDKs: numbers and times go in arrays, messages in lists.

func (o *operation) schedule() (codec.Map, error) {
	messages := required(o.args, "messages", encodedMessages)
	if err := cmp.Or(o.args.err, checkBatchCount(len(messages))); err != nil {
		return nil, err
	}
	envelopes := make([]payload.Envelope, len(messages))
	for i, message := range messages {
		var err error
		if envelopes[i], err = o.conn.envelope(message); err != nil {
			return nil, errUndecodable(fmt.Sprintf("Message %d of the request", i+1), err)
		}
	}
	reply, err := o.send(envelopes)
	if err != nil {
		return nil, err
	}
	numbers := make([]int64, len(reply.Receipts))
	for i, receipt := range reply.Receipts {
		numbers[i] = int64(receipt.SequenceNumber)
	}
	return codec.Map{{Key: "sequence-numbers", Value: codec.ArrayOf(numbers...)}}, nil
}

// send replies with a receipt for each message. A transaction's messages are
// promised their numbers, since the client hears of those before it commits.
func (o *operation) send(envelopes []payload.Envelope) (*command.Reply, error) {
	if o.txn == nil {
		return o.call(&command.Send{Envelopes: envelopes})
	}
	if err := cmp.Or(o.queue.checkSendable(), broker.CheckEnvelopes(o.queue.Config(), envelopes)); err != nil {
		return nil, err
	}
	reply, err := o.call(&command.Reserve{Count: len(envelopes)})
	if err != nil {
		return nil, err
	}
	for i, receipt := range reply.Receipts {
		envelopes[i].Reserved = int64(receipt.SequenceNumber)
	}
	return reply, o.txn.send(o.queue.Queue, nil, envelopes)
}

func (o *operation) cancelScheduled() (codec.Map, error) {
	numbers := required(o.args, "sequence-numbers", sequenceNumbers)
	if o.txn == nil {
		_, err := o.call(&command.CancelScheduled{Numbers: numbers})
		return nil, err
	}
	if err := o.queue.checkDestination(); err != nil {
		return nil, err
	}
	if _, err := o.call(&command.Transact{Cancels: numbers, DryRun: true}); err != nil {
		return nil, err
	}
	return nil, o.txn.cancel(o.queue.root, numbers)
}

func (o *operation) peek() (codec.Map, error) {
	cmd := &command.Peek{
		From:  broker.SequenceNumber(required(o.args, "from-sequence-number", anInteger)),
		Limit: required(o.args, "message-count", aCount),
	}
	// A peek locks nothing, so it may name a session that it does not hold.
	if id, given := optional(o.args, "session-id", aString); given {
		cmd.Session = new(broker.SessionID(id))
	} else if lock, err := o.session(); err == nil {
		cmd.Session = &lock.ID
	} else if errors.Is(err, broker.ErrSessionLockLost) {
		return nil, err // its link no longer says which session is meant
	}
	omitBody, _ := optional(o.args, "omit-message-body", aBool)
	reply, err := o.fetch(cmd, cmd.Limit)
	if err != nil {
		return nil, err
	}
	if len(reply.Deliveries) == 0 {
		return nil, errNoContent
	}
	return o.messages(reply.Deliveries, omitBody)
}

func (o *operation) receiveDeferred() (codec.Map, error) {
	cmd := &command.ReceiveDeferred{Numbers: required(o.args, "sequence-numbers", sequenceNumbers), Who: o.conn.who(o.link.Request)}
	switch mode := required(o.args, "receiver-settle-mode", anInteger); mode {
	case 0:
		cmd.Receiver.Mode = broker.ReceiveAndDelete
	case 1:
		cmd.Receiver.Mode = broker.PeekLock
	default:
		return nil, errArgument("The request's 'receiver-settle-mode' is %d. Use 1 to lock, or 0 to delete.", mode)
	}
	if o.queue.Config().RequiresSession {
		lock, err := o.session()
		if err != nil {
			return nil, err
		}
		cmd.Receiver.Session = lock.Token
	}
	reply, err := o.fetch(cmd, len(cmd.Numbers))
	if err != nil {
		return nil, err
	}
	var tokens []broker.LockToken
	for i := range reply.Deliveries {
		if d := &reply.Deliveries[i]; isLocked(d) {
			tokens = append(tokens, d.LockToken)
		}
	}
	o.undo = func() { o.conn.release(o.conn.portOf(o.queue.Queue), tokens) }
	return o.messages(reply.Deliveries, false)
}

// messages gives a lock token both beside its message and inside it, since SDKs
// differ in where they look.
func (o *operation) messages(deliveries []broker.Delivery, omitBody bool) (codec.Map, error) {
	encoder := newEncoder(o.conn.lead())
	defer encoder.free()
	list := make(codec.List, len(deliveries))
	for i := range deliveries {
		d := &deliveries[i]
		parts, err := encoder.encode(d)
		if err != nil {
			o.conn.log.Error("a stored message cannot be sent", "entity", o.queue.Name(), "cause", err)
			return nil, err
		}
		if omitBody {
			parts[bodyPart] = nil
		}
		entry := codec.Map{{Key: "message", Value: slices.Concat(parts[:]...)}}
		if isLocked(d) {
			entry = append(entry, codec.Entry{Key: "lock-token", Value: codec.UUID(d.LockToken)})
		}
		list[i] = entry
	}
	return codec.Map{{Key: "messages", Value: list}}, nil
}

var dispositions = map[string]broker.Outcome{
	"completed": broker.Complete,
	"abandoned": broker.Abandon,
	"suspended": broker.DeadLetter,
	"defered":   broker.Defer, // Azure's spelling
}

func (o *operation) updateDisposition() (codec.Map, error) {
	tokens := required(o.args, "lock-tokens", lockTokens)
	disposition := required(o.args, "disposition-status", aString)
	s := broker.Settlement{Outcome: dispositions[disposition]}
	if s.Outcome == broker.DeadLetter {
		s.Reason, _ = optional(o.args, "deadletter-reason", aString)
		s.Description, _ = optional(o.args, "deadletter-description", aString)
	}
	changes, _ := optional(o.args, "properties-to-modify", aMap)
	var err error
	if s.Properties, err = propertiesOf(changes); err != nil {
		return nil, err
	}
	if s.Outcome == 0 && o.args.err == nil {
		return nil, errArgument("The request's 'disposition-status', %.100q, is unknown.", disposition)
	}
	if o.queue.Config().RequiresSession {
		if _, err := o.session(); err != nil {
			return nil, err
		}
	}
	switch {
	case len(tokens) > broker.MaxTransactionSize:
		return nil, errArgument("The request has %d 'lock-tokens', and the limit is %d. Split it.", len(tokens), broker.MaxTransactionSize)
	case o.txn != nil || len(tokens) > 1:
		return nil, o.settleTogether(tokens, s)
	}
	reply, err := o.call(settleAll(tokens, s))
	if err != nil {
		return nil, err
	}
	return nil, cmp.Or(reply.Errs...)
}

// settleTogether settles all or none, since the reply has one status for them all.
func (o *operation) settleTogether(tokens []broker.LockToken, s broker.Settlement) error {
	parts := make([]command.PlacedSettlement, len(tokens))
	for i, settlement := range settleAll(tokens, s).Settlements {
		parts[i] = command.PlacedSettlement{Place: actors.PortOf(o.queue.Queue).Place(), Settlement: settlement}
	}
	if o.txn == nil {
		_, err := o.call(&command.Transact{Settlements: parts})
		return err
	}
	_, err := o.call(&command.Transact{Settlements: parts, DryRun: true})
	for i := 0; err == nil && i < len(parts); i++ {
		err = o.txn.settle(o.queue.root, parts[i], nil)
	}
	return err
}

func (o *operation) renewLock() (codec.Map, error) {
	reply, err := o.call(&command.RenewLock{Tokens: required(o.args, "lock-tokens", lockTokens)})
	if err != nil {
		return nil, err
	}
	lead := o.conn.lead()
	expirations := make([]time.Time, len(reply.LockedUntil))
	for i, until := range reply.LockedUntil {
		expirations[i] = lead.toWire(until)
	}
	return codec.Map{{Key: "expirations", Value: codec.ArrayOf(expirations...)}}, nil
}

func (o *operation) renewSessionLock() (codec.Map, error) {
	lock, err := o.session()
	if err != nil {
		return nil, err
	}
	reply, err := o.call(&command.RenewSessionLock{Token: lock.Token})
	if err != nil {
		return nil, err
	}
	return codec.Map{{Key: "expiration", Value: o.conn.lead().toWire(reply.LockedUntil[0])}}, nil
}

func (o *operation) getSessionState() (codec.Map, error) {
	lock, err := o.session()
	if err != nil {
		return nil, err
	}
	reply, err := o.fetch(&command.GetSessionState{Token: lock.Token}, 1)
	if err != nil {
		return nil, err
	}
	var state any // null, and not empty, if there is none
	if b := reply.State.Bytes(); len(b) > 0 {
		state = b
	}
	return codec.Map{{Key: "session-state", Value: state}}, nil
}

func (o *operation) setSessionState() (codec.Map, error) {
	lock, err := o.session()
	if err != nil {
		return nil, err
	}
	if _, given := o.args.values.Get("session-state"); !given {
		return nil, errArgument("The request needs 'session-state', as binary, or null to clear it.")
	}
	state, _ := optional(o.args, "session-state", aBinary)
	cmd := command.SetSessionState{Token: lock.Token, State: state}
	if o.txn == nil {
		_, err = o.call(&cmd)
		return nil, err
	}
	part := command.PlacedState{Place: actors.PortOf(o.queue.Queue).Place(), SetSessionState: cmd}
	if _, err := o.call(&command.Transact{States: []command.PlacedState{part}, DryRun: true}); err != nil {
		return nil, err
	}
	return nil, o.txn.setState(o.queue.root, part)
}

func (o *operation) listSessions() (codec.Map, error) {
	var query broker.SessionQuery
	query.Skip, query.Max = required(o.args, "skip", aCount), required(o.args, "top", aCount)
	// The SDKs ask for all sessions by naming the end of time.
	if since := required(o.args, "last-updated-time", aTime); since.Before(endOfTime) {
		query.StateSetAfter = o.cutOff(since)
	}
	reply, err := o.fetch(&command.ListSessions{Query: query}, 1)
	if err != nil {
		return nil, err
	}
	if len(reply.Sessions) == 0 {
		return nil, errNoContent
	}
	ids := make([]string, len(reply.Sessions))
	for i, id := range reply.Sessions {
		ids[i] = string(id)
	}
	return codec.Map{{Key: "skip", Value: int32(query.Skip + len(ids))}, {Key: "sessions-ids", Value: codec.ArrayOf(ids...)}}, nil
}

// cutOff translates a time for a query, in which the zero time would mean no cut-off.
func (o *operation) cutOff(t time.Time) time.Time {
	if t.Unix() < 0 {
		return time.Unix(0, 0)
	}
	return o.conn.lead().fromWire(t)
}

func (o *operation) deleteMessages() (codec.Map, error) {
	query := broker.DeleteQuery{Max: required(o.args, "message-count", aCount)}
	if query.Max < 1 && o.args.err == nil {
		return nil, errArgument("The request's 'message-count' is %d. It must be at least 1.", query.Max)
	}
	if before, given := optional(o.args, "enqueued-time-utc", aTime); given {
		query.EnqueuedBefore = o.cutOff(before)
	}
	if o.queue.Config().RequiresSession {
		lock, err := o.session()
		if err != nil {
			return nil, err
		}
		query.Session = lock.Token
	}
	reply, err := o.call(&command.DeleteMessages{Query: query})
	if err != nil {
		return nil, err
	}
	if reply.Count == 0 {
		return nil, errNoContent
	}
	return codec.Map{{Key: "message-count", Value: int32(reply.Count)}}, nil
}

// endOfTime is the last moment that .NET and Python can hold.
var endOfTime = time.Date(9999, 12, 31, 23, 59, 59, 999e6, time.UTC)
