package main

import (
	"context"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"golang.org/x/sync/errgroup"

	"github.com/peeklock/peeklock/internal/connstr"
)

// sdkConnection is the official Go SDK. Its sends and completions wait for the
// broker, so each has a goroutine.
type sdkConnection struct {
	client   *azservicebus.Client
	prefetch int
}

func (e amqpEndpoint) dialSDK(context.Context) (connection, error) {
	to := connstr.Connection{Host: e.address, KeyName: e.user, Key: e.password}
	// A retry would hide a fault.
	client, err := azservicebus.NewClientFromConnectionString(to.String(), &azservicebus.ClientOptions{RetryOptions: azservicebus.RetryOptions{MaxRetries: -1}})
	return sdkConnection{client, e.load.prefetch}, err
}

func (c sdkConnection) Close() error { return c.client.Close(context.Background()) }

func (c sdkConnection) sender(ctx context.Context, queue int) (sendFunc, error) {
	sender, err := c.client.NewSender(sourceName(queue), nil)
	if err == nil {
		_, err = sender.NewMessageBatch(ctx, nil) // the SDK connects at first use
	}
	return func(ctx context.Context, body []byte, _ string) (func() error, error) {
		outcome := make(chan error, 1)
		go func() { outcome <- sender.SendMessage(ctx, &azservicebus.Message{Body: body}, nil) }()
		return func() error { return <-outcome }, nil
	}, err
}

func (c sdkConnection) receiver(ctx context.Context, source int, _ string) (consumeFunc, error) {
	receiver, err := c.client.NewReceiverForQueue(sourceName(source), nil)
	if err == nil {
		_, err = receiver.PeekMessages(ctx, 1, nil)
	}
	return func(ctx context.Context, settled func([]byte, time.Time)) error {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(1 + c.prefetch)
		group.Go(func() error {
			for {
				batch, err := receiver.ReceiveMessages(ctx, c.prefetch, nil)
				if err != nil {
					return err
				}
				received := now()
				for _, message := range batch {
					group.Go(func() error {
						err := receiver.CompleteMessage(ctx, message, nil)
						if err == nil {
							settled(message.Body, received)
						}
						return err
					})
				}
			}
		})
		return group.Wait()
	}, err
}
