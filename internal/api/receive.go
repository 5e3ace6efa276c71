package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/triage"
	"github.com/peeklock/peeklock/internal/wire"
)

const maxWait = time.Hour

// receive always locks, so that a message whose answer is lost comes back.
func (c *call) receive() (wire.Page, error) {
	most := int(c.number("max", 1, 1, triage.MaxMessages))
	wait, err := wire.ParseDuration(cmp.Or(c.query.Get("wait"), "0s"))
	if err != nil || wait > maxWait {
		return wire.Page{}, wire.Invalid("wait: %.40q is out of range: use a duration such as 30s, up to 1h", c.query.Get("wait"))
	}
	q, err := c.queue()
	if err != nil {
		return wire.Page{}, err
	}
	c.allow(wait + transferTime)
	cmd := &command.Receive{Max: most, Wait: wait > 0, Who: c.r.RemoteAddr + ", over the JSON API"}
	if c.query.Has("session") {
		reply, err := c.plumbing.Take(c.ctx, q.Queue, "accept session", &command.AcceptSession{Session: broker.SessionID(c.query.Get("session")), Who: cmd.Who})
		if err != nil {
			return wire.Page{}, err
		}
		cmd.Receiver.Session = reply.Session.Token
	}
	deliveries, err := c.take(q, cmd, wait)
	if session := cmd.Receiver.Session; session != (broker.LockToken{}) {
		err = cmp.Or(err, c.keepSession(q, session, deliveries))
	}
	page, release := wire.Page{Now: c.now(), Messages: []wire.Stored{}}, &command.Settle{}
	for i := range deliveries {
		page.Messages = append(page.Messages, q.Received(&deliveries[i], cmd.Who))
		release.Settlements = append(release.Settlements, command.Settlement{Token: deliveries[i].LockToken, Settlement: broker.Settlement{Outcome: broker.Release}})
	}
	c.undo = func() { _, _ = c.end(q, release) } // if it fails, the locks expire
	if !c.Dev && c.grant.Expired(clockx.Real().Now()) {
		err = &wire.Refusal{Status: http.StatusUnauthorized, Why: "Authorization: the token expired during the wait, and nothing was taken: make a new one"}
	}
	if err = cmp.Or(err, c.ctx.Err()); err != nil {
		c.undo()
	}
	return page, err
}

// take returns nothing if no message came in time.
func (c *call) take(q triage.Queue, cmd *command.Receive, wait time.Duration) ([]broker.Delivery, error) {
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	if wait > 0 {
		defer clockx.Real().At(clockx.Real().Now().Add(wait), cancel).Stop()
	}
	reply, err := c.plumbing.Take(ctx, q.Queue, "receive", cmd)
	if errors.Is(err, broker.ErrNoMessage) || errors.Is(err, context.Canceled) || errors.Is(err, broker.ErrSessionLockLost) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return reply.Deliveries, nil
}

// loans are the sessions that receives have accepted. HTTP has no connection to
// hold one by, so each is closed when its last message is settled.
type loans struct {
	mu      sync.Mutex
	byToken map[broker.LockToken]*loan // of its messages
}

type loan struct {
	session broker.LockToken
	until   time.Time
	left    int
}

func (c *call) keepSession(q triage.Queue, session broker.LockToken, deliveries []broker.Delivery) error {
	if len(deliveries) == 0 {
		c.closeSession(q.Queue, session)
		return nil
	}
	// The wait has used up a part of the lock.
	reply, err := c.plumbing.Change(context.WithoutCancel(c.ctx), q.Queue, "renew session lock", &command.RenewSessionLock{Token: session})
	if err != nil {
		return err
	}
	l, now := &loan{session, reply.LockedUntil[0], len(deliveries)}, c.now()
	c.loans.mu.Lock()
	defer c.loans.mu.Unlock()
	maps.DeleteFunc(c.loans.byToken, func(_ broker.LockToken, old *loan) bool { return old.until.Before(now) })
	for i := range deliveries {
		c.loans.byToken[deliveries[i].LockToken], deliveries[i].LockedUntil = l, l.until
	}
	return nil
}

func (c *call) closeSession(q *actors.Queue, session broker.LockToken) {
	_, _ = c.plumbing.Change(context.WithoutCancel(c.ctx), q, "close session", &command.CloseSession{Token: session}) // or else it has expired
}

// repay returns the loan that a message was the last of, or nil.
func (ls *loans) repay(token broker.LockToken) *loan {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if l := ls.byToken[token]; l != nil {
		delete(ls.byToken, token)
		if l.left--; l.left == 0 {
			return l
		}
	}
	return nil
}

// end settles messages, and returns the errors of those that it could not.
func (c *call) end(q triage.Queue, cmd *command.Settle) (failed []error, err error) {
	settlements := cmd.Settlements
	reply, err := c.plumbing.Change(context.WithoutCancel(c.ctx), q.Queue, "settle", cmd)
	if err != nil {
		return nil, err
	}
	for i, s := range settlements {
		if err := reply.ErrOf(i); err != nil {
			failed = append(failed, fmt.Errorf("%v: %w", s.Token, err))
		} else if l := c.loans.repay(s.Token); l != nil {
			c.closeSession(q.Queue, l.session)
		}
	}
	return failed, nil
}

var outcomes = map[string]broker.Outcome{
	"complete": broker.Complete, "abandon": broker.Abandon, "release": broker.Release, "defer": broker.Defer, "dead-letter": broker.DeadLetter,
}

func (c *call) settle(in wire.Settling) (none, error) {
	q, err := c.queue()
	outcome, known := outcomes[in.Outcome]
	switch {
	case err != nil:
		return none{}, err
	case !known:
		return none{}, wire.Invalid("outcome: %.40q is unknown: use complete, abandon, release, defer or dead-letter", in.Outcome)
	case len(in.LockTokens) == 0 || len(in.LockTokens) > triage.MaxMessages:
		return none{}, wire.Invalid("lockTokens: there are %d: give 1 to %d", len(in.LockTokens), triage.MaxMessages)
	}
	cmd := &command.Settle{}
	for _, text := range in.LockTokens {
		token, err := wire.ParseUUID(text)
		if err != nil {
			return none{}, wire.Invalid("lockTokens: %.60q is no lock token: take it from the answer to a receive", text)
		}
		cmd.Settlements = append(cmd.Settlements, command.Settlement{
			Token: broker.LockToken(token), Settlement: broker.Settlement{Outcome: outcome, Reason: in.Reason, Description: in.Description},
		})
	}
	failed, err := c.end(q, cmd)
	if len(failed) > 0 {
		err = fmt.Errorf("%d of %d messages were not settled: %w", len(failed), len(in.LockTokens), failed[0])
	}
	return none{}, err
}
