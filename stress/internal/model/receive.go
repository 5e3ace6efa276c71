package model

import (
	"fmt"
	"maps"
	"time"
)

// refuseReceiver returns why op's caller may take nothing, if there is a reason.
func (q *Queue) refuseReceiver(op Op) Failure {
	switch {
	case q.config.ForwardTo != "" && !op.DeadLetters:
		return NotAllowed
	case q.config.ReceiveDisabled:
		return Disabled
	case q.lostSession(op):
		return SessionLockLost
	}
	return ""
}

func (q *Queue) receive(op Op) (r Result) {
	if r.Err = q.refuseReceiver(op); r.Err != "" {
		return r
	}
	for range max(op.Max, 1) {
		if m := q.next(op); m != nil {
			r.Deliveries = append(r.Deliveries, q.handOut(m, op))
			if op.Delete {
				q.remove(m.Number)
			}
		}
	}
	if r.Deliveries == nil {
		r.Err = NoMessage
	}
	return r
}

// next returns the first message that op's caller may have, or nil.
func (q *Queue) next(op Op) *message {
	sessions := q.config.Sessions && !op.DeadLetters
	taken, heldBack := q.takenSessions(), map[string]bool{}
	for _, m := range q.where(func(m *message) bool { return !m.dead && m.delayedUntil != 0 }) {
		heldBack[m.SessionID] = true
	}
	for i := range q.messages {
		switch m := &q.messages[i]; {
		case m.dead != op.DeadLetters || !m.inLine() || m.delayedUntil != 0:
		case sessions && heldBack[m.SessionID]:
		case sessions && op.Session != "" && m.SessionID != op.SessionID:
		case sessions && op.Session == "" && taken[m.SessionID]:
		default:
			return m
		}
	}
	return nil
}

func (m *message) inLine() bool { return m.State == active && m.Lock == "" }

func (q *Queue) deleteBatch(op Op) (r Result) {
	if r.Err = q.refuseReceiver(op); r.Err != "" {
		return r
	}
	if q.config.Partitioned {
		return Result{Err: NotAllowed}
	}
	for ; r.Deleted < op.Max; r.Deleted++ {
		m := q.next(op)
		if m == nil || op.Before != 0 && m.Enqueued >= op.Before {
			break
		}
		q.remove(m.Number)
	}
	return r
}

func (q *Queue) receiveDeferred(op Op) (r Result) {
	if r.Err = q.refuseReceiver(op); r.Err != "" {
		return r
	}
	found, ok := q.lookUp(op, deferred)
	if !ok {
		return Result{Err: NotFound}
	}
	for _, m := range found {
		if op.Session != "" && m.SessionID != op.SessionID {
			return Result{Err: NotFound}
		}
		if op.Session == "" && !m.dead && q.takenSessions()[m.SessionID] {
			return Result{Err: SessionTaken}
		}
	}
	for _, m := range found {
		r.Deliveries = append(r.Deliveries, q.handOut(m, op))
	}
	if op.Delete {
		q.remove(op.Numbers...)
	}
	return r
}

func (q *Queue) handOut(m *message, op Op) Delivery {
	if !m.dead {
		m.Deliveries++
	}
	if !op.Delete {
		m.Lock, m.Until, m.session = q.newToken(op.Session != ""), q.now+q.config.Lock, op.Session
		if op.Session != "" {
			m.Until = q.holders[op.SessionID].until
		}
	}
	return m.Delivery
}

func (q *Queue) locked(op Op) (*message, Failure) {
	if found := q.where(func(m *message) bool { return m.Lock == op.Lock && m.dead == op.DeadLetters }); found != nil {
		return found[0], ""
	}
	if underSession := q.issued[op.Lock]; underSession && !op.DeadLetters {
		return nil, SessionLockLost
	}
	return nil, LockLost
}

func (q *Queue) settle(op Op) Failure {
	m, err := q.locked(op)
	switch {
	case err != "":
		return err
	case op.Kind == DeadLetter && m.dead, op.Duration > 0 && m.State == deferred:
		return NotAllowed
	}
	m.setProperties(op.Properties)
	switch op.Kind {
	case Complete:
		q.remove(m.Number)
	case Release:
		m.release()
	case Defer:
		m.unlock()
		m.State = deferred
	case DeadLetter:
		q.deadLetter(m, op.Reason, "")
	case Abandon:
		if op.Duration > 0 {
			m.delayedUntil = q.now + op.Duration
		}
		q.fail(m, q.now)
	}
	return ""
}

// fail ends a delivery that went badly. A message past its expiry is left to expire.
func (q *Queue) fail(m *message, at time.Duration) {
	m.unlock()
	expired := m.Expires != 0 && at >= m.Expires
	if !m.dead && !expired && m.Deliveries >= q.config.MaxDeliveries {
		q.deadLetter(m, "MaxDeliveryCountExceeded", fmt.Sprintf("Message could not be consumed after %d delivery attempts.", m.Deliveries))
	}
}

func (m *message) unlock() { m.Lock, m.Until, m.session = "", 0, "" }

// release undoes a delivery.
func (m *message) release() {
	m.unlock()
	if !m.dead {
		m.Deliveries--
	}
}

func (q *Queue) deadLetter(m *message, reason, description string) {
	m.die(reason, description)
	if q.config.ForwardDeadTo != "" {
		q.died = append(q.died, m.Number)
	}
}

func (m *message) die(reason, description string) {
	m.unlock()
	m.dead, m.State, m.delayedUntil = true, active, 0
	if reason != "" {
		m.setProperties(map[string]string{ReasonProperty: reason})
	}
	if description != "" {
		m.setProperties(map[string]string{DescriptionProperty: description})
	}
}

func (m *message) setProperties(changes map[string]string) {
	if len(changes) > 0 {
		merged := map[string]string{}
		maps.Copy(merged, m.Properties)
		maps.Copy(merged, changes)
		m.Properties = merged
	}
}

func (q *Queue) renew(op Op) Result {
	until, ok := q.renewal(op)
	if !ok {
		return Result{Err: Invalid}
	}
	m, err := q.locked(op)
	if err != "" {
		return Result{Err: err}
	}
	if m.session != "" {
		return Result{Err: NotAllowed}
	}
	m.Until = until
	return Result{Until: until}
}

func (q *Queue) renewal(op Op) (until time.Duration, ok bool) {
	if op.Duration == 0 {
		return q.now + q.config.Lock, true
	}
	return q.now + op.Duration, op.Duration > 0 && op.Duration <= 5*time.Minute
}
