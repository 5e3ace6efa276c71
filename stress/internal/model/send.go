package model

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

func (q *Queue) send(op Op) (r Result) {
	if op.DeadLetters {
		return Result{Err: NotAllowed}
	}
	if r.Err = q.refuseSend(op.Messages, 0); r.Err != "" {
		return r
	}
	for _, m := range op.Messages {
		r.Receipts = append(r.Receipts, q.sendOne(m))
	}
	return r
}

// refuseSend returns why the queue will not take all the messages and so many more bytes (or fewer), if there is a reason.
func (q *Queue) refuseSend(messages []Message, more int) Failure {
	if q.config.SendDisabled {
		return Disabled
	}
	if err := q.refuseMessages(messages); err != "" {
		return err
	}
	// Duplicates take no room, so try it on an empty queue with the same history.
	trial := &Queue{config: q.config, now: q.now, accepted: maps.Clone(q.accepted)}
	for _, m := range messages {
		trial.sendOne(m)
	}
	if !q.hasRoom(trial.stats().Size + more) {
		return Full
	}
	return ""
}

func (q *Queue) refuseMessages(messages []Message) Failure {
	for _, m := range messages {
		if q.config.Sessions && m.SessionID == "" {
			return Invalid
		}
		if q.config.Partitioned && m.SessionID != "" && m.Key != "" && m.Key != m.SessionID {
			return Invalid
		}
		if m.Size > q.config.MaxMessageSize {
			return TooLarge
		}
	}
	if q.config.Window != 0 && q.spansPartitions(messages) {
		return NotAllowed
	}
	return ""
}

func (q *Queue) partition(m Message) string {
	switch {
	case !q.config.Partitioned:
		return ""
	case q.config.Window != 0:
		return cmp.Or(m.SessionID, m.Key, m.ID)
	}
	return cmp.Or(m.SessionID, m.Key)
}

func (q *Queue) spansPartitions(messages []Message) bool {
	return slices.ContainsFunc(messages, func(m Message) bool { return q.partition(m) != q.partition(messages[0]) })
}

func (q *Queue) sendOne(sent Message) Receipt {
	id := q.partition(sent) + "/" + sent.ID // each partition has a history of its own
	if original, seen := q.accepted[id]; seen && q.now < original.at+q.config.Window {
		return Receipt{Number: original.number, Duplicate: true}
	}
	m := q.newMessage(sent)
	m.limitLife(q.config.TTL)
	if sent.ID != "" {
		q.accepted[id] = sighting{q.now, m.Number}
	}
	q.messages = append(q.messages, m)
	return Receipt{Number: m.Number}
}

func (q *Queue) newMessage(sent Message) message {
	q.last++
	m := message{id: sent.ID, key: sent.Key, ownTTL: sent.TTL, body: q.last, Delivery: Delivery{
		Body: sent.Body, SessionID: sent.SessionID, Properties: sent.Properties, Size: sent.Size,
		Number: q.last, State: active, Enqueued: q.now,
	}}
	if sent.ScheduledAt > q.now {
		m.State, m.Enqueued = scheduled, sent.ScheduledAt
	}
	m.limitLife(sent.TTL)
	return m
}

func (m *message) limitLife(ttl time.Duration) {
	if ttl != 0 && (m.Expires == 0 || m.Enqueued+ttl < m.Expires) {
		m.Expires = m.Enqueued + ttl
	}
}

func (q *Queue) cancel(op Op) Result {
	if _, ok := q.lookUp(op, scheduled); !ok {
		return Result{Err: NotFound}
	}
	q.remove(op.Numbers...)
	return Result{}
}
