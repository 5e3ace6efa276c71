package taskhub

import (
	"cmp"
	"encoding/hex"
	"time"

	"github.com/google/uuid"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/taskhub/pb"
)

// How an instance comes, continues, ends and goes, whoever asks for it.

func newID() string {
	id := uuid.New()
	return hex.EncodeToString(id[:])
}

// create adds an instance in place of any that has the id.
func (c *change) create(id string, start *pb.ExecutionStarted) (*instance, error) {
	if err := checkID(id); err != nil {
		return nil, err
	}
	if old := c.instance(id); old != nil {
		c.stop(old, "", "it was replaced by a new instance with its id")
		c.remove(old)
	}
	in := &instance{address: address{ID: id, Session: newID()}, Created: c.now, Pending: true}
	if start.ScheduledStart != nil {
		if start.ScheduledStart.CheckValid() != nil {
			return nil, invalid("the scheduled start is out of range: use a time in the years 1 to 9999")
		}
		in.StartAt = start.ScheduledStart.AsTime().Truncate(time.Millisecond) // as a message holds it
	}
	c.after[id] = in
	return in, c.begin(in, start)
}

// begin gives an instance a new execution, whose first turn will take the start from its record.
func (c *change) begin(in *instance, start *pb.ExecutionStarted) error {
	if err := cmp.Or(checkSize("the input", len(start.Input.GetValue())), checkTags(start.Tags)); err != nil {
		return err
	}
	lane, err := c.hub.workLane(c.ctx, turnLane, start.Name, start.Version.GetValue())
	if err != nil {
		return err
	}
	in.Lane, in.Execution, in.Updated = lane.Name(), newID(), c.now
	in.Name, in.Version, in.Tags = start.Name, start.Version.GetValue(), start.Tags
	in.Begun, in.Open, in.Bytes, in.Span = false, 0, 0, nil
	start.Instance = &pb.Instance{InstanceId: in.ID, ExecutionId: optional(in.Execution)}
	c.Put(startKey+in.ID, c.encode(c.event(&pb.HistoryEvent{Kind: &pb.HistoryEvent_ExecutionStarted{ExecutionStarted: start}})))
	if in.StartAt.After(c.now) {
		c.post(in.address, nil, in.StartAt)
	} else {
		c.wake(in)
	}
	return nil
}

func (c *change) startOf(in *instance) *pb.ExecutionStarted {
	e, err := decode[pb.HistoryEvent](c.Get(startKey + in.ID))
	c.fault(err)
	return cmp.Or(e.GetExecutionStarted(), &pb.ExecutionStarted{})
}

var endStates = map[pb.Status]State{
	pb.Status_COMPLETED: Completed, pb.Status_FAILED: Failed, pb.Status_TERMINATED: Terminated, pb.Status_CANCELED: Terminated,
}

// finish ends an instance, and records the end after the given events.
func (c *change) finish(in *instance, end *pb.ExecutionCompleted, events ...*pb.HistoryEvent) {
	c.record(in, append(events, c.event(&pb.HistoryEvent{Kind: &pb.HistoryEvent_ExecutionCompleted{ExecutionCompleted: end}}))...)
	c.Put(endKey+in.ID, c.encode(end))
	in.End, in.Finished, in.Suspended = endStates[end.Status], c.now, false
	if in.End != Failed { // a rewind needs what is still to come
		c.empty(in)
	}
	if in.Trigger != nil {
		t := c.tally(in.Trigger.Binding)
		t.Finished, t.Seconds = t.Finished+1, t.Seconds+c.now.Sub(in.Trigger.Enqueued).Seconds()
	}
	if p := in.Parent; p != nil {
		// Reading the parent would set all children of a fan-out against its turns.
		if parent, known := c.after[p.ID]; known && (parent == nil || parent.End == Terminated) {
			return
		}
		e := &pb.HistoryEvent{Kind: &pb.HistoryEvent_ChildCompleted{ChildCompleted: &pb.TaskCompleted{TaskScheduledId: p.Task, Result: end.Result}}}
		if in.End != Completed {
			e = childFailed(p.Task, cmp.Or(end.Failure, failure("OrchestrationTerminated", "the sub-orchestration was terminated")))
		}
		c.post(p.address, c.event(e), time.Time{})
	}
}

func childFailed(task int32, f *pb.Failure) *pb.HistoryEvent {
	return &pb.HistoryEvent{Kind: &pb.HistoryEvent_ChildFailed{ChildFailed: &pb.TaskFailed{TaskScheduledId: task, Failure: f}}}
}

// failure is one that the server has found, which no retry would cure.
func failure(kind, message string) *pb.Failure {
	return &pb.Failure{ErrorType: kind, ErrorMessage: message, IsNonRetriable: true}
}

// stop ends an unfinished instance with no need of a worker. A turn under way is then stale.
func (c *change) stop(in *instance, output, why string) {
	if in.End != "" {
		return
	}
	end := &pb.ExecutionCompleted{Status: pb.Status_TERMINATED, Result: optional(output)}
	remark := &pb.Remark{Text: optional(cmp.Or(output, why))}
	c.finish(in, end, c.event(&pb.HistoryEvent{Kind: &pb.HistoryEvent_ExecutionTerminated{ExecutionTerminated: remark}}))
}

func (c *change) terminate(in *instance, output string, recursive bool) {
	c.stop(in, output, "")
	if recursive {
		for _, child := range c.children(in) {
			c.terminate(child, output, true)
		}
	}
}

func (c *change) children(in *instance) (all []*instance) {
	if !in.HasChildren {
		return nil
	}
	var ids []string
	for _, id := range c.Scan(under(childKey, in.Session), "") {
		ids = append(ids, string(id))
	}
	for _, id := range ids {
		if child := c.instance(id); child != nil && child.Parent != nil && child.Parent.Session == in.Session {
			all = append(all, child)
		}
	}
	return all
}

// empty deletes an instance's inbox and timers.
func (c *change) empty(in *instance) {
	if lane := c.lane(in.Lane); lane != nil {
		c.ClearSession(lane, broker.SessionID(in.Session))
	}
	c.drop(heldKey, in, &in.Held, in.Held.To)
	c.drop(stalledKey, in, &in.Stalled, in.Stalled.To)
}

// remove deletes a finished instance.
func (c *change) remove(in *instance) {
	c.empty(in)
	c.dropHistory(in)
	c.Delete(startKey + in.ID)
	c.Delete(endKey + in.ID)
	c.setStatus(in, "")
	c.after[in.ID] = nil
}

func (c *change) setStatus(in *instance, status string) {
	if status != "" {
		c.Put(statusKey+in.ID, []byte(status))
	} else if in.HasStatus {
		c.Delete(statusKey + in.ID)
	}
	in.HasStatus = status != ""
}
