package model

import (
	"cmp"
	"slices"
)

// Filter is one of a few conditions, named by its SQL, that plain Go can judge.
type Filter string

// The filters. XIsOne stands for a correlation filter.
const (
	Always    Filter = "1=1"
	Never     Filter = "1=0"
	XIsOne    Filter = "x = '1'"
	XIsNotTwo Filter = "x <> '2'"
	InB       Filter = "sys.SessionId = 'b' OR y IS NOT NULL"
	FailsOnY  Filter = "y > 0" // y is a string
)

// Rule selects messages for a subscription.
type Rule struct {
	Name   string
	Filter Filter
	SetX   string // if not empty, an action gives property x this value
}

func (f Filter) judge(m message) (matches, fails bool) {
	x, y := m.Properties["x"], m.Properties["y"]
	switch f {
	case XIsOne:
		return x == "1", false
	case XIsNotTwo:
		return x != "" && x != "2", false
	case InB:
		return m.SessionID == "b" || y != "", false
	case FailsOnY:
		return false, y != ""
	}
	return f == Always, false
}

func (q *node) addRule(rule Rule) Failure {
	if slices.ContainsFunc(q.rules, func(r Rule) bool { return r.Name == rule.Name }) {
		return Exists
	}
	q.rules = append(q.rules, rule)
	return ""
}

func (q *node) removeRule(name string) Failure {
	i := slices.IndexFunc(q.rules, func(r Rule) bool { return r.Name == name })
	if i < 0 {
		return NoRule
	}
	q.rules = slices.Delete(q.rules, i, i+1)
	return ""
}

// publish moves a topic's active messages on to its subscriptions.
func (n *Namespace) publish(topic *node) {
	if !topic.isTopic {
		return
	}
	for _, m := range topic.takeLine() {
		for _, sub := range n.entity(topic)[1:] {
			// The rules without an action give one copy together, and the others one each.
			sub.copyIfSelected(m, slices.DeleteFunc(slices.Clone(sub.rules), func(r Rule) bool { return r.SetX != "" }))
			slices.SortFunc(sub.rules, func(a, b Rule) int { return cmp.Compare(a.Name, b.Name) })
			for _, r := range sub.rules {
				if r.SetX != "" {
					sub.copyIfSelected(m, []Rule{r})
				}
			}
		}
	}
}

func (q *node) copyIfSelected(m message, rules []Rule) {
	selected, failed := false, false
	for _, r := range rules {
		matches, fails := r.Filter.judge(m)
		selected, failed = selected || matches, failed || fails
		if matches && r.SetX != "" {
			m.setProperties(map[string]string{"x": r.SetX, "RuleName": r.Name})
		}
	}
	if !selected && (!failed || q.config.IgnoreFilterErrors) {
		return
	}
	q.last++
	m.Number, m.Origin = q.last, cmp.Or(m.Origin, m.body)
	m.limitLife(q.config.TTL)
	switch {
	case !selected:
		q.deadLetter(&m, "FilterException", "")
	case q.config.Sessions && m.SessionID == "":
		q.deadLetter(&m, noSessionID, "")
	}
	q.messages = append(q.messages, m)
}
