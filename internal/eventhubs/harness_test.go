package eventhubs

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"reflect"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	goamqp "github.com/Azure/go-amqp"
	"go.uber.org/goleak"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/eventlog"
	"github.com/peeklock/peeklock/internal/manage"
	"github.com/peeklock/peeklock/internal/servicebus"
	"github.com/peeklock/peeklock/internal/storage"
)

// These tests cover what no SDK does or shows. They run in a synctest bubble, so
// time passes only when all is idle.

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const partition0 = "hub/ConsumerGroups/$Default/Partitions/0"

// world is a plain AMQP client's session with a server that has the event hub "hub".
type world struct {
	*testing.T
	*goamqp.Session
	ctx     context.Context
	manager *manage.Manager
	hub     manage.Hub
	dial    func() net.Conn // another connection
}

var rootKey = auth.Key{Name: "root", Secret: "secret", Rights: auth.Manage}

func inWorld(t *testing.T, open func() (storage.Store, error), test func(w *world)) {
	synctest.Test(t, func(t *testing.T) {
		ctx, shutDown := context.WithTimeout(context.Background(), 1000*time.Hour)
		w, log := &world{T: t, ctx: ctx}, slog.New(slog.DiscardHandler)
		store := must(open())
		ns := must(actors.Open(ctx, actors.Options{Store: storage.NewHandle(store), Logger: log}))
		w.manager = manage.New(ns)
		w.hub = must(w.manager.CreateHub(ctx, "hub", manage.HubSpec{PartitionCount: 2, Retention: time.Hour}))

		front := servicebus.New(servicebus.Options{Namespace: ns, Keys: auth.NewKeyring(rootKey), Logger: log, Guest: New(w.manager, log)})
		var served sync.WaitGroup
		w.dial = func() net.Conn {
			near, far := net.Pipe()
			served.Go(func() { front.ServeConn(ctx, far) })
			return near
		}
		conn := must(goamqp.NewConn(ctx, w.dial(), &goamqp.ConnOptions{SASLType: goamqp.SASLTypePlain(rootKey.Name, rootKey.Secret)}))
		t.Cleanup(func() {
			conn.Close()
			shutDown()
			served.Wait()
			w.check(errors.Join(ns.Close(context.Background()), store.Close()))
			pass(time.Second) // Proto.Actor's log throttle
		})
		w.Session = must(conn.NewSession(ctx, nil))
		test(w)
	})
}

func inMemory() (storage.Store, error) { return storage.NewMemory(), nil }

// pass lets time go by.
func pass(d time.Duration) {
	_ = clockx.SleepUntil(context.Background(), clockx.Real(), clockx.Real().Now().Add(d))
	synctest.Wait()
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func (w *world) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) equal(got, want any) {
	w.Helper()
	if !reflect.DeepEqual(got, want) {
		w.Fatalf("got %+v, want %+v", got, want)
	}
}

func (w *world) wantError(err error, condition goamqp.ErrCond, text string) {
	w.Helper()
	if e, ok := errors.AsType[*goamqp.Error](err); !ok || e.Condition != condition || !strings.Contains(e.Description, text) {
		w.Fatalf("got the error %v, want %s with %q", err, condition, text)
	}
}

func encoded(body []byte) []byte { return must(goamqp.NewMessage(body).MarshalBinary()) }

// fill adds batches of one event each to partition 0.
func (w *world) fill(bodies ...[]byte) {
	cmd := &command.Append{}
	for _, body := range bodies {
		batch := must(eventlog.NewBatch("", encoded(body)))
		batch.Partition = 0
		cmd.Batches = append(cmd.Batches, batch)
	}
	must(actors.Plumbing{}.Change(w.ctx, w.hub.Handle, "send", cmd))
}

func (w *world) partition() *eventlog.Figures {
	synctest.Wait()
	return &must(w.manager.Partitions(w.ctx, w.hub))[0]
}
