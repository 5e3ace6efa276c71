package consumers_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/consumers"
	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/storagetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type (
	message = broker.ReceivedMessage
	maker   func(*actors.Queue, consumers.Handler, consumers.Config) (*consumers.Pool, error)
)

var errBoom = errors.New("boom")

// world is a broker inside a synctest bubble, where the system's clock is exact
// and moves only when every goroutine waits.
type world struct {
	*testing.T
	ns      *actors.Namespace
	q       *actors.Queue
	store   *storagetest.Faulty
	newPool maker
	mock    *clockx.Mock // the broker's clock, if it is not the system's
	began   time.Time

	mu     sync.Mutex
	events []string
	errs   []error
}

type setup struct {
	queue     broker.QueueConfig
	newPool   maker // nil means NewPool
	mockClock bool
}

func (s setup) run(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, store: storagetest.NewFaulty(storage.NewMemory()), newPool: s.newPool}
		if w.newPool == nil {
			w.newPool = consumers.NewPool
		}
		options := actors.Options{Store: storage.NewHandle(w.store), Logger: slog.New(slog.DiscardHandler)}
		if s.mockClock {
			w.mock = clockx.NewMock()
			options.Clock = w.mock
		}
		w.ns = must(actors.Open(ctx, options))
		t.Cleanup(func() {
			check(w.ns.Close(ctx))
			pass(time.Second) // Proto.Actor's log throttle ends on a timer
		})
		w.q = must(w.ns.CreateQueue(ctx, "orders", s.queue))
		w.began = w.q.Clock().Now()
		test(w)
	})
}

// runBoth runs a test of what the two kinds of pool have in common.
func (s setup) runBoth(t *testing.T, test func(*world)) {
	t.Run("pool", func(t *testing.T) { s.run(t, test) })
	sessions := s
	sessions.queue.RequiresSession, sessions.newPool = true, consumers.NewSessionPool
	t.Run("session pool", func(t *testing.T) { sessions.run(t, test) })
}

func sleep(ctx context.Context, d time.Duration) error {
	return clockx.SleepUntil(ctx, clockx.Real(), clockx.Real().Now().Add(d))
}

// pass lets time go by, and everything happen that then can.
func pass(d time.Duration) {
	check(sleep(ctx, d))
	synctest.Wait()
}

// send sends each body in the session named by its first letter.
func (w *world) send(bodies ...string) {
	for _, body := range bodies {
		must(w.q.Send(ctx, inSession(broker.SessionID(body[:1]), body)))
	}
}

// start runs a pool that notes each delivery as body#count@time. stop drains it.
func (w *world) start(config consumers.Config, handler consumers.Handler) (stop func() error) {
	config.OnError = func(err error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.errs = append(w.errs, err)
	}
	pool := must(w.newPool(w.q, func(ctx context.Context, m *message) error {
		w.note("%s#%d", m.Body, m.DeliveryCount)
		return handler(ctx, m)
	}, config))
	running, cancel := context.WithCancel(ctx)
	result := make(chan error, 1)
	go func() { result <- pool.Run(running) }()
	stop = sync.OnceValue(func() error {
		cancel()
		return <-result
	})
	w.Cleanup(func() { _ = stop() }) // a test that cares has looked at it
	synctest.Wait()
	return stop
}

func (w *world) note(format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.events = append(w.events, fmt.Sprintf("%s@%v", fmt.Sprintf(format, args...), w.q.Clock().Now().Sub(w.began)))
}

func (w *world) seen() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.events)
}

func (w *world) wantEvents(want string) {
	w.Helper()
	if got := strings.Join(w.seen(), " "); got != want {
		w.Errorf("events:\n got %s\nwant %s", got, want)
	}
}

func (w *world) reported() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return errors.Join(w.errs...)
}

func (w *world) wantCounts(want broker.Counts, deadLetters int) {
	w.Helper()
	if got := must(w.q.Stats(ctx)); got.Counts != want || got.DeadLetters.Total() != deadLetters {
		w.Errorf("the queue has %+v, want %+v and %d dead letters", got, want, deadLetters)
	}
}

func (w *world) errLockLost() error {
	if w.q.Config().RequiresSession {
		return broker.ErrSessionLockLost
	}
	return broker.ErrMessageLockLost
}

func wantError(t testing.TB, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("got error %v, want %v", got, want)
	}
}

func wantField(t testing.TB, err error, field string) {
	t.Helper()
	if refusal, ok := errors.AsType[*broker.FieldError](err); !ok || refusal.Field != field {
		t.Errorf("got error %v, want a refusal of %s", err, field)
	}
}

func succeed(context.Context, *message) error { return nil }

func work(d time.Duration) consumers.Handler {
	return func(ctx context.Context, _ *message) error { return sleep(ctx, d) }
}

// when gives the message with that body to handler, and succeeds with all others.
func when(body string, handler consumers.Handler) consumers.Handler {
	return func(ctx context.Context, m *message) error {
		if string(m.Body) == body {
			return handler(ctx, m)
		}
		return nil
	}
}

// hang waits, on a first delivery, for the context to end, and checks its cause.
func (w *world) hang(wantCause error) consumers.Handler {
	return func(ctx context.Context, m *message) error {
		if m.DeliveryCount > 1 {
			return nil
		}
		<-ctx.Done()
		wantError(w, context.Cause(ctx), wantCause)
		return ctx.Err()
	}
}

func seconds(intervals ...time.Duration) []time.Duration {
	for i := range intervals {
		intervals[i] *= time.Second
	}
	return intervals
}
