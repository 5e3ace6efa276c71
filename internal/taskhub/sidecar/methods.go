package sidecar

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/taskhub"
	"github.com/peeklock/peeklock/internal/taskhub/pb"
)

type method struct {
	rights auth.Rights // any one of them
	serve  func(*call, grpc.ServerStream) error
}

const anyRight = auth.Send | auth.Listen

var methods = map[string]method{
	"Hello":         {anyRight, func(_ *call, s grpc.ServerStream) error { return s.SendMsg(&pb.Empty{}) }},
	"CreateTaskHub": {auth.Manage, createHub},
	"DeleteTaskHub": {auth.Manage, deleteHub},

	"StartInstance": {auth.Send, streams(start)},
	"RaiseEvent": {auth.Send, tells(func(ctx context.Context, h *taskhub.Hub, r *pb.EventSent) error {
		return h.Raise(ctx, r.InstanceId, r.Name, r.Input.GetValue())
	})},

	"GetInstance":               {anyRight, gets((*taskhub.Hub).Get)},
	"WaitForInstanceStart":      {anyRight, gets((*taskhub.Hub).AwaitStart)},
	"WaitForInstanceCompletion": {anyRight, gets((*taskhub.Hub).AwaitEnd)},
	"QueryInstances":            {anyRight, asks(query)},
	"ListInstanceIds":           {anyRight, asks(listIDs)},
	"StreamInstanceHistory":     {anyRight, streams(history)},

	"SuspendInstance": {auth.Manage, steers((*taskhub.Hub).Suspend)},
	"ResumeInstance":  {auth.Manage, steers((*taskhub.Hub).Resume)},
	"RewindInstance":  {auth.Manage, steers((*taskhub.Hub).Rewind)},
	"RestartInstance": {auth.Manage, asks(restart)},
	"PurgeInstances":  {auth.Manage, asks(purge)},
	"TerminateInstance": {auth.Manage, tells(func(ctx context.Context, h *taskhub.Hub, r *pb.TerminateRequest) error {
		return h.Terminate(ctx, r.InstanceId, r.Output.GetValue(), r.Recursive)
	})},

	"GetWorkItems": {auth.Listen, streams(work)},
	"CompleteOrchestratorTask": {auth.Listen, tells(func(ctx context.Context, h *taskhub.Hub, r *pb.OrchestratorResponse) error {
		return h.CompleteTurn(ctx, r)
	})},
	"CompleteActivityTask": {auth.Listen, tells(func(ctx context.Context, h *taskhub.Hub, r *pb.ActivityResponse) error {
		return h.CompleteActivity(ctx, r)
	})},
	"AbandonTaskOrchestratorWorkItem": {auth.Listen, tells(func(_ context.Context, h *taskhub.Hub, r *pb.AbandonRequest) error {
		return h.AbandonTurn(r.CompletionToken)
	})},
	"AbandonTaskActivityWorkItem": {auth.Listen, tells(func(_ context.Context, h *taskhub.Hub, r *pb.AbandonRequest) error {
		return h.AbandonActivity(r.CompletionToken)
	})},
}

// streams makes a method on a hub, which its first use creates.
func streams[In any](serve func(*call, *taskhub.Hub, *In, grpc.ServerStream) error) func(*call, grpc.ServerStream) error {
	return func(c *call, s grpc.ServerStream) error {
		in := new(In)
		if err := s.RecvMsg(in); err != nil {
			return err
		}
		h, err := c.service.OpenHub(s.Context(), c.hubName)
		if err != nil {
			return err
		}
		return serve(c, h, in, s)
	}
}

// asks makes a method with one answer.
func asks[In, Out any](serve func(context.Context, *taskhub.Hub, *In) (Out, error)) func(*call, grpc.ServerStream) error {
	return streams(func(_ *call, h *taskhub.Hub, in *In, s grpc.ServerStream) error {
		out, err := serve(s.Context(), h, in)
		if err != nil {
			return err
		}
		return s.SendMsg(out)
	})
}

// tells makes a method whose answer is empty.
func tells[In any](serve func(context.Context, *taskhub.Hub, *In) error) func(*call, grpc.ServerStream) error {
	return asks(func(ctx context.Context, h *taskhub.Hub, in *In) (*pb.Empty, error) {
		return &pb.Empty{}, serve(ctx, h, in)
	})
}

func steers(steer func(h *taskhub.Hub, ctx context.Context, id, reason string) error) func(*call, grpc.ServerStream) error {
	return tells(func(ctx context.Context, h *taskhub.Hub, r *pb.ReasonRequest) error {
		return steer(h, ctx, r.InstanceId, r.Reason.GetValue())
	})
}

func gets(get func(*taskhub.Hub, context.Context, string, bool) (*taskhub.Report, error)) func(*call, grpc.ServerStream) error {
	return asks(func(ctx context.Context, h *taskhub.Hub, r *pb.GetInstanceRequest) (*pb.GetInstanceResponse, error) {
		found, err := get(h, ctx, r.InstanceId, r.WithPayloads)
		if errors.Is(err, broker.ErrEntityNotFound) {
			return &pb.GetInstanceResponse{}, nil
		} else if err != nil {
			return nil, err
		}
		return &pb.GetInstanceResponse{Exists: true, State: found.Proto(h.Offset())}, nil
	})
}

func createHub(c *call, s grpc.ServerStream) error {
	var r pb.CreateTaskHubRequest
	if err := s.RecvMsg(&r); err != nil {
		return err
	}
	if r.RecreateIfExists {
		if err := c.service.DeleteHub(s.Context(), c.hubName); err != nil && !errors.Is(err, broker.ErrEntityNotFound) {
			return err
		}
	}
	if _, err := c.service.OpenHub(s.Context(), c.hubName); err != nil {
		return err
	}
	return s.SendMsg(&pb.Empty{})
}

func deleteHub(c *call, s grpc.ServerStream) error {
	if err := c.service.DeleteHub(s.Context(), c.hubName); err != nil {
		return err
	}
	return s.SendMsg(&pb.Empty{})
}

func work(c *call, h *taskhub.Hub, r *pb.GetWorkItemsRequest, s grpc.ServerStream) error {
	expired := func() bool { return c.grant.Expired(clockx.Real().Now()) }
	return h.Work(s.Context(), r, func(item *pb.WorkItem) error { return s.SendMsg(item) }, expired)
}

func history(_ *call, h *taskhub.Hub, r *pb.InstanceRef, s grpc.ServerStream) error {
	return h.History(r.InstanceId, r.ExecutionId.GetValue(), func(chunk *pb.HistoryChunk) error { return s.SendMsg(chunk) })
}

// onBrokerClock translates a time that a client has taken from its own clock.
func onBrokerClock(h *taskhub.Hub, t *timestamppb.Timestamp) time.Time {
	if t == nil || t.AsTime().IsZero() {
		return time.Time{}
	}
	return t.AsTime().Add(h.Offset())
}

func start(c *call, h *taskhub.Hub, r *pb.CreateInstanceRequest, s grpc.ServerStream) error {
	if r.ScheduledStart != nil {
		r.ScheduledStart = timestamppb.New(onBrokerClock(h, r.ScheduledStart))
	}
	id, err := h.Start(s.Context(), r, c.manages)
	if err != nil {
		return err
	}
	return s.SendMsg(&pb.InstanceRef{InstanceId: id})
}

func restart(ctx context.Context, h *taskhub.Hub, r *pb.RestartRequest) (*pb.InstanceRef, error) {
	id, err := h.Restart(ctx, r.InstanceId, r.WithNewId)
	return &pb.InstanceRef{InstanceId: id}, err
}

func pageSize(asked int32) int {
	if asked <= 0 {
		return 100
	}
	return int(min(asked, 1000))
}

func continuation(cursor string) *wrapperspb.StringValue {
	if cursor == "" {
		return nil
	}
	return wrapperspb.String(cursor)
}

func query(ctx context.Context, h *taskhub.Hub, r *pb.QueryRequest) (*pb.QueryResponse, error) {
	q := r.Query
	filter := taskhub.Filter{
		States: taskhub.StatesOf(q.GetStatuses()), IDPrefix: q.GetIdPrefix().GetValue(),
		CreatedFrom: onBrokerClock(h, q.GetCreatedFrom()), CreatedTo: onBrokerClock(h, q.GetCreatedTo()),
	}
	page, next, err := h.List(ctx, filter, q.GetContinuation().GetValue(), pageSize(q.GetMaxCount()), q.GetWithPayloads())
	answer := &pb.QueryResponse{Continuation: continuation(next)}
	for _, found := range page {
		answer.States = append(answer.States, found.Proto(h.Offset()))
	}
	return answer, err
}

func listIDs(ctx context.Context, h *taskhub.Hub, r *pb.ListIdsRequest) (*pb.ListIdsResponse, error) {
	filter := taskhub.Filter{States: taskhub.StatesOf(r.Statuses), FinishedFrom: onBrokerClock(h, r.CompletedFrom), FinishedTo: onBrokerClock(h, r.CompletedTo)}
	page, next, err := h.List(ctx, filter, r.Continuation.GetValue(), pageSize(r.PageSize), false)
	answer := &pb.ListIdsResponse{Continuation: continuation(next)}
	for _, found := range page {
		answer.InstanceIds = append(answer.InstanceIds, found.ID())
	}
	return answer, err
}

func purge(ctx context.Context, h *taskhub.Hub, r *pb.PurgeRequest) (_ *pb.PurgeResponse, err error) {
	var n int
	switch f := r.GetFilter(); {
	case f != nil:
		filter := taskhub.Filter{States: taskhub.StatesOf(f.Statuses), CreatedFrom: onBrokerClock(h, f.CreatedFrom), CreatedTo: onBrokerClock(h, f.CreatedTo)}
		n, err = h.PurgeAll(ctx, filter, r.Recursive)
	case r.GetBatch() != nil:
		n, err = h.PurgeEach(ctx, r.GetBatch().InstanceIds, taskhub.Filter{}, r.Recursive)
	default:
		if n, err = h.Purge(ctx, r.GetInstanceId(), r.Recursive); errors.Is(err, broker.ErrEntityNotFound) {
			err = nil // the SDKs expect a count of zero
		}
	}
	return &pb.PurgeResponse{Deleted: int32(n), IsComplete: wrapperspb.Bool(true)}, err
}
