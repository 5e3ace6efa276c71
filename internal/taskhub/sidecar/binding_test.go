package sidecar

import (
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/consumers"
	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/storagetest"
	"github.com/peeklock/peeklock/internal/taskhub"
	"github.com/peeklock/peeklock/internal/wire"
)

func (f *fixture) queue() *actors.Queue {
	if q, err := f.namespace.Queue("jobs"); err == nil {
		return q
	}
	return must(f.namespace.CreateQueue(f.Context(), "jobs", broker.QueueConfig{}))
}

func (f *fixture) enqueue(messages ...broker.Message) {
	var tx actors.Transaction
	tx.Send(f.queue(), messages...)
	check(tx.Commit(f.Context()))
}

func (f *fixture) bind(s wire.TaskBindingSettings) {
	s.Source, s.Orchestration = f.queue().Name(), "job"
	check(f.hub.PutBinding(f.Context(), "Jobs", s))
}

func (f *fixture) binding() wire.TaskBinding { return must(f.hub.Binding("jobs")) }

func (f *fixture) backlog() int { return must(f.queue().Stats(f.Context())).Total() }

func numbered(n int) (messages []broker.Message) {
	for i := range n {
		messages = append(messages, broker.Message{MessageID: fmt.Sprint("m", i)})
	}
	return messages
}

func TestTheBacklogWaitsInTheQueueAcrossARestart(t *testing.T) {
	f := serve(t)
	f.enqueue(numbered(10)...)
	enqueued := f.clock.Now().UTC()
	f.bind(wire.TaskBindingSettings{MaxRunning: 3})
	f.until(func() bool { return f.binding().Runs.Pending == 3 })
	f.restart()
	f.bind(wire.TaskBindingSettings{MaxRunning: 3})
	f.anyWorker().run(untilEvent)
	f.advance(time.Minute)
	f.equal(f.binding().Runs, wire.TaskCounts{Waiting: 3})
	f.equal(f.backlog(), 7)
	f.equal(f.get("m1").Trigger, &wire.TaskTrigger{Binding: "jobs", Entity: "jobs", MessageID: "m1", SequenceNumber: 2, Enqueued: enqueued})

	f.raise("m1", "go")
	f.until(func() bool { return f.binding().Runs == wire.TaskCounts{Waiting: 3, Completed: 1} })
	f.equal([]any{f.backlog(), f.binding().Finished, f.binding().Seconds}, []any{6, int64(1), 60.0})

	var ids []string
	for cursor := ""; len(ids) == 0 || cursor != ""; {
		page, next, err := f.hub.List(t.Context(), taskhub.Filter{Binding: "JOBS"}, cursor, 1, false)
		check(err)
		ids, cursor = append(ids, page[0].ID()), next
	}
	f.equal(ids, []string{"m1", "m3", "m0", "m2"})

	check(f.hub.DeleteBinding(t.Context(), "jobs"))
	f.raise("m0", "go")
	f.finished("m0")
	f.restart()
	f.equal([]int{f.backlog(), len(must(f.hub.Bindings("")))}, []int{6, 0})
}

// countdown fails the commit that brings left to zero.
type countdown struct {
	*storagetest.Faulty
	left atomic.Int32
	fail func(*storagetest.Faulty, error)
}

func (c *countdown) Commit(groups ...[]storage.Op) error {
	if c.left.Add(-1) == 0 {
		c.fail(c.Faulty, errors.New("disk"))
	}
	return c.Faulty.Commit(groups...)
}

func TestAMessageStartsOneRunWhicheverCommitFails(t *testing.T) {
	for _, fail := range commitFaults {
		for nth := range int32(4) { // the completion, the transfer, its receipt and the instances
			store := &countdown{Faulty: storagetest.NewFaulty(storage.NewMemory()), fail: fail}
			f := serveOn(t, store)
			f.bind(wire.TaskBindingSettings{})
			store.left.Store(nth + 2)
			f.enqueue(append(numbered(5), numbered(2)...)...)
			f.until(func() bool { return f.binding().Duplicates >= 2 })
			store.left.Store(-1)
			f.restart()
			f.enqueue(broker.Message{MessageID: "last"}) // it follows any repeat
			f.until(func() bool { return f.binding().Runs.Pending >= 6 })
			f.equal([]any{f.binding().Runs, f.binding().Duplicates, f.backlog()}, []any{wire.TaskCounts{Pending: 6}, int64(2), 0})
		}
	}
}

func TestAnUnusableMessageIsDeadLetteredWithTheReason(t *testing.T) {
	f := serve(t)
	f.bind(wire.TaskBindingSettings{ContractVersions: []string{"1"}, IDPrefix: "doc-"})
	message := func(id, version, body, contentType string) broker.Message {
		m := must(consumers.Envelope{OperationID: "op", Type: "doc", Version: version, PayloadLocation: "there"}.Message([]byte(body)))
		m.MessageID, m.ContentType = id, contentType
		return m
	}
	f.enqueue(
		message("a", "2", "{}", ""), broker.Message{MessageID: "b"}, message("c", "1", "\xff", ""),
		message("d", "1", "{", "application/json; charset=utf-8"), message("e\n", "1", "{}", ""), message("f", "1", `{"n":1}`, ""),
	)
	for _, reason := range []string{"UnknownContractVersion", "MalformedEnvelope", "InvalidInput", "InvalidInput", "InvalidInstanceId"} {
		f.equal(must(f.queue().DeadLetters().Receive(t.Context())).DeadLetterReason, reason)
	}
	f.until(func() bool { return f.binding().Runs.Pending == 1 })
	f.equal(f.get("doc-f").Input, `{"operationId":"op","messageType":"doc","contractVersion":"1","payloadLocation":"there","body":{"n":1}}`)
	f.equal(must(f.hub.Decide(t.Context(), "doc-f", "ann", wire.TaskDecision{Decision: "approved"})).Operation, "op")

	f.bind(wire.TaskBindingSettings{})
	f.enqueue(broker.Message{MessageID: "g", Body: []byte("plain text")})
	f.until(func() bool { return f.binding().Runs.Pending == 2 })
	f.equal(f.get("g").Input, `"plain text"`)

	f.bind(wire.TaskBindingSettings{IDPrefix: "doc-"})
	f.enqueue(broker.Message{}, broker.Message{}) // which the broker gives ids of their own
	f.until(func() bool { b := f.binding(); return b.Runs.Pending+int(b.Duplicates) == 4 })
	f.equal(f.binding().Duplicates, int64(0))
}

func TestABindingOutlastsItsSourceAndAReset(t *testing.T) {
	f := serve(t)
	f.bind(wire.TaskBindingSettings{MaxRunning: 1})
	check(f.namespace.DeleteQueue(t.Context(), "jobs"))
	f.equal(f.binding().Problem != "", true)
	f.enqueue(numbered(2)...)
	f.until(func() bool { return f.binding().Runs.Pending == 1 })
	f.equal(f.binding().Problem, "")

	w := f.anyWorker()
	turn := w.turn("execution_started")
	must(actors.Plumbing{Namespace: f.namespace}.Reset(t.Context()))
	check(f.service.AfterReset(t.Context()))
	f.do("CompleteOrchestratorTask", answerOf(turn, done())) // it is dropped
	f.equal(f.binding().Runs, wire.TaskCounts{})
	f.enqueue(numbered(1)...)
	f.answer(w.turn("execution_started"), done())
	f.equal(f.binding().Runs, wire.TaskCounts{Completed: 1})
}

func TestASubscriptionWithSessionsCanBeBound(t *testing.T) {
	f := serve(t)
	topic := must(f.namespace.CreateTopic(t.Context(), "events", broker.TopicConfig{}))
	must(topic.CreateSubscription(t.Context(), "flows", broker.SubscriptionConfig{RequiresSession: true}))
	settings := wire.TaskBindingSettings{Source: "events", Orchestration: "job"}
	f.equal(errors.Is(f.hub.PutBinding(t.Context(), "jobs", settings), broker.ErrInvalidArgument), true)
	settings.Source = "events/subscriptions/flows"
	check(f.hub.PutBinding(t.Context(), "jobs", settings))
	var tx actors.Transaction
	tx.Send(topic, broker.Message{MessageID: "a", SessionID: "s"}, broker.Message{MessageID: "b", SessionID: "s"})
	check(tx.Commit(t.Context()))
	f.until(func() bool { return f.binding().Runs.Pending == 2 })
	f.equal(f.get("b").Trigger.Entity, "events/Subscriptions/flows")
}
