package crash

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/pebbledb"
	"github.com/peeklock/peeklock/internal/storage/pebbledb/faultfs"
)

var (
	runs      = flag.Int("runs", defaultRuns(), "how many runs TestPowerCuts makes; the other tests scale with it")
	firstSeed = flag.Uint64("seed", 1, "the seed of the first run")
)

// defaultRuns is lower under the race detector, which makes a run about nine times as slow.
func defaultRuns() int {
	if build, ok := debug.ReadBuildInfo(); ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return 60
	}
	return 300
}

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// run is one seed's story: a ledger and a clock that outlast every crash.
type run struct {
	ledger
	seed   uint64
	rng    *rand.Rand // for the goroutine that tells the story
	clock  *clockx.Mock
	fault  error        // the only cause that a failed call may have
	serial atomic.Int64 // orders calls, and makes names unique
}

func newRun(seed uint64, fault error) *run {
	r := &run{
		ledger: ledger{registers: map[string]history[string]{}, tally: tally{}},
		seed:   seed, rng: rand.New(rand.NewPCG(seed, 0)), clock: clockx.NewMock(), fault: fault,
	}
	r.books = books{originals: map[string]broker.Message{}, accounts: map[copyID]account{}}
	r.clock.Advance(tick) // the model takes time zero for "never"
	return r
}

// eachSeed tells a story n times, on all cores, and checks each run. It also
// fails if the runs, taken together, never reach one of the wanted tallies.
func eachSeed(t *testing.T, n int, fault error, story func(*testing.T, *run), wanted ...string) {
	var mu sync.Mutex
	total := tally{}
	t.Run("seeds", func(t *testing.T) { // returns when its parallel parts have
		lanes := runtime.GOMAXPROCS(0)
		for lane := range lanes {
			t.Run(fmt.Sprint("lane ", lane), func(t *testing.T) {
				t.Parallel()
				for i := lane; i < n; i += lanes {
					r := newRun(*firstSeed+uint64(i), fault)
					story(t, r)
					r.mustBeSound(t)
					mu.Lock()
					for what, count := range r.tally {
						total[what] += count
					}
					mu.Unlock()
				}
			})
		}
	})

	var counts []string
	for _, what := range slices.Sorted(maps.Keys(total)) {
		counts = append(counts, fmt.Sprintf("%9d %s", total[what], what))
	}
	t.Logf("%d runs:\n%s", n, strings.Join(counts, "\n"))
	const enoughToReachAll = 20
	for _, what := range wanted {
		if total[what] == 0 && n >= enoughToReachAll && !t.Failed() {
			t.Errorf("%d runs never reached %q", n, what)
		}
	}
}

func (r *run) mustBeSound(t *testing.T) {
	t.Helper()
	if problems := r.check(); len(problems) > 0 {
		t.Fatalf("%d problems with -seed %d:\n%s", len(problems), r.seed, strings.Join(problems[:min(len(problems), 5)], "\n"))
	}
}

const dataDir = "/data"

// openPebble uses a memtable so small that a few sends fill it.
func (r *run) openPebble(fs *faultfs.FS) (storage.Store, error) {
	s, err := pebbledb.Open(dataDir, pebbledb.Options{FS: fs, Clock: r.clock, MemTableBytes: 32 << 10})
	if err != nil {
		return nil, err
	}
	return s, nil
}

// life is one namespace, from its start to its end.
type life struct {
	*run
	store   storage.Store
	ns      *actors.Namespace
	network *network // nil if a fault kept it from being created
	ctx     context.Context
	cancel  func()
}

// hangLimit is far beyond what any life takes. It turns a hang into a report.
const hangLimit = 3 * time.Minute

// open starts a namespace, which takes over the store that opener gives.
func (r *run) open(opener func() (storage.Store, error)) (*life, error) {
	s, err := opener()
	if err != nil {
		return nil, err
	}
	l := &life{run: r, store: s}
	l.ctx, l.cancel = context.WithTimeout(context.Background(), hangLimit)
	l.ns, err = actors.Open(l.ctx, actors.Options{Store: storage.NewHandle(s), Clock: r.clock, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		l.cancel()
		return nil, errors.Join(err, s.Close())
	}
	return l, nil
}

// start opens a namespace and audits it. It returns nil if it could not open.
func (r *run) start(opener func() (storage.Store, error)) *life {
	l, err := r.open(opener)
	if err != nil {
		r.expect("open", err)
		return nil
	}
	l.audit()
	l.createQueues()
	l.network = l.connect()
	l.auditNetwork()
	return l
}

func (r *run) on(fs *faultfs.FS) func() (storage.Store, error) {
	return func() (storage.Store, error) { return r.openPebble(fs) }
}

func (l *life) stop() {
	defer l.cancel()
	l.expect("close", l.ns.Close(l.ctx))
	l.expect("close the store", l.store.Close())
}

func (l *life) failed() bool { return isClosed(l.ns.Failed()) }

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (r *run) now() int64 { return r.clock.Now().Unix() }

// refusals are the errors that the workload meets without any fault, or that
// follow from a reload.
var refusals = []error{
	broker.ErrNoMessage, broker.ErrMessageNotFound, broker.ErrEntityNotFound, broker.ErrMessageSizeExceeded,
	broker.ErrSessionCannotBeLocked, broker.ErrMessageLockLost, broker.ErrSessionLockLost, context.Canceled,
	broker.ErrRuleNotFound, broker.ErrEntityAlreadyExists,
}

// expect reports an error that neither the workload nor the run's fault accounts
// for, such as damage, a panic or a call that got no answer.
func (r *run) expect(what string, err error) {
	is := func(target error) bool { return errors.Is(err, target) }
	if err != nil && !is(r.fault) && !slices.ContainsFunc(refusals, is) {
		r.problem("%s: %v", what, err)
	}
}

// do makes a call, and returns what the ledger needs to know of it.
func (l *life) do(what string, f func() error) call {
	c := call{began: l.serial.Add(1), now: l.now()}
	err := f()
	c.ended, c.verdict = l.serial.Add(1), verdictOf(err)
	l.expect(what, err)
	l.count(what + " " + string(c.verdict))
	return c
}

// ask is do for a call with a result.
func ask[T any](l *life, what string, f func() (T, error)) (result T, c call) {
	c = l.do(what, func() (err error) {
		result, err = f()
		return err
	})
	return result, c
}

// source is a queue, its dead-letter queue or a session, with its page of the ledger.
type source struct {
	*queue
	*actors.Receiver
	handle *actors.Queue
	place  place
}

func (l *life) source(name string) (source, bool) {
	handle, err := l.ns.Queue(name)
	if err != nil {
		return source{}, false
	}
	q := l.queueWith(handle.Config())
	if q == nil {
		l.problem("%s has settings that no queue was created with: %+v", name, handle.Config())
	}
	return source{q, &handle.Receiver, handle, queued}, q != nil
}

func (s source) deadLetters() source {
	handle := s.handle.DeadLetters()
	return source{s.queue, &handle.Receiver, handle, dead}
}
