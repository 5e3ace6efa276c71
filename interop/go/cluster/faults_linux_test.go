package cluster

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

const (
	failover = 10 * time.Second // what the docs promise after an owner's death
	handover = 4 * time.Second  // less than it would take to wait for a lease
	outlast  = 7 * time.Second  // longer than a lease
)

func TestHistoryUnderFaults(t *testing.T) {
	t.Parallel()
	c := newCluster(t, *full)
	c.start()
	pace, least := 150*time.Millisecond, 100
	if *full {
		pace, least = 80*time.Millisecond, 2000
	}
	r := &run{load: c.startLoad(pace), contested: map[*node]string{}, doubted: map[*node]string{}, idle: map[*node]string{}}
	t.Cleanup(r.background.Wait)
	for _, n := range c.nodes {
		r.contested[n] = c.sessionQueueOn(n, "side")
		r.doubted[n] = c.entityOn(n, "queue", "side", deduplicating(settingsOf("20s")))
		r.idle[n] = c.entityOn(n, "queue", "side", deduplicating(settingsOf("5s")))
	}
	r.awaitFlow(c.nodes...)

	if *full {
		for _, n := range c.nodes {
			r.kill(n)
			r.freeze(n)
		}
		r.partitions()
		r.restartAtOnce(c.nodes[1])
		r.restartDatabase("the database stops for a while", c.database.Stop, outlast)
		r.restartEtcd("etcd is down for a while", c.etcd.Stop, outlast)
		r.restartEtcd("etcd loses its data", c.etcd.Wipe, 0)
		r.killWithoutEtcd(c.nodes[2])
	} else {
		r.kill(c.nodes[0])
		r.freeze(c.nodes[1])
	}
	r.restartDatabase("the database crashes", c.database.Kill, 0)
	r.restartEtcd("etcd restarts", c.etcd.Stop, 0)
	r.roll() // last, so that what is drained was read from the database

	r.stop()
	r.background.Wait()
	places := slices.DeleteFunc(r.drain(c, c.nodes[0]), func(place string) bool { return strings.HasPrefix(place, "side") })
	t.Log(&r.history)
	if faults := r.check(places, least); faults != nil {
		t.Errorf("%d promises were broken:\n%s", len(faults), strings.Join(faults[:min(len(faults), 40)], "\n"))
	}
}

// A run is a load, and the faults that strike it one after another.
type run struct {
	*load
	contested  map[*node]string // a queue with sessions that each owns
	contests   int
	doubted    map[*node]string // and one without
	idle       map[*node]string // and one that is empty
	background sync.WaitGroup
}

func (r *run) kill(victim *node) {
	r.lose(victim, "is killed", true, func() func() {
		victim.kill()
		return victim.start
	})
}

func (r *run) freeze(victim *node) {
	r.lose(victim, "is paused", true, func() func() {
		victim.freeze()
		return func() { victim.signal(syscall.SIGCONT) }
	})
}

func (r *run) partitions() {
	a, b, c := r.nodes[0], r.nodes[1], r.nodes[2]
	r.lose(a, "loses the database", true, func() func() { return a.cut(r.t, databaseHost) })
	r.lose(b, "loses etcd", false, func() func() { return b.cut(r.t, etcdHost) })
	r.lose(c, "loses all but its clients", true, func() func() { return c.cut(r.t, databaseHost, etcdHost, a.host, b.host) })
	r.lose(b, "loses the database and its peers", true, func() func() { return b.cut(r.t, databaseHost, a.host, c.host) })

	// Both sides keep their leases, so nothing moves, and each serves only its own.
	mend := a.cut(r.t, b.host, c.host)
	pause(r.t.Context(), outlast)
	mend()
	r.wantUsable("node 0 finds its peers again", now(), failover, r.nodes...)
}

// lose takes a node away until the others have its entities, and then brings it back.
// It is gone if they do not hear from it, or it serves no more clients.
func (r *run) lose(victim *node, how string, gone bool, strike func() (mend func())) {
	others := r.without(victim)
	contests := []*contest{r.newContest(victim, victim), r.newContest(victim, others[0])}
	if gone { // its clients' sessions on other nodes must come free too
		contests = append(contests, r.newContest(others[0], victim))
	}
	wantWoken := r.waitIdly(victim, others[0])
	settle := r.holdInDoubt(victim, others[0])
	mend := strike()
	struck := now()
	settle()
	r.settle(others...)
	r.wantUsable(fmt.Sprint(victim, " ", how), struck, failover, others...)
	wantWoken()
	for _, c := range contests {
		c.challenge(others[1])
	}
	mend()
	mended := now()
	var deciding sync.WaitGroup
	for _, c := range contests {
		deciding.Go(c.decide)
	}
	deciding.Wait()
	r.settle(r.nodes...)
	r.wantUsable(fmt.Sprint(victim, " is back"), mended, failover, others...)
	r.awaitFlow(r.nodes...)
}

// A supervisor does this. The new process finds the old one's lease under its own address.
func (r *run) restartAtOnce(victim *node) {
	victim.kill()
	struck := now()
	victim.start()
	r.settle(r.nodes...)
	r.wantUsable(fmt.Sprint(victim, " is killed and restarted"), struck, failover, r.nodes...)
}

func (r *run) killWithoutEtcd(victim *node) {
	r.etcd.Stop()
	r.lose(victim, "is killed while etcd is down", true, func() func() {
		victim.kill()
		return func() {
			r.etcd.Restart()
			victim.start()
		}
	})
}

func (r *run) restartDatabase(what string, stop func(), down time.Duration) {
	stop()
	if pause(r.t.Context(), down); down >= outlast {
		for _, n := range r.nodes {
			if err := n.call("GET", "/health", nil, nil); err == nil || !strings.Contains(err.Error(), "503") {
				r.t.Errorf("without a database, the health of %s is %v", n, err)
			}
		}
	}
	check(r.t, r.database.Start())
	back := now()
	r.settle(r.nodes...)
	r.wantUsable(what+", and is back", back, failover, r.nodes...)
}

func (r *run) restartEtcd(what string, stop func(), down time.Duration) {
	struck := now()
	stop()
	pause(r.t.Context(), down)
	r.etcd.Restart()
	if *full {
		pause(r.t.Context(), outlast) // or else the roll shows any harm
	}
	r.settle(r.nodes...)
	r.wantUsable(what, struck, handover, r.nodes...)
}

func (r *run) roll() {
	for _, n := range r.nodes {
		struck := now()
		n.stop()
		r.settle(r.without(n)...)
		n.start()
		r.settle(r.nodes...)
		r.wantUsable(fmt.Sprint(n, " is rolled"), struck, handover, r.without(n)...)
		r.awaitFlow(n)
	}
}

// holdInDoubt receives messages that are to be completed just after their owner's fault.
// These calls have time for the SDK's retries, which must not end in a false success.
func (r *run) holdInDoubt(owner, through *node) (settle func()) {
	queue, ctx := r.doubted[owner], r.t.Context()
	p := r.producer(through, direct(queue), "")
	defer p.close()
	var holders []*consumer
	for i := range 6 {
		eventually(r.t, "a message to be sent", func() error { return p.send(ctx, fmt.Sprint("d", r.contests, "-", i)) })
		holders = append(holders, r.hold(through, queue, ""))
	}
	return func() {
		for _, h := range holders {
			r.background.Go(func() {
				_ = h.complete(ctx, 2*callLimit) // the history has the outcome
				h.close()
			})
		}
	}
}

// waitIdly leaves a receiver with credit at an empty queue. It must not stay with the old owner.
func (r *run) waitIdly(owner, through *node) (wantWoken func()) {
	queue, ctx := r.idle[owner], r.t.Context()
	waiter, err := r.consumer(ctx, through, queue, "")
	check(r.t, err)
	ended := make(chan error, 1)
	r.background.Go(func() {
		defer waiter.close()
		err := waiter.receive(ctx, 2*patience)
		if err == nil {
			err = waiter.complete(ctx, settleLimit)
		}
		ended <- err // after an error, an application receives again
	})
	return func() {
		p := r.producer(through, direct(queue), "")
		defer p.close()
		eventually(r.t, "a message to be sent", func() error { return p.send(ctx, fmt.Sprint("i", r.contests)) })
		if await(r.t, "an idle receiver to get a message or an error", ended) != nil {
			next := r.hold(through, queue, "")
			defer next.close()
			check(r.t, next.complete(ctx, callLimit))
		}
	}
}

// A contest is a session that one receiver holds through a fault of its owner or its
// own node, and that a rival then takes. The first then tries to settle.
type contest struct {
	*run
	queue, session string
	first, rival   *consumer
}

func (r *run) newContest(owner, through *node) *contest {
	r.contests++
	c := &contest{run: r, queue: r.contested[owner], session: fmt.Sprint("c", r.contests)}
	p := r.producer(through, direct(c.queue), c.session)
	defer p.close()
	for i := range 2 {
		eventually(r.t, "a contested message to be sent", func() error { return p.send(r.t.Context(), fmt.Sprint(c.session, "-", i)) })
	}
	c.first = c.hold(through, c.queue, c.session)
	return c
}

func (c *contest) challenge(through *node) { c.rival = c.hold(through, c.queue, c.session) }

func (c *contest) decide() {
	if c.first.complete(c.t.Context(), settleLimit) == nil {
		c.t.Errorf("the holder of the session %s could settle after another had taken it", c.session)
	}
	c.first.close()
	c.rival.close()
}
