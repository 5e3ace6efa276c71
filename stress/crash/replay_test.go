package crash

import (
	"fmt"
	"strings"
	"testing"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/manage"
	"github.com/peeklock/peeklock/internal/storage/pebbledb/faultfs"
	"github.com/peeklock/peeklock/internal/triage"
	"github.com/peeklock/peeklock/internal/wire"
)

const (
	replays    = 6
	replaySize = 10
)

func replayedBody(i int) string { return fmt.Sprint(i, strings.Repeat(".", 2000)) }

// Each message must be a dead letter or back in line, and never both or neither.
func TestPowerCutsDuringReplays(t *testing.T) {
	dead := deadLetterFolder(t)
	eachSeed(t, max(*runs/6, 1), faultfs.ErrPowerCut, func(t *testing.T, r *run) {
		fs := dead.mount(t)
		l, err := r.open(r.on(fs))
		must(t, err)
		q := l.find(t, urgent+"/$DeadLetterQueue")
		fs.CutPowerAt(1 + r.rng.IntN(70))
		var calls [replays]call
		for i := range calls {
			var selection wire.Triage
			for n := range replaySize {
				selection.SequenceNumbers = append(selection.SequenceNumbers, int64(i*replaySize+n+1))
			}
			_, calls[i] = ask(l, "replay", func() (wire.Triaged, error) { return q.Replay(l.ctx, selection, "ann") })
		}
		fs = r.reboot(fs, "cuts under load")
		l.stop()

		l, err = r.open(r.on(fs))
		must(t, err)
		defer l.stop()
		back, left, other := l.bodiesIn(t, urgent), l.bodiesIn(t, urgent+"/$DeadLetterQueue"), l.bodiesIn(t, passing)
		for i := range replays * replaySize {
			body, first, verdict := replayedBody(i), replayedBody(i-i%replaySize), calls[i/replaySize].verdict
			if back[body]+left[body] != 1 || other[body] != 1 || back[body] != back[first] || verdict == done && back[body] == 0 || verdict == refused && back[body] == 1 {
				l.problem("the replay of message %d was %s: %d in line, %d dead, %d in the other subscription", i+1, verdict, back[body], left[body], other[body])
			}
		}
		l.wantOnly("after the drain", outlastsMessages)
	}, "replay "+string(done), "replay "+string(unknown))
}

func (l *life) find(t *testing.T, subscription string) triage.Queue {
	q, err := triage.Find(manage.New(l.ns), news+"/Subscriptions/"+subscription)
	must(t, err)
	return q
}

// bodiesIn drains a queue, and counts its messages by body.
func (l *life) bodiesIn(t *testing.T, subscription string) map[string]int {
	messages, err := l.find(t, subscription).ReceiveBatch(l.ctx, actors.ReceiveOptions{Max: 1000, Mode: broker.ReceiveAndDelete, NoWait: true})
	l.expect("drain", err)
	counts := map[string]int{}
	for _, m := range messages {
		counts[string(m.Body)]++
	}
	return counts
}

// deadLetterFolder has a topic whose messages are dead in one subscription, and wait in another.
func deadLetterFolder(t *testing.T) folder {
	r, fs := newRun(*firstSeed, nil), faultfs.New()
	l, err := r.open(r.on(fs))
	must(t, err)
	topic, err := l.ns.CreateTopic(l.ctx, news, broker.TopicConfig{})
	must(t, err)
	for _, name := range []string{urgent, passing} {
		_, err = topic.CreateSubscription(l.ctx, name, broker.SubscriptionConfig{})
		must(t, err)
	}
	q := l.find(t, urgent)
	for i := range replays * replaySize {
		_, err = topic.Send(l.ctx, broker.Message{Body: []byte(replayedBody(i))})
		must(t, err)
		m, err := q.Receive(l.ctx)
		must(t, err)
		must(t, q.DeadLetter(l.ctx, m, "bad", ""))
	}
	l.stop()
	r.mustBeSound(t)
	return readFolder(t, fs)
}
