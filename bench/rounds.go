package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"time"
)

// The brokers, as -brokers and the report name them. A second build is "peeklock#2".
const (
	peeklock = "peeklock"
	rabbitMQ = "rabbitmq"
	natsFile = "nats"
	natsSync = "nats-sync"
)

// scripts/bench.sh reads these, and installs them.
const (
	rabbitVersion = "4.2.5"
	natsVersion   = "2.15.3"
)

var allBrokers = []string{peeklock, rabbitMQ, natsFile, natsSync}

func isPeeklock(broker string) bool { return strings.HasPrefix(broker, peeklock) }

// bench is the settings of a run, and what its scenarios share.
type bench struct {
	brokers, builds        []string
	rounds                 int
	scale                  float64
	dir, tools             string
	cpuProfile, memProfile string
	progress               io.Writer

	children int
	rabbit   *rabbitNode
}

func (b *bench) profiling() bool { return b.cpuProfile != "" || b.memProfile != "" }

// contender is one row of a scenario: something to measure in each round.
type contender struct {
	broker, variant string
	start           func(context.Context) (trial, error)
}

// trial is a contender that has started. finish may be nil.
type trial struct {
	measure measureFunc
	finish  func(context.Context) error
}

// measureFunc plays one turn, of about d.
type measureFunc func(ctx context.Context, d time.Duration) (sample, error)

// play measures each contender once in each round, after a round to warm up.
func (b *bench) play(ctx context.Context, s scenario) (rows []row, err error) {
	var trials []trial
	for _, c := range s.contenders(b) {
		r := row{Broker: c.broker, Variant: c.variant}
		t, startErr := c.start(ctx)
		if startErr != nil {
			return nil, fmt.Errorf("%s: %w", r.label(), startErr)
		}
		if t.finish != nil {
			defer func() {
				if finishErr := t.finish(ctx); finishErr != nil && ctx.Err() == nil {
					err = errors.Join(err, fmt.Errorf("%s: %w", r.label(), finishErr))
				}
			}()
		}
		rows, trials = append(rows, r), append(trials, t)
	}
	for round := range b.rounds + 1 {
		for turn := range rows {
			i := whoseTurn(round, turn, len(rows))
			runtime.GC() // the client starts each turn in the same state
			got, err := trials[i].measure(ctx, time.Duration(float64(s.duration)*b.scale))
			if err != nil {
				return nil, fmt.Errorf("%s: %w", rows[i].label(), err)
			}
			if round > 0 {
				rows[i].Rounds = append(rows[i].Rounds, got)
				fmt.Fprintf(b.progress, "  round %d, %s: %s\n", round, rows[i].label(), got.describe(s.metrics))
			}
		}
	}
	return rows, nil
}

// whoseTurn orders n contenders so that none always follows the same one, whose
// put-off writes would then always fall into its turn. It goes out from the
// first of the round to either side: 0, 1, -1, 2, -2.
func whoseTurn(round, turn, n int) int {
	if turn%2 == 1 {
		return (round + (turn+1)/2) % n
	}
	return (round + n - turn/2) % n
}

// starter starts a broker for a load.
type starter func(context.Context, load) (*instance, error)

// each returns a contender for each of the given brokers that this run includes,
// and for each build of Peeklock.
func (b *bench) each(brokers []string, variant string, try method) (all []contender) {
	add := func(broker string, start starter) {
		all = append(all, contender{broker, variant, func(ctx context.Context) (trial, error) { return try(ctx, start) }})
	}
	for _, broker := range brokers {
		switch {
		case !slices.Contains(b.brokers, broker):
		case broker == peeklock && b.profiling():
			add(broker, b.child())
		case broker == peeklock:
			for i, path := range b.builds {
				if i > 0 {
					broker = fmt.Sprint(peeklock, "#", i+1)
				}
				add(broker, func(ctx context.Context, l load) (*instance, error) { return b.startPeeklock(ctx, l, path, "serve") })
			}
		case broker == rabbitMQ:
			add(broker, b.startRabbitMQ)
		case broker == natsFile:
			add(broker, func(ctx context.Context, l load) (*instance, error) { return b.startNATS(ctx, l, "") })
		case broker == natsSync:
			add(broker, func(ctx context.Context, l load) (*instance, error) {
				return b.startNATS(ctx, l, "sync_interval: always")
			})
		}
	}
	return all
}
