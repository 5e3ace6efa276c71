package actors

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/insight"
	"github.com/peeklock/peeklock/internal/realtime"
)

// Advance has shift move the namespace's clock by d in all, and returns once
// everything that came due has happened and is stored. An entity acts on its own
// deadlines in their order however far the clock jumps. But what it forwards must
// arrive on time, and a depot's consumers must act on time, so the clock stops at
// the first thousand deadlines of those entities.
func (p Plumbing) Advance(ctx context.Context, d time.Duration, shift func(time.Duration)) error {
	const maxStops = 1000
	n, stuck := p.Namespace, stuckWork{}
	entities := n.all()
	for stops := 0; stops < maxStops && d > 0; stops++ {
		traffic, err := settleTraffic(ctx, entities, nil, stuck)
		if err != nil {
			return err
		}
		var timed []*entity
		step := d
		for i, t := range traffic {
			if t.Timed {
				timed = append(timed, entities[i])
			}
			if !t.Next.IsZero() {
				step = min(step, max(t.Next.Sub(n.clock.Now()), time.Microsecond))
			}
		}
		shift(step)
		entities, d = timed, d-step
	}
	shift(d)
	if _, err := settleTraffic(ctx, n.all(), nil, stuck); err != nil {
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
// with stuck it waits for depots' consumers too. Either may be nil. It returns the
// last word of each entity.
func settleTraffic(ctx context.Context, entities []*entity, before func() error, stuck stuckWork) ([]insight.Traffic, error) {
	const maxRounds = 8
	traffic := make([]insight.Traffic, len(entities))
	for round, moved := 0, true; moved && round < maxRounds; round++ {
		if before != nil {
			if err := before(); err != nil {
				return nil, err
			}
		}
		replies, err := askEach(ctx, entities, "track", &command.Track{})
		if err != nil {
			return nil, err
		}
		moved = false
		for i, reply := range replies {
			if reply == nil {
				continue
			}
			now := reply.Findings.Traffic
			if stuck != nil {
				if now, err = stuck.awaitConsumers(ctx, entities[i], now); err != nil {
					return nil, err
				}
			}
			moved = moved || now.Shipped != traffic[i].Shipped || now.Moves != traffic[i].Moves
			if traffic[i] = now; now.Answered < now.Shipped {
				if _, err := entities[i].follow(ctx, now, func(t insight.Traffic) bool { return t.Answered < now.Shipped }); err != nil {
					return nil, err
				}
			}
		}
	}
	return traffic, nil
}

// stuckWork is how many of each depot's messages an advance has given up waiting
// for, such as a long activity, or one that has no worker.
type stuckWork map[*entity]int

// How long a stop waits in real time for a depot: while nothing moves there, and in all.
const (
	stallTime = 2 * time.Second
	stopTime  = 10 * time.Second
)

func (stuck stuckWork) awaitConsumers(ctx context.Context, e *entity, t insight.Traffic) (insight.Traffic, error) {
	if t.Busy == 0 && stuck[e] == 0 {
		return t, nil
	}
	start := clockx.Real().Now()
	lastMove, last := start, t
	return e.follow(ctx, t, func(t insight.Traffic) bool {
		now := clockx.Real().Now()
		if t.Moves != last.Moves || t.Busy != last.Busy {
			lastMove, last = now, t
		}
		switch {
		case stuck[e] == math.MaxInt:
		case now.Sub(start) > stopTime: // it never rests
			stuck[e] = math.MaxInt
		case t.Busy < stuck[e] || now.Sub(lastMove) > stallTime:
			stuck[e] = t.Busy
		}
		return t.Busy > stuck[e]
	})
}

// follow asks for an entity's traffic until more says false. It polls, which is
// good enough for a test's controls.
func (e *entity) follow(ctx context.Context, t insight.Traffic, more func(insight.Traffic) bool) (insight.Traffic, error) {
	for more(t) {
		if err := realtime.Sleep(ctx, time.Millisecond); err != nil {
			return t, err
		}
		replies, err := askEach(ctx, []*entity{e}, "track", &command.Track{})
		if replies[0] == nil {
			return t, err
		}
		t = replies[0].Findings.Traffic
	}
	return t, nil
}
