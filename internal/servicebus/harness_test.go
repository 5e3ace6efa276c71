package servicebus

import (
	"context"
	"log/slog"
	"net"
	"reflect"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/storagetest"
)

// These tests run in a synctest bubble, over pipes that buffer nothing. So real
// time passes only when all is idle, and a client that does not read takes no bytes.

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	rootKey   = auth.Key{Name: "root", Secret: "root's secret", Rights: auth.Manage}
	sendKey   = auth.Key{Name: "send", Secret: "sender's secret", Rights: auth.Send}
	listenKey = auth.Key{Name: "listen", Secret: "listener's secret", Rights: auth.Listen}
)

// world is a front over two queues: "q", and "s" with sessions.
type world struct {
	*testing.T
	ns       *actors.Namespace
	q, s     *actors.Queue
	clock    *clockx.Shiftable
	store    *storagetest.Faulty
	front    *Front
	ctx      context.Context
	shutDown context.CancelFunc
	served   sync.WaitGroup
}

func inWorld(t *testing.T, test func(w *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, clock: clockx.NewShiftable(clockx.Real()), store: storagetest.NewFaulty(storage.NewMemory())}
		w.ctx, w.shutDown = context.WithCancel(context.Background())
		log := slog.New(slog.DiscardHandler)
		var err error
		w.ns, err = actors.Open(w.ctx, actors.Options{Store: storage.NewHandle(w.store), Clock: w.clock, Logger: log})
		w.check(err)
		t.Cleanup(func() {
			w.shutDown()
			w.served.Wait()
			w.check(w.ns.Close(context.Background()))
			pass(time.Second) // Proto.Actor's log throttle
		})
		w.q = w.create("q", broker.QueueConfig{})
		w.s = w.create("s", broker.QueueConfig{RequiresSession: true})
		w.front = New(Options{Namespace: w.ns, Keys: auth.NewKeyring(rootKey, sendKey, listenKey), Logger: log})
		test(w)
	})
}

func now() time.Time { return clockx.Real().Now() }

// pass lets real time go by.
func pass(d time.Duration) {
	_ = clockx.SleepUntil(context.Background(), clockx.Real(), now().Add(d))
	synctest.Wait()
}

func (w *world) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// equal compares types too, and times by their instant.
func (w *world) equal(got, want any) {
	w.Helper()
	if t, ok := want.(time.Time); ok {
		want = t.UTC()
	}
	if t, ok := got.(time.Time); ok {
		got = t.UTC()
	}
	if !reflect.DeepEqual(got, want) {
		w.Fatalf("got %T %+v, want %T %+v", got, got, want, want)
	}
}

func (w *world) wantError(got *amqp.Error, condition any, text string) {
	w.Helper()
	if got == nil || got.Condition != condition || !strings.Contains(got.Description, text) {
		w.Fatalf("got the error %v, want %v with %q", got, condition, text)
	}
}

func (w *world) create(name string, config broker.QueueConfig) *actors.Queue {
	w.Helper()
	q, err := w.ns.CreateQueue(w.ctx, name, config)
	w.check(err)
	return q
}

// fill sends a message for each body, all in the session "A".
func (w *world) fill(q *actors.Queue, bodies ...string) {
	w.Helper()
	for _, body := range bodies {
		_, err := q.Send(w.ctx, broker.Message{Body: []byte(body), SessionID: "A"})
		w.check(err)
	}
}

// take receives the next message through the Go API, and leaves it locked.
func (w *world) take(q *actors.Queue, body string, deliveryCount int) *broker.ReceivedMessage {
	w.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), time.Millisecond)
	defer cancel()
	m, err := q.Receive(ctx)
	w.check(err)
	w.equal(string(m.Body), body)
	w.equal(m.DeliveryCount, deliveryCount)
	return m
}

func (w *world) stats(q *actors.Queue) broker.Stats {
	w.Helper()
	synctest.Wait()
	stats, err := q.Stats(context.Background())
	w.check(err)
	return stats
}

func (w *world) pipe() net.Conn {
	client, server := net.Pipe()
	w.served.Go(func() { w.front.ServeConn(w.ctx, server) })
	return client
}
