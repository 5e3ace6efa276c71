package admin

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/peeklock/peeklock/broker"
)

const sqlCompatibilityLevel = 20

type correlationField struct {
	name  string
	value *string
}

func correlationFields(c *broker.CorrelationFilter) []correlationField {
	return []correlationField{
		{"CorrelationId", &c.CorrelationID}, {"MessageId", &c.MessageID}, {"To", &c.To}, {"ReplyTo", &c.ReplyTo},
		{"Label", &c.Subject}, {"SessionId", &c.SessionID}, {"ReplyToSessionId", &c.ReplyToSessionID}, {"ContentType", &c.ContentType},
	}
}

func describeRule(rule broker.Rule, created time.Time) *node {
	action := branch("Action").typed("EmptyRuleAction") // the Go and JavaScript clients need one
	if rule.Action != nil {
		action = describeSQL("Action", rule.Action).typed("SqlRuleAction")
	}
	return branch("RuleDescription", describeFilter(rule), action, leaf("CreatedAt", created), leaf("Name", rule.Name))
}

func describeFilter(rule broker.Rule) *node {
	if c := rule.Correlation; c != nil {
		return describeCorrelation("Filter", c, describeValues("Properties", c.Properties)).typed("CorrelationFilter")
	}
	switch filter := describeSQL("Filter", rule.Filter); {
	case len(rule.Filter.Parameters) == 0 && rule.Filter.Expression == broker.TrueFilter:
		return filter.typed("TrueFilter")
	case len(rule.Filter.Parameters) == 0 && rule.Filter.Expression == broker.FalseFilter:
		return filter.typed("FalseFilter")
	default:
		return filter.typed("SqlFilter")
	}
}

func describeSQL(name string, sql *broker.SQL) *node {
	return branch(name, leaf("SqlExpression", sql.Expression), leaf("CompatibilityLevel", sqlCompatibilityLevel), describeValues("Parameters", sql.Parameters))
}

func describeCorrelation(name string, c *broker.CorrelationFilter, values *node) *node {
	var fields []*node
	for _, field := range correlationFields(c) {
		fields = append(fields, optional(field.name, *field.value))
	}
	return branch(name, append(fields, values)...)
}

// readRule reads the Atom form. A rule without a filter matches every message.
func readRule(n *node) (rule broker.Rule, err error) {
	if err := n.only("Filter", "Action", "CreatedAt", "Name"); err != nil {
		return rule, err
	}
	rule.Name = n.child("Name").word()
	switch filter := cmp.Or(n.child("Filter"), &node{}); {
	case filter.typ == "TrueFilter" && !slices.Contains([]string{"", broker.TrueFilter}, strings.ReplaceAll(filter.child("SqlExpression").word(), " ", "")):
		err = badRequest("A TrueFilter takes every message, so its SqlExpression would be ignored. Set its i:type to SqlFilter.")
	case filter.typ == "TrueFilter", filter.typ == "" && filter.blank():
		rule.Filter = &broker.SQL{Expression: broker.TrueFilter}
	case filter.typ == "FalseFilter":
		rule.Filter = &broker.SQL{Expression: broker.FalseFilter}
	case filter.typ == "SqlFilter":
		rule.Filter, err = readSQL(filter)
	case filter.typ == "CorrelationFilter":
		rule.Correlation, err = readCorrelation(filter, readValues)
	default:
		err = unsupported("A Filter of type '"+filter.typ+"'", "Set its i:type to SqlFilter, CorrelationFilter, TrueFilter or FalseFilter.")
	}
	switch action := cmp.Or(n.child("Action"), &node{}); {
	case err != nil, action.blank() && (action.typ == "EmptyRuleAction" || action.typ == ""):
	case action.typ == "SqlRuleAction":
		rule.Action, err = readSQL(action)
	default:
		err = unsupported("This Action of type '"+action.typ+"'", "Use a SqlRuleAction, or an EmptyRuleAction with nothing in it.")
	}
	return rule, err
}

func readSQL(n *node) (*broker.SQL, error) {
	parameters, err := readValues(n.child("Parameters"))
	return &broker.SQL{Expression: n.child("SqlExpression").text(), Parameters: parameters},
		cmp.Or(err, n.plain("SqlExpression"), n.only("SqlExpression", "CompatibilityLevel", "RequiresPreprocessing", "Parameters"))
}

func readCorrelation(n *node, values func(*node) (map[string]any, error)) (c *broker.CorrelationFilter, err error) {
	c = &broker.CorrelationFilter{}
	var names []string
	for _, field := range correlationFields(c) {
		*field.value, names = n.child(field.name).text(), append(names, field.name)
	}
	c.Properties, err = values(n.child("Properties"))
	return c, cmp.Or(err, n.plain(names...), n.only(append(names, "Properties", "RequiresPreprocessing")...))
}
