package sidecar

import (
	"encoding/json"
	"errors"
	"fmt"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/peeklock/peeklock/internal/depot"
	"github.com/peeklock/peeklock/internal/taskhub"
	"github.com/peeklock/peeklock/internal/taskhub/pb"
	"github.com/peeklock/peeklock/internal/wire"
)

func TestTheWorkOfAnEndedExecutionIsDropped(t *testing.T) {
	for _, how := range []string{"terminate", "purge", "continue"} {
		f := serve(t)
		w := f.worker(&pb.GetWorkItemsRequest{MaxActivities: 1})
		f.start("order", "a")
		f.answer(w.turn("execution_started"), schedule(1, "pay", ""), schedule(2, "pay", ""), f.timer(3, time.Minute))
		running := w.activity("pay")
		f.raise("a", "first")
		turn := w.turn("first")
		f.raise("a", "second")
		if how == "continue" {
			again := end(pb.Status_CONTINUED_AS_NEW, "2")
			again.GetComplete().CarryoverEvents = turn.GetOrchestrator().NewEvents[1:]
			f.answer(turn, again)
			f.answer(w.turn("execution_started first second"))
			f.equal(f.get("a").Input, "2")
		} else {
			if f.do("TerminateInstance", &pb.TerminateRequest{InstanceId: "a"}); how == "purge" {
				f.equal(must(f.hub.Purge(t.Context(), "a", false)), 1)
			}
			f.start("order", "a")
			f.answer(w.turn("execution_started"))
			f.answer(turn, done())
		}
		f.succeed(running, "late")
		f.advance(time.Hour)
		f.idle()
		f.raise("a", "last")
		f.answer(w.turn("last"))
		f.equal(f.figures().Instances, wire.TaskCounts{Waiting: 1})
	}
}

func TestASuspendedInstanceKeepsItsEventsInOrderAndNothingInLine(t *testing.T) {
	f := serve(t)
	w := f.anyWorker()
	f.start("order", "a")
	f.answer(w.turn("execution_started"), f.timer(1, time.Minute))
	f.raise("a", "one")
	overtaken := w.turn("one")
	for range 2 {
		f.do("SuspendInstance", &pb.ReasonRequest{InstanceId: "a"})
	}
	f.answer(overtaken, done())
	f.advance(time.Hour)
	f.raise("a", "two")
	f.idle()
	f.equal(f.get("a").Status, "suspended")

	f.restart()
	f.raise("a", "three")
	f.do("ResumeInstance", &pb.ReasonRequest{InstanceId: "a"})
	turn := f.anyWorker().turn("one timer_fired two three")
	f.equal(kinds(turn.GetOrchestrator().PastEvents), "execution_started timer_created execution_suspended execution_resumed")
}

func TestAScheduledStartComesBeforeEarlierEvents(t *testing.T) {
	f := serve(t)
	w := f.anyWorker()
	must(f.hub.Start(t.Context(), &pb.CreateInstanceRequest{Name: "order", InstanceId: "a", ScheduledStart: timestamppb.New(f.clock.Now().Add(time.Hour))}, false))
	f.raise("a", "early")
	f.advance(59 * time.Minute)
	f.equal(f.get("a").Status, "pending")
	f.clock.Advance(time.Minute)
	w.turn("execution_started early")
}

func TestARewindRunsAgainOnlyWhatEndedTheInstance(t *testing.T) {
	f := serve(t)
	w := f.worker(&pb.GetWorkItemsRequest{MaxActivities: 1})
	f.start("order", "a")
	f.answer(w.turn("execution_started"), schedule(1, "optional", ""))
	f.fail(w.activity("optional"))
	f.answer(w.turn("task_failed"), schedule(2, "call", "x"))
	f.fail(w.activity("call"))
	f.answer(w.turn("task_failed"), f.timer(3, time.Second))
	f.clock.Advance(time.Second)
	f.answer(w.turn("timer_fired"), schedule(2, "call", "x"), schedule(4, "call", "slow"), schedule(5, "call", "unstarted"))
	f.refused(codes.FailedPrecondition, "only a failed", "RewindInstance", &pb.ReasonRequest{InstanceId: "a"})
	f.fail(w.activity("call"))
	items := []*pb.WorkItem{w.next(), w.next()}
	if items[0].GetActivity() != nil {
		items[0], items[1] = items[1], items[0]
	}
	f.answer(items[0], end(pb.Status_FAILED, ""))
	f.succeed(items[1], "kept")
	f.idle()

	var steps []string
	for _, s := range must(f.hub.Timeline("a", "", 0, 100, 100)).Steps {
		steps = append(steps, fmt.Sprint(s.Name, ":", s.Status, ":", len(s.Retries)))
	}
	f.equal(steps, []string{"optional:failed:0", "call:failed:1", "call:canceled:0", "call:canceled:0"})

	f.clock.Advance(time.Hour)
	f.do("RewindInstance", &pb.ReasonRequest{InstanceId: "a"})
	var ran []int32
	for len(ran) < 2 {
		if item := w.next(); item.GetActivity() != nil {
			ran = append(ran, item.GetActivity().TaskId)
			f.succeed(item, "again")
		} else {
			f.answer(item)
		}
	}
	f.equal(ran, []int32{2, 5})
	w.run(untilEvent)
	f.idle()
	f.equal(f.get("a").Status, "waiting")
	page := must(f.hub.Timeline("a", "", 0, 100, 100))
	f.equal([]string{page.Steps[1].Output, page.Steps[2].Output, page.Steps[4].Kind}, []string{"again", "kept", "rewound"})
	rewound := must(f.hub.Timeline("a", "Retried", 0, 100, 100)).Steps[0]
	f.equal([]any{len(rewound.Retries), rewound.Retries[1].Failure.Type, rewound.Started}, []any{2, "Busy", f.clock.Now().UTC()})
}

func TestARewindLeavesARetryThatWasStillToCome(t *testing.T) {
	f := serve(t)
	w := f.anyWorker()
	f.start("order", "a")
	f.answer(w.turn("execution_started"), schedule(1, "call", "1"), schedule(2, "call", "2"))
	retried, fatal := w.activity("call"), w.activity("call")
	f.fail(retried)
	f.answer(w.turn("task_failed"), f.timer(3, time.Hour))
	f.fail(fatal)
	f.answer(w.turn("task_failed"), end(pb.Status_FAILED, ""))
	w.leave()
	f.until(func() bool { return f.figures().Workers == 0 })

	f.do("RewindInstance", &pb.ReasonRequest{InstanceId: "a"})
	f.equal(kinds(f.history("a")), "execution_started task_scheduled task_scheduled task_failed timer_created execution_rewound")
	f.clock.Advance(time.Hour)
	f.equal(f.figures().Activities.Queued, 1)
	f.worker(&pb.GetWorkItemsRequest{Filters: &pb.WorkItemFilters{Orchestrations: []*pb.Filter{{Name: "order"}}}}).turn("timer_fired")
}

func TestTerminationAndPurgeReachChildrenAndLeaveNoRecord(t *testing.T) {
	f := serve(t)
	w := f.anyWorker()
	f.start("order", "a")
	f.answer(w.turn("execution_started"), child(1, "order", "b"))
	f.answer(w.turn("execution_started"), child(1, "order", "c"))
	turn := answerOf(w.turn("execution_started"), child(1, "order", "a"), f.timer(2, time.Hour))
	turn.CustomStatus = text("1")
	f.do("CompleteOrchestratorTask", turn)
	f.answer(w.turn("child_failed"))
	f.refused(codes.FailedPrecondition, "terminate it first", "PurgeInstances", &pb.PurgeRequest{Kind: &pb.PurgeRequest_InstanceId{InstanceId: "a"}})

	f.do("TerminateInstance", &pb.TerminateRequest{InstanceId: "b", Recursive: true})
	f.answer(w.turn("child_failed"), done())
	f.equal(f.figures().Instances, wire.TaskCounts{Completed: 1, Terminated: 2})
	f.equal(kinds(f.history("b")), "execution_started child_created execution_terminated execution_completed")
	f.equal(must(f.hub.Purge(t.Context(), "a", true)), 3)
	f.equal(f.figures().Instances, wire.TaskCounts{})
	check(must(depot.Find(f.namespace, "taskhub/default")).View(func(r *depot.Records) error {
		for key := range r.Scan("", "") {
			if key != "sweep" && key[:6] != "tally/" {
				t.Errorf("%q is left", key)
			}
		}
		return nil
	}))
}

func TestAnIDIsReusedOnlyAsThePolicySays(t *testing.T) {
	f := serve(t)
	f.start("order", "a")
	with := func(s ...pb.Status) *pb.CreateInstanceRequest {
		return &pb.CreateInstanceRequest{Name: "other", InstanceId: "a", ReusePolicy: &pb.ReusePolicy{Replaceable: s}}
	}
	f.refused(codes.AlreadyExists, "pending", "StartInstance", &pb.CreateInstanceRequest{Name: "order", InstanceId: "a"})
	f.refused(codes.AlreadyExists, "pending", "StartInstance", with(pb.Status_FAILED))
	f.refused(codes.FailedPrecondition, "terminate it first", "RestartInstance", &pb.RestartRequest{InstanceId: "a"})
	f.do("StartInstance", with(pb.Status_PENDING))
	f.equal(f.get("a").Name, "other")
	f.equal(f.figures().Turns.Queued, 1)
	f.refused(codes.InvalidArgument, "one line", "StartInstance", &pb.CreateInstanceRequest{Name: "order", InstanceId: "a\x00b"})
	f.refused(codes.NotFound, "no instance", "RaiseEvent", &pb.EventSent{InstanceId: "b", Name: "e"})

	elsewhere := metadata.AppendToOutgoingContext(t.Context(), "taskhub", "Other")
	check(f.conn.Invoke(elsewhere, pathPrefix+"StartInstance", with(), &pb.Empty{}))
	f.equal(len(f.service.Hubs()), 2)
	check(f.conn.Invoke(elsewhere, pathPrefix+"DeleteTaskHub", &pb.Empty{}, &pb.Empty{}))
	f.restart()
	f.equal(len(f.service.Hubs()), 1)
}

func TestFinishedInstancesGoWhenTheirRetentionEnds(t *testing.T) {
	const day = 24 * time.Hour
	f := serve(t)
	finish := func(id string) {
		f.start("order", id)
		check(f.hub.Terminate(t.Context(), id, "", false))
	}
	for i := range 150 {
		finish(fmt.Sprint(i))
	}
	f.advance(10 * day)
	finish("later")
	f.restart()
	f.advance(20*day - time.Second)
	f.equal(f.figures().Instances.Terminated, 151)
	f.advance(time.Second)
	f.equal(f.figures().Instances.Terminated, 1)

	must(f.service.PutHub(t.Context(), "default", wire.TaskHubSettings{Retention: "1h"}))
	f.advance(0)
	f.equal(f.figures().Instances.Terminated, 0)
	finish("last")
	f.advance(time.Hour)
	f.equal(f.figures().Instances.Terminated, 0)
}

func TestOnlyADecisionRaisesAnApproval(t *testing.T) {
	f := serve(t)
	must(f.service.PutHub(t.Context(), "default", wire.TaskHubSettings{ApprovalEvents: []string{"Sign-Off", "İzin"}}))
	f.start("order", "a")
	for _, name := range []string{"peeklock.approval", "PEEKLOCK.APPROVAL.legal", "pee\u212alock.approval", "sign-off", "ſign-oﬀ", "sıgn-off", "i\u0307zin"} {
		f.refused(codes.PermissionDenied, "only the server", "RaiseEvent", &pb.EventSent{InstanceId: "a", Name: name})
	}
	if _, err := f.hub.Decide(t.Context(), "a", "ann", wire.TaskDecision{Decision: "approved", Event: "open"}); err == nil {
		t.Error("a decision raised an event that anyone can")
	}
	must(f.hub.Decide(t.Context(), "a", "ann", wire.TaskDecision{Decision: "rejected", Event: "sign-off"}))
	var stamp wire.TaskApproval
	turn := f.anyWorker().turn("execution_started sign-off")
	check(json.Unmarshal([]byte(turn.GetOrchestrator().NewEvents[2].GetEventRaised().Input.Value), &stamp))
	f.equal(stamp, wire.TaskApproval{Approver: "ann", Decision: "rejected", Timestamp: f.clock.Now().UTC(), Operation: "a"})
	f.answer(turn, done())
	_, err := f.hub.Decide(t.Context(), "a", "bob", wire.TaskDecision{Decision: "approved"})
	f.equal(errors.Is(err, taskhub.ErrWrongState), true)
}
