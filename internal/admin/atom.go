package admin

import (
	"cmp"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/manage"
)

const (
	atomNamespace        = "http://www.w3.org/2005/Atom"
	descriptionNamespace = "http://schemas.microsoft.com/netservices/2010/10/servicebus/connect"
	instanceNamespace    = "http://www.w3.org/2001/XMLSchema-instance"

	// missingTitle is the title of the empty feed by which Azure says that there is no such queue or topic.
	missingTitle = "Publicly Listed Services"
)

func (c *call) serveAtom(segments []string) {
	t := c.atomTarget(segments)
	if err := c.atom(t); err != nil {
		r := c.explain(err, t)
		c.reply(r.status, "application/xml; charset=utf-8", branch("Error", leaf("Code", r.status), leaf("Detail", r.detail)).appendXML(nil))
	}
}

// atomTarget reads an address from its end, since a queue's or topic's name may have slashes.
func (c *call) atomTarget(segments []string) target {
	n := len(segments)
	is := func(back int, word string) bool { return n > back && strings.EqualFold(segments[n-back], word) }
	upTo := func(back int) string { return strings.Join(segments[:n-back], "/") }
	switch path := upTo(0); {
	case strings.EqualFold(path, "$namespaceinfo"):
		return target{kind: kindNamespace, path: path}
	case strings.EqualFold(path, "$Resources/Queues"):
		return target{kind: manage.Queue, list: true, path: path}
	case strings.EqualFold(path, "$Resources/Topics"):
		return target{kind: manage.Topic, list: true, path: path}
	case is(4, "Subscriptions") && is(2, "Rules"):
		return target{kind: kindRule, path: upTo(2), rule: segments[n-1]}
	case is(3, "Subscriptions") && is(1, "Rules"):
		return target{kind: kindRule, list: true, path: upTo(1)}
	case is(2, "Subscriptions"):
		return target{kind: manage.Subscription, path: path}
	case is(1, "Subscriptions") && c.r.Method == http.MethodGet:
		// A queue may be named "billing/subscriptions". Only lists are paged.
		query := c.r.URL.Query()
		if _, err := c.Manager.Find(path); err != nil || query.Has("$skip") || query.Has("$top") {
			return target{kind: manage.Subscription, list: true, path: upTo(1)}
		}
	}
	return target{path: upTo(0)}
}

func (c *call) atom(t target) error {
	// SDKs sign the whole address, so that is what a token must cover.
	address := strings.Trim(c.r.URL.Path, "/")
	if t.list && t.kind == manage.Subscription {
		address += "/*" // which is the topic's, even if a queue has the list's address
	}
	if err := c.admit(address); err != nil {
		return c.atomDenied(t, address, err)
	}
	if err := c.allow(t); err != nil {
		return err
	}
	switch {
	case t.kind == kindNamespace:
		c.replyEntry(http.StatusOK, c.namespaceEntry())
		return nil
	case t.kind == "" && strings.HasPrefix(address, "$"):
		return unsupported("/"+address, "Use /$Resources/Queues, /$Resources/Topics or /$namespaceinfo.")
	case t.list:
		return c.atomList(t)
	case c.r.Method == http.MethodDelete:
		return c.delete(t)
	case c.r.Method == http.MethodPut:
		return c.atomPut(t)
	case t.kind == kindRule:
		rule, err := c.Manager.Rule(c.r.Context(), t.path, t.rule)
		if err == nil {
			c.replyEntry(http.StatusOK, c.ruleEntry(t, rule))
		}
		return err
	}
	v, err := c.get(t)
	if err == nil {
		c.replyEntry(http.StatusOK, v.entry())
	} else if t.kind == "" && isMissing(err) {
		c.replyMissing()
		return nil
	}
	return err
}

// atomDenied answers in Azure's words. Azure also tells the holder of a lesser
// right that a queue or topic is missing, which opening a link would show anyway.
func (c *call) atomDenied(t target, address string, cause error) error {
	method := c.r.Method
	if t.kind == "" && method == http.MethodGet && errors.Is(cause, auth.ErrMissingRight) &&
		(c.check(address, auth.Send) == nil || c.check(address, auth.Listen) == nil) {
		if _, err := c.find(t); isMissing(err) {
			c.replyMissing()
			return nil
		}
	}
	belowTopic := t.kind == manage.Subscription || t.kind == kindRule
	if _, _, isSubscription := manage.SplitPath(address + "/"); isSubscription && method == http.MethodGet && !belowTopic {
		t, belowTopic = target{kind: manage.Subscription, list: true}, true // or the words would give a queue away
	}
	switch {
	case belowTopic:
		verb := cmp.Or(map[string]string{http.MethodPut: "CreateOrUpdate", http.MethodDelete: "Delete"}[method], "Get")
		operation := verb + title(t.kind)
		if t.list {
			operation = "Enumerate" + title(t.kind) + "s"
		}
		return refuse(http.StatusUnauthorized, "401 SubCode=40100: Unauthorized : Unauthorized access for '%s' operation. It needs the Manage right: %v.", operation, cause)
	case method == http.MethodPut:
		return refuse(http.StatusUnauthorized, "Authorization failed for specified action: Manage,EntityWrite. Cause: %v.", cause)
	case method == http.MethodDelete:
		return refuse(http.StatusUnauthorized, "Authorization failed for specified action: Manage,EntityDelete. Cause: %v.", cause)
	}
	return refuse(http.StatusUnauthorized, "Manage,EntityRead claims required for this operation. Cause: %v.", cause)
}

func (c *call) atomList(t target) error {
	p, err := c.page()
	if err != nil {
		return err
	}
	var entries []*node
	var more bool
	if t.kind == kindRule {
		var rules []broker.Rule
		rules, more, err = c.listRules(t, p)
		for _, rule := range rules {
			entries = append(entries, c.ruleEntry(t, rule))
		}
	} else {
		var views []*view
		views, more, err = c.list(t, p)
		for _, v := range views {
			entries = append(entries, v.entry())
		}
	}
	if err != nil {
		return err
	}
	// The Python client takes the second link for the next page's.
	if more {
		entries = append([]*node{branch("link").with("rel", "next", "href", c.link(p.next()))}, entries...)
	}
	c.replyFeed(title(t.kind)+"s", c.link(p), entries)
	return nil
}

// atomPut creates, or with If-Match updates.
func (c *call) atomPut(t target) error {
	description, err := c.atomDescription(&t)
	if err != nil {
		return err
	}
	updating, status := c.r.Header.Get("If-Match") != "", http.StatusCreated
	if updating {
		status = http.StatusOK
	}
	if t.kind == kindRule {
		rule, err := c.atomPutRule(t, description, updating)
		if err == nil {
			c.replyEntry(status, c.ruleEntry(t, rule))
		}
		return err
	}
	var v *view
	if !updating {
		v, err = c.create(t, description)
	} else {
		v, err = c.update(t, description, func(spec *manage.Spec, old manage.Spec) {
			if c.apiVersion() < "2021-05" {
				spec.MaxMessageSizeInKilobytes = old.MaxMessageSizeInKilobytes
			}
		})
	}
	if err == nil {
		c.replyEntry(status, v.entry())
	}
	return err
}

func (c *call) atomPutRule(t target, description *node, updating bool) (broker.Rule, error) {
	rule, err := readRule(description)
	switch {
	case err != nil:
		return rule, err
	case rule.Name != "" && !strings.EqualFold(rule.Name, t.rule):
		return rule, badRequest("The rule is named '%.60s' in the address and '%.60s' in the body. Use one name.", t.rule, rule.Name)
	case !updating:
		return c.createRule(t, rule)
	}
	old, err := c.Manager.Rule(c.r.Context(), t.path, t.rule)
	if err != nil {
		return rule, err
	}
	return c.updateRule(t, old, rule)
}

// atomDescription reads the body, which decides between a queue and a topic.
func (c *call) atomDescription(t *target) (*node, error) {
	body, err := c.body()
	if err != nil {
		return nil, err
	}
	entry, err := parseXML(body)
	if err != nil {
		return nil, err
	}
	kinds := []manage.Kind{t.kind}
	if t.kind == "" {
		kinds = []manage.Kind{manage.Queue, manage.Topic}
	}
	var names []string
	for _, kind := range kinds {
		name, content := title(kind)+"Description", entry.child("content")
		if description := content.child(name); description != nil && len(content.children) == 1 {
			t.kind = kind
			return description, nil
		}
		names = append(names, name)
	}
	return nil, badRequest("At this address, the body must be an Atom entry whose content is one %s.", strings.Join(names, " or "))
}

func (v *view) entry() *node {
	c := v.call
	return c.entry(v.Path(), v.Name, c.toWire(v.Created), c.toWire(v.Updated), branch(title(v.Kind)+"Description", v.describe()...))
}

func (c *call) ruleEntry(t target, rule broker.Rule) *node {
	path := t.path
	if s, err := c.Manager.Subscription(path); err == nil {
		path = s.Name() // as the JavaScript client needs it spelled
	}
	created := c.toWire(rule.CreatedAt)
	return c.entry(path+"/Rules/"+rule.Name, rule.Name, created, created, describeRule(rule, created))
}

func (c *call) namespaceEntry() *node {
	started := c.started.Round(time.Microsecond)
	return c.entry("$namespaceinfo", c.NamespaceName, started, started, branch("NamespaceInfo",
		leaf("CreatedTime", started), leaf("MessagingSKU", sku), leaf("ModifiedTime", started),
		leaf("Name", c.NamespaceName), leaf("NamespaceType", "Messaging"),
	))
}

// sku is the tier whose defaults apply. Premium's settings are accepted all the same.
const sku = "Standard"

// entry wraps a description. The JavaScript client reads names from the id, in which none needs escaping.
func (c *call) entry(path, name string, created, updated time.Time, description *node) *node {
	id := c.origin() + "/" + path + "?api-version=" + c.apiVersion()
	return branch("entry",
		leaf("id", id), leaf("title", name).with("type", "text"),
		leaf("published", created.Truncate(time.Second)), leaf("updated", updated.Truncate(time.Second)),
		branch("author", leaf("name", c.NamespaceName)), branch("link").with("rel", "self", "href", id),
		branch("content", description.with("xmlns", descriptionNamespace, "xmlns:i", instanceNamespace)).with("type", "application/xml"),
	)
}

func (c *call) replyEntry(status int, entry *node) {
	c.reply(status, "application/atom+xml;type=entry;charset=utf-8", entry.with("xmlns", atomNamespace).appendXML(nil))
}

func (c *call) replyFeed(title, self string, rest []*node) {
	feed := branch("feed",
		leaf("title", title).with("type", "text"), leaf("id", self), leaf("updated", clockx.Real().Now().Truncate(time.Second)),
		branch("link").with("rel", "self", "href", self),
	).with("xmlns", atomNamespace)
	feed.children = append(feed.children, rest...)
	c.reply(http.StatusOK, "application/atom+xml;type=feed;charset=utf-8", feed.appendXML(nil))
}

func (c *call) replyMissing() { c.replyFeed(missingTitle, c.origin()+"/", nil) }
