package logicapp

import (
	"context"
	"strconv"

	"github.com/peeklock/peeklock/internal/manage"
	"github.com/peeklock/peeklock/internal/triage"
	"github.com/peeklock/peeklock/internal/wire"
)

// An action's messages are stored with its result, and reach their entity a moment
// later. Those that it refuses then are returned, and are kept as dead letters are.

// returned counts them.
func (f *flow) returned(ctx context.Context) int {
	stats, _ := f.depot.Returned().Stats(ctx) // a depot that cannot answer shows in /health
	return stats.TransferDeadLetters.Total()
}

func (s *Service) returnedQueue(workflow string) (triage.Queue, error) {
	f, err := s.flow(workflow)
	if err != nil {
		return triage.Queue{}, err
	}
	return triage.Of(manage.New(s.options.Namespace), manage.Entity{Kind: manage.Topic, Name: f.name, Handle: f.depot.Returned()}), nil
}

// Returned shows a page of them, whole. From is empty, or the last page's Next.
func (s *Service) Returned(ctx context.Context, workflow, from string) (wire.Page, error) {
	const pageSize, wholeBody = 100, 1 << 30
	first, err := strconv.ParseUint(from, 10, 63)
	if err != nil && from != "" {
		return wire.Page{}, wire.Invalid("from: %.40q is no sequence number: give the last answer's next", from)
	}
	q, err := s.returnedQueue(workflow)
	if err != nil {
		return wire.Page{}, err
	}
	return q.Browse(ctx, triage.Search{From: int64(first), Limit: pageSize}, wholeBody)
}

// DiscardReturned deletes some of them, and logs who did.
func (s *Service) DiscardReturned(ctx context.Context, workflow string, which wire.Triage, who string) (wire.Triaged, error) {
	q, err := s.returnedQueue(workflow)
	if err != nil {
		return wire.Triaged{}, err
	}
	out, err := q.Discard(context.WithoutCancel(ctx), which) // the log must have it even if the caller leaves
	if err == nil && !which.DryRun && len(out.SequenceNumbers) > 0 {
		s.options.Logger.Info("an operator discarded returned messages", "workflow", q.Entity.Name, "messages", len(out.SequenceNumbers), "by", who)
	}
	return out, err
}
