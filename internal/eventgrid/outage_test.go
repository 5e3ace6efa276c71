package eventgrid_test

import (
	"errors"
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/eventgrid"
	"github.com/peeklock/peeklock/internal/wire"
)

// The service closes and opens on a namespace that lives on, and the store goes away for a while.

// goAway has the next commit end in doubt, and its entity unable to load until comeBack.
func (w *world) goAway() {
	w.store.FailReads(errHiccup)
	w.store.FailAfterCommit(errHiccup)
}

func (w *world) comeBack() {
	pass(5 * time.Second)
	w.store.FailReads(nil)
	pass(time.Minute)
}

func TestASuccessorDeliversWhatWasUnderWay(t *testing.T) {
	for _, endpoint := range []string{"", eachAlone} {
		withTopic(t, func(w *world) {
			w.subscribe(hook(endpoint, `, "retryPolicy": {"maxDeliveryAttempts": 1}`))
			w.answer(silence)
			w.publish("a", "b", "c")
			w.Close()
			w.answer(200)
			w.openService()
			pass(0)
			f := w.figures()
			w.want([]any{f.Outcomes, f.InFlight, f.DeadLetters}, "[map[Delivered:3] 0 0]")
		})
	}
}

func TestAClosedServiceChangesNothing(t *testing.T) {
	withTopic(t, func(w *world) {
		var visit url.Values
		w.shakeWith(func(_ http.ResponseWriter, r *http.Request) {
			visit = must(url.Parse(validationOf(r).ValidationURL)).Query()
		})
		w.subscribe(hook("", ""))
		must(w.KeepInboxes(w.ctx, []eventgrid.Inbox{{Topic: "orders", Name: "one", Depot: "flows/one", Lane: "intake"}}))
		old, topic := w.Service, w.orders()
		w.Close()
		w.openService()
		for name, err := range map[string]error{
			"publish":     topic.Publish(w.ctx, nil),
			"subscribe":   errorOf(topic.Subscribe(w.ctx, "other", []byte(hook("", "")))),
			"route":       errorOf(topic.Subscribe(w.ctx, "other", []byte(entity("ServiceBusQueue", "paid", "")))),
			"declare":     topic.Declare(w.ctx, "other", []byte(hook("", ""))),
			"confirm":     old.Confirm(w.ctx, visit),
			"unsubscribe": topic.Unsubscribe(w.ctx, "sub"),
			"inboxes":     errorOf(old.KeepInboxes(w.ctx, nil)),
			"put":         errorOf(old.PutTopic(w.ctx, "other", wire.GridTopicSettings{})),
			"delete":      old.DeleteTopic(w.ctx, "orders"),
		} {
			w.want([]any{name, err}, []any{name, broker.ErrClosed})
		}
		w.restart()
		w.want([]any{len(w.orders().Subscriptions()), w.Confirm(w.ctx, visit)}, "[2 <nil>]")
	})
}

func TestEventsOutlastAnOutageAndAReopeningWithinIt(t *testing.T) {
	for _, reopen := range []bool{false, true} {
		withTopic(t, func(w *world) {
			queue := must(w.ns.CreateQueue(w.ctx, "paid", broker.QueueConfig{}))
			must(w.orders().Subscribe(w.ctx, "queue", []byte(entity("ServiceBusQueue", "paid", ""))))
			w.subscribe(hook("", ""))
			w.answer(500)
			w.publish("a")
			w.answer(200)
			w.goAway()
			events := must(w.orders().Input().Parse(nil, []byte(`[{"id": "b", "subject": "b", "eventType": "Paid", "eventTime": "2030-01-02T03:04:05Z"}]`)))
			w.want(errors.Is(w.orders().Publish(w.ctx, events), broker.ErrOutcomeUnknown), true)
			pass(time.Second)
			w.want(errors.Is(w.orders().Publish(w.ctx, events), broker.ErrUnavailable), true)
			if reopen {
				w.Close()
				w.openService()
			}
			w.comeBack()
			f := w.figures()
			w.want([]any{f.Outcomes["Delivered"], f.Pending + f.InFlight + f.Retrying + f.DeadLetters, must(queue.Stats(w.ctx)).Active}, "[2 0 2]")
		})
	}
}

func TestASigningKeyThatCannotBeReadCostsNoAttempt(t *testing.T) {
	withTopic(t, func(w *world) {
		signed := hook(`, "azureActiveDirectoryApplicationIdOrUri": "api://hook"`, `, "retryPolicy": {"maxDeliveryAttempts": 1}`)
		w.subscribe(signed)
		w.Close()
		w.openService()
		w.store.FailReads(errHiccup)
		w.want(errors.Is(errorOf(w.orders().Subscribe(w.ctx, "other", []byte(signed))), broker.ErrUnavailable), true)
		w.publish("a")
		w.comeBack()
		w.want(w.figures().Outcomes, "map[Delivered:1]")
	})
}

func TestABacklogIsAnnouncedOnceItsQueueAnswers(t *testing.T) {
	withSystemTopic(t, func(w *world) {
		queue := must(w.ns.CreateQueue(w.ctx, "jobs", broker.QueueConfig{}))
		w.Close()
		w.goAway()
		w.want(errors.Is(errorOf(queue.Send(w.ctx, broker.Message{})), broker.ErrOutcomeUnknown), true)
		pass(time.Second)
		w.openService()
		w.comeBack()
		w.wantNotices("Active:queues/jobs@6.25s")
	})
}

func TestATopicWhoseDeletionIsInDoubtCanBeCreatedAgain(t *testing.T) {
	withTopic(t, func(w *world) {
		w.subscribe(hook("", ""))
		w.store.RefuseCommit(errHiccup)
		w.want(errors.Is(w.DeleteTopic(w.ctx, "orders"), broker.ErrOutcomeUnknown), true)
		must(w.PutTopic(w.ctx, "orders", wire.GridTopicSettings{}))
		w.subscribe(hook("", ""))
		w.publish("a")
		w.wantCalls("a@0s")
	})
}
