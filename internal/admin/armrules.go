package admin

import (
	"cmp"
	"strings"

	"github.com/peeklock/peeklock/broker"
)

// ARM's form of a rule has no SQL parameters, and only text for a correlation property.

// armRule only reads if wanted is nil.
func (c *call) armRule(t target, collection string, wanted *node) (object, error) {
	old, err := c.Manager.Rule(c.r.Context(), t.path, t.rule)
	if wanted == nil && err == nil {
		return ruleResource(collection, old), nil
	} else if wanted == nil || err != nil && !isMissing(err) {
		return nil, err
	}
	exists := err == nil
	rule, err := readARMRule(wanted, old)
	switch {
	case err != nil:
	case exists:
		rule, err = c.updateRule(t, old, rule)
	default:
		rule, err = c.createRule(t, rule)
	}
	if err != nil {
		return nil, err
	}
	return ruleResource(collection, rule), nil
}

func ruleResource(collection string, rule broker.Rule) object {
	sql := func(s *broker.SQL) object {
		if s == nil {
			return object{}
		}
		return object{"sqlExpression": s.Expression, "compatibilityLevel": sqlCompatibilityLevel}
	}
	properties := object{"action": sql(rule.Action)}
	if c := rule.Correlation; c != nil {
		filter, values := describeCorrelation("", c, nil).object(), object{}
		for key, value := range c.Properties {
			_, values[key] = formatValue(value)
		}
		if len(values) > 0 {
			filter["properties"] = values
		}
		properties["filterType"], properties["correlationFilter"] = "CorrelationFilter", filter
	} else {
		properties["filterType"], properties["sqlFilter"] = "SqlFilter", sql(rule.Filter)
	}
	return armResource(collection, kindRule, rule.Name, properties)
}

// readARMRule keeps what ARM cannot show of the parts of old that are written back unchanged.
func readARMRule(n *node, old broker.Rule) (rule broker.Rule, err error) {
	if err := n.only("filterType", "sqlFilter", "correlationFilter", "action"); err != nil {
		return rule, err
	}
	if rule.Action, err = readARMSQL(n.child("action"), old.Action); err != nil {
		return rule, err
	}
	if rule.Filter, err = readARMSQL(n.child("sqlFilter"), old.Filter); err != nil {
		return rule, err
	}
	correlation, err := readCorrelation(n.child("correlationFilter"), func(values *node) (map[string]any, error) {
		return readARMValues(values, cmp.Or(old.Correlation, &broker.CorrelationFilter{}).Properties)
	})
	if err != nil {
		return rule, err
	}
	correlates := len(correlation.Properties) > 0 || !describeCorrelation("", correlation, nil).blank()
	switch filterType := strings.ToLower(n.child("filterType").word()); {
	case rule.Filter == nil && (filterType == "correlationfilter" || filterType == "" && correlates):
		rule.Correlation = correlation
	case rule.Filter == nil && n.child("sqlFilter").child("sqlExpression") != nil:
		return rule, badRequest("The sqlExpression is empty. Write 1=1 to take every message.")
	case !correlates && (filterType == "sqlfilter" || filterType == ""):
		rule.Filter = cmp.Or(rule.Filter, &broker.SQL{Expression: broker.TrueFilter})
	default:
		return rule, badRequest("A rule has either the filterType SqlFilter and a sqlFilter, or the filterType CorrelationFilter and a correlationFilter.")
	}
	return rule, nil
}

func readARMSQL(n *node, old *broker.SQL) (*broker.SQL, error) {
	sql, err := readSQL(n)
	switch {
	case err != nil || sql.Expression == "":
		return nil, err
	case old != nil && old.Expression == sql.Expression:
		return old, nil
	}
	return sql, nil
}

func readARMValues(n *node, old map[string]any) (map[string]any, error) {
	if n.blank() {
		return nil, nil
	}
	if n.word() != "" {
		return nil, n.invalid("Use an object of names and texts.")
	}
	values := map[string]any{}
	for _, value := range n.children {
		if _, repeated := values[value.name]; repeated || len(value.children) > 0 {
			return nil, badRequest("The property '%.60s' needs one plain text as its value.", value.name)
		}
		values[value.name] = value.text()
		if before, had := old[value.name]; had {
			if _, text := formatValue(before); text == value.text() {
				values[value.name] = before
			}
		}
	}
	return values, nil
}
