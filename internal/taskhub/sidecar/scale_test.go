package sidecar

import (
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/taskhub/pb"
)

// park leaves n instances waiting, each for an event or a timer.
func (f *fixture) park(n int) {
	f.worker(&pb.GetWorkItemsRequest{MaxOrchestrations: 100}).run(func(r *pb.OrchestratorRequest) []*pb.Action {
		if len(r.PastEvents) == 0 {
			return []*pb.Action{f.timer(1, 24*time.Hour)}
		}
		return untilEvent(r)
	})
	var starts errgroup.Group
	starts.SetLimit(64)
	for i := range n {
		starts.Go(func() error {
			return f.call("StartInstance", &pb.CreateInstanceRequest{Name: "wait", InstanceId: fmt.Sprint(i)}, &pb.Empty{})
		})
	}
	check(starts.Wait())
	f.idle()
	f.equal(f.figures().Instances.Waiting, n)
}

func TestWaitingInstancesHoldNoGoroutineAndCauseNoCommit(t *testing.T) {
	f := serve(t)
	f.park(500)
	f.until(func() bool { return runtime.NumGoroutine() < 100 })
	commits := f.disk.Commits()
	f.clock.Advance(23 * time.Hour)
	f.equal(f.figures().Instances.Waiting, 500)
	f.equal(f.disk.Commits(), commits)
	f.raise("250", "go")
	f.equal(f.finished("250").Status, pb.Status_COMPLETED)
}

// meter counts the bytes that a store is given.
type meter struct {
	storage.Store
	bytes atomic.Int64
}

func (m *meter) Commit(groups ...[]storage.Op) error {
	for _, ops := range groups {
		for _, op := range ops {
			m.bytes.Add(int64(len(op.Key) + len(op.Value)))
		}
	}
	return m.Store.Commit(groups...)
}

func TestStoringATurnCostsNoMoreAsHistoryGrows(t *testing.T) {
	store := &meter{Store: storage.NewMemory()}
	f := serveOn(t, store)
	w := f.anyWorker()
	f.start("chat", "a")
	f.answer(w.turn("execution_started"))
	var costs []int64
	for range 100 {
		before := store.bytes.Load()
		f.raise("a", "say")
		f.answer(w.turn("say"))
		costs = append(costs, store.bytes.Load()-before)
	}
	if costs[99] > costs[0]+32 {
		t.Errorf("the first turn stored %d bytes, and the last %d", costs[0], costs[99])
	}
}
