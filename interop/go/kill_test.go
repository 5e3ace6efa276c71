package interop

import (
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	sb "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/store/pebblestore"
)

func TestKillUnderLoad(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(*seed, 0))
	dir, book := t.TempDir(), newLedger(1<<10)
	killDuringStart(t, dir, random) // while it creates the folder
	for range *killRounds {
		p := serve(t, dir)
		l := startLoad(t, p, book)
		check(t, l.runFor(100+random.Int64N(600)))
		p.kill()
		l.stop()
		killDuringStart(t, dir, random)
	}
	t.Logf("seed %d: %d kills under load, each followed by one during recovery", *seed, *killRounds)
	drainAndAudit(t, serve(t, dir), book)
}

// killDuringStart kills a server that has begun to change its folder and has not
// said that it is ready. A kill that comes too late is repeated.
func killDuringStart(t *testing.T, dir string, random *rand.Rand) {
	t.Helper()
	changes := 1 + random.IntN(6)
	for range 50 {
		names := fileNames(t, dir)
		p, ctx := launch(t, serveCommand(t, dir)), patient(t)
		for seen := 0; seen < changes && !closed(p.ready) && ctx.Err() == nil; {
			if closed(p.exited) {
				t.Fatalf("the server ended by itself: %v", p.cmd.ProcessState)
			}
			if current := fileNames(t, dir); !slices.Equal(current, names) {
				names = current
				seen++
			}
		}
		p.kill()
		check(t, ctx.Err())
		if !closed(p.ready) {
			return
		}
		changes = max(changes/2, 1)
	}
	t.Fatal("no kill landed during recovery")
}

func fileNames(t *testing.T, dir string) []string {
	t.Helper()
	entries, err := os.ReadDir(dir)
	check(t, err)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func TestEverythingButLocksSurvivesAKill(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	p := serve(t, dir)
	a, sessions := p.connect(orders), p.connect(carts)
	a.send("completed", "deferred", "dead", "abandoned", "locked", "deleted")
	r := a.receiver()
	got := a.receive(r, "completed", "deferred", "dead", "abandoned", "locked")
	a.receive(a.deletingReceiver(), "deleted")
	check(t, r.CompleteMessage(a.ctx, got[0], nil))
	check(t, r.DeferMessage(a.ctx, got[1], nil))
	check(t, r.DeadLetterMessage(a.ctx, got[2], &sb.DeadLetterOptions{Reason: new("Unpaid")}))
	check(t, r.AbandonMessage(a.ctx, got[3], &sb.AbandonMessageOptions{PropertiesToModify: changes}))
	numbers := a.schedule(day, message("scheduled"), message("cancelled"))
	check(t, a.sender.CancelScheduledMessages(a.ctx, numbers[1:], nil))
	sessions.sendToSession("A", "a1")
	check(t, sessions.accept("A").SetSessionState(a.ctx, []byte("step 1"), nil))
	p.kill()

	p = serve(t, dir)
	a, sessions = p.connect(orders), p.connect(carts)
	r = a.receiver()
	equal(t, "state", a.peek(r, "deferred", "abandoned", "locked", "scheduled")[3].State, sb.MessageStateScheduled)
	equal(t, "properties", a.next(r, "abandoned", 2).ApplicationProperties, changes)
	a.next(r, "locked", 1)
	wantCode(t, r.CompleteMessage(a.ctx, &sb.ReceivedMessage{LockToken: got[4].LockToken}, nil), sb.CodeLockLost)
	a.fetch(r, got[1])
	equal(t, "reason", a.receive(a.deadLetterReceiver(), "dead")[0].DeadLetterReason, new("Unpaid"))
	a.send("new")
	equal(t, "sequence number", *a.next(r, "new", 1).SequenceNumber, numbers[1]+1)
	s := sessions.accept("A")
	sessions.wantState(s, "step 1")
	sessions.next(s, "a1", 1)
}

func TestRetryAfterALostConfirmationIsDeduplicatedAcrossAKill(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	createQueue(t, dir, broker.QueueConfig{RequiresDuplicateDetection: true})
	p := serve(t, dir)
	network := startProxy(t, p.addr())
	producer := connectWith(t, through(network.addr(), p.connectionString), orders, sb.RetryOptions{RetryDelay: time.Millisecond})
	producer.send("before")

	network.mute()
	sent := make(chan error, 1)
	go func() { sent <- producer.sender.SendMessage(producer.ctx, message("payment"), nil) }()
	witness := p.connect(orders)
	witness.receive(witness.receiver(), "before", "payment") // so it is stored
	p.kill()

	p = serve(t, dir)
	equal(t, "answers before the retry", len(sent), 0)
	network.cut(p.addr())
	check(t, <-sent) // only the SDK's own retry can have been confirmed
	producer.send("after")
	producer.peek(producer.receiver(), "before", "payment", "after")
}

// createQueue gives a data folder a queue with settings that no flag can express.
func createQueue(t *testing.T, dir string, config broker.QueueConfig) {
	t.Helper()
	ctx := patient(t)
	store, err := pebblestore.Open(dir)
	check(t, err)
	namespace, err := actors.Open(ctx, actors.Options{Store: store})
	check(t, err)
	_, err = namespace.CreateQueue(ctx, orders, config)
	check(t, err)
	check(t, namespace.Close(ctx))
	check(t, store.Close())
}
