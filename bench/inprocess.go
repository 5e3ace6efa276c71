package main

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
)

// The clock is read around this many operations, and bodies are made and checked in between.
const stint = 100

const (
	protoActor = "Proto.Actor"
	singly     = "singly"
	batched    = "in batches of 100"
	byChannel  = "3 round trips by Send and a channel"
	byFuture   = "3 round trips by RequestFuture"
)

func inProcess(b *bench) []contender {
	if !slices.Contains(b.brokers, peeklock) {
		return nil
	}
	return []contender{
		{peeklock, singly, embedded(cycleSingly)},
		{peeklock, batched, embedded(cycleBatch)},
		{protoActor, byChannel, bareActor(func(root *actor.RootContext, pid *actor.PID) error {
			reply := make(chan struct{}, 1)
			root.Send(pid, reply)
			<-reply
			return nil
		})},
		{protoActor, byFuture, bareActor(func(root *actor.RootContext, pid *actor.PID) error {
			return root.RequestFuture(pid, struct{}{}, time.Minute).Wait()
		})},
	}
}

// cycle sends, receives and completes the messages, and returns them as received.
type cycle func(context.Context, *actors.Queue, []broker.Message) ([]*broker.ReceivedMessage, error)

func cycleSingly(ctx context.Context, q *actors.Queue, batch []broker.Message) ([]*broker.ReceivedMessage, error) {
	got := make([]*broker.ReceivedMessage, len(batch))
	for i, message := range batch {
		_, err := q.Send(ctx, message)
		if err == nil {
			got[i], err = q.TryReceive(ctx)
		}
		if err == nil {
			err = q.Complete(ctx, got[i])
		}
		if err != nil {
			return nil, err
		}
	}
	return got, nil
}

func cycleBatch(ctx context.Context, q *actors.Queue, batch []broker.Message) ([]*broker.ReceivedMessage, error) {
	if _, err := q.SendBatch(ctx, batch); err != nil {
		return nil, err
	}
	got, err := q.ReceiveBatch(ctx, actors.ReceiveOptions{Max: len(batch), NoWait: true})
	if err != nil {
		return nil, err
	}
	return got, q.Settle(ctx, broker.Settlement{Outcome: broker.Complete}, got...)
}

// embedded times a cycle through the library that is built into this program, on the memory store.
func embedded(through cycle) func(context.Context) (trial, error) {
	return func(ctx context.Context) (trial, error) {
		ns, err := actors.Open(ctx, actors.Options{})
		if err != nil {
			return trial{}, err
		}
		q, err := ns.CreateQueue(ctx, sourceName(0), broker.QueueConfig{})
		return trial{
			finish: func(ctx context.Context) error { return errors.Join(checkEmpty(ctx, ns), ns.Close(ctx)) },
			measure: func(ctx context.Context, d time.Duration) (sample, error) {
				ledger, batch := newLedger(standardLoad.size, 1), make([]broker.Message, stint)
				var spent time.Duration
				for spent < d {
					for i := range batch {
						batch[i].Body = ledger.newBody(ledger.epoch)
					}
					start := now()
					got, err := through(ctx, q, batch)
					if spent += since(start); err != nil {
						return nil, err
					}
					for _, message := range got {
						ledger.arrive(0, message.Body, start)
					}
				}
				_, err := ledger.await(ctx, 0)
				return sample{elapsed: micros(spent) / float64(ledger.made.Load())}, err
			},
		}, err
	}
}

// bareActor times three round trips to an actor that only answers.
func bareActor(roundTrip func(*actor.RootContext, *actor.PID) error) func(context.Context) (trial, error) {
	return func(context.Context) (trial, error) {
		system := actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) }))
		pid := system.Root.Spawn(actor.PropsFromFunc(func(c actor.Context) {
			switch message := c.Message().(type) {
			case chan struct{}:
				message <- struct{}{}
			case struct{}:
				c.Respond(message)
			}
		}))
		return trial{
			finish: func(context.Context) error { defer system.Shutdown(); return system.Root.PoisonFuture(pid).Wait() },
			measure: func(_ context.Context, d time.Duration) (sample, error) {
				start, n := now(), 0
				for ; n == 0 || since(start) < d; n += stint {
					for range 3 * stint {
						if err := roundTrip(system.Root, pid); err != nil {
							return nil, err
						}
					}
				}
				return sample{elapsed: micros(since(start)) / float64(n)}, nil
			},
		}, nil
	}
}
