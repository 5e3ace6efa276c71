package stress

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/peeklock/peeklock/stress/internal/model"
)

// Every time in these tests is a few whole seconds, so deadlines often fall
// together and operations often land exactly on one.
func (d dice) seconds(most int) time.Duration { return time.Duration(1+d.IntN(most)) * time.Second }

// maybeSeconds is zero, except one time in n.
func (d dice) maybeSeconds(n, most int) time.Duration {
	if d.oneIn(n) {
		return d.seconds(most)
	}
	return 0
}

const (
	roomy = 1 << 30
	tight = 1 << 20
)

func randomConfig(d dice) model.Config {
	return model.Config{
		Lock: d.seconds(6), MaxDeliveries: pick(d, 1, 2, 2, 3, 10), Sessions: d.oneIn(2),
		Window: d.maybeSeconds(2, 10), TTL: d.maybeSeconds(4, 20), KeepExpired: !d.oneIn(3),
		MaxSize: roomy, MaxMessageSize: 256 << 10,
	}
}

// script makes up operations. It remembers the tokens and numbers that it has
// been told, so that most operations mean something and some come too late.
// Goroutines may share it, and then race for the same locks.
type script struct {
	config model.Config
	batch  int          // the most messages in one send or receive
	kinds  []model.Kind // each as often as it should be picked

	mu              sync.Mutex
	sent            int
	locks, sessions recall[model.Op] // each an op with only its addressing filled in
	deferred        recall[model.Op]
	scheduled       recall[int64]
	numbers         map[model.Token]int64
}

// recall holds what is probably still good, and what is known not to be.
type recall[T any] struct{ fresh, stale []T }

func (r *recall[T]) pick(d dice) (choice T, ok bool) {
	switch {
	case len(r.stale) > 0 && d.oneIn(10):
		return pick(d, r.stale...), true
	case len(r.fresh) == 0:
		return choice, false
	case d.oneIn(4):
		return pick(d, r.fresh...), true
	}
	return pick(d, r.fresh[max(len(r.fresh)-2, 0):]...), true
}

func (r *recall[T]) retire(match func(T) bool) {
	if i := slices.IndexFunc(r.fresh, match); i >= 0 {
		r.stale = append(r.stale, r.fresh[i])
		r.fresh = slices.Delete(r.fresh, i, i+1)
	}
}

// newScript takes the operations that only some subjects offer as extra.
func newScript(config model.Config, batch int, extra ...model.Kind) *script {
	s := &script{config: config, batch: batch, kinds: extra, numbers: map[model.Token]int64{}}
	add := func(weight int, kinds ...model.Kind) { s.kinds = append(s.kinds, slices.Repeat(kinds, weight)...) }
	add(8, model.Receive)
	add(5, model.Send, model.Abandon, model.Advance)
	add(3, model.Defer, model.ReceiveDeferred)
	add(2, model.Complete, model.Renew, model.Peek)
	add(1, model.DeadLetter, model.Release, model.Cancel, model.Count, model.Accept)
	if config.Sessions {
		add(2, model.AcceptNext, model.SetState)
		add(1, model.Accept, model.RenewSession, model.CloseSession, model.GetState)
	}
	return s
}

func (s *script) next(d dice, now time.Duration) model.Op {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		kind := pick(d, s.kinds...)
		if op, ok := s.address(d, kind); ok {
			op.Kind = kind
			s.addArguments(d, &op, now)
			return op
		}
	}
}

// address picks what an operation acts on, or reports that there is nothing yet.
func (s *script) address(d dice, kind model.Kind) (op model.Op, ok bool) {
	switch kind {
	case model.Complete, model.Abandon, model.Defer, model.DeadLetter, model.Release, model.Renew:
		op, ok = s.locks.pick(d)
		op.DeadLetters = op.DeadLetters != d.oneIn(30)
		return op, ok
	case model.RenewSession, model.CloseSession, model.AbandonSession, model.GetState, model.SetState:
		return s.sessions.pick(d)
	case model.Receive, model.Peek:
		if session, ok := s.sessions.pick(d); ok && !d.oneIn(3) {
			return session, true
		}
		return model.Op{DeadLetters: d.oneIn(5)}, true
	case model.ReceiveDeferred:
		op, ok = s.deferred.pick(d)
		if other, ok := s.deferred.pick(d); ok && d.oneIn(3) {
			op.Numbers = slices.Concat(op.Numbers, other.Numbers)
		}
		if session, ok := s.sessions.pick(d); ok && !op.DeadLetters && d.oneIn(2) {
			op.Session, op.SessionID = session.Session, session.SessionID
		}
		return op, ok
	case model.Cancel:
		for range pick(d, 1, 1, 2) {
			if number, ok := s.scheduled.pick(d); ok {
				op.Numbers = append(op.Numbers, number)
			}
		}
		return op, op.Numbers != nil
	}
	return model.Op{DeadLetters: d.oneIn(30)}, true
}

func (s *script) addArguments(d dice, op *model.Op, now time.Duration) {
	switch op.Kind {
	case model.Send:
		op.Messages = s.messages(d, now)
	case model.Receive, model.ReceiveDeferred:
		op.Max, op.Delete = pick(d, 1, 1+d.IntN(s.batch)), d.oneIn(8)
	case model.Abandon:
		op.Duration, op.Properties = d.maybeSeconds(3, 5), randomProperties(d)
	case model.Defer:
		op.Properties = randomProperties(d)
	case model.DeadLetter:
		op.Reason, op.Properties = pick(d, "", "poison"), randomProperties(d)
	case model.Renew, model.RenewSession:
		op.Duration = pick(d, 0, 0, d.seconds(8), d.seconds(8), 5*time.Minute+time.Second)
	case model.Peek:
		op.From, op.Max = int64(pick(d, 0, d.IntN(s.sent+2))), pick(d, 0, 1, 3, 3, 300)
	case model.Accept:
		op.SessionID = pick(d, "a", "b", "c", "unused")
	case model.SetState:
		op.State = pick(d, model.Blob{}, s.blob(d, fmt.Sprint("state ", d.IntN(100))), s.blob(d, "state"))
	case model.Advance:
		op.Duration = d.seconds(pick(d, 1, 1, 3, 6))
	}
}

func (s *script) messages(d dice, now time.Duration) []model.Message {
	messages := make([]model.Message, pick(d, 1, 1+d.IntN(s.batch)))
	for i := range messages {
		s.sent++
		m := model.Message{
			Body: s.blob(d, fmt.Sprint("m", s.sent)), SessionID: pick(d, "a", "a", "b", "c"),
			TTL: d.maybeSeconds(2*s.batch, 10), Properties: randomProperties(d),
		}
		if d.oneIn(3) {
			m.ID = fmt.Sprint("id", d.IntN(s.batch))
		}
		if d.oneIn(4) {
			m.ScheduledAt = max(now+d.seconds(8)-2*time.Second, 0)
		}
		if d.oneIn(10 * s.batch) {
			m.SessionID = ""
		}
		messages[i] = measured(m)
	}
	return messages
}

// blob is large only where it can fill the queue.
func (s *script) blob(d dice, text string) model.Blob {
	if s.config.MaxSize == tight {
		return model.Blob{Text: text, Padding: pick(d, 0, 100, 200, 250, 250, 256) << 10}
	}
	return model.Blob{Text: text}
}

func randomProperties(d dice) map[string]string {
	if d.oneIn(3) {
		return map[string]string{pick(d, "x", "y"): pick(d, "1", "2", "3")}
	}
	return nil
}

func (s *script) learn(op model.Op, r model.Result) {
	s.mu.Lock()
	defer s.mu.Unlock()
	done := r.Err == ""
	for i, receipt := range r.Receipts {
		if op.Messages[i].ScheduledAt != 0 {
			s.scheduled.fresh = append(s.scheduled.fresh, receipt.Number)
		}
	}
	for _, d := range r.Deliveries {
		if d.Lock != "" {
			s.locks.fresh = append(s.locks.fresh, model.Op{Lock: d.Lock, DeadLetters: op.DeadLetters})
			s.numbers[d.Lock] = d.Number
		}
	}
	if r.Session != "" {
		s.sessions.fresh = append(s.sessions.fresh, model.Op{Session: r.Session, SessionID: r.SessionID})
	}
	if settles(op) || r.Err == model.LockLost {
		s.locks.retire(func(l model.Op) bool { return l.Lock == op.Lock })
	}
	switch {
	case op.Kind == model.Restart:
		s.sessions = recall[model.Op]{} // their handles belong to the closed namespace
	case op.Kind == model.CloseSession, op.Kind == model.AbandonSession, r.Err == model.SessionLockLost:
		s.sessions.retire(func(l model.Op) bool { return l.Session == op.Session })
	case op.Kind == model.Cancel:
		s.scheduled.retire(func(n int64) bool { return n == op.Numbers[0] })
	case op.Kind == model.Defer && done:
		s.deferred.fresh = append(s.deferred.fresh, model.Op{Numbers: []int64{s.numbers[op.Lock]}, DeadLetters: op.DeadLetters})
	case op.Kind == model.ReceiveDeferred && r.Err == model.NotFound:
		s.deferred.retire(func(l model.Op) bool { return l.Numbers[0] == op.Numbers[0] })
	}
}
