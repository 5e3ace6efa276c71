package actors

import (
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/payload"
	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/storagetest"
)

// recorder has no lock, so the race detector sees two turns at once.
type recorder struct {
	actor.MessageInvoker
	got []any
}

func (r *recorder) InvokeUserMessage(message any) { r.got = append(r.got, message) }

func TestAMailboxTakesRequestsInOrderUntilItCloses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m mailbox
		workers, heard, errShut := newDispatcher(), &recorder{}, errors.New("shut")
		m.RegisterHandlers(heard, workers)
		m.Start()

		taken := make([][]*request, 4)
		var senders sync.WaitGroup
		for i := range taken {
			senders.Go(func() {
				for n := 1; ; n++ {
					r := &request{id: command.ID(i)}
					if err := m.deliver(r); errors.Is(err, errShut) {
						return
					}
					if taken[i] = append(taken[i], r); n == 3*maxKeptMessages {
						m.closeWith(stopActor{}, errShut)
					}
				}
			})
		}
		senders.Wait()
		m.silence()
		m.tell(wakeUp{})
		synctest.Wait()
		workers.pool.Close()

		last := len(heard.got) - 1
		if heard.got[last] != (stopActor{}) {
			t.Fatalf("the last message is %#v", heard.got[last])
		}
		got := make([][]*request, len(taken))
		for _, message := range heard.got[:last] {
			r := message.(*request)
			got[r.id] = append(got[r.id], r)
		}
		if !slices.EqualFunc(got, taken, slices.Equal) {
			t.Error("the actor did not get exactly the requests that were taken, in each sender's order")
		}
	})
}

func TestRequestsAreASet(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	set, want := requests{named: map[command.ID]*request{}}, map[*request]bool{}
	for id := range command.ID(500) {
		r := &request{id: id, cmd: []command.Command{&command.Settle{}, &command.Receive{}}[random.IntN(2)], foreign: random.IntN(4) == 0}
		set.add(r)
		want[r] = true
		if set.find(id) != r || set.find(id+1) != nil {
			t.Fatalf("%+v is not found by its id alone", r)
		}
		got := map[*request]bool{}
		before := maps.Clone(want)
		for r := range set.all {
			if got[r] = true; (r.id*7+id)%11 == 0 {
				set.remove(r)
				delete(want, r)
			}
		}
		if !maps.Equal(got, before) {
			t.Fatalf("it yielded %d requests, want %d", len(got), len(before))
		}
	}
}

func TestAStepThatNobodyAwaitsWakesNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := storagetest.NewFaulty(storage.NewMemory())
		ns, err := Open(t.Context(), Options{Store: storage.NewHandle(disk), Clock: clockx.NewMock()})
		if err != nil {
			t.Fatal(err)
		}
		defer ns.Close(t.Context())
		q, err := ns.CreateQueue(t.Context(), "orders", broker.QueueConfig{})
		if err != nil {
			t.Fatal(err)
		}
		before := disk.Commits()
		q.port.Post(&command.Send{Envelopes: []payload.Envelope{{Data: []byte("a"), Size: 1}}}, nil)
		synctest.Wait()
		if landed := q.port.inside.flight == nil; landed || disk.Commits() != before+1 {
			t.Errorf("%d commits, and the actor has heard: %v", disk.Commits()-before, landed)
		}
	})
}
