package cli

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/peeklock/peeklock/internal/manage"
	"github.com/peeklock/peeklock/internal/wire"
)

const (
	defaultRule = "$Default"
	matchAll    = "1=1"
)

type ruleFlags struct {
	filter, action string
	match          messageFlags
}

func (f *ruleFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&f.filter, "filter", "", "take the messages for which this `SQL` is true")
	flags.StringVar(&f.action, "action", "", "change them with this `SQL`; '' for no action")
	f.match.add(flags, "match-", "require")
}

// apply changes the parts of a rule that were given, and reports whether any was.
func (f *ruleFlags) apply(a *app, rule *wire.Rule) (given bool, err error) {
	wanted, err := f.match.message()
	if err != nil {
		return false, err
	}
	names := []string{"filter"}
	for _, field := range addressingOf(&wanted.Addressing) {
		names = append(names, "match-"+field.flag)
	}
	if err := a.refuseEmpty(names...); err != nil {
		return false, err
	}
	switch correlates := !isZero(wanted); {
	case correlates && f.filter != "":
		return false, errors.New("a rule has one filter: give either --filter or --match-... flags")
	case correlates:
		rule.Filter, rule.Correlation = nil, &wire.Correlation{Addressing: wanted.Addressing, Properties: wanted.Properties}
	case f.filter != "":
		rule.Filter, rule.Correlation = &wire.SQL{Expression: f.filter}, nil
	case !a.given("action"):
		return false, nil
	case rule.Filter == nil && rule.Correlation == nil:
		rule.Filter = &wire.SQL{Expression: matchAll}
	}
	if f.action != "" {
		rule.Action = &wire.SQL{Expression: f.action}
	} else if a.given("action") {
		rule.Action = nil
	}
	return true, nil
}

var errNoRule = errors.New("nothing of a rule was given: add --filter SQL, --match-... flags or --action SQL")

func (a *app) rules() *cobra.Command {
	var flags ruleFlags
	create := a.command("create SUBSCRIPTION NAME", "Add a rule",
		`peeklock rule create events/audit large --filter "amount > 1000"`+"\npeeklock rule create events/audit paid --match-subject paid",
		func(args []string) error { return a.createRule(args[0], args[1], &flags) })
	update := a.command("update SUBSCRIPTION RULE", "Replace a rule's filter, its action or both", "",
		a.withRule(func(path string, rule wire.Rule) error {
			if given, err := flags.apply(a, &rule); err != nil {
				return err
			} else if !given {
				return errNoRule
			}
			if err := a.api.Call(a.ctx, http.MethodPut, "/rules", params("path", path), rule, nil); err != nil {
				return err
			}
			return a.say(rule, "Updated the rule %s of %s.", rule.Name, path)
		}))
	flags.add(create.Flags())
	flags.add(update.Flags())

	list := a.command("list SUBSCRIPTION", "List a subscription's rules", "", func(args []string) error {
		_, rules, err := a.rulesOf(args[0])
		if err != nil {
			return err
		}
		return table(a, rules, "No rules, so it takes no messages.", "NAME,FILTER,ACTION", func(r wire.Rule) []any {
			return []any{r.Name, cut(filterText(r)), cut(sqlText(r.Action))}
		})
	})
	show := a.command("show SUBSCRIPTION RULE", "Show a rule in full", "", a.withRule(func(_ string, rule wire.Rule) error {
		return a.show(rule, func(s *sheet) {
			s.field("rule", rule.Name)
			s.field("filter", filterText(rule))
			s.field("action", sqlText(rule.Action))
		})
	}))
	remove := a.command("delete SUBSCRIPTION RULE", "Delete a rule", "peeklock rule delete events/audit '$Default'",
		a.withRule(func(path string, rule wire.Rule) error {
			if err := a.confirm("delete the rule %s of %s", rule.Name, path); err != nil {
				return err
			}
			if err := a.api.Call(a.ctx, http.MethodDelete, "/rules", params("path", path, "name", rule.Name), nil, nil); err != nil {
				return err
			}
			return a.say(rule, "Deleted the rule %s of %s.", rule.Name, path)
		}))
	return group("rule", "Manage and try the rules of subscriptions", create, list, show, update, a.destructive(remove), a.tryRule())
}

func (a *app) createRule(subscription, name string, flags *ruleFlags) error {
	rule := wire.Rule{Name: name}
	if given, err := flags.apply(a, &rule); err != nil {
		return err
	} else if !given {
		return errNoRule
	}
	path, others, err := a.rulesOf(subscription)
	if err != nil {
		return err
	}
	if err := a.api.Call(a.ctx, http.MethodPost, "/rules", params("path", path), rule, nil); err != nil {
		return err
	}
	if slices.ContainsFunc(others, func(r wire.Rule) bool { return r.Name == defaultRule && filterText(r) == matchAll }) {
		defer a.remark("The rule %s still takes every message. To stop that: peeklock rule delete %s '%[1]s'", defaultRule, path)
	}
	return a.say(rule, "Created the rule %s of %s.", name, path)
}

func (a *app) rulesOf(subscription string) (path string, rules []wire.Rule, err error) {
	e, err := a.find(subscription, manage.Subscription)
	for more := true; more && err == nil; {
		var page wire.RuleList
		page, err = get[wire.RuleList](a, "/rules", params("path", e.Path, "skip", len(rules)))
		rules, more = append(rules, page.Rules...), page.More
	}
	return e.Path, rules, err
}

func (a *app) withRule(run func(path string, rule wire.Rule) error) func(args []string) error {
	return func(args []string) error {
		path, rules, err := a.rulesOf(args[0])
		if err != nil {
			return err
		}
		i := slices.IndexFunc(rules, func(r wire.Rule) bool { return strings.EqualFold(r.Name, args[1]) })
		if i < 0 {
			return fmt.Errorf("%s has no rule %.60q: see peeklock rule list %[1]s, and write '$Default' in single quotes", path, args[1])
		}
		return run(path, rules[i])
	}
}

func filterText(rule wire.Rule) string {
	if rule.Correlation == nil {
		return sqlText(rule.Filter)
	}
	var terms []string
	for _, field := range addressingOf(&rule.Correlation.Addressing) {
		if *field.value != "" {
			terms = append(terms, fmt.Sprintf("%s=%q", field.flag, *field.value))
		}
	}
	return "match " + strings.Join(append(terms, pairs(rule.Correlation.Properties)...), ", ")
}

func sqlText(sql *wire.SQL) string {
	if sql == nil {
		return ""
	} else if len(sql.Parameters) == 0 {
		return sql.Expression
	}
	return sql.Expression + " with " + strings.Join(pairs(sql.Parameters), ", ")
}

func pairs(properties wire.Properties) (texts []string) {
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		texts = append(texts, name+"="+string(properties[name]))
	}
	return texts
}

func (a *app) tryRule() *cobra.Command {
	var (
		flags  ruleFlags
		sample messageFlags
	)
	cmd := a.command("try [SUBSCRIPTION]", "See why a subscription's rules, or a new one, take a message or not",
		"peeklock rule try events/audit --subject paid --property amount:=1200\n"+`peeklock rule try --filter "region = 'eu'" --property region=us`,
		func(args []string) error {
			trial := wire.Trial{Rule: &wire.Rule{Name: "rule"}}
			given, err := flags.apply(a, trial.Rule)
			if err != nil {
				return err
			} else if given == (len(args) > 0) {
				return errors.New("name a subscription, or give a rule with --filter or --match-... flags, but not both")
			}
			if trial.Message, err = sample.message(); err != nil {
				return err
			}
			if !given {
				e, err := a.find(args[0], manage.Subscription)
				if err != nil {
					return err
				}
				trial.Path, trial.Rule = e.Path, nil
			}
			result, err := call[wire.TrialResult](a, http.MethodPost, "/rules/try", nil, trial)
			if err != nil {
				return err
			}
			return a.show(result, func(s *sheet) { s.verdicts(result.Verdicts) })
		})
	flags.add(cmd.Flags())
	sample.add(cmd.Flags(), "", "try")
	return cmd
}

func (s *sheet) verdicts(verdicts []wire.Verdict) {
	if len(verdicts) == 0 {
		s.row("No rules, so it takes no messages.")
	}
	for _, v := range verdicts {
		switch {
		case v.Error != "":
			s.row(v.Rule + " fails: " + v.Error)
		case v.Matches:
			s.row(v.Rule + " matches")
		default:
			s.row(v.Rule + " does not match")
		}
		for _, step := range v.Steps {
			s.row("  "+step.Outcome, strings.Repeat("  ", step.Depth)+cut(step.Condition), step.Because)
		}
		if len(v.Result) > 0 {
			s.row("  after its action: " + strings.Join(pairs(v.Result), ", "))
		}
	}
}
