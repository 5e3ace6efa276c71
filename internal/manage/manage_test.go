package manage_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/manage"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const audit = "Events/Subscriptions/Audit"

// topology has the topic and the subscription of audit.
type topology struct {
	*manage.Manager
	t     *testing.T
	clock *clockx.Mock
}

func newTopology(t *testing.T) topology {
	clock := clockx.NewMock()
	clock.Advance(time.Hour)
	ns, err := actors.Open(t.Context(), actors.Options{Clock: clock})
	must(t, err)
	t.Cleanup(func() { must(t, ns.Close(context.Background())) })
	m := topology{manage.New(ns), t, clock}
	m.add(manage.Topic, "Events", manage.Spec{})
	m.add(manage.Subscription, audit, manage.Spec{})
	return m
}

func (m topology) add(kind manage.Kind, path string, spec manage.Spec, rules ...broker.Rule) manage.Entity {
	m.t.Helper()
	e, err := m.Create(m.t.Context(), kind, path, spec, rules...)
	must(m.t, err)
	return e
}

func (m topology) filters(path string) (filters []string) {
	rules, err := m.Rules(m.t.Context(), path, 0, math.MaxInt)
	must(m.t, err)
	for _, r := range rules {
		filters = append(filters, r.Name+": "+r.Filter.Expression)
	}
	return filters
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func filterRule(name, expression string) broker.Rule {
	return broker.Rule{Name: name, Filter: &broker.SQL{Expression: expression}}
}

func TestDurations(t *testing.T) {
	for text, d := range map[string]time.Duration{
		"PT1M30S": 90 * time.Second, "P14D": 14 * 24 * time.Hour, "P1DT1H": 25 * time.Hour, "PT0.000000001S": 1,
		"PT59.999999999S": time.Minute - 1, manage.Unlimited: manage.Forever,
	} {
		got, err := manage.ParseDuration(text)
		must(t, err)
		same(t, text, got, d)
		same(t, text, manage.FormatDuration(d), text)
	}
	for text, d := range map[string]time.Duration{
		"pt90s": 90 * time.Second, "P1Y1M1W": 402 * 24 * time.Hour, "PT0S": 0, "PT00H01M00S": time.Minute,
		"PT256204778H48M5.4775807S": manage.Forever, "P99999999999999999999D": manage.Forever,
	} {
		got, err := manage.ParseDuration(text)
		must(t, err)
		same(t, text, got, d)
	}
	for _, text := range []string{"", "P", "PT", "P1DT", "-PT1S", "1M", "00:01:00", "PT1.5M", "PT1S\n"} {
		if d, err := manage.ParseDuration(text); err == nil {
			t.Errorf("%q was read as %v", text, d)
		}
	}
}

func TestEachKindKeepsItsPartOfASpec(t *testing.T) {
	m := newTopology(t)
	spec := manage.Spec{
		QueueConfig: broker.QueueConfig{
			LockDuration: time.Second, MaxDeliveryCount: 2, DuplicateDetectionWindow: time.Hour, DefaultTimeToLive: time.Minute,
			DeadLetterOnExpiration: true, MaxSizeInMegabytes: 3, MaxMessageSizeInKilobytes: 4, SendDisabled: true, ReceiveDisabled: true,
			ForwardTo: "Events", AutoDeleteOnIdle: time.Hour, EnablePartitioning: true,
		},
		IgnoreFilterErrors: true, UserMetadata: "mine", NoBatchedOperations: true, NoOrdering: true, Express: true,
	}
	for kind, path := range map[manage.Kind]string{manage.Queue: "a/Q", manage.Topic: "a/T", manage.Subscription: "Events/Subscriptions/S"} {
		m.add(kind, path, spec)
		e, err := m.Find(strings.ToUpper(path))
		must(t, err)
		same(t, "kind and path", []any{e.Kind, e.Path()}, []any{kind, path})
		same(t, string(kind), e.Spec, spec.Only(kind))
		must(t, m.Delete(t.Context(), e))
		if _, err := m.Find(path); !errors.Is(err, broker.ErrEntityNotFound) {
			t.Fatalf("finding the deleted %s gave %v", kind, err)
		}
	}
}

func TestBadSpecsNameTheirField(t *testing.T) {
	key := manage.Key{Name: "k", Primary: "p", Rights: auth.Send}
	for _, c := range []struct {
		field string
		spec  manage.Spec
	}{
		{"UserMetadata", manage.Spec{UserMetadata: "\xff"}},
		{"UserMetadata", manage.Spec{UserMetadata: strings.Repeat("ü", 1025)}},
		{"AuthorizationRules", manage.Spec{Keys: make([]manage.Key, 13)}},
		{"AuthorizationRules", manage.Spec{Keys: []manage.Key{{Name: "k", Rights: auth.Send}}}},
		{"AuthorizationRules", manage.Spec{Keys: []manage.Key{{Name: "k", Primary: "p"}}}},
		{"AuthorizationRules", manage.Spec{Keys: []manage.Key{key, {Name: "K", Primary: "q", Rights: auth.Send}}}},
		{"DuplicateDetectionWindow", manage.Spec{QueueConfig: broker.QueueConfig{DuplicateDetectionWindow: 8 * 24 * time.Hour}}},
	} {
		if e, ok := errors.AsType[*broker.FieldError](c.spec.Validate(manage.Queue)); !ok || e.Field != c.field {
			t.Errorf("%+v gave %v, want an error about %s", c.spec, e, c.field)
		}
	}
	must(t, manage.Spec{UserMetadata: strings.Repeat("ü", 1024), Keys: []manage.Key{key}}.Validate(manage.Queue))
}

func TestUpdateKeepsTheTimesOfWhatStays(t *testing.T) {
	m := newTopology(t)
	created := m.clock.Now().UTC()
	e := m.add(manage.Queue, "q", manage.Spec{Keys: []manage.Key{{Name: "stays", Primary: "p", Rights: auth.Send}, {Name: "turns", Primary: "p", Rights: auth.Send}}})
	m.clock.Advance(time.Minute)
	updated := created.Add(time.Minute)
	e, err := m.Update(t.Context(), e, manage.Spec{UserMetadata: "mine", Keys: []manage.Key{e.Keys[0], {Name: "turns", Primary: "q", Rights: auth.Send}}})
	must(t, err)
	same(t, "the times", []time.Time{e.Created, e.Updated, e.Keys[0].Updated, e.Keys[1].Created, e.Keys[1].Updated},
		[]time.Time{created, updated, created, created, updated})

	must(t, m.Namespace().UpdateQueue(t.Context(), "q", broker.QueueConfig{MaxDeliveryCount: 1}))
	after, err := m.Find("q")
	must(t, err)
	same(t, "the profile after the library's update", []any{after.UserMetadata, after.Keys}, []any{"mine", e.Keys})
}

func TestListAndCount(t *testing.T) {
	m := newTopology(t)
	for _, name := range []string{"c", "a", "b"} {
		m.add(manage.Queue, name, manage.Spec{})
		m.add(manage.Subscription, "events/subscriptions/"+name, manage.Spec{}, broker.Rule{Name: "r", Correlation: &broker.CorrelationFilter{To: name}})
	}
	paths := func(entities []manage.Entity, err error) (paths []string) {
		must(t, err)
		for _, e := range entities {
			paths = append(paths, e.Path())
		}
		return paths
	}
	same(t, "queues", paths(m.Queues(), nil), []string{"a", "b", "c"})
	same(t, "a page", paths(m.List(manage.Queue, "", 1, 1)), []string{"b"})
	same(t, "past the end", paths(m.List(manage.Topic, "", 2, 1)), nil)
	same(t, "subscriptions", paths(m.List(manage.Subscription, "events", 3, 9)), []string{"Events/Subscriptions/c"})
	runtime, err := m.Runtime(t.Context(), m.Topics()[0])
	must(t, err)
	same(t, "counts", []int{runtime.Subscriptions, runtime.SQLFilters, runtime.CorrelationFilters}, []int{4, 1, 3})
}

func TestReplaceRule(t *testing.T) {
	m := newTopology(t)
	must(t, m.ReplaceRule(t.Context(), audit, filterRule("$Default", "a = 1")))
	if err := m.ReplaceRule(t.Context(), audit, filterRule("$Default", "a =")); !errors.Is(err, broker.ErrInvalidArgument) {
		t.Fatalf("a bad filter gave %v", err)
	}
	if err := m.ReplaceRule(t.Context(), audit, filterRule("none", "a = 2")); !errors.Is(err, broker.ErrRuleNotFound) {
		t.Fatalf("a missing rule gave %v", err)
	}
	same(t, "the rules", m.filters(audit), []string{"$Default: a = 1"})
}

func TestReplaceRuleTakesTheOldOnesPlace(t *testing.T) {
	m := newTopology(t)
	var rules []broker.Rule
	for i := range 1999 {
		rules = append(rules, filterRule(fmt.Sprint("r", i), "a = 1"))
	}
	m.add(manage.Subscription, "Events/Subscriptions/full", manage.Spec{}, rules...)
	must(t, m.ReplaceRule(t.Context(), audit, filterRule("$Default", "a = 2")))
	must(t, m.ReplaceRule(t.Context(), audit, filterRule("$Default", "a = 3")))
	two := []broker.Rule{filterRule("x", "a = 4"), filterRule("y", "a = 5")}
	if err := m.ChangeRules(t.Context(), audit, []string{"$Default"}, two); !errors.Is(err, broker.ErrQuotaExceeded) {
		t.Fatalf("two rules for one place gave %v", err)
	}
	same(t, "the rules", m.filters(audit), []string{"$Default: a = 3"})
}

func TestDisabledSubscriptionStillGetsMessages(t *testing.T) {
	m := newTopology(t)
	s := m.add(manage.Subscription, "Events/Subscriptions/off", manage.Spec{QueueConfig: broker.QueueConfig{SendDisabled: true, ReceiveDisabled: true}})
	_, err := m.Topics()[0].Handle.Send(t.Context(), broker.Message{})
	must(t, err)
	runtime, err := m.Runtime(t.Context(), s)
	must(t, err)
	same(t, "active messages", runtime.Active, 1)
}
