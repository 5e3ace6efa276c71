package logicapp_test

import (
	"strings"
	"testing"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/depot"
	"github.com/peeklock/peeklock/internal/logicapp"
	"github.com/peeklock/peeklock/internal/logicapp/expr"
	"github.com/peeklock/peeklock/internal/logicapp/plug"
	"github.com/peeklock/peeklock/internal/wire"
)

func (r *rig) runs(filter logicapp.Filter) []wire.WorkflowRun {
	filter.Limit = 1000
	return must(r.Runs("w", filter)).Runs
}

func TestARequestGetsItsResponse(t *testing.T) {
	for _, kind := range []string{"Stateful", "Stateless"} {
		r := start(t, `{"kind": "`+kind+`", "definition": {"triggers": {"in": {"type": "Request", "operationOptions": "EnableSchemaValidation",
			"inputs": {"method": "PUT", "relativePath": "orders/{id}", "schema": {"type": "object", "required": ["n"]}}}},
			"actions": {"R": {"type": "Response", "inputs": {"statusCode": 201, "headers": {"X-Id": "@triggerOutputs()['relativePathParameters']['id']"},
				"body": {"n": "@div(6, triggerBody().n)", "queries": "@triggerOutputs().queries"}}}}}}`)
		url := strings.Replace(r.workflow().Trigger.CallbackURL, "{id}", "a%2Fb", 1)
		w := r.call("PUT", url+"&q=1", `{"n": 2}`)
		same(t, "the response", w.Result().Status+w.Header().Get("X-Id")+w.Body.String(), `201 Createda/b{"n":3,"queries":{"q":"1"}}`)
		same(t, "a failed run", r.call("PUT", url, `{"n": 0}`).Code, 502)
		same(t, "a wrong signature", r.call("PUT", url+"x", `{"n": 2}`).Code, 401)
		same(t, "a wrong method", r.call("POST", url, `{"n": 2}`).Code, 405)
		same(t, "a wrong path", r.call("PUT", strings.Replace(url, "orders", "carts", 1), `{"n": 2}`).Code, 404)
		same(t, "bad JSON", r.call("PUT", url, `{`).Code, 400)
		same(t, "against the schema", r.call("PUT", url, `{}`).Code, 400)
		same(t, kind+" runs", len(r.runs(logicapp.Filter{})), map[string]int{"Stateful": 2}[kind])
		same(t, "ended", r.workflow().Finished, 2)
	}
}

func TestSplitRunsTakeTurns(t *testing.T) {
	e := serve(t, nil)
	r := start(t, `{"triggers": {"in": {"type": "Request", "splitOn": "@triggerBody()", "conditions": [{"expression": "@greater(triggerBody(), 0)"}],
		"runtimeConfiguration": {"concurrency": {"runs": 1, "maximumWaitingRuns": 3}}}},
		"actions": {"A": {`+e.post("/", `, "body": "@triggerBody()"`)+`}, "W": {`+hour+`,`+after("A")+`}}}`)
	url := r.workflow().Trigger.CallbackURL
	same(t, "the request", r.call("POST", url, `[1, 0, 2, 3, 4]`).Code, 202)
	same(t, "a request too many", r.call("POST", url, `[5]`).Code, 429)
	check(r.Cancel(t.Context(), "w", r.runs(logicapp.Filter{})[1].ID, "ann"))
	r.advance(90 * time.Minute)
	same(t, "after 90 minutes", strings.Join(e.bodies("/"), ""), "12")
	r.advance(2 * time.Hour)
	same(t, "in the end", strings.Join(e.bodies("/"), ""), "124")

	page := must(r.Runs("w", logicapp.Filter{Status: "succeeded", Limit: 2}))
	last := r.runs(logicapp.Filter{Status: "Succeeded", Cursor: page.Next})
	same(t, "the second page", len(last), 1)
	again := must(r.Resubmit(t.Context(), "w", last[0].ID)).Runs[0]
	same(t, "resubmits", r.rest(again).Resubmits, last[0].ID)
	same(t, "after a resubmission", strings.Join(e.bodies("/"), ""), "1241")

	r.advance(91 * 24 * time.Hour)
	same(t, "counts after the retention", r.workflow().Runs, wire.WorkflowCounts{})
	check(r.depot().View(func(records *depot.Records) error {
		for key := range records.Scan("", "") {
			if key != "gate" && !strings.HasPrefix(key, "tally/") && !strings.HasPrefix(key, "version/") {
				t.Errorf("%s is left", key)
			}
		}
		return nil
	}))
}

func TestARecurrenceOutlastsARestartAndAReset(t *testing.T) {
	const source = `{"triggers": {"tick": {"type": "Recurrence", "recurrence": {"frequency": "Hour", "interval": 1}}}, "actions": {}}`
	store := newTape()
	r := openRig(t, store).start(source)
	r.advance(150 * time.Minute)
	r.close()
	r = openRig(t, store).start(source)
	r.advance(time.Hour)
	same(t, "runs", r.workflow().Runs, wire.WorkflowCounts{Succeeded: 4})
	r.Stop()
	r.clock.Advance(5 * time.Hour)
	r.start(source).advance(time.Minute)
	same(t, "runs after five missed times", r.workflow().Runs, wire.WorkflowCounts{Succeeded: 5})
	must(actors.Plumbing{Namespace: r.namespace}.Reset(t.Context()))
	check(r.Restart(t.Context()))
	r.advance(61 * time.Minute)
	same(t, "runs after a reset", r.workflow().Runs, wire.WorkflowCounts{Succeeded: 2})
}

func TestAMessageStartsARunInItsOwnTransaction(t *testing.T) {
	r := start(t, `{"triggers": {"in": {"type": "ServiceProvider", "runtimeConfiguration": {"concurrency": {"runs": 2}}, "inputs": {"parameters": {"queueName": "orders"},
		"serviceProviderConfiguration": {"connectionName": "bus", "operationId": "receiveQueueMessages", "serviceProviderId": "/serviceProviders/serviceBus"}}}},
		"actions": {"W": {`+hour+`}}}`)
	trigger, q := <-r.triggers, must(r.namespace.CreateQueue(t.Context(), "orders", broker.QueueConfig{}))
	must(q.Send(t.Context(), broker.Message{MessageID: "m"}))
	source := plug.Source{Path: "orders", MessageID: "m", Enqueued: r.clock.Now()}
	r.advance(time.Minute)
	var tx actors.Transaction
	tx.Complete(q, must(q.Receive(t.Context())))
	check(trigger.Start(t.Context(), plug.Firing{Outputs: expr.NewObject(), Sources: []plug.Source{source}}, &tx))
	same(t, "room", must(trigger.Room(t.Context())), 1)
	same(t, "the link", r.rest(r.runs(logicapp.Filter{MessageID: "m"})[0].ID).Message.Entity, "orders")
	same(t, "waiting", must(r.Sources("Orders")).Sources[0].Runs, wire.WorkflowCounts{Waiting: 1})
	r.advance(time.Hour)
	same(t, "from enqueue to finish", must(r.Sources("")).Sources[0].Seconds, 3660)
}
