package stress

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/peeklock/peeklock/stress/internal/model"
)

const (
	shutdownRaces   = 20
	shutdownCallers = 28
	shutdownWaiters = 12
)

func TestCloseAnswersEveryCaller(t *testing.T) {
	raceShutdowns(t, shutDown, func(l *liveQueue) error { return l.namespace.Close(context.Background()) },
		func(t *testing.T, r *recorder, config model.Config) {
			// What was confirmed is stored, and what was refused is not.
			if err := r.do(t.Context(), model.Op{Kind: model.Restart}).Err; err != "" {
				t.Fatal(err)
			}
			drain(r)
			evidence := gather(r.history(), config)
			for _, promise := range []promise{nothingLost, nothingAdded, completesOnce} {
				if err := checkers[promise](evidence); err != nil {
					t.Errorf("broken promise, %s: %v", promise, err)
				}
			}
		})
}

func TestDeleteQueueAnswersEveryCaller(t *testing.T) {
	raceShutdowns(t, model.NoEntity, func(l *liveQueue) error { return l.namespace.DeleteQueue(context.Background(), liveQueueName) },
		func(t *testing.T, r *recorder, _ model.Config) {
			if err := r.do(t.Context(), model.Op{Kind: model.Restart}).Err; err != model.NoEntity {
				t.Errorf("after a restart, looking up the deleted queue gave %q", err)
			}
		})
}

// raceShutdowns calls stop amid callers that go on until they are told last.
// Their contexts never end, so one that gets no answer deadlocks the bubble.
func raceShutdowns(t *testing.T, last model.Failure, stop func(*liveQueue) error, then func(*testing.T, *recorder, model.Config)) {
	seen := tally{}
	for run := 0; run < shutdownRaces**scaleFlag && !t.Failed(); run++ {
		synctest.Test(t, func(t *testing.T) {
			d := diceFor(run)
			config := randomConfig(d)
			config.KeepExpired = true
			live := openLiveQueue(t, config, run%2 == 0)
			r, s := &recorder{subject: live}, newScript(config, 3)
			play := func(op model.Op) model.Failure {
				result := r.do(context.Background(), op)
				s.learn(op, result)
				return result.Err
			}
			var callers sync.WaitGroup
			keepCalling := func(next func() model.Op) {
				callers.Go(func() {
					for range 100_000 {
						if play(next()) == last {
							return
						}
					}
					t.Errorf("a caller was never told %q", last)
				})
			}
			for i := range shutdownWaiters {
				op := model.Op{Kind: model.Receive, Wait: true, DeadLetters: i%2 == 0}
				if config.Sessions && i%4 == 1 {
					op.Kind = model.AcceptNext
				}
				keepCalling(func() model.Op { return op })
			}
			synctest.Wait()
			for range shutdownCallers {
				d := d.fork()
				keepCalling(func() model.Op { return s.next(d, r.now()) })
			}
			for range d.IntN(15) {
				play(s.next(d, r.now()))
			}
			stopping := r.moments.Add(1)
			if err := stop(live); err != nil {
				t.Error(err)
			}
			callers.Wait()

			checkAnswers(t, r.history(), stopping, last, seen)
			then(t, r, config)
		})
	}
	seen.require(t, []string{"under way and refused", "under way and carried out"})
}

// checkAnswers also counts the calls that were under way at the moment of stopping.
func checkAnswers(t *testing.T, history []*event, stopping int64, last model.Failure, seen tally) {
	seen["races"]++
	for _, e := range history {
		seen["operations"]++
		switch underWay := e.called < stopping && stopping < e.returned; {
		case underWay && e.result.Err == last:
			seen["under way and refused"]++
		case underWay:
			seen["under way and carried out"]++
		}
		if e.result.Err == outcomeUnknown {
			t.Errorf("%s was left with an unknown outcome", show(e.op))
		}
	}
	if err := (&evidence{history: history}).findUnexpectedError(); err != nil {
		t.Error(err)
	}
}
