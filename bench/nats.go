package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	natsStream = "bench" // also its subject, and the user and the password
	natsConfig = `
listen: %q
http: %q
authorization { user: %[3]q, password: %[3]q }
jetstream { store_dir: %q, %s }
`
)

// startNATS runs JetStream on files, with one more setting if that is not empty.
func (b *bench) startNATS(ctx context.Context, l load, setting string) (*instance, error) {
	dir, err := os.MkdirTemp(b.dir, "nats")
	if err != nil {
		return nil, err
	}
	addresses, err := freeAddresses(2)
	if err != nil {
		return nil, err
	}
	config := fmt.Appendf(nil, natsConfig, addresses[0], addresses[1], natsStream, dataFolder, setting)
	if err := os.WriteFile(filepath.Join(dir, "nats.conf"), config, 0o600); err != nil {
		return nil, err
	}
	p, err := startProcess(dir, nil, filepath.Join(b.tools, "nats-"+natsVersion, "nats-server"), "-c", "nats.conf")
	if err != nil {
		return nil, err
	}
	if err := p.await(ctx, healthPoll, func() error { return healthy("http://" + addresses[1] + "/healthz") }); err != nil {
		return nil, err
	}

	manage := func(ctx context.Context, use func(*natsConnection, context.Context) error) error {
		if l.sources() == 0 && l.partitions == 0 {
			return nil
		}
		c, err := dialNATS(addresses[0], l)
		if err != nil {
			return err
		}
		defer c.Close()
		return use(c, ctx)
	}
	if err := manage(ctx, (*natsConnection).declare); err != nil {
		return nil, errors.Join(err, p.stop())
	}
	return &instance{
		process: p,
		dial:    func(context.Context) (connection, error) { return dialNATS(addresses[0], l) },
		dialLog: func(context.Context) (logClient, error) { return dialNATS(addresses[0], l) },
		finish: func(ctx context.Context) error {
			return errors.Join(manage(ctx, (*natsConnection).checkEmpty), p.stop(), os.RemoveAll(dir))
		},
	}, nil
}

// natsConnection publishes asynchronously, and reads through a pull consumer with
// acknowledgements that wait for nothing, as mode first does.
type natsConnection struct {
	js   jetstream.JetStream
	load load
}

func dialNATS(address string, l load) (*natsConnection, error) {
	conn, err := nats.Connect("nats://"+address, nats.UserInfo(natsStream, natsStream), nats.NoReconnect())
	if err != nil {
		return nil, err
	}
	js, err := jetstream.New(conn)
	return &natsConnection{js, l}, err
}

func (c *natsConnection) Close() error {
	defer c.js.Conn().Close()
	return c.js.Conn().Flush()
}

// declare makes a stream that, like a queue or a topic, deletes what has been settled,
// or that keeps everything if it is a log.
func (c *natsConnection) declare(ctx context.Context) error {
	config := jetstream.StreamConfig{Name: natsStream, Storage: jetstream.FileStorage, Retention: jetstream.WorkQueuePolicy}
	if c.load.subscriptions > 0 {
		config.Retention = jetstream.InterestPolicy
	} else if c.load.partitions > 0 {
		config.Retention = jetstream.LimitsPolicy
	}
	stream, err := c.js.CreateStream(ctx, config)
	for n := 0; n < c.load.sources() && err == nil; n++ {
		_, err = stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
			Durable:       sourceName(n),
			AckPolicy:     jetstream.AckExplicitPolicy,
			AckWait:       time.Minute,
			MaxAckPending: max(c.load.receivers/c.load.sources()*c.load.prefetch, 1000), // the default, unless it would cut the prefetch
		})
	}
	return err
}

func (c *natsConnection) checkEmpty(ctx context.Context) error {
	stream, err := c.js.Stream(ctx, natsStream)
	if err == nil && c.load.partitions == 0 && stream.CachedInfo().State.Msgs > 0 {
		return errLeftOver("the stream")
	}
	return err
}

func (c *natsConnection) sender(context.Context, int) (sendFunc, error) {
	return func(ctx context.Context, body []byte, _ string) (func() error, error) {
		if c.load.inFlight == 1 {
			_, err := c.js.Publish(ctx, natsStream, body)
			return func() error { return nil }, err
		}
		return c.publish(ctx, body)
	}, nil
}

func (c *natsConnection) publish(ctx context.Context, body []byte) (confirm func() error, err error) {
	future, err := c.js.PublishAsync(natsStream, body)
	return func() error {
		select {
		case <-future.Ok():
			return nil
		case err := <-future.Err():
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}, err
}

func (c *natsConnection) receiver(ctx context.Context, source int, _ string) (consumeFunc, error) {
	consumer, err := c.js.Consumer(ctx, natsStream, sourceName(source))
	return func(ctx context.Context, settled func([]byte, time.Time)) error {
		ctx, fail := context.WithCancelCause(ctx)
		defer fail(nil)
		consuming, err := consumer.Consume(func(message jetstream.Msg) {
			received := now()
			if err := message.Ack(); err != nil {
				fail(err)
				return
			}
			settled(message.Data(), received)
		}, jetstream.PullMaxMessages(c.load.prefetch))
		if err != nil {
			return err
		}
		defer consuming.Stop()
		<-ctx.Done()
		return context.Cause(ctx)
	}, err
}

// append is the client's nearest thing to a batch: it publishes all, and then waits for all.
func (c *natsConnection) append(ctx context.Context, bodies [][]byte) (err error) {
	confirms := make([]func() error, len(bodies))
	for i := 0; i < len(bodies) && err == nil; i++ {
		confirms[i], err = c.publish(ctx, bodies[i])
	}
	for i := 0; i < len(bodies) && err == nil; i++ {
		err = confirms[i]()
	}
	return err
}

func (c *natsConnection) replay(ctx context.Context, found func([]byte)) error {
	stream, err := c.js.Stream(ctx, natsStream)
	if err != nil {
		return err
	}
	consumer, err := stream.OrderedConsumer(ctx, jetstream.OrderedConsumerConfig{})
	if err != nil {
		return err
	}
	stored, err := consumer.Messages()
	if err != nil {
		return err
	}
	defer stored.Stop()
	for range stream.CachedInfo().State.Msgs {
		message, err := stored.Next(jetstream.NextContext(ctx))
		if err != nil {
			return err
		}
		found(message.Data())
	}
	return nil
}
