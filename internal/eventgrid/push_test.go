package eventgrid_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/wire"
)

func TestADeliveryHasAzuresHeaders(t *testing.T) {
	withTopic(t, func(w *world) {
		w.subscribe(hook(`, "azureActiveDirectoryApplicationIdOrUri": "api://app", "deliveryAttributeMappings": [
			{"name": "fixed", "type": "Static", "properties": {"value": "hush", "isSecret": true}},
			{"name": "shop", "type": "Dynamic", "properties": {"sourceField": "data.shop"}},
			{"name": "absent", "type": "Dynamic", "properties": {"sourceField": "data.none"}}]`, ""))
		w.publish("a")
		c := w.taken()[0]
		for name, want := range map[string]string{
			"aeg-subscription-name": "[SUB]", "aeg-delivery-count": "[0]", "aeg-metadata-version": "[1]", "aeg-data-version": "[]",
			"fixed": "[hush]", "shop": "[a]", "absent": "[]", "Content-Type": "[application/json; charset=utf-8]",
		} {
			w.want(c.Header.Values(name), want)
		}
		w.wantWords(c.Header.Get("Authorization"), "Bearer ey")
		w.want(c.URL, "/hook?code=secret")
		w.wantWords(c.body, `[{"id":"a"`, `Microsoft.EventGrid/topics/orders"`)

		figures := w.figures()
		w.want(figures.Outcomes, "map[Delivered:1]")
		if shown := string(figures.Properties); strings.Contains(shown, "hush") || strings.Contains(shown, "=secret") {
			w.Error("a secret is shown in", shown)
		}
	})
}

func TestAValueThatCannotBeAHeaderIsLeftOut(t *testing.T) {
	withTopic(t, func(w *world) {
		w.subscribe(hook(`, "deliveryAttributeMappings": [{"name": "id", "type": "Dynamic", "properties": {"sourceField": "id"}}]`, ""))
		w.publish("a\r\nInjected: yes")
		c := w.taken()[0]
		w.want(c.Header.Get("id")+c.Header.Get("Injected"), "")
	})
}

func TestCloudEventsLeaveBare(t *testing.T) {
	withTopic(t, func(w *world) {
		w.subscribe(hook(`, "maxEventsPerBatch": 1, "preferredBatchSizeInKilobytes": 64`, `, "eventDeliverySchema": "cloudeventschemav1_0"`))
		w.publish("a")
		c := w.taken()[0]
		w.wantWords(c.body[:22], `{"specversion":"1.0",`)
		w.want(c.Header.Get("Content-Type")+" "+c.Header.Get("Origin"), "application/cloudevents+json; charset=utf-8 eventgrid.azure.net")
	})
}

func TestRetriesFollowAzuresScheduleAcrossRestarts(t *testing.T) {
	withTopic(t, func(w *world) {
		w.subscribe(hook("", ""))
		w.answer(500)
		w.publish("a")
		for range 23 {
			pass(time.Hour)
			w.restart()
		}
		w.wantCalls("a@0s a@10s a@40s a@1m40s a@6m40s a@16m40s a@46m40s a@1h46m40s a@4h46m40s a@10h46m40s a@22h46m40s")
		w.wantDead("")
		w.want(must(w.sub().Browse(w.ctx, false, 0, 1)).Events[0].NextAttempt.Sub(w.began), "24h0m0s")
		pass(time.Hour)
		w.wantDead("a TimeToLiveExceeded 11")
		dead := w.dead()[0]
		w.want(dead.Attempts[10], wire.GridAttempt{At: w.began.Add(82_000 * time.Second).UTC(), Outcome: "GenericError", Status: 500})
		w.wantWords(dead.Event, `"deadLetterReason":"TimeToLiveExceeded","deliveryAttempts":11,"lastDeliveryOutcome":"GenericError","lastHttpStatusCode":500`,
			`"publishTime":"2000-01-01T00:00:00Z","lastDeliveryAttemptTime":"2000-01-01T22:46:40Z"`)
	})
}

func TestEachStatusHasItsRule(t *testing.T) {
	const exhausted = "a MaxDeliveryAttemptsExceeded 2"
	for status, want := range map[int][2]string{
		200: {"a@0s", ""}, 202: {"a@0s", ""}, 204: {"a@0s", ""},
		205: {"a@0s a@10s", exhausted}, 307: {"a@0s a@10s", exhausted}, 404: {"a@0s a@10s", exhausted}, 429: {"a@0s a@10s", exhausted},
		408: {"a@0s a@2m0s", exhausted}, 503: {"a@0s a@30s", exhausted}, silence: {"a@0s a@40s", exhausted},
		400: {"a@0s", "a UndeliverableDueToHttpBadRequest 1"}, 401: {"a@0s", "a UndeliverableDueToClientError 1"},
		403: {"a@0s", "a UndeliverableDueToClientError 1"}, 413: {"a@0s", "a UndeliverableDueToClientError 1"},
	} {
		t.Run(strconv.Itoa(status), func(t *testing.T) {
			withTopic(t, func(w *world) {
				w.subscribe(hook("", `, "retryPolicy": {"maxDeliveryAttempts": 2}`))
				w.answer(status)
				w.publish("a")
				pass(time.Hour)
				w.wantCalls(want[0])
				w.wantDead(want[1])
			})
		})
	}
}

func TestASubscriptionsOwnSchedule(t *testing.T) {
	withTopic(t, func(w *world) {
		w.subscribe(hook("", `, "retryPolicy": {"schedule": ["500ms", "PT25S"], "eventTimeToLiveInMinutes": 1}`))
		w.answer(503)
		w.publish("a")
		pass(time.Minute)
		w.wantCalls("a@0s a@500ms a@25.5s a@50.5s")
		w.wantDead("a TimeToLiveExceeded 4")
	})
}

func TestBatchesSplitByCountSizeAndHeaders(t *testing.T) {
	withTopic(t, func(w *world) {
		w.subscribe(hook(`, "maxEventsPerBatch": 3`, ""))
		w.answer(500)
		w.publish("a", "b", "c", "d")
		w.wantCalls("a+b+c@0s d@0s")
		w.want(w.figures().Retrying, 4)
		w.answer(200)
		pass(time.Minute)
		w.taken()
		w.want(w.figures().Outcomes, "map[Delivered:4 GenericError:4]")

		w.subscribe(hook(`, "preferredBatchSizeInKilobytes": 1`, ""))
		long := strings.Repeat("x", 600)
		w.publish("a", "b", "c", "d", long, "e")
		w.wantCalls("a+b+c@1m0s d@1m0s " + long + "@1m0s e@1m0s")

		w.subscribe(hook(`, "maxEventsPerBatch": 9, "deliveryAttributeMappings": [{"name": "shop", "type": "Dynamic", "properties": {"sourceField": "data.shop"}}]`, ""))
		w.publish("a1", "b1", "a2")
		w.wantCalls("a1+a2@1m0s b1@1m0s")
	})
}

func TestADeadEndpointDelaysNoOtherSubscription(t *testing.T) {
	withTopic(t, func(w *world) {
		w.subscribe(hook("", ""))
		must(w.orders().Subscribe(w.ctx, "healthy", []byte(hook("", ""))))
		w.answerWith(func(c call) int {
			return map[string]int{"SUB": silence, "HEALTHY": 200}[c.Header.Get("aeg-subscription-name")]
		})
		for i := range 200 {
			w.publish(strconv.Itoa(i))
		}
		all := must(w.orders().Describe(w.ctx)).Subscriptions
		w.want(fmt.Sprint(all[0].Outcomes, all[1].InFlight, all[1].Pending, now().Sub(w.began)), "map[Delivered:200] 32 168 0s")
	})
}

func TestACallCutShortIsNoAttemptAndLosesNothing(t *testing.T) {
	for _, batch := range []string{"1", "10"} {
		withTopic(t, func(w *world) {
			w.subscribe(hook(`, "maxEventsPerBatch": `+batch, `, "retryPolicy": {"maxDeliveryAttempts": 1}`))
			w.answer(silence)
			w.publish("a", "b")
			w.answer(200)
			w.restart()
			w.want(w.figures().Outcomes, "map[Delivered:2]")
		})
	}
}

func TestAFailedCommitLosesNoEvent(t *testing.T) {
	withTopic(t, func(w *world) {
		w.subscribe(hook(`, "maxEventsPerBatch": 10`, ""))
		w.answerWith(func(c call) int {
			if c.at == 0 {
				w.answer(200)
				w.store.RefuseCommit(errors.New("the disk hiccups"))
			}
			return 500
		})
		w.publish("a", "b")
		pass(time.Minute)
		figures := w.figures()
		w.want(fmt.Sprint(figures.Outcomes["Delivered"], figures.Pending+figures.InFlight+figures.Retrying), "2 0")
	})
}

func TestPublishingWaitsForTheStoreAndFilters(t *testing.T) {
	withTopic(t, func(w *world) {
		w.subscribe(hook("", `, "filter": {"subjectEndsWith": "b"}, "expirationTimeUtc": "2000-01-01T01:00:00Z"`))
		w.publish("a", "b")
		w.wantCalls("b@0s")
		topic := must(w.orders().Describe(w.ctx))
		w.want(fmt.Sprint(topic.Published, topic.Unmatched, topic.Subscriptions[0].Matched), "2 1 1")

		w.store.RefuseCommit(errors.New("the disk hiccups"))
		events := must(w.orders().Input().Parse(http.Header{}, []byte(`[{"id": "c", "subject": "b", "eventType": "t", "eventTime": "2030-01-02T03:04:05Z"}]`)))
		w.want(errors.Is(w.orders().Publish(w.ctx, events), broker.ErrOutcomeUnknown), true)
		pass(time.Hour)
		w.publish("b")
		w.wantCalls("")
		w.want(w.figures().State, "Expired")
	})
}

func TestAllSubscriptionsOfATopicCanShareAnEvent(t *testing.T) {
	inWorld(t, wire.GridTopicSettings{Kind: "namespace"}, func(w *world) {
		for i := range 500 {
			must(w.orders().Subscribe(w.ctx, fmt.Sprintf("%064d", i), nil))
		}
		w.wantWords(errorOf(w.orders().Subscribe(w.ctx, "sub", nil)), "500 subscriptions already")
		w.publish("a")
		for _, s := range must(w.orders().Describe(w.ctx)).Subscriptions {
			w.want(s.Pending, 1)
		}
	})
}

func TestReplayStartsAfreshAndKeepsTheAttempts(t *testing.T) {
	withTopic(t, func(w *world) {
		w.subscribe(hook(`, "maxEventsPerBatch": 10`, ""))
		w.answer(400)
		w.publish("a", "b", "c")
		pass(48 * time.Hour)
		w.taken()
		a, b := w.dead()[0].SequenceNumber, w.dead()[1].SequenceNumber
		w.wantWords(errorOf(w.sub().Replay(w.ctx, wire.GridChoice{SequenceNumbers: []int64{a, 99}}, "ann")), "no dead letter 99")
		w.wantWords(errorOf(w.sub().Discard(w.ctx, wire.GridChoice{})), "say which")
		w.want(must(w.sub().Discard(w.ctx, wire.GridChoice{SequenceNumbers: []int64{b}})), 1)

		w.want(must(w.sub().Replay(w.ctx, wire.GridChoice{All: true}, "ann")), 2)
		w.want(w.taken()[0].Header.Get("aeg-delivery-count"), "0")
		w.wantDead("a UndeliverableDueToHttpBadRequest 1, c UndeliverableDueToHttpBadRequest 1")
		w.want(len(w.dead()[0].Attempts), 2)
		page := must(w.sub().Browse(w.ctx, true, 0, 1))
		w.want(page.Next, w.dead()[1].SequenceNumber)

		w.answer(200)
		must(w.sub().Replay(w.ctx, wire.GridChoice{All: true}, "ann"))
		w.wantCalls("a+c@48h0m0s")
		w.wantDead("")
	})
}

func TestTheLongestTrailFits(t *testing.T) {
	withTopic(t, func(w *world) {
		w.subscribe(`{"destination": {"endpointType": "ServiceBusQueue", "properties": {"resourceId": "` + strings.Repeat(`\"`, 100) + `"}}, "retryPolicy": {"schedule": ["0s"]}}`)
		w.publish("a")
		for range 4 {
			must(w.sub().Replay(w.ctx, wire.GridChoice{All: true}, "ann"))
			pass(time.Second)
		}
		w.wantDead("a MaxDeliveryAttemptsExceeded 30")
		w.want(len(w.dead()[0].Attempts), 100)
	})
}

func TestDeadLettersReachAFolderOnceItWorks(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "dead")
	check(os.WriteFile(dir, nil, 0o600))
	withTopic(t, func(w *world) {
		properties := []byte(hook("", fmt.Sprintf(`, "deadLetterDestination": {"endpointType": "Folder", "properties": {"path": %q}}`, dir)))
		w.wantWords(errorOf(w.orders().Subscribe(w.ctx, "sub", properties)), "only a config file")
		check(w.orders().Declare(w.ctx, "sub", properties))
		w.answer(400)
		w.publish("a")
		w.wantWords(w.figures().Problem, "dead letters are not written")
		w.want(w.dead()[0].Written, false)

		check(os.Remove(dir))
		w.restart()
		pass(time.Minute)
		w.want(fmt.Sprint(w.dead()[0].Written, w.figures().Problem), true)
		files := must(filepath.Glob(filepath.Join(dir, "orders/SUB/2000/1/1/0/*.json")))
		var written []json.RawMessage
		check(json.Unmarshal(must(os.ReadFile(files[0])), &written))
		w.want(string(written[0]), string(w.dead()[0].Event))

		check(os.Remove(files[0]))
		w.restart()
		w.want(errors.Is(errorOf(os.Stat(files[0])), os.ErrNotExist), true) // it is not written twice
		must(w.orders().Subscribe(w.ctx, "sub", properties))
		w.want(must(w.sub().Replay(w.ctx, wire.GridChoice{All: true}, "ann")), 1)
	})
}

func TestAResetKeepsTheSubscriptionsWorking(t *testing.T) {
	withTopic(t, func(w *world) {
		w.subscribe(hook("", ""))
		w.answer(silence)
		w.publish("a")
		must(actors.Plumbing{Namespace: w.ns}.Reset(w.ctx))
		w.answer(200)
		w.publish("b")
		pass(time.Hour)
		w.wantCalls("a@0s b@0s")
	})
}

func TestDeletingEndsDeliveries(t *testing.T) {
	withTopic(t, func(w *world) {
		w.subscribe(hook("", ""))
		w.answer(500)
		w.publish("a")
		check(w.orders().Unsubscribe(w.ctx, "SUB"))
		w.subscribe(hook("", ""))
		w.publish("b")
		check(w.DeleteTopic(w.ctx, "Orders"))
		w.restart()
		pass(time.Hour)
		w.wantCalls("a@0s b@0s")
		w.want(len(w.Topics()), 0)
	})
}
