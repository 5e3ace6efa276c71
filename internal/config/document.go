package config

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/manage"
)

var (
	rootShape       = newShape("the top level", "UserConfig", "Peeklock")
	userConfigShape = newShape(`"UserConfig"`, "Namespaces", "NamespaceConfig", "Logging", "LoggingConfig")
	peeklockShape   = newShape(`"Peeklock"`, "Keys", "OIDC", "EventGrid", "TaskHubs|TaskHub")
	loggingShape    = newShape(`"Logging"`, "Type")
	namespaceShape  = newShape("a namespace", "Name", "Queues", "Topics")

	topologyShape = newShape("", "Namespaces", "Queues", "Topics", "NamespaceConfig", "Entities|EventHubs", "EventGrid", "TaskHubs", "Bindings")

	entityShapes = map[manage.Kind]*shape{
		manage.Queue:        newShape("a queue", "Name", "Properties"),
		manage.Topic:        newShape("a topic", "Name", "Properties", "Subscriptions"),
		manage.Subscription: newShape("a subscription", "Name", "Properties", "Rules"),
	}
	propertiesShapes = map[manage.Kind]*shape{}

	// homesOfKeys is where a misplaced key may belong.
	homesOfKeys []*shape
)

// The settings read through shapes, so an initializer here would be a cycle.
func init() {
	homesOfKeys = []*shape{
		rootShape, userConfigShape, namespaceShape, peeklockShape, issuerShape, ruleShape, correlationShape,
		hubNamespaceShape, eventHubShape, gridTopicShape, taskHubShape, bindingShape,
	}
	for _, kind := range []manage.Kind{manage.Queue, manage.Topic, manage.Subscription} {
		propertiesShapes[kind] = propertiesShape(kind)
		homesOfKeys = append(homesOfKeys, entityShapes[kind], propertiesShapes[kind])
	}
}

func (r *reader) readDocument(file string, data []byte) {
	root := r.parse(file, data)
	if root == nil {
		r.incomplete = true
		return
	}
	top := value{at: place{file: file}}.child(root)
	if root.kind != '{' {
		r.fail(top.at, `it is no Config.json: start it with {"UserConfig": {"Namespaces": [`)
		return
	}
	var strays []value
	sections := r.objectWith(top, rootShape, func(v value) { strays = append(strays, v) })
	for _, stray := range strays {
		r.ignoreSection(stray, rootShape)
	}
	if len(sections) == 0 && len(strays) > 0 {
		r.fail(top.at, `it has neither "UserConfig" nor "Peeklock": check that it is the right file, and start it with {"UserConfig": {"Namespaces": [`)
	}
	user := r.objectWith(sections["UserConfig"], userConfigShape, func(v value) { r.ignoreSection(v, userConfigShape) })
	r.object(user["Logging"], loggingShape)
	r.object(user["LoggingConfig"], loggingShape)
	for _, v := range user["Namespaces"].list() {
		r.readNamespace(v)
	}
	for _, v := range user["NamespaceConfig"].list() {
		r.readHubNamespace(v)
	}
	ours := r.objectWith(sections["Peeklock"], peeklockShape, func(v value) { r.ignoreSection(v, peeklockShape) })
	r.readAccess(ours)
	r.readEventGrid(ours["EventGrid"])
	for _, v := range ours["TaskHubs"].list() {
		r.readTaskHub(v)
	}
}

// ignoreSection does not let a whole topology go missing with only a warning.
func (r *reader) ignoreSection(v value, s *shape) {
	if !v.blank() && (topologyShape.has(v.key) || topologyShape.has(s.nearest(v.key)) && s == peeklockShape) {
		r.fail(v.at, "%s", s.advise(v.key))
	} else {
		r.ignore(v, s)
	}
}

func (r *reader) readNamespace(v value) {
	if name := v.peekName(); name != "" {
		v = v.about("namespace %.60q", name)
	}
	found := r.objectWith(v, namespaceShape, func(stray value) { r.ignoreSection(stray, namespaceShape) })
	name := strings.TrimSpace(r.text(found["Name"]))
	if r.Namespace = cmp.Or(r.Namespace, name); name != "" && !strings.EqualFold(name, r.Namespace) {
		r.warn(v.at, "a server has one namespace, so its entities join those of %.60q: run another server to keep them apart", r.Namespace)
	}
	for _, queue := range found["Queues"].list() {
		r.readEntity(queue, manage.Queue, name, nil)
	}
	for _, topic := range found["Topics"].list() {
		r.readEntity(topic, manage.Topic, name, nil)
	}
}

// readEntity reads a queue, a topic with its subscriptions, or one of topic's subscriptions.
func (r *reader) readEntity(v value, kind manage.Kind, namespace string, topic *declaration) {
	d := &declaration{Entity: &Entity{Name: v.peekName()}, kind: kind, namespace: namespace, given: map[*setting]place{}}
	validate := broker.ValidateName
	if d.path = d.Name; topic != nil {
		d.path, validate = fmt.Sprintf("%.300s/Subscriptions/%s", topic.path, d.Name), broker.ValidateSubscriptionName
	}
	v = v.about("%s %.330q", kind, d.path)
	d.at = v.at

	found := members{"Name": v} // an entity may be just its name
	if v.kind != '"' {
		found = r.entityObject(v, kind, entityShapes[kind])
	}
	if d.Name == "" {
		r.fail(d.at, `it has no name: add "Name", with the name in double quotes`)
	} else if err := validate(d.Name); err != nil {
		r.fail(d.at, "%v", err)
	}
	r.readSettings(d, r.entityObject(found["Properties"], kind, propertiesShapes[kind]))
	if kind == manage.Subscription {
		d.Rules = r.readRules(found["Rules"])
	}
	d = r.declare(d, topic)
	for _, subscription := range found["Subscriptions"].list() {
		r.readEntity(subscription, manage.Subscription, namespace, d)
	}
}

// entityObject stops at rules that are misplaced or misspelt, since without them a subscription gets everything.
func (r *reader) entityObject(v value, kind manage.Kind, s *shape) members {
	return r.objectWith(v, s, func(stray value) {
		switch {
		case kind == manage.Queue || stray.blank() || !looksLikeRule(stray.node):
			r.ignore(stray, s)
		case s.nearest(stray.key) != "" || entityShapes[kind].has(stray.key) || fold(stray.key) == "rules":
			r.fail(stray.at, "rules would be lost, since %s", s.advise(stray.key))
		default:
			r.fail(stray.at, `rules would be lost, since %.60q does not belong in %s: write them in a subscription, as "Rules": [{"Name": ..., "Properties": {...}}]`, stray.key, s.name)
		}
	})
}

// declare adds an entity. If it is there already the two must agree, and the first is returned.
func (r *reader) declare(d, topic *declaration) *declaration {
	first := r.byPath[strings.ToLower(d.path)]
	switch {
	case first == nil || d.Name == "":
		r.byPath[strings.ToLower(d.path)], r.declared = d, append(r.declared, d)
		switch d.kind {
		case manage.Queue:
			r.Queues = append(r.Queues, d.Entity)
		case manage.Topic:
			r.Topics = append(r.Topics, d.Entity)
		default:
			topic.Subscriptions = append(topic.Subscriptions, d.Entity)
		}
		return d
	case first.kind != d.kind:
		r.fail(d.at, "%s declares a %s of that name, and letter case does not count: rename one", first.at, first.kind)
		return d
	}
	r.merge(first, d)
	return first
}

func (r *reader) merge(first, d *declaration) {
	// Each service's file may name a shared topic only to add its own subscriptions.
	bare := d.kind == manage.Topic && (len(first.given) == 0 || len(d.given) == 0)
	switch different := differences(first.Spec, d.Spec); {
	case first.namespace != "" && d.namespace != "" && !strings.EqualFold(first.namespace, d.namespace):
		r.fail(d.at, "%s declares it in namespace %.60q, and a server has one namespace: rename one, or run a server for each", first.at, first.namespace)
	case len(different) > 0 && !bare:
		r.fail(d.at, "%s declares it too, with another %s: keep one, or make them agree", first.at, namesOf(different))
	case !sameRules(first.Rules, d.Rules):
		r.fail(d.at, "%s declares it too, with other rules: keep one, or make them agree", first.at)
	case first.at.file == d.at.file:
		r.warn(d.at, "line %d declares it too: remove one", first.at.line)
	}
	for s, at := range d.given {
		if _, ok := first.given[s]; !ok {
			first.given[s] = at
			s.copy(&first.Spec, &d.Spec)
		}
	}
}
