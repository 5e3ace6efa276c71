package logicapp

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/peeklock/peeklock/internal/depot"
	"github.com/peeklock/peeklock/internal/logicapp/definition"
	"github.com/peeklock/peeklock/internal/logicapp/turn"
	"github.com/peeklock/peeklock/internal/wire"
)

// Workflows returns all workflows, without their graphs.
func (s *Service) Workflows(ctx context.Context) (wire.WorkflowList, error) {
	list := wire.WorkflowList{Workflows: []wire.Workflow{}}
	for _, f := range s.all() {
		w, err := f.describe(ctx)
		if err != nil {
			return list, err
		}
		list.Workflows = append(list.Workflows, w)
	}
	return list, nil
}

// Workflow returns a workflow with its graph.
func (s *Service) Workflow(ctx context.Context, name string) (wire.Workflow, error) {
	f, err := s.flow(name)
	if err != nil {
		return wire.Workflow{}, err
	}
	w, err := f.describe(ctx)
	if f.current != nil {
		for _, a := range f.current.All {
			w.Actions = append(w.Actions, nodeOf(a))
		}
	}
	return w, err
}

func (f *flow) state() string {
	switch {
	case f.current == nil:
		return "removed"
	case f.current.Disabled:
		return "disabled"
	}
	return "enabled"
}

func (f *flow) describe(ctx context.Context) (wire.Workflow, error) {
	var schedule turn.Schedule
	total := turn.NewTally()
	err := f.depot.View(func(r *depot.Records) error {
		r.Load(turn.ScheduleKey, &schedule)
		for _, tally := range talliesOf(r) {
			total.Add(tally)
		}
		return nil
	})
	w := wire.Workflow{Name: f.name, State: f.state(), WorkflowFigures: figuresOf(total), Returned: f.returned(ctx)}
	if f.current == nil {
		return w, err
	}
	t := f.current.Trigger
	w.Version, w.Stateless = f.current.Version, f.current.Stateless
	w.Trigger = &wire.WorkflowTrigger{Name: t.Name, Type: string(t.Type), Method: t.Method, Next: schedule.Next, MaxRuns: t.Runs}
	if t.Type == definition.Request {
		w.Trigger.CallbackURL = f.callbackURL("", turn.Place{})
	}
	if problem := f.problem.Load(); problem != nil {
		w.Trigger.Problem = *problem
	} else if problem := f.subscriptionProblem(ctx); problem != nil {
		w.Trigger.Problem = problem.Error()
	}
	return w, err
}

func talliesOf(r *depot.Records) turn.Tallies {
	all := turn.Tallies{}
	for key, value := range r.Scan(turn.TalliesPrefix, "") {
		var part turn.Tallies
		r.Decode(key, value, &part)
		all.Add(part)
	}
	return all
}

func figuresOf(t *turn.Tally) wire.WorkflowFigures {
	counts := func(n map[turn.Status]int64) wire.WorkflowCounts {
		return wire.WorkflowCounts{
			Running: n[turn.Running], Waiting: n[turn.Waiting], Succeeded: n[turn.Succeeded],
			Failed: n[turn.Failed], TimedOut: n[turn.TimedOut], Cancelled: n[turn.Cancelled],
		}
	}
	figures := wire.WorkflowFigures{Runs: counts(t.Kept), Ended: counts(t.Ended), Seconds: t.Seconds, LongestSeconds: t.Longest, LastSeconds: t.Last}
	for _, n := range t.Ended {
		figures.Finished += n
	}
	return figures
}

// Sources sums up the runs that a queue or subscription has started, or with no path those of each.
func (s *Service) Sources(path string) (wire.WorkflowSourceList, error) {
	list := wire.WorkflowSourceList{Sources: []wire.WorkflowSource{}}
	for _, f := range s.all() {
		if err := f.depot.View(func(r *depot.Records) error {
			tallies := talliesOf(r)
			for _, source := range slices.Sorted(maps.Keys(tallies)) {
				if source != "" && (path == "" || strings.EqualFold(path, source)) {
					list.Sources = append(list.Sources, wire.WorkflowSource{Source: source, Workflow: f.name, WorkflowFigures: figuresOf(tallies[source])})
				}
			}
			return nil
		}); err != nil {
			return list, err
		}
	}
	return list, nil
}

// Filter picks runs. What is empty picks all.
type Filter struct {
	Status, Source, MessageID, TrackingID string
	Since, Before                         time.Time // of their start

	Cursor string
	Limit  int
}

func (q Filter) matches(run *turn.Run) bool {
	var source turn.Source
	if run.Source != nil {
		source = *run.Source
	}
	return (q.Source == "" || strings.EqualFold(q.Source, source.Path)) && (q.MessageID == "" || q.MessageID == source.MessageID) &&
		(q.TrackingID == "" || q.TrackingID == run.TrackingID) && !run.Started.Before(q.Since) && (q.Before.IsZero() || run.Started.Before(q.Before))
}

// Runs returns a page of runs. It looks at a bounded number, so a page may be short before the end.
func (s *Service) Runs(workflow string, q Filter) (wire.WorkflowRunList, error) {
	const maxLooks = 10_000
	list := wire.WorkflowRunList{Runs: []wire.WorkflowRun{}}
	f, err := s.flow(workflow)
	if err != nil {
		return list, err
	}
	prefix := turn.RunsPrefix
	if q.Status != "" {
		statuses := []turn.Status{turn.Running, turn.Waiting, turn.Succeeded, turn.Failed, turn.TimedOut, turn.Cancelled}
		i := slices.IndexFunc(statuses, func(s turn.Status) bool { return strings.EqualFold(string(s), q.Status) })
		if i < 0 {
			return list, wire.Invalid("status: a run is never %.40q: use one of %v", q.Status, statuses)
		}
		prefix = turn.StatusPrefix(statuses[i])
	}
	err = f.depot.View(func(r *depot.Records) error {
		looks := 0
		for key := range r.Scan(prefix, prefix+q.Cursor) {
			id := strings.TrimPrefix(key, prefix)
			if looks++; looks > maxLooks || len(list.Runs) == q.Limit {
				list.Next = id
				break
			}
			if run := new(turn.Run); r.Load(turn.RunKey(id), run) && q.matches(run) {
				list.Runs = append(list.Runs, f.headingOf(run))
			}
		}
		return nil
	})
	return list, err
}

func (f *flow) headingOf(run *turn.Run) wire.WorkflowRun {
	out := wire.WorkflowRun{
		Workflow: f.name, ID: run.ID, Version: run.Version, Status: string(run.Status), Started: run.Started, Ended: run.Ended,
		Error: (*wire.WorkflowError)(run.Error), TrackingID: run.TrackingID, Resubmits: run.Resubmits, CancelledBy: run.CancelledBy, Pending: run.Gates,
	}
	if s := run.Source; s != nil {
		out.Message = &wire.WorkflowMessage{Entity: s.Path, MessageID: s.MessageID, SessionID: s.SessionID, SequenceNumber: s.Sequence, Enqueued: s.Enqueued}
	}
	return out
}
