package connector

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/storagetest"
	"github.com/peeklock/peeklock/internal/wire"
)

// stalling holds up the commit that brings left to zero, until goOn is closed.
type stalling struct {
	storage.Store
	left atomic.Int32
	goOn chan struct{}
}

func (s *stalling) Commit(groups ...[]storage.Op) error {
	if s.left.Add(-1) == 0 {
		<-s.goOn
	}
	return s.Store.Commit(groups...)
}

func TestAStopDuringAnyCommitRepeatsAndFailsNothing(t *testing.T) {
	var f form
	for name, steps := range map[string][]string{
		"auto-complete": {f.autoComplete(), f.tell("1")},
		"peek-lock":     {f.peekLock(), f.complete(token), f.tell("1")},
	} {
		for nth := range int32(12) {
			t.Run(fmt.Sprint(name, nth), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					r, store := &rig{T: t}, &stalling{Store: storage.NewMemory(), goOn: make(chan struct{})}
					r.open(store)
					defer r.close()
					r.create(false)
					r.run(steps[0], steps[1:]...)

					store.left.Store(nth + 2)
					must(r.in().Send(t.Context(), broker.Message{}))
					synctest.Wait()
					var stopping sync.WaitGroup
					stopping.Go(r.engine.Stop)
					synctest.Wait()
					close(store.goOn)
					stopping.Wait()

					r.connectors = New(r.namespace, r.connectors.grid) // on the same namespace
					r.run(steps[0], steps[1:]...)
					r.pass(2 * time.Minute) // past any lock
					r.want("runs", r.workflow().Runs, wire.WorkflowCounts{Succeeded: 1})
					r.want("left and sent", []int{len(r.peek(r.in())), len(r.peek(r.out()))}, []int{0, 1})
				})
			})
		}
	}
}

func TestAnOutageFromAnyCommitOnRepeatsAndLosesNothing(t *testing.T) {
	for nth := range int32(8) {
		for _, stored := range []bool{false, true} {
			inBubble(t, form{}, func(r *rig) {
				disk := storagetest.NewFaulty(storage.NewMemory())
				store := &stalling{Store: disk, goOn: make(chan struct{})}
				r.close()
				r.open(store)
				r.create(false)
				r.run(r.autoComplete(), r.tell("1"), r.tell("2"))

				store.left.Store(nth + 2)
				must(r.in().Send(r.Context(), broker.Message{}))
				synctest.Wait()
				down := errors.New("the store is away")
				if disk.FailReads(down); stored {
					disk.FailAfterCommit(down)
				} else {
					disk.RefuseCommit(down)
				}
				close(store.goOn)
				r.pass(5 * time.Second)
				disk.FailReads(nil)
				r.pass(2 * time.Minute)
				r.want("runs", r.workflow().Runs, wire.WorkflowCounts{Succeeded: 1})
				r.want(fmt.Sprint("left and sent after commit ", nth), r.bodies(r.in())+"/"+r.bodies(r.out()), "/1 2")
			})
		}
	}
}

func TestAnAutoCompleteTriggerDrainsASourceThatTakesNoSends(t *testing.T) {
	inBubble(t, form{}, func(r *rig) {
		r.create(false)
		r.send("a")
		must(0, r.namespace.UpdateQueue(r.Context(), "shop/in", broker.QueueConfig{SendDisabled: true, MaxDeliveryCount: 1}))
		r.run(r.autoComplete(), r.tell("1"))
		r.want("problem, and sent", r.workflow().Trigger.Problem+r.bodies(r.out()), "1")
	})
}
