package interop

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"

	eh "github.com/Azure/azure-sdk-for-go/sdk/messaging/azeventhubs/v2"
)

// writeHubConfig writes a file of the official emulator's, and returns its path.
func writeHubConfig(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "Config.json")
	check(t, os.WriteFile(path, []byte(`{"UserConfig": {"NamespaceConfig": [{"Type": "EventHub", "Name": "emulatorNs1",
		"Entities": [{"Name": "telemetry", "PartitionCount": "4", "ConsumerGroups": [{"Name": "billing"}]}]}]}}`), 0o600))
	return path
}

// hubBook notes what the clients of a hub were told.
type hubBook struct {
	mu        sync.Mutex
	batches   int              // that were tried
	confirmed map[int]bool     // by batch
	seen      map[int64]string // the ids of partition 0, by sequence number
}

// hubBatch is the events of a batch. Some take several frames.
func hubBatch(n int) []*eh.EventData {
	events := make([]*eh.EventData, 1+n%23)
	for i := range events {
		id := fmt.Sprint(n, "/", i)
		events[i] = &eh.EventData{MessageID: &id, Body: bodyOf(id, 64<<(n%8))}
	}
	return events
}

// load sends by partition, by key and in turn, and reads along, until the server is gone.
// It returns a wait for that many more confirmed batches, and a wait for the end.
func (b *hubBook) load(t *testing.T, p *process) (runFor func(batches int), wait func()) {
	var group sync.WaitGroup
	progress, failed := make(chan struct{}, 1), make(chan error, 1)
	for _, to := range []eh.EventDataBatchOptions{toPartition("0"), toPartition("0"), {PartitionKey: new("a")}, {}, {}} {
		a := connectToHub(t, p.connectionString, telemetry)
		group.Go(func() {
			for {
				b.mu.Lock()
				b.batches++
				n := b.batches
				b.mu.Unlock()
				if err := a.trySend(to, hubBatch(n)...); err != nil {
					offer(failed, err)
					return
				}
				b.mu.Lock()
				b.confirmed[n] = true
				b.mu.Unlock()
				offer(progress, struct{}{})
			}
		})
	}
	a := connectToHub(t, p.connectionString, telemetry)
	r := a.reader("0", eh.StartPosition{Latest: new(true)})
	group.Go(func() {
		for {
			events, err := r.ReceiveEvents(a.ctx, 1, nil)
			if err != nil {
				offer(failed, err)
				return
			}
			b.mu.Lock()
			b.seen[events[0].SequenceNumber] = *events[0].MessageID
			b.mu.Unlock()
		}
	})
	return func(batches int) {
		for range batches {
			select {
			case <-progress:
			case err := <-failed:
				t.Fatal(err)
			}
		}
	}, group.Wait
}

// told returns what has been confirmed and read so far.
func (b *hubBook) told() *hubBook {
	b.mu.Lock()
	defer b.mu.Unlock()
	return &hubBook{confirmed: maps.Clone(b.confirmed), seen: maps.Clone(b.seen)}
}

// audit expects each confirmed batch once, any other once at most, and all of them
// whole. An event that a reader has seen must have kept its number.
func (b *hubBook) audit(t *testing.T, p *process) {
	a, stored, missing := connectToHub(t, p.connectionString, telemetry), map[int]bool{}, maps.Clone(b.seen)
	for partition := range 4 {
		id := strconv.Itoa(partition)
		r, last := a.reader(id, fromEarliest), a.properties(id).LastEnqueuedSequenceNumber
		var rest []*eh.EventData // of the batch that has begun
		for next := int64(0); next <= last; {
			events, err := r.ReceiveEvents(a.ctx, int(min(last+1-next, 200)), nil)
			check(t, err)
			for _, e := range events {
				if len(rest) == 0 {
					var n int
					_, err := fmt.Sscanf(*e.MessageID, "%d/0", &n)
					if err != nil || stored[n] {
						t.Fatalf("partition %s has %s where a new batch should begin", id, *e.MessageID)
					}
					stored[n], rest = true, hubBatch(n)
				}
				if e.SequenceNumber != next || *e.MessageID != *rest[0].MessageID || !bytes.Equal(e.Body, rest[0].Body) {
					t.Fatalf("partition %s has %s as number %d, want %s, intact, as %d", id, *e.MessageID, e.SequenceNumber, *rest[0].MessageID, next)
				}
				if partition == 0 && missing[next] == *e.MessageID {
					delete(missing, next)
				}
				rest, next = rest[1:], next+1
			}
		}
		equal(t, "events missing from the last batch", len(rest), 0)
	}
	for n := range b.confirmed {
		if !stored[n] {
			t.Errorf("batch %d was confirmed, and is lost", n)
		}
	}
	equal(t, "events that were read, and are gone", missing, map[int64]string{})
	t.Logf("%d batches confirmed, %d stored, %d events read along", len(b.confirmed), len(stored), len(b.seen))
}

func serveHub(t *testing.T, dir string, args ...string) *process {
	t.Helper()
	p := launch(t, command(t, append([]string{"serve", "--listen", "127.0.0.1:0", "--data", dir}, args...)...))
	p.wantReady()
	return p
}

func TestKillUnderHubLoad(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(*seed, 0))
	dir, config, book := t.TempDir(), writeHubConfig(t), &hubBook{confirmed: map[int]bool{}, seen: map[int64]string{}}
	for range *killRounds {
		p := serveHub(t, dir, "--config", config)
		runFor, wait := book.load(t, p)
		runFor(20 + random.IntN(60))
		p.kill()
		wait()
	}
	book.audit(t, serveHub(t, dir))
}

func TestBackupUnderHubLoad(t *testing.T) {
	t.Parallel()
	book := &hubBook{confirmed: map[int]bool{}, seen: map[int64]string{}}
	p := serveHub(t, t.TempDir(), "--config", writeHubConfig(t))
	runFor, wait := book.load(t, p)
	runFor(50)
	before, file := book.told(), filepath.Join(t.TempDir(), "peeklock.backup")
	backup := command(t, "backup", file)
	backup.Env = append(backup.Env, "PEEKLOCK_CONNECTION_STRING="+p.connectionString)
	equal(t, "exit status of backup", launch(t, backup).exitCode(), 0)
	p.stop(os.Interrupt)
	wait()

	restored := t.TempDir()
	equal(t, "exit status of restore", launch(t, command(t, "restore", file, "--data", restored)).exitCode(), 0)
	before.audit(t, serveHub(t, restored))
}
