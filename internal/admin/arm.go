package admin

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/manage"
)

// An address is /subscriptions/ID/resourceGroups/GROUP/providers/Microsoft.ServiceBus/namespaces/NAME,
// then pairs of a collection and a name. Any id, group and namespace name means this server.
const (
	provider          = "Microsoft.ServiceBus"
	namespaceSegments = 8
	location          = "local"
)

var armCodes = map[int]string{
	http.StatusBadRequest:            "BadRequest",
	http.StatusUnauthorized:          "InvalidAuthenticationToken",
	http.StatusForbidden:             "QuotaExceeded",
	http.StatusNotFound:              "NotFound",
	http.StatusMethodNotAllowed:      "MethodNotAllowed",
	http.StatusConflict:              "Conflict",
	http.StatusRequestEntityTooLarge: "RequestEntityTooLarge",
	http.StatusInternalServerError:   "InternalServerError",
	http.StatusServiceUnavailable:    "ServiceUnavailable",
}

// atomOnly are the properties that ARM's resources do not have.
var atomOnly = []string{
	"AuthorizationRules", "IsAnonymousAccessible", "EntityAvailabilityStatus", "FilteringMessagesBeforePublishing",
	"EnableSubscriptionPartitioning", "SqlFilterCount", "CorrelationFilterCount", "DefaultRuleDescription",
}

func spells(segments []string, at int, words ...string) bool {
	return len(segments) >= at+len(words) && slices.EqualFunc(segments[at:at+len(words)], words, strings.EqualFold)
}

func isARM(segments []string) bool {
	return spells(segments, 0, "providers", provider) || spells(segments, 0, "subscriptions") &&
		(spells(segments, 2, "providers", provider) || spells(segments, 2, "resourceGroups") && spells(segments, 4, "providers", provider))
}

func (c *call) serveARM(segments []string) {
	t, err := c.armTarget(segments)
	if denied := c.admit(t.path); errors.Is(denied, auth.ErrMissingRight) {
		c.replyARMError(http.StatusForbidden, "AuthorizationFailed", "The Manage right is needed: "+denied.Error()+".")
		return
	} else if denied != nil {
		err = refuse(http.StatusUnauthorized, "Authentication failed: %v.", denied)
	}
	if err == nil {
		err = c.arm(t, "/"+strings.Join(segments, "/"))
	}
	if err != nil {
		r := c.explain(err, t)
		c.replyARMError(r.status, armCodes[r.status], r.detail)
	}
}

func (c *call) replyARMError(status int, code, message string) {
	c.replyJSON(status, object{"error": object{"code": code, "message": message}})
}

func (c *call) armTarget(segments []string) (target, error) {
	const served = "It serves a namespace's queues, topics, subscriptions and rules, and GET of the namespace."
	if len(segments) < namespaceSegments || !spells(segments, 2, "resourceGroups") || !spells(segments, 6, "namespaces") {
		return target{}, unsupported("'"+strings.Join(segments, "/")+"'", served)
	}
	t := target{kind: kindNamespace}
	for pair := range slices.Chunk(segments[namespaceSegments:], 2) {
		kind, ok := map[string]manage.Kind{
			"namespace/queues": manage.Queue, "namespace/topics": manage.Topic,
			"topic/subscriptions": manage.Subscription, "subscription/rules": kindRule,
		}[string(t.kind)+"/"+strings.ToLower(pair[0])]
		if !ok {
			return t, unsupported("'"+pair[0]+"' of a "+string(t.kind), served)
		}
		switch t.kind, t.list = kind, len(pair) == 1; {
		case t.list:
		case pair[1] == "":
			return t, badRequest("The address has no name after '%s'.", pair[0])
		case kind == kindRule:
			t.rule = pair[1]
		case kind == manage.Subscription:
			t.path += "/Subscriptions/" + pair[1]
		default:
			t.path = c.fromARMName(pair[1])
		}
	}
	return t, nil
}

// fromARMName reads ~ as /, unless an entity has the name as it is written.
func (c *call) fromARMName(name string) string {
	if _, err := c.Manager.Find(name); err == nil {
		return name
	}
	return strings.ReplaceAll(name, "~", "/")
}

// arm answers for the target, whose resource id is id.
func (c *call) arm(t target, id string) error {
	if err := c.allow(t); err != nil {
		return err
	}
	var resource object
	var err error
	switch {
	case t.kind == kindNamespace:
		resource = c.armNamespace(id)
	case t.list:
		resource, err = c.armList(t, id)
	case c.r.Method == http.MethodDelete:
		if err = c.delete(t); isMissing(err) {
			c.w.WriteHeader(http.StatusNoContent)
			return nil
		}
		return err
	default:
		resource, err = c.armItem(t, id[:strings.LastIndexByte(id, '/')])
	}
	if err == nil {
		c.replyJSON(http.StatusOK, resource)
	}
	return err
}

func (c *call) armNamespace(id string) object {
	started := c.started.Round(time.Microsecond).UTC()
	return object{
		"id": id, "name": id[strings.LastIndexByte(id, '/')+1:], "type": provider + "/namespaces", "location": location,
		"sku": object{"name": sku, "tier": sku}, "tags": object{},
		"properties": object{
			"provisioningState": "Succeeded", "status": "Active", "createdAt": started, "updatedAt": started,
			"serviceBusEndpoint": c.origin() + "/",
		},
	}
}

func (c *call) armList(t target, collection string) (object, error) {
	p, err := c.page()
	if err != nil {
		return nil, err
	}
	resources, more := []object{}, false
	if t.kind == kindRule {
		var rules []broker.Rule
		rules, more, err = c.listRules(t, p)
		for _, rule := range rules {
			resources = append(resources, ruleResource(collection, rule))
		}
	} else {
		var views []*view
		views, more, err = c.list(t, p)
		for _, v := range views {
			resources = append(resources, v.resource(collection))
		}
	}
	if more {
		return object{"value": resources, "nextLink": c.link(p.next())}, err
	}
	return object{"value": resources}, err
}

// armItem reads, creates or updates one member of a collection.
func (c *call) armItem(t target, collection string) (object, error) {
	var wanted *node
	if c.r.Method == http.MethodPut {
		var err error
		if wanted, err = c.armProperties(); err != nil {
			return nil, err
		}
	}
	item := c.armEntity
	if t.kind == kindRule {
		item = c.armRule
	}
	resource, err := item(t, collection, wanted)
	if errors.Is(err, broker.ErrEntityAlreadyExists) { // another PUT may have come first, which makes this one an update
		return item(t, collection, wanted)
	}
	return resource, err
}

func (c *call) armProperties() (*node, error) {
	body, err := c.body()
	if err != nil {
		return nil, err
	}
	resource, err := parseJSON(body)
	if err != nil {
		return nil, err
	}
	return cmp.Or(resource.child("properties"), branch("properties")), resource.only("properties", "id", "name", "type", "location", "systemData")
}

// armEntity only reads if wanted is nil.
func (c *call) armEntity(t target, collection string, wanted *node) (_ object, err error) {
	var v *view
	if wanted == nil {
		v, err = c.get(t)
	} else {
		v, err = c.armPut(t, wanted)
	}
	if err != nil {
		return nil, err
	}
	return v.resource(collection), nil
}

func (c *call) armPut(t target, wanted *node) (*view, error) {
	description := branch(wanted.name)
	description.value = wanted.value
	for _, n := range wanted.children {
		switch {
		case slices.ContainsFunc(atomOnly, func(name string) bool { return strings.EqualFold(name, n.name) }):
			return nil, unsupported(n.name+" in an ARM resource", "Use an admin client.")
		case t.kind == manage.Subscription && strings.EqualFold(n.name, "duplicateDetectionHistoryTimeWindow"):
			// ARM's model has it, but only the topic's counts.
		default:
			description.children = append(description.children, n)
		}
	}
	if _, err := c.find(t); isMissing(err) {
		return c.create(t, description)
	}
	return c.update(t, description, func(spec *manage.Spec, old manage.Spec) {
		spec.Keys, spec.UserMetadata = old.Keys, old.UserMetadata
	})
}

func (v *view) resource(collection string) object {
	described := slices.DeleteFunc(v.describe(), func(n *node) bool { return slices.Contains(atomOnly, n.name) })
	properties := branch("", described...).object()
	if v.ForwardTo != "" {
		properties["forwardTo"] = v.ForwardTo
	}
	if v.ForwardDeadLetteredMessagesTo != "" {
		properties["forwardDeadLetteredMessagesTo"] = v.ForwardDeadLetteredMessagesTo
	}
	return armResource(collection, v.Kind, strings.ReplaceAll(v.Name, "/", "~"), properties)
}

func armResource(collection string, kind manage.Kind, name string, properties object) object {
	parents := map[manage.Kind]string{manage.Subscription: "topics/", kindRule: "topics/subscriptions/"}[kind]
	return object{
		"id": collection + "/" + name, "name": name, "type": provider + "/namespaces/" + parents + string(kind) + "s",
		"location": location, "properties": properties,
	}
}
