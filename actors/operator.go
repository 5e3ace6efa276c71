package actors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/insight"
	"github.com/peeklock/peeklock/internal/journal"
)

// operate runs in the actor.
func operate(host broker.Host, q *broker.Queue, op command.Operation, reply *command.Reply) (err error) {
	found := new(command.Findings)
	reply.Findings = found
	switch op := op.(type) {
	case *command.Browse:
		reply.Deliveries, found.Details, found.Next = host.Browse(q, op.Query)
		found.Last = host.Last(q)
	case *command.BrowseSessions:
		found.Sessions, reply.Count, err = host.Sessions(q, op.ID, op.Skip, op.Limit)
	case *command.Examine:
		host.Examine(func(subscription string, stats broker.Stats, vitals insight.Vitals) {
			found.Reports = append(found.Reports, command.Report{Subscription: subscription, Stats: stats, Vitals: vitals})
		})
	case *command.Track:
		found.Traffic = host.Traffic()
	case *command.Replay:
		reply.Receipts, err = host.Replay(q, op.Who, op.Numbers, op.Envelopes)
	case *command.Discard:
		reply.Count, err = host.Discard(q, op.Numbers)
	case *command.Purge:
		reply.Count = host.Purge(q)
	case *command.Reset:
		reply.Count = host.Reset()
	case *command.SetNote:
		err = host.SetNote(q, op.Note)
	}
	return err
}

// askEach gives entities a command, several at a time, and returns their replies
// in order. That of one which has been deleted meanwhile is nil.
func askEach(ctx context.Context, entities []*entity, op string, cmd command.Operation) ([]*command.Reply, error) {
	const atOnce = 64 // so that they share syncs
	replies := make([]*command.Reply, len(entities))
	var group errgroup.Group
	var next atomic.Int64 // shared, so that one which does not answer holds up no other
	for range min(atOnce, len(entities)) {
		group.Go(func() (failure error) {
			for i := next.Add(1) - 1; i < int64(len(entities)); i = next.Add(1) - 1 {
				var err error
				if replies[i], err = entities[i].rootPort().call(ctx, op, reads, cmd); !errors.Is(err, broker.ErrEntityNotFound) {
					failure = cmp.Or(failure, err)
				}
			}
			return failure
		})
	}
	return replies, group.Wait()
}

// Examine reports on the entities that the handles belong to, or with none on all
// queues and topics in name order. Each topic is followed by its subscriptions. If an entity cannot
// answer, the others' reports come with its error.
func (p Plumbing) Examine(ctx context.Context, handles ...*Queue) (reports []command.Report, err error) {
	var entities []*entity
	for _, q := range handles {
		entities = append(entities, q.port.entity)
	}
	if entities == nil {
		entities = slices.DeleteFunc(p.Namespace.all(), func(e *entity) bool { return !e.isServiceBus() })
		slices.SortFunc(entities, func(a, b *entity) int { return strings.Compare(a.name, b.name) })
	}
	replies, err := askEach(ctx, entities, "examine", &command.Examine{})
	reports = slices.Grow(reports, len(replies))
	for i, reply := range replies {
		if reply == nil {
			continue
		}
		for _, report := range reply.Findings.Reports {
			report.Entity, report.IsTopic = entities[i].name, entities[i].kind != journal.KindQueue
			reports = append(reports, report)
		}
	}
	return reports, err
}

// CommitTimes returns how long the store has taken over its commits, each with its sync.
func (p Plumbing) CommitTimes() insight.Histogram { return p.Namespace.committer.Times() }

// Purge deletes all of a queue's messages, in any state, and returns how many
// once that is stored. A crash may leave a large purge half done.
func (p Plumbing) Purge(ctx context.Context, q *Queue) (int, error) {
	before := failuresOf(q.port.entity)
	reply, err := q.port.call(ctx, "purge", writes, &command.Purge{})
	if err != nil {
		return 0, err
	}
	if _, err = q.port.call(ctx, "purge", writes, &command.Track{}); failuresOf(q.port.entity) != before {
		err = q.port.fault("purge", errCutShort)
	}
	return reply.Count, err
}

// A purge goes on after its reply, and a reload forgets what was left of it.
var errCutShort = fmt.Errorf("%w: an entity had to reload, and may have kept some of its messages", broker.ErrOutcomeUnknown)

func failuresOf(entities ...*entity) (n uint64) {
	for _, e := range entities {
		n += e.failures.Load()
	}
	return n
}

// Reset deletes every message, session state and remembered id in the namespace,
// and returns how many messages.
func (p Plumbing) Reset(ctx context.Context) (messages int, err error) {
	entities := p.Namespace.all()
	before := failuresOf(entities...)
	_, err = settleTraffic(ctx, entities, func() error {
		replies, err := askEach(ctx, entities, "reset", &command.Reset{})
		for _, reply := range replies {
			if reply != nil {
				messages += reply.Count
			}
		}
		return err
	}, nil)
	if failuresOf(entities...) != before {
		err = errCutShort
	}
	return messages, err
}
