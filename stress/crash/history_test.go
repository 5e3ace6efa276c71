package crash

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/anishathalye/porcupine"

	"github.com/peeklock/peeklock/broker"
)

// verdict is what a caller may conclude from the error of a call.
type verdict string

const (
	done    verdict = "done"
	refused verdict = "refused"
	unknown verdict = "unknown"
)

func verdictOf(err error) verdict {
	switch {
	case err == nil:
		return done
	case errors.Is(err, broker.ErrOutcomeUnknown):
		return unknown
	}
	return refused
}

// call is one use of the broker's API.
type call struct {
	began, ended int64 // places in the order of all the run's calls
	now          int64 // the broker's time in seconds, which stands still during a call
	verdict      verdict
}

// event is what a call means for one thing, whose states are of type S.
type event[S any] struct {
	call
	what  string
	about any // printed with a failure

	// apply returns the state after the call, or false if the call could not
	// have been done in the state before.
	apply func(S) (S, bool)
}

type history[S comparable] []event[S]

// possible reports whether the events can be put in an order, each within its
// call, in which all that were done apply. Those that were refused are left out,
// and those that are unknown may be. age returns what time may make of a state.
func (h history[S]) possible(age func(state S, now int64) []S) bool {
	var operations []porcupine.Operation
	for i, e := range h {
		if e.verdict != refused {
			operations = append(operations, porcupine.Operation{Input: &h[i], Call: e.began, Return: e.ended})
		}
	}
	model := porcupine.NondeterministicModel{
		Init: func() []any { return []any{*new(S)} },
		Step: func(state, input, _ any) (next []any) {
			e := input.(*event[S])
			for _, before := range age(state.(S), e.now) {
				if after, ok := e.apply(before); ok {
					next = append(next, after)
				}
				if e.verdict == unknown {
					next = append(next, before)
				}
			}
			return next
		},
	}
	return porcupine.CheckOperations(model.ToModel(), operations)
}

func (h history[S]) String() string {
	var text strings.Builder
	for _, e := range slices.SortedFunc(slices.Values(h), func(a, b event[S]) int { return int(a.began - b.began) }) {
		fmt.Fprintf(&text, "\n\t%d-%d at %ds: %s, %s: %.200s", e.began, e.ended, e.now, e.what, e.verdict, fmt.Sprintf("%+v", e.about))
	}
	return text.String()
}

// A register is a thing that holds the last value written: a session's state, or
// which queue has a name. It starts empty, and time does nothing to it.

func written(c call, value string) event[string] {
	return event[string]{c, "write", value, func(string) (string, bool) { return value, true }}
}

func read(c call, value string) event[string] {
	return event[string]{c, "read", value, func(held string) (string, bool) { return held, held == value }}
}

func ageless[S any](value S, _ int64) []S { return []S{value} }
