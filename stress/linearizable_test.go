package stress

import (
	"context"
	"hash/maphash"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/peeklock/peeklock/stress/internal/model"
)

// The search for an order grows exponentially with the calls that overlap, so
// histories are short and many.
const (
	histories      = 200
	historyClients = 4
	historyWaiters = 2
	historyTurns   = 10
)

func TestHistoriesAreLinearizable(t *testing.T) {
	t.Parallel()
	seen := tally{}
	for run := 0; run < histories**scaleFlag && !t.Failed(); run++ {
		d := diceFor(run)
		config := randomConfig(d)
		history := recordHistory(t, d, config, func(s subject) subject { return s })
		switch linearize(history, config) {
		case porcupine.Illegal:
			t.Errorf("not linearizable: no order of these calls fits the model of %s\n%s", show(config), showHistory(history))
		case porcupine.Unknown:
			t.Errorf("the search timed out, which proves nothing, on %s\n%s", show(config), showHistory(history))
		}
		seen["histories"]++
		for _, e := range history {
			seen.note(e.op, e.result)
			overlaps := func(o *event) bool { return o != e && !o.op.Wait && !e.before(o) && !o.before(e) }
			switch {
			case e.op.Wait && e.succeeded():
				seen["waiter served"]++
			case !e.op.Wait && slices.ContainsFunc(history, overlaps):
				seen["overlapping calls"]++
			}
		}
	}
	seen.require(t, []string{
		"overlapping calls", "waiter served", "advance", "redelivery", "duplicate", "complete", "renew", "cancel",
		"receive deferred", "accept next", "close session", "lock lost", "session lock lost", "session taken",
	})
}

// recordHistory runs a few clients that share their tokens, beside a few blocked calls.
func recordHistory(t *testing.T, d dice, config model.Config, wrap func(subject) subject) (history []*event) {
	synctest.Test(t, func(t *testing.T) {
		live := openLiveQueue(t, config, disk(d.oneIn(2)))
		r, s := &recorder{subject: wrap(live)}, newScript(config, 3)
		play := func(op model.Op) { s.learn(op, r.do(context.Background(), op)) }
		var clients, waiters sync.WaitGroup
		for range historyWaiters {
			op := model.Op{Kind: model.Receive, Wait: true, Max: pick(d, 1, 2), DeadLetters: d.oneIn(4)}
			if config.Sessions && d.oneIn(2) {
				op = model.Op{Kind: model.AcceptNext, Wait: true}
			}
			waiters.Go(func() { play(op) })
		}
		for range historyClients {
			d := d.fork()
			clients.Go(func() {
				for range historyTurns {
					op := s.next(d, r.now())
					if op.Kind == model.Advance {
						op.Duration = min(op.Duration, 3*time.Second)
					}
					play(op)
				}
			})
		}
		clients.Wait()

		// Every history ends with a call that waits, and then a move of the clock past each lock.
		waiters.Go(func() { play(model.Op{Kind: model.Receive, Wait: true, Max: 1}) })
		synctest.Wait()
		play(model.Op{Kind: model.Advance, Duration: config.Lock})

		// With everything at rest, a call that still waits claims that there is
		// nothing for it. No command has come to wake the actor, so if its alarm
		// failed to, the model will object to that claim.
		synctest.Wait()
		rest, served := r.moments.Add(2), len(r.history())
		play(model.Op{Kind: model.Peek, Max: 250})
		play(model.Op{Kind: model.Peek, Max: 250, DeadLetters: true})
		play(model.Op{Kind: model.Count})
		if err := live.namespace.Close(t.Context()); err != nil {
			t.Fatal(err)
		}
		waiters.Wait()
		history = r.history()
		for _, e := range history[served:] {
			if e.op.Wait {
				e.called, e.returned = rest-1, rest
				e.result = model.Result{Err: map[model.Kind]model.Failure{model.Receive: model.NoMessage, model.AcceptNext: model.NoSession}[e.op.Kind]}
			}
		}
	})
	return history
}

// linearize looks for an order of the calls that respects which came before
// which, and in which the model gives the very same answers.
func linearize(history []*event, config model.Config) porcupine.CheckResult {
	var operations []porcupine.Operation
	for _, e := range history {
		op, copies := e.op, 1
		if op.Kind == model.Advance {
			// The clock stops at each timer on its way, and other calls may see it
			// there. Timers are on whole seconds, so those are its atomic steps.
			op.Duration, copies = time.Second, int(op.Duration/time.Second)
		}
		for range copies {
			operations = append(operations, porcupine.Operation{Input: op, Output: e.result, Call: e.called, Return: e.returned})
		}
	}
	seed := maphash.MakeSeed()
	return porcupine.CheckOperationsTimeout(porcupine.Model{
		Init: func() any { return model.New(config) },
		Step: func(state, op, result any) (bool, any) {
			next, got := state.(*model.Queue).Clone(), result.(model.Result)
			return reflect.DeepEqual(next.Apply(op.(model.Op), got.Tokens()), got), next
		},
		Equal: reflect.DeepEqual,
		Hash:  func(state any) uint64 { return state.(*model.Queue).Hash(seed) },
	}, operations, 5*time.Minute)
}

func showHistory(history []*event) string {
	var lines []string
	for _, e := range history {
		lines = append(lines, show([]int64{e.called, e.returned})+" "+show(e.op)+" gave "+show(e.result))
	}
	return strings.Join(lines, "\n")
}
