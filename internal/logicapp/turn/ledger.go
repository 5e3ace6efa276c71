package turn

import (
	"cmp"
	"strconv"
	"time"

	"github.com/peeklock/peeklock/internal/logicapp/definition"
	"github.com/peeklock/peeklock/internal/logicapp/expr"
)

// What spans runs: their opening, the line under concurrency.runs, the indexes and the counts.

// defaultMaxWaiting stands in for maximumWaitingRuns.
const defaultMaxWaiting = 200

// Full reports whether the line of waiting runs has reached its limit.
func (b *Book) Full(w *definition.Workflow) bool {
	var gate Gate
	return w.Trigger.Runs > 0 && b.load(GateKey, &gate) && gate.Waiting >= cmp.Or(w.Trigger.MaxWaiting, defaultMaxWaiting)
}

// Open records a run and its trigger, and has it begin or stand in line.
func (b *Book) Open(w *definition.Workflow, start Start) {
	t := b.newTurn(w, &Run{
		ID: start.ID, Version: w.Version, Started: b.Now, TrackingID: cmp.Or(start.TrackingID, start.ID),
		Source: start.Source, Resubmits: start.Resubmits, Awaited: start.Awaited, Limited: w.Trigger.Runs > 0,
	})
	step := &Step{Status: Succeeded, Started: b.Now, Ended: b.Now}
	step.Outputs = t.keep(Place{}, Out, value{real: start.Outputs.Value, secret: start.Secret || w.Trigger.SecureOutputs})
	if w.Trigger.Inputs != nil {
		if inputs, err := t.scope(nil, nil).inputs(&w.Trigger.Step); err == nil {
			step.Inputs = t.keep(Place{}, In, inputs)
		}
	}
	b.save(StepKey(start.ID, Place{}), step)
	b.mark(UsersPrefix(w.Version) + start.ID)

	if t.run.Limited && !b.enter(t.run, w.Trigger.Runs) {
		b.setStatus(t.run, Waiting)
	} else {
		b.setStatus(t.run, Running)
		b.send(start.ID, Event{Kind: admit}, time.Time{})
	}
	b.save(RunKey(start.ID), t.run)
}

// enter takes room for a run, or else gives it a ticket.
func (b *Book) enter(run *Run, limit int) bool {
	var gate Gate
	b.load(GateKey, &gate)
	gate.Limit = limit
	gate.Entered++
	b.callNext(&gate) // the limit may have been raised
	if gate.Running < limit {
		gate.Running++
	} else {
		gate.Issued++
		gate.Waiting++
		run.Ticket = gate.Issued
		b.put(ticketKey(run.Ticket), []byte(run.ID))
	}
	b.save(GateKey, gate)
	return run.Ticket == 0
}

func (b *Book) leave(run *Run) {
	var gate Gate
	b.load(GateKey, &gate)
	if key := ticketKey(run.Ticket); run.Ticket != 0 && b.get(key) != nil {
		b.delete(key)
		gate.Waiting--
	} else {
		gate.Running--
	}
	b.callNext(&gate)
	b.save(GateKey, gate)
}

func (b *Book) callNext(gate *Gate) {
	for gate.Running < gate.Limit && gate.Served < gate.Issued {
		gate.Served++
		if run := b.get(ticketKey(gate.Served)); run != nil {
			b.delete(ticketKey(gate.Served))
			gate.Waiting--
			gate.Running++
			b.send(string(run), Event{Kind: admit}, time.Time{})
		}
	}
}

func (b *Book) talliesKey() string { return TalliesPrefix + strconv.Itoa(b.Writer) }

func (b *Book) tallyOf(run *Run) *Tally {
	if b.tallies == nil {
		b.tallies = Tallies{}
		b.load(b.talliesKey(), &b.tallies)
	}
	if run.Source == nil {
		return b.tallies.of("")
	}
	return b.tallies.of(run.Source.Path)
}

// setStatus keeps the index and the counts in step. An empty status is that of a run that is not stored.
func (b *Book) setStatus(run *Run, status Status) {
	if run.Status == status {
		return
	}
	tally := b.tallyOf(run)
	if run.Status != "" {
		b.delete(StatusPrefix(run.Status) + run.ID)
		tally.Kept[run.Status]--
	}
	if run.Status = status; status == "" {
		return
	}
	b.mark(StatusPrefix(status) + run.ID)
	tally.Kept[status]++
	if status.Over() {
		from := run.Started
		if run.Source != nil && run.Resubmits == "" && !run.Source.Enqueued.IsZero() {
			from = run.Source.Enqueued
		}
		took := max(b.Now.Sub(from).Seconds(), 0)
		tally.Add(&Tally{Ended: map[Status]int64{status: 1}, Seconds: took, Longest: took, Last: took, LastAt: b.Now})
	}
}

// forget deletes a run's history.
func (b *Book) forget(run *Run) {
	b.setStatus(run, "")
	b.delete(RunKey(run.ID))
	b.delete(UsersPrefix(run.Version) + run.ID)
	b.clear(dataPrefix(run.ID))
}

func (t Tallies) of(source string) *Tally {
	if t[source] == nil {
		t[source] = NewTally()
	}
	return t[source]
}

// Add adds another part.
func (t Tallies) Add(other Tallies) {
	for source, tally := range other {
		t.of(source).Add(tally)
	}
}

// NewTally returns a tally of no runs.
func NewTally() *Tally { return &Tally{Kept: map[Status]int64{}, Ended: map[Status]int64{}} }

// Add adds another tally.
func (t *Tally) Add(other *Tally) {
	for status, n := range other.Kept {
		t.Kept[status] += n
	}
	for status, n := range other.Ended {
		t.Ended[status] += n
	}
	t.Seconds += other.Seconds
	t.Longest = max(t.Longest, other.Longest)
	if !other.LastAt.Before(t.LastAt) {
		t.Last, t.LastAt = other.Last, other.LastAt
	}
}

// Split applies a trigger's conditions and splitOn to its outputs. It returns a
// start, which lacks its id, for each item, and nil for those that are turned down.
func (b *Book) Split(w *definition.Workflow, outputs expr.Value, secret bool) ([]*Start, *Error) {
	t := b.newTurn(w, &Run{Version: w.Version})
	scope := func(outputs expr.Value) *scope {
		s := t.scope(nil, nil)
		s.firing = &value{real: outputs, secret: secret || w.Trigger.SecureOutputs}
		return s
	}
	all := []expr.Value{outputs}
	if w.Trigger.SplitOn != nil {
		s := scope(outputs)
		items, err := s.array(w.Trigger.SplitOn, "splitOn")
		if err != nil {
			return nil, err
		}
		all, secret = make([]expr.Value, len(items)), secret || s.touched()
		whole, _ := outputs.(*expr.Object)
		for i, item := range items {
			part := whole.Clone()
			part.Set("body", item)
			all[i] = part
		}
	}
	starts, size := make([]*Start, len(all)), 0
	for i, outputs := range all {
		if size += len(expr.Marshal(outputs)); size > MaxValue {
			return nil, tooLarge(size)
		}
		start, err := scope(outputs).start(secret)
		if err != nil {
			return nil, err
		}
		starts[i] = start
	}
	return starts, nil
}

func (s *scope) start(secret bool) (*Start, *Error) {
	trigger := s.workflow.Trigger
	for _, condition := range trigger.Conditions {
		if holds, err := s.holds(condition); err != nil || !holds {
			return nil, err
		}
	}
	start := &Start{Version: s.workflow.Version, Outputs: expr.JSON{Value: s.firing.real}, Secret: secret}
	s.secret, s.keys = false, nil
	id, err := s.eval(trigger.TrackingID)
	if !s.touched() {
		start.TrackingID = cut(expr.Text(id), 255)
	}
	return start, err
}

// TriggerInputs evaluates a trigger's inputs. Discreet hides an error that may quote a secret among them.
func (b *Book) TriggerInputs(w *definition.Workflow) (inputs expr.Value, discreet func(error) error, why *Error) {
	s := b.newTurn(w, &Run{Version: w.Version}).scope(nil, nil)
	s.quiet = w.Trigger.SecureInputs
	inputs, why = s.eval(w.Trigger.Inputs)
	return inputs, func(err error) error {
		if err != nil && (s.quiet || s.secret || (&Call{Secrets: s.keys}).repeats(err.Error())) {
			return &Error{Message: hiddenMessage}
		}
		return err
	}, why
}
