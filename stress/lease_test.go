package stress

import (
	"fmt"
	"time"

	"github.com/peeklock/peeklock/stress/internal/model"
)

// lease is one caller's time alone with a message or a session, pieced together
// from a history. It relies on each token being used by one goroutine.
type lease struct {
	model.Delivery // of a session, only its id, token and expiry

	grant     *event
	grantedBy time.Duration // the clock read no more than this at the grant
	lastUse   *event        // the last call that shows it alive
	end       *event        // the first call that may have ended it
	session   *lease        // what it was taken under, if anything
}

// mayPrecede reports whether l could have been over when o was granted. It
// gives the queue the benefit of every doubt, so an objection is a proof.
func (l *lease) mayPrecede(o *lease) bool {
	switch {
	case o.grant.before(l.lastUse):
		return false
	case l.end != nil && !o.grant.before(l.end):
		return true
	case l.session != nil:
		return l.session.mayPrecede(o)
	}
	return l.Until <= o.grantedBy
}

func (l *lease) String() string {
	return fmt.Sprintf("%s from %s at moments %d-%d", show(l.Delivery), show(l.grant.op), l.grant.called, l.grant.returned)
}

// leases is every lease of a history.
type leases struct {
	byMessage map[string][]*lease
	bySession map[string][]*lease // accepted or borrowed
	inLine    map[string][]*lease // by session: the deliveries that must come in order
}

func leasesOf(history []*event, config model.Config) leases {
	all := leases{map[string][]*lease{}, map[string][]*lease{}, map[string][]*lease{}}
	byToken := map[model.Token]*lease{}
	grant := func(e *event, d model.Delivery) *lease {
		l := &lease{Delivery: d, grant: e, grantedBy: e.clock, lastUse: e, session: byToken[e.op.Session]}
		if d.Lock == "" {
			l.end = e // received and deleted
			return l
		}
		if l.session == nil {
			l.grantedBy = d.Until - config.Lock
		}
		byToken[d.Lock] = l
		return l
	}
	for _, e := range history {
		byToken[e.op.Lock].use(e, settles(e.op), e.op.Kind == model.Renew)
		byToken[e.op.Session].use(e, e.op.Kind == model.CloseSession, e.op.Kind == model.RenewSession)
		if r := e.result; r.Session != "" {
			l := grant(e, model.Delivery{SessionID: r.SessionID, Lock: r.Session, Until: r.Until})
			all.bySession[l.SessionID] = append(all.bySession[l.SessionID], l)
		}
		for _, d := range e.delivered() {
			l := grant(e, d)
			all.byMessage[d.Body.Text] = append(all.byMessage[d.Body.Text], l)
			if !config.Sessions || e.op.DeadLetters {
				continue
			}
			if e.op.Session == "" {
				all.bySession[d.SessionID] = append(all.bySession[d.SessionID], l)
			}
			if e.op.Kind == model.Receive {
				all.inLine[d.SessionID] = append(all.inLine[d.SessionID], l)
			}
		}
	}
	return all
}

// use notes a call that was made with the lease's token. A nil lease ignores it.
func (l *lease) use(e *event, ends, renews bool) {
	if l == nil {
		return
	}
	if e.succeeded() {
		l.lastUse = e
	}
	if e.succeeded() && renews {
		l.Until = e.result.Until
	}
	if e.mayHaveActed() && ends && l.end == nil {
		l.end = e
	}
}

// findOverlap returns an error for two leases on one thing of which neither can have come first.
func findOverlap(byName map[string][]*lease) error {
	for name, all := range byName {
		for i, a := range all {
			for _, b := range all[:i] {
				if !a.mayPrecede(b) && !b.mayPrecede(a) {
					return fmt.Errorf("%s was held as\n%v\nand as\n%v", name, b, a)
				}
			}
		}
	}
	return nil
}
