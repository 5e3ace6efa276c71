package config

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/manage"
)

// emulatorNamespace is the only name that the official emulator has.
const emulatorNamespace = "sbemulatorns"

// Write writes a model as plain JSON, with every setting spelled out and all
// lists in name order. Keys are written without their secrets, so a file that
// has some is refused until they are filled in.
func Write(w io.Writer, m Model) error {
	queues, queueErr := showEntities(manage.Queue, m.Queues)
	topics, topicErr := showEntities(manage.Topic, m.Topics)
	if err := errors.Join(queueErr, topicErr); err != nil {
		return err
	}
	user := ordered{
		{"Namespaces", []ordered{{{"Name", cmp.Or(m.Namespace, emulatorNamespace)}, {"Queues", queues}, {"Topics", topics}}}},
		{"Logging", ordered{{"Type", "Console"}}},
	}
	if len(m.EventHubs) > 0 {
		user = slices.Insert(user, 1, pair{"NamespaceConfig", showEventHubs(m.EventHubs)})
	}
	document := ordered{{"UserConfig", user}}
	ours := showAccess(m)
	if len(m.GridTopics) > 0 {
		ours = append(ours, pair{"EventGrid", showEventGrid(m.GridTopics)})
	}
	if len(m.TaskHubs) > 0 {
		ours = append(ours, pair{"TaskHubs", showTaskHubs(m.TaskHubs)})
	}
	if len(ours) > 0 {
		document = append(document, pair{"Peeklock", ours})
	}
	encoder := newEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(document)
}

func newEncoder(w io.Writer) *json.Encoder {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false) // filters are full of < and >
	return encoder
}

// ordered is a JSON object that keeps its order.
type ordered []pair

type pair struct {
	key   string
	value any
}

func (o ordered) MarshalJSON() ([]byte, error) {
	out := bytes.NewBufferString("{")
	encoder := newEncoder(out)
	for i, p := range o {
		if i > 0 {
			out.WriteByte(',')
		}
		_ = encoder.Encode(p.key) // a string cannot fail
		out.WriteByte(':')
		if err := encoder.Encode(p.value); err != nil {
			return nil, err
		}
	}
	return append(out.Bytes(), '}'), nil
}

func byName[T any](items []T, name func(T) string) []T {
	return slices.SortedStableFunc(slices.Values(items), func(a, b T) int { return strings.Compare(strings.ToLower(name(a)), strings.ToLower(name(b))) })
}

func showEntities(kind manage.Kind, entities []*Entity) ([]ordered, error) {
	shown := []ordered{}
	for _, e := range byName(entities, func(e *Entity) string { return e.Name }) {
		var properties ordered
		for _, s := range settings {
			if s.on(kind) {
				properties = append(properties, pair{s.name, s.show(e.Spec.Only(kind))})
			}
		}
		entity := ordered{{"Name", e.Name}, {"Properties", properties}}
		var below []ordered
		var err error
		switch kind {
		case manage.Topic:
			below, err = showEntities(manage.Subscription, e.Subscriptions)
			entity = append(entity, pair{"Subscriptions", below})
		case manage.Subscription:
			below, err = showRules(e.Rules)
			entity = append(entity, pair{"Rules", below})
		}
		if err != nil {
			return nil, fmt.Errorf("%s %q: %w", kind, e.Name, err)
		}
		shown = append(shown, entity)
	}
	return shown, nil
}

func showRules(rules []broker.Rule) (shown []ordered, err error) {
	if len(rules) == 0 { // it gets nothing, whereas an empty list in a file means everything
		rules = []broker.Rule{defaultRule(broker.FalseFilter)}
	}
	for _, rule := range byName(rules, func(r broker.Rule) string { return r.Name }) {
		one, err := showRule(rule)
		if err != nil {
			return nil, fmt.Errorf("rule %q: %w", rule.Name, err)
		}
		shown = append(shown, one)
	}
	return shown, nil
}

func showRule(rule broker.Rule) (ordered, error) {
	var errs []error
	withValues := func(o ordered, key string, values map[string]any) ordered {
		shown, err := showValues(values)
		if errs = append(errs, err); len(shown) > 0 {
			o = append(o, pair{key, shown})
		}
		return o
	}
	sql := func(s *broker.SQL) ordered {
		return withValues(ordered{{"SqlExpression", s.Expression}}, "Parameters", s.Parameters)
	}
	var properties ordered
	if c := rule.Correlation; c != nil {
		var fields ordered
		for i, field := range correlationFields(c) {
			if *field != "" {
				fields = append(fields, pair{correlationShape.keys[i], *field})
			}
		}
		properties = ordered{{"FilterType", "Correlation"}, {"CorrelationFilter", withValues(fields, "Properties", c.Properties)}}
	} else if rule.Filter != nil {
		properties = ordered{{"FilterType", "Sql"}, {"SqlFilter", sql(rule.Filter)}}
	}
	if rule.Action != nil {
		properties = append(properties, pair{"Action", sql(rule.Action)})
	}
	return ordered{{"Name", rule.Name}, {"Properties", properties}}, errors.Join(errs...)
}

func showKey(name string, rights auth.Rights) ordered {
	return ordered{{"Name", name}, {"Rights", strings.Split(rights.String(), ",")}}
}

func showEntityKeys(keys []manage.Key) []ordered {
	shown := []ordered{}
	for _, key := range keys {
		shown = append(shown, showKey(key.Name, key.Rights))
	}
	return shown
}

func showAccess(m Model) (access ordered) {
	var keys []ordered
	sorted := byName(m.Keys, func(k auth.Key) string { return k.Name })
	for _, key := range slices.CompactFunc(sorted, func(a, b auth.Key) bool { return a.Name == b.Name }) { // a primary and its secondary
		keys = append(keys, showKey(key.Name, key.Rights))
	}
	if len(keys) > 0 {
		access = append(access, pair{"Keys", keys})
	}
	if m.Issuer.URL != "" {
		issuer := ordered{{"Issuer", m.Issuer.URL}}
		if len(m.Issuer.Audiences) > 0 {
			issuer = append(issuer, pair{"Audiences", m.Issuer.Audiences})
		}
		access = append(access, pair{"OIDC", issuer})
	}
	return access
}
