package config

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/manage"
	"github.com/peeklock/peeklock/store"
	"github.com/peeklock/peeklock/store/pebblestore"
)

type fixture struct {
	*manage.Manager
	t     testing.TB
	clock *clockx.Mock
}

func open(t testing.TB, s *store.Store) fixture {
	clock := clockx.NewMock()
	namespace := must(actors.Open(t.Context(), actors.Options{Clock: clock, Store: s}))
	t.Cleanup(func() { must(0, namespace.Close(context.Background())) })
	return fixture{manage.New(namespace), t, clock}
}

// apply wants so many entities created, changed and unchanged.
func (f fixture) apply(document string, want ...int) Problems {
	f.t.Helper()
	result, err := read(document).Apply(f.t.Context(), f.Manager)
	if got := []int{result.Created, result.Changed, result.Unchanged}; err != nil || fmt.Sprint(got) != fmt.Sprint(want) {
		f.t.Fatalf("got %v, %v; want %v", got, err, want)
	}
	return result.Warnings
}

// model is the live namespace, as an export would gather it.
func (f fixture) model() (m Model) {
	for _, q := range f.Queues() {
		m.Queues = append(m.Queues, &Entity{Name: q.Name, Spec: q.Spec})
	}
	for _, t := range f.Topics() {
		topic := &Entity{Name: t.Name, Spec: t.Spec}
		for _, s := range must(f.Subscriptions(t.Name)) {
			rules := must(must(f.Subscription(s.Path())).Rules(f.t.Context()))
			topic.Subscriptions = append(topic.Subscriptions, &Entity{Name: s.Name, Spec: s.Spec, Rules: rules})
		}
		m.Topics = append(m.Topics, topic)
	}
	return m
}

func (f fixture) send(path string) {
	must(must(f.Find(path)).Handle.Send(f.t.Context(), broker.Message{ApplicationProperties: map[string]any{"a": 1}}))
}

func (f fixture) count(path string) int {
	return must(must(f.Find(path)).Handle.Stats(f.t.Context())).Active
}

func TestANamespaceGetsWhatTheFileSaysOnce(t *testing.T) {
	f := open(t, nil)
	f.apply(everything(), 5, 0, 0)
	live, want := f.model(), clean(t, everything()).Model
	live.Namespace = want.Namespace
	equal(t, "the namespace, with its own defaults", written(live), written(want))

	created := must(f.Find("parcels/inbound")).Updated
	f.clock.Advance(time.Hour)
	equal(t, "warnings", f.apply(everything(), 0, 0, 5), nil)
	equal(t, "warnings", f.apply(written(live), 0, 0, 5), nil)
	equal(t, "last write", must(f.Find("parcels/inbound")).Updated, created)
}

func TestWhatTheFileOmitsIsKept(t *testing.T) {
	f := open(t, nil)
	keyed := queue(`"MaxDeliveryCount": 3, "RequiresSession": false, "AuthorizationRules": {"Name": "k", "Key": "x", "Rights": "Manage"}`)
	f.apply(keyed, 2, 0, 0)
	f.apply(keyed, 0, 0, 2)
	f.send("q")
	f.send("other")

	warnings := f.apply(queues(`{"Name": "Q", "Properties": {"DefaultMessageTimeToLive": "PT1S"}}`), 0, 1, 0)
	equal(t, "warnings", fmt.Sprint(warnings),
		`[a.json:1: queue "Q": it keeps its stored MaxDeliveryCount, AuthorizationRules, which the file does not give: give a value to change that]`)
	f.clock.Advance(time.Hour)
	q := must(f.Find("q"))
	equal(t, "settings", []any{q.DefaultTimeToLive, q.MaxDeliveryCount, len(q.Keys)}, []any{time.Second, 3, 1})
	equal(t, "messages", []int{f.count("q"), f.count("other")}, []int{1, 1})

	f.apply(queue(`"AuthorizationRules": []`), 0, 1, 1)
	equal(t, "keys", len(must(f.Find("q")).Keys), 0)
}

func TestAConflictChangesNothing(t *testing.T) {
	f := open(t, nil)
	f.apply(inNamespace(`"Queues": ["a", "b", "gone", {"Name": "c", "Properties": {"ForwardTo": "gone"}}], "Topics": ["t"]`), 5, 0, 0)
	must(0, f.Delete(t.Context(), must(f.Find("gone"))))
	before := written(f.model())
	_, err := read(queues(`"new", {"Name": "a", "Properties": {"LockDuration": "PT5S"}},
		{"Name": "b", "Properties": {
			"RequiresSession": true}},
		"t",
		{"Name": "c", "Properties": {"MaxDeliveryCount": 1}}`)).Apply(t.Context(), f.Manager)
	equal(t, "errors", fmt.Sprint(err), strings.Join([]string{
		`a.json:3: queue "b": RequiresSession is false in the stored queue, and cannot be changed: write that, or delete the queue first, or start with an empty data folder`,
		`a.json:4: queue "t": a topic of that name exists: choose another name, or delete that topic first, or start with an empty data folder`,
		`a.json:5: queue "c": its stored ForwardTo is "gone", which no longer exists: declare that, or write "ForwardTo": ""`,
	}, "\n"))
	equal(t, "the namespace", written(f.model()), before)
}

func TestRulesChangeWithoutMissingAMessage(t *testing.T) {
	f := open(t, nil)
	f.apply(subscription(``), 2, 0, 0)
	var sender sync.WaitGroup
	sent, done := 0, make(chan struct{})
	sender.Go(func() {
		for ; ; sent++ {
			select {
			case <-done:
				return
			default:
				f.send("t")
			}
		}
	})
	last := ""
	for i := range 60 { // a rule is renamed, and then changed under its name
		last = subscription(fmt.Sprintf(`"Rules": {"Name": "r%d", "SqlFilter": "a < %d"}`, i/2%2, i+2))
		equal(t, "warnings of a removed rule", len(f.apply(last, 0, 1, 1)), 1-i%2)
	}
	for i := range 60 { // two rules trade filters
		last = subscription(fmt.Sprintf(`"Rules": [{"Name": "x", "SqlFilter": "a = %d"}, {"Name": "y", "SqlFilter": "a = %d"}]`, i%2, 1-i%2))
		f.apply(last, 0, 1, 1)
	}
	close(done)
	sender.Wait()
	equal(t, "messages", f.count("t/Subscriptions/s"), sent)
	f.apply(last, 0, 0, 2)
}

func TestABacklogIsForwardedOnlyOnceItsTargetIsReady(t *testing.T) {
	f := open(t, nil)
	f.apply(inNamespace(`"Queues": ["q", {"Name": "end", "Properties": {"Status": "Disabled"}}]`), 2, 0, 0)
	f.send("q")
	f.apply(inNamespace(`"Queues": [{"Name": "q", "Properties": {"ForwardTo": "t"}}, {"Name": "end", "Properties": {"Status": "Active"}}],
		"Topics": {"Name": "t", "Subscriptions": {"Name": "s", "Properties": {"ForwardTo": "end"}}}`), 2, 2, 0)
	equal(t, "message", must(must(f.Find("end")).Handle.Receive(t.Context())).ApplicationProperties["a"], any(int64(1)))
}

func TestForwardsMayFormALoop(t *testing.T) {
	f := open(t, nil)
	f.apply(queues(`{"Name": "a", "Properties": {"ForwardTo": "b"}}, {"Name": "b", "Properties": {"ForwardDeadLetteredMessagesTo": "a"}}`), 2, 0, 0)
	equal(t, "targets", []string{must(f.Find("a")).ForwardTo, must(f.Find("b")).ForwardDeadLetteredMessagesTo}, []string{"b", "a"})
}

// BenchmarkApply reads and applies 10,000 queues on disk, and then again.
func BenchmarkApply(b *testing.B) {
	var list strings.Builder
	for i := range 10_000 {
		fmt.Fprintf(&list, "{\"Name\": \"q%d\", \"Properties\": {\"LockDuration\": \"PT30S\"}},\n", i)
	}
	fresh := func(b *testing.B) fixture {
		s := must(pebblestore.Open(b.TempDir()))
		b.Cleanup(func() { must(0, s.Close()) })
		return open(b, s)
	}
	b.Run("first", func(b *testing.B) {
		for b.Loop() {
			fresh(b).apply(queues(list.String()), 10_000, 0, 0)
		}
	})
	b.Run("again", func(b *testing.B) {
		f := fresh(b)
		f.apply(queues(list.String()), 10_000, 0, 0)
		for b.Loop() {
			f.apply(queues(list.String()), 0, 0, 10_000)
		}
	})
}
