package logicapp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/depot"
	"github.com/peeklock/peeklock/internal/logicapp/definition"
	"github.com/peeklock/peeklock/internal/logicapp/turn"
)

const eventsAtOnce = 256

// errUnplannable marks a fault that would recur, unlike the store's.
var errUnplannable = errors.New("the turn cannot be planned")

func isLasting(err error) bool {
	return slices.ContainsFunc([]error{errUnplannable, broker.ErrMessageSizeExceeded, broker.ErrInvalidArgument, broker.ErrNotAllowed},
		func(kind error) bool { return errors.Is(err, kind) }) && !errors.Is(err, broker.ErrOutcomeUnknown)
}

func (f *flow) nextTurn(ctx context.Context) (job, error) {
	session, err := f.turns.AcceptNextSession(ctx)
	return func(slot int) error {
		defer session.Close(context.WithoutCancel(ctx))
		messages, err := session.ReceiveBatch(ctx, actors.ReceiveOptions{Max: eventsAtOnce, NoWait: true})
		if err != nil {
			return err
		}
		if session.ID() == triggerSession {
			err = f.takeFirings(ctx, slot, session, messages)
		} else {
			err = f.takeTurn(ctx, slot, session, messages)
		}
		if isLasting(err) {
			f.log.Error("a workflow's events cannot be taken in, and are set aside", "session", string(session.ID()), "cause", err)
			err = session.Settle(ctx, broker.Settlement{Outcome: broker.DeadLetter, Reason: "Unplannable"}, messages...)
		}
		if err != nil {
			rest(ctx, faultPause)
		}
		return err
	}, err
}

func decodeAll[T any](messages []*broker.ReceivedMessage) ([]T, error) {
	all := make([]T, len(messages))
	for i, m := range messages {
		if err := json.Unmarshal(m.Body, &all[i]); err != nil {
			return nil, fmt.Errorf("%w: %w", errUnplannable, err)
		}
	}
	return all, nil
}

func (f *flow) takeTurn(ctx context.Context, slot int, session *actors.Session, messages []*broker.ReceivedMessage) error {
	run := string(session.ID())
	events, err := decodeAll[turn.Event](messages)
	if err == nil {
		err = f.commit(ctx, slot, func(tx *depot.Tx, book *turn.Book) error {
			tx.Complete(session, messages...)
			book.Turn(run, events, func(version string) (*definition.Workflow, error) { return f.version(&tx.Records, version) })
			return nil
		})
	}
	if !isLasting(err) {
		return err
	}
	f.log.Error("a run cannot go on", "run", run, "cause", err)
	return f.commit(ctx, slot, func(tx *depot.Tx, book *turn.Book) error {
		tx.Complete(session, messages...)
		book.Abort(run, &turn.Error{Code: "InternalServerError", Message: "the server cannot go on with the run: its log has the cause"})
		return nil
	})
}

// commit stores what decide has entered in the book, and then tells those who hold something for its runs.
func (f *flow) commit(ctx context.Context, writer int, decide func(*depot.Tx, *turn.Book) error) error {
	var plan *turn.Plan
	err := f.depot.Update(ctx, func(tx *depot.Tx) (err error) {
		// Records that are read across another update need not fit together. Update then plans again.
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("%w: %v\n%s", errUnplannable, cause, debug.Stack())
			}
		}()
		plan = nil
		book := f.newBook(tx.Get, writer)
		if err := decide(tx, book); err != nil {
			return err
		}
		if plan, err = book.Close(); err != nil {
			return fmt.Errorf("%w: %w", errUnplannable, err)
		}
		f.carryOut(tx, plan)
		return nil
	})
	if plan == nil {
		return err
	}
	if err == nil {
		f.service.memo.learn(plan.Learned)
		for _, work := range plan.Dropped {
			f.flights.drop(work)
		}
	}
	for _, run := range plan.Ended {
		if err == nil || f.hasEnded(run) { // an outcome may be unknown
			f.release(run)
		}
	}
	return err
}

func (f *flow) carryOut(tx *depot.Tx, plan *turn.Plan) {
	for _, prefix := range plan.Clears {
		tx.DeleteAll(prefix)
	}
	for _, w := range plan.Writes {
		if w.Value == nil {
			tx.Delete(w.Key)
		} else {
			tx.Put(w.Key, w.Value)
		}
	}
	for _, run := range plan.Ended {
		tx.CancelTimers(f.turns, broker.SessionID(run))
	}
	for _, letter := range plan.Letters {
		tx.Send(message(letter.Run, letter.Event, letter.At), f.turns)
	}
	for _, work := range plan.Work {
		tx.Send(message("", work, time.Time{}), f.work)
	}
}

func isOver(r *depot.Records, id string) bool {
	var run turn.Run
	return !r.Load(turn.RunKey(id), &run) || run.Status.Over()
}

func (f *flow) hasEnded(run string) (ended bool) {
	return f.depot.View(func(r *depot.Records) error {
		ended = isOver(r, run)
		return nil
	}) == nil && ended
}

func (f *flow) release(run string) {
	f.flights.dropRun(run)
	f.service.memo.forget(run)
	if c := f.service.options.Connectors; c != nil {
		c.Ended(run)
	}
}
