package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/peeklock/peeklock/internal/wire"
)

// A load is a producer and a consumer through every node, on every route.
type load struct {
	*cluster
	*recorder
	routes   []route
	sessions map[string][]string // of the places that have them
	kept     string              // a place that nobody reads before the end
	stop     func()
}

// settingsOf a place keep a message out of the dead letters, however often its receivers are cut off.
func settingsOf(lock string) wire.Settings {
	return wire.Settings{LockDuration: &lock, MaxDeliveryCount: new(2000)}
}

func deduplicating(s wire.Settings) wire.Settings {
	s.RequiresDuplicateDetection, s.DuplicateDetectionWindow = new(true), new("1h")
	return s
}

func (c *cluster) queueOn(home *node) string {
	return c.entityOn(home, "queue", "plain", deduplicating(settingsOf("5s")))
}

// Its locks outlast any fault, so only the fault can have ended one.
func (c *cluster) sessionQueueOn(home *node, stem string) string {
	settings := deduplicating(settingsOf("1m"))
	settings.RequiresSession = new(true)
	return c.entityOn(home, "queue", stem, settings)
}

// startLoad gives each node a queue with sessions, and either a plain queue, a
// topic or the start of a chain that is forwarded through all three.
func (c *cluster) startLoad(pace time.Duration) *load {
	l := &load{cluster: c, recorder: new(recorder), sessions: map[string][]string{}}
	for _, n := range c.nodes {
		queue := c.sessionQueueOn(n, "sessions")
		l.routes, l.sessions[queue] = append(l.routes, direct(queue)), []string{"s0", "s1", "s2"}
	}
	end := c.entityOn(c.nodes[0], "queue", "end", settingsOf("5s")) // it would show a forward that came twice
	middle := c.entityOn(c.nodes[1], "queue", "middle", wire.Settings{ForwardTo: &end})
	start := c.entityOn(c.nodes[2], "queue", "start", deduplicating(wire.Settings{ForwardTo: &middle}))
	topic := c.entityOn(c.nodes[1], "topic", "topic", deduplicating(wire.Settings{}))
	live := topic + "/Subscriptions/live"
	l.kept = topic + "/Subscriptions/kept"
	check(c.t, c.nodes[0].create("subscription", live, settingsOf("5s")))
	check(c.t, c.nodes[2].create("subscription", l.kept, settingsOf("5s")))
	l.routes = append(l.routes, direct(c.queueOn(c.nodes[0])), route{start, []string{end}}, route{topic, []string{live, l.kept}})

	ctx, cancel := context.WithCancel(c.t.Context())
	var running sync.WaitGroup
	for _, n := range c.nodes {
		for _, r := range l.routes {
			sessions, session := l.sessions[r.to], ""
			if sessions != nil {
				session = sessions[n.number]
			}
			running.Go(func() { l.producer(n, r, session).run(ctx, pace) })
			running.Go(func() { l.consume(ctx, n, r.places[0], sessions, time.Second, pace/2) })
		}
	}
	l.stop = func() { cancel(); running.Wait() }
	c.t.Cleanup(l.stop)
	return l
}

type flow struct{ place, name string }

// flows returns the calls that ended after a moment: the sends through each of some nodes, and the completions.
func (l *load) flows(since moment, through []*node) map[flow][]span {
	l.mu.Lock()
	defer l.mu.Unlock()
	flows := map[flow][]span{}
	for _, r := range l.routes {
		place := r.places[0]
		for _, n := range through {
			var calls []span
			for _, s := range l.sends {
				if s.end > since && s.node == n.number && s.place == place {
					calls = append(calls, s.span)
				}
			}
			flows[flow{place, fmt.Sprintf("sends to %s through %s", r.to, n)}] = calls
		}
		var calls []span
		for _, d := range l.deliveries {
			if d.completion != nil && d.completion.end > since && d.place == place {
				calls = append(calls, *d.completion)
			}
		}
		flows[flow{place, "completions at " + place}] = calls
	}
	return flows
}

// awaitFlow waits until every flow has had a few calls both begun and confirmed.
func (l *load) awaitFlow(through ...*node) {
	l.t.Helper()
	since := now()
	eventually(l.t, "all clients to get on", func() error {
		pause(l.t.Context(), 100*time.Millisecond)
		for f, calls := range l.flows(since, through) {
			if len(slices.DeleteFunc(calls, func(s span) bool { return !s.confirmed || s.begin < since })) < 3 {
				return fmt.Errorf("the %s are stalled:\n%s", f.name, l.explain(f.place+" ", since))
			}
		}
		return nil
	})
}

// wantUsable waits for all flows through some nodes, and reports the longest that any has stood still since a moment.
func (l *load) wantUsable(what string, since moment, limit time.Duration, through ...*node) {
	l.t.Helper()
	l.awaitFlow(through...)
	var longest time.Duration
	var worst flow
	to := now()
	for f, calls := range l.flows(since, through) {
		if wait := longestWait(calls, since, to); wait > longest {
			longest, worst = wait, f
		}
	}
	l.t.Logf("%s  %-44s longest wait %4.1f s, for the %s", clockOf(since), what, longest.Seconds(), worst.name)
	if longest > limit {
		l.t.Errorf("%s: that wait is over %s:\n%s", what, limit, l.explain(worst.place+" ", since))
	}
}

// drain empties every place that was sent to, and returns the places. Any load must have stopped.
func (r *recorder) drain(c *cluster, through *node) []string {
	c.t.Helper()
	places := map[string][]string{}
	for _, s := range r.sends {
		if sessions := places[s.place]; s.session != "" && !slices.Contains(sessions, s.session) {
			places[s.place] = append(sessions, s.session)
		} else {
			places[s.place] = sessions
		}
	}
	ctx, cancel := context.WithCancel(c.t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	for place, sessions := range places {
		for _, session := range sessions {
			running.Go(func() { r.consume(ctx, through, place, []string{session}, patience, 0) })
		}
		for i := 0; i < 4 && sessions == nil; i++ {
			running.Go(func() { r.consume(ctx, through, place, nil, patience, 0) })
		}
	}
	// A forward may pass between the readings of two entities, but not of all the chain's in several rounds.
	for range 4 {
		eventually(c.t, "every entity to be empty", func() error {
			var list wire.EntityList
			if err := through.call("GET", "/-/api/entities?limit=500", nil, &list); err != nil {
				return err
			}
			for _, e := range list.Entities {
				if e.Unavailable || e.Counts != (wire.Counts{}) {
					return fmt.Errorf("%+v", e)
				}
			}
			return nil
		})
	}
	return slices.Sorted(maps.Keys(places))
}
