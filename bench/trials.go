package main

import (
	"context"
	"errors"
	"time"
)

// method is a way to try any broker.
type method func(context.Context, starter) (trial, error)

// under tries a broker with a load.
func under(l load) method {
	return func(ctx context.Context, start starter) (trial, error) {
		server, err := start(ctx, l)
		if err != nil {
			return trial{}, err
		}
		round := func(ctx context.Context, d time.Duration) (sample, error) { return drive(ctx, server, l, d) }
		return trial{finish: server.finish, measure: chargingPauses(server, round)}, nil
	}
}

// chargingPauses is for an instance that serves all rounds. Work that it puts off
// falls into a later round, or into the pause before one: the latter counts
// too, and is also reported apart.
func chargingPauses(server *instance, round measureFunc) measureFunc {
	rested, databaseRested := server.cpu(), server.databaseCPU()
	return func(ctx context.Context, d time.Duration) (sample, error) {
		between := server.cpu() - rested
		s, err := round(ctx, d)
		if err != nil {
			return nil, err
		}
		rested = server.settle(ctx, 50*time.Millisecond)
		s[betweenCPU] = micros(between) / s[messages]
		s[serverCPU] += s[betweenCPU]
		if server.database != 0 {
			used := server.databaseCPU()
			s[databaseCPU], databaseRested = micros(used-databaseRested)/s[messages], used
		}
		return s, nil
	}
}

// atHalfLoad finds the broker's own top rate while it warms up, and then sends at half of that.
func atHalfLoad(ctx context.Context, start starter) (trial, error) {
	l := standardLoad
	server, err := start(ctx, l)
	if err != nil {
		return trial{}, err
	}
	return trial{finish: server.finish, measure: func(ctx context.Context, d time.Duration) (sample, error) {
		s, err := drive(ctx, server, l, d)
		if err == nil && l.perSecond == 0 {
			s, err = drive(ctx, server, l, d) // the first was cold
			l.perSecond = s[throughput] / 2
		}
		return s, err
	}}, nil
}

// fromNothing starts a new server on no data in each round, and reads its memory after a rest.
func fromNothing(_ context.Context, start starter) (trial, error) {
	return trial{measure: func(ctx context.Context, d time.Duration) (sample, error) {
		server, err := start(ctx, load{})
		if err != nil {
			return nil, err
		}
		err = sleep(ctx, d)
		s := sample{startTime: micros(server.readyAfter) / 1000, memory: server.residentMiB()}
		return s, errors.Join(err, server.finish(ctx))
	}}, nil
}

func idleWith(queues int) method {
	return func(ctx context.Context, start starter) (trial, error) {
		server, err := start(ctx, load{queues: queues})
		if err != nil {
			return trial{}, err
		}
		return trial{finish: server.finish, measure: func(ctx context.Context, d time.Duration) (sample, error) {
			before, began := server.cpu(), now()
			err := sleep(ctx, d)
			return sample{idleCPU: 100 * micros(server.cpu()-before) / micros(since(began)), memory: server.residentMiB()}, err
		}}, nil
	}
}
