package logicapp

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/depot"
	"github.com/peeklock/peeklock/internal/logicapp/definition"
	"github.com/peeklock/peeklock/internal/logicapp/expr"
	"github.com/peeklock/peeklock/internal/logicapp/plug"
	"github.com/peeklock/peeklock/internal/logicapp/recurrence"
	"github.com/peeklock/peeklock/internal/logicapp/turn"
)

// newID counts down with time, as Azure's ids do, so that the newest run comes first in key order.
func (s *Service) newID(now time.Time) string {
	for {
		last := s.lastID.Load()
		if next := max(now.UnixMicro(), last+1); s.lastID.CompareAndSwap(last, next) {
			return fmt.Sprintf("%019d%08x", math.MaxInt64-next, rand.Uint32()) //nolint:gosec // it only tells nodes apart
		}
	}
}

func noRecords(string) []byte { return nil }

// split returns the runs that a firing starts.
func (f *flow) split(firing plug.Firing, secret bool) ([]turn.Start, error) {
	book := f.newBook(noRecords, 0)
	items, why := book.Split(f.current, firing.Outputs, secret)
	if why != nil {
		return nil, &plug.Failure{Status: http.StatusBadRequest, Code: why.Code, Message: why.Message}
	}
	var starts []turn.Start
	for i, start := range items {
		if start == nil {
			continue
		}
		start.ID = f.service.newID(book.Now)
		if len(firing.Sources) == len(items) {
			start.Source = (*turn.Source)(&firing.Sources[i])
		} else if len(firing.Sources) > 0 {
			start.Source = (*turn.Source)(&firing.Sources[0])
		}
		if firing.Claim != nil {
			firing.Claim(start.ID, i)
		}
		starts = append(starts, *start)
	}
	return starts, nil
}

// open stores runs. With mayRefuse, it does not add to a full line.
func (f *flow) open(ctx context.Context, starts []turn.Start, mayRefuse bool) error {
	if len(starts) == 0 {
		return nil
	}
	// The turns' slots are the first writers.
	return f.commit(ctx, maxTurns+rand.IntN(maxTurns), func(_ *depot.Tx, book *turn.Book) error { //nolint:gosec // it only spreads conflicts
		if mayRefuse && book.Full(f.current) {
			return refusal(http.StatusTooManyRequests, "as many runs wait as maximumWaitingRuns allows: try again later")
		}
		for _, start := range starts {
			book.Open(f.current, start)
		}
		return nil
	})
}

// runsAtOnce is how many runs one commit opens, unless a single firing has more.
const runsAtOnce = 1000

// takeFirings opens the runs that came by transactions, and those of a Recurrence.
func (f *flow) takeFirings(ctx context.Context, slot int, session *actors.Session, messages []*broker.ReceivedMessage) error {
	firings, err := decodeAll[turn.Firing](messages)
	if err != nil {
		return err
	}
	return f.commit(ctx, slot, func(tx *depot.Tx, book *turn.Book) error {
		opened, ticked := 0, false
		for i, firing := range firings {
			if opened += len(firing.Starts); i > 0 && opened > runsAtOnce {
				break // the rest come back as the session closes
			}
			tx.Complete(session, messages[i])
			if !firing.Tick.IsZero() && !ticked {
				ticked = f.tick(tx, book, firing.Tick)
			}
			for _, start := range firing.Starts {
				w, err := f.version(&tx.Records, start.Version)
				if err != nil && f.current == nil {
					return err
				} else if err != nil { // the file changed while the firing was on its way
					w = f.current
				}
				book.Open(w, start)
			}
		}
		return nil
	})
}

func (f *flow) hasSchedule() bool {
	return f.enabled() && f.current.Trigger.Type == definition.Recurrence
}

// enableSchedule leaves alone a schedule whose rule has not changed.
func (f *flow) enableSchedule(tx *depot.Tx) error {
	var old turn.Schedule
	tx.Load(turn.ScheduleKey, &old)
	schedule := turn.Schedule{Enabled: f.now()}
	if f.hasSchedule() {
		schedule.Rule = string(expr.Marshal(f.current.Trigger.Recurrence))
	}
	if schedule.Rule == old.Rule {
		return nil
	}
	if tx.CancelTimers(f.turns, triggerSession); schedule.Rule == "" {
		tx.Delete(turn.ScheduleKey)
		return nil
	}
	rule, err := recurrence.Parse(f.current.Trigger.Recurrence)
	if err != nil {
		return fmt.Errorf("workflow %q: %w", f.name, err)
	}
	next, ok := rule.First(schedule.Enabled)
	f.setSchedule(tx, schedule, next, ok)
	return nil
}

func (f *flow) setSchedule(tx *depot.Tx, schedule turn.Schedule, next time.Time, hasNext bool) {
	if schedule.Next = (time.Time{}); hasNext {
		schedule.Next = next.UTC()
		tx.Send(message(triggerSession, turn.Firing{Tick: schedule.Next}, schedule.Next), f.turns)
	}
	tx.Save(turn.ScheduleKey, schedule)
}

// tick fires a Recurrence, once however many of its times have passed. It returns false for a stale timer.
func (f *flow) tick(tx *depot.Tx, book *turn.Book, at time.Time) bool {
	var schedule turn.Schedule
	if !f.hasSchedule() || !tx.Load(turn.ScheduleKey, &schedule) || !schedule.Next.Equal(at) {
		return false
	}
	rule, _ := recurrence.Parse(f.current.Trigger.Recurrence) // it was read when the schedule was set
	next, ok := rule.Next(schedule.Enabled, slices.MaxFunc([]time.Time{at, book.Now}, time.Time.Compare))
	f.setSchedule(tx, schedule, next, ok)
	starts, err := f.split(plug.Firing{Outputs: expr.NewObject("scheduledTime", expr.FormatTime(at))}, false)
	if err == nil && book.Full(f.current) {
		starts, err = nil, errors.New("it was skipped, since as many runs wait as maximumWaitingRuns allows")
	}
	f.setProblem(err)
	for _, start := range starts {
		book.Open(f.current, start)
	}
	return true
}

// setProblem reports whether the problem is a new one.
func (f *flow) setProblem(problem error) bool {
	if problem == nil {
		f.problem.Store(nil)
		return false
	}
	old := f.problem.Swap(new(problem.Error()))
	return old == nil || *old != problem.Error()
}

// listen runs a connector's trigger.
func (f *flow) listen(ctx context.Context) {
	t, why := f.newListener()
	if why != nil {
		t.Report(why)
		return
	} else if f.service.options.Connectors == nil {
		t.Report(errNoConnectors)
		return
	}
	for pause := faultPause; ctx.Err() == nil; pause = min(2*pause, time.Second) {
		if err := f.service.options.Connectors.Listen(ctx, t); ctx.Err() == nil {
			t.Report(err)
			rest(ctx, pause)
		}
	}
}

// listener implements plug.Trigger.
type listener struct {
	*flow
	inputs   expr.Value
	discreet func(error) error
}

func (f *flow) newListener() (*listener, *turn.Error) {
	inputs, discreet, why := f.newBook(noRecords, 0).TriggerInputs(f.current)
	return &listener{f, inputs, discreet}, why
}

func (t *listener) Workflow() *definition.Workflow { return t.current }
func (t *listener) Inputs() expr.Value             { return t.inputs }

func (t *listener) Report(problem error) {
	if problem = t.discreet(problem); t.setProblem(problem) {
		t.log.Warn("a workflow's trigger cannot start runs", "cause", problem)
	}
}

func gateOf(r *depot.Records) (gate turn.Gate) {
	r.Load(turn.GateKey, &gate)
	return gate
}

func (t *listener) Room(ctx context.Context) (room int, err error) {
	if t.current.Trigger.Runs == 0 {
		return math.MaxInt, nil
	}
	err = t.depot.Await(ctx, turn.GateKey, func(r *depot.Records) bool {
		gate := gateOf(r)
		room = t.current.Trigger.Runs - gate.Running - gate.Waiting
		return room > 0
	})
	return room, err
}

func (t *listener) Start(ctx context.Context, firing plug.Firing, with *actors.Transaction) error {
	starts, err := t.split(firing, false)
	if err != nil {
		return err
	}
	if with == nil { // a stop must not leave it unknown whether the runs have the messages
		err = t.open(context.WithoutCancel(ctx), starts, false)
	} else {
		err = t.openWith(ctx, starts, with)
	}
	if err != nil {
		for _, start := range starts {
			t.release(start.ID)
		}
	}
	return err
}

// openWith returns once Room counts the runs, which arrive a moment after the commit.
func (t *listener) openWith(ctx context.Context, starts []turn.Start, with *actors.Transaction) error {
	const patience = 5 * time.Second
	if len(starts) > 0 {
		m := message(triggerSession, turn.Firing{Starts: starts}, time.Time{})
		m.To = depot.Address(t.turns)
		with.Send(t.depot.Target(), m)
	}
	if t.current.Trigger.Runs == 0 {
		return with.Commit(ctx)
	}
	var before int64
	if err := t.depot.View(func(r *depot.Records) error {
		before = gateOf(r).Entered
		return nil
	}); err != nil {
		return err
	}
	if err := with.Commit(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	// If this fails, the trigger takes a message too many, whose run waits its turn.
	_ = t.depot.Await(ctx, turn.GateKey, func(r *depot.Records) bool { return gateOf(r).Entered >= before+int64(len(starts)) })
	return nil
}
