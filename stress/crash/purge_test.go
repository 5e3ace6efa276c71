package crash

import (
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/pebbledb/faultfs"
)

const (
	backlog   = 26_000 // more than one commit can delete
	keptEvery = 100    // so many messages, one has a copy in the subscription that stays
)

// Deleting a large subscription takes several commits, and the first confirms it.
func TestPowerCutsDuringALargeDeletion(t *testing.T) {
	full := backlogFolder(t)
	eachSeed(t, max(*runs/100, 1), faultfs.ErrPowerCut, func(t *testing.T, r *run) {
		fs := full.mount(t)
		// The first run cuts right between the two commits, and the others anywhere.
		cutter := &cuttingStore{fs: fs, commit: 2, change: 1}
		if r.seed != *firstSeed {
			cutter.commit, cutter.change = 1+r.rng.Int32N(2), 1+r.rng.IntN(8)
		}
		l, err := r.open(func() (_ storage.Store, err error) {
			cutter.Store, err = r.openPebble(fs)
			return cutter, err
		})
		must(t, err)
		topic, err := l.ns.Topic(news)
		must(t, err)
		deletion := l.do("delete subscription", func() error { return topic.DeleteSubscription(l.ctx, passing) })
		l.awaitRest(actors.QueueOf(topic))
		fs = r.reboot(fs, "cuts under load")
		l.stop()

		var left int
		l, err = r.open(func() (storage.Store, error) {
			s, err := r.openPebble(fs)
			must(t, err)
			left = countRecords(t, s, 'h') - backlog/keptEvery
			return s, nil
		})
		must(t, err)
		defer l.stop()
		if 0 < left && left < backlog {
			r.count("cuts in mid-deletion")
		} else if r.seed == *firstSeed {
			t.Errorf("the cut left %d of %d messages: raise backlog", left, backlog)
		}
		l.wantDeletionWholeOrAbsent(t, deletion)
	})
}

func (l *life) wantDeletionWholeOrAbsent(t *testing.T, deletion call) {
	topic, err := l.ns.Topic(news)
	must(t, err)
	if s, err := topic.Subscription(passing); err == nil {
		stats, err := s.Stats(l.ctx)
		if deletion.verdict == done || stats.Active != backlog {
			l.problem("the deletion was %s, and the subscription has %d messages", deletion.verdict, stats.Active)
		}
		must(t, err)
		must(t, topic.DeleteSubscription(l.ctx, passing))
	}
	kept, err := topic.Subscription(urgent)
	must(t, err)
	messages, err := kept.ReceiveBatch(l.ctx, actors.ReceiveOptions{Max: backlog, Mode: broker.ReceiveAndDelete, NoWait: true})
	must(t, err)
	for i, m := range messages {
		if string(m.Body) != fmt.Sprint(i*keptEvery) {
			l.problem("copy %d of a shared body has %q", i, m.Body)
		}
	}
	stats, err := topic.Stats(l.ctx)
	must(t, err)
	if subscriptions := countRecords(t, l.store, 'a'); len(messages) != backlog/keptEvery || stats.SizeInBytes != 0 || subscriptions != 1 {
		l.problem("%d copies were kept, and then %d bytes and %d subscriptions are left", len(messages), stats.SizeInBytes, subscriptions)
	}
	l.wantOnly("after the drain", outlastsMessages)
}

// backlogFolder has a topic with a large subscription and a small one.
func backlogFolder(t *testing.T) folder {
	r, fs := newRun(*firstSeed, nil), faultfs.New()
	l, err := r.open(r.on(fs))
	must(t, err)
	topic, err := l.ns.CreateTopic(l.ctx, news, broker.TopicConfig{})
	must(t, err)
	_, err = topic.CreateSubscription(l.ctx, passing, broker.SubscriptionConfig{})
	must(t, err)
	_, err = topic.CreateSubscription(l.ctx, urgent, broker.SubscriptionConfig{}, broker.Rule{Name: "few", Correlation: &broker.CorrelationFilter{Subject: urgent}})
	must(t, err)
	messages := make([]broker.Message, backlog)
	for i := range messages {
		if messages[i].Body = fmt.Append(nil, i); i%keptEvery == 0 {
			messages[i].Subject = urgent
		}
	}
	_, err = topic.SendBatch(l.ctx, messages)
	must(t, err)
	l.stop()
	r.mustBeSound(t)
	return readFolder(t, fs)
}

func countRecords(t *testing.T, s storage.Reader, kind byte) (n int) {
	must(t, s.Scan([]byte{'e'}, []byte{'e' + 1}, func(key, _ []byte) error {
		if kindOf(key) == kind {
			n++
		}
		return nil
	}))
	return n
}

// cuttingStore cuts the power at a change to the disk, counted from the start of a commit.
type cuttingStore struct {
	storage.Store
	fs      *faultfs.FS
	commit  int32
	change  int
	commits atomic.Int32
}

func (s *cuttingStore) Commit(groups ...[]storage.Op) error {
	if s.commits.Add(1) == s.commit {
		s.fs.CutPowerAt(s.change)
	}
	return s.Store.Commit(groups...)
}
