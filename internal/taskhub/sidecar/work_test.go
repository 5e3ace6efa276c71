package sidecar

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/peeklock/peeklock/internal/taskhub"
	"github.com/peeklock/peeklock/internal/taskhub/pb"
	"github.com/peeklock/peeklock/internal/wire"
)

func TestARecordedResultOutlivesARestartAndIsNotComputedAgain(t *testing.T) {
	f := serve(t)
	w := f.anyWorker()
	f.start("order", "a")
	f.answer(w.turn("execution_started"), schedule(1, "pay", "1"), f.timer(2, time.Hour))
	f.succeed(w.activity("pay"), "paid")
	lost := w.turn("task_completed")

	f.restart()
	w = f.anyWorker()
	f.refused(codes.FailedPrecondition, "stale", "CompleteOrchestratorTask", answerOf(lost, done()))
	turn := w.turn("task_completed")
	f.equal(kinds(turn.GetOrchestrator().PastEvents), "execution_started task_scheduled timer_created")
	f.answer(turn)
	f.idle()
	f.equal(f.get("a").Status, "waiting")
	f.clock.Advance(time.Hour)
	f.answer(w.turn("timer_fired"), end(pb.Status_COMPLETED, "42"))
	f.equal(f.finished("a").Output.Value, "42")
	f.equal(f.figures().Instances, wire.TaskCounts{Completed: 1})
}

func TestADroppedStreamFreesItsWorkAndFencesItsAnswers(t *testing.T) {
	f := serve(t)
	first := f.anyWorker()
	f.start("order", "a")
	turn := first.turn("execution_started")
	f.answer(turn, schedule(1, "pay", ""))
	f.refused(codes.FailedPrecondition, "stale", "CompleteOrchestratorTask", answerOf(turn, schedule(1, "pay", "")))
	lost := first.activity("pay")
	f.refused(codes.FailedPrecondition, "stale", "CompleteOrchestratorTask", answerOf(lost))
	first.leave()

	second := f.anyWorker()
	again := second.activity("pay")
	f.refused(codes.FailedPrecondition, "stale", "CompleteActivityTask", resultOf(lost, "stale"))
	f.clock.Advance(48 * time.Hour) // a lease has no end but its stream's
	f.succeed(again, "fresh")
	f.equal(second.turn("task_completed").GetOrchestrator().NewEvents[1].GetTaskCompleted().Result.Value, "fresh")
}

func TestATurnWhoseCommitFailsHappensWhollyOrNotAtAll(t *testing.T) {
	for _, applied := range []bool{false, true} {
		f := serve(t)
		w := f.anyWorker()
		f.start("order", "a")
		f.answer(w.turn("execution_started"), schedule(1, "pay", "")) // the first call of a name has a commit of its own
		f.succeed(w.activity("pay"), "")
		turn := w.turn("task_completed")
		if applied {
			f.disk.FailAfterCommit(errors.New("disk"))
		} else {
			f.disk.RefuseCommit(errors.New("disk"))
		}
		f.refused(codes.Unknown, "may or may not", "CompleteOrchestratorTask", answerOf(turn, schedule(2, "pay", "")))
		if !applied {
			f.answer(w.turn("task_completed"), schedule(2, "pay", ""))
		}
		f.succeed(w.activity("pay"), "")
		f.answer(w.turn("task_completed"), done())
		f.equal(kinds(f.history("a")), "execution_started task_scheduled task_completed task_scheduled task_completed execution_completed")
		f.idle()
	}
}

func TestAPoisonTurnWaitsLongerEachTimeAndHoldsUpNoOther(t *testing.T) {
	f := serve(t)
	w := f.anyWorker()
	f.start("order", "poison")
	for _, wait := range []time.Duration{time.Second, 2 * time.Second, 4 * time.Second} {
		f.do("AbandonTaskOrchestratorWorkItem", &pb.AbandonRequest{CompletionToken: w.turn("execution_started").CompletionToken})
		f.clock.Advance(wait - time.Millisecond)
		f.start("order", "sound")
		turn := w.turn("execution_started")
		f.equal(turn.GetOrchestrator().InstanceId, "sound")
		f.answer(turn, done())
		f.clock.Advance(time.Millisecond)
	}
	w.turn("execution_started")
	w.leave()
	f.until(func() bool { return f.figures().Workers == 0 })
	f.equal(f.figures().Turns, wire.TaskWork{}) // it is delayed
	f.do("TerminateInstance", &pb.TerminateRequest{InstanceId: "poison"})
	f.equal(f.get("poison").Status, "terminated")
}

func TestFiltersAndCapsLetNoNameHoldUpAnother(t *testing.T) {
	f := serve(t)
	f.start("unserved", "u")
	f.do("StartInstance", &pb.CreateInstanceRequest{Name: "order", InstanceId: "old", Version: text("1")})
	f.do("StartInstance", &pb.CreateInstanceRequest{Name: "order", InstanceId: "new", Version: text("2")})
	narrow := f.worker(&pb.GetWorkItemsRequest{MaxActivities: 1, Filters: &pb.WorkItemFilters{
		Orchestrations: []*pb.Filter{{Name: "ORDER", Versions: []string{"2"}}},
		Activities:     []*pb.Filter{{Name: "many", Versions: []string{"2"}}, {Name: "few"}},
	}})
	turn := narrow.turn("execution_started")
	f.equal(turn.GetOrchestrator().InstanceId, "new")
	var actions []*pb.Action
	for i := range int32(200) {
		actions = append(actions, schedule(i, "many", ""))
	}
	f.answer(turn, append(actions, schedule(200, "few", ""), schedule(201, "unserved", ""))...)

	many := 0
	for item := narrow.next(); item.GetActivity().GetName() != "few"; item = narrow.next() {
		if item.GetActivity() != nil {
			f.until(func() bool { return f.figures().Activities.Running == 1 })
			many++
			f.succeed(item, "")
		}
	}
	if many > 100 {
		t.Errorf("one name waited for %d of another's calls", many)
	}
	// The narrow worker is full now, and must keep nothing from another.
	other := f.worker(&pb.GetWorkItemsRequest{Filters: &pb.WorkItemFilters{Activities: []*pb.Filter{{Name: "many"}}}})
	for range 200 - many {
		other.activity("many")
	}
	f.equal(f.figures().Activities, wire.TaskWork{Queued: 1, Running: 201 - many})
	f.equal(f.figures().Instances, wire.TaskCounts{Pending: 2, Running: 1})
}

func TestAFanOutOfAThousand(t *testing.T) {
	f := serve(t)
	f.anyWorker().run(func(r *pb.OrchestratorRequest) (actions []*pb.Action) {
		if len(r.PastEvents) == 0 {
			for i := range int32(1000) {
				actions = append(actions, schedule(i, "square", fmt.Sprint(i)))
			}
		} else if strings.Count(kinds(slices.Concat(r.PastEvents, r.NewEvents)), "task_completed") == 1000 {
			actions = append(actions, done())
		}
		return actions
	})
	f.start("sum", "a")
	f.equal(f.finished("a").Status, pb.Status_COMPLETED)
	page := must(f.hub.Timeline("a", "", 0, 2000, 100))
	f.equal(page.Total, 1000)
	for i, step := range page.Steps {
		f.equal(step.Output, fmt.Sprint(i))
	}
}

func TestAnAdvanceStopsAtEachTimer(t *testing.T) {
	f := serve(t)
	began := f.clock.Now()
	f.anyWorker().run(func(r *pb.OrchestratorRequest) []*pb.Action {
		if n := len(r.PastEvents) / 3; n < 5 {
			return []*pb.Action{f.timer(int32(n), 24*time.Hour)}
		}
		return []*pb.Action{done()}
	})
	f.start("daily", "a")
	f.advance(7 * 24 * time.Hour)
	f.equal(f.get("a").Finished.Sub(began), 5*24*time.Hour)
}

func TestAnActionThatCannotBeDoneFailsItsInstanceAndDoesNothingElse(t *testing.T) {
	f := serve(t)
	w := f.anyWorker()
	huge := strings.Repeat("x", taskhub.MaxPayload+1)
	for mention, action := range map[string]*pb.Action{
		"entities are not supported": {Kind: &pb.Action_SendEntityMessage{SendEntityMessage: &pb.Empty{}}},
		"marks an entity":            send("@counter@1", "op"),
		"does not know":              {Id: 2},
		"no valid time":              {Kind: &pb.Action_CreateTimer{CreateTimer: &pb.Timer{}}},
		"input of activity":          schedule(2, "big", huge),
		"orchestration's result":     end(pb.Status_COMPLETED, huge),
		"activity's name":            schedule(2, "", ""),
		"cannot end as":              end(pb.Status_PENDING, ""),
		"only the server can raise":  send("a", "Peeklock.Approval"),
	} {
		f.start("order", "a")
		f.answer(w.turn("execution_started"), schedule(1, "pay", ""), action)
		if got := f.finished("a").Failure.GetErrorMessage(); !strings.Contains(got, mention) {
			t.Errorf("got %q, want %q", got, mention)
		}
		f.equal(f.figures().Activities, wire.TaskWork{})
	}
	f.start("order", "a")
	f.answer(w.turn("execution_started"), schedule(1, "pay", ""))
	f.succeed(w.activity("pay"), huge)
	f.equal(w.turn("task_failed").GetOrchestrator().NewEvents[1].GetTaskFailed().Failure.ErrorType, "PayloadTooLarge")
	f.refused(codes.Unimplemented, "durable entities", "SignalEntity", &pb.Empty{})
	f.refused(codes.Unimplemented, "not supported", "SkipGracefulOrchestrationTerminations", &pb.Empty{})
}

func TestAnAnswerInPartsIsOneTurn(t *testing.T) {
	f := serve(t)
	w := f.anyWorker()
	f.start("order", "a")
	turn := w.turn("execution_started")
	for _, i := range []int32{0, 1, 1, 2} {
		f.equal(f.get("a").Status, "pending")
		part := answerOf(turn, f.timer(i, time.Hour))
		part.IsPartial, part.ChunkIndex = i < 2, wrapperspb.Int32(i)
		f.do("CompleteOrchestratorTask", part)
	}
	f.equal(kinds(f.history("a")), "execution_started timer_created timer_created timer_created")
}

func TestUnknownFieldsSurviveInHistory(t *testing.T) {
	f := serve(t)
	w := f.anyWorker()
	f.start("order", "a")
	f.answer(w.turn("execution_started"), schedule(1, "pay", ""))
	failure, extra := &pb.Failure{}, protowire.AppendString(protowire.AppendTag(nil, 99, protowire.BytesType), "from a later SDK")
	failure.ProtoReflect().SetUnknown(extra)
	f.do("CompleteActivityTask", &pb.ActivityResponse{CompletionToken: w.activity("pay").CompletionToken, Failure: failure})
	f.answer(w.turn("task_failed"))
	f.equal([]byte(f.history("a")[4].GetTaskFailed().Failure.ProtoReflect().GetUnknown()), extra)
}

func TestALongHistoryIsStreamedOrElseFailsWithAdvice(t *testing.T) {
	f := serve(t)
	w := f.worker(&pb.GetWorkItemsRequest{Capabilities: []pb.Capability{pb.Capability_HISTORY_STREAMING}})
	f.start("order", "a")
	f.answer(w.turn("execution_started"))
	for i := range 3 {
		f.do("RaiseEvent", &pb.EventSent{InstanceId: "a", Name: "big", Input: text(strings.Repeat("x", 1500<<10))})
		turn := w.turn("big")
		f.equal(turn.GetOrchestrator().RequiresHistoryStreaming, true)
		f.equal(kinds(f.history("a")), "execution_started"+strings.Repeat(" big", i))
		f.answer(turn)
	}
	w.leave()
	f.until(func() bool { return f.figures().Workers == 0 })

	f.raise("a", "small")
	for range 4 {
		_, err := f.anyWorker().receive()
		f.equal(status.Code(err), codes.ResourceExhausted)
		f.until(func() bool { return f.figures().Workers == 0 })
		f.clock.Advance(time.Minute)
	}
	f.anyWorker()
	f.equal(f.finished("a").Failure.ErrorType, "HistoryTooLarge")
}
