package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/wire"
)

const onRequest = `"type": "Request"`

func TestAKillMidwayRepeatsOnlyTheCallUnderWay(t *testing.T) {
	reached := make(chan struct{})
	p := newPeer(t, func(w http.ResponseWriter, r *http.Request, n int) {
		if n == 2 {
			close(reached)
			<-r.Context().Done()
		}
		fmt.Fprint(w, n)
	})
	post := func(path string) string {
		return `"type": "Http", "inputs": {"method": "POST", "uri": "` + p.URL + path + `", "body": "@triggerBody().contentData"}`
	}
	s := newSite(t, "app/w/workflow.json", workflow(builtIn("serviceBus", "receiveQueueMessages", `{"queueName": "in"}`)+`, "splitOn": "@triggerBody()"`,
		post("/pay"), sendOut("paid"), post("/ship"), sendOut("@{body('A0')}+@{body('A2')}")))
	s.serve("--data", "data", "--queue", "in", "--queue", "out")
	s.run("send", "in", "o1")
	<-reached
	s.kill()

	s.serve("--data", "data")
	s.awaitRuns(wire.WorkflowCounts{Succeeded: 1})
	s.await("both messages", func() bool { return strings.Contains(s.bodies("out"), "+") })
	s.want("calls", p.log(), "POST /pay o1, POST /ship o1, POST /ship o1")
	s.want("left, and sent", s.bodies("in")+"/"+s.bodies("out"), "/paid 1+3")
}

func TestWaitingRunsGoOnFromABackup(t *testing.T) {
	p := newPeer(t, func(http.ResponseWriter, *http.Request, int) {})
	s := newSite(t, "app/w/workflow.json", workflow(onRequest,
		`"type": "HttpWebhook", "inputs": {"subscribe": {"method": "POST", "uri": "`+p.URL+`", "body": "@listCallbackUrl()"}}`,
		`"type": "Wait", "inputs": {"interval": {"count": 1, "unit": "Hour"}}`, sendOut("@{triggerBody()}")))
	s.serve("--data", "data", "--queue", "out")
	var ids []string
	for i := range 2 {
		ids = append(ids, s.run("workflow", "trigger", "w", fmt.Sprint(i)))
		s.awaitRuns(wire.WorkflowCounts{Waiting: int64(i + 1)})
	}
	s.run("workflow", "approve", "w", ids[0])
	api[any](s, "POST", "/clock/advance", `{"by": "1m"}`) // so one waits for a time, and one for an answer
	s.run("backup", "copy")
	s.kill()

	s.run("restore", "copy", "--data", "restored")
	s.serve("--data", "restored")
	s.want("runs", s.workflow().Runs, wire.WorkflowCounts{Waiting: 2})
	api[any](s, "POST", "/clock/advance", `{"by": "2h"}`)
	s.want("after its time", s.bodies("out"), "0")
	status, _ := s.request("POST", s.url(p.log()[strings.LastIndex(p.log(), "/api/w/"):]), "{}")
	s.want("the old callback", status, http.StatusOK)
	api[any](s, "POST", "/clock/advance", `{"by": "2h"}`)
	s.want("after its answer", s.bodies("out"), "0 1")
	s.want("subscriptions", strings.Count(p.log(), "POST"), 2)
}

func TestOtherConnectorsHaveStandIns(t *testing.T) {
	p := newPeer(t, func(w http.ResponseWriter, _ *http.Request, n int) { fmt.Fprintf(w, `{"n": %d}`, n) })
	s := newSite(t, "app/w/workflow.json", workflow(managed("office365", `"method": "get", "path": "/OnNewEmail"`),
		managed("office365", `"method": "put", "path": "/v2/Mail/@{encodeURIComponent(triggerBody().to)}", "queries": {"draft": 1}, "body": {"Subject": "hi"}`),
		builtIn("sql", "insertRow", `{"row": "@body('A0').n"}`), builtIn("sql", "executeQuery", `{}`),
		`"type": "Response", "inputs": {"body": ["@body('A1').n", "@body('A2')"]}`),
		"app/local.settings.json", `{"Values": {"Peer": "`+p.URL+`"}}`,
		"app/peeklock.json", `{"connectors": {"office365": {"url": "@{appsetting('Peer')}/mail", "trigger": "Request"},
			"sql": {"url": "@{appsetting('Peer')}/sql?code=k"}, "sql/executeQuery": {"result": {"outputs": {"body": "fixed"}}}}}`)
	s.serve("--memory")
	status, answer := s.request("POST", s.url(port.Split(s.workflow().Trigger.CallbackURL, 2)[1]), `{"to": "a/b"}`)
	s.want("the response", fmt.Sprint(status, " ", answer), `200 [2,"fixed"]`)
	s.want("calls", p.log(), `PUT /mail/v2/Mail/a%2Fb?draft=1 {"Subject":"hi"}, POST /sql/insertRow?code=k {"row":1}`)
}

func TestMessagesThatAFullQueueRefusesAreKeptAndShown(t *testing.T) {
	s := newSite(t, "app/w/workflow.json", workflow(onRequest, sendOut("@{triggerBody()}")))
	s.serve("--memory")
	s.run("queue", "create", "out", "--max-size-mb", "1")
	content := strings.Repeat("x", 200<<10)
	for range 6 {
		api[any](s, "POST", "/workflow/trigger?workflow=w", `{"body": "\"`+content+`\""}`)
	}
	s.await("a returned message", func() bool { return s.workflow().Returned == 1 })
	page := api[wire.Page](s, "GET", "/workflow/returned?workflow=w", "")
	s.want("it is whole", bodiesOf(page) == content, true)
	s.want("the reason", page.Messages[0].DeadLetterReason, broker.ReasonTargetFull)
	status, _ := s.request("GET", s.url("/-/api/workflow/returned?workflow=w&from=-1"), "")
	s.want("a bad cursor", status, http.StatusBadRequest)
	s.run("queue", "create", "other")
	must(0, os.WriteFile(filepath.Join(s.dir, "returned.jsonl"), must(json.Marshal(page.Messages[0])), 0o600))
	s.run("send", "other", "--jsonl", "--file", "returned.jsonl")
	s.want("it can be sent again", s.bodies("other") == content, true)
	api[any](s, "POST", "/workflow/returned/discard?workflow=w", fmt.Sprintf(`{"sequenceNumbers": [%d]}`, page.Messages[0].SequenceNumber))
	s.want("after a discard", s.workflow().Returned, 0)
}

func TestOneWorkflowPublishesAnEventAndAnotherTakesIt(t *testing.T) {
	s := newSite(t, "app/w/workflow.json", workflow(`"type": "ApiConnectionWebhook", "splitOn": "@triggerBody()", "inputs": {
			"host": {"connection": {"referenceName": "azureeventgrid"}},
			"body": {"properties": {"topic": "news", "filter": {"includedEventTypes": ["Ordered"]}}}}`, sendOut("@{triggerBody().data}")),
		"app/source/workflow.json", workflow(onRequest,
			builtIn("eventGridPublisher", "publishEvents", `{"events": [{"id": "@guid()", "subject": "orders", "eventType": "Ordered", "data": "@triggerBody()"}]}`)),
		"app/peeklock.json", `{"connectors": {"eventGridPublisher": {"topic": "news"}}}`)
	s.serve("--memory", "--queue", "out")
	s.want("it lacks its topic", strings.Contains(s.workflow().Trigger.Problem, `"news"`), true)
	for _, topic := range []string{"other", "news"} {
		api[any](s, "PUT", "/eventgrid/topics/"+topic, "{}")
	}
	s.run("workflow", "trigger", "source", "7")
	s.await("the message", func() bool { return s.bodies("out") == "7" })
}
