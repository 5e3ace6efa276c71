package actors_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/command"
)

// ledger does an operator's and a receiver's work at random on subscriptions that
// share their bodies, and counts how many messages each must then hold.
type ledger struct {
	*rig
	dice *rand.Rand
	owed map[string]int
}

var ledgerConfigs = map[string]broker.SubscriptionConfig{
	"plain":    {MaxDeliveryCount: 2},
	"sessions": {MaxDeliveryCount: 2, RequiresSession: true},
	"expiring": {DefaultTimeToLive: time.Minute, DeadLetterOnExpiration: true},
	"refused":  {ForwardTo: "orders"},
}

func (l *ledger) step() {
	name := []string{"plain", "sessions", "expiring", "refused"}[l.dice.IntN(4)]
	topic, q := must(l.ns.Topic("events")), l.subscription(name).Queue
	either := []*actors.Queue{q, q.DeadLetters()}[l.dice.IntN(2)]
	switch n := l.dice.IntN(40); {
	case n < 10:
		must(topic.Send(ctx, broker.Message{Body: []byte("a"), SessionID: []broker.SessionID{"", "x", "y"}[l.dice.IntN(3)]}))
		for name := range ledgerConfigs {
			l.owed[name]++
		}
	case n < 22:
		l.work(name, either)
	case n < 32:
		l.triage(name, q.DeadLetters())
	case n < 35:
		check(l.plumbing().Advance(ctx, 40*time.Second, l.clock.Advance))
	case n < 37:
		l.owed[name] -= must(l.plumbing().Purge(ctx, either))
	case n < 38:
		check(topic.DeleteSubscription(ctx, name))
		must(topic.CreateSubscription(ctx, name, ledgerConfigs[name]))
		l.owed[name] = 0
	case n < 39:
		l.restart(l.clock)
	default:
		must(l.plumbing().Reset(ctx))
		clear(l.owed)
	}
}

// work locks a message, and settles it or keeps it.
func (l *ledger) work(name string, q *actors.Queue) {
	m, err := q.TryReceive(ctx)
	if errors.Is(err, broker.ErrNoMessage) || errors.Is(err, broker.ErrNotAllowed) {
		return
	}
	check(err)
	switch outcome := broker.Outcome(l.dice.IntN(6)); {
	case outcome == 0, outcome == broker.DeadLetter && q.HoldsDeadLetters():
	case outcome == broker.Complete:
		l.owed[name]--
		fallthrough
	default:
		check(q.Settle(ctx, broker.Settlement{Outcome: outcome}, m))
	}
}

func (l *ledger) triage(name string, dead *actors.Queue) {
	found := l.browse(dead, 0)
	if len(found.Deliveries) == 0 {
		return
	}
	i := l.dice.IntN(len(found.Deliveries))
	number, discards := found.Deliveries[i].SequenceNumber, l.dice.IntN(3) == 0
	var cmd command.Command = replay(number, broker.Message{Body: []byte("again"), SessionID: "x"})
	if discards {
		cmd = &command.Discard{Numbers: []broker.SequenceNumber{number}}
	}
	if _, err := l.operate(dead, cmd); !found.Findings.Details[i].Until.IsZero() {
		l.wantError(err, broker.ErrMessageNotFound)
	} else if check(err); discards {
		l.owed[name]--
	}
}

func TestAnOperatorAmongReceiversLosesAndCopiesNothing(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			run(t, broker.QueueConfig{SendDisabled: true}, func(r *rig) {
				topic := must(r.ns.CreateTopic(ctx, "events", broker.TopicConfig{}))
				for name, config := range ledgerConfigs {
					must(topic.CreateSubscription(ctx, name, config))
				}
				l := &ledger{r, rand.New(rand.NewPCG(seed, 0)), map[string]int{}}
				for range 300 {
					l.step()
					synctest.Wait()
					for name := range ledgerConfigs {
						s := must(r.subscription(name).Stats(ctx))
						r.equal([]any{name, s.Total() + s.DeadLetters.Total()}, []any{name, l.owed[name]})
					}
				}
				must(r.plumbing().Reset(ctx))
				r.equal(must(r.subscription("plain").Stats(ctx)).SizeInBytes, int64(0))
				r.wantNoContent()
			})
		})
	}
}
