package model

import "slices"

// takenSessions returns those that are accepted, or borrowed by a plain receiver.
func (q *Queue) takenSessions() map[string]bool {
	taken := map[string]bool{}
	for id := range q.holders {
		taken[id] = true
	}
	for _, m := range q.where(func(m *message) bool { return q.config.Sessions && !m.dead && m.Lock != "" }) {
		taken[m.SessionID] = true
	}
	return taken
}

// lostSession reports whether op claims a session that it does not have.
func (q *Queue) lostSession(op Op) bool {
	return op.Session != "" && q.holders[op.SessionID].token != op.Session
}

func (q *Queue) accept(op Op) Result {
	if !q.config.Sessions || op.DeadLetters {
		return Result{Err: NotAllowed}
	}
	if err := q.refuseReceiver(op); err != "" {
		return Result{Err: err}
	}
	id := op.SessionID
	if op.Kind == AcceptNext {
		m := q.next(Op{})
		if m == nil {
			return Result{Err: NoSession}
		}
		id = m.SessionID
	}
	if q.takenSessions()[id] {
		return Result{Err: SessionTaken}
	}
	h := holder{q.newToken(true), q.now + q.config.Lock}
	q.holders[id] = h
	return Result{Session: h.token, SessionID: id, Until: h.until}
}

func (q *Queue) listSessions() (r Result) {
	if !q.config.Sessions {
		return Result{Err: NotAllowed}
	}
	if r.Err = q.refuseReceiver(Op{}); r.Err != "" {
		return r
	}
	for _, m := range q.where(func(m *message) bool { return !m.dead && (m.inLine() || m.Lock != "") }) {
		r.SessionIDs = append(r.SessionIDs, m.SessionID)
	}
	for id, state := range q.states {
		if state.Len() > 0 {
			r.SessionIDs = append(r.SessionIDs, id)
		}
	}
	slices.Sort(r.SessionIDs)
	return Result{SessionIDs: slices.Compact(r.SessionIDs)}
}

func (q *Queue) useSession(op Op) (r Result) {
	until, ok := q.renewal(op)
	if !ok {
		return Result{Err: Invalid}
	}
	if q.lostSession(op) {
		return Result{Err: SessionLockLost}
	}
	switch id := op.SessionID; op.Kind {
	case RenewSession:
		q.holders[id], r.Until = holder{op.Session, until}, until
	case CloseSession:
		q.endSession(id, (*message).release)
	case AbandonSession:
		q.endSession(id, func(m *message) { q.fail(m, q.now) })
	case GetState:
		r.State = q.states[id]
	case SetState:
		if op.State.Len() > q.config.MaxMessageSize {
			return Result{Err: TooLarge}
		}
		if !q.hasRoom(op.State.Len() - q.states[id].Len()) {
			return Result{Err: Full}
		}
		q.states[id] = op.State
	}
	return r
}

func (q *Queue) endSession(id string, giveBack func(*message)) {
	token := q.holders[id].token
	for _, m := range q.where(func(m *message) bool { return m.session == token }) {
		giveBack(m)
	}
	delete(q.holders, id)
}
