package stress

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/stress/internal/model"
)

const (
	stormGoroutines = 300
	stormTurns      = 12 // for each goroutine in a wave
	stormWaves      = 3  // at least
	stormSessions   = 100
)

func stormConfig(sessions bool) model.Config {
	return model.Config{
		Lock: 5 * time.Second, MaxDeliveries: 3, Sessions: sessions, Window: 20 * time.Second,
		KeepExpired: true, MaxSize: roomy, MaxMessageSize: 256 << 10,
	}
}

var (
	plainWeather = []string{
		"complete", "abandon", "delay", "defer", "receive deferred", "dead-letter", "release", "renew", "cancel",
		"duplicate", "redelivery", "lock lost", "no message", "gave up", "outcome unknown",
		"batch", "vanished with a message", "lock expired and message moved on", "scheduled message arrived",
		broker.ReasonExpired, broker.ReasonMaxDeliveryCount,
	}
	sessionWeather = append(slices.Clone(plainWeather),
		"accept", "accept next", "renew session", "close session", "session taken", "session lock lost",
		"vanished with a session", "session changed hands", "session expired and changed hands")
)

func TestStorm(t *testing.T) {
	for name, weather := range map[string][]string{"plain": plainWeather, "sessions": sessionWeather} {
		t.Run(name, func(t *testing.T) {
			config, total := stormConfig(name == "sessions"), tally{}
			for run := 0; run < 2**scaleFlag && !t.Failed(); run++ {
				// The bubble fails the test if a call never returns or a goroutine is left behind.
				synctest.Test(t, func(t *testing.T) {
					s, d := newStorm(openLiveQueue(t, config, run%2 == 0), config), diceFor(run)
					// The scheduler decides much of what happens, so go on until all of it has.
					for wave := 0; wave < stormWaves || wave < 20 && len(s.weather().missing(weather)) > 0; wave++ {
						s.wave(d, stormGoroutines)
					}
					evidence := s.end()
					for promise, check := range checkers {
						if err := check(evidence); err != nil {
							t.Errorf("broken promise, %s: %v", promise, err)
						}
					}
					for what, n := range s.weather() {
						total[what] += n
					}
				})
			}
			total.require(t, weather)
		})
	}
}

// storm is many goroutines that use one queue, and move its clock, all at once.
type storm struct {
	*recorder
	config     model.Config
	sent       atomic.Int64
	goroutines int
	alarms     *clockx.Mock // ends the patience of blocked calls; moves with the queue's clock

	mu       sync.Mutex
	deferred []int64
}

func newStorm(s subject, config model.Config) *storm {
	return &storm{recorder: &recorder{subject: s}, config: config, alarms: clockx.NewMock()}
}

func (s *storm) wave(d dice, goroutines int) {
	ctx, calm := context.WithCancel(context.Background())
	var clients, ticker sync.WaitGroup
	for range goroutines {
		c := &client{s, d.fork()}
		clients.Go(c.run)
	}
	s.goroutines += goroutines
	// Clients move the clock too, but not once they are all blocked. That is just
	// when a bubble's time passes.
	ticker.Go(func() {
		for bubble := clockx.Real(); clockx.SleepUntil(ctx, bubble, bubble.Now().Add(time.Second)) == nil; {
			s.advance(time.Second)
		}
	})
	clients.Wait()
	calm()
	ticker.Wait()
}

// advance cancels calls just as the deadlines that might have served them fall due.
func (s *storm) advance(d time.Duration) {
	s.do(context.Background(), model.Op{Kind: model.Advance, Duration: d})
	s.alarms.Advance(d)
}

func (s *storm) end() *evidence {
	drain(s)
	return gather(s.history(), s.config)
}

// weather counts what has happened so far.
func (s *storm) weather() tally {
	history, t := s.history(), tally{"goroutines": s.goroutines}
	all := leasesOf(history, s.config)
	scheduled, givenBack := map[string]bool{}, map[model.Token]bool{}
	for _, e := range history {
		t.note(e.op, e.result)
		if settles(e.op) || e.op.Kind == model.CloseSession {
			givenBack[e.op.Lock], givenBack[e.op.Session] = true, true
		}
		t.count("batch", len(e.delivered()) > 1)
		for _, m := range e.op.Messages {
			scheduled[m.Body.Text] = m.ScheduledAt > e.clock
		}
	}
	for name, held := range all.byMessage {
		t.count("scheduled message arrived", scheduled[name])
		for i, l := range held {
			t.count("vanished with a message", l.Lock != "" && !givenBack[l.Lock])
			t.count("lock expired and message moved on", l.end == nil && l.session == nil && i+1 < len(held))
		}
	}
	for _, held := range all.bySession {
		for i, l := range held {
			accepted, last := l.grant.result.Session != "", i+1 == len(held)
			t.count("session changed hands", !last)
			t.count("vanished with a session", accepted && !givenBack[l.Lock])
			t.count("session expired and changed hands", accepted && l.end == nil && !last)
		}
	}
	return t
}

// client is one goroutine of a storm. It keeps its tokens to itself.
type client struct {
	*storm
	dice
}

func (c *client) run() {
	for range stormTurns {
		switch n := c.IntN(100); {
		case n < 1 && c.oneIn(3):
			c.advance(c.seconds(pick(c.dice, 1, 2, 8)))
		case n < 35:
			c.send()
		case n < 42:
			c.consume(model.Op{DeadLetters: true})
		case n < 46:
			c.fetchDeferred()
		case n < 85 && c.config.Sessions:
			c.holdSession()
		default:
			c.consume(model.Op{})
		}
	}
}

func (c *client) call(op model.Op) { c.do(context.Background(), op) }

// callImpatiently sometimes cancels the call as it runs. One that blocks is
// canceled after a few seconds of the queue's time at the latest.
func (c *client) callImpatiently(op model.Op, oneIn int) model.Result {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if c.oneIn(oneIn) {
		go cancel()
	} else if op.Wait {
		defer c.alarms.At(c.alarms.Now().Add(c.seconds(6)), cancel).Stop()
	}
	return c.do(ctx, op)
}

func (c *client) sessionID() string { return fmt.Sprint("s", c.IntN(stormSessions)) }

func (c *client) send() {
	op := model.Op{Kind: model.Send}
	for range pick(c.dice, 1, 1, 1, 4) {
		m := model.Message{Body: model.Blob{Text: fmt.Sprint("m", c.sent.Add(1))}, SessionID: c.sessionID(), TTL: c.maybeSeconds(100, 5)}
		if c.oneIn(5) {
			m.ID = fmt.Sprint("id", c.IntN(100))
		}
		if c.oneIn(6) {
			m.ScheduledAt = c.now() + c.seconds(10)
		}
		op.Messages = append(op.Messages, m)
	}
	for i, receipt := range c.callImpatiently(op, 20).Receipts {
		if op.Messages[i].ScheduledAt != 0 && !receipt.Duplicate && c.oneIn(2) {
			c.call(model.Op{Kind: model.Cancel, Numbers: []int64{receipt.Number}})
		}
	}
}

// consume receives from the queue, dead-letter queue or session that from addresses.
func (c *client) consume(from model.Op) {
	op := from
	op.Kind, op.Max, op.Delete = model.Receive, pick(c.dice, 1, 1, 3), c.oneIn(15)
	op.Wait = c.oneIn(2) && (!from.DeadLetters || c.oneIn(4))
	for _, d := range c.callImpatiently(op, 4).Deliveries {
		c.handle(d, from.DeadLetters)
	}
}

func (c *client) handle(d model.Delivery, deadLetters bool) {
	if d.Lock == "" || c.oneIn(10) {
		return // vanish
	}
	op := model.Op{Lock: d.Lock, DeadLetters: deadLetters}
	if c.oneIn(5) {
		op.Kind, op.Duration = model.Renew, c.maybeSeconds(2, 8)
		c.call(op)
	}
	op.Kind, op.Duration = pick(c.dice, stormOutcomes...), 0
	if op.Kind == model.Abandon {
		op.Duration = c.maybeSeconds(4, 3)
	}
	if c.callImpatiently(op, 30).Err == "" && op.Kind == model.Defer {
		c.mu.Lock()
		c.deferred = append(c.deferred, d.Number)
		c.mu.Unlock()
	}
	if c.oneIn(10) {
		c.call(model.Op{Kind: model.Complete, Lock: d.Lock, DeadLetters: deadLetters}) // with a spent token, as a rule
	}
}

var stormOutcomes = slices.Concat(
	slices.Repeat([]model.Kind{model.Complete}, 6), slices.Repeat([]model.Kind{model.Abandon}, 5),
	[]model.Kind{model.Defer, model.DeadLetter, model.Release})

func (c *client) fetchDeferred() {
	c.mu.Lock()
	recent := c.deferred[max(len(c.deferred)-10, 0):]
	c.mu.Unlock()
	if len(recent) > 0 {
		op := model.Op{Kind: model.ReceiveDeferred, Numbers: []int64{pick(c.dice, recent...)}}
		for _, d := range c.callImpatiently(op, 4).Deliveries {
			c.handle(d, false)
		}
	}
}

func (c *client) holdSession() {
	accept := model.Op{Kind: model.AcceptNext, Wait: c.oneIn(2)}
	if c.oneIn(4) {
		accept = model.Op{Kind: model.Accept, SessionID: c.sessionID()}
	}
	accepted := c.callImpatiently(accept, 4)
	if accepted.Err != "" {
		return
	}
	session := model.Op{Session: accepted.Session, SessionID: accepted.SessionID}
	for range 1 + c.IntN(3) {
		c.consume(session)
		if c.oneIn(4) {
			renew := session
			renew.Kind, renew.Duration = model.RenewSession, c.maybeSeconds(2, 8)
			c.call(renew)
		}
	}
	if !c.oneIn(8) { // or vanish
		session.Kind = model.CloseSession
		c.callImpatiently(session, 30)
	}
}
