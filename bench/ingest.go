package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sync/errgroup"
)

// ingestLoad appends to a log. Each producer has a connection, and waits for one batch at a time.
var ingestLoad = load{size: 1024, producers: 4, batch: 100, partitions: 4}

// logClient is a client of any broker's log.
type logClient interface {
	// append returns once the broker has confirmed every body.
	append(ctx context.Context, bodies [][]byte) error

	// replay reports every body that the log holds.
	replay(ctx context.Context, found func(body []byte)) error

	Close() error
}

// ingesting tries a broker with appends alone. The log grows through all rounds,
// and is read only after the last, so no round is charged for reading.
func ingesting(l load) method {
	return func(ctx context.Context, start starter) (trial, error) {
		server, err := start(ctx, l)
		if err != nil {
			return trial{}, err
		}
		sent := newLedger(l.size, 1)
		return trial{
			measure: chargingPauses(server, func(ctx context.Context, d time.Duration) (sample, error) { return ingest(ctx, server, l, sent, d) }),
			finish:  func(ctx context.Context) error { return errors.Join(checkLog(ctx, server, sent), server.finish(ctx)) },
		}, nil
	}
}

// ingest appends for d, and charges the server as drive does.
func ingest(ctx context.Context, server *instance, l load, sent *ledger, d time.Duration) (sample, error) {
	ctx, cancel := context.WithTimeout(ctx, d+time.Minute)
	defer cancel()
	var producers []logClient
	for range l.producers {
		c, err := server.dialLog(ctx)
		if err != nil {
			return nil, fmt.Errorf("connect: %w", err)
		}
		defer c.Close()
		producers = append(producers, c)
	}

	serverBefore := server.settle(ctx, 50*time.Millisecond)
	madeBefore, clientBefore, start := sent.made.Load(), cpuOf(os.Getpid()), now()
	group, sending := errgroup.WithContext(ctx)
	for _, c := range producers {
		group.Go(func() error {
			bodies := make([][]byte, l.batch)
			for {
				for i := range bodies {
					bodies[i] = sent.newBody(start)
				}
				if err := c.append(sending, bodies); err != nil || since(start) >= d {
					return err
				}
			}
		})
	}
	if err := group.Wait(); err != nil {
		return nil, fmt.Errorf("send: %w", err)
	}
	took, client := since(start), cpuOf(os.Getpid())-clientBefore
	used := server.settle(ctx, 200*time.Millisecond) - serverBefore

	n := float64(sent.made.Load() - madeBefore)
	return sample{messages: n, throughput: n / took.Seconds(), serverCPU: micros(used) / n, clientCPU: micros(client) / n}, ctx.Err()
}

// checkLog fails unless the log holds each body that was sent once, and nothing else.
func checkLog(ctx context.Context, server *instance, sent *ledger) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	c, err := server.dialLog(ctx)
	if err != nil {
		return fmt.Errorf("connect: %w", err)
	}
	defer c.Close()
	if err := c.replay(ctx, func(body []byte) { sent.arrive(0, body, now()) }); err != nil {
		return fmt.Errorf("read the log: %w", err)
	}
	_, err = sent.await(ctx, 0)
	return err
}
