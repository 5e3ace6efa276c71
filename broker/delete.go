package broker

import "time"

const maxDeleteCount = 500

// DeleteQuery says which waiting messages to delete.
type DeleteQuery struct {
	// Max is the most to delete: 500 if it is zero, and never more.
	Max int

	// EnqueuedBefore spares messages enqueued at that time or later. Zero spares none.
	EnqueuedBefore time.Time

	// Session is the token of an accepted session, to delete from it alone.
	Session LockToken
}

// DeleteMessages deletes, oldest first, messages that could be received right
// now, and returns how many. To purge a queue, call it until that is zero.
func (q *Queue) DeleteMessages(now time.Time, query DeleteQuery) (deleted int, err error) {
	q.Tick(now)
	holder, err := q.check(Receiver{Session: query.Session})
	switch {
	case err != nil:
		return 0, err
	case query.Max < 0:
		return 0, invalid("Max", "%d is negative: use zero for %d", query.Max, maxDeleteCount)
	case q.root.config.EnablePartitioning:
		return 0, notAllowed("a partitioned entity has no batch delete: receive with ReceiveAndDelete instead")
	case query.Max == 0 || query.Max > maxDeleteCount:
		query.Max = maxDeleteCount
	}
	for ; deleted < query.Max; deleted++ {
		seq, ok := q.next(holder)
		if !ok {
			break
		}
		m := q.mustGet(seq)
		if !query.EnqueuedBefore.IsZero() && m.enqueued >= instantOf(query.EnqueuedBefore) {
			break
		}
		q.discard(&m)
	}
	return deleted, nil
}
