package sidecar

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/depot"
	"github.com/peeklock/peeklock/internal/manage"
	"github.com/peeklock/peeklock/internal/taskhub"
	"github.com/peeklock/peeklock/internal/taskhub/pb"
	"github.com/peeklock/peeklock/internal/wire"
)

// reopen starts the service again on the same namespace. The gRPC front stays with the old one.
func (f *fixture) reopen() {
	f.service.Close()
	log := slog.New(slog.DiscardHandler)
	f.service = must(taskhub.Open(f.Context(), manage.New(f.namespace).LogTo(log), log))
	f.hub = must(f.service.Hub(taskhub.DefaultHub))
}

func TestAClosedServiceHoldsNoWorkAndTakesNone(t *testing.T) {
	f := serve(t)
	f.start("job", "a")
	old, items := f.hub, make(chan *pb.WorkItem)
	go func() { // a worker that has stopped reading its stream
		_ = old.Work(t.Context(), &pb.GetWorkItemsRequest{}, func(item *pb.WorkItem) error {
			if item.GetHealthPing() == nil {
				items <- item
				<-t.Context().Done()
			}
			return nil
		}, func() bool { return false })
	}()
	turn := <-items
	f.reopen()
	f.equal(f.figures().Turns, wire.TaskWork{Queued: 1})
	f.refused(codes.FailedPrecondition, "stale", "CompleteOrchestratorTask", answerOf(turn, done()))
	f.refused(codes.Unavailable, "try again", "StartInstance", &pb.CreateInstanceRequest{Name: "new", InstanceId: "b"})
	f.equal(errors.Is(old.PutBinding(t.Context(), "jobs", wire.TaskBindingSettings{Source: f.queue().Name(), Orchestration: "job"}), broker.ErrUnavailable), true)
}

func TestRunsGoOnAsTheServiceStopsAndStartsUnderThem(t *testing.T) {
	const runs = 60
	f := serve(t)
	f.bind(wire.TaskBindingSettings{MaxRunning: 8})
	f.enqueue(numbered(runs)...)
	var workers sync.WaitGroup
	for ended := 0; ended < runs; ended = f.binding().Runs.Completed {
		h := f.hub
		workers.Go(func() { _ = h.Work(t.Context(), &pb.GetWorkItemsRequest{}, callOnce(h), func() bool { return false }) })
		f.until(func() bool { return f.binding().Runs.Completed > ended })
		f.reopen()
		workers.Wait()
	}
	f.equal([]any{f.binding().Runs, f.binding().Duplicates, f.backlog()}, []any{wire.TaskCounts{Completed: runs}, int64(0), 0})
}

// callOnce is a worker whose orchestration calls one activity. An answer that is refused comes round again.
func callOnce(h *taskhub.Hub) func(*pb.WorkItem) error {
	return func(item *pb.WorkItem) error {
		switch ctx, r := context.Background(), item.GetOrchestrator(); {
		case item.GetActivity() != nil:
			_ = h.CompleteActivity(ctx, resultOf(item, "1"))
		case r != nil && len(r.PastEvents) == 0:
			_ = h.CompleteTurn(ctx, answerOf(item, schedule(1, "step", "")))
		case r != nil:
			_ = h.CompleteTurn(ctx, answerOf(item, done()))
		}
		return nil
	}
}

func TestAFullHubForgetsTheNamesThatNothingUses(t *testing.T) {
	f := serve(t)
	w := f.anyWorker()
	f.start("parent", "p")
	f.answer(w.turn("execution_started"), schedule(1, "step", ""))
	f.succeed(w.activity("step"), "1")
	f.answer(w.turn("task_completed"), child(2, "child", "c"), done())
	f.answer(w.turn("execution_started"))
	f.start("failing", "f")
	f.answer(w.turn("execution_started"), schedule(1, "slow", ""))
	slow := w.activity("slow")
	f.raise("f", "fail")
	f.answer(w.turn("fail"), end(pb.Status_FAILED, ""))

	// Lanes of no known kind take up the rest, and are never removed.
	d := must(depot.Find(f.namespace, "taskhub/default"))
	var filling errgroup.Group
	filling.SetLimit(64)
	for i := len(d.Lanes()); i < 2000; i++ {
		filling.Go(func() error {
			_, err := d.CreateLane(t.Context(), fmt.Sprint("filler", i), depot.LaneConfig{})
			return err
		})
	}
	check(filling.Wait())

	f.start("new", "n") // in place of parent and step
	f.answer(w.turn("execution_started"), schedule(1, "step", ""))
	step := w.activity("step")
	f.refused(codes.ResourceExhausted, "in use", "StartInstance", &pb.CreateInstanceRequest{Name: "more"})
	f.succeed(step, "1")
	f.answer(w.turn("task_completed"), done())
	f.advance(time.Minute)
	f.bind(wire.TaskBindingSettings{}) // in place of new and step

	f.raise("c", "go")
	f.answer(w.turn("go"), done()) // with no parent to tell
	f.equal(f.get("c").Status, "completed")
	f.equal(must(f.hub.Purge(t.Context(), "p", true)), 2)
	f.do("RewindInstance", &pb.ReasonRequest{InstanceId: "f"})
	f.answer(w.turn(""))
	f.succeed(slow, "1")
	f.answer(w.turn("task_completed"), done())
}
