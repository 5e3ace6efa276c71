package taskhub

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/depot"
	"github.com/peeklock/peeklock/internal/taskhub/pb"
)

// A message becomes a run in two commits. The first completes it at its source and
// ships it to the binding's intake lane, exactly once. The second completes it there
// and creates the instance, unless the id is taken. Both wait for room under the cap.

const (
	intakeBatch = 32 // with its completions, within what a queue's transaction may hold

	// transferTime is how long to wait for what has been shipped. It ends only
	// if the hub has refused that, or if what was under way was for someone else.
	transferTime = 2 * time.Second
)

// await returns the binding's figures once they are as wanted. With empty, the intake must be too.
func (b *binding) await(ctx context.Context, empty bool, wanted func(*tally) bool) (t *tally, err error) {
	cut := b.hub.depot.Await(ctx, pulseKey+b.name, func(*depot.Records) bool {
		if empty { // before the figures, so that they count what has just left
			var stats broker.Stats
			if stats, err = b.intake.Stats(ctx); stats.Total() > 0 || err != nil {
				return err != nil
			}
		}
		t, err = b.hub.total(under(tallyKey, b.name))
		return err != nil || wanted(t)
	})
	return t, cmp.Or(cut, err)
}

func (b *binding) room(t *tally) int { return min(b.maxRunning()-t.unfinished(), intakeBatch) }

func (b *binding) hasRoom(t *tally) bool { return b.room(t) > 0 }

func (b *binding) awaitTaken(ctx context.Context, taken int64) error {
	wait, cancel := context.WithTimeout(ctx, transferTime)
	defer cancel()
	if _, err := b.await(wait, false, func(t *tally) bool { return t.Taken >= taken }); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return nil
}

// pull ships messages from the source until a fault.
func (b *binding) pull(ctx context.Context) error {
	source, err := b.hub.source(b.settings.Source)
	if err == nil {
		err = b.catchUp(ctx, source)
	}
	for err == nil {
		b.problem.Store(nil)
		err = b.ship(ctx, source)
	}
	b.problem.Store(new(err.Error()))
	return err
}

// catchUp waits for what was shipped before a restart or a fault, which no figure counts yet.
func (b *binding) catchUp(ctx context.Context, source *actors.Queue) error {
	t, err := b.hub.total(under(tallyKey, b.name))
	if err != nil {
		return err
	}
	reply, err := actors.Plumbing{Namespace: b.hub.service.namespace}.Ask(ctx, source, "track", &command.Track{})
	if err != nil || reply.Findings.Traffic.Answered >= reply.Findings.Traffic.Shipped {
		return err
	}
	return b.awaitTaken(ctx, t.Taken+1)
}

func (b *binding) ship(ctx context.Context, source *actors.Queue) error {
	t, err := b.await(ctx, true, b.hasRoom)
	if err != nil {
		return err
	}
	messages, err := source.ReceiveBatch(ctx, actors.ReceiveOptions{Max: b.room(t)})
	if err != nil {
		return err
	}
	var tx actors.Transaction
	var runs []broker.Message
	for _, m := range messages {
		if run, unusable := b.runOf(m); unusable != nil {
			tx.Settle(source, broker.Settlement{Outcome: broker.DeadLetter, Reason: unusable.reason, Description: unusable.description}, m)
		} else {
			tx.Complete(source, m)
			runs = append(runs, run)
		}
	}
	if len(runs) > 0 {
		tx.Send(b.hub.depot.Target(), runs...)
	}
	if err := tx.Commit(context.WithoutCancel(ctx)); err != nil {
		release(source, messages)
		return err
	}
	return b.awaitTaken(ctx, t.Taken+int64(len(runs)))
}

// release fails only for locks that are gone.
func release(from *actors.Queue, messages []*broker.ReceivedMessage) {
	_ = from.Settle(context.Background(), broker.Settlement{Outcome: broker.Release}, messages...)
}

// admit turns a batch of the intake into instances.
func (b *binding) admit(ctx context.Context) error {
	t, err := b.await(ctx, false, b.hasRoom)
	if err != nil {
		return err
	}
	messages, err := b.intake.ReceiveBatch(ctx, actors.ReceiveOptions{Max: b.room(t)})
	if err != nil {
		return err
	}
	err = b.hub.change(context.WithoutCancel(ctx), func(c *change) error {
		c.Complete(b.intake, messages...)
		for _, m := range messages {
			c.fault(c.arrive(m))
		}
		return nil
	})
	if err != nil {
		release(b.intake.Queue, messages)
	}
	return err
}

func (c *change) arrive(m *broker.ReceivedMessage) error {
	var a arrival
	text, _ := m.ApplicationProperties[arrivalProperty].(string)
	if err := json.Unmarshal([]byte(text), &a); err != nil {
		return err
	}
	t := c.tally(a.Trigger.Binding)
	if t.Taken++; c.instance(a.ID) != nil {
		t.Duplicates++
		return nil
	}
	start := &pb.ExecutionStarted{Name: a.Name, Version: optional(a.Version), Input: optional(string(m.Body))}
	if a.TraceParent != "" {
		start.Trace = &pb.TraceContext{TraceParent: a.TraceParent}
	}
	in, err := c.create(a.ID, start)
	if err == nil {
		in.Trigger = &a.Trigger
	}
	return err
}
