package actors

import (
	"math/bits"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/command"
)

// Streams take turns, one message each. But among hundreds of links every message then
// needs a write of its own, and its settlement a read, which cost more than all the rest.
// So in a long line at a busy queue, a turn may be a run of several messages.
//
// A consumer that takes its time over each would keep the rest of its run waiting while
// others are idle. So each stream earns its next run by how fast it completed its last.
// That is by the real clock, since consumers do not stop when the broker's is frozen.
const (
	longLine = 16 // streams with credit
	longRun  = 8  // longer ones save little more, and put more behind a job that turns out slow

	busyRate   = 4000 // deliveries a second
	busyWindow = 25 * time.Millisecond

	maxSpread = 10 * time.Millisecond // between the settlements of a run's first and last message
	maxHold   = 50 * time.Millisecond // from the end of a run until both are settled
)

// runs is a long line's account of its turns.
type runs struct {
	busy   bool
	since  time.Time // the start of the window
	served int       // in it

	ends map[broker.LockToken]*turn // the first and last message of each stream's turn, until they are settled
}

// turn is a stream's latest, and what its earlier ones have earned.
type turn struct {
	earned  int  // the length of its next run
	singles uint // prompt turns of one message, since it last earned a run

	open        bool // it goes on
	given       int
	first, last broker.LockToken
	unsettled   int       // of those two
	ended       time.Time // when that last was handed out
	firstBack   time.Time // when either was settled
}

// goesOn notes that the first of a line's streams has had a message, and reports whether its turn goes on.
func (r *runs) goesOn(t *turn, token broker.LockToken, hasCredit bool) bool {
	now := clockx.Real().Now()
	r.served++
	if elapsed := now.Sub(r.since); elapsed >= busyWindow {
		r.busy = float64(r.served) >= busyRate*elapsed.Seconds() && elapsed < 2*busyWindow // or there was a pause
		r.since, r.served = now, 0
	}
	if !t.open || now.Sub(t.ended) > maxHold { // a turn that was cut short stays open
		if t.unsettled > 0 {
			r.forfeit(t)
		}
		t.given, t.first, t.firstBack = 0, token, time.Time{}
	}
	t.given++
	t.open = r.busy && hasCredit && t.given < t.earned
	if t.given == 1 || !t.open {
		r.ends[token], t.last, t.ended = t, token, now
		t.unsettled++
	}
	return t.open
}

// forfeit ends the runs of a stream that is behind, is failing or has left.
func (r *runs) forfeit(t *turn) {
	delete(r.ends, t.first)
	delete(r.ends, t.last)
	t.unsettled, t.open, t.earned = 0, false, 1
}

func (r *runs) noteSettled(settlements []command.Settlement) {
	now := clockx.Real().Now()
	for i := range settlements {
		t := r.ends[settlements[i].Token]
		if t == nil {
			continue
		}
		if settlements[i].Outcome != broker.Complete { // failing is quick, and must not draw more messages
			r.forfeit(t)
			continue
		}
		delete(r.ends, settlements[i].Token)
		if t.firstBack.IsZero() {
			t.firstBack = now
		}
		if t.unsettled--; t.unsettled == 0 && !t.open {
			t.judge(now.Sub(t.ended), now.Sub(t.firstBack))
		}
	}
}

// judge allows the longest run that would, at this turn's pace, stay within both bounds.
// One message shows no spread, so a stream without runs is tried with two, ever more rarely.
func (t *turn) judge(hold, spread time.Duration) {
	switch {
	case t.given > 1:
		t.earned = min(within(maxHold, hold, t.given), within(maxSpread, spread, t.given-1)+1, longRun)
		if t.earned > 1 {
			t.singles = 0
		}
	case hold > maxHold:
		t.earned = 1
	case t.earned <= 1:
		if t.singles++; bits.OnesCount(t.singles) == 1 {
			t.earned = 2
		}
	}
}

// within returns how many fit a bound, if n took that long.
func within(bound, took time.Duration, n int) int {
	return int(bound * time.Duration(n) / max(took, time.Microsecond))
}
