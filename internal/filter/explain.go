package filter

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// To explain a rule, it is compiled again with a recording node around each
// condition. So the steps come from the evaluation that gives the verdict, and
// the rules of a router carry nothing extra.

// Step is one condition that was evaluated. Those that AND or OR did not need have none.
type Step struct {
	Depth     int
	Condition string
	Outcome   string // true, false, unknown or error
	Because   string // the values that it read, or its error
}

// Explanation is what a rule makes of one message.
type Explanation struct {
	Matches bool
	Edit    *Edit // of its action
	Err     error // the filter or the action failed
	Steps   []Step
}

// Explain applies a rule to a message. Its error is that of [Compile].
func Explain(d Definition, m Message) (Explanation, error) {
	rule, err := Compile(d)
	if err != nil {
		return Explanation{}, err
	}
	t := &trace{}
	if c, ok := rule.filter.(*correlation); ok {
		rule.filter = t.correlation(c)
	} else {
		rule.filter, _ = parse("SQL", d.SQL, func(p *parser) node { // it has just compiled
			p.trace = t
			return p.filter()
		})
	}
	v := &view{Message: m}
	v.split()
	var e Explanation
	e.Matches, e.Edit, e.Err = rule.apply(v)
	e.Steps = t.steps
	return e, nil
}

type trace struct {
	mentions []mention // that no condition has claimed yet
	steps    []Step
	depth    int
}

// mention is a property in a filter's text.
type mention struct {
	text     string
	property reference
}

type recorder struct {
	node
	trace    *trace
	text     string
	mentions []mention
}

// since returns the text from a place up to the current token.
func (p *parser) since(at int) string { return strings.TrimSpace(string(p.text[at:p.token.at])) }

func (p *parser) mention(at int, n node) {
	if property, ok := n.(reference); ok && p.trace != nil {
		m := mention{p.since(at), property}
		if !slices.ContainsFunc(p.trace.mentions, func(old mention) bool { return old.text == m.text }) {
			p.trace.mentions = append(p.trace.mentions, m)
		}
	}
}

// traced puts a recorder around a condition that has just been parsed.
func (p *parser) traced(ph phrase) phrase {
	if _, done := ph.node.(*recorder); p.trace != nil && ph.isCondition && !done {
		ph.node, p.trace.mentions = &recorder{ph.node, p.trace, p.since(ph.at), p.trace.mentions}, nil
	}
	return ph
}

// correlation gives each term a step, so that all that differ are seen at once.
func (t *trace) correlation(c *correlation) node {
	var terms allOf
	for _, one := range c.terms {
		m := mention{string(one.name), &userProperty{&constant{text(string(one.name))}}}
		if one.field != applicationProperty {
			m = mention{fieldNames[one.field], textField("", one.field)}
		}
		terms = append(terms, &recorder{&correlation{terms: []term{one}}, t, m.text + " = " + one.value.literal(), []mention{m}})
	}
	return terms
}

var fieldNames = (&Correlation{
	CorrelationID: "correlationId", MessageID: "messageId", To: "to", ReplyTo: "replyTo", Subject: "subject",
	SessionID: "sessionId", ReplyToSessionID: "replyToSessionId", ContentType: "contentType",
}).texts()

// allOf is an AND of terms, which are never unknown and never fail.
type allOf []node

func (terms allOf) eval(m *view) (value, error) {
	all := true
	for _, n := range terms {
		v, _ := n.eval(m)
		all = all && v.is(true)
	}
	return boolean(all), nil
}

func (r *recorder) eval(m *view) (value, error) {
	t, place := r.trace, len(r.trace.steps)
	t.steps = append(t.steps, Step{Depth: t.depth, Condition: r.text})
	t.depth++
	v, err := r.node.eval(m)
	t.depth--
	step := &t.steps[place]
	var facts []string
	switch {
	case err != nil:
		if step.Outcome = "error"; len(t.steps) == place+1 {
			facts = append(facts, err.Error())
		}
	case v.isNull():
		step.Outcome = "unknown"
	default:
		step.Outcome = fmt.Sprint(v.is(true))
	}
	for _, named := range r.mentions {
		if found, err := named.property.exists(m); err == nil && !found {
			facts = append(facts, named.text+" is missing")
		} else if v, err := named.property.eval(m); err == nil && v.isNull() {
			facts = append(facts, named.text+" is null")
		} else if err == nil {
			facts = append(facts, fmt.Sprintf("%s is %s (%v)", named.text, v.literal(), v.kind))
		}
	}
	step.Because = strings.Join(facts, "; ")
	return v, err
}

// literal shows a value to a person, cut short if it is long.
func (v value) literal() string {
	const longest = 100
	s, isText := v.toText()
	switch {
	case v.isNull():
		return "NULL"
	case v.family() == kindString:
		short := fmt.Sprintf("%.*s", longest, s)
		if len(short) < len(s) {
			short += "…"
		}
		return "'" + strings.ReplaceAll(short, "'", "''") + "'"
	case isText:
		return fmt.Sprintf("%.*s", longest, s)
	case v.family() == kindDate:
		return time.UnixMicro((v.int64() - ticksAt1970) / 10).UTC().Format(time.RFC3339Nano)
	case v.kind == kindDuration:
		if d := time.Duration(v.int64()) * tick; int64(d/tick) == v.int64() {
			return d.String()
		}
		return "unlimited"
	}
	return fmt.Sprintf("0x%.*x", longest/2, v.bytes)
}
