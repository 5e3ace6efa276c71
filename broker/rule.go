package broker

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/peeklock/peeklock/internal/filter"
	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/payload"
)

// DefaultRuleName names the rule that a subscription has unless it is created
// with others. Its filter is [TrueFilter].
const DefaultRuleName = "$Default"

// The SQL filters that match every message, and none.
const (
	TrueFilter  = "1=1"
	FalseFilter = "1=0"
)

// Rule selects messages for a subscription. All of its matching rules without
// an action give one copy together, and each with an action gives one more.
// docs/filters.md has the language.
type Rule struct {
	// Name has 1 to 50 letters, digits and . - _ ~, and is compared without case.
	Name string

	// A rule has exactly one of these.
	Filter      *SQL
	Correlation *CorrelationFilter

	// Action, if not nil, changes the properties of the rule's own copy.
	Action *SQL

	// CreatedAt is set by the broker.
	CreatedAt time.Time
}

// SQL is a filter or an action.
type SQL struct {
	Expression string

	// Parameters give the expression's @names their values, which may be of the
	// types in [Message.ApplicationProperties].
	Parameters map[string]any
}

// CorrelationFilter matches a message that equals it in every field that is set.
// These filters are indexed, so a topic can have thousands at no cost to a send.
type CorrelationFilter struct {
	CorrelationID, MessageID, To, ReplyTo, Subject, SessionID, ReplyToSessionID, ContentType string

	Properties map[string]any
}

func (c *CorrelationFilter) fields() [8]*string {
	return [...]*string{&c.CorrelationID, &c.MessageID, &c.To, &c.ReplyTo, &c.Subject, &c.SessionID, &c.ReplyToSessionID, &c.ContentType}
}

// Limits for each topic, and for a rule's values.
const (
	maxSQLRules         = 2000
	maxCorrelationRules = 100_000
	maxRuleValuesSize   = 64 << 10
)

// rule is kept in its stored form, and compiled from that. So it acts the same
// after a restart, and shares no memory with whoever made it.
type rule struct {
	record   journal.Rule
	compiled *filter.Rule
}

// limited says whether it counts as a SQL filter. Without an action, true and
// false filters cost nothing.
func (r *rule) limited() bool {
	sql := r.record.SQL
	return r.record.Action != nil || sql != nil && sql.Expression != TrueFilter && sql.Expression != FalseFilter
}

func encodeValues(field string, values map[string]any) ([]byte, error) {
	encoded, err := payload.AppendProperties(nil, values)
	switch {
	case err != nil:
		return nil, invalid(field, "%v", err)
	case len(encoded) > maxRuleValuesSize:
		return nil, tooLarge(field, "they are %d bytes, over the limit of %d: use fewer or shorter ones", len(encoded), maxRuleValuesSize)
	}
	return encoded, nil
}

// checkText refuses what the stored form would alter.
func checkText(field, text string) error {
	if !utf8.ValidString(text) {
		return invalid(field, "it is not valid UTF-8")
	}
	return nil
}

func (s *SQL) record(field string) (*journal.SQL, error) {
	if s == nil {
		return nil, nil
	}
	parameters, err := encodeValues(field+".Parameters", s.Parameters)
	return &journal.SQL{Expression: s.Expression, Parameters: parameters}, errors.Join(err, checkText(field, s.Expression))
}

func (c *CorrelationFilter) record() (*journal.Correlation, error) {
	if c == nil {
		return nil, nil
	}
	properties, err := encodeValues("Correlation.Properties", c.Properties)
	record := &journal.Correlation{Properties: properties}
	for i, field := range c.fields() {
		record.Fields[i], err = *field, errors.Join(err, checkText("Correlation", *field))
	}
	return record, err
}

func (r *Rule) record(now instant) (journal.Rule, error) {
	var nameErr error
	if !strings.EqualFold(r.Name, DefaultRuleName) {
		nameErr = checkShortName(r.Name)
	}
	sql, sqlErr := r.Filter.record("Filter")
	action, actionErr := r.Action.record("Action")
	correlation, err := r.Correlation.record()
	return journal.Rule{Name: r.Name, Created: int64(now), SQL: sql, Correlation: correlation, Action: action}, errors.Join(nameErr, sqlErr, actionErr, err)
}

func ruleOf(record *journal.Rule) Rule {
	sql := func(s *journal.SQL) *SQL {
		if s == nil {
			return nil
		}
		return &SQL{Expression: s.Expression, Parameters: payload.DecodeProperties(s.Parameters)}
	}
	r := Rule{Name: record.Name, Filter: sql(record.SQL), Action: sql(record.Action), CreatedAt: instant(record.Created).time()}
	if c := record.Correlation; c != nil {
		r.Correlation = &CorrelationFilter{Properties: payload.DecodeProperties(c.Properties)}
		for i, field := range r.Correlation.fields() {
			*field = c.Fields[i]
		}
	}
	return r
}

func compile(record journal.Rule) (*rule, error) {
	r := ruleOf(&record)
	compiled, err := filter.Compile(filter.Definition{
		Name: r.Name, SQL: (*filter.SQL)(r.Filter), Correlation: (*filter.Correlation)(r.Correlation), Action: (*filter.SQL)(r.Action),
	})
	if e, ok := errors.AsType[*filter.Error](err); ok {
		field := strings.Replace(e.Field, "SQL", "Filter", 1)
		if e.Position > 0 {
			return nil, invalid(field, "at position %d: %s", e.Position, e.Problem)
		}
		return nil, invalid(field, "%s", e.Problem)
	}
	return &rule{record, compiled}, err
}

// prepareRules compiles rules that are to join the existing ones but for those
// that are leaving, and changes nothing.
func (e *entity) prepareRules(existing, leaving map[string]*rule, rules []Rule) (map[string]*rule, error) {
	prepared := map[string]*rule{}
	sql, correlation := e.topic.sqlRules, e.topic.correlationRules
	for _, r := range leaving {
		if r.limited() {
			sql--
		} else {
			correlation--
		}
	}
	for i := range rules {
		record, err := rules[i].record(e.now)
		var r *rule
		if err == nil {
			r, err = compile(record)
		}
		key := strings.ToLower(record.Name)
		if err == nil && (existing[key] != nil && leaving[key] == nil || prepared[key] != nil) {
			err = ErrEntityAlreadyExists
		}
		if err != nil {
			return nil, fmt.Errorf("rule %.60q: %w", record.Name, err)
		}
		if prepared[key] = r; r.limited() {
			sql++
		} else {
			correlation++
		}
		if sql > maxSQLRules || correlation > maxCorrelationRules {
			return nil, fmt.Errorf("%w: a topic may have %d SQL filters and %d others: remove some", ErrQuotaExceeded, maxSQLRules, maxCorrelationRules)
		}
	}
	return prepared, nil
}

func (f *family) addRules(prepared map[string]*rule) {
	for _, key := range slices.Sorted(maps.Keys(prepared)) {
		f.keepRule(key, prepared[key])
		f.journal.PutRule(f.sub, key, prepared[key].record)
	}
}

// changeRules removes some rules and adds others, all or none.
func (f *family) changeRules(remove []string, add []Rule) error {
	leaving := map[string]*rule{}
	for _, name := range remove {
		key := strings.ToLower(name)
		if leaving[key] = f.rules[key]; leaving[key] == nil {
			return fmt.Errorf("%w: %.60q", ErrRuleNotFound, name)
		}
	}
	prepared, err := f.prepareRules(f.rules, leaving, add)
	if err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(leaving)) {
		f.forgetRule(key)
		f.journal.DeleteRule(f.sub, key)
	}
	if f.addRules(prepared); len(add) > 0 {
		f.use()
	}
	return nil
}

func (f *family) keepRule(key string, r *rule) {
	f.rules[key] = r
	f.topic.countRule(r, +1)
}

func (f *family) forgetRule(key string) {
	f.topic.countRule(f.rules[key], -1)
	delete(f.rules, key)
}

func (t *topic) countRule(r *rule, delta int) {
	if t.router = nil; r.limited() {
		t.sqlRules += delta
	} else {
		t.correlationRules += delta
	}
}

func (f *family) sortedRules() []*rule {
	rules := make([]*rule, 0, len(f.rules))
	for _, key := range slices.Sorted(maps.Keys(f.rules)) {
		rules = append(rules, f.rules[key])
	}
	return rules
}
