package depot_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/depot"
	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/storagetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig is a depot with a plain lane and one with sessions.
type rig struct {
	*testing.T
	*depot.Depot
	ctx         context.Context
	store       *storagetest.Faulty
	clock       *clockx.Shiftable
	ns          *actors.Namespace
	work, inbox *depot.Lane
}

func withRig(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, ctx: t.Context(), store: storagetest.NewFaulty(storage.NewMemory()), clock: clockx.NewShiftable(clockx.Real())}
		r.clock.Freeze()
		r.open()
		defer func() { check(r.ns.Close(context.Background())) }()
		test(r)
	})
}

func (r *rig) open() {
	r.ns = must(actors.Open(r.ctx, actors.Options{Store: storage.NewHandle(r.store), Clock: r.clock, Logger: slog.New(slog.DiscardHandler)}))
	r.Depot = must(depot.Open(r.ctx, r.ns, "test/one", "first"))
	r.work = must(r.OpenLane(r.ctx, "Work", depot.LaneConfig{Detail: 7}))
	r.inbox = must(r.OpenLane(r.ctx, "inbox", depot.LaneConfig{Sessions: true}))
}

func (r *rig) restart() {
	check(r.ns.Close(r.ctx))
	r.open()
}

func (r *rig) do(plan func(*depot.Tx)) error {
	return r.Update(r.ctx, func(tx *depot.Tx) error { plan(tx); return nil })
}

func (r *rig) want(got, want any) {
	r.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		r.Errorf("got %v, want %v", got, want)
	}
}

func (r *rig) wantError(got, want error) {
	r.Helper()
	if !errors.Is(got, want) {
		r.Errorf("got %v, want %v", got, want)
	}
}

func (r *rig) records(prefix, from string) (all []string) {
	check(r.View(func(records *depot.Records) error {
		for key, value := range records.Scan(prefix, from) {
			all = append(all, key+"="+string(value))
		}
		return nil
	}))
	return all
}

func (r *rig) bodies(l *depot.Lane) (all []string) {
	for _, m := range must(l.Peek(r.ctx, 0, 250)) {
		all = append(all, string(m.Body))
	}
	return all
}

func (r *rig) advance(d time.Duration) {
	check(actors.Plumbing{Namespace: r.ns}.Advance(r.ctx, d, r.clock.Advance))
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func text(body string) broker.Message { return broker.Message{Body: []byte(body), SessionID: "s"} }

func TestAllOfItOutlastsARestart(t *testing.T) {
	withRig(t, func(r *rig) {
		check(r.do(func(tx *depot.Tx) {
			tx.Send(text("both"), r.work, r.inbox)
			tx.Send(text("one"), r.work)
			tx.Save("count", 2)
			tx.Put("empty", nil)
		}))
		check(r.SetDetail(r.ctx, "second"))
		r.restart()

		r.want(r.bodies(r.work), "[both one]")
		r.want(r.bodies(r.inbox), "[both]")
		r.want(r.records("", ""), "[count=2 empty=]")
		var word string
		var number int
		check(errors.Join(r.Detail(&word), r.work.Detail(&number)))
		r.want([]any{r.Name(), word, r.work.Name(), number}, "[test/one second Work 7]")
	})
}

func TestClientsCannotSeeIt(t *testing.T) {
	withRig(t, func(r *rig) {
		_, err := r.ns.Topic("$test/one")
		r.wantError(err, broker.ErrEntityNotFound)
		r.wantError(r.ns.DeleteTopic(r.ctx, "$test/one"), broker.ErrEntityNotFound)
		_, err = r.ns.CreateTopic(r.ctx, "$test/two", broker.TopicConfig{})
		r.wantError(err, broker.ErrInvalidArgument)
		_, err = r.ns.CreateQueue(r.ctx, "q", broker.QueueConfig{ForwardTo: "$test/one"})
		r.wantError(err, broker.ErrInvalidArgument)
		_, err = r.ns.CreateQueue(r.ctx, "q", broker.QueueConfig{LockDuration: journal.Unending})
		r.wantError(err, broker.ErrInvalidArgument)
		r.want(len(r.ns.Topics())+len(must(actors.Plumbing{Namespace: r.ns}.Examine(r.ctx))), 0)
	})
}

func TestScansKeepToTheirPrefix(t *testing.T) {
	withRig(t, func(r *rig) {
		check(r.do(func(tx *depot.Tx) {
			for _, key := range []string{"a", "b/1", "b/2", "b/\xff", "b0", "c"} {
				tx.Put(key, nil)
			}
		}))
		r.want(r.records("b/", ""), "[b/1= b/2= b/\xff=]")
		r.want(r.records("b/", "b/2"), "[b/2= b/\xff=]")
		r.want(r.records("b/\xff", ""), "[b/\xff=]")
		r.want(r.records("b/", "c"), "[]")
		check(r.do(func(tx *depot.Tx) { tx.DeleteAll("b/"); tx.Delete("a"); tx.Put("b/3", nil) }))
		r.want(r.records("", ""), "[b/3= b0= c=]")
	})
}

func TestConcurrentUpdatesLoseNothing(t *testing.T) {
	withRig(t, func(r *rig) {
		var group sync.WaitGroup
		for range 8 {
			group.Go(func() {
				for range 25 {
					check(r.do(func(tx *depot.Tx) {
						var n int
						tx.Load("n", &n)
						tx.Save("n", n+1)
						tx.Send(text(strconv.Itoa(n)), r.work)
					}))
				}
			})
		}
		group.Wait()
		r.want(r.records("", ""), "[n=200]")
		for i, body := range r.bodies(r.work) {
			r.want(body, i)
		}
	})
}

func TestStaleReadsArePlannedAgain(t *testing.T) {
	get, put := func(tx *depot.Tx) { tx.Get("k/1") }, func(tx *depot.Tx) { tx.Put("k/1", nil) }
	scan := func(tx *depot.Tx) {
		for range tx.Scan("k/", "") {
			break
		}
	}
	for name, c := range map[string]struct {
		read, meanwhile func(*depot.Tx)
		refusal         error
		plans           int
	}{
		"the same key":        {get, put, nil, 2},
		"another key":         {get, func(tx *depot.Tx) { tx.Put("k/10", nil) }, nil, 1},
		"new under a scan":    {scan, put, nil, 2},
		"beside a scan":       {scan, func(tx *depot.Tx) { tx.Put("k", nil) }, nil, 1},
		"a deleted range":     {get, func(tx *depot.Tx) { tx.DeleteAll("k") }, nil, 2},
		"a stale refusal":     {get, put, broker.ErrNotAllowed, 2},
		"a write and no read": {put, put, nil, 1},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				plans := 0
				check(r.Update(r.ctx, func(tx *depot.Tx) error {
					c.read(tx)
					if plans++; plans > 1 {
						return nil
					}
					check(r.do(c.meanwhile))
					return c.refusal
				}))
				r.want(plans, c.plans)
			})
		})
	}
}

func TestAPlanFarBehindIsMadeAgain(t *testing.T) {
	withRig(t, func(r *rig) {
		plans := 0
		check(r.do(func(tx *depot.Tx) {
			tx.Get("k")
			if plans++; plans > 1 {
				return
			}
			check(r.do(func(tx *depot.Tx) {
				tx.Put("k", nil)
				for range 40_000 {
					tx.Delete("other")
				}
			}))
			check(r.do(func(tx *depot.Tx) { tx.Delete("other") })) // the write to k is forgotten by now
		}))
		r.want(plans, 2)
	})
}

func TestARefusedOrFencedUpdateChangesNothing(t *testing.T) {
	withRig(t, func(r *rig) {
		check(r.do(func(tx *depot.Tx) { tx.Send(text("job"), r.work) }))
		stale := must(r.work.Receive(r.ctx))
		check(r.work.Abandon(r.ctx, stale))
		r.wantError(r.do(func(tx *depot.Tx) {
			tx.Put("result", nil)
			tx.Send(text("done"), r.inbox)
			tx.Complete(r.work, stale)
		}), broker.ErrMessageLockLost)
		r.wantError(r.Update(r.ctx, func(tx *depot.Tx) error {
			tx.Get("result")
			tx.Put("result", nil)
			tx.Send(text("done"), r.inbox)
			return broker.ErrNotAllowed
		}), broker.ErrNotAllowed)
		r.want([]any{r.records("", ""), r.bodies(r.work), r.bodies(r.inbox)}, "[[] [job] []]")
	})
}

func TestAzuresLimitsDoNotApply(t *testing.T) {
	withRig(t, func(r *rig) {
		check(r.do(func(tx *depot.Tx) {
			tx.Send(broker.Message{Body: make([]byte, 3<<20)}, r.work)
			for range 1000 {
				tx.Send(text("x"), r.work)
			}
		}))
		for range 20 {
			check(r.work.Abandon(r.ctx, must(r.work.Receive(r.ctx))))
		}
		all := must(r.work.ReceiveBatch(r.ctx, actors.ReceiveOptions{Max: 2000}))
		r.want([]int{len(all), all[0].DeliveryCount}, "[1001 21]")
		r.advance(365 * 24 * time.Hour)
		check(r.do(func(tx *depot.Tx) { tx.Complete(r.work, all...) }))
	})
}

func TestASessionCancelsItsOwnTimers(t *testing.T) {
	withRig(t, func(r *rig) {
		timer := func(session broker.SessionID, body string) broker.Message {
			return broker.Message{SessionID: session, Body: []byte(body), ScheduledEnqueueTime: r.clock.Now().Add(time.Hour)}
		}
		check(r.do(func(tx *depot.Tx) {
			for _, m := range []broker.Message{text("locked"), text("waiting"), timer("s", "old"), timer("t", "other")} {
				tx.Send(m, r.inbox)
			}
		}))
		r.restart()
		must(must(r.inbox.AcceptSession(r.ctx, "s")).Receive(r.ctx))
		check(r.do(func(tx *depot.Tx) { tx.Send(timer("s", "new"), r.inbox); tx.CancelTimers(r.inbox, "s") }))
		r.want(r.bodies(r.inbox), "[locked waiting other new]")
		check(r.do(func(tx *depot.Tx) { tx.ClearSession(r.inbox, "s"); tx.ClearSession(r.inbox, "unknown") }))
		r.want(r.bodies(r.inbox), "[locked other]")

		_, err := r.inbox.TryAcceptNextSession(r.ctx)
		r.wantError(err, broker.ErrNoSession)
		r.advance(time.Hour)
		r.want(must(r.inbox.TryAcceptNextSession(r.ctx)).ID(), "t")
	})
}

func TestMessagesPassBothWays(t *testing.T) {
	withRig(t, func(r *rig) {
		q := must(r.ns.CreateQueue(r.ctx, "q", broker.QueueConfig{}))
		check(r.do(func(tx *depot.Tx) { tx.SendTo(q, text("out")) }))
		var tx actors.Transaction
		tx.Complete(q, must(q.Receive(r.ctx)))
		tx.Send(r.Target(), broker.Message{Body: []byte("back"), To: depot.Address(r.work)})
		check(tx.Commit(r.ctx))
		r.want(string(must(r.work.Receive(r.ctx)).Body), "back")

		check(r.ns.UpdateQueue(r.ctx, "q", broker.QueueConfig{SendDisabled: true}))
		check(r.do(func(tx *depot.Tx) { tx.SendTo(q, text("refused")) }))
		r.want(must(r.Returned().Receive(r.ctx)).DeadLetterReason, broker.ReasonTargetDisabled)
	})
}

func TestAwaitEndsOnceTheWriteIsStored(t *testing.T) {
	withRig(t, func(r *rig) {
		await := func(key string) chan error {
			done := make(chan error, 1)
			go func() { done <- r.Await(r.ctx, key, func(v *depot.Records) bool { return v.Get(key) != nil }) }()
			return done
		}
		written, never := await("k"), await("never")
		hold := r.store.HoldCommits()
		go func() { check(r.do(func(tx *depot.Tx) { tx.Put("k", nil) })) }()
		synctest.Wait()
		r.want(len(written), 0)
		hold.Release()
		check(<-written)
		check(r.Delete(r.ctx))
		r.wantError(<-never, broker.ErrEntityNotFound)
	})
}

func TestAResetKeepsOnlyTheDetails(t *testing.T) {
	withRig(t, func(r *rig) {
		check(r.do(func(tx *depot.Tx) { tx.Put("k", nil); tx.Send(text("job"), r.work) }))
		r.want(must(actors.Plumbing{Namespace: r.ns}.Reset(r.ctx)), 1)
		r.want([]any{r.records("", ""), r.bodies(r.work), len(r.Lanes())}, "[[] [] 2]")
	})
}

func TestAnAdvanceLetsConsumersActAtEveryDeadline(t *testing.T) {
	withRig(t, func(r *rig) {
		start := r.clock.Now()
		check(r.do(func(tx *depot.Tx) {
			tx.Send(text("nobody takes this"), r.inbox)
			tx.Send(text("job"), r.work)
		}))
		tries := make(chan time.Duration, 100)
		go func() {
			for m, err := r.work.Receive(r.ctx); err == nil; m, err = r.work.Receive(r.ctx) {
				check(clockx.SleepUntil(r.ctx, clockx.Real(), clockx.Real().Now().Add(time.Second))) // a slow call
				tries <- r.clock.Now().Sub(start)
				check(r.work.Settle(r.ctx, broker.Settlement{Outcome: broker.Abandon, Delay: 7 * time.Hour}, m))
			}
		}()
		r.advance(24 * time.Hour)
		close(tries)
		var got []time.Duration
		for try := range tries {
			got = append(got, try)
		}
		r.want(got, "[0s 7h0m0s 14h0m0s 21h0m0s]")
	})
}

func TestOnlyAStoreWithADepotNeedsTheNewerFormat(t *testing.T) {
	store := storage.NewMemory()
	ns := must(actors.Open(t.Context(), actors.Options{Store: storage.NewHandle(store)}))
	defer ns.Close(context.Background())
	version := func() byte { return must(store.Get(journal.FormatOp().Key))[0][7] }
	must(ns.CreateQueue(t.Context(), "q", broker.QueueConfig{}))
	before := version()
	must(depot.Create(t.Context(), ns, "d", nil))
	if after := version(); before != 1 || after != 2 {
		t.Errorf("the format went from %d to %d, want from 1 to 2", before, after)
	}
}
