package main

import (
	"context"
	"errors"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azeventhubs/v2"

	"github.com/peeklock/peeklock/internal/connstr"
)

const hubName = "hub"

// hubClient is the official Go SDK of Event Hubs. It leaves the choice of partition to the server.
type hubClient struct {
	*azeventhubs.ProducerClient
	connectionString string
}

// noRetries is for clients whose retry would hide a fault.
var noRetries = azeventhubs.RetryOptions{MaxRetries: -1}

func (e amqpEndpoint) dialHub(ctx context.Context) (logClient, error) {
	to := connstr.Connection{Host: e.address, KeyName: e.user, Key: e.password}.String()
	producer, err := azeventhubs.NewProducerClientFromConnectionString(to, hubName, &azeventhubs.ProducerClientOptions{RetryOptions: noRetries})
	if err != nil {
		return nil, err
	}
	if _, err := producer.NewEventDataBatch(ctx, nil); err != nil { // the SDK connects at first use
		return nil, errors.Join(err, producer.Close(ctx))
	}
	return hubClient{producer, to}, nil
}

func (c hubClient) Close() error { return c.ProducerClient.Close(context.Background()) }

func (c hubClient) append(ctx context.Context, bodies [][]byte) error {
	batch, err := c.NewEventDataBatch(ctx, nil)
	if err != nil {
		return err
	}
	for _, body := range bodies {
		if err := batch.AddEventData(&azeventhubs.EventData{Body: body}, nil); err != nil {
			return err
		}
	}
	return c.SendEventDataBatch(ctx, batch, nil)
}

func (c hubClient) replay(ctx context.Context, found func([]byte)) error {
	consumer, err := azeventhubs.NewConsumerClientFromConnectionString(c.connectionString, hubName, azeventhubs.DefaultConsumerGroup,
		&azeventhubs.ConsumerClientOptions{RetryOptions: noRetries})
	if err != nil {
		return err
	}
	defer consumer.Close(ctx)
	hub, err := consumer.GetEventHubProperties(ctx, nil)
	for i := 0; i < len(hub.PartitionIDs) && err == nil; i++ {
		err = replayPartition(ctx, consumer, hub.PartitionIDs[i], found)
	}
	return err
}

func replayPartition(ctx context.Context, consumer *azeventhubs.ConsumerClient, id string, found func([]byte)) error {
	about, err := consumer.GetPartitionProperties(ctx, id, nil)
	if err != nil {
		return err
	}
	earliest := true
	partition, err := consumer.NewPartitionClient(id, &azeventhubs.PartitionClientOptions{StartPosition: azeventhubs.StartPosition{Earliest: &earliest}})
	if err != nil {
		return err
	}
	defer partition.Close(ctx)
	for last := int64(-1); last < about.LastEnqueuedSequenceNumber; {
		events, err := partition.ReceiveEvents(ctx, int(min(about.LastEnqueuedSequenceNumber-last, 100)), nil)
		if err != nil {
			return err
		}
		for _, event := range events {
			found(event.Body)
			last = event.SequenceNumber
		}
	}
	return nil
}
