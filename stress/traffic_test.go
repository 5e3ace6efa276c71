package stress

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/storagetest"
	"github.com/peeklock/peeklock/stress/internal/model"
)

// The traffic storm runs in this namespace. Arrows are forwards, and a
// transaction completes jobs while it sends to jobs, receipts and events.
//
//	events ┬ all, red, sessions            ping ⇄ pong
//	       └ relay → first → second → sink ← side

const (
	trafficGoroutines = 60
	trafficTurns      = 8 // for each goroutine in a wave

	jobs      = "jobs"
	receipts  = "receipts"
	sink      = "sink"
	allEvents = topicName + "/all"
	redEvents = topicName + "/red"
	bySession = topicName + "/sessions"
	relay     = topicName + "/relay"
	loopEnd   = "the dead letters of ping and pong"

	// What a transaction sends to jobs is scheduled this far ahead, so that no worker takes it.
	afterTheStorm = 24 * time.Hour
)

func trafficLayout() (ops []model.Op) {
	add := func(kind model.Kind, path, forwardTo string, rules ...model.Rule) {
		config := model.Config{Lock: 6 * time.Second, MaxDeliveries: 1000, Sessions: path == bySession, ForwardTo: forwardTo}
		ops = append(ops, model.Op{Kind: kind, Path: path, Config: config, Rules: rules})
	}
	for _, q := range [][2]string{{jobs}, {receipts}, {sink}, {"side", sink}, {"second", sink}, {"first", "second"}, {"ping"}, {"pong", "ping"}} {
		add(model.CreateQueue, q[0], q[1])
	}
	add(model.CreateTopic, topicName, "")
	add(model.Subscribe, allEvents, "", model.Rule{Name: "always", Filter: model.Always}, model.Rule{Name: "also", Filter: model.XIsOne})
	add(model.Subscribe, redEvents, "", model.Rule{Name: "red", Filter: model.XIsOne})
	add(model.Subscribe, bySession, "")
	add(model.Subscribe, relay, "first")
	add(model.Update, "ping", "pong")
	return ops
}

// upset is what happens to the namespace in the middle of a wave.
type upset struct {
	name    string
	faults  bool     // commits fail, before or after they are stored
	closes  bool     // the namespace, which is then opened again
	removes string   // a path
	loses   []string // the places that messages may then fail to reach
}

var upsets = []upset{
	{name: "calm"},
	{name: "failed commits", faults: true},
	{name: "close", closes: true},
	{name: "target deleted", removes: sink, loses: []string{sink}},
	{name: "source deleted", removes: "first", loses: []string{sink}},
	{name: "subscription deleted", removes: relay, loses: []string{sink}},
	{name: "topic deleted", removes: topicName, loses: []string{allEvents, redEvents, bySession, sink}},
}

// ends says whether the upset does away with a path.
func (u upset) ends(path string) bool {
	return u.closes || u.removes == path || u.removes == entityOf(path)
}

func TestTrafficStorm(t *testing.T) {
	seen := tally{}
	for i, u := range upsets {
		t.Run(u.name, func(t *testing.T) {
			for run := 0; run < *scaleFlag && !t.Failed(); run++ {
				// The bubble fails the test if a call never returns or a goroutine is left behind.
				synctest.Test(t, func(t *testing.T) { runTraffic(t, u, diceFor(run*len(upsets)+i), seen) })
			}
		})
	}
	seen.require(t, []string{
		"transaction carried out", "transaction refused", "transaction in doubt", "send carried out", "send in doubt", "lock lost",
		"arrived in " + allEvents, "arrived in " + redEvents, "arrived in " + bySession, "arrived in " + sink, "arrived in " + receipts, "arrived in " + loopEnd,
		"scheduled", "pairs in order", "commit made to fail", "shut down", "entity not found",
	})
}

// traffic is one run of the storm.
type traffic struct {
	*testing.T
	*ledger
	live  *liveNamespace
	disk  *storagetest.Faulty
	upset upset
	paths []string
	at    map[string]*actors.Queue // handles, which outlive their entities
}

func runTraffic(t *testing.T, u upset, d dice, seen tally) {
	s := &traffic{T: t, ledger: newLedger(seen), disk: storagetest.NewFaulty(storage.NewMemory()), upset: u}
	s.live = openLiveNamespace(t, s.disk, slog.New(slog.NewTextHandler(t.Output(), nil)))
	for _, op := range trafficLayout() {
		s.must(op)
		if op.Kind != model.Update {
			s.paths = append(s.paths, op.Path)
		}
	}
	s.wave(d)
	if u.closes {
		s.must(model.Op{Kind: model.Restart})
	}
	s.empty()
	for _, err := range s.audit(u.loses) {
		t.Errorf("broken promise, %v", err)
	}
}

func (s *traffic) must(op model.Op) model.Result {
	r := s.live.do(context.Background(), op)
	if r.Err != "" {
		s.Fatalf("%s: %s", show(op), r.Err)
	}
	return r
}

func (s *traffic) takeHandles() {
	s.at = map[string]*actors.Queue{}
	for _, path := range s.paths {
		if q, err := s.live.lookUp(path); err == nil {
			s.at[path] = q
		}
	}
}

func (s *traffic) wave(d dice) {
	s.takeHandles()
	calm, becalm := context.WithCancel(context.Background())
	var consumers, clients sync.WaitGroup
	for path := range s.at {
		ctx := calm
		if s.upset.ends(path) {
			ctx = context.Background() // if it gets no answer, the bubble deadlocks
		}
		s.consumeAt(ctx, &consumers, path)
	}
	// The upset comes when between a quarter and three quarters of the turns have begun.
	turns := make(chan struct{}, trafficGoroutines*trafficTurns)
	for i := range trafficGoroutines {
		c := &trafficClient{traffic: s, dice: d.fork(), id: i}
		clients.Go(func() {
			for range trafficTurns {
				turns <- struct{}{}
				c.turn()
			}
		})
	}
	for range cap(turns)/4 + d.IntN(cap(turns)/2) {
		<-turns
	}
	if s.upset.closes {
		s.expect(s.live.namespace.Close(context.Background()))
	} else if s.upset.removes != "" {
		s.must(model.Op{Kind: model.Remove, Path: s.upset.removes})
	}
	clients.Wait()
	becalm()
	consumers.Wait()
}

// empty lets every retry, deadline and forward run out, takes what is left, and
// checks that the namespace then holds nothing.
func (s *traffic) empty() {
	s.takeHandles()
	ctx, stop := context.WithCancel(context.Background())
	var consumers sync.WaitGroup
	for path := range s.at {
		s.consumeAt(ctx, &consumers, path)
	}
	consumers.Go(func() { s.consume(ctx, s.at[jobs], jobs) })
	for range 3 { // a fault may be left over, and lose a lock that must then expire
		s.live.clock.Advance(2 * afterTheStorm)
		pause(time.Minute)
	}
	stop()
	consumers.Wait()
	for path := range s.at {
		if stats := s.must(model.Op{Kind: model.Count, Path: path}).Stats; stats != (model.Stats{}) {
			s.Errorf("broken promise, nothing is left behind: %s has %s", path, show(stats))
		}
	}
}

// pause passes the bubble's time, in which an actor waits to reload and a courier to try again.
func pause(d time.Duration) {
	bubble := clockx.Real()
	_ = clockx.SleepUntil(context.Background(), bubble, bubble.Now().Add(d)) // fails only with its context
}

// consumeAt starts a consumer wherever a path can be received from, but for the jobs themselves.
func (s *traffic) consumeAt(ctx context.Context, consumers *sync.WaitGroup, path string) {
	q, deadPlace, strandedPlace := s.at[path], path+" as a dead letter", path+" as a transfer dead letter"
	if path == jobs && s.upset.removes == topicName {
		strandedPlace = allEvents // instead of there, or the topic would have had it twice
	}
	switch {
	case path == "ping" || path == "pong":
		deadPlace = loopEnd
	case s.upset.removes != "" && q.Config().ForwardTo != "":
		deadPlace = sink // it was on its way there
	}
	if path != topicName {
		consumers.Go(func() { s.consume(ctx, q.DeadLetters(), deadPlace) })
	}
	if path != topicName && path != jobs && q.Config().ForwardTo == "" {
		consumers.Go(func() { s.consume(ctx, q, path) })
	}
	consumers.Go(func() { s.consume(ctx, q.TransferDeadLetters(), strandedPlace) })
}

func (s *traffic) consume(ctx context.Context, q *actors.Queue, place string) {
	for {
		messages, err := q.ReceiveBatch(ctx, actors.ReceiveOptions{Max: 20})
		for _, m := range messages {
			s.arrive(place, string(m.Body), arrival{q.Name(), int64(m.SequenceNumber)})
			if place == loopEnd && m.DeadLetterReason != broker.ReasonHopLimit {
				s.Errorf("broken promise, a loop ends at the hop limit: %s has reason %q", m.Body, m.DeadLetterReason)
			}
		}
		if err == nil {
			err = q.Settle(context.Background(), broker.Settlement{Outcome: broker.Complete}, messages...)
		}
		if s.expect(err); errors.Is(err, context.Canceled) || errors.Is(err, broker.ErrClosed) || errors.Is(err, broker.ErrEntityNotFound) {
			return
		}
	}
}

// expect fails the test for an error that nothing in this run explains.
func (s *traffic) expect(err error) {
	switch failure := fromError(err).Err; {
	case err == nil, errors.Is(err, context.Canceled):
	case failure == model.LockLost, failure == model.NoMessage,
		failure == shutDown && s.upset.closes, failure == model.NoEntity && s.upset.removes != "":
		s.note(string(failure))
	case s.upset.faults && (failure == outcomeUnknown || errors.Is(err, broker.ErrUnavailable)):
		pause(time.Second)
	default:
		s.Errorf("unexpected error: %v", err)
	}
}

// trafficClient is one goroutine that sends and commits.
type trafficClient struct {
	*traffic
	dice
	id, sent int
}

func (c *trafficClient) turn() {
	switch n := c.IntN(100); {
	case n < 2:
		c.live.clock.Advance(c.seconds(5))
	case n < 10 && c.upset.faults:
		pick(c.dice, c.disk.RefuseCommit, c.disk.FailAfterCommit)(errors.New("a planted fault"))
		c.note("commit made to fail")
	case n < 40:
		c.work()
	default:
		to, d := pick(c.dice, jobs, jobs, jobs, topicName, topicName, "side", "ping"), &deed{kind: "send"}
		messages := c.messages(d, to, pick(c.dice, 1, 3))
		c.attempt(d, func(ctx context.Context) error {
			_, err := c.at[to].SendBatch(ctx, messages)
			return err
		})
	}
}

// work takes up to two jobs, so that a transaction can find one lock good and the other lost.
func (c *trafficClient) work() {
	var tx actors.Transaction
	d, q := &deed{kind: "transaction"}, c.at[jobs]
	var taken []*broker.ReceivedMessage
	for range 1 + c.IntN(2) {
		m, err := q.TryReceive(context.Background())
		if c.expect(err); err != nil {
			break
		}
		taken = append(taken, m)
		if c.oneIn(25) {
			c.live.clock.Advance(c.seconds(3))
		}
	}
	if taken == nil {
		return
	}
	for _, m := range slices.Backward(taken) { // the older lock, which is lost first, comes last
		tx.Complete(q, m)
		d.completes = append(d.completes, string(m.Body))
	}
	for _, to := range []string{jobs, receipts, topicName} {
		tx.Send(c.at[to], c.messages(d, to, 1+c.IntN(2))...)
	}
	c.attempt(d, tx.Commit)
}

// attempt sometimes cancels the call as it runs.
func (c *trafficClient) attempt(d *deed, call func(context.Context) error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if c.oneIn(10) {
		go cancel()
	}
	d.err = call(ctx)
	c.record(d)
	c.expect(d.err)
}

// messages makes n for an entity, and notes in the deed where each must turn up.
func (c *trafficClient) messages(d *deed, to string, n int) (messages []broker.Message) {
	for range n {
		c.sent++
		p := parcel{name: fmt.Sprintf("c%d-%d", c.id, c.sent), stream: fmt.Sprint(c.id, d.kind, to), places: []string{to}}
		m := broker.Message{Body: []byte(p.name), SessionID: pick[broker.SessionID](c.dice, "a", "b", "c")}
		switch to {
		case "side":
			p.places = []string{sink}
		case "ping":
			p.places = []string{loopEnd}
		case topicName:
			if p.places = []string{allEvents, bySession, sink}; c.oneIn(2) {
				p.places, m.ApplicationProperties = append(p.places, redEvents), map[string]any{"x": "1"}
			}
		}
		switch now := c.live.clock.Now(); {
		case to == jobs && d.completes != nil:
			m.ScheduledEnqueueTime, p.stream = now.Add(afterTheStorm), ""
		case c.oneIn(8):
			m.ScheduledEnqueueTime, p.stream = now.Add(c.seconds(8)), ""
			c.note("scheduled")
		}
		messages, d.parcels = append(messages, m), append(d.parcels, p)
	}
	return messages
}
