package servicebus

import (
	"cmp"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/amqp/codec"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/payload"
)

// A rule is added as a map, and listed as a described list. Neither form has a
// place for SQL parameters.

// The filters' codes really do have one zero fewer.
const (
	ruleCode              uint64 = 0x13700000004
	noActionCode          uint64 = 0x13700000005
	sqlActionCode         uint64 = 0x13700000006
	sqlFilterCode         uint64 = 0x1370000006
	trueFilterCode        uint64 = 0x1370000007
	falseFilterCode       uint64 = 0x1370000008
	correlationFilterCode uint64 = 0x1370000009

	sqlCompatibilityLevel int32 = 20

	// maxListedRules bounds a reply. The SDKs that page ask for 100, and JavaScript for all.
	maxListedRules = 2000
)

type correlationField struct {
	name  string
	value *string
}

// correlationFields is in the order of the described list.
func correlationFields(c *broker.CorrelationFilter) []correlationField {
	return []correlationField{
		{"correlation-id", &c.CorrelationID}, {"message-id", &c.MessageID}, {"to", &c.To}, {"reply-to", &c.ReplyTo},
		{"label", &c.Subject}, {"session-id", &c.SessionID}, {"reply-to-session-id", &c.ReplyToSessionID}, {"content-type", &c.ContentType},
	}
}

func (o *operation) addRule() (codec.Map, error) {
	rule := broker.Rule{Name: required(o.args, "rule-name", aString)}
	description := &arguments{values: required(o.args, "rule-description", aMap)}
	rule.Filter, rule.Action = sqlOf(description, "sql-filter"), sqlOf(description, "sql-rule-action")
	rule.Correlation = correlationOf(description)
	o.args.err = cmp.Or(o.args.err, description.err)
	_, err := o.call(&command.ChangeRules{Add: []broker.Rule{rule}})
	return nil, o.loggedRules([]string{}, []string{rule.Name}, err)
}

func sqlOf(description *arguments, name string) *broker.SQL {
	values, given := optional(description, name, aMap)
	if !given {
		return nil
	}
	args := &arguments{values: values}
	sql := &broker.SQL{Expression: required(args, "expression", aString)}
	description.err = cmp.Or(description.err, args.err)
	return sql
}

func correlationOf(description *arguments) *broker.CorrelationFilter {
	values, given := optional(description, "correlation-filter", aMap)
	if !given {
		return nil
	}
	args, filter := &arguments{values: values}, &broker.CorrelationFilter{}
	for _, field := range correlationFields(filter) {
		*field.value, _ = optional(args, field.name, aString)
	}
	properties, _ := optional(args, "properties", aMap)
	var err error
	filter.Properties, err = propertiesOf(properties)
	description.err = cmp.Or(description.err, args.err, err)
	return filter
}

func (o *operation) removeRule() (codec.Map, error) {
	name := required(o.args, "rule-name", aString)
	_, err := o.call(&command.ChangeRules{Remove: []string{name}})
	return nil, o.loggedRules([]string{name}, []string{}, err)
}

func (o *operation) listRules() (codec.Map, error) {
	skip, top := required(o.args, "skip", aCount), required(o.args, "top", aCount)
	if skip < 0 || top < 0 {
		return nil, errArgument("The request's 'skip' and 'top' are %d and %d. Neither may be negative.", skip, top)
	}
	reply, err := o.fetch(&command.ListRules{Skip: skip, Limit: min(top, maxListedRules+1)}, top)
	if err != nil {
		return nil, err
	}
	if len(reply.Rules) > maxListedRules {
		return nil, errArgument("There are more than %d rules to list. Ask for a page of them with 'top' and 'skip'.", maxListedRules)
	}
	list := make(codec.List, len(reply.Rules))
	for i, rule := range reply.Rules {
		filter, err := describeFilter(rule)
		if err != nil {
			return nil, err
		}
		action := described(noActionCode)
		if rule.Action != nil {
			action = described(sqlActionCode, rule.Action.Expression, sqlCompatibilityLevel)
		}
		list[i] = codec.Map{{Key: "rule-description", Value: described(ruleCode, filter, action, rule.Name, o.conn.lead().toWire(rule.CreatedAt))}}
	}
	return codec.Map{{Key: "rules", Value: list}}, nil
}

func describeFilter(rule broker.Rule) (codec.Described, error) {
	switch {
	case rule.Correlation != nil:
		return describeCorrelation(rule.Correlation)
	case rule.Filter.Expression == broker.TrueFilter:
		return described(trueFilterCode), nil
	case rule.Filter.Expression == broker.FalseFilter:
		return described(falseFilterCode), nil
	}
	return described(sqlFilterCode, rule.Filter.Expression, sqlCompatibilityLevel), nil
}

func describeCorrelation(filter *broker.CorrelationFilter) (codec.Described, error) {
	var fields []any
	for _, field := range correlationFields(filter) {
		var value any
		if *field.value != "" {
			value = *field.value
		}
		fields = append(fields, value)
	}
	// By way of a message's encoding, which knows the AMQP type of each Go value.
	section, err := payload.AppendProperties(nil, filter.Properties)
	if err != nil {
		return codec.Described{}, err
	}
	properties, err := codec.DecodeMap(section)
	return described(correlationFilterCode, append(fields, append(codec.Map{}, properties...))...), err
}

func described(code uint64, fields ...any) codec.Described {
	return codec.Described{Descriptor: code, Value: append(codec.List{}, fields...)}
}
