package taskhub

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/depot"
	"github.com/peeklock/peeklock/internal/taskhub/pb"
)

const (
	maxInbox = 1000 // messages in one turn

	// maxOversized is how often a worker is sent more than it probably takes. Each
	// time it loses its stream, and with that its other work.
	maxOversized = 4
)

// turn is what a worker was shown of an instance.
type turn struct {
	seen   *instance
	events []*pb.HistoryEvent // the new ones

	parts  *pb.OrchestratorResponse // of an answer that comes in several
	chunks int32
	size   int
}

// wantsTurn reports whether a lease's messages are a reason to run the instance now.
func (l *lease) wantsTurn(in *instance, now time.Time) bool {
	return slices.ContainsFunc(l.messages, in.owns) && in.End == "" && !in.Suspended && !in.StartAt.After(now) && in.Lane == l.lane.Name()
}

// prepareTurn returns no item if the instance can have no turn.
func (l *lease) prepareTurn(ctx context.Context) (_ *pb.WorkItem, err error) {
	h, ctx := l.worker.hub, context.WithoutCancel(ctx)
	if l.messages, err = l.session.ReceiveBatch(ctx, actors.ReceiveOptions{Max: maxInbox, NoWait: true}); errors.Is(err, broker.ErrNoMessage) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var request *pb.OrchestratorRequest
	err = h.depot.View(func(r *depot.Records) (err error) {
		if in, now := loadInstance(r, l.messages[0].Subject), h.clock.Now(); l.wantsTurn(in, now) {
			request, err = l.openTurn(r, in, now)
		}
		return err
	})
	switch {
	case err != nil:
		return nil, err
	case request == nil:
		return nil, l.settle(ctx, l.shelve)
	case l.deliveries() > maxOversized && !request.RequiresHistoryStreaming && proto.Size(request) > grpcDefaultLimit:
		return nil, l.failTurn(ctx, failure("HistoryTooLarge", fmt.Sprintf("workers gave up on a turn of %d bytes %d times: "+
			"raise their gRPC limit on received messages and rewind, or keep the history short with continue-as-new", proto.Size(request), maxOversized)))
	}
	return &pb.WorkItem{Kind: &pb.WorkItem_Orchestrator{Orchestrator: request}}, nil
}

// shelve empties the inbox of an instance that can have no turn, so that nothing
// stays in line while it waits. It keeps what a later turn will need.
func (l *lease) shelve(c *change) error {
	in := c.instance(l.messages[0].Subject)
	switch {
	case l.wantsTurn(in, c.now):
		return errOvertaken
	case !slices.ContainsFunc(l.messages, in.owns) || !in.mayGoOn():
		return nil
	}
	for _, m := range l.messages {
		if in.owns(m) && len(m.Body) > 0 {
			c.push(heldKey, in, &in.Held, m.Body)
		}
	}
	if in.Lane != l.lane.Name() { // it has continued as another version
		c.wake(in)
	}
	return nil
}

func (l *lease) openTurn(r *depot.Records, in *instance, now time.Time) (*pb.OrchestratorRequest, error) {
	var inbox [][]byte
	if !in.Begun {
		inbox = append(inbox, r.Get(startKey+in.ID))
	}
	inbox = append(inbox, recordsOf(r, heldKey, in.ID, in.Held)...)
	for _, m := range l.messages {
		if in.owns(m) && len(m.Body) > 0 {
			inbox = append(inbox, m.Body)
		}
	}
	// This event's time is the orchestration's clock.
	events := []*pb.HistoryEvent{{EventId: -1, Timestamp: timestamppb.New(now), Kind: &pb.HistoryEvent_OrchestratorStarted{OrchestratorStarted: &pb.Empty{}}}}
	size := in.Bytes
	for _, data := range inbox {
		e, err := decode[pb.HistoryEvent](data)
		if err != nil {
			return nil, err
		}
		events, size = append(events, e), size+len(data)
	}
	l.turn = &turn{seen: in, events: events}
	request := &pb.OrchestratorRequest{InstanceId: in.ID, ExecutionId: optional(in.Execution), NewEvents: events, Span: in.Span}
	if size > pageBytes && in.Bytes > 0 && slices.Contains(l.worker.request.Capabilities, pb.Capability_HISTORY_STREAMING) {
		request.RequiresHistoryStreaming = true
		return request, nil
	}
	chunks, err := historyOf(r, in)
	request.PastEvents = slices.Concat(chunks...)
	return request, err
}

// CompleteTurn commits a turn: its events, its actions and the work that they start.
// An action that cannot be carried out fails the instance, so that it does not come back for ever.
func (h *Hub) CompleteTurn(ctx context.Context, part *pb.OrchestratorResponse) error {
	whole, size, err := h.collect(part)
	if whole == nil {
		return err
	}
	l, err := h.claim(part.CompletionToken, turnLane)
	if err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	if size > MaxTurn || len(whole.Actions) > maxActions {
		err = invalid("one turn may have %d actions and %d bytes: fan out in batches, or through sub-orchestrations", maxActions, MaxTurn)
	} else {
		err = l.commitTurn(ctx, whole)
	}
	if isFinal(err) {
		err = l.failTurn(ctx, failure("ActionRefused", err.Error()))
	}
	return l.answer(err)
}

// collect joins the parts of an answer, and returns it once the last has come.
func (h *Hub) collect(part *pb.OrchestratorResponse) (whole *pb.OrchestratorResponse, size int, err error) {
	size = proto.Size(part)
	h.mu.Lock()
	defer h.mu.Unlock()
	l := h.leases[part.CompletionToken]
	if l == nil || l.turn == nil {
		return nil, 0, errStale
	}
	t := l.turn
	if part.ChunkIndex != nil && part.ChunkIndex.Value < t.chunks {
		return nil, 0, nil // sent again
	}
	if t.chunks, t.size = t.chunks+1, t.size+size; t.parts == nil {
		t.parts = part
	} else if t.size <= MaxTurn {
		proto.Merge(t.parts, part)
	}
	if whole = t.parts; part.IsPartial {
		return nil, 0, nil
	}
	t.parts = nil
	return whole, t.size, nil
}

func (l *lease) failTurn(ctx context.Context, f *pb.Failure) error {
	end := &pb.Action_Complete{Complete: &pb.Complete{Status: pb.Status_FAILED, Failure: f}}
	return l.commitTurn(ctx, &pb.OrchestratorResponse{Actions: []*pb.Action{{Kind: end}}})
}

func (l *lease) commitTurn(ctx context.Context, r *pb.OrchestratorResponse) error {
	seen := l.turn.seen
	return l.settle(ctx, func(c *change) error {
		// Whatever an operator does adds to the history. A turn has no effects of its own, so it can be dropped.
		in := c.instance(seen.ID)
		if in == nil || in.address != seen.address || in.History != seen.History {
			return errOvertaken
		}
		if err := checkSize("the custom status", len(r.CustomStatus.GetValue())); err != nil {
			return err
		}
		c.setStatus(in, r.CustomStatus.GetValue())
		c.drop(heldKey, in, &in.Held, seen.Held.To)
		if in.Pending, in.Begun = false, true; len(r.Span) > 0 && len(r.Span) <= maxName {
			in.Span = r.Span
		}
		for _, e := range l.turn.events {
			if resultOf(e) != nil {
				in.Open--
			}
		}
		return c.act(in, slices.Clone(l.turn.events), r.Actions)
	})
}
