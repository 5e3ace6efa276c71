package stress

import (
	"context"
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/anishathalye/porcupine"

	"github.com/peeklock/peeklock/stress/internal/model"
)

// A check that cannot fail proves nothing. Each fault here wraps a sound queue
// and makes it break one promise, and the checker of that promise must object.
// Package mutants plants faults in the real source.

type fault func(f *faulty, ctx context.Context, op model.Op) model.Result

var faults = []struct {
	name   string
	breaks promise
	fault  fault
}{
	{"a reused token", freshTokens, (*faulty).reuseTokens},
	{"a session handed out twice", oneHolder, (*faulty).stealSessions},
	{"a dropped requeue", nothingLost, swap(model.Abandon, model.Complete)},
	{"a complete that keeps the message", completesOnce, swap(model.Complete, model.Release)},
	{"a delivery that nobody gets", honestCounts, (*faulty).hideDeliveries},
	{"a lock that hides nothing", oneLock, (*faulty).forgetLocks},
	{"a duplicate that is kept", nothingAdded, (*faulty).keepDuplicates},
	{"a batch in reverse", sessionOrder, (*faulty).reverseBatches},
	{"an error of no known kind", knownErrors, (*faulty).garbleErrors},
}

func TestEveryCheckerHasAFault(t *testing.T) {
	untested := maps.Clone(checkers)
	for _, f := range faults {
		delete(untested, f.breaks)
	}
	for promise := range untested {
		t.Errorf("no planted fault breaks %q", promise)
	}
}

func TestPlantedFaultsAreCaught(t *testing.T) {
	t.Parallel()
	config := stormConfig(true)
	for _, f := range faults {
		wrap := func(s subject) subject {
			return &faulty{subject: s, fault: f.fault, first: map[string]model.Token{}, real: map[model.Token]model.Token{}}
		}
		t.Run(f.name+"/storm", func(t *testing.T) {
			catchWithin(t, 10, func(d dice) (caught bool) {
				synctest.Test(t, func(t *testing.T) {
					s := newStorm(wrap(openLiveQueue(t, config, instant)), config)
					s.wave(d, faultGoroutines)
					caught = checkers[f.breaks](s.end()) != nil
				})
				return caught
			})
		})
		t.Run(f.name+"/model", func(t *testing.T) {
			catchWithin(t, 100, func(d dice) bool {
				l := lockstep{wrap(openLiveQueue(t, config, instant)), model.New(config), newScript(config, 4), tally{}, func(...any) {}}
				for range 100 {
					if l.step(d) != nil {
						return true
					}
				}
				return false
			})
		})
		t.Run(f.name+"/linearizability", func(t *testing.T) {
			catchWithin(t, 1000, func(d dice) bool {
				return linearize(recordHistory(t, d, config, wrap), config) == porcupine.Illegal
			})
		})
	}
}

// faultGoroutines makes a storm that is small, since there are many faults.
const faultGoroutines = 60

// catchWithin allows several runs, because a fault shows only in one that meets it.
func catchWithin(t *testing.T, runs int, caught func(dice) bool) {
	for run := range runs {
		if caught(diceFor(run)) {
			t.Logf("caught in run %d", run+1)
			return
		}
	}
	t.Errorf("nothing objected in %d runs", runs)
}

// faulty is a subject with a fault in front of it.
type faulty struct {
	subject
	fault fault

	mu      sync.Mutex
	first   map[string]model.Token      // by message
	real    map[model.Token]model.Token // by the token that stands in for it
	holders sync.Map                    // session id to token
}

func (f *faulty) do(ctx context.Context, op model.Op) model.Result { return f.fault(f, ctx, op) }

// reuseTokens gives a message the same token on every delivery.
func (f *faulty) reuseTokens(ctx context.Context, op model.Op) model.Result {
	f.mu.Lock()
	op.Lock = f.real[op.Lock]
	f.mu.Unlock()
	r := f.subject.do(ctx, op)
	f.mu.Lock()
	defer f.mu.Unlock()
	for i, d := range r.Deliveries {
		if d.Lock == "" {
			continue
		}
		if f.first[d.Body.Text] == "" {
			f.first[d.Body.Text] = d.Lock
		}
		r.Deliveries[i].Lock = f.first[d.Body.Text]
		f.real[r.Deliveries[i].Lock] = d.Lock
	}
	return r
}

// stealSessions gives a named session to whoever asks, and does not tell its holder.
func (f *faulty) stealSessions(ctx context.Context, op model.Op) model.Result {
	if holder, ok := f.holders.Load(op.SessionID); ok && op.Kind == model.Accept {
		f.subject.do(ctx, model.Op{Kind: model.CloseSession, Session: holder.(model.Token)})
	}
	r := f.subject.do(ctx, op)
	if r.Session != "" {
		f.holders.Store(r.SessionID, r.Session)
	}
	return r
}

func swap(asked, done model.Kind) fault {
	return func(f *faulty, ctx context.Context, op model.Op) model.Result {
		if op.Kind == asked {
			op = model.Op{Kind: done, Lock: op.Lock, DeadLetters: op.DeadLetters}
		}
		return f.subject.do(ctx, op)
	}
}

// hideDeliveries fails a delivery that nobody sees before each real one.
func (f *faulty) hideDeliveries(ctx context.Context, op model.Op) model.Result {
	if op.Kind == model.Receive && !op.DeadLetters {
		for _, d := range f.subject.do(ctx, model.Op{Kind: model.Receive, Session: op.Session}).Deliveries {
			f.subject.do(ctx, model.Op{Kind: model.Abandon, Lock: d.Lock})
		}
	}
	return f.subject.do(ctx, op)
}

func (f *faulty) forgetLocks(ctx context.Context, op model.Op) model.Result {
	r := f.subject.do(ctx, op)
	for _, d := range r.Deliveries {
		if d.Lock != "" {
			f.subject.do(ctx, model.Op{Kind: model.Release, Lock: d.Lock, DeadLetters: op.DeadLetters})
		}
	}
	return r
}

func (f *faulty) keepDuplicates(ctx context.Context, op model.Op) model.Result {
	r := f.subject.do(ctx, op)
	for i, receipt := range r.Receipts {
		if m := op.Messages[i]; receipt.Duplicate {
			m.ID = ""
			f.subject.do(ctx, model.Op{Kind: model.Send, Messages: []model.Message{m}})
		}
	}
	return r
}

func (f *faulty) reverseBatches(ctx context.Context, op model.Op) model.Result {
	r := f.subject.do(ctx, op)
	if op.Kind == model.Receive {
		slices.Reverse(r.Deliveries)
	}
	return r
}

func (f *faulty) garbleErrors(ctx context.Context, op model.Op) model.Result {
	r := f.subject.do(ctx, op)
	if r.Err == model.LockLost {
		r.Err = unexpected + r.Err
	}
	return r
}
