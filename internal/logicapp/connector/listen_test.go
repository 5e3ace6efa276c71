package connector

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/storage"
)

func TestATriggerWaitsForItsEntity(t *testing.T) {
	inEachForm(t, func(r *rig) {
		r.run(r.autoComplete(), r.tell(r.content("triggerBody()")))
		r.wantMention(r.workflow().Trigger.Problem, `"shop/in`)
		r.create(false)
		r.pass(time.Second)
		r.want("problem", r.workflow().Trigger.Problem, "")
		r.send("a")
		r.want("sent on", r.bodies(r.out()), "a")
		r.want("left", r.bodies(r.in()), "")
	})
}

func TestABatchWithoutSplitOnIsOneRun(t *testing.T) {
	inEachForm(t, func(r *rig) {
		r.create(false)
		r.send("a", "b", "c")
		r.run(r.step("receive*Messages", "get messages/batch/head", "maxMessageBatchSize|maxMessageCount", 2)+oneRun, r.tell("length(triggerBody())"))
		r.want("sizes", r.bodies(r.out()), "2 1")
	})
}

func TestTheManagedTriggersOfOneMessage(t *testing.T) {
	for route, left := range map[string]string{"get messages/head": "", "get messages/head/peek": "a"} {
		inBubble(t, form{managed: true}, func(r *rig) {
			r.create(false)
			r.run(r.step("", route, "queueType", "Main"), r.tell(r.content("triggerBody()")))
			r.send("a")
			r.want(route, r.bodies(r.out())+"/"+r.bodies(r.in()), "a/"+left)
		})
	}
}

func TestATriggerOnADeadLetterQueue(t *testing.T) {
	inEachForm(t, func(r *rig) {
		r.create(false)
		r.send("a")
		must(0, r.in().DeadLetter(r.Context(), must(r.in().Receive(r.Context())), "Late", ""))
		trigger := r.step("", "get messages/batch/head", either(r.topic, "subscriptionType", "queueType"), "DeadLetter") + split
		if !r.managed {
			trigger = strings.NewReplacer(`"s"`, `"s/$deadletterqueue"`, `"queueName":"shop/in"`, `"queueName":"shop/in/$DeadLetterQueue"`).Replace(r.autoComplete())
		}
		r.run(trigger, r.tell("triggerBody()"+either(r.managed, ".Properties", ".userProperties")+".DeadLetterReason"))
		r.want("reason", r.bodies(r.out()), "Late")
		r.want("left", r.bodies(r.in().DeadLetters()), "")
	})
}

func TestMessagesWaitInTheQueueWhileRunsAreAtTheirLimit(t *testing.T) {
	inEachForm(t, func(r *rig) {
		r.create(false)
		r.run(r.autoComplete()+oneRun, wait(10), r.tell(r.content("triggerBody()")))
		r.send("a", "b", "c")
		r.want("waiting", r.bodies(r.in()), "b c")
		r.pass(time.Minute)
		r.want("in order", r.bodies(r.out()), "a b c")
	})
}

func TestATriggerDoesNotLockAWholeBacklog(t *testing.T) {
	inBubble(t, form{}, func(r *rig) {
		r.create(false)
		w := &window{locked: maxLocked - 1, freed: make(chan struct{}, 1)}
		r.send("a")
		held, m := r.connectors.held, must(r.in().Receive(r.Context()))
		held.took(held.open("run", r.in(), nil, w), []*broker.ReceivedMessage{m})
		var room atomic.Int64
		go func() { room.Store(int64(must(held.room(r.Context(), w)))) }()
		r.run(onRequest)
		r.want("room while it is full", room.Load(), 0)
		r.connectors.Ended("run")
		r.pass(time.Second)
		r.want("room", room.Load(), 1)
	})
}

func TestAMessageThatCannotStartARunIsDeadLettered(t *testing.T) {
	inBubble(t, form{}, func(r *rig) {
		r.create(false)
		r.send("1", "x", "0")
		r.run(r.autoComplete()+`, "conditions": [{"expression": "@greater(int(triggerBody().contentData), 0)"}]`, r.tell(r.content("triggerBody()")))
		r.want("started", r.bodies(r.out()), "1")
		r.want("left", r.bodies(r.in()), "")
		r.want("dead", r.bodies(r.in().DeadLetters()), "x")
		r.want("reason", r.peek(r.in().DeadLetters())[0].DeadLetterReason, "WorkflowTriggerFailed")
	})
}

// mortal is a store that takes a number of commits, and then none.
type mortal struct {
	storage.Store
	left atomic.Int64
}

func (m *mortal) Commit(groups ...[]storage.Op) error {
	if m.left.Add(-1) < 0 {
		return errors.New("the power is off")
	}
	return m.Store.Commit(groups...)
}

func TestACrashAtAnyCommitRepeatsAndLosesNothing(t *testing.T) {
	for commits, survived := int64(0), false; !survived && !t.Failed(); commits++ {
		inBubble(t, form{}, func(r *rig) {
			disk := &mortal{Store: storage.NewMemory()}
			disk.left.Store(1000)
			r.close()
			r.open(disk)
			r.create(false)
			w := parse(r.autoComplete(), r.tell(r.content("triggerBody()")))
			must(0, r.start(w))
			disk.left.Store(1 + commits)
			must(must(r.connectors.target("shop/in")).SendBatch(r.Context(), []broker.Message{{Body: []byte("a")}, {Body: []byte("b")}}))
			r.pass(time.Second)
			survived = disk.left.Load() >= 0

			r.close()
			r.open(disk.Store)
			must(0, r.start(w))
			r.pass(time.Minute)
			r.want(fmt.Sprint("sent after ", commits, " commits"), slices.Sorted(strings.FieldsSeq(r.bodies(r.out()))), "[a b]")
			r.want("runs", r.workflow().Finished, 2)
			r.want("left", r.bodies(r.in()), "")
		})
	}
}

func TestATriggerGoesOnAfterAReset(t *testing.T) {
	inBubble(t, form{}, func(r *rig) {
		r.create(true)
		r.run(r.onSession(), r.tell(r.content("triggerBody()")), wait(30))
		r.send("x:a")
		must(actors.Plumbing{Namespace: r.namespace}.Reset(r.Context()))
		must(0, r.engine.Restart(r.Context()))
		r.send("x:b")
		r.want("sent", r.bodies(r.out()), "b")
	})
}

func TestAutoCompleteTakesFromAnySession(t *testing.T) {
	inEachForm(t, func(r *rig) {
		r.create(true)
		r.run(r.step("receive*Messages", "get messages/batch/head", "isSessionsEnabled|sessionId", either(r.managed, "Next Available", "@true"))+split, r.tell(r.content("triggerBody()")))
		r.send("x:a", "y:b", "x:c")
		r.send("x:d")
		r.want("sent, and left", r.told()+"/"+r.bodies(r.in()), "a b c d/")
	})
}
