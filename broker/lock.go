package broker

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/peeklock/peeklock/internal/insight"
	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/minheap"
)

// A lock belongs to the queue, not to a connection: whoever has the token may
// settle. The token changes on every delivery, so a receiver that outlived its
// lock cannot complete a message that someone else now holds. Locks are never
// stored; after a restart the old tokens are unknown and the messages are ready.

// lock is one delivery under way.
type lock struct {
	minheap.Slot // in the queue's expiries, or in its holder's locks
	token        LockToken
	seq          SequenceNumber
	until        instant      // zero under a holder, whose time counts
	holder       *sessionLock // nil unless received under a session lock
	changes      journal.Blob // the changed properties that went out with it

	who   string
	since instant
	noted bool // the message's timeline has it
}

func (l *lock) Less(o *lock) bool { return l.until < o.until || l.until == o.until && l.seq < o.seq }

func (l *lock) expiry() instant {
	if l.holder != nil {
		return l.holder.until
	}
	return l.until
}

// underSession is a bit in a token's last byte. It lets the queue say which
// kind of lock was lost long after it has forgotten the token.
const underSession = 1

// newToken draws from the runtime's ChaCha8, which the system seeds, since a token must
// differ from those of every other queue and every earlier run. No decision depends on it.
func newToken(session bool) (t LockToken) {
	binary.BigEndian.PutUint64(t[:], rand.Uint64())
	binary.BigEndian.PutUint64(t[8:], rand.Uint64()&^underSession)
	t[6], t[8] = t[6]&0x0f|0x40, t[8]&0x3f|0x80 // a version 4 uuid, and so never zero
	if session {
		t[15] |= underSession
	}
	return t
}

func (q *Queue) lock(m *message, holder *sessionLock) *lock {
	l := &lock{token: newToken(holder != nil), seq: m.seq, holder: holder, who: q.caller, since: q.now}
	if q.locks == nil {
		q.locks = map[LockToken]*lock{}
	}
	q.locks[l.token] = l
	if holder != nil {
		holder.locks.Push(l)
	} else {
		l.until = q.now.add(q.config.LockDuration)
		q.expiries.Push(l)
		q.wakeBy(l.until)
		if s := q.sessionOf(m); s != nil {
			s.borrowed++
		}
	}
	q.move(m, m.standing|locked)
	return l
}

// unlock ends a lock. The caller must then move its message somewhere.
func (q *Queue) unlock(l *lock) message {
	m := q.mustGet(l.seq)
	delete(q.locks, l.token)
	q.use()
	if l.holder != nil {
		l.holder.locks.Remove(l)
	} else {
		q.expiries.Remove(l)
		if s := q.sessionOf(&m); s != nil {
			s.borrowed--
		}
	}
	return m
}

var errLockLost = fmt.Errorf("%w: it expired, or the message was already settled", ErrMessageLockLost)

func (q *Queue) findLock(token LockToken) (*lock, error) {
	if l, ok := q.locks[token]; ok {
		return l, nil
	}
	if q.sessions != nil && token[15]&underSession != 0 {
		return nil, errSessionLockLost
	}
	return nil, errLockLost
}

// RenewLock makes a lock last until d from now, and returns that time. Zero
// means the queue's LockDuration; at most five minutes.
func (q *Queue) RenewLock(now time.Time, token LockToken, d time.Duration) (time.Time, error) {
	q.Tick(now)
	until, err := q.renewal(d)
	if err != nil {
		return time.Time{}, err
	}
	l, err := q.findLock(token)
	if err != nil {
		return time.Time{}, err
	}
	if l.holder != nil {
		return time.Time{}, notAllowed("a message of an accepted session has no lock of its own: renew the session's")
	}
	l.until = until
	q.wakeBy(until)
	q.expiries.Push(l)
	q.noteLock(l, q.now, insight.WasRenewed)
	return until.time(), nil
}

func (f *family) renewal(d time.Duration) (instant, error) {
	if d < 0 || d > maxLockDuration {
		return 0, invalid("duration", "%v is out of range: use at most 5 minutes, or zero for the queue's LockDuration", d)
	}
	if d == 0 {
		d = f.config.LockDuration
	}
	return f.now.add(d), nil
}
