package stress

import (
	"context"
	"maps"
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/stress/internal/model"
)

func TestNamespaceMatchesModel(t *testing.T) {
	t.Parallel()
	seen := tally{}
	rapid.Check(t, func(t *rapid.T) { rapid.SyncTest(t, func(t *rapid.T) { playNamespace(t, seen) }) })
	seen.require(t, everyNamespaceRule)
}

var everyNamespaceRule = []string{
	"create queue", "create topic", "subscribe", "update", "remove", "add rule", "remove rule", "restart",
	"commit", "refused commit", "delete batch", "list sessions", "cancel", "duplicate",
	"disabled", "entity not found", "rule not found", "already exists", "queue full", "batch across partitions",
	"copy", "copy by an action", "scheduled on a topic", "forwarded", "forwarded as a dead letter", "transfer dead letter",
	broker.ReasonExpired, broker.ReasonMaxDeliveryCount, broker.ReasonNoSession, broker.ReasonFilterError, broker.ReasonHopLimit,
	broker.ReasonTargetNotFound, broker.ReasonTargetDisabled, broker.ReasonTargetFull, broker.ReasonTargetRefused,
}

// largestPeek keeps a peek under the 4 MiB at which it would stop short.
const largestPeek = 15

func playNamespace(t *rapid.T, seen tally) {
	d := drawDice(t)
	live, naive, script := openLiveNamespace(t, storage.NewMemory(), nil), &model.Namespace{}, newNamespaceScript(d)
	play := func(op model.Op) model.Result {
		t.Log(shown{op})
		got := withoutDescriptions(live.do(context.Background(), op))
		synctest.Wait() // for the forwards
		if want := withoutDescriptions(naive.Apply(op, got.Tokens())); !reflect.DeepEqual(got, want) {
			t.Fatalf("differs from the model: %s\n got: %s\nwant: %s", show(op), show(got), show(want))
		}
		script.learn(op, got)
		seen.noteInNamespace(op, got)
		return got
	}
	for _, path := range scriptPaths {
		play(script.create(d, path))
	}
	t.Repeat(map[string]func(*rapid.T){"step": func(t *rapid.T) {
		d := drawDice(t)
		if play(script.next(d, live.now())); d.oneIn(4) {
			play(model.Op{Kind: model.Count, Path: pick(d, scriptPaths...)})
		}
	}})
	// Compare every message: as it is, and once every deadline has passed.
	for _, wait := range []time.Duration{0, time.Hour} {
		play(model.Op{Kind: model.Advance, Duration: wait})
		for _, path := range scriptPaths {
			stats := play(model.Op{Kind: model.Count, Path: path}).Stats
			for i, counts := range []model.Counts{stats.Queue, stats.DeadLetters, stats.Stranded} {
				if counts == (model.Counts{}) {
					continue
				}
				op := model.Op{DeadLetters: i > 0, Stranded: i == 2}
				op.Kind, op.Path, op.Max = model.Peek, path, largestPeek
				for page := play(op).Deliveries; len(page) == op.Max; page = play(op).Deliveries {
					op.From = page[len(page)-1].Number + 1
				}
			}
		}
	}
	seen["scripts"]++
}

// withoutDescriptions drops the prose on dead letters, such as a filter's error, which the model cannot know.
func withoutDescriptions(r model.Result) model.Result {
	for i, d := range r.Deliveries {
		r.Deliveries[i].Properties = maps.Clone(d.Properties)
		delete(r.Deliveries[i].Properties, model.DescriptionProperty)
	}
	return r
}

func (t tally) noteInNamespace(op model.Op, r model.Result) {
	t.note(op, r)
	t.count("refused commit", op.Kind == model.Commit && r.Err != "")
	t.count("batch across partitions", op.Kind == model.Send && r.Err == model.NotAllowed)
	for _, d := range r.Deliveries {
		inSubscription := op.Path != entityOf(op.Path)
		t.count("copy", inSubscription)
		t.count("copy by an action", d.Properties["RuleName"] != "")
		t.count("scheduled on a topic", op.Path == topicName && !op.Stranded)
		t.count("forwarded", !inSubscription && d.Origin != 0)
		t.count("forwarded as a dead letter", d.DiedIn != "")
		t.count("transfer dead letter", op.Stranded)
	}
}
