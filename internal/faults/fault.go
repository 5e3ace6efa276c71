// Package faults holds the failures that a test has asked for, and decides which
// operations they strike. The fronts act them out.
package faults

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
)

// Kind is what goes wrong.
type Kind string

// The kinds of fault.
const (
	ServerBusy     Kind = "server-busy"     // refused, and nothing changes
	Delay          Kind = "delay"           // answered late
	LostLock       Kind = "lost-lock"       // the lock ends just before, as a failed delivery
	DropConnection Kind = "drop-connection" // the connection is cut instead
	LostCompletion Kind = "lost-completion" // confirmed, and not carried out

	// These are carried out. Then, after their Delay, the client is cut off in place of an answer.
	UnconfirmedSend       Kind = "unconfirmed-send"
	UnconfirmedCompletion Kind = "unconfirmed-completion"
)

// Operation is what a client asks for, by whichever protocol.
type Operation string

// The operations that can be struck.
const (
	Send             Operation = "send"
	Schedule         Operation = "schedule"
	CancelScheduled  Operation = "cancel-scheduled"
	Peek             Operation = "peek"
	Receive          Operation = "receive"
	ReceiveDeferred  Operation = "receive-deferred"
	Complete         Operation = "complete"
	Abandon          Operation = "abandon"
	Defer            Operation = "defer"
	DeadLetter       Operation = "dead-letter"
	RenewLock        Operation = "renew-lock"
	AcceptSession    Operation = "accept-session"
	RenewSessionLock Operation = "renew-session-lock"
	GetSessionState  Operation = "get-session-state"
	SetSessionState  Operation = "set-session-state"
)

// Settling returns the operation that settles with an outcome. No fault strikes
// that of a release, which is an SDK's own doing.
func Settling(outcome broker.Outcome) Operation { return Operation(outcome.String()) }

var (
	producing = []Operation{Send, Schedule, CancelScheduled}
	ofSession = []Operation{AcceptSession, RenewSessionLock, GetSessionState, SetSessionState}
	settling  = []Operation{Complete, Abandon, Defer, DeadLetter}
	all       = slices.Concat(producing, []Operation{Peek, Receive, ReceiveDeferred}, settling, []Operation{RenewLock}, ofSession)

	targets = map[Kind][]Operation{
		ServerBusy:            all,
		Delay:                 all,
		DropConnection:        all,
		LostLock:              slices.Concat(settling, []Operation{RenewLock, RenewSessionLock, GetSessionState, SetSessionState}),
		LostCompletion:        {Complete},
		UnconfirmedSend:       {Send, Schedule},
		UnconfirmedCompletion: {Complete},
	}
)

// Kinds returns the names of all kinds, in order.
func Kinds() (names []string) {
	for _, kind := range slices.Sorted(maps.Keys(targets)) {
		names = append(names, string(kind))
	}
	return names
}

// MaxDelay is well past every SDK's default time-out.
const MaxDelay = 5 * time.Minute

// Fault is one failure that was asked for.
type Fault struct {
	ID        int
	Kind      Kind
	Entity    string    // a path; empty for all
	Operation Operation // empty for all that the kind can strike
	Count     int       // how often it strikes. Zero means once or, with a Rate, without end
	Rate      float64   // the chance each time; zero for every time
	Seed      uint64
	Delay     time.Duration
	Struck    int

	removed chan struct{} // closed when it is taken out of its set
}

// Wait lets the Delay pass in real time, and reports whether the client is then to
// be cut off. Removing the fault ends the wait and spares the client, so that
// nothing of one test's faults reaches the next.
func (f *Fault) Wait(ctx context.Context) (cutOff bool, err error) {
	if f.Delay == 0 {
		return f.unconfirmed(), ctx.Err()
	}
	due := make(chan struct{})
	defer clockx.Real().At(clockx.Real().Now().Add(f.Delay), func() { close(due) }).Stop()
	select {
	case <-due:
		return f.unconfirmed(), nil
	case <-f.removed:
		return false, nil
	case <-ctx.Done():
		return false, ctx.Err()
	}
}

func (f *Fault) unconfirmed() bool {
	return f.Kind == UnconfirmedSend || f.Kind == UnconfirmedCompletion
}

// Busy is the refusal of a [ServerBusy].
func (f *Fault) Busy() error {
	return fmt.Errorf("%w: the test fault %d struck, and nothing was changed: try again", broker.ErrServerBusy, f.ID)
}

func (f *Fault) covers(op Operation) bool {
	return (f.Operation == "" || f.Operation == op) && slices.Contains(targets[f.Kind], op)
}

func (f *Fault) spent() bool { return f.Count > 0 && f.Struck >= f.Count }

func (f *Fault) validate() error {
	switch possible := targets[f.Kind]; {
	case possible == nil:
		return invalid("kind", "%.60q is unknown: use %s", f.Kind, list(Kinds()))
	case f.Operation != "" && !slices.Contains(all, f.Operation):
		return invalid("operation", "%.60q is unknown: use %s", f.Operation, list(possible))
	case f.Operation != "" && !f.covers(f.Operation):
		return invalid("operation", "%s cannot strike %s: use %s", f.Kind, f.Operation, list(possible))
	case f.Count < 0:
		return invalid("count", "%d is negative: say how often the fault strikes", f.Count)
	case !(f.Rate >= 0 && f.Rate <= 1): // NaN too
		return BadRate(f.Rate)
	case f.Seed != 0 && f.Rate == 0:
		return invalid("seed", "it goes with a rate: give one, or leave the seed out")
	case f.Delay < 0 || f.Delay > MaxDelay || f.Delay == 0 && f.Kind == Delay:
		return invalid("delay", "%v is out of range: give one above zero and up to %v", f.Delay, MaxDelay)
	case f.Delay > 0 && f.Kind != Delay && !f.unconfirmed():
		return invalid("delay", "it goes with %s, %s or %s, not with %s", Delay, UnconfirmedSend, UnconfirmedCompletion, f.Kind)
	}
	return nil
}

// BadRate is the refusal of a rate.
func BadRate(rate float64) error {
	return invalid("rate", "%v is out of range: give a chance above 0 and up to 1, such as 0.25", rate)
}

// Abilities are what an entity can be asked to do, besides a peek.
type Abilities struct{ Send, Receive, Sessions bool }

// CheckEntity refuses a fault that could never strike its entity.
func (f *Fault) CheckEntity(can Abilities) error {
	possible := slices.DeleteFunc(slices.Clone(all), func(op Operation) bool {
		switch {
		case slices.Contains(producing, op):
			return !can.Send
		case slices.Contains(ofSession, op):
			return !can.Sessions
		}
		return op != Peek && !can.Receive
	})
	if err := f.validate(); err != nil || slices.ContainsFunc(possible, f.covers) {
		return err
	}
	return invalid("entity", "this fault could never strike %q, whose operations are %s", f.Entity, list(possible))
}

func invalid(field, format string, args ...any) error {
	return fmt.Errorf("%w: %s: %s", broker.ErrInvalidArgument, field, fmt.Sprintf(format, args...))
}

func list[T ~string](names []T) string {
	texts := make([]string, len(names))
	for i, name := range names {
		texts[i] = string(name)
	}
	return strings.Join(texts, ", ")
}
