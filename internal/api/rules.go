package api

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/filter"
	"github.com/peeklock/peeklock/internal/payload"
	"github.com/peeklock/peeklock/internal/wire"
)

const (
	maxRules     = 2000 // in a list or a trial
	maxTrialSize = 16 << 20
)

func (c *call) rules() (wire.RuleList, error) {
	skip, limit := c.page(maxRules)
	path := c.required("path")
	if c.fault != nil {
		return wire.RuleList{}, c.fault
	}
	rules, err := c.Manager.Rules(c.ctx, path, skip, limit+1)
	list := wire.RuleList{Rules: []wire.Rule{}, More: len(rules) > limit}
	for _, rule := range rules[:min(len(rules), limit)] {
		list.Rules = append(list.Rules, wire.RuleOf(rule))
	}
	return list, err
}

func (c *call) addRule(in wire.Rule) (wire.Rule, error) { return c.putRule(in) }

func (c *call) replaceRule(in wire.Rule) (wire.Rule, error) { return c.putRule(in, in.Name) }

func (c *call) putRule(in wire.Rule, remove ...string) (wire.Rule, error) {
	rule, err := in.Parse()
	if err != nil {
		return in, err
	}
	return in, c.changeRules(remove, rule)
}

func (c *call) removeRule() (none, error) { return none{}, c.changeRules([]string{c.required("name")}) }

func (c *call) changeRules(remove []string, add ...broker.Rule) error {
	path := c.required("path")
	if c.fault != nil {
		return c.fault
	}
	return c.Manager.ChangeRules(c.ctx, path, remove, add)
}

func (c *call) tryRules(in wire.Trial) (out wire.TrialResult, err error) {
	rules, err := c.rulesToTry(in)
	sample, sampleErr := in.Message.Parse()
	if err = cmp.Or(err, sampleErr); err != nil {
		return out, err
	}
	envelopes, err := broker.Envelopes([]broker.Message{sample})
	if err == nil { // which bounds what each rule can read and give back
		err = broker.CheckEnvelopes(broker.QueueConfig{MaxMessageSizeInKilobytes: wire.MaxBody >> 10}, envelopes)
	}
	if err != nil {
		return out, err
	}
	e := envelopes[0]
	m := filter.Message{Data: e.Data, Size: e.Size, SequenceNumber: 1, EnqueuedTime: c.now(), TimeToLive: e.TimeToLive}
	out.Verdicts = make([]wire.Verdict, len(rules))
	for i, size := 0, 0; i < len(rules) && err == nil; i++ {
		out.Verdicts[i], err = verdictOf(rules[i], m)
		text, _ := json.Marshal(out.Verdicts[i]) // it holds only text
		if size += len(text); size > maxTrialSize {
			err = wire.Invalid("the verdicts are over %d bytes: try one rule at a time", maxTrialSize)
		}
	}
	return out, err
}

func (c *call) rulesToTry(in wire.Trial) ([]broker.Rule, error) {
	if (in.Rule == nil) == (in.Path == "") {
		return nil, wire.Invalid("say what to try: give either a rule or the path of a subscription")
	} else if in.Rule != nil {
		rule, err := in.Rule.Parse()
		return []broker.Rule{rule}, err
	}
	rules, err := c.Manager.Rules(c.ctx, in.Path, 0, maxRules+1)
	if len(rules) > maxRules {
		return nil, wire.Invalid("the subscription has over %d rules: try one at a time", maxRules)
	}
	return rules, err
}

func verdictOf(r broker.Rule, m filter.Message) (wire.Verdict, error) {
	e, err := filter.Explain(filter.Definition{
		Name: r.Name, SQL: (*filter.SQL)(r.Filter), Correlation: (*filter.Correlation)(r.Correlation), Action: (*filter.SQL)(r.Action),
	}, m)
	if err != nil {
		why, isFilter := strings.CutPrefix(err.Error(), "SQL") // as package filter names that field
		if isFilter {
			why = "Filter" + why
		}
		return wire.Verdict{}, wire.Invalid("%s", why)
	}
	v := wire.Verdict{Rule: r.Name, Matches: e.Matches, Steps: []wire.Step{}}
	for _, step := range e.Steps {
		v.Steps = append(v.Steps, wire.Step(step))
	}
	if e.Err != nil {
		v.Error = e.Err.Error()
	}
	if e.Edit == nil {
		return v, nil
	}
	changes, err := payload.Edit(e.Edit.Set, e.Edit.Remove, e.Edit.Fields)
	sections, splitErr := payload.Content{Data: m.Data, Changes: changes}.Sections()
	v.Result = wire.PropertiesOf(sections.ApplicationProperties)
	return v, cmp.Or(err, splitErr)
}
