package actors

import (
	"fmt"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/journal"
)

func (m queues) run(a *queueActor, now time.Time, r *request) {
	s := m.state
	q, err := s.host.Queue(r.place)
	if s.host.Idle() {
		err = errIdle
	}
	if _, credit := r.cmd.(*command.Credit); err != nil && !credit {
		s.answer(r, &command.Reply{Err: err})
		return
	}
	if cmd, ok := r.cmd.(*command.Settle); ok {
		if l := s.lineAt(r.place); l != nil && l.runs != nil {
			l.runs.noteSettled(cmd.Settlements)
		}
	}
	switch cmd := r.cmd.(type) {
	case *command.Receive:
		a.join(now, &receiver{request: r, queue: q, who: cmd.Receiver, name: cmd.Who, maxMessages: uint64(cmd.Max), maxBytes: maxStepBytes}, cmd.Wait)
	case *command.AcceptNextSession:
		a.join(now, &receiver{request: r, queue: q, name: cmd.Who, wantsSession: true, maxMessages: 1, maxBytes: 1}, cmd.Wait)
	case *command.Attach:
		a.join(now, &receiver{request: r, queue: q, who: cmd.Receiver, name: cmd.Who}, true)
	case *command.Credit:
		if stream := a.unanswered.named[cmd.Stream]; stream != nil && stream.stream() && stream.receiver != nil {
			s.grant(stream.receiver, cmd)
		}
		s.answer(r, succeeded)
	default:
		reply, err := apply(now, s.host, q, cmd)
		if err != nil {
			reply = &command.Reply{Err: err}
		}
		s.host.Report(s) // first, so that whoever is told of a new subscription can look it up
		if r.unawaited {
			a.finish(r, reply)
		} else {
			s.answer(r, reply)
		}
	}
}

// apply carries out a command that needs nothing but the entity.
func apply(now time.Time, host broker.Host, q *broker.Queue, cmd command.Command) (reply *command.Reply, err error) {
	switch cmd := cmd.(type) {
	case *command.SendEach:
		rest := cmd.Envelopes
		return each(len(cmd.Counts), func(i int) (err error) {
			_, err = host.Send(now, q, cmd.To, rest[:cmd.Counts[i]])
			rest = rest[cmd.Counts[i]:]
			return err
		}), nil
	case *command.Settle:
		return each(len(cmd.Settlements), func(i int) error {
			return q.Settle(now, cmd.Settlements[i].Token, cmd.Settlements[i].Settlement)
		}), nil
	}
	reply = &command.Reply{}
	switch cmd := cmd.(type) {
	case *command.Send:
		reply.Receipts, err = host.Send(now, q, cmd.To, cmd.Envelopes)
	case *command.CancelScheduled:
		err = q.CancelScheduled(now, cmd.Numbers...)
	case *command.ReceiveDeferred:
		host.ServeAs(cmd.Who)
		reply.Deliveries, err = q.ReceiveDeferred(now, cmd.Receiver, cmd.Numbers...)
	case *command.PutBack:
		host.PutBack(q, cmd.Deliveries)
	case *command.Peek:
		if cmd.Session != nil {
			reply.Deliveries, err = q.PeekSession(now, *cmd.Session, cmd.From, cmd.Limit)
		} else {
			reply.Deliveries, err = q.Peek(now, cmd.From, cmd.Limit)
		}
	case *command.RenewLock:
		reply.LockedUntil = make([]time.Time, len(cmd.Tokens))
		for i := 0; i < len(cmd.Tokens) && err == nil; i++ {
			reply.LockedUntil[i], err = q.RenewLock(now, cmd.Tokens[i], cmd.Duration)
		}
	case *command.AcceptSession:
		host.ServeAs(cmd.Who)
		reply.Session = new(broker.SessionLock)
		*reply.Session, err = q.AcceptSession(now, cmd.Session)
	case *command.RenewSessionLock:
		reply.LockedUntil = make([]time.Time, 1)
		reply.LockedUntil[0], err = q.RenewSessionLock(now, cmd.Token, cmd.Duration)
	case *command.GetSessionState:
		reply.State, err = host.SessionState(now, q, cmd.Token)
	case *command.SetSessionState:
		err = q.SetSessionState(now, cmd.Token, cmd.State)
	case *command.CloseSession:
		if cmd.Vanished {
			err = q.AbandonSession(now, cmd.Token)
		} else {
			err = q.CloseSession(now, cmd.Token)
		}
	case *command.Stats:
		reply.Stats = new(q.Stats(now))
	case *command.Survey:
		reply.Stats, reply.Usage = new(q.Stats(now)), new(host.Usage(q))
	case *command.DeleteMessages:
		reply.Count, err = q.DeleteMessages(now, cmd.Query)
	case *command.ListSessions:
		reply.Sessions, err = q.ListSessions(now, cmd.Query)
	case *command.Transact:
		reply.Receipts, err = transact(host, cmd)
	case *command.Reserve:
		reply.Receipts, err = host.Reserve(cmd.Count)
	case *command.Arrive:
		reply.Verdict = new(host.Arrive(now, cmd.Source, cmd.Arrivals))
	case command.Operation:
		err = operate(host, q, cmd, reply)
	default:
		reply.Rules, err = administer(host, q, cmd)
	}
	return reply, err
}

func administer(host broker.Host, q *broker.Queue, cmd command.Command) ([]broker.Rule, error) {
	switch cmd := cmd.(type) {
	case *command.Update:
		return nil, host.Update(q, journal.Subscription{Settings: cmd.Settings, IgnoreFilterErrors: cmd.IgnoreFilterErrors}, cmd.Profile)
	case *command.CreateSubscription:
		return nil, host.CreateSubscription(cmd.Subscription, cmd.Rules)
	case *command.DeleteSubscription:
		return nil, host.DeleteSubscription(q)
	case *command.ChangeRules:
		return nil, host.ChangeRules(q, cmd.Remove, cmd.Add)
	case *command.ListRules:
		return host.Rules(q, cmd.Skip, cmd.Limit)
	}
	return nil, fmt.Errorf("%w: an entity does not take the command %T", broker.ErrNotAllowed, cmd)
}

func transact(host broker.Host, cmd *command.Transact) ([]broker.Receipt, error) {
	tx := host.Begin()
	if cmd.Edit != nil {
		if err := tx.Edit(cmd.Edit); err != nil {
			return nil, err
		}
	}
	for _, c := range cmd.Clears {
		q, err := host.Queue(c.Place)
		if err == nil {
			err = tx.Clear(q, c.Session, c.ScheduledOnly)
		}
		if err != nil {
			return nil, err
		}
	}
	for _, s := range cmd.Settlements {
		q, err := host.Queue(s.Place)
		if err == nil {
			err = tx.Settle(q, s.Token, s.Settlement.Settlement)
		}
		if err != nil {
			return nil, err
		}
	}
	for _, s := range cmd.States {
		q, err := host.Queue(s.Place)
		if err == nil {
			err = tx.SetSessionState(q, s.Token, s.State)
		}
		if err != nil {
			return nil, err
		}
	}
	tx.CancelScheduled(cmd.Cancels)
	for _, send := range cmd.Sends {
		tx.Send(send.To, send.Envelopes)
	}
	if cmd.DryRun {
		return nil, tx.Check()
	}
	return tx.Commit()
}

// succeeded is the one reply of all commands that have nothing more to say.
var succeeded = &command.Reply{}

// each does n things that succeed or fail alone.
func each(n int, do func(i int) error) *command.Reply {
	reply := succeeded
	for i := range n {
		if err := do(i); err != nil {
			if reply == succeeded {
				reply = &command.Reply{Errs: make([]error, n)}
			}
			reply.Errs[i] = err
		}
	}
	return reply
}

// cancel withdraws a request. It jumps the inbox and does not wait for the
// store, since "you took nothing" depends on no commit.
func (a *queueActor) cancel(id command.ID) {
	r, s := a.unanswered.find(id), a.state
	switch {
	case r == nil:
	case r.stage == queued:
		a.finish(r, &command.Reply{Err: command.ErrCanceled})
	case r.stage == passed:
		r.sent.Cancel()
	case s != nil: // or else recovery is about to answer it
		s.machine.withdraw(a, r)
	}
}

// giveBack undoes the locks in a reply that nobody has seen yet. It reports
// false if the reply must reach its caller instead.
func (s *state) giveBack(r *request) bool {
	q, err := s.host.Queue(r.place)
	return err == nil && s.host.TakeBack(q, r.held.Session, r.held.Deliveries)
}
