package interop

import (
	"context"
	"errors"
	"strings"
	"testing"

	eh "github.com/Azure/azure-sdk-for-go/sdk/messaging/azeventhubs/v2"

	"github.com/peeklock/peeklock/internal/manage"
	"github.com/peeklock/peeklock/server/servertest"
)

// telemetry is the event hub of every test. It has four partitions, and the consumer group billing.
const telemetry, billing = "telemetry", "billing"

var (
	noHubRetries = eh.RetryOptions{MaxRetries: -1}
	fromEarliest = eh.StartPosition{Earliest: new(true)}
)

// hubApp is a producer and its consumers. Like those of [app], its methods belong on the test's goroutine.
type hubApp struct {
	t                *testing.T
	ctx              context.Context
	connectionString string
	hub              string
	producer         *eh.ProducerClient
}

func connectToHub(t *testing.T, connectionString, hub string) *hubApp {
	t.Helper()
	producer, err := eh.NewProducerClientFromConnectionString(connectionString, hub, &eh.ProducerClientOptions{RetryOptions: noHubRetries})
	check(t, err)
	closeAtEnd(t, producer)
	return &hubApp{t, patient(t), connectionString, hub, producer}
}

// closeAtEnd ignores the error because many tests have ended the link already.
func closeAtEnd(t *testing.T, client interface{ Close(context.Context) error }) {
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		_ = client.Close(ctx)
	})
}

// hubFixture is an in-process server with one event hub, and a client of that hub.
type hubFixture struct {
	*hubApp
	server  *servertest.Server
	manager *manage.Manager
	stored  manage.Hub
}

// setUpHub also makes the test parallel.
func setUpHub(t *testing.T) *hubFixture {
	t.Helper()
	t.Parallel()
	server := servertest.Start(t, orders)
	manager := manage.New(server.Namespace)
	stored, err := manager.CreateHub(t.Context(), telemetry, manage.HubSpec{ConsumerGroups: []string{billing}})
	check(t, err)
	return &hubFixture{connectToHub(t, server.ConnectionString, telemetry), server, manager, stored}
}

func (a *hubApp) trySend(to eh.EventDataBatchOptions, events ...*eh.EventData) error {
	batch, err := a.producer.NewEventDataBatch(a.ctx, &to)
	for i := 0; i < len(events) && err == nil; i++ {
		err = batch.AddEventData(events[i], nil)
	}
	if err != nil {
		return err
	}
	return a.producer.SendEventDataBatch(a.ctx, batch, nil)
}

func toPartition(id string) eh.EventDataBatchOptions {
	return eh.EventDataBatchOptions{PartitionID: &id}
}

// send sends one batch, with an event for each body.
func (a *hubApp) send(to eh.EventDataBatchOptions, bodies ...string) {
	a.t.Helper()
	events := make([]*eh.EventData, len(bodies))
	for i, body := range bodies {
		events[i] = &eh.EventData{Body: []byte(body)}
	}
	check(a.t, a.trySend(to, events...))
}

// consumer is on a connection of its own. Ask the producer for properties: a
// consumer that has done so leaves a goroutine behind when it is closed.
func (a *hubApp) consumer(group string) *eh.ConsumerClient {
	a.t.Helper()
	c, err := eh.NewConsumerClientFromConnectionString(a.connectionString, a.hub, group, &eh.ConsumerClientOptions{RetryOptions: noHubRetries})
	check(a.t, err)
	closeAtEnd(a.t, c)
	return c
}

// readerWith attaches only at its first receive.
func (a *hubApp) readerWith(group, partition string, options eh.PartitionClientOptions) *eh.PartitionClient {
	a.t.Helper()
	r, err := a.consumer(group).NewPartitionClient(partition, &options)
	check(a.t, err)
	closeAtEnd(a.t, r)
	return r
}

func (a *hubApp) reader(partition string, start eh.StartPosition) *eh.PartitionClient {
	a.t.Helper()
	return a.readerWith(eh.DefaultConsumerGroup, partition, eh.PartitionClientOptions{StartPosition: start})
}

// read expects the next events to have these bodies.
func (a *hubApp) read(r *eh.PartitionClient, want ...string) []*eh.ReceivedEventData {
	a.t.Helper()
	events, err := r.ReceiveEvents(a.ctx, len(want), nil)
	check(a.t, err)
	var got []string
	for _, e := range events {
		got = append(got, string(e.Body))
	}
	equal(a.t, "read", got, want)
	return events
}

func (a *hubApp) readError(r *eh.PartitionClient) error {
	_, err := r.ReceiveEvents(a.ctx, 1, nil)
	return err
}

func (a *hubApp) properties(partition string) eh.PartitionProperties {
	a.t.Helper()
	p, err := a.producer.GetPartitionProperties(a.ctx, partition, nil)
	check(a.t, err)
	return p
}

func wantHubCode(t *testing.T, err error, want eh.ErrorCode) {
	t.Helper()
	if e, ok := errors.AsType[*eh.Error](err); !ok || e.Code != want {
		t.Fatalf("got error %v, want the code %q", err, want)
	}
}

func wantHubError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got error %v, want %q in it", err, part)
		}
	}
}
