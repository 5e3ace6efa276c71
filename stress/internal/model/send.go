package model

func (q *Queue) send(op Op) (r Result) {
	if op.DeadLetters {
		return Result{Err: NotAllowed}
	}
	for _, m := range op.Messages {
		if q.config.Sessions && m.SessionID == "" {
			return Result{Err: Invalid}
		}
		if m.Size > q.config.MaxMessageSize {
			return Result{Err: TooLarge}
		}
	}
	// All or none: try it on a copy.
	trial := q.Clone()
	for _, m := range op.Messages {
		r.Receipts = append(r.Receipts, trial.sendOne(m))
	}
	if !q.hasRoom(trial.stats().Size - q.stats().Size) {
		return Result{Err: Full}
	}
	*q = *trial
	return r
}

func (q *Queue) sendOne(sent Message) Receipt {
	if original, seen := q.accepted[sent.ID]; seen && q.now < original.at+q.config.Window {
		return Receipt{Number: original.number, Duplicate: true}
	}
	q.last++
	if sent.ID != "" {
		q.accepted[sent.ID] = sighting{q.now, q.last}
	}

	d := Delivery{
		Body: sent.Body, SessionID: sent.SessionID, Properties: sent.Properties, Size: sent.Size,
		Number: q.last, State: active, Enqueued: q.now,
	}
	if sent.ScheduledAt > q.now {
		d.State, d.Enqueued = scheduled, sent.ScheduledAt
	}
	ttl := sent.TTL
	if ttl == 0 || q.config.TTL != 0 && q.config.TTL < ttl {
		ttl = q.config.TTL
	}
	if ttl != 0 {
		d.Expires = d.Enqueued + ttl
	}
	q.messages = append(q.messages, message{Delivery: d})
	return Receipt{Number: d.Number}
}

func (q *Queue) cancel(op Op) Result {
	if _, ok := q.lookUp(op, scheduled); !ok {
		return Result{Err: NotFound}
	}
	q.remove(op.Numbers...)
	return Result{}
}
