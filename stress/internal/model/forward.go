package model

import (
	"cmp"
	"slices"
)

const (
	maxHops     = 4
	noSessionID = "Session id is null."
)

// transfer is a message between two entities.
type transfer struct {
	message
	from *node
	to   string
	via  bool // a transaction sent it
}

// takeLine removes and returns all that a receiver could be given.
func (q *Queue) takeLine() (line []message) {
	for m := q.next(Op{}); m != nil; m = q.next(Op{}) {
		line = append(line, *m)
		q.remove(m.Number)
	}
	return line
}

func (n *Namespace) forward(q *node) {
	if q.config.ForwardTo == "" || q.config.ReceiveDisabled {
		return
	}
	for _, m := range q.takeLine() {
		n.transfers = append(n.transfers, transfer{message: m, from: q, to: q.config.ForwardTo})
	}
}

func (n *Namespace) forwardDead(q *node) {
	for _, number := range q.died {
		m := q.where(func(m *message) bool { return m.Number == number })[0]
		n.transfers = append(n.transfers, transfer{message: *m, from: q, to: q.config.ForwardDeadTo})
		q.remove(number)
	}
	q.died = nil
}

var refusalReasons = map[Failure]string{Disabled: "MessagingEntityDisabled", Full: "QuotaExceeded", Invalid: "MessageRefused", TooLarge: "MessageRefused"}

// arrive sends the message anew, with the life that it had at its source. A dead
// letter gets the one that its sender asked for.
func (n *Namespace) arrive(t transfer) {
	sent := Message{Body: t.Body, ID: t.id, Key: t.key, SessionID: t.SessionID, TTL: t.ownTTL, Properties: t.Properties, Size: t.Size}
	if t.Expires != 0 && !t.dead {
		sent.TTL = t.Expires - t.Enqueued
	}
	if t.State == scheduled {
		sent.ScheduledAt = t.Enqueued
	}
	switch to := n.find(t.to); {
	case to == nil:
		t.refuse("MessagingEntityNotFound")
	case t.hops == maxHops:
		t.refuse("MaxTransferHopCountExceeded")
	default:
		if err := to.refuseSend([]Message{sent}, 0); err == Invalid && t.SessionID == "" {
			t.refuse(noSessionID)
		} else if err != "" {
			t.refuse(refusalReasons[err])
		} else if !to.sendOne(sent).Duplicate {
			m := &to.messages[len(to.messages)-1]
			m.hops, m.ownTTL, m.Origin, m.DiedIn = t.hops+1, t.ownTTL, cmp.Or(t.Origin, t.body), t.DiedIn
			if t.dead {
				m.DiedIn = t.from.path
			}
		}
	}
}

// refuse leaves the message with its source, as a dead letter that goes no further.
func (t transfer) refuse(reason string) {
	q := t.from.Queue
	if t.via {
		q = t.from.stranded
	}
	if !t.dead {
		t.die(reason, "")
	}
	q.messages = append(q.messages, t.message)
	slices.SortFunc(q.messages, func(a, b message) int { return cmp.Compare(a.Number, b.Number) })
}
