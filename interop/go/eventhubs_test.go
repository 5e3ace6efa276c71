package interop

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"time"

	eh "github.com/Azure/azure-sdk-for-go/sdk/messaging/azeventhubs/v2"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/manage"
	"github.com/peeklock/peeklock/server/servertest"
)

func TestHubEventsKeepTheirFields(t *testing.T) {
	f := setUpHub(t)
	f.server.Advance(30 * day) // clients are told the times of their own clock
	start := now()
	sent := &eh.EventData{
		Body: []byte("21.5"), MessageID: new("m"), CorrelationID: "c", ContentType: new("text/plain"),
		Properties: map[string]any{"text": "é", "int": int32(7), "long": int64(1) << 60, "double": 1.5, "yes": true, "bytes": []byte{0}},
	}
	check(t, f.trySend(toPartition("2"), sent, &eh.EventData{Body: []byte("next")}))
	got := f.read(f.reader("2", fromEarliest), "21.5", "next")
	equal(t, "event", got[0].EventData, *sent)
	equal(t, "numbers", []any{got[0].SequenceNumber, got[0].Offset, got[1].SequenceNumber}, []any{int64(0), "0", int64(1)})
	equal(t, "key", got[0].PartitionKey, nil)
	wantTime(t, "enqueued time", got[0].EnqueuedTime, start, 0)
}

func TestHubEventsKeepTheirAMQPBodiesAndGetNewNumbers(t *testing.T) {
	f := setUpHub(t)
	bodies := []eh.AMQPAnnotatedMessageBody{{Value: "text"}, {Sequence: [][]any{{int64(1)}, {"two"}}}, {Data: [][]byte{[]byte("a"), []byte("b")}}}
	batch, err := f.producer.NewEventDataBatch(f.ctx, new(toPartition("0")))
	check(t, err)
	for _, body := range bodies {
		annotations := map[any]any{"own": "kept", "x-opt-sequence-number": int64(99), "x-opt-offset": "99"} // as on one that is sent on
		check(t, batch.AddAMQPAnnotatedMessage(&eh.AMQPAnnotatedMessage{Body: body, MessageAnnotations: annotations}, nil))
	}
	check(t, f.producer.SendEventDataBatch(f.ctx, batch, nil))
	got, err := f.reader("0", fromEarliest).ReceiveEvents(f.ctx, len(bodies), nil)
	check(t, err)
	for i, want := range bodies {
		equal(t, "body", got[i].RawAMQPMessage.Body, want)
		equal(t, "annotations", []any{got[i].SequenceNumber, got[i].SystemProperties["own"]}, []any{int64(i), "kept"})
	}
}

func TestHubKeysGoWhereAzureSendsThem(t *testing.T) {
	f := setUpHub(t)
	for key, partition := range map[string]string{"a": "2", "device-1": "0", "é": "1"} {
		f.send(eh.EventDataBatchOptions{PartitionKey: &key}, "first", "second")
		f.send(eh.EventDataBatchOptions{PartitionKey: &key}, "third")
		for _, e := range f.read(f.reader(partition, fromEarliest), "first", "second", "third") {
			equal(t, "key", e.PartitionKey, &key)
		}
	}
}

func TestHubPartitionsTakeTurnsByWholeBatches(t *testing.T) {
	f := setUpHub(t)
	for i := range 8 {
		f.send(eh.EventDataBatchOptions{}, fmt.Sprint(i, "a"), fmt.Sprint(i, "b"))
	}
	for i := range 4 {
		f.read(f.reader(strconv.Itoa(i), fromEarliest), fmt.Sprint(i, "a"), fmt.Sprint(i, "b"), fmt.Sprint(i+4, "a"), fmt.Sprint(i+4, "b"))
	}
}

func TestHubTakesAFullBatch(t *testing.T) {
	f := setUpHub(t)
	batch, err := f.producer.NewEventDataBatch(f.ctx, new(toPartition("0")))
	check(t, err)
	for size := 1 << 19; size > 0; {
		if batch.AddEventData(&eh.EventData{Body: bytes.Repeat([]byte{'x'}, size)}, nil) != nil {
			size /= 2
		}
	}
	if batch.NumBytes() < 1<<20-200 {
		t.Fatalf("a batch is full at %d bytes", batch.NumBytes())
	}
	check(t, f.producer.SendEventDataBatch(f.ctx, batch, nil))
	got, err := f.reader("0", fromEarliest).ReceiveEvents(f.ctx, int(batch.NumEvents()), nil)
	check(t, err)
	equal(t, "events, and the first one's size", []int{len(got), len(got[0].Body)}, []int{int(batch.NumEvents()), 1 << 19})
}

func TestHubStartPositions(t *testing.T) {
	f := setUpHub(t)
	f.send(toPartition("0"), "a", "b")
	f.server.Advance(time.Hour)
	f.send(toPartition("0"), "c", "d")
	f.server.Advance(time.Hour)
	f.send(toPartition("0"), "e")
	all := f.read(f.reader("0", fromEarliest), "a", "b", "c", "d", "e")
	for _, c := range []struct {
		start eh.StartPosition
		want  string
	}{
		{eh.StartPosition{SequenceNumber: new(int64(-1))}, "a"},
		{eh.StartPosition{SequenceNumber: new(int64(2))}, "d"},
		{eh.StartPosition{SequenceNumber: new(int64(3)), Inclusive: true}, "d"},
		{eh.StartPosition{SequenceNumber: new(int64(4)), Inclusive: true}, "e"},
		{eh.StartPosition{Offset: &all[0].Offset}, "b"},
		{eh.StartPosition{Offset: &all[1].Offset}, "c"},
		{eh.StartPosition{Offset: &all[3].Offset, Inclusive: true}, "d"},
		{eh.StartPosition{EnqueuedTime: new(now().Add(-day))}, "a"},
		{eh.StartPosition{EnqueuedTime: all[2].EnqueuedTime}, "e"},
		{eh.StartPosition{EnqueuedTime: all[2].EnqueuedTime, Inclusive: true}, "c"},
	} {
		r := f.reader("0", c.start)
		f.read(r, c.want)
		check(t, r.Close(f.ctx))
	}
}

// attach returns once a new reader is on a partition, and gives the body of its first event when that comes.
func (f *hubFixture) attach(partition int, start eh.StartPosition) <-chan string {
	f.t.Helper()
	readers := func() int {
		partitions, err := f.manager.Partitions(f.ctx, f.stored)
		check(f.t, err)
		return len(partitions[partition].Readers)
	}
	r, before, first := f.reader(strconv.Itoa(partition), start), readers(), make(chan string, 1)
	go func() {
		if events, err := r.ReceiveEvents(f.ctx, 1, nil); err != nil {
			first <- err.Error()
		} else {
			first <- string(events[0].Body)
		}
	}()
	for readers() == before && len(first) == 0 {
		runtime.Gosched()
	}
	return first
}

func TestHubStartPositionsThatWait(t *testing.T) {
	f := setUpHub(t)
	f.send(toPartition("0"), "old")
	latest := f.attach(0, eh.StartPosition{Latest: new(true)})
	afterLast := f.attach(0, eh.StartPosition{SequenceNumber: new(int64(0))})
	ahead := f.attach(0, eh.StartPosition{EnqueuedTime: new(now().Add(time.Hour))})
	onEmpty := f.attach(1, fromEarliest)
	f.send(toPartition("0"), "new")
	f.send(toPartition("1"), "first")
	f.server.Advance(2 * time.Hour)
	f.send(toPartition("0"), "later")
	equal(t, "first events", []string{<-latest, <-afterLast, <-ahead, <-onEmpty}, []string{"new", "new", "later", "first"})
}

func TestHubReadersRemoveNothing(t *testing.T) {
	f := setUpHub(t)
	f.send(toPartition("0"), "a", "b")
	readers := []*eh.PartitionClient{
		f.reader("0", fromEarliest),
		f.readerWith("$default", "0", eh.PartitionClientOptions{StartPosition: fromEarliest, Prefetch: -1}),
		f.readerWith("BILLING", "0", eh.PartitionClientOptions{StartPosition: fromEarliest, Prefetch: 1}),
	}
	for _, r := range readers {
		f.read(r, "a")
	}
	f.send(toPartition("0"), "c")
	for _, r := range readers {
		f.read(r, "b")
		f.read(r, "c")
	}
}

func TestHubOwnerLevels(t *testing.T) {
	f := setUpHub(t)
	f.send(toPartition("0"), "a")
	f.send(toPartition("1"), "b")
	with := func(level *int64) *eh.PartitionClient {
		return f.readerWith(eh.DefaultConsumerGroup, "0", eh.PartitionClientOptions{StartPosition: fromEarliest, OwnerLevel: level})
	}
	otherPartition, otherGroup := f.reader("1", fromEarliest), f.readerWith(billing, "0", eh.PartitionClientOptions{StartPosition: fromEarliest})
	f.read(otherPartition, "b")
	f.read(otherGroup, "a")

	var present []*eh.PartitionClient
	for i := range 5 {
		present = append(present, with(nil))
		f.read(present[i], "a")
	}
	wantHubError(t, f.readError(with(nil)), "amqp:resource-limit-exceeded", "5 readers")
	for _, level := range []int64{0, 0, 7} { // an equal level wins
		owner := with(&level)
		f.read(owner, "a")
		for _, r := range present {
			wantHubCode(t, f.readError(r), eh.ErrorCodeOwnershipLost)
		}
		present = []*eh.PartitionClient{owner}
	}
	wantHubError(t, f.readError(with(new(int64(6)))), "amqp:link:stolen", "owner level 7") // the SDK has its code only for a link that was open
	wantHubError(t, f.readError(with(nil)), "amqp:link:stolen")

	f.send(toPartition("0"), "c")
	f.send(toPartition("1"), "d")
	f.read(present[0], "c")
	f.read(otherGroup, "c")
	f.read(otherPartition, "d")
	check(t, present[0].Close(f.ctx))
	f.read(with(nil), "a")
}

func TestHubAndPartitionProperties(t *testing.T) {
	f := setUpHub(t)
	hub, err := f.producer.GetEventHubProperties(f.ctx, nil)
	check(t, err)
	equal(t, "hub", []any{hub.Name, hub.PartitionIDs, hub.GeoReplicationEnabled}, []any{telemetry, []string{"0", "1", "2", "3"}, false})
	equal(t, "creation", hub.CreatedOn.UnixMilli(), f.stored.Created.UnixMilli())
	extent := func() []any {
		p := f.properties("3")
		return []any{p.IsEmpty, p.BeginningSequenceNumber, p.LastEnqueuedSequenceNumber, p.LastEnqueuedOffset}
	}
	equal(t, "unused", extent(), []any{true, int64(-1), int64(-1), "-1"})

	f.send(toPartition("3"), "a", "b")
	f.server.Advance(20 * time.Hour)
	f.send(toPartition("3"), "c", "d")
	last := f.read(f.reader("3", fromEarliest), "a", "b", "c", "d")[3]
	equal(t, "full", extent(), []any{false, int64(0), int64(3), last.Offset})
	equal(t, "last time", f.properties("3").LastEnqueuedOn.UnixMilli(), last.EnqueuedTime.UnixMilli())

	f.server.Advance(5 * time.Hour)
	equal(t, "partly expired", extent(), []any{false, int64(2), int64(3), last.Offset})
	f.read(f.reader("3", eh.StartPosition{SequenceNumber: new(int64(0))}), "c") // from a checkpoint that has expired
	f.server.Advance(day)
	equal(t, "expired", extent(), []any{true, int64(3), int64(3), last.Offset})
}

func TestResetKeepsHubReadersAndCheckpoints(t *testing.T) {
	f := setUpHub(t)
	f.send(toPartition("0"), "a", "b")
	r := f.reader("0", fromEarliest)
	checkpoint := f.read(r, "a", "b")[1]
	f.server.Reset()
	equal(t, "empty", f.properties("0").IsEmpty, true)
	f.send(toPartition("0"), "c")
	f.read(r, "c")
	f.read(f.reader("0", fromEarliest), "c")
	f.read(f.reader("0", eh.StartPosition{Offset: &checkpoint.Offset}), "c")
}

func TestHubRefusals(t *testing.T) {
	f := setUpHub(t)
	f.send(toPartition("0"), "a")
	event := &eh.EventData{Body: []byte("refused")}

	missing := connectToHub(t, f.connectionString, "missing")
	wantHubError(t, missing.trySend(eh.EventDataBatchOptions{}, event), "could not be found")
	wantHubError(t, missing.readError(missing.reader("0", fromEarliest)), "could not be found")
	_, err := missing.producer.GetEventHubProperties(f.ctx, nil)
	wantHubError(t, err, "could not be found")
	wantHubError(t, f.readError(f.readerWith("nobody", "0", eh.PartitionClientOptions{})), "amqp:not-found", "Create the consumer group")

	wantHubError(t, f.trySend(toPartition("4"), event), "com.microsoft:argument-out-of-range", "use 0 to 3")
	wantHubError(t, f.readError(f.reader("x", fromEarliest)), "com.microsoft:argument-out-of-range")
	_, err = f.producer.GetPartitionProperties(f.ctx, "4", nil)
	wantHubError(t, err, "use 0 to 3")
	wantHubError(t, f.trySend(eh.EventDataBatchOptions{PartitionKey: new(string(make([]byte, 1025)))}, event), "PartitionKey", "at most 1024")

	wantHubError(t, f.readError(f.reader("0", eh.StartPosition{SequenceNumber: new(int64(1)), Inclusive: true})), "com.microsoft:argument-error", "delete the checkpoint")
	wantHubError(t, f.readError(f.reader("0", eh.StartPosition{Offset: new("500")})), "com.microsoft:argument-error", "500")
	wantHubError(t, f.readError(f.reader("0", eh.StartPosition{Offset: new("soon")})), "amqp:not-allowed", "cannot be read")

	// The wrong service's client must not have its events taken for messages, or wait for ever.
	onQueue := connectToHub(t, f.connectionString, orders)
	wantHubError(t, onQueue.trySend(toPartition("0"), event), "could not be found")
	wantHubError(t, onQueue.readError(onQueue.reader("0", fromEarliest)), "could not be found")
	onHub := connect(t, f.connectionString, telemetry)
	_, err = onHub.receiver().ReceiveMessages(f.ctx, 1, nil)
	wantHubError(t, err, "is an event hub")

	for partition, want := range []int64{0, -1, -1, -1} {
		equal(t, "last sequence number", f.properties(strconv.Itoa(partition)).LastEnqueuedSequenceNumber, want)
	}
}

func TestDeletingAGroupOrAHubEndsItsLinks(t *testing.T) {
	f := setUpHub(t)
	f.send(toPartition("0"), "a")
	stays, goes := f.reader("0", fromEarliest), f.readerWith(billing, "0", eh.PartitionClientOptions{StartPosition: fromEarliest})
	f.read(stays, "a")
	f.read(goes, "a")
	check(t, f.manager.RemoveConsumerGroup(f.ctx, f.stored, billing))
	wantHubError(t, f.readError(goes), "amqp:not-found")
	f.send(toPartition("0"), "b")
	f.read(stays, "b")

	check(t, f.manager.DeleteHub(f.ctx, f.stored))
	wantHubError(t, f.readError(stays), "could not be found")
	wantHubError(t, f.trySend(toPartition("0"), &eh.EventData{}), "could not be found")
	_, err := f.manager.CreateHub(f.ctx, telemetry, manage.HubSpec{})
	check(t, err)
	f.send(toPartition("0"), "anew")
	equal(t, "sequence number", f.read(f.reader("0", fromEarliest), "anew")[0].SequenceNumber, 0)
}

func TestASlowHubReaderHoldsUpNobody(t *testing.T) {
	f := setUpHub(t)
	var stall sync.RWMutex
	consumer, err := eh.NewConsumerClientFromConnectionString(f.connectionString, telemetry, billing, &eh.ConsumerClientOptions{
		RetryOptions: noHubRetries,
		NewWebSocketConn: func(ctx context.Context, _ eh.WebSocketConnParams) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", f.server.Addr)
			return stallingConn{conn, &stall}, err
		},
	})
	check(t, err)
	closeAtEnd(t, consumer)
	slow, err := consumer.NewPartitionClient("0", &eh.PartitionClientOptions{StartPosition: fromEarliest})
	check(t, err)
	closeAtEnd(t, slow)
	f.send(toPartition("0"), "first")
	f.read(slow, "first")
	idle, fast := f.readerWith(billing, "0", eh.PartitionClientOptions{StartPosition: fromEarliest, Prefetch: -1}), f.reader("0", fromEarliest)
	f.read(idle, "first")
	f.read(fast, "first")

	stall.Lock() // its credit would cover all that follows, but its socket is not read
	resume := sync.OnceFunc(stall.Unlock)
	defer resume()
	const batches = 48 // more than all the buffers on the way, and the bounds of the actor
	body := string(bytes.Repeat([]byte{'x'}, 1000<<10))
	for range batches {
		f.send(toPartition("0"), body)
		f.read(fast, body)
	}
	partitions, err := f.manager.Partitions(f.ctx, f.stored)
	check(t, err)
	if stalled := partitions[0].Readers[0]; partitions[0].Behind(stalled) < batches/4 {
		t.Fatalf("the stalled reader is only %d events behind: the server has buffered the rest", partitions[0].Behind(stalled))
	}
	f.read(idle, body)
	resume()
	for range batches {
		f.read(slow, body)
	}
}

// stallingConn reads nothing while stall is locked.
type stallingConn struct {
	net.Conn
	stall *sync.RWMutex
}

func (c stallingConn) Read(b []byte) (int, error) {
	c.stall.RLock()
	conn := c.Conn
	c.stall.RUnlock()
	return conn.Read(b)
}

func TestFaultsStrikeHubSends(t *testing.T) {
	f := setUpHub(t)
	struck := f.server.AddFault(servertest.Fault{Kind: "server-busy", Operation: "send"})
	wantHubError(t, f.trySend(toPartition("0"), &eh.EventData{Body: []byte("refused")}), serverBusy)
	f.send(toPartition("0"), "a")
	f.read(f.reader("0", fromEarliest), "a")
	equal(t, "strikes", struck(), 1)
}

func TestAFaultOnAHubStrikesItsPartitionsAndNoOtherHub(t *testing.T) {
	f := setUpHub(t)
	_, err := f.manager.CreateHub(f.ctx, "other", manage.HubSpec{})
	check(t, err)
	spared := f.server.AddFault(servertest.Fault{Kind: "server-busy", Entity: "other"})
	struck := f.server.AddFault(servertest.Fault{Kind: "unconfirmed-send", Entity: telemetry})
	equal(t, "the send failed", f.trySend(toPartition("0"), &eh.EventData{Body: []byte("stored")}) != nil, true)
	f.read(f.reader("0", fromEarliest), "stored")
	equal(t, "strikes", [2]int{struck(), spared()}, [2]int{1, 0})
}

func TestServiceBusSendsToAHubAndForwardsToNone(t *testing.T) {
	f := setUpHub(t)
	m := message("m")
	m.PartitionKey = new("a")
	connect(t, f.connectionString, telemetry).sendMessage(m)
	f.read(f.reader("2", fromEarliest), "body of m")
	_, err := f.manager.Create(f.ctx, manage.Queue, "source", manage.Spec{QueueConfig: broker.QueueConfig{ForwardTo: telemetry}})
	wantHubError(t, err, telemetry)
}
