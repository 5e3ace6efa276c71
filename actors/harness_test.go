package actors_test

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/storagetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig is a namespace with one queue, on a store that the test can stall or
// break. It runs in a synctest bubble, where "everyone is now waiting" is exact.
type rig struct {
	*testing.T
	disk  *storagetest.Faulty
	clock *clockx.Mock
	ns    *actors.Namespace
	q     *actors.Queue
}

func run(t *testing.T, config broker.QueueConfig, test func(r *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, disk: storagetest.NewFaulty(storage.NewMemory()), clock: clockx.NewMock()}
		r.open(r.clock)
		defer func() { check(r.ns.Close(ctx)) }()
		r.q = must(r.ns.CreateQueue(ctx, "orders", config))
		test(r)
	})
}

func (r *rig) open(clock clockx.Clock) {
	r.ns = must(actors.Open(ctx, actors.Options{Store: storage.NewHandle(r.disk), Clock: clock, Logger: slog.New(slog.DiscardHandler)}))
}

func (r *rig) restart(clock clockx.Clock) {
	check(r.ns.Close(ctx))
	r.open(clock)
	r.q = must(r.ns.Queue("orders"))
}

func (r *rig) queue(name string) *actors.Queue { return must(r.ns.Queue(name)) }

func (r *rig) subscription(name string) *actors.Subscription {
	return must(must(r.ns.Topic("events")).Subscription(name))
}

// damage spoils the stored messages with that body, and restarts.
func (r *rig) damage(body string) {
	for key, value := range must(storagetest.Dump(r.disk)) {
		if strings.HasSuffix(value, body) {
			check(r.disk.Commit([]storage.Op{storagetest.Put(key, "\xff")}))
		}
	}
	r.restart(r.clock)
}

// wantNoContent checks that no message has left a record behind.
func (r *rig) wantNoContent() {
	r.Helper()
	synctest.Wait()
	for key := range must(storagetest.Dump(r.disk)) {
		if key[0] == 'e' && strings.ContainsAny(key[9:10], "bhpstx") {
			r.Errorf("record %q is left", key)
		}
	}
}

func (r *rig) send(bodies ...string) {
	for _, body := range bodies {
		must(r.q.Send(ctx, text(body)))
	}
}

func (r *rig) wantBodies(want string) {
	r.Helper()
	r.wantIn(r.q, want)
}

// wantIn empties a queue, once all is quiet, and compares what came out.
func (r *rig) wantIn(q *actors.Queue, want string) (all []*broker.ReceivedMessage) {
	r.Helper()
	synctest.Wait()
	var got []string
	for {
		messages, err := q.ReceiveBatch(ctx, actors.ReceiveOptions{Max: 100, Mode: broker.ReceiveAndDelete, NoWait: true})
		if err != nil {
			r.wantError(err, broker.ErrNoMessage)
			break
		}
		for _, m := range messages {
			all, got = append(all, m), append(got, string(m.Body))
		}
	}
	if strings.Join(got, " ") != want {
		r.Fatalf("%s held %q, want %q", q.Name(), got, want)
	}
	return all
}

func (r *rig) wantError(err error, kinds ...error) {
	r.Helper()
	for _, kind := range kinds {
		if !errors.Is(err, kind) {
			r.Fatalf("got %v, want %v", err, kind)
		}
	}
}

// pending is a call on another goroutine.
type pending[T any] struct {
	value T
	err   error
	done  chan struct{}
}

// begin starts a call, and returns when it has ended or cannot go on.
func begin[T any](call func() (T, error)) *pending[T] {
	p := &pending[T]{done: make(chan struct{})}
	go func() {
		defer close(p.done)
		p.value, p.err = call()
	}()
	synctest.Wait()
	return p
}

func (p *pending[T]) waiting() bool {
	synctest.Wait()
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

func (p *pending[T]) result() (T, error) {
	<-p.done
	return p.value, p.err
}

func (p *pending[T]) failure() error {
	<-p.done
	return p.err
}

func (r *rig) beginSend(m broker.Message) *pending[broker.Receipt] {
	return begin(func() (broker.Receipt, error) { return r.q.Send(ctx, m) })
}

func (r *rig) beginReceive() *pending[*broker.ReceivedMessage] {
	return begin(func() (*broker.ReceivedMessage, error) { return r.q.Receive(ctx) })
}
