package actors_test

import (
	"cmp"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/realtime"
)

// A workforce is streams with ample credit, each of whose consumers works on one
// message at a time. Its time moves in steps of a millisecond, and the broker's stands still.
type workforce struct {
	*rig
	work     func(stream int) time.Duration // on each message
	together bool                           // a consumer settles nothing until it has done all that it holds
	outcomes map[int]broker.Outcome         // of the streams that complete nothing

	now     time.Duration
	freeAt  []time.Duration // by stream
	holding [][]held
	ids     []command.ID
	had     []uint64
	shift   shift
}

type held struct {
	token       broker.LockToken
	since, done time.Duration
}

func evenly(work time.Duration) func(int) time.Duration {
	return func(int) time.Duration { return work }
}

// A shift is what came of some time's deliveries.
type shift struct {
	takers []int           // the stream of each, in the order of delivery
	holds  []time.Duration // from delivery to completion
}

// transit is a delivery's way to its consumer, and its settlement's way back.
const transit = 2 * time.Millisecond

func (r *rig) hire(streams int, mode broker.ReceiveMode) *workforce {
	w := &workforce{rig: r, work: evenly(0), freeAt: make([]time.Duration, streams), holding: make([][]held, streams), had: make([]uint64, streams)}
	port := actors.PortOf(r.q)
	for i := range streams {
		id := must(port.Submit(ctx, &command.Attach{Receiver: broker.Receiver{Mode: mode}}, func(reply *command.Reply) {
			for _, d := range reply.Deliveries {
				w.take(i, d)
			}
		}))
		w.ids = append(w.ids, id)
		w.grant(i, 1<<20)
	}
	synctest.Wait()
	return w
}

func (w *workforce) grant(stream int, total uint64) {
	actors.PortOf(w.q).Post(&command.Credit{Stream: w.ids[stream], Messages: total, Bytes: 1 << 30}, nil)
}

func (w *workforce) take(stream int, d broker.Delivery) {
	w.freeAt[stream] = max(w.freeAt[stream], w.now) + w.work(stream)
	if d.LockToken != (broker.LockToken{}) {
		w.holding[stream] = append(w.holding[stream], held{d.LockToken, w.now, w.freeAt[stream] + transit})
	}
	w.had[stream]++
	w.shift.takers = append(w.shift.takers, stream)
}

func (w *workforce) settle() *command.Settle {
	cmd := new(command.Settle)
	for i, all := range w.holding {
		if w.together && w.freeAt[i]+transit > w.now {
			continue
		}
		for ; len(all) > 0 && all[0].done <= w.now; all = all[1:] {
			cmd.Settlements = append(cmd.Settlements, command.Settlement{Token: all[0].token, Settlement: broker.Settlement{Outcome: cmp.Or(w.outcomes[i], broker.Complete)}})
			w.shift.holds = append(w.shift.holds, w.now-all[0].since)
		}
		w.holding[i] = all
	}
	return cmd
}

// supply sends some messages in each millisecond of a time.
func (w *workforce) supply(each int, lasting time.Duration) shift {
	w.shift = shift{}
	for range lasting / time.Millisecond {
		w.now += time.Millisecond
		_ = realtime.Sleep(ctx, time.Millisecond) // the bubble's time
		actors.PortOf(w.q).Post(w.settle(), nil)
		if each > 0 {
			must(w.q.SendBatch(ctx, make([]broker.Message, each)))
		}
		synctest.Wait()
	}
	return w.shift
}

// turns returns how many messages each turn had, of some streams or else of all.
func (s shift) turns(of ...int) (lengths []int) {
	for i, taker := range s.takers {
		if of != nil && !slices.Contains(of, taker) {
			continue
		}
		if i == 0 || taker != s.takers[i-1] {
			lengths = append(lengths, 0)
		}
		lengths[len(lengths)-1]++
	}
	return lengths
}

func (s shift) meanHold() (sum time.Duration) {
	for _, hold := range s.holds {
		sum += hold
	}
	return sum / time.Duration(len(s.holds))
}

const warmUp = 150 * time.Millisecond

func TestTurnsBecomeRunsOnlyInALongLineAtABusyQueue(t *testing.T) {
	for name, c := range map[string]struct {
		streams, each int
		mode          broker.ReceiveMode
		want          int
	}{
		"a long line":        {16, 5, broker.PeekLock, 8},
		"a short line":       {15, 5, broker.PeekLock, 1},
		"a light load":       {16, 3, broker.PeekLock, 1},
		"receive-and-delete": {16, 5, broker.ReceiveAndDelete, 1},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, broker.QueueConfig{}, func(r *rig) {
				w := r.hire(c.streams, c.mode)
				w.supply(c.each, warmUp)
				turns := w.supply(c.each, 50*time.Millisecond).turns()
				if whole := turns[1 : len(turns)-1]; slices.Min(whole) != c.want || slices.Max(whole) != c.want {
					r.Errorf("the turns had %v messages, want %d each", turns, c.want)
				}
			})
		})
	}
}

func TestRunsGoToEveryStreamAlike(t *testing.T) {
	run(t, broker.QueueConfig{}, func(r *rig) {
		w := r.hire(32, broker.PeekLock)
		w.supply(8, warmUp)
		shares := make([]int, 32)
		for _, taker := range w.supply(8, 64*time.Millisecond).takers {
			shares[taker]++
		}
		if slices.Min(shares) != 16 || slices.Max(shares) != 16 {
			r.Errorf("the streams had %v, want 16 each", shares)
		}
	})
}

func TestARunEndsWithItsStreamsCredit(t *testing.T) {
	run(t, broker.QueueConfig{}, func(r *rig) {
		w := r.hire(20, broker.PeekLock)
		w.supply(8, warmUp)
		w.grant(0, w.had[0]+11)
		if got := w.supply(8, warmUp).turns(0); !slices.Equal(got, []int{8, 3}) {
			r.Errorf("with credit for 11, its turns had %v messages", got)
		}
	})
}

// Runs of 8 would hold a message for 4.5 times its work, or for 8 times if they are settled together.
func TestRunsDoNotPileUpBehindSlowWork(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		work     time.Duration
		together bool
		longest  int
		hold     time.Duration
	}{
		"2 ms":                   {2 * ms, false, 6, 9 * ms},
		"5 ms":                   {5 * ms, false, 3, 12 * ms},
		"20 ms":                  {20 * ms, false, 2, 26 * ms},
		"60 ms":                  {60 * ms, false, 1, 62 * ms},
		"10 ms, settled at once": {10 * ms, true, 4, 42 * ms},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, broker.QueueConfig{}, func(r *rig) {
				w := r.hire(320, broker.PeekLock)
				w.work, w.together = evenly(c.work), c.together
				w.supply(5, 600*ms)
				got := w.supply(5, 600*ms)
				if longest := slices.Max(got.turns()); longest != c.longest || got.meanHold() > c.hold {
					r.Errorf("runs were up to %d long and held for %v, want %d and at most %v", longest, got.meanHold(), c.longest, c.hold)
				}
			})
		})
	}
}

func TestAConsumerThatSlowsDownLosesItsRuns(t *testing.T) {
	// Those within 50 ms are still tried with two.
	for slow, most := range map[time.Duration]int{12 * time.Millisecond: 2, 40 * time.Millisecond: 2, 60 * time.Millisecond: 1, time.Hour: 1} {
		run(t, broker.QueueConfig{}, func(r *rig) {
			w := r.hire(32, broker.PeekLock)
			w.supply(5, warmUp)
			w.work = func(stream int) time.Duration {
				if stream == 7 {
					return slow
				}
				return 0
			}
			w.supply(5, warmUp) // in which it gets one last run
			got := w.supply(5, time.Second)
			if slices.Max(got.turns(7)) > most || slices.Min(got.turns(8)[1:5]) != 8 {
				r.Errorf("at %v a message its turns were %v, and its neighbour's %v", slow, got.turns(7), got.turns(8))
			}
		})
	}
}

// With runs it would use up the deliveries of good messages, or take them out of the queue.
func TestAConsumerThatFailsQuicklyEarnsNoRuns(t *testing.T) {
	for _, outcome := range []broker.Outcome{broker.Abandon, broker.Release, broker.Defer, broker.DeadLetter} {
		run(t, broker.QueueConfig{}, func(r *rig) {
			w := r.hire(16, broker.PeekLock)
			w.supply(5, warmUp)
			w.outcomes = map[int]broker.Outcome{7: outcome}
			w.supply(5, warmUp)
			if got := w.supply(5, warmUp); slices.Max(got.turns(7)) != 1 || slices.Max(got.turns(8)) != 8 {
				r.Errorf("with %v its turns were %v, and its neighbour's %v", outcome, got.turns(7), got.turns(8))
			}
		})
	}
}

func TestARunThatWasCutShortIsNotTakenUpLater(t *testing.T) {
	run(t, broker.QueueConfig{}, func(r *rig) {
		w := r.hire(20, broker.PeekLock)
		got := w.supply(5, 2*warmUp)
		for turns := got.turns(); turns[len(turns)-1] > 2; turns = got.turns() {
			got = w.supply(5, time.Millisecond)
		}
		cut := got.takers[len(got.takers)-1]
		w.holding[cut] = nil // it never settles them
		w.grant(cut, w.had[cut])
		w.supply(5, warmUp)
		w.grant(cut, 1<<20)
		if turns := w.supply(5, warmUp).turns(cut); turns[0] != 1 {
			r.Errorf("with its last turn unsettled, its next were %v", turns)
		}
	})
}

func TestABurstAfterAPauseIsSpreadOverAll(t *testing.T) {
	run(t, broker.QueueConfig{}, func(r *rig) {
		w := r.hire(32, broker.PeekLock)
		if turns := w.supply(16, warmUp+20*time.Millisecond).turns(); slices.Max(turns) != 8 {
			r.Fatalf("there were no long runs to end: %v", turns)
		}
		w.supply(0, 50*time.Millisecond)
		if turns := w.supply(32, time.Millisecond).turns(); slices.Max(turns) != 1 {
			r.Errorf("the turns had %v messages", turns)
		}
	})
}
