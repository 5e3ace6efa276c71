package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/peeklock/peeklock/internal/client"
	"github.com/peeklock/peeklock/internal/manage"
	"github.com/peeklock/peeklock/internal/wire"
)

const (
	anyKind manage.Kind = ""

	subscriptions  = "/Subscriptions/"
	deadLetterPart = "/$DeadLetterQueue"

	pageSize = 1000
)

// subscriptionPath spells out "topic/name".
func subscriptionPath(name string) (path string, ok bool) {
	if _, _, ok := manage.SplitPath(name); ok {
		return name, true
	}
	slash := strings.LastIndex(name, "/")
	if slash <= 0 {
		return "", false
	}
	return name[:slash] + subscriptions + name[slash+1:], true
}

// find looks up what the user named. An entity of exactly that name comes before
// a subscription written short, which has another name to go by.
func (a *app) find(name string, kind manage.Kind) (e wire.Entity, err error) {
	// An unquoted orders/$DeadLetterQueue arrives as "orders/", and must not mean the live queue.
	if name == "" || strings.HasSuffix(name, "/") {
		return e, fmt.Errorf("%q is no whole name: if it had a $, put it in single quotes, as in 'orders%s'", name, deadLetterPart)
	} else if strings.Contains(name, "/$") {
		return e, fmt.Errorf("%.300q is a part of an entity: name the entity itself", name)
	}
	paths := []string{name}
	if long, ok := subscriptionPath(name); ok && kind == manage.Subscription {
		paths[0] = long
	} else if ok && kind == anyKind && long != name {
		paths = append(paths, long)
	}
	for _, path := range paths {
		switch e, err = get[wire.Entity](a, "/entity", params("path", path)); {
		case client.Status(err) == http.StatusNotFound:
		case err == nil && kind == manage.Subscription && e.Kind == string(manage.Topic):
			return e, fmt.Errorf("%s is a topic, not a subscription: write %[1]s/NAME, with a name from peeklock subscription list %[1]s", e.Path)
		case err == nil && kind != anyKind && e.Kind != string(kind):
			return e, fmt.Errorf("%s is a %s, not a %s: see peeklock %[2]s --help", e.Path, e.Kind, kind)
		default:
			return e, err
		}
	}
	return e, a.notFound(name, kind)
}

// findMessages is find for a name that may end in a dead-letter queue.
func (a *app) findMessages(name string) (e wire.Entity, path string, err error) {
	part := ""
	if i := strings.Index(name, "/$"); i >= 0 {
		name, part = name[:i], name[i:]
	}
	e, err = a.find(name, anyKind)
	return e, e.Path + part, err
}

func (a *app) notFound(name string, kind manage.Kind) error {
	if err := a.inOtherService(name); err != nil {
		return err
	}
	return a.notInServiceBus(name, kind)
}

func (a *app) notInServiceBus(name string, kind manage.Kind) error {
	const compared = 10_000
	list, err := a.list(params("kind", kind), compared)
	if err != nil {
		return err
	}
	noun, advice := string(kind), "peeklock "+string(kind)+" list shows what there is"
	if kind == anyKind {
		noun, advice = "entity", "peeklock stats shows what there is"
	}
	typed := shortForm(fmt.Sprintf("%.300s", name))
	best := max(2, len(typed)/4) + 1
	for _, e := range list.Entities {
		known := shortForm(e.Path)
		if d := min(distance(typed, known), distance(typed, known[strings.LastIndex(known, "/")+1:])); d < best && d < len(typed) {
			best, advice = d, "did you mean "+e.Path+"?"
		}
	}
	return fmt.Errorf("%s has no %s %.300q: %s", a.api.Host(), noun, name, advice)
}

// inOtherService explains a name that Service Bus lacks, if Event Hubs or Event Grid has it.
func (a *app) inOtherService(name string) error {
	if h, err := get[wire.EventHub](a, "/eventhub", params("hub", name)); err == nil {
		return fmt.Errorf("%s is an event hub, and this command is for Service Bus: see peeklock eventhub --help", h.Name)
	}
	topic, rest, _ := strings.Cut(name, "/")
	t, err := get[wire.GridTopic](a, gridTopicRoute(topic), nil)
	if s, ok := subscriptionOf(t, rest); ok {
		return fmt.Errorf("%s is an Event Grid subscription, and this command is for Service Bus: see peeklock grid --help", s)
	} else if err == nil && rest == "" && t.Name != "" {
		return fmt.Errorf("%s is an Event Grid topic, and this command is for Service Bus: see peeklock grid --help", t.Name)
	}
	return nil
}

func shortForm(path string) string {
	return strings.Replace(strings.ToLower(path), strings.ToLower(subscriptions), "/", 1)
}

// distance is Levenshtein's.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}

// list joins the pages of entities, up to a limit unless that is zero.
func (a *app) list(query url.Values, limit int) (all wire.EntityList, err error) {
	if limit < 0 {
		return all, errNegativeLimit
	}
	for {
		query.Set("skip", fmt.Sprint(len(all.Entities)))
		query.Set("limit", fmt.Sprint(nextPage(limit, len(all.Entities))))
		page, err := get[wire.EntityList](a, "/entities", query)
		got := len(page.Entities)
		page.Entities = append(all.Entities, page.Entities...)
		if all = page; err != nil || got == 0 || len(all.Entities) >= all.Total || len(all.Entities) == limit {
			return all, err
		}
	}
}

var errNegativeLimit = errors.New("--limit is negative: give a positive number, or 0 for all")

func nextPage(limit, have int) int {
	if limit == 0 {
		return pageSize
	}
	return min(pageSize, limit-have)
}

// complete offers values for a word of a usage line. A server that is away offers none.
func (a *app) complete(word string, earlier []string, typed string) (offers []string) {
	var cancel context.CancelFunc
	a.ctx, cancel = context.WithTimeout(a.ctx, 3*time.Second)
	defer cancel()
	var names []string
	switch word {
	case "KIND":
		names = faultKinds
	case "TASKHUB", "BINDING", "INSTANCE":
		names = a.completeTasks(word, typed)
	case "GRIDTOPIC", "GRIDSUB":
		names = a.completeGrid(word, earlier)
	case "EVENTHUB", "GROUP":
		names = a.completeEventHubs(word, earlier)
	case "WORKFLOW", "RUN":
		names = a.completeWorkflows(word, earlier)
	case "RULE":
		_, rules, _ := a.rulesOf(earlier[0])
		for _, rule := range rules {
			names = append(names, rule.Name)
		}
	case "ENTITY", "QUEUE", "TOPIC", "SUBSCRIPTION":
		search, _, _ := strings.Cut(typed, "/")
		list, _ := a.list(params("kind", strings.TrimPrefix(strings.ToLower(word), "entity"), "search", search), pageSize)
		for _, e := range list.Entities {
			if e.Kind == string(manage.Subscription) && !hasPrefix(e.Path, typed) {
				e.Path = strings.Replace(e.Path, subscriptions, "/", 1)
			}
			names = append(names, e.Path)
		}
	}
	for _, name := range names {
		if hasPrefix(name, typed) {
			offers = append(offers, plain(name))
		}
	}
	return offers
}

func hasPrefix(name, typed string) bool {
	return strings.HasPrefix(strings.ToLower(name), strings.ToLower(typed))
}
