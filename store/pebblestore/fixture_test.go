package pebblestore_test

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"math/bits"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/storage"
)

// To add a fixture for a new kind of record, give it an entry in fixtures, with
// a function that stores such a record and one that checks it. Then run
//
//	go test ./store/pebblestore -run TestWriteFixture -write-fixture NAME
var fixtureToWrite = flag.String("write-fixture", "", "the `name` of a new folder in testdata for TestWriteFixture to fill")

// Without the flag, this shows that today's code still writes what each fixture holds.
func TestWriteFixture(t *testing.T) {
	if *fixtureToWrite != "" {
		noError(t, writeFixture(t, filepath.Join("testdata", *fixtureToWrite)))
		return
	}
	for name, f := range fixtures {
		t.Run(name, func(t *testing.T) {
			fixture := filepath.Join(t.TempDir(), name)
			noError(t, writeFixture(t, fixture))
			checkFixture(t, fixture, f.check)
			if err := writeFixture(t, fixture); !errors.Is(err, fs.ErrExist) {
				t.Errorf("writing over a fixture gave %v", err)
			}
		})
	}
}

func writeFixture(t *testing.T, fixture string) error {
	f, ok := fixtures[filepath.Base(fixture)]
	if !ok {
		return fmt.Errorf("%s has no entry in fixtures: add one first", filepath.Base(fixture))
	}
	if err := os.Mkdir(fixture, 0o755); err != nil {
		return fmt.Errorf("a fixture is never written again, so choose a new name: %w", err)
	}
	clock := clockx.NewMock()
	clock.Advance(time.Date(2025, 1, 1, 12, 0, 0, 0, time.UTC).Sub(clock.Now()))
	var backup bytes.Buffer
	f.write(t, clock, filepath.Join(fixture, "data"), &backup)
	return os.WriteFile(filepath.Join(fixture, "backup"), backup.Bytes(), 0o644)
}

// writeV1 takes two lives, so that the folder has both a table and a log.
func writeV1(t *testing.T, clock *clockx.Mock, data string, backup io.Writer) {
	t.Run("first life", func(t *testing.T) {
		s := openStore(t, data)
		noError(t, inside(t, s).Commit([]storage.Op{journal.FormatOp(), journal.RootKeyOp("a key for the fixture")}))
		ns := openNamespace(t, s, clock)
		writeSettled(t, ns)
		writeSessions(t, ns)
		emptied := create(t, ns, "emptied", broker.QueueConfig{})
		send(t, emptied, broker.Message{})
		send(t, emptied, broker.Message{})
		send(t, create(t, ns, "deleted", broker.QueueConfig{}), broker.Message{MessageID: "goes with its queue"})
	})
	t.Run("second life", func(t *testing.T) {
		ns := openNamespace(t, openStore(t, data), clock)
		clock.Advance(time.Minute)
		writeWaiting(t, queueNamed(t, ns, "orders"))
		takeAll(t, queueNamed(t, ns, "emptied"))
		noError(t, ns.DeleteQueue(t.Context(), "deleted"))
		noError(t, ns.Backup(t.Context(), backup))
	})
}

func create(t *testing.T, ns *actors.Namespace, name string, config broker.QueueConfig) *actors.Queue {
	q, err := ns.CreateQueue(t.Context(), name, config)
	noError(t, err)
	return q
}

// handle sends a message to a queue with no other ready, and settles one delivery after another.
func handle(t *testing.T, q *actors.Queue, id string, settlements ...broker.Settlement) {
	send(t, q, broker.Message{MessageID: id, Body: []byte("body of " + id)})
	for _, settlement := range settlements {
		m, err := q.TryReceive(t.Context())
		noError(t, err)
		noError(t, q.Settle(t.Context(), settlement, m))
	}
}

func writeSettled(t *testing.T, ns *actors.Namespace) {
	q := create(t, ns, "Orders", broker.QueueConfig{
		LockDuration: 45 * time.Second, MaxDeliveryCount: 2, RequiresDuplicateDetection: true, DuplicateDetectionWindow: 2 * time.Hour,
		DefaultTimeToLive: 24 * time.Hour, DeadLetterOnExpiration: true, MaxSizeInMegabytes: 2048, MaxMessageSizeInKilobytes: 512,
	})
	abandon := broker.Settlement{Outcome: broker.Abandon}
	reject := broker.Settlement{Outcome: broker.DeadLetter, Reason: "BadOrder", Description: "no such item"}
	handle(t, q, "completed", broker.Settlement{Outcome: broker.Complete})
	handle(t, q, "rejected", reject)
	handle(t, q, "poison", abandon, abandon)
	handle(t, q, "dead-and-deferred", broker.Settlement{Outcome: broker.DeadLetter})
	dead, err := q.DeadLetters().ReceiveBatch(t.Context(), actors.ReceiveOptions{Max: 3})
	noError(t, err)
	noError(t, q.DeadLetters().Defer(t.Context(), dead[2]))
	handle(t, q, "deferred", broker.Settlement{Outcome: broker.Defer, Properties: map[string]any{"waits-for": "payment"}})
	handle(t, q, "delayed", broker.Settlement{Outcome: broker.Abandon, Delay: 11 * time.Minute})

	now := ns.Clock().Now()
	send(t, q, broker.Message{MessageID: "expired", TimeToLive: time.Second})
	send(t, q, broker.Message{MessageID: "scheduled", Body: []byte("later"), ScheduledEnqueueTime: now.Add(time.Hour)})
	send(t, q, broker.Message{MessageID: "activated", Body: []byte("under its old number"), ScheduledEnqueueTime: now.Add(time.Second)})
}

func writeWaiting(t *testing.T, q *actors.Queue) {
	_, err := q.TryReceive(t.Context()) // keeps "activated" out of the way
	noError(t, err)
	handle(t, q, "abandoned", broker.Settlement{Outcome: broker.Abandon, Properties: map[string]any{"attempt": 1}})
	send(t, q, broker.Message{MessageID: "locked"})
	_, err = q.ReceiveBatch(t.Context(), actors.ReceiveOptions{Max: 2}) // locks are not stored
	noError(t, err)
	send(t, q, broker.Message{
		MessageID: "every-field", Body: []byte("größe"), SessionID: "carried", TimeToLive: 90 * time.Minute,
		CorrelationID: "c-1", Subject: "invoice", ContentType: "text/plain",
		To: "billing", ReplyTo: "replies", ReplyToSessionID: "r-1", PartitionKey: "carried",
		ApplicationProperties: map[string]any{
			"nil": nil, "bool": true, "int8": int8(-8), "int16": int16(-16), "int32": int32(-32), "int64": int64(-1 << 40),
			"uint8": uint8(8), "uint16": uint16(16), "uint32": uint32(32), "uint64": uint64(1 << 63),
			"float32": float32(0.5), "float64": 0.1, "string": "text", "bytes": []byte{0, 255}, "uuid": [16]byte{1, 15: 16},
			"time": time.Date(2024, 2, 29, 1, 2, 3, 4e6, time.UTC), "duration": 1500 * time.Millisecond,
		},
	})
}

func writeSessions(t *testing.T, ns *actors.Namespace) {
	q := create(t, ns, "shop/carts", broker.QueueConfig{RequiresSession: true})
	send(t, q, broker.Message{MessageID: "ann-1", SessionID: "ann", Body: []byte("tea")})
	send(t, q, broker.Message{MessageID: "no-name", EmptySessionID: true})
	send(t, q, broker.Message{MessageID: "ann-2", SessionID: "ann", Value: "a typed body"})
	for _, write := range [][2]string{{"ann", "2 items"}, {"bob", "checked out"}, {"cleared", "for now"}, {"cleared", ""}} {
		session, err := q.AcceptSession(t.Context(), broker.SessionID(write[0]))
		noError(t, err)
		noError(t, errors.Join(session.SetState(t.Context(), []byte(write[1])), session.Close(t.Context())))
	}
}

// declarations find, in the source of package journal, all that tells one kind
// of record from another. Reading the source means that no list can be forgotten.
var declarations = map[string]*regexp.Regexp{
	"key space":                   regexp.MustCompile(`\bspace\w+\s*= '(.)'`),
	"record kind":                 regexp.MustCompile(`\bkind\w+\s*= '(.)'`),
	"kind of each partition from": regexp.MustCompile(`return (0x\w+) \| byte\(partition\)`),
	"meta record":                 regexp.MustCompile(`\bmetaKey\("(.+?)"\)`),
	"entity kind":                 regexp.MustCompile(`\bKind\w+\s*= "(.+?)"`),
	"message state":               regexp.MustCompile(`\w\s+State = (\d+)`),
	"cause of death":              regexp.MustCompile(`\w\s+Cause = (\d+)`),
	"header flag":                 regexp.MustCompile(`\bflag\w+\s*= 1 << (\d+)`),
	"transfer kind":               regexp.MustCompile(`\w\s+TransferKind = (\d+)`),
	"counter":                     regexp.MustCompile(`\w\s+Sub = 1<<32 - (\d+)`),
}

// secrets are meta records of one kind, whose names their owners choose.
var secrets = []string{"tls-authority", "logicapps"}

func TestFixturesHoldEveryKindOfRecord(t *testing.T) {
	declared := kinds{}
	for name, source := range filesIn(t, filepath.Join("..", "..", "internal", "journal")) {
		for what, declaration := range declarations {
			for _, match := range declaration.FindAllStringSubmatch(source, -1) {
				if !strings.HasSuffix(name, "_test.go") {
					declared.add(what, match[1])
				}
			}
		}
	}
	stored := kinds{}
	for name := range fixtures {
		stored.collect(t, inside(t, openStore(t, copyData(t, filepath.Join("testdata", name)))))
	}

	for kind := range declared {
		if !stored[kind] {
			t.Errorf("no fixture has the %s: add one, as the top of this file says", kind)
		}
	}
	for kind := range stored {
		if !declared[kind] {
			t.Errorf("package journal does not declare the %s in the form that this test looks for", kind)
		}
	}
}

// kinds is a set of the things that declarations find. It is a journal.Restorer.
type kinds map[string]bool

func (k kinds) add(what, which string) { k[fmt.Sprintf("%s %q", what, which)] = true }

func (k kinds) collect(t *testing.T, records storage.Reader) {
	noError(t, records.Scan(nil, nil, func(key, value []byte) error {
		k.add("key space", string(key[:1]))
		switch key[0] {
		case 'm':
			if name := string(key[1:]); !slices.Contains(secrets, name) {
				k.add("meta record", name)
			}
		case 'e':
			kind := key[1+8] // after the entity's id
			if kind >= 0x80 {
				k.add("kind of each partition from", "0x80")
				break
			}
			if k.add("record kind", string(kind)); kind == 'h' {
				k.addFlags(value[4*8+2*4+2]) // after the numbers, the state and the cause
			}
		}
		return nil
	}))
	catalog, err := journal.ReadCatalog(records)
	noError(t, err)
	for _, entity := range catalog.Entities {
		k.add("entity kind", entity.Kind)
		if entity.Kind != journal.KindHub {
			noError(t, journal.Replay(records, entity.ID, k))
		}
	}
}

func (k kinds) addFlags(flags byte) {
	for ; flags != 0; flags &= flags - 1 {
		k.add("header flag", fmt.Sprint(bits.TrailingZeros8(flags)))
	}
}

func (k kinds) Transfer(t journal.Transfer) error {
	k.add("transfer kind", fmt.Sprint(uint8(t.Kind)))
	return nil
}

// Counter notes those that belong to no queue. They are numbered down from the top.
func (k kinds) Counter(c journal.Counter) error {
	if c.Sub >= 1<<31 {
		k.add("counter", fmt.Sprint(1<<32-int64(c.Sub)))
	}
	return nil
}

func (k kinds) Message(h journal.Header) error {
	k.add("message state", fmt.Sprint(uint8(h.State)))
	k.add("cause of death", fmt.Sprint(uint8(h.Cause)))
	return nil
}

func (kinds) Subscription(journal.Subscription) error            { return nil }
func (kinds) Rule(journal.Sub, journal.Rule) error               { return nil }
func (kinds) Mark(journal.EntityID, int64) error                 { return nil }
func (kinds) Sighting(journal.Sighting) error                    { return nil }
func (kinds) SessionState(journal.Sub, string, int, int64) error { return nil }
