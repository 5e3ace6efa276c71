package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/connstr"
	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/store"
	"github.com/peeklock/peeklock/store/pebblestore"
)

const (
	dataFolder = "data"
	topicName  = "topic"

	// Only the limits differ from a default queue: the backlog of large bodies must fit.
	maxMegabytes, maxMessageKilobytes = 16 << 10, 1 << 10
)

func sourceName(n int) string { return fmt.Sprint("q", n) }

// startPeeklock runs a command that takes the flags of "peeklock serve". If the
// load has no entities, the server finds no store and must make one.
func (b *bench) startPeeklock(ctx context.Context, l load, command ...string) (*instance, error) {
	dir, err := os.MkdirTemp(b.dir, "peeklock")
	if err != nil {
		return nil, err
	}
	data := filepath.Join(dir, dataFolder)
	if l.sources() > 0 || l.partitions > 0 {
		if err := withStore(ctx, data, func(ns *actors.Namespace) error { return declare(ctx, ns, l) }); err != nil {
			return nil, err
		}
	}
	p, address, err := startServer(ctx, dir, append(command, "--data", data))
	if err != nil {
		return nil, err
	}
	server := peeklockAt(p, address, l)
	server.finish = func(ctx context.Context) error {
		defer os.RemoveAll(dir)
		if err := p.stop(); err != nil {
			return err
		}
		return withStore(ctx, data, func(ns *actors.Namespace) error { return checkEmpty(ctx, ns) })
	}
	return server, nil
}

// startServer gives the command a free address, and returns once it is healthy there.
func startServer(ctx context.Context, dir string, command []string) (p *process, address string, _ error) {
	addresses, err := freeAddresses(1)
	if err != nil {
		return nil, "", err
	}
	if p, err = startProcess(dir, nil, append(command, "--listen", addresses[0])...); err != nil {
		return nil, "", err
	}
	return p, addresses[0], p.await(ctx, healthPoll, func() error { return healthy("http://" + addresses[0] + "/health") })
}

func peeklockAt(p *process, address string, l load) *instance {
	endpoint := amqpEndpoint{address, connstr.RootKeyName, connstr.WellKnownKey, l, sourceName, sourceName}
	if l.subscriptions > 0 {
		endpoint.target = func(int) string { return topicName }
		endpoint.source = func(n int) string { return topicName + "/Subscriptions/" + sourceName(n) }
	}
	server := &instance{process: p, dial: endpoint.dial, dialLog: endpoint.dialHub}
	if l.sdk {
		server.dial = endpoint.dialSDK
	}
	return server
}

func withStore(ctx context.Context, dir string, use func(*actors.Namespace) error) error {
	s, err := pebblestore.Open(dir)
	if err != nil {
		return err
	}
	return withNamespace(ctx, s, use)
}

// withNamespace also closes the store.
func withNamespace(ctx context.Context, s *store.Store, use func(*actors.Namespace) error) error {
	ns, err := actors.Open(ctx, actors.Options{Store: s})
	if err == nil {
		err = errors.Join(use(ns), ns.Close(context.WithoutCancel(ctx)))
	}
	return errors.Join(err, s.Close())
}

func declare(ctx context.Context, ns *actors.Namespace, l load) error {
	if l.partitions > 0 {
		_, err := actors.Plumbing{Namespace: ns}.Create(ctx, journal.Entity{Kind: journal.KindHub, Name: hubName, Hub: &journal.Hub{Partitions: l.partitions}})
		return err
	}
	if l.subscriptions > 0 {
		topic, err := ns.CreateTopic(ctx, topicName, broker.TopicConfig{MaxSizeInMegabytes: maxMegabytes})
		for n := 0; n < l.subscriptions && err == nil; n++ {
			_, err = topic.CreateSubscription(ctx, sourceName(n), broker.SubscriptionConfig{})
		}
		return err
	}
	config := broker.QueueConfig{RequiresSession: l.sessions, MaxSizeInMegabytes: maxMegabytes, MaxMessageSizeInKilobytes: maxMessageKilobytes}
	var group errgroup.Group
	group.SetLimit(64)
	for n := range l.queues {
		group.Go(func() error { _, err := ns.CreateQueue(ctx, sourceName(n), config); return err })
	}
	return group.Wait()
}

// checkEmpty shows that the settlements were stored, which mode first does not tell a client.
func checkEmpty(ctx context.Context, ns *actors.Namespace) error {
	queues := ns.Queues()
	for _, topic := range ns.Topics() {
		for _, subscription := range topic.Subscriptions() {
			queues = append(queues, subscription.Queue)
		}
	}
	for _, q := range queues {
		for _, part := range []*actors.Queue{q, q.DeadLetters()} {
			if left, err := part.Peek(ctx, 0, 1); err != nil {
				return err
			} else if len(left) > 0 {
				return errLeftOver(part.Name())
			}
		}
	}
	return nil
}

func errLeftOver(name string) error {
	return fmt.Errorf("%s still holds messages after all were settled", name)
}
