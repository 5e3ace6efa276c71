package pebblestore_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/pebbledb"
	"github.com/peeklock/peeklock/internal/storage/storagetest"
	"github.com/peeklock/peeklock/store"
	"github.com/peeklock/peeklock/store/pebblestore"
)

// A fixture is a folder in testdata with a data folder and a backup of it, as a
// release wrote them. It stands for users' data, so it is never written again:
// if a test here fails, the code is wrong. A new kind of record gets a further
// fixture, and a check of its own. See fixture_test.go.
var fixtures = map[string]struct {
	write func(t *testing.T, clock *clockx.Mock, data string, backup io.Writer)
	check func(*testing.T, *store.Store)
}{
	"v1":        {writeV1, checkV1},
	"v1-topics": {writeV1Topics, checkV1Topics},
	"v3-log":    {writeV1, checkV1}, // the same records, in a folder with the store's own log
}

func TestFixturesOpen(t *testing.T) {
	for name, f := range fixtures {
		t.Run(name, func(t *testing.T) { checkFixture(t, filepath.Join("testdata", name), f.check) })
	}
}

func checkFixture(t *testing.T, fixture string, check func(*testing.T, *store.Store)) {
	t.Run("data", func(t *testing.T) { check(t, openStore(t, copyData(t, fixture))) })
	t.Run("backup", func(t *testing.T) {
		backup, err := os.ReadFile(filepath.Join(fixture, "backup"))
		noError(t, err)
		dir := t.TempDir()
		noError(t, pebblestore.Restore(dir, bytes.NewReader(backup)))
		check(t, openStore(t, dir))
	})
}

// v1Contents is what describe says of the fixture v1.
const v1Contents = `
queue=Orders bytes=962 lock=45s deliveries=2 duplicates=true window=2h0m0s ttl=24h0m0s dead-letter-expired=true max-mb=2048 message-kb=512
  number=5 id=deferred state=deferred deliveries=1 size=49 enqueued=2025-01-01T12:00:00Z expires=2025-01-02T12:00:00Z body=body of deferred
    waits-for: string payment
  number=6 id=delayed state=active deliveries=1 size=47 enqueued=2025-01-01T12:00:00Z expires=2025-01-02T12:00:00Z body=body of delayed
  number=8 id=scheduled state=scheduled size=84 enqueued=2025-01-01T13:00:00Z expires=2025-01-02T13:00:00Z scheduled=2025-01-01T13:00:00Z body=later
  number=10 id=activated state=active size=99 enqueued=2025-01-01T12:00:01Z expires=2025-01-02T12:00:01Z scheduled=2025-01-01T12:00:01Z body=under its old number
  number=11 id=abandoned state=active deliveries=1 size=51 enqueued=2025-01-01T12:01:00Z expires=2025-01-02T12:01:00Z body=body of abandoned
    attempt: int64 1
  number=12 id=locked state=active size=31 enqueued=2025-01-01T12:01:00Z expires=2025-01-02T12:01:00Z
  number=13 id=every-field state=active size=393 enqueued=2025-01-01T12:01:00Z expires=2025-01-01T13:31:00Z body=größe session=carried correlation=c-1 subject=invoice type=text/plain to=billing reply-to=replies reply-session=r-1 partition=carried
    bool: bool true
    bytes: []uint8 [0 255]
    duration: time.Duration 1.5s
    float32: float32 0.5
    float64: float64 0.1
    int16: int16 -16
    int32: int32 -32
    int64: int64 -1099511627776
    int8: int8 -8
    nil: <nil> <nil>
    string: string text
    time: time.Time 2024-02-29 01:02:03.004 +0000 UTC
    uint16: uint16 16
    uint32: uint32 32
    uint64: uint64 9223372036854775808
    uint8: uint8 8
    uuid: [16]uint8 [1 0 0 0 0 0 0 0 0 0 0 0 0 0 0 16]
  number=2 id=rejected dead=true state=active deliveries=1 size=49 enqueued=2025-01-01T12:00:00Z expires=2025-01-02T12:00:00Z body=body of rejected
    DeadLetterErrorDescription: string no such item
    DeadLetterReason: string BadOrder
  number=3 id=poison dead=true state=active deliveries=2 size=45 enqueued=2025-01-01T12:00:00Z expires=2025-01-02T12:00:00Z body=body of poison
    DeadLetterErrorDescription: string Message could not be consumed after 2 delivery attempts.
    DeadLetterReason: string MaxDeliveryCountExceeded
  number=4 id=dead-and-deferred dead=true state=deferred deliveries=1 size=67 enqueued=2025-01-01T12:00:00Z expires=2025-01-02T12:00:00Z body=body of dead-and-deferred
  number=7 id=expired dead=true state=active size=47 enqueued=2025-01-01T12:00:00Z expires=2025-01-01T12:00:01Z
    DeadLetterErrorDescription: string The message expired and was dead lettered.
    DeadLetterReason: string TTLExpiredException
queue=emptied lock=1m0s deliveries=10 max-mb=1024 message-kb=256
queue=shop/carts bytes=134 lock=1m0s deliveries=10 sessions=true max-mb=1024 message-kb=256
  number=1 id=ann-1 state=active size=37 enqueued=2025-01-01T12:00:00Z body=tea session=ann
  number=2 id=no-name state=active size=33 enqueued=2025-01-01T12:00:00Z empty-session=true
  number=3 id=ann-2 state=active size=46 enqueued=2025-01-01T12:00:00Z value=a typed body session=ann
`

func checkV1(t *testing.T, s *store.Store) {
	catalog, err := journal.ReadCatalog(inside(t, s))
	noError(t, err)
	same(t, "root key", catalog.RootKey, "a key for the fixture")
	same(t, "last entity id, which a deleted queue had", catalog.LastID, 4)

	clock := clockx.NewMock() // in 1970, so broker time can come only from the store
	ns := openNamespace(t, s, clock)
	same(t, "broker time", stamp(ns.Clock().Now()), "2025-01-01T12:01:00Z")
	if got := describe(t, ns); got != v1Contents {
		t.Fatalf("the fixture holds:%s\nand should hold:%s", got, v1Contents)
	}

	// The rest shows only in what the queues do next.
	orders, carts, emptied := queueNamed(t, ns, "orders"), queueNamed(t, ns, "shop/carts"), queueNamed(t, ns, "emptied")
	same(t, "a send to the emptied queue", send(t, emptied, broker.Message{}), broker.Receipt{SequenceNumber: 3})
	same(t, "a duplicate", send(t, orders, broker.Message{MessageID: "completed"}), broker.Receipt{SequenceNumber: 1, Duplicate: true})
	same(t, "session state", stateOf(t, carts, "ann"), "2 items")
	same(t, "state without messages", stateOf(t, carts, "bob"), "checked out")
	same(t, "cleared state", stateOf(t, carts, "cleared"), "")
	same(t, "the carts", takeAll(t, carts), "ann-1#1 no-name#2 ann-2#3")

	same(t, "ready at once", takeAll(t, orders), "activated#10 abandoned#11 locked#12 every-field#13")
	clock.Advance(10*time.Minute - time.Microsecond)
	same(t, "ready just before the delay ends", takeAll(t, orders), "")
	clock.Advance(time.Microsecond)
	same(t, "ready after the delay", takeAll(t, orders), "delayed#6")
	clock.Advance(time.Hour)
	same(t, "ready after the schedule", takeAll(t, orders), "scheduled#14")
	clock.Advance(24 * time.Hour)
	same(t, "dead after the time to live", takeAll(t, orders.DeadLetters()), "rejected#2 poison#3 deferred#5 expired#7")
	same(t, "a send after the window", send(t, orders, broker.Message{MessageID: "completed"}), broker.Receipt{SequenceNumber: 15})
}

// describe lists every queue and message. It names fields one by one, so that a
// new one in the API does not change what it says of an old fixture.
func describe(t *testing.T, ns *actors.Namespace) string {
	var text strings.Builder
	for _, q := range ns.Queues() {
		c := q.Config()
		stats, err := q.Stats(t.Context())
		noError(t, err)
		text.WriteString("\n" + fields("queue", q.Name(), "bytes", stats.SizeInBytes,
			"lock", c.LockDuration, "deliveries", c.MaxDeliveryCount, "sessions", c.RequiresSession,
			"duplicates", c.RequiresDuplicateDetection, "window", c.DuplicateDetectionWindow, "ttl", c.DefaultTimeToLive,
			"dead-letter-expired", c.DeadLetterOnExpiration, "max-mb", c.MaxSizeInMegabytes, "message-kb", c.MaxMessageSizeInKilobytes))
		for i, side := range []*actors.Queue{q, q.DeadLetters()} {
			messages, err := side.Peek(t.Context(), 0, 250)
			noError(t, err)
			for _, m := range messages {
				text.WriteString("\n  " + describeMessage(m, i == 1))
			}
		}
	}
	return text.String() + "\n"
}

func describeMessage(m *broker.ReceivedMessage, dead bool) string {
	text := fields("number", m.SequenceNumber, "id", m.MessageID, "dead", dead, "state", m.State.String(), "deliveries", m.DeliveryCount,
		"size", m.Size, "enqueued", stamp(m.EnqueuedTime), "expires", stamp(m.ExpiresAt), "scheduled", stamp(m.ScheduledEnqueueTime),
		"body", string(m.Body), "value", m.Value, "session", m.SessionID, "empty-session", m.EmptySessionID,
		"correlation", m.CorrelationID, "subject", m.Subject, "type", m.ContentType, "to", m.To, "reply-to", m.ReplyTo,
		"reply-session", m.ReplyToSessionID, "partition", m.PartitionKey)
	for _, name := range slices.Sorted(maps.Keys(m.ApplicationProperties)) {
		value := m.ApplicationProperties[name]
		text += fmt.Sprintf("\n    %s: %T %v", name, value, value)
	}
	return text
}

// fields formats names and values, and leaves out the zero ones.
func fields(pairs ...any) string {
	var parts []string
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != nil && !reflect.ValueOf(pair[1]).IsZero() {
			parts = append(parts, fmt.Sprintf("%s=%v", pair...))
		}
	}
	return strings.Join(parts, " ")
}

func stamp(at time.Time) string {
	if at.IsZero() {
		return ""
	}
	return at.UTC().Format(time.RFC3339Nano)
}

func TestANewerFolderIsRefusedUntouched(t *testing.T) {
	dir := copyData(t, filepath.Join("testdata", "v1"))
	identity := fmt.Sprintf("peeklock data folder\nformat %d\nand lines that only it knows\n", pebbledb.FolderVersion+1)
	noError(t, os.WriteFile(filepath.Join(dir, "PEEKLOCK"), []byte(identity), 0o600))
	before := filesIn(t, dir)

	_, err := pebblestore.Open(dir)
	wantRefusedAsNewer(t, err, pebbledb.FolderVersion+1)
	if !maps.Equal(filesIn(t, dir), before) {
		t.Error("the folder was changed")
	}
}

// A store that is not a folder has only this record to go by.
func TestANewerFormatRecordIsRefusedUntouched(t *testing.T) {
	s := openStore(t, copyData(t, filepath.Join("testdata", "v1")))
	records := inside(t, s)
	newer := journal.FormatOp()
	newer.Value = binary.BigEndian.AppendUint64(nil, journal.Version+1)
	noError(t, records.Commit([]storage.Op{newer}))
	before, err := storagetest.Dump(records)
	noError(t, err)

	_, err = actors.Open(t.Context(), actors.Options{Store: s}) // today, when all its messages are long due
	wantRefusedAsNewer(t, err, journal.Version+1)
	after, err := storagetest.Dump(records)
	noError(t, err)
	if !maps.Equal(after, before) {
		t.Error("the records were changed")
	}
}

func wantRefusedAsNewer(t *testing.T, err error, version int) {
	t.Helper()
	want := fmt.Sprint("format version ", version)
	if err == nil || !strings.Contains(err.Error(), want) || errors.Is(err, storage.ErrCorrupt) {
		t.Errorf("got %v, want a refusal that gives %s and speaks of no damage", err, want)
	}
}

func filesIn(t *testing.T, dir string) map[string]string {
	entries, err := os.ReadDir(dir)
	noError(t, err)
	files := map[string]string{}
	for _, entry := range entries {
		data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		noError(t, err)
		files[entry.Name()] = string(data)
	}
	return files
}

// copyData copies a fixture's data folder, since opening one changes it.
func copyData(t *testing.T, fixture string) string {
	dir := t.TempDir()
	noError(t, os.CopyFS(dir, os.DirFS(filepath.Join(fixture, "data"))))
	return dir
}

func openStore(t *testing.T, dir string) *store.Store {
	t.Helper()
	s, err := pebblestore.Open(dir)
	noError(t, err)
	t.Cleanup(func() { noError(t, s.Close()) })
	return s
}

// inside returns the records behind a handle that no namespace has at the moment.
func inside(t *testing.T, s *store.Store) storage.Store {
	records, release, err := storage.Claim(s)
	noError(t, err)
	release()
	return records
}

func openNamespace(t *testing.T, s *store.Store, clock clockx.Clock) *actors.Namespace {
	t.Helper()
	ns, err := actors.Open(t.Context(), actors.Options{Store: s, Clock: clock, Logger: slog.New(slog.DiscardHandler)})
	noError(t, err)
	t.Cleanup(func() { noError(t, ns.Close(context.Background())) })
	return ns
}

func queueNamed(t *testing.T, ns *actors.Namespace, name string) *actors.Queue {
	t.Helper()
	q, err := ns.Queue(name)
	noError(t, err)
	return q
}

type sender interface {
	Send(context.Context, broker.Message) (broker.Receipt, error)
}

func send(t *testing.T, q sender, m broker.Message) broker.Receipt {
	t.Helper()
	receipt, err := q.Send(t.Context(), m)
	noError(t, err)
	return receipt
}

// takeAll deletes the messages that are ready, and returns their ids and numbers.
func takeAll(t *testing.T, q *actors.Queue) string {
	t.Helper()
	messages, err := q.ReceiveBatch(t.Context(), actors.ReceiveOptions{Max: 100, Mode: broker.ReceiveAndDelete, NoWait: true})
	if !errors.Is(err, broker.ErrNoMessage) {
		noError(t, err)
	}
	var taken []string
	for _, m := range messages {
		taken = append(taken, fmt.Sprint(m.MessageID, "#", m.SequenceNumber))
	}
	return strings.Join(taken, " ")
}

func stateOf(t *testing.T, q *actors.Queue, id broker.SessionID) string {
	t.Helper()
	session, err := q.AcceptSession(t.Context(), id)
	noError(t, err)
	state, err := session.State(t.Context())
	noError(t, errors.Join(err, session.Close(t.Context())))
	return string(state)
}

func same[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
