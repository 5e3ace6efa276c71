package taskhub

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/peeklock/peeklock/internal/depot"
	"github.com/peeklock/peeklock/internal/taskhub/pb"
	"github.com/peeklock/peeklock/internal/wire"
)

var statuses = map[State]pb.Status{
	Pending: pb.Status_PENDING, Running: pb.Status_RUNNING, Waiting: pb.Status_RUNNING, Suspended: pb.Status_SUSPENDED,
	Completed: pb.Status_COMPLETED, Failed: pb.Status_FAILED, Terminated: pb.Status_TERMINATED,
}

// Report is an instance at one moment.
type Report struct {
	in                    *instance
	input, output, status string
	failure               *pb.Failure
}

func report(r *depot.Records, in *instance, payloads bool) (*Report, error) {
	found := &Report{in: in}
	if in.End == Failed || in.End != "" && payloads {
		end, err := decode[pb.ExecutionCompleted](r.Get(endKey + in.ID))
		if err != nil {
			return nil, err
		}
		if found.failure = end.Failure; payloads {
			found.output = end.Result.GetValue()
		}
	}
	if !payloads {
		return found, nil
	}
	start, err := decode[pb.HistoryEvent](r.Get(startKey + in.ID))
	found.input, found.status = start.GetExecutionStarted().GetInput().GetValue(), string(r.Get(statusKey+in.ID))
	return found, err
}

// Get reports on an instance.
func (h *Hub) Get(ctx context.Context, id string, payloads bool) (*Report, error) {
	return h.await(ctx, id, payloads, func(*instance) bool { return true })
}

// AwaitStart is [Hub.Get] once the instance has had a turn or has finished.
func (h *Hub) AwaitStart(ctx context.Context, id string, payloads bool) (*Report, error) {
	return h.await(ctx, id, payloads, func(in *instance) bool { return !in.Pending || in.End != "" })
}

// AwaitEnd is [Hub.Get] once the instance has finished.
func (h *Hub) AwaitEnd(ctx context.Context, id string, payloads bool) (*Report, error) {
	return h.await(ctx, id, payloads, func(in *instance) bool { return in.End != "" })
}

func (h *Hub) await(ctx context.Context, id string, payloads bool, ready func(*instance) bool) (found *Report, err error) {
	cut := h.depot.Await(ctx, instanceKey+id, func(r *depot.Records) bool {
		if in := loadInstance(r, id); in == nil {
			err = notFound(id)
		} else if ready(in) {
			found, err = report(r, in, payloads)
		}
		return found != nil || err != nil
	})
	return found, cmp.Or(cut, err)
}

// ID returns the instance's id.
func (r *Report) ID() string { return r.in.ID }

func (r *Report) size() int {
	size := 256 + len(r.in.ID) + len(r.in.Name) + len(r.input) + len(r.output) + len(r.status)
	for name, value := range r.in.Tags {
		size += len(name) + len(value) + 8
	}
	return size + len(r.failure.GetErrorMessage()) + len(r.failure.GetStackTrace().GetValue())
}

// Proto is for an SDK, whose clock is behind the broker's by offset.
func (r *Report) Proto(offset time.Duration) *pb.State {
	stamp := func(t time.Time) *timestamppb.Timestamp {
		if t.IsZero() {
			return nil
		}
		return timestamppb.New(t.Add(-offset))
	}
	in := r.in
	return &pb.State{
		InstanceId: in.ID, Name: in.Name, Version: optional(in.Version), Status: statuses[in.state()], ExecutionId: optional(in.Execution),
		Created: stamp(in.Created), LastUpdated: stamp(in.Updated), ScheduledStart: stamp(in.StartAt), Completed: stamp(in.Finished),
		Input: optional(r.input), Output: optional(r.output), CustomStatus: optional(r.status), Failure: r.failure,
		ParentInstanceId: optional(cmp.Or(in.Parent, &caller{}).ID), Tags: in.Tags,
	}
}

// Wire is for the JSON API.
func (r *Report) Wire() wire.TaskInstance {
	in := r.in
	shown := wire.TaskInstance{
		ID: in.ID, Name: in.Name, Version: in.Version, Status: string(in.state()), Parent: cmp.Or(in.Parent, &caller{}).ID, Tags: in.Tags,
		Created: in.Created, Updated: in.Updated, StartAt: in.StartAt, Finished: in.Finished,
		Input: r.input, Output: r.output, CustomStatus: r.status, Failure: describeFailure(r.failure),
	}
	if t := in.Trigger; t != nil {
		shown.Trigger = &wire.TaskTrigger{Binding: t.Binding, Entity: t.Entity, MessageID: t.MessageID, SequenceNumber: t.SequenceNumber, Enqueued: t.Enqueued}
	}
	return shown
}
