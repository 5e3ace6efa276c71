package actors

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/storage"
)

// An actor has two steps at most. One is in flight: its reads and its commit
// are with the store. The other is open, and collects changes and replies until
// the first one lands. So an entity's changes commit in order, its replies
// leave in order, and the slower the disk, the larger the batches.

// answer is a reply that must wait for its step, or else a deed that must.
type answer struct {
	to    *request
	reply *command.Reply
	deed  func()
}

// maxSpareAnswers keeps an entity that was busy once from holding a long list for good.
const maxSpareAnswers = 64

// flight is a step that is with the store. It comes back through the mailbox.
type flight struct {
	answers   []answer
	err       error
	attempted bool // the commit was tried, so after an error its outcome is unknown

	lease  storage.LeaseID
	tenure storage.Tenure

	// last says that the actor had nothing more to do when it sent the step off, and has
	// had no message since. Its landing then calls for no further work.
	last bool

	// A quiet step is a last one that nobody waits for, and storing it does not wake the actor.
	// Whichever comes first clears unwatched: the store's answer, or the actor's next message.
	quiet     bool
	unwatched atomic.Bool
}

// maxQuietBytes bounds the blobs of a quiet step, since the cache's budget hears of them late.
const maxQuietBytes = 4 << 10

// catchUp comes before any other message than the step's own. It lands a step that was
// stored unwatched, and otherwise sees to it that the step comes back through the mailbox.
func (a *queueActor) catchUp() {
	if f := a.flight; f != nil && f.last {
		if f.last = false; f.quiet && !f.unwatched.Swap(false) {
			a.land(f)
		}
	}
}

// answer queues a reply behind every change made so far.
func (s *state) answer(r *request, reply *command.Reply) {
	r.held = reply
	s.held = append(s.held, answer{to: r, reply: reply})
}

// onceStored does something after every change made so far is stored, or never.
func (s *state) onceStored(deed func()) { s.held = append(s.held, answer{deed: deed}) }

// flush sends the open step on its way. No other may be in flight. idle says
// that the actor has nothing else to do.
func (a *queueActor) flush(idle bool) {
	s := a.state
	answers := s.held
	for _, ans := range answers {
		if ans.to != nil && ans.to.stream() {
			ans.to.held = nil // later deliveries belong to a later step
		}
	}
	if s.journal.Pending() == 0 {
		if len(answers) > 0 && a.mayTell(s.lease) {
			a.release(answers) // they depend on nothing that is not stored
		}
		clear(answers)
		s.held = answers[:0]
		return
	}

	size, step := s.journal.Pending(), s.journal.Cut()
	f := &a.flightRoom
	*f = flight{answers: answers, lease: s.lease, tenure: s.tenure}
	a.flight, s.held, a.spare = f, a.spare, nil
	switch {
	case step.HasReads():
		a.ns.errands.Schedule(func() { a.read(f, step) })
	case size >= maxInstantBytes || !a.ns.committer.Instant():
		f.last = idle && size < maxStepBytes && a.stopping == nil
		if f.quiet = f.last && len(answers) == 0 && size < maxQuietBytes; f.quiet {
			f.unwatched.Store(true)
			a.trimCache()
		}
		a.commit(f, step)
	case f.took(a.ns.committer.CommitNow(step.Ops)):
		a.land(f)
	default:
		a.tell(f)
	}
}

// maxInstantBytes is the largest step that the actor commits itself, to a store
// that does no I/O. Between larger ones it must get back to its mailbox.
const maxInstantBytes = maxStepBytes / 4

// took notes the outcome of the commit, and reports whether it succeeded.
func (f *flight) took(err error) bool {
	f.err, f.attempted = err, !errors.Is(err, storage.ErrClosed) && !errors.Is(err, storage.ErrFenced)
	return err == nil
}

// read and commit run beside the actor, and touch only the flight and the step.

func (e *entity) read(f *flight, step journal.Step) {
	f.err = catching(func() error { return step.Read(e.ns.store) })
	if f.err != nil || len(step.Ops) == 0 {
		e.tell(f)
		return
	}
	e.commit(f, step)
}

func (e *entity) commit(f *flight, step journal.Step) {
	done := func(err error) {
		if !f.took(err) || !f.unwatched.Swap(false) {
			e.tell(f)
		}
	}
	if e.ns.node == nil {
		e.ns.committer.Submit(step.Ops, done)
		return
	}
	group := storage.Group{Ops: step.Ops, Tenure: f.tenure}
	if step.Describes {
		group.Announce = []string{strings.ToLower(e.name)}
	}
	e.ns.committer.SubmitGroup(group, done)
}

// land takes the store's word on the step in flight.
func (a *queueActor) land(f *flight) {
	answers := f.answers
	if a.flight, f.answers = nil, nil; f.attempted {
		for _, ans := range answers {
			if ans.to != nil {
				ans.to.mayBeStored = !ans.to.stream() && ans.reply.Err == nil
			}
		}
	}
	if f.err != nil {
		a.fail(f.err)
		return
	}
	if !a.mayTell(f.lease) {
		return
	}
	a.release(answers)
	clear(answers)
	if cap(answers) <= maxSpareAnswers {
		a.spare = answers[:0]
	}
	if a.state != nil {
		a.state.journal.Committed()
		a.trimCache()
	}
}

func (a *queueActor) release(answers []answer) {
	for _, ans := range answers {
		switch r := ans.to; {
		case r == nil:
			ans.deed()
		case r.stream() && ans.reply.Err == nil:
			r.reply(ans.reply)
		default:
			a.finish(r, ans.reply)
		}
	}
}

// finish gives a request its last reply, unless it has had one.
func (a *queueActor) finish(r *request, reply *command.Reply) {
	if r.stage == finished {
		return
	}
	r.stage = finished
	a.unanswered.remove(r)
	a.readmit(r)
	r.reply(reply)
}

// errAfter is what a request is told when the state that it ran in is dropped.
func errAfter(r *request, cause error) error {
	if r.mayBeStored {
		return fmt.Errorf("%w: %w", broker.ErrOutcomeUnknown, cause)
	}
	return fmt.Errorf("%w: %w", broker.ErrUnavailable, cause)
}

// catching turns a panic in an errand into its error.
func catching(f func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v", p)
		}
	}()
	return f()
}
