package taskhub

import (
	"cmp"
	"context"
	"slices"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/taskhub/pb"
)

// What a client or an operator does to an instance. None of it needs a worker.

// Start adds an instance and returns its id. Its scheduled start is by the broker's clock.
// Its reuse policy replaces an unfinished instance only for a caller who may terminate one.
func (h *Hub) Start(ctx context.Context, r *pb.CreateInstanceRequest, mayTerminate bool) (string, error) {
	id := cmp.Or(r.InstanceId, newID())
	return id, h.change(ctx, func(c *change) error {
		if old := c.instance(id); old != nil && !mayReplace(old, r.ReusePolicy) {
			return refuse(broker.ErrEntityAlreadyExists, "instance %q exists already, and is %s: choose another id", id, old.state())
		} else if old != nil && old.End == "" && !mayTerminate {
			return refuse(ErrReserved, "instance %q is %s, and replacing it would terminate it, which needs the Manage right: choose another id", id, old.state())
		}
		_, err := c.create(id, &pb.ExecutionStarted{
			Name: r.Name, Version: r.Version, Input: r.Input, ScheduledStart: r.ScheduledStart, Trace: r.Trace, Tags: r.Tags,
		})
		return err
	})
}

func mayReplace(old *instance, policy *pb.ReusePolicy) bool {
	if policy == nil {
		return old.End != ""
	}
	return slices.Contains(policy.Replaceable, statuses[old.state()])
}

// Restart runs an instance again from its input, and returns the id of the new one.
func (h *Hub) Restart(ctx context.Context, id string, withNewID bool) (string, error) {
	next := id
	if withNewID {
		next = newID()
	}
	return next, h.changeInstance(ctx, id, func(c *change, old *instance) error {
		if old.End == "" && !withNewID {
			return wrongState(old, "terminate it first, or restart it with a new id")
		}
		start := c.startOf(old)
		start.Parent, start.ScheduledStart = nil, nil
		in, err := c.create(next, start)
		if err == nil {
			in.Trigger = old.Trigger
		}
		return err
	})
}

// Terminate ends an instance at once. One that has finished stays as it is.
func (h *Hub) Terminate(ctx context.Context, id, output string, recursive bool) error {
	if err := checkSize("the output", len(output)); err != nil {
		return err
	}
	return h.changeInstance(ctx, id, func(c *change, in *instance) error {
		c.terminate(in, output, recursive)
		return nil
	})
}

// Suspend gives an instance no more turns. Its events, results and timers are kept for it.
func (h *Hub) Suspend(ctx context.Context, id, reason string) error {
	return h.setSuspended(ctx, id, true, reason)
}

// Resume undoes [Hub.Suspend].
func (h *Hub) Resume(ctx context.Context, id, reason string) error {
	return h.setSuspended(ctx, id, false, reason)
}

// In a history nothing comes between a suspension and its end, so a replay passes over both.
func (h *Hub) setSuspended(ctx context.Context, id string, suspended bool, reason string) error {
	if err := checkSize("the reason", len(reason)); err != nil {
		return err
	}
	remark := &pb.Remark{Text: optional(reason)}
	return h.changeInstance(ctx, id, func(c *change, in *instance) error {
		switch {
		case in.End != "":
			return wrongState(in, "only an unfinished instance can be suspended or resumed")
		case in.Suspended == suspended:
		case suspended:
			c.record(in, c.event(&pb.HistoryEvent{Kind: &pb.HistoryEvent_ExecutionSuspended{ExecutionSuspended: remark}}))
		default:
			c.record(in, c.event(&pb.HistoryEvent{Kind: &pb.HistoryEvent_ExecutionResumed{ExecutionResumed: remark}}))
			c.wake(in)
		}
		in.Suspended = suspended
		return nil
	})
}
