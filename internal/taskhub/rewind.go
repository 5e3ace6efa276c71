package taskhub

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/peeklock/peeklock/internal/depot"
	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/taskhub/pb"
)

// Rewind lets a failed instance go on. The calls whose failure ended it run again,
// and all other results stay.
//
// The SDKs can rewrite the history themselves, but they remove every failure and
// leave the timers of its retries, which no replay then matches.
func (h *Hub) Rewind(ctx context.Context, id, reason string) error {
	if err := checkSize("the reason", len(reason)); err != nil {
		return err
	}
	return h.changeInstance(ctx, id, func(c *change, in *instance) error {
		if in.End != Failed {
			return wrongState(in, "only a failed instance can be rewound")
		}
		return c.rewind(in, reason)
	})
}

func (c *change) rewind(in *instance, reason string) error {
	chunks, err := historyOf(&c.Records, in)
	if err != nil {
		return err
	}
	in.End, in.Finished = "", time.Time{}
	c.Delete(endKey + in.ID)
	undone := map[*pb.HistoryEvent]bool{}
	for _, a := range unhandled(stepsOf(slices.Concat(chunks...))) {
		undone[a.end] = true
		call := &pb.HistoryEvent{EventId: a.start.EventId, Timestamp: a.start.Timestamp}
		c.push(undoneKey, in, &in.Undone, c.encode(&pb.HistoryChunk{Events: []*pb.HistoryEvent{call, a.end, c.event(&pb.HistoryEvent{})}}))
		in.Open++
		if err := c.callAgain(in, a.start, reason); err != nil {
			return err
		}
	}
	for i, events := range chunks {
		kept := slices.DeleteFunc(slices.Clone(events), func(e *pb.HistoryEvent) bool { return undone[e] || e.GetExecutionCompleted() != nil })
		if len(kept) < len(events) {
			c.Put(numbered(historyKey, in.ID, in.History.From+i), c.encode(&pb.HistoryChunk{Events: kept}))
		}
	}
	for _, data := range recordsOf(&c.Records, stalledKey, in.ID, in.Stalled) {
		request, err := decode[pb.ActivityRequest](data)
		c.fault(err)
		c.fault(c.queueActivity(in, request))
	}
	c.drop(stalledKey, in, &in.Stalled, in.Stalled.To)
	c.record(in, c.event(&pb.HistoryEvent{Kind: &pb.HistoryEvent_ExecutionRewound{ExecutionRewound: &pb.Remark{Text: optional(reason)}}}))
	c.wake(in)
	return nil
}

// stepsWithUndone is [stepsOf] an instance, with the attempts that a replay must not see.
func stepsWithUndone(r *depot.Records, in *instance) ([]*step, error) {
	chunks, err := historyOf(r, in)
	if err != nil {
		return nil, err
	}
	type callAt struct{ id, nanoseconds int64 }
	keyOf := func(e *pb.HistoryEvent) callAt { return callAt{int64(e.EventId), e.Timestamp.AsTime().UnixNano()} }
	undone := map[callAt][][]*pb.HistoryEvent{}
	for _, data := range recordsOf(r, undoneKey, in.ID, in.Undone) {
		chunk, err := decode[pb.HistoryChunk](data)
		if err != nil || len(chunk.Events) != 3 {
			return nil, cmp.Or(err, fmt.Errorf("%w: a rewound call of instance %q", storage.ErrCorrupt, in.ID))
		}
		undone[keyOf(chunk.Events[0])] = append(undone[keyOf(chunk.Events[0])], chunk.Events)
	}
	steps := stepsOf(slices.Concat(chunks...))
	for _, s := range steps {
		var all []attempt
		for _, a := range s.attempts {
			key := keyOf(a.start)
			for _, events := range undone[key] {
				all = append(all, attempt{a.start, events[1]})
				a.start = &pb.HistoryEvent{EventId: a.start.EventId, Timestamp: events[2].Timestamp, Kind: a.start.Kind}
			}
			delete(undone, key)
			all = append(all, a)
		}
		s.attempts = all
	}
	return steps, nil
}

// unhandled returns the failed calls after which the orchestration began nothing
// new. One that it went on from must stay, or the replay would take another path.
// So must one that was answered with a timer, as when its retry was still to come.
func unhandled(steps []*step) (failed []*attempt) {
	latest, timers := 0, map[int]bool{}
	for _, s := range steps {
		if _, isCall := callOf(s.last().start); isCall || s.last().start.GetEventSent() != nil {
			latest = s.at
		} else if s.last().start.GetTimerCreated() != nil {
			timers[s.turn] = true
		}
	}
	for _, s := range steps {
		if s.last().failure() != nil && s.endAt > latest && !timers[s.endTurn] {
			failed = append(failed, s.last())
		}
	}
	return failed
}

func (c *change) callAgain(in *instance, start *pb.HistoryEvent, reason string) error {
	created := start.GetChildCreated()
	if created == nil {
		return c.queueActivity(in, activityRequest(in, start.EventId, start.GetTaskScheduled()))
	}
	child := c.instance(created.InstanceId)
	switch {
	case child == nil || child.Parent == nil || *child.Parent != caller{in.address, start.EventId} || child.End == Terminated:
		return c.createChild(in, start.EventId, created)
	case child.End == Failed:
		return c.rewind(child, reason)
	}
	return nil // it was rewound by itself, and its result is held or on its way
}
