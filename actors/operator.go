package actors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/insight"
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
// in name order. Each topic is followed by its subscriptions. If an entity cannot
// answer, the others' reports come with its error.
func (p Plumbing) Examine(ctx context.Context, handles ...*Queue) (reports []command.Report, err error) {
	var entities []*entity
	for _, q := range handles {
		entities = append(entities, q.port.entity)
	}
	if entities == nil {
		entities = slices.SortedFunc(slices.Values(p.Namespace.all()), func(a, b *entity) int { return strings.Compare(a.name, b.name) })
	}
	replies, err := askEach(ctx, entities, "examine", &command.Examine{})
	reports = slices.Grow(reports, len(replies))
	for i, reply := range replies {
		if reply == nil {
			continue
		}
		for _, report := range reply.Findings.Reports {
			report.Entity, report.IsTopic = entities[i].name, entities[i].isTopic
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
	err = settleTraffic(ctx, entities, func() error {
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

// Advance has shift move the namespace's clock by d in all, and returns once
// everything that came due has happened and is stored. An entity acts on its own
// deadlines in their order however far the clock jumps. But what it forwards must
// arrive on time, so the clock stops at the first thousand deadlines of those that do.
func (p Plumbing) Advance(ctx context.Context, d time.Duration, shift func(time.Duration)) error {
	const maxStops = 1000
	n, entities := p.Namespace, p.Namespace.all()
	for stops := 0; stops < maxStops && d > 0; stops++ {
		var forwarders []*entity
		step := d
		err := settleTraffic(ctx, entities, nil, func(e *entity, t insight.Traffic) {
			if t.Forwards {
				forwarders = append(forwarders, e)
			}
			if !t.Next.IsZero() {
				step = min(step, max(t.Next.Sub(n.clock.Now()), time.Microsecond))
			}
		})
		if err != nil {
			return err
		}
		shift(step)
		entities, d = forwarders, d-step
	}
	shift(d)
	if err := settleTraffic(ctx, n.all(), nil, nil); err != nil {
		return err
	}
	// Every commit stores the time. If nothing came due, a restart would undo the advance.
	if err := n.committer.Commit(); err != nil {
		return fmt.Errorf("%w: %w", broker.ErrOutcomeUnknown, err)
	}
	return nil
}

// settleTraffic waits for the messages between entities, and for those that their
// arrival sets off, as far as one can hop. It calls before ahead of each hop, and
// last with the final word of each entity. Either may be nil.
func settleTraffic(ctx context.Context, entities []*entity, before func() error, last func(*entity, insight.Traffic)) error {
	const maxRounds = 8
	traffic := make([]insight.Traffic, len(entities))
	for round, moved := 0, true; moved && round < maxRounds; round++ {
		if before != nil {
			if err := before(); err != nil {
				return err
			}
		}
		replies, err := askEach(ctx, entities, "track", &command.Track{})
		if err != nil {
			return err
		}
		moved = false
		for i, reply := range replies {
			if reply == nil {
				continue
			}
			now := reply.Findings.Traffic
			moved, traffic[i] = moved || now.Shipped != traffic[i].Shipped, now
			if err := entities[i].awaitAnswers(ctx, now); err != nil {
				return err
			}
		}
	}
	for i := 0; last != nil && i < len(entities); i++ {
		last(entities[i], traffic[i])
	}
	return nil
}

// awaitAnswers polls, which is good enough for a test's controls.
func (e *entity) awaitAnswers(ctx context.Context, t insight.Traffic) error {
	for shipped := t.Shipped; t.Answered < shipped; {
		if err := clockx.SleepUntil(ctx, clockx.Real(), clockx.Real().Now().Add(time.Millisecond)); err != nil {
			return err
		}
		replies, err := askEach(ctx, []*entity{e}, "track", &command.Track{})
		if replies[0] == nil {
			return err
		}
		t = replies[0].Findings.Traffic
	}
	return nil
}
