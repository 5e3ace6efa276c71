package taskhub

import (
	"cmp"
	"fmt"
	"maps"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/taskhub/pb"
)

// act carries out a turn's actions, and records them after the events that led to them.
func (c *change) act(in *instance, events []*pb.HistoryEvent, actions []*pb.Action) error {
	var end *pb.Complete
	for _, a := range actions {
		end = cmp.Or(end, a.GetComplete())
	}
	failed, continued := end.GetStatus() == pb.Status_FAILED, end.GetStatus() == pb.Status_CONTINUED_AS_NEW
	for _, a := range actions {
		// Nobody would wait for these. After a rewind the replay asks for them again.
		if a.GetCreateTimer() != nil && end != nil || a.GetScheduleTask() != nil && (failed || continued) || a.GetCreateChild() != nil && failed {
			continue
		}
		e := &pb.HistoryEvent{EventId: a.Id, Timestamp: timestamppb.New(c.now)}
		if err := c.carryOut(in, a, e); err != nil {
			return err
		}
		if e.Kind != nil && !failed {
			events = append(events, e)
		}
	}
	switch err := checkSize("the orchestration's result", len(end.GetResult().GetValue())+proto.Size(end.GetFailure())); {
	case err != nil:
		return err
	case in.End != "": // it has terminated itself
	case end == nil:
		c.record(in, events...)
	case continued:
		return c.continueAsNew(in, end)
	case endStates[end.Status] == "":
		return invalid("an orchestration cannot end as %v", end.Status)
	default:
		c.finish(in, &pb.ExecutionCompleted{Status: end.Status, Result: end.Result, Failure: end.Failure}, events...)
	}
	return nil
}

// carryOut fills in the event of an action that has one.
func (c *change) carryOut(in *instance, action *pb.Action, e *pb.HistoryEvent) error {
	switch a := action.Kind.(type) {
	case *pb.Action_ScheduleTask:
		s := a.ScheduleTask
		scheduled := &pb.TaskScheduled{Name: s.Name, Version: s.Version, Input: s.Input, Trace: s.Trace, Tags: s.Tags}
		e.Kind = &pb.HistoryEvent_TaskScheduled{TaskScheduled: scheduled}
		in.Open++
		return c.queueActivity(in, activityRequest(in, action.Id, scheduled))
	case *pb.Action_CreateChild:
		a.CreateChild.InstanceId = cmp.Or(a.CreateChild.InstanceId, fmt.Sprintf("%s:%04x", in.Execution, action.Id))
		e.Kind = &pb.HistoryEvent_ChildCreated{ChildCreated: a.CreateChild}
		in.Open++
		return c.createChild(in, action.Id, a.CreateChild)
	case *pb.Action_CreateTimer:
		e.Kind = &pb.HistoryEvent_TimerCreated{TimerCreated: a.CreateTimer}
		return c.setTimer(in, action.Id, a.CreateTimer.FireAt)
	case *pb.Action_SendEvent:
		sent := &pb.EventSent{InstanceId: a.SendEvent.Instance.GetInstanceId(), Name: a.SendEvent.Name, Input: a.SendEvent.Data}
		e.Kind = &pb.HistoryEvent_EventSent{EventSent: sent}
		return c.sendEvent(sent)
	case *pb.Action_Terminate:
		if target := c.instance(a.Terminate.InstanceId); target != nil {
			c.terminate(target, a.Terminate.Output.GetValue(), a.Terminate.Recursive)
		}
		return checkSize("the output", len(a.Terminate.Output.GetValue()))
	case *pb.Action_Complete:
		return nil
	case *pb.Action_SendEntityMessage:
		return ErrNoEntities
	}
	return invalid("action %d is of a kind that this server does not know: use an older SDK", action.Id)
}

func (c *change) setTimer(in *instance, id int32, fireAt *timestamppb.Timestamp) error {
	if fireAt.CheckValid() != nil {
		return invalid("timer %d has no valid time: use one in the years 1 to 9999", id)
	}
	fired := c.event(&pb.HistoryEvent{Kind: &pb.HistoryEvent_TimerFired{TimerFired: &pb.Timer{FireAt: fireAt, TimerId: id}}})
	var at time.Time
	if fireAt.AsTime().After(c.now) {
		at, fired.Timestamp = due(fireAt.AsTime()), fireAt
	}
	c.post(in.address, fired, at)
	return nil
}

// sendEvent has nobody to tell that the target is missing or has finished.
func (c *change) sendEvent(e *pb.EventSent) error {
	if err := cmp.Or(checkID(e.InstanceId), c.hub.checkEvent(e.Name, e.Input.GetValue())); err != nil {
		return err
	}
	if target := c.instance(e.InstanceId); target != nil && target.End == "" {
		return c.raise(target, e.Name, e.Input.GetValue())
	}
	return nil
}

// createChild replaces a finished instance, since a retry uses the id again.
func (c *change) createChild(in *instance, task int32, r *pb.ChildCreated) error {
	if old := c.instance(r.InstanceId); old != nil && old.End == "" {
		taken := failure("OrchestrationAlreadyExists", fmt.Sprintf("instance %q exists already, and is %s: choose another id", old.ID, old.state()))
		c.post(in.address, c.event(childFailed(task, taken)), time.Time{})
		return nil
	}
	child, err := c.create(r.InstanceId, &pb.ExecutionStarted{
		Name: r.Name, Version: r.Version, Input: r.Input, Trace: r.Trace, Tags: r.Tags,
		Parent: &pb.Parent{
			TaskScheduledId: task, Name: optional(in.Name), Version: optional(in.Version),
			Instance: &pb.Instance{InstanceId: in.ID, ExecutionId: optional(in.Execution)},
		},
	})
	if err == nil {
		child.Parent, in.HasChildren = &caller{in.address, task}, true
	}
	return err
}

func (c *change) continueAsNew(in *instance, end *pb.Complete) error {
	if lane := c.lane(in.Lane); lane != nil {
		c.CancelTimers(lane, broker.SessionID(in.Session))
	}
	c.dropHistory(in)
	for _, e := range end.CarryoverEvents {
		if e.GetEventRaised() != nil {
			c.push(heldKey, in, &in.Held, c.encode(e))
		}
	}
	start := c.startOf(in)
	start.Input, start.ScheduledStart = end.Result, nil
	if end.NewVersion.GetValue() != "" {
		start.Version = end.NewVersion
	}
	if start.Tags == nil {
		start.Tags = map[string]string{}
	}
	maps.Copy(start.Tags, end.Tags)
	return c.begin(in, start)
}
