package logicapp

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/depot"
	"github.com/peeklock/peeklock/internal/logicapp/definition"
	"github.com/peeklock/peeklock/internal/logicapp/turn"
	"github.com/peeklock/peeklock/internal/realtime"
)

// These names are part of the stored format, whose rest is in turn/records.go.
const (
	depotPrefix    = "logicapp/"
	turnsLane      = "turns"
	workLane       = "work"
	inboxLane      = "inbox"   // only where there is or was an Event Grid trigger
	triggerSession = "trigger" // beside the runs' sessions
	secretName     = "logicapps"
)

type depotDetail struct {
	Name string `json:"name"`
}

// How much one workflow does at once.
const (
	maxTurns = 16
	maxCalls = 256
)

// flow is a workflow with its depot.
type flow struct {
	service     *Service
	name        string
	current     *definition.Workflow // nil if its file has gone
	depot       *depot.Depot
	turns, work *depot.Lane
	log         *slog.Logger
	subscriber  *listener // of an Event Grid trigger, or nil

	versions sync.Map // of *definition.Workflow
	flights  flights
	problem  atomic.Pointer[string] // of the trigger
}

func (s *Service) openFlow(ctx context.Context, name string, current *definition.Workflow) (f *flow, err error) {
	f = &flow{service: s, name: name, current: current, log: s.options.Logger.With("workflow", name)}
	depotName := depotPrefix + name
	if broker.ValidateName(depotName) != nil {
		depotName = fmt.Sprintf("%s%x", depotPrefix, sha256.Sum256([]byte(strings.ToLower(name))))
	}
	if f.depot, err = depot.Open(ctx, s.options.Namespace, depotName, depotDetail{name}); err != nil {
		return nil, err
	}
	if f.turns, err = f.depot.OpenLane(ctx, turnsLane, depot.LaneConfig{Sessions: true}); err != nil {
		return nil, err
	}
	f.work, err = f.depot.OpenLane(ctx, workLane, depot.LaneConfig{})
	return f, err
}

func (f *flow) isEmpty(ctx context.Context) bool {
	hasRuns := false
	err := f.depot.View(func(r *depot.Records) error {
		hasRuns = hasAny(r, turn.RunsPrefix)
		return nil
	})
	sent, sentErr := f.depot.Returned().Stats(ctx)
	messages := sent.Transfers + sent.TransferDeadLetters.Total()
	for _, lane := range f.depot.Lanes() {
		stats, laneErr := lane.Stats(ctx)
		messages, err = messages+stats.Active, errors.Join(err, laneErr)
	}
	return errors.Join(err, sentErr) == nil && !hasRuns && messages == 0
}

func hasAny(r *depot.Records, prefix string) bool {
	for range r.Scan(prefix, "") {
		return true
	}
	return false
}

// prepare stores the definition, drops those that no run has, and sets the Recurrence's timer.
func (f *flow) prepare(ctx context.Context) error {
	f.flights.dropAll()
	f.problem.Store(nil)
	return f.depot.Update(ctx, func(tx *depot.Tx) error {
		if f.current != nil {
			stored := false
			for key := range tx.Scan(turn.VersionsPrefix, "") {
				if version := strings.TrimPrefix(key, turn.VersionsPrefix); version == f.current.Version {
					stored = true
				} else if !hasAny(&tx.Records, turn.UsersPrefix(version)) {
					tx.Delete(key)
				}
			}
			if !stored {
				tx.Save(turn.VersionsPrefix+f.current.Version, f.current.Snapshot)
			}
		}
		return f.enableSchedule(tx)
	})
}

func (f *flow) enabled() bool { return f.current != nil && !f.current.Disabled }

func (f *flow) start(ctx context.Context) {
	workers := &f.service.workers
	workers.Go(func() { f.serve(ctx, maxTurns, f.nextTurn) })
	workers.Go(func() { f.serve(ctx, maxCalls, f.nextWork) })
	if f.enabled() && f.current.Trigger.Call != nil {
		workers.Go(func() { f.listen(ctx) })
	}
}

// job is a turn or a call. No other job of its kind has its slot at the time.
type job func(slot int) error

// serve takes jobs until ctx ends, and runs each on a goroutine of its own.
func (f *flow) serve(ctx context.Context, slots int, next func(context.Context) (job, error)) {
	free := make(chan int, slots)
	for i := range slots {
		free <- i
	}
	for ctx.Err() == nil {
		slot := <-free // the jobs end with ctx
		job, err := next(ctx)
		if err != nil {
			rest(ctx, faultPause)
			free <- slot
			continue
		}
		f.service.workers.Go(func() {
			if err := job(slot); err != nil && ctx.Err() == nil {
				f.log.Debug("a workflow's step was not stored, and will be taken again", "cause", err)
			}
			free <- slot
		})
	}
}

// faultPause keeps workers from spinning while the depot cannot reach its store.
const faultPause = 20 * time.Millisecond

func rest(ctx context.Context, d time.Duration) {
	_ = realtime.Sleep(ctx, d) // the caller looks at ctx
}

func (f *flow) now() time.Time { return f.service.options.Namespace.Clock().Now().UTC() }

// version returns the definition that a run started with.
func (f *flow) version(r *depot.Records, version string) (*definition.Workflow, error) {
	if f.current != nil && version == f.current.Version {
		return f.current, nil
	}
	if w, ok := f.versions.Load(version); ok {
		return w.(*definition.Workflow), nil
	}
	var snapshot definition.Snapshot
	if !r.Load(turn.VersionsPrefix+version, &snapshot) {
		return nil, fmt.Errorf("%w: version %s of the definition is not stored", errUnplannable, version)
	}
	w, err := definition.Restore(snapshot)
	if err != nil {
		return nil, fmt.Errorf("%w: version %s of the definition cannot be loaded: %w", errUnplannable, version, err)
	}
	w.Version = version // whatever this release would call it
	f.versions.Store(version, w)
	return w, nil
}

func (f *flow) newBook(get func(string) []byte, writer int) *turn.Book {
	world := turn.World{Now: f.now(), Writer: writer, Get: get, Known: f.service.memo.get, CallbackURL: f.callbackURL}
	rand.Read(world.Seed[:])
	return turn.NewBook(world)
}

// message is for a session of the turns' lane, or with none for the work lane.
func message(session string, body any, at time.Time) broker.Message {
	data, _ := json.Marshal(body) // the stored types always can be
	return broker.Message{SessionID: broker.SessionID(session), Body: data, ScheduledEnqueueTime: at}
}
