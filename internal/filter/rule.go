// Package filter decides which of a topic's subscriptions get a message, and
// what their rules' actions change in it. It does no I/O and reads no clock.
//
// [Compile] checks a rule once. A [Router] holds all the rules of a topic and
// evaluates them straight from the encoded message. docs/filters.md describes
// the language.
package filter

import (
	"fmt"
	"strings"

	"github.com/peeklock/peeklock/internal/amqp/codec"
	"github.com/peeklock/peeklock/internal/payload"
)

const (
	maxExpression = 1024     // characters in a filter, an action or a LIKE pattern
	maxNesting    = 128      // parentheses, calls, signs and NOTs inside one another
	maxStatements = 32       // in an action
	maxValue      = 32 << 10 // bytes in a joined string, or in a property that an action sets
	maxValues     = 64 << 10 // bytes in a message's properties, a set of parameters or a correlation filter
	maxID         = 128      // characters in a message id or session id
)

// Definition is a rule as its author wrote it. It has exactly one of SQL and
// Correlation. The true and false filters are "1=1" and "1=0".
type Definition struct {
	Name        string
	SQL         *SQL
	Correlation *Correlation
	Action      *SQL // nil for none
}

// SQL is the text of a filter or an action.
type SQL struct {
	Expression string

	// Parameters holds Go or codec values, as application properties do. The
	// "@" of a key is optional.
	Parameters map[string]any
}

// Correlation matches a message that equals it in every field that is set.
type Correlation struct {
	CorrelationID, MessageID, To, ReplyTo, Subject string
	SessionID, ReplyToSessionID, ContentType       string

	Properties map[string]any
}

// Error says why a definition was refused.
type Error struct {
	Field    string // of the Definition, such as "Action" or "SQL.Parameters"
	Position int    // in the expression, in characters from 1; 0 if the fault is elsewhere
	Problem  string
}

func (e *Error) Error() string {
	if e.Position == 0 {
		return e.Field + ": " + e.Problem
	}
	return fmt.Sprintf("%s, at character %d: %s", e.Field, e.Position, e.Problem)
}

// Rule is a compiled [Definition]. It never changes, and shares no memory with
// the definition.
type Rule struct {
	name   string
	filter node
	action []statement
}

// Compile checks a definition and prepares it for a [Router]. Its error is an [*Error].
func Compile(d Definition) (*Rule, error) {
	rule := &Rule{name: d.Name}
	var err error
	switch {
	case (d.SQL == nil) == (d.Correlation == nil):
		err = &Error{Field: "SQL", Problem: "a rule has one filter: set either SQL or Correlation"}
	case d.SQL != nil:
		rule.filter, err = parse("SQL", d.SQL, (*parser).filter)
	default:
		rule.filter, err = compileCorrelation(d.Correlation)
	}
	if err == nil && d.Action != nil {
		rule.action, err = parse("Action", d.Action, (*parser).action)
	}
	if err != nil {
		return nil, err
	}
	return rule, nil
}

// apply reports whether the rule selects a message, and what its action changes.
func (r *Rule) apply(m *view) (selected bool, edit *Edit, err error) {
	verdict, err := r.filter.eval(m)
	if err != nil {
		return false, nil, fmt.Errorf("the filter of rule %q: %w", r.name, err)
	}
	if !verdict.is(true) || r.action == nil {
		return verdict.is(true), nil, nil
	}
	if edit, err = r.runAction(m); err != nil {
		return false, nil, fmt.Errorf("the action of rule %q: %w", r.name, err)
	}
	return true, edit, nil
}

// encodeValues gives a definition's values the form that a message's properties
// have, so that the same Go value is equal on both sides. They come in name order.
func encodeValues(field string, values map[string]any) ([]property, error) {
	section, err := payload.AppendProperties(nil, values)
	if err != nil {
		return nil, &Error{Field: field, Problem: err.Error()}
	}
	properties := appendProperties(nil, section)
	if size := sizeOf(properties); size > maxValues {
		return nil, &Error{Field: field, Problem: fmt.Sprintf("they take %d bytes: keep them within %d", size, maxValues)}
	}
	for _, p := range properties {
		if decode(p.encoded).kind == kindOpaque {
			r := codec.NewReader(p.encoded)
			return nil, &Error{Field: field, Problem: fmt.Sprintf(
				"%q is a %v value that rules cannot compare: use a string, number, boolean, date, duration, guid or binary", p.name, r.Type())}
		}
	}
	return properties, nil
}

// compileParameters gives parameters by their folded names, without the "@".
func compileParameters(field string, parameters map[string]any) (map[string]value, error) {
	properties, err := encodeValues(field, parameters)
	if err != nil {
		return nil, err
	}
	values := make(map[string]value, len(properties))
	for _, p := range properties {
		name := fold(strings.TrimPrefix(string(p.name), "@"))
		if _, twice := values[name]; twice {
			return nil, &Error{Field: field, Problem: fmt.Sprintf("%q is given twice, as neither case nor the @ counts: remove one", p.name)}
		}
		values[name] = decode(p.encoded)
	}
	return values, nil
}
