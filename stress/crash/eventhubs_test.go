package crash

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/amqp/codec"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/eventlog"
	"github.com/peeklock/peeklock/internal/manage"
	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/pebbledb/faultfs"
)

const hubRetention = 5 * time.Minute

// hubBook is the ledger of an event hub. A batch is named by its key.
type hubBook struct {
	mu      sync.Mutex
	created bool
	batches map[string]*hubBatch
}

type hubBatch struct {
	events  [][]byte
	sent    time.Time
	refused bool
	place   *eventlog.Receipt // once it has been confirmed or read
}

func TestPowerCutsUnderAnEventHub(t *testing.T) {
	eachSeed(t, max(*runs/3, 1), faultfs.ErrPowerCut, func(_ *testing.T, r *run) { r.hubStory(func(*faultfs.FS) {}) },
		"append done", "append unknown", "cuts under load", "batches expired", "batches in doubt that were stored", "tables compacted away")
}

// If this fails, the test above proves nothing.
func TestAnEventHubOnADiskThatSkipsSyncsIsCaught(t *testing.T) {
	for seed := range uint64(20) {
		r := newRun(seed, faultfs.ErrPowerCut)
		if r.hubStory((*faultfs.FS).DropSyncs); r.tally["batches lost"] > 0 {
			return
		}
	}
	t.Error("no run reported a lost batch")
}

func (r *run) hubStory(sabotage func(*faultfs.FS)) {
	fs, book := faultfs.New(), &hubBook{batches: map[string]*hubBatch{}}
	for life := 0; life <= livesPerRun; life++ {
		l, err := r.open(r.on(fs))
		if err != nil {
			r.problem("open: %v", err)
			return
		}
		if hub, ok := book.open(l); ok && life < livesPerRun {
			sabotage(fs)
			fs.FailAt(1, r.countTables)
			fs.CutPowerAt(1 + r.rng.IntN(changesPerLife))
			book.work(l, hub)
			fs = r.reboot(fs, "cuts under load")
		}
		l.stop()
	}
}

// open audits the hub, which the first life creates.
func (b *hubBook) open(l *life) (manage.Hub, bool) {
	manager := manage.New(l.ns)
	hub, err := manager.FindHub("telemetry")
	if errors.Is(err, broker.ErrEntityNotFound) && !b.created {
		hub, err = manager.CreateHub(l.ctx, "telemetry", manage.HubSpec{PartitionCount: 3, Retention: hubRetention})
		b.created = true
	}
	if err == nil {
		err = b.audit(l, hub)
	}
	if err != nil {
		l.problem("the hub cannot be read: %v", err)
	}
	return hub, err == nil
}

// work has a few producers send, and moves the clock between rounds so that old events expire.
func (b *hubBook) work(l *life, hub manage.Hub) {
	for round := 0; round < 8 && !l.failed(); round++ {
		var group sync.WaitGroup
		for range 4 {
			rng := rand.New(rand.NewPCG(l.rng.Uint64(), 0))
			group.Go(func() {
				for i := 0; i < 5 && !l.failed(); i++ {
					b.send(l, hub, rng)
				}
			})
		}
		group.Wait()
		l.clock.Advance(time.Duration(l.rng.IntN(90)) * time.Second)
	}
}

func (b *hubBook) send(l *life, hub manage.Hub, rng *rand.Rand) {
	key, sent := fmt.Sprint(l.serial.Add(1)), &hubBatch{sent: l.clock.Now()}
	noise := rand.NewChaCha8(sha256.Sum256([]byte(key)))
	for range 1 + rng.IntN(6) {
		body := make([]byte, rng.IntN(1000))
		_, _ = noise.Read(body)
		sent.events = append(sent.events, codec.AppendBinary(codec.AppendDescriptor(nil, codec.SectionData), body))
	}
	reply, c := ask(l, "append", func() (*command.Reply, error) {
		batch, err := eventlog.NewBatch(key, sent.events...)
		if err != nil {
			return nil, err
		}
		return actors.Plumbing{}.Change(l.ctx, hub.Handle, "append", &command.Append{Batches: []eventlog.Batch{batch}})
	})
	if sent.refused = c.verdict == refused; c.verdict == done {
		sent.place = &reply.Hub.Receipts[0]
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.batches[key] = sent
}

// audit expects each batch that has a place to be there, whole, until its time is
// over. No number is skipped or given twice, and nothing is left of what has expired.
func (b *hubBook) audit(l *life, hub manage.Hub) error {
	partitions, err := manage.New(l.ns).Partitions(l.ctx, hub)
	found := map[string]bool{}
	for i := 0; i < len(partitions) && err == nil; i++ {
		err = b.auditPartition(l, hub, i, partitions[i].Extent, found)
	}
	if err != nil {
		return err
	}
	for key, batch := range b.batches {
		switch p, age := batch.place, l.clock.Now().Sub(batch.sent); {
		case found[key] && age > hubRetention+hubRetention/100:
			l.problem("batch %s is still there after %v", key, age)
		case p == nil && !batch.refused:
			batch.refused = true // it may not turn up later
		case p == nil || found[key]:
		case age < hubRetention || partitions[p.Partition].First < p.First+int64(len(batch.events)):
			l.count("batches lost")
			l.problem("batch %s, which was at %+v, is lost after %v", key, *p, age)
		default:
			l.count("batches expired")
		}
	}
	return nil
}

func (b *hubBook) auditPartition(l *life, hub manage.Hub, i int, within eventlog.Extent, found map[string]bool) error {
	from := actors.Plumbing{Namespace: l.ns}.Batches(hub.Handle, i)
	cursor, err := eventlog.Seek(from, eventlog.Extent{Tail: within.Tail}, eventlog.Position{})
	if err != nil {
		return err
	}
	var rest [][]byte // of the batch that has begun
	for next := within.First; ; next, rest = next+1, rest[1:] {
		e, ok, err := cursor.Next(eventlog.Extent{Tail: within.Tail}) // from zero, to meet what should be gone
		if err != nil || !ok && next == within.Next && len(rest) == 0 {
			return err
		}
		if key, batch := string(e.Key), b.batches[string(e.Key)]; len(rest) == 0 && batch != nil && !batch.refused && !found[key] {
			place := eventlog.Receipt{Partition: i, First: e.Sequence, Offset: e.Offset}
			if batch.place == nil {
				batch.place = &place
				l.count("batches in doubt that were stored")
			} else if *batch.place != place {
				l.problem("batch %s has moved from %+v to %+v", key, *batch.place, place)
			}
			rest, found[key] = batch.events, true
		}
		if !ok || e.Sequence != next || len(rest) == 0 || !bytes.Equal(e.Data, rest[0]) {
			return fmt.Errorf("%w: partition %d has event %d of batch %q where %d should be", storage.ErrCorrupt, i, e.Sequence, e.Key, next)
		}
	}
}
