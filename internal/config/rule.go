package config

import (
	"cmp"
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/jsonfile"
)

var (
	// A rule's keys may stand in its Properties, or beside its name.
	ruleShape = newShape("a rule", "Name", "Properties", "FilterType", "SqlFilter", "SqlExpression", "Parameters", "CorrelationFilter", "Action|SqlAction|SqlRuleAction")
	sqlShape  = newShape("a SQL filter or action", "SqlExpression|Expression", "Parameters", "CompatibilityLevel", "RequiresPreprocessing")

	correlationShape = newShape(`a "CorrelationFilter"`, "CorrelationId", "MessageId", "To", "ReplyTo", "Label|Subject", "SessionId", "ReplyToSessionId", "ContentType",
		"Properties|ApplicationProperties|UserProperties", "RequiresPreprocessing")
)

// correlationFields is in the order of correlationShape's keys.
func correlationFields(c *broker.CorrelationFilter) []*string {
	return []*string{&c.CorrelationID, &c.MessageID, &c.To, &c.ReplyTo, &c.Subject, &c.SessionID, &c.ReplyToSessionID, &c.ContentType}
}

// looksLikeRule reports whether a key, or any below it, is probably part of a rule.
func looksLikeRule(n *node) bool {
	key := fold(n.key)
	if strings.Contains(key, "evaluation") || strings.Contains(key, "authorization") || strings.Contains(key, "beforepublishing") || strings.HasSuffix(key, "count") {
		return false // other properties of Azure's
	}
	return jsonfile.Distance(key, "rules", 2) < 2 || strings.HasSuffix(key, "rule") || strings.HasSuffix(key, "rules") ||
		strings.Contains(key, "filter") || strings.Contains(key, "sql") || strings.Contains(key, "correlation") ||
		slices.ContainsFunc(n.children, looksLikeRule)
}

func defaultRule(expression string) broker.Rule {
	return broker.Rule{Name: broker.DefaultRuleName, Filter: &broker.SQL{Expression: expression}}
}

func (r *reader) readRules(list value) (rules []broker.Rule) {
	index, lines := map[string]int{}, []int{}
	for _, v := range list.list() {
		v = v.about("%s, rule %.60q", v.at.entity, v.peekName())
		rule := r.readRule(v)
		switch i, seen := index[strings.ToLower(rule.Name)]; {
		case !seen || rule.Name == "":
			index[strings.ToLower(rule.Name)] = len(rules)
			rules, lines = append(rules, rule), append(lines, v.line)
		case sameRule(rules[i], rule):
			r.warn(v.at, "line %d declares it too: remove one", lines[i])
		default:
			r.fail(v.at, "line %d declares another rule of that name: rename one", lines[i])
		}
	}
	if len(rules) == 0 {
		return []broker.Rule{defaultRule(broker.TrueFilter)}
	}
	return rules
}

// ruleObject stops at any unknown key that may have been meant to narrow the rule or to act.
func (r *reader) ruleObject(v value, s *shape) members {
	return r.objectWith(v, s, func(stray value) {
		harmless := s != correlationShape && slices.Contains([]string{"description", "note", "notes", "createdat"}, fold(stray.key))
		if harmless || stray.blank() {
			r.ignore(stray, s)
		} else if advice := s.advise(stray.key); s == correlationShape && s.nearest(stray.key) == "" {
			r.fail(stray.at, `the rule would match more than is meant, since %.60q is no system property: move it into the filter's "Properties", or use one of %s`,
				stray.key, strings.Join(s.keys[:8], ", "))
		} else {
			r.fail(stray.at, "the rule would not do what is meant, since %s", advice)
		}
	})
}

func (r *reader) readRule(v value) broker.Rule {
	before := r.errors
	found := r.ruleObject(v, ruleShape)
	inner := r.ruleObject(found["Properties"], ruleShape)
	for _, name := range ruleShape.keys {
		if v := inner[name]; v.present() && name != "Properties" {
			r.put(found, name, v)
		} else if v.present() && !v.blank() {
			r.fail(v.at, `the rule would match more than is meant, since these "Properties" are in no filter: move them into "CorrelationFilter"`)
		}
	}
	rule := broker.Rule{
		Name: strings.TrimSpace(r.text(found["Name"])), Filter: r.readFilter(found),
		Correlation: r.readCorrelation(found["CorrelationFilter"]), Action: r.readSQL(found["Action"]),
	}
	if rule.Name == "" && v.kind == '{' {
		r.fail(v.at, `it has no name: add "Name", with the name in double quotes`)
	}
	if r.errors == before {
		r.chooseFilter(&rule, v, found)
	}
	if r.errors == before {
		r.validateRule(rule, v, found)
	}
	return rule
}

func (r *reader) validateRule(rule broker.Rule, v value, found members) {
	err := rule.Validate()
	if e, ok := errors.AsType[*broker.FieldError](err); ok {
		part, _, _ := strings.Cut(e.Field, ".")
		name := cmp.Or(map[string]string{"Filter": "SqlFilter", "Correlation": "CorrelationFilter"}[part], part)
		at := cmp.Or(found[name], found["SqlExpression"], v)
		for _, n := range at.children {
			if fold(n.key) == "sqlexpression" {
				at = at.child(n)
			}
		}
		r.fail(at.at, "%s: %s", name, e.Problem)
	} else if err != nil {
		r.fail(v.at, "%v", err)
	}
}

// readFilter reads a rule's SQL filter, whose expression may stand in the rule itself.
func (r *reader) readFilter(rule members) *broker.SQL {
	found := r.sqlObject(rule["SqlFilter"])
	for _, name := range []string{"SqlExpression", "Parameters"} {
		if v := rule[name]; v.present() && !v.blank() {
			r.put(found, name, v)
		}
	}
	return r.sqlOf(found)
}

func (r *reader) readSQL(v value) *broker.SQL { return r.sqlOf(r.sqlObject(v)) }

func (r *reader) sqlObject(v value) members {
	if v.present() && v.kind == '"' {
		return members{"SqlExpression": v}
	}
	return r.ruleObject(v, sqlShape)
}

// sqlOf returns nil without an expression.
func (r *reader) sqlOf(found members) *broker.SQL {
	sql := &broker.SQL{Expression: r.text(found["SqlExpression"]), Parameters: r.readValues(found["Parameters"])}
	if strings.TrimSpace(sql.Expression) == "" {
		return nil
	}
	if parameters := found["Parameters"]; parameters.present() {
		for _, n := range parameters.children {
			if n.kind == '"' && hujson.Literal(n.text).Kind() == '0' && hujson.Literal(n.text).IsValid() {
				r.warn(parameters.child(n).at, `%.60q is text, which never equals a number: remove the quotes, or write {"Type": "string", "Value": ...}`, n.key)
			}
		}
	}
	return sql
}

// readCorrelation returns nil for an empty filter, which Aspire writes into every rule.
func (r *reader) readCorrelation(v value) *broker.CorrelationFilter {
	found := r.ruleObject(v, correlationShape)
	c := &broker.CorrelationFilter{Properties: r.readValues(found["Properties"])}
	empty := len(c.Properties) == 0
	for i, field := range correlationFields(c) {
		*field = r.text(found[correlationShape.keys[i]])
		empty = empty && *field == ""
	}
	if empty {
		return nil
	}
	return c
}

// chooseFilter leaves the rule with the one filter that its FilterType names.
func (r *reader) chooseFilter(rule *broker.Rule, v value, found members) {
	const everything = `or write "FilterType": "Sql" and "SqlFilter": {"SqlExpression": "1=1"} to take every message`
	written, at := r.text(found["FilterType"]), cmp.Or(found["FilterType"], v).at
	sql, correlation := rule.Filter != nil, rule.Correlation != nil
	switch kind := strings.TrimSuffix(strings.TrimSuffix(fold(written), "filter"), "rule"); {
	case written == "" && sql && correlation:
		r.fail(at, `it has both a SQL and a correlation filter: keep one, or make two rules`)
	case written == "" && !sql && !correlation && strings.EqualFold(rule.Name, broker.DefaultRuleName):
		rule.Filter = &broker.SQL{Expression: broker.TrueFilter}
	case written == "" && !sql && !correlation:
		r.fail(at, `it has no filter: add "SqlFilter" or "CorrelationFilter", %s`, everything)
	case written == "":
	case kind == "sql" && sql && correlation:
		r.warn(found["CorrelationFilter"].at, `"CorrelationFilter" is ignored, since FilterType is %.30q: remove it, or make it a rule of its own`, written)
		rule.Correlation = nil
	case kind == "correlation" && sql && correlation:
		r.warn(cmp.Or(found["SqlFilter"], found["SqlExpression"]).at, `the SQL filter is ignored, since FilterType is %.30q: remove it, or make it a rule of its own`, written)
		rule.Filter = nil
	case kind == "sql" && correlation:
		r.fail(at, `FilterType is %.30q, but the rule has only a correlation filter: write "Correlation", or add "SqlFilter": {"SqlExpression": ...}`, written)
	case kind == "correlation" && sql:
		r.fail(at, `FilterType is %.30q, but the rule has only a SQL filter: write "Sql", or fill in "CorrelationFilter"`, written)
	case kind == "sql" && !sql:
		r.fail(at, `the SQL filter has no expression: add "SqlFilter": {"SqlExpression": ...}, where 1=1 takes every message`)
	case kind == "correlation" && !correlation:
		r.fail(at, `the correlation filter is empty: set a field or a property, %s`, everything)
	case kind == "sql" || kind == "correlation":
	case kind == "true" || kind == "false":
		constant := map[string]string{"true": broker.TrueFilter, "false": broker.FalseFilter}[kind]
		if correlation || sql && fold(rule.Filter.Expression) != constant {
			r.fail(at, `FilterType is %.30q, but the rule has another filter: write "Sql" or "Correlation", or remove that filter`, written)
		}
		rule.Filter = &broker.SQL{Expression: constant}
	default:
		r.fail(at, `FilterType %.30q is unknown: write "Sql" or "Correlation"`, written)
	}
}

// sameRule compares what rules do. So a value's width, which changes no match, does not count.
func sameRule(a, b broker.Rule) bool {
	x, errX := showRule(a)
	y, errY := showRule(b)
	return errX == nil && errY == nil && reflect.DeepEqual(x, y)
}

func sameRules(a, b []broker.Rule) bool {
	if len(a) != len(b) {
		return false
	}
	missing, changed, _ := compareRules(a, b)
	return len(missing)+len(changed) == 0
}

// compareRules returns the wanted rules that are missing or differ, and the names of those not wanted.
func compareRules(have, want []broker.Rule) (missing, changed []broker.Rule, extra []string) {
	left := map[string]broker.Rule{}
	for _, rule := range have {
		left[strings.ToLower(rule.Name)] = rule
	}
	for _, rule := range want {
		if old, ok := left[strings.ToLower(rule.Name)]; !ok {
			missing = append(missing, rule)
		} else if !sameRule(old, rule) {
			changed = append(changed, rule)
		}
		delete(left, strings.ToLower(rule.Name))
	}
	for _, rule := range left {
		extra = append(extra, rule.Name)
	}
	slices.Sort(extra)
	return missing, changed, extra
}
