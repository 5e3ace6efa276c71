package stress

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/stress/internal/model"
)

// lockstep gives each operation to a subject and to the model, and compares.
type lockstep struct {
	subject subject
	model   *model.Queue
	script  *script
	seen    tally
	log     func(...any)
}

func (l *lockstep) compare(op model.Op) (model.Result, error) {
	got := l.subject.do(context.Background(), op)
	if want := l.model.Apply(op, got.Tokens()); !reflect.DeepEqual(got, want) {
		return got, fmt.Errorf("differs from the model: %s\n got: %s\nwant: %s", show(op), show(got), show(want))
	}
	return got, nil
}

func (l *lockstep) step(d dice) error {
	op := l.script.next(d, l.subject.now())
	l.log(shown{op})
	got, err := l.compare(op)
	if err != nil {
		return err
	}
	l.script.learn(op, got)
	l.seen.note(op, got)
	if op.Kind == model.Advance {
		return nil // leave it to the next operation to notice what came due
	}
	counted, err := l.compare(model.Op{Kind: model.Count})
	if c := counted.Stats.Queue; c.Active > 2*128 {
		l.seen["a line of several pages and runs"]++
	}
	return err
}

// finish compares every message: as it is, and once every deadline has passed.
func (l *lockstep) finish() error {
	for _, wait := range []time.Duration{0, time.Hour} {
		if _, err := l.compare(model.Op{Kind: model.Advance, Duration: wait}); err != nil {
			return err
		}
		for _, deadLetters := range []bool{false, true} {
			for from := int64(1); ; {
				page, err := l.compare(model.Op{Kind: model.Peek, DeadLetters: deadLetters, From: from, Max: 250})
				if err != nil {
					return err
				} else if len(page.Deliveries) == 0 {
					break
				}
				from = page.Deliveries[len(page.Deliveries)-1].Number + 1
			}
		}
	}
	return nil
}

// run plays a script of rapid's choosing, with a further check after each step.
func (l *lockstep) run(t *rapid.T, check func()) {
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	t.Repeat(map[string]func(*rapid.T){
		"step": func(t *rapid.T) { must(l.step(drawDice(t))) },
		"":     func(*rapid.T) { check() },
	})
	must(l.finish())
	l.seen["scripts"]++
}

// drawDice draws a seed, not each choice: rapid favours small numbers, which
// would starve most operations. It can still shrink a script by dropping steps.
func drawDice(t *rapid.T) dice {
	seed := rapid.SliceOfN(rapid.Uint64(), 4, 4).Draw(t, "dice")
	return newDice(seed[0]<<32^seed[1], seed[2]<<32^seed[3])
}

// drawQueue gives mostly small queues, where rules meet, and some that are long or nearly full.
func drawQueue(t *rapid.T) (config model.Config, batch int) {
	d := drawDice(t)
	config, batch = randomConfig(d), 4
	switch d.IntN(8) {
	case 0:
		batch = 200
	case 1:
		config.MaxSize = tight
	}
	t.Logf("%s, batches of up to %d", show(config), batch)
	return config, batch
}

func TestPureQueueMatchesModel(t *testing.T) {
	t.Parallel()
	seen := tally{}
	rapid.Check(t, func(t *rapid.T) {
		config, batch := drawQueue(t)
		q, err := broker.NewQueue(toConfig(config))
		if err != nil {
			t.Fatal(err)
		}
		l := lockstep{&pureQueue{queue: q}, model.New(config), newScript(config, batch, model.AbandonSession), seen, t.Log}
		l.run(t, func() {
			next, set := q.NextDeadline()
			if due := l.model.NextDeadline(); due != 0 && (!set || sinceEpoch(next) > due) {
				t.Fatalf("NextDeadline is late: it gives %v, %t, and something happens at %v", sinceEpoch(next), set, due)
			}
		})
	})
	seen.require(t, append(slices.Clone(everyRule), "abandon session"))
}

func TestRestartedActorsMatchModel(t *testing.T) {
	t.Parallel()
	seen := tally{}
	rapid.Check(t, func(t *rapid.T) {
		config, batch := drawQueue(t)
		live := openLiveQueue(t, config, disk(rapid.Bool().Draw(t, "queued")))
		l := lockstep{live, model.New(config), newScript(config, batch, model.Restart), seen, t.Log}
		l.run(t, func() {})
	})
	seen.require(t, append(slices.Clone(everyRule), "restart"))
}

var everyRule = []string{
	"send", "cancel", "receive", "receive deferred", "complete", "abandon", "defer", "dead-letter", "release", "renew",
	"peek", "count", "accept", "accept next", "renew session", "close session", "get state", "set state", "advance",
	"lock lost", "session lock lost", "session taken", "message not found", "too large", "queue full",
	"not allowed", "invalid", "no message", "no session",
	"duplicate", "redelivery", "delay", broker.ReasonExpired, broker.ReasonMaxDeliveryCount, "a line of several pages and runs",
}

// note counts an operation under its kind or its failure, and what else it shows.
func (t tally) note(op model.Op, r model.Result) {
	t["operations"]++
	if r.Err != "" {
		t[string(r.Err)]++
		return
	}
	t[string(op.Kind)]++
	if op.Kind == model.Abandon && op.Duration > 0 {
		t["delay"]++
	}
	for _, receipt := range r.Receipts {
		if receipt.Duplicate {
			t["duplicate"]++
		}
	}
	for _, d := range r.Deliveries {
		if reason := d.Properties[model.ReasonProperty]; reason != "" {
			t[reason]++
		} else if d.Deliveries > 1 && op.Kind == model.Receive {
			t["redelivery"]++
		}
	}
}

// shown puts off the work of show until a failure is printed.
type shown struct{ value any }

func (s shown) String() string { return show(s.value) }

// show prints a value without its zero fields.
func show(value any) string {
	var parts []string
	switch v := reflect.ValueOf(value); v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			if !v.Field(i).IsZero() {
				parts = append(parts, v.Type().Field(i).Name+":"+show(v.Field(i).Interface()))
			}
		}
		return "{" + strings.Join(parts, " ") + "}"
	case reflect.Slice:
		for i := range v.Len() {
			parts = append(parts, show(v.Index(i).Interface()))
		}
		return "[" + strings.Join(parts, " ") + "]"
	}
	return fmt.Sprint(value)
}
