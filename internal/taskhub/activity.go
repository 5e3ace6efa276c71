package taskhub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/depot"
	"github.com/peeklock/peeklock/internal/taskhub/pb"
)

func activityRequest(in *instance, task int32, s *pb.TaskScheduled) *pb.ActivityRequest {
	return &pb.ActivityRequest{
		Name: s.Name, Version: s.Version, Input: s.Input, Trace: s.Trace, Tags: s.Tags,
		TaskId: task, Instance: &pb.Instance{InstanceId: in.ID, ExecutionId: optional(in.Execution)},
	}
}

// queueActivity files a call that has no version under its orchestration's, which
// is the one that a worker with strict versioning filters its activities by.
func (c *change) queueActivity(in *instance, r *pb.ActivityRequest) error {
	if err := cmp.Or(checkSize("the input of activity "+r.Name, len(r.Input.GetValue())), checkTags(r.Tags)); err != nil {
		return err
	}
	lane, err := c.hub.workLane(c.ctx, activityLane, r.Name, cmp.Or(r.Version.GetValue(), in.Version))
	if err == nil {
		m := in.message()
		m.Body = c.encode(r)
		c.Send(m, lane)
	}
	return err
}

// prepareActivity returns no item for a call that nobody wants any more. One of a
// failed instance is kept for a rewind.
func (l *lease) prepareActivity(ctx context.Context) (*pb.WorkItem, error) {
	m := l.messages[0]
	wanted := func(in *instance) bool { return in.owns(m) && in.End != Terminated && in.End != Failed }
	var in *instance
	if err := l.worker.hub.depot.View(func(r *depot.Records) error {
		in = loadInstance(r, m.Subject)
		return nil
	}); err != nil {
		return nil, err
	}
	if !wanted(in) {
		return nil, l.settle(context.WithoutCancel(ctx), func(c *change) error {
			if in := c.instance(m.Subject); wanted(in) {
				return errOvertaken
			} else if in.owns(m) && in.End == Failed {
				c.push(stalledKey, in, &in.Stalled, m.Body)
			}
			return nil
		})
	}
	request, err := decode[pb.ActivityRequest](m.Body)
	if err != nil {
		return nil, err
	}
	m.Body = nil
	f, mine := l.worker.hub.flights.join(flightKey{caller{in.address, request.TaskId}, m.SequenceNumber})
	if !mine {
		return nil, l.follow(ctx, f)
	}
	l.flight = f
	return &pb.WorkItem{Kind: &pb.WorkItem_Activity{Activity: request}}, nil
}

// follow holds a call that a worker has had already, and stores what comes of that. If nothing does, the call goes back in line.
func (l *lease) follow(ctx context.Context, f *flight) error {
	l.standAside()
	select {
	case <-f.landed:
		if f.result != nil {
			return l.storeResult(ctx, f)
		}
	case <-ctx.Done():
	}
	return nil
}

// storeResult reads nothing, so a fan-out's results conflict with nothing. The turn drops a late one.
func (l *lease) storeResult(ctx context.Context, f *flight) error {
	err := l.settle(context.WithoutCancel(ctx), func(c *change) error {
		c.post(f.address, c.event(&pb.HistoryEvent{Kind: f.result.Kind}), time.Time{})
		return nil
	})
	if err == nil {
		l.worker.hub.flights.forget(f)
	}
	return err
}

// CompleteActivity records a result, in the commit that removes its call.
func (h *Hub) CompleteActivity(ctx context.Context, r *pb.ActivityResponse) error {
	l, err := h.claim(r.CompletionToken, activityLane)
	if err != nil {
		return err
	}
	failed := r.Failure
	if err := checkSize("the activity's result", len(r.Result.GetValue())+proto.Size(failed)); err != nil {
		failed = failure("PayloadTooLarge", err.Error())
	}
	e := &pb.HistoryEvent{Kind: &pb.HistoryEvent_TaskCompleted{TaskCompleted: &pb.TaskCompleted{TaskScheduledId: l.flight.Task, Result: r.Result}}}
	if failed != nil {
		e.Kind = &pb.HistoryEvent_TaskFailed{TaskFailed: &pb.TaskFailed{TaskScheduledId: l.flight.Task, Failure: failed}}
	}
	l.flight.result = e
	err = l.storeResult(ctx, l.flight)
	if err == nil || isFinal(err) || errors.Is(err, broker.ErrClosed) {
		h.flights.forget(l.flight)
		return l.answer(err)
	}
	l.end(broker.Settlement{Outcome: broker.Release})
	return fmt.Errorf("%w: the result is kept, to be stored when the hub can: %w", broker.ErrOutcomeUnknown, err)
}
