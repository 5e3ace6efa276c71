package eventgrid_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/eventgrid"
	"github.com/peeklock/peeklock/internal/eventgrid/event"
	"github.com/peeklock/peeklock/internal/wire"
)

// What goes wrong in the middle of something else.

var errHiccup = errors.New("the disk hiccups")

// eachAlone has a batch's events go in a call each.
const eachAlone = `, "maxEventsPerBatch": 100, "deliveryAttributeMappings": [{"name": "id", "type": "Dynamic", "properties": {"sourceField": "id"}}]`

func TestAnEventIsNotTriedPastItsLifeBehindSlowCalls(t *testing.T) {
	withTopic(t, func(w *world) {
		w.subscribe(hook(eachAlone, `, "retryPolicy": {"eventTimeToLiveInMinutes": 1}`))
		w.answer(silence)
		w.publish("a", "b", "c", "d")
		pass(time.Hour)
		w.wantCalls("a@0s b@30s")
		w.wantDead("a TimeToLiveExceeded 1, b TimeToLiveExceeded 1, c TimeToLiveExceeded 0, d TimeToLiveExceeded 0")
	})
}

func TestAStopGivesABatchBackInOneCommit(t *testing.T) {
	withTopic(t, func(w *world) {
		w.subscribe(hook(eachAlone, ""))
		w.answer(silence)
		w.publish(strings.Split("abcdefghijklmnopqrstuvwxyz", "")...)
		hold, closed := w.store.HoldCommits(), make(chan struct{})
		go func() { w.Close(); close(closed) }()
		commits := 0
		for pass(time.Second); !isClosed(closed); pass(0) {
			next := w.store.HoldCommits()
			hold.Release()
			hold, commits = next, commits+1
		}
		hold.Release()
		w.want(commits, 1)
		w.answer(200)
		w.restart()
		w.want(w.figures().Outcomes, "map[Delivered:26]")
	})
}

func isClosed(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func TestARefusedEventReturnsAsItWasPublished(t *testing.T) {
	withTopic(t, func(w *world) {
		must(w.ns.CreateQueue(w.ctx, "paid", broker.QueueConfig{SendDisabled: true}))
		w.shakeWith(http.NotFound)
		check(w.orders().Declare(w.ctx, "sub", []byte(hook("", ""))))
		w.publish("a")
		published := must(w.sub().Browse(w.ctx, false, 0, 1)).Events[0]
		pass(time.Hour)
		w.subscribe(`{"destination": {"endpointType": "ServiceBusQueue", "properties": {"resourceId": "paid"}}` + asCloudEvents + `}`)
		pass(time.Second)
		returned := must(w.sub().Browse(w.ctx, false, 0, 1)).Events[0]
		w.want([]any{returned.Deliveries, returned.PublishTime}, []any{1, published.PublishTime})

		w.shakeWith(nil)
		w.subscribe(hook("", ""))
		pass(time.Hour)
		w.want(w.taken()[0].body, "["+string(published.Event)+"]")
	})
}

func TestAChangeToATopicThatIsInDoubtCanBeRepeated(t *testing.T) {
	for _, fail := range []func(*world){func(w *world) { w.store.FailAfterCommit(errHiccup) }, func(w *world) { w.store.RefuseCommit(errHiccup) }} {
		withTopic(t, func(w *world) {
			fail(w)
			w.want(w.DeleteTopic(w.ctx, "orders") != nil, true)
			pass(time.Minute)
			w.want(w.DeleteTopic(w.ctx, "orders"), nil)
			w.want(len(w.Topics()), 0)

			fail(w)
			w.want(errorOf(w.PutTopic(w.ctx, "orders", wire.GridTopicSettings{Key: "first"})) != nil, true)
			pass(time.Minute)
			w.want(must(w.PutTopic(w.ctx, "orders", wire.GridTopicSettings{Key: "second"})).Settings().Key, "second")
		})
	}
}

func TestAChangeToASubscriptionThatIsInDoubtCanBeRepeated(t *testing.T) {
	withTopic(t, func(w *world) {
		var asked atomic.Int32
		w.shakeWith(func(rw http.ResponseWriter, r *http.Request) { asked.Add(1); http.NotFound(rw, r) })
		check(w.orders().Declare(w.ctx, "sub", []byte(hook("", ""))))
		w.store.FailAfterCommit(errHiccup)
		w.want(w.orders().Unsubscribe(w.ctx, "sub") != nil, true)
		pass(time.Minute)
		queue := must(w.ns.CreateQueue(w.ctx, "paid", broker.QueueConfig{}))
		w.subscribe(entity("ServiceBusQueue", "paid", ""))
		w.publish("a")
		asked.Store(0)
		pass(time.Minute)
		w.want([]any{asked.Load(), must(queue.Stats(w.ctx)).Active}, "[0 1]")
	})
}

func TestATopicThatIsDeletedDuringAHandshakeCallsNobodyAgain(t *testing.T) {
	withTopic(t, func(w *world) {
		var asked atomic.Int32
		w.shakeWith(func(rw http.ResponseWriter, r *http.Request) {
			if asked.Add(1); r.URL.Path == "/other" {
				check(w.DeleteTopic(w.ctx, "orders"))
			} else {
				http.NotFound(rw, r)
			}
		})
		check(w.orders().Declare(w.ctx, "sub", []byte(hook("", ""))))
		err := errorOf(w.orders().Subscribe(w.ctx, "sub", []byte(strings.Replace(hook("", ""), "/hook", "/other", 1))))
		w.want(errors.Is(err, broker.ErrEntityNotFound), true)
		pass(0)
		asked.Store(0)
		pass(time.Minute)
		w.want(asked.Load(), 0)
	})
}

func TestAnInboxThatFailsToChangeKeepsItsEvents(t *testing.T) {
	withTopic(t, func(w *world) {
		inbox := eventgrid.Inbox{Topic: "orders", Name: "one", Depot: "flows/one", Lane: "intake"}
		must(w.KeepInboxes(w.ctx, []eventgrid.Inbox{inbox}))
		w.publish("a") // it waits, since the depot is missing
		inbox.Filter = event.Filter{SubjectEndsWith: "a"}
		w.store.RefuseCommit(errHiccup)
		errs, err := w.KeepInboxes(w.ctx, []eventgrid.Inbox{inbox})
		w.want([]any{errs[0] != nil, err}, "[true <nil>]")
		pass(time.Minute)
		w.Close()
		_, _ = w.KeepInboxes(w.ctx, []eventgrid.Inbox{inbox})
		w.restart()
		w.want(must(must(w.orders().Subscription("workflow_one")).Describe(w.ctx)).Retrying, 1)
	})
}

func TestADeadLetterDestinationThatIsNoLongerAllowedStaysAProblem(t *testing.T) {
	withTopic(t, func(w *world) {
		w.dev = true
		w.restart()
		w.subscribe(hook("", `, "deadLetterDestination": {"endpointType": "StorageBlob", "properties": {"connectionString": "http://blobs.test/dead?sig=x"}}`))
		w.dev = false
		w.restart()
		w.wantWords(w.figures().Problem, "dead letters are not written", "--dev")
	})
}

func TestDeadLettersCanBeTakenWhileTheirDestinationIsDown(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	check(os.WriteFile(file, nil, 0o600))
	for _, destination := range []string{
		`"Folder", "properties": {"path": ` + strconv.Quote(file) + `}`,
		`"StorageBlob", "properties": {"connectionString": "http://localhost/dead?sig=x"}`,
	} {
		withTopic(t, func(w *world) {
			check(w.orders().Declare(w.ctx, "sub", []byte(hook("", `, "deadLetterDestination": {"endpointType": `+destination+`}`))))
			pass(0)
			w.shakeWith(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }) // as the container
			w.answer(400)
			w.publish("a", "b", "c")
			pass(time.Hour + time.Second)
			w.answer(200)
			n, err := w.sub().Replay(w.ctx, wire.GridChoice{All: true}, "ann")
			pass(0)
			w.want([]any{n, err, w.figures().Outcomes["Delivered"]}, "[3 <nil> 3]")
		})
	}
}

func TestAWrapperMayHoldBothDestinations(t *testing.T) {
	withTopic(t, func(w *world) {
		w.subscribe(`{"deliveryWithResourceIdentity": {"destination": {"endpointType": "ServiceBusQueue", "properties": {"resourceId": "paid"}},
			"deadLetterDestination": {"endpointType": "StorageBlob", "properties": {"connectionString": "http://localhost/dead?sig=x"}}}}`)
		w.wantWords(w.sub().Properties(), "paid", "StorageBlob")
	})
}

func TestTheLargestPropertiesAreStored(t *testing.T) {
	withTopic(t, func(w *world) {
		w.subscribe(hook("", `, "labels": ["`+strings.Repeat("<", 127<<10)+`"]`))
		w.restart()
		w.publish("a")
		w.wantCalls("a@0s")
	})
}

func TestADepotIsNoDestination(t *testing.T) {
	withTopic(t, func(w *world) {
		w.subscribe(entity("ServiceBusTopic", "$eventgrid/orders", ""))
		w.publish("a")
		w.want(w.figures().Outcomes, "map[NotFound:1]")
	})
}

func TestATokenThatIsGivenTwiceSettlesOnce(t *testing.T) {
	inWorld(t, wire.GridTopicSettings{Kind: "namespace"}, func(w *world) {
		w.subscribe("")
		w.publish("a")
		token := must(w.sub().Receive(w.ctx, 1))[0].LockToken
		errs := must(w.sub().Acknowledge(w.ctx, []string{token, token}))
		w.want(fmt.Sprint(errs[0], errors.Is(errs[1], broker.ErrMessageLockLost), w.figures().Outcomes), "<nil> true map[Delivered:1]")
	})
}
