package cli

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/taskhub/pb"
	"github.com/peeklock/peeklock/internal/wire"
	"github.com/peeklock/peeklock/server"
)

const steering = "a\x1b[2J\u009b\u202e\x7f\rz"

// until repeats a command until it prints a text. The shell's time-out bounds it.
func (s shell) until(part, line string, more ...string) printed {
	s.t.Helper()
	for {
		if p := s.ok(line, more...); p.contains(part) {
			return p
		}
		_ = clockx.SleepUntil(s.ctx, clockx.Real(), clockx.Real().Now().Add(2*time.Millisecond)) // the next command sees the end
	}
}

// harmless wants output that cannot steer a terminal.
func (p printed) harmless() printed {
	p.t.Helper()
	if strings.ContainsFunc(p.text, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) {
		p.t.Errorf("%.600q", p.text)
	}
	return p
}

func (p printed) word() string { return strings.TrimSpace(p.text) }

// takeTurn answers the next turn of the default task hub.
func (s shell) takeTurn(actions ...*pb.Action) {
	s.work("CompleteOrchestratorTask", func(item *pb.WorkItem) any {
		if item.GetOrchestrator() == nil {
			return nil
		}
		return &pb.OrchestratorResponse{CompletionToken: item.CompletionToken, Actions: actions}
	})
}

// failActivity answers the next activity of the default task hub.
func (s shell) failActivity(failure *pb.Failure) {
	s.work("CompleteActivityTask", func(item *pb.WorkItem) any {
		if item.GetActivity() == nil {
			return nil
		}
		return &pb.ActivityResponse{CompletionToken: item.CompletionToken, Failure: failure}
	})
}

// work is a worker until it has an answer to an item.
func (s shell) work(method string, answerTo func(*pb.WorkItem) any) {
	conn := must(grpc.NewClient(s.srv.Addrs()[0].String(), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy()))
	defer conn.Close()
	items := must(conn.NewStream(s.ctx, &grpc.StreamDesc{ServerStreams: true}, "/TaskHubSidecarService/GetWorkItems"))
	must(0, items.SendMsg(&pb.GetWorkItemsRequest{}))
	var answer any
	for answer == nil {
		var item pb.WorkItem
		must(0, items.RecvMsg(&item))
		answer = answerTo(&item)
	}
	must(0, conn.Invoke(s.ctx, "/TaskHubSidecarService/"+method, answer, &pb.Empty{}))
}

func TestAFailedInstanceShowsTheLineThatFailedAndIsNotReplacedUnasked(t *testing.T) {
	sh := start(t, false)
	sh.ok("task start sum --id a")
	sh.fails("task start sum --id a --yes").has("exists already")
	sh.takeTurn(&pb.Action{Kind: &pb.Action_ScheduleTask{ScheduleTask: &pb.ScheduleTask{Name: "price"}}})
	sh.failActivity(&pb.Failure{ErrorType: "builtins.ValueError", ErrorMessage: "no price", StackTrace: wrapperspb.String("line 7, in price" + steering)})
	sh.takeTurn(&pb.Action{Id: 1, Kind: &pb.Action_Complete{Complete: &pb.Complete{Status: pb.Status_FAILED,
		Failure: &pb.Failure{ErrorType: "durabletask.task.TaskFailedError", ErrorMessage: "task 1 failed", StackTrace: wrapperspb.String("line 12, in sum")}}}})
	sh.ok("task show a").harmless().has("The last step to fail, price: builtins.ValueError: no price", "line 7, in price", "line 12, in sum")
	sh.ok("task list --status Failed").has("TaskFailedError: task 1 failed").lacks("durabletask")

	sh.fails("task start sum --id a").has("replace the failed instance a", "--yes")
	sh.ok("task show a").has("status: failed")
	sh.ok("task start sum --id a --yes")
	sh.ok("task show a").has("status: pending")
}

func TestABindingExplainsItsBacklogAndItsRivals(t *testing.T) {
	sh := start(t, false, "docs")
	if _, remarks, err := sh.run("taskhub binding create one --source docs --orchestration sum --max-running 1"); err != nil || remarks != "" {
		t.Error(remarks, err)
	}
	sh.ok("taskhub binding show one").lacks("backlog")
	sh.ok("taskhub binding show one").lacks("dead letters")
	sh.ok("send docs { --content-type application/json")
	sh.until("dead letters: 1", "taskhub binding show one")
	for range 3 {
		sh.ok("send docs {}")
	}
	sh.until("1 pending", "taskhub binding show one")
	sh.until("backlog: 2 messages", "taskhub binding show one").has("the oldest for", "max-running is reached")
	if _, remarks, err := sh.run("taskhub binding create one --taskhub ai --source DOCS --orchestration index"); err != nil || !strings.Contains(remarks, "one of the task hub default takes from docs too") {
		t.Error(remarks, err)
	}
	sh.ok("queue delete docs --yes")
	sh.ok("taskhub binding show one").has("problem:", "create it").lacks("backlog")
}

func TestTaskHubsAndBindings(t *testing.T) {
	sh := start(t, false, "docs")
	sh.ok("taskhub list").has("No task hubs")
	sh.ok("taskhub create ai --retention 7d --approval-events pay,sign")
	sh.ok("taskhub show ai").has("retention: 7d")
	sh.fails("taskhub create AI").has("exists")
	sh.ok("taskhub update ai --retention 1h")
	sh.ok("taskhub show ai").has("retention: 1h", "approval-events: pay,sign")
	sh.ok("taskhub update ai --approval-events", "")
	sh.ok("taskhub show ai").has("retention: 1h").lacks("pay")
	sh.fails("taskhub update ai").has("no setting")
	sh.fails("taskhub update nope --retention 1h").has("no task hub")
	sh.fails("taskhub show", "").has("TASKHUB is empty")

	sh.ok("topic create t")
	sh.ok("subscription create t/s")
	sh.ok("taskhub binding create audit --source t/s --orchestration audit").has("t/Subscriptions/s starts audit")
	sh.ok("taskhub binding create docs --taskhub ai --source docs --orchestration sum --id-prefix d- --contract-versions 1,2")
	sh.ok("taskhub binding update docs --taskhub ai --max-running 2 --contract-versions", "")
	sh.ok("taskhub binding show docs --taskhub ai").has("max-running: 2", "id-prefix: d-").lacks("contract")
	sh.ok("send docs {} --message-id 7")
	sh.until("d-7 sum pending", "task list --taskhub ai --binding docs")
	sh.ok("task show d-7 --taskhub ai").has("message 1 of docs")
	sh.ok("taskhub binding list").has("ai docs docs sum 1", "default audit")
	sh.ok("taskhub binding list ai").lacks("audit")
	sh.ok("config export").has(`"IdPrefix": "d-"`, `"Retention": "PT1H"`)
	sh.ok("__complete taskhub show a").is("ai\n:4\n")
	sh.ok("__complete taskhub binding show --taskhub ai", "").is("docs\n:4\n")
	sh.ok("__complete task show --taskhub ai d").is("d-7\n:4\n")

	sh.fails("taskhub binding create audit --source docs --orchestration o").has("exists")
	sh.fails("taskhub binding create b --source docs").has("--orchestration")
	sh.fails("taskhub binding create b --source dosc --orchestration o").has("did you mean docs?")
	sh.fails("taskhub binding update audit --max-running 0").has("is 0")
	sh.fails("taskhub binding delete audti --yes").has("did you mean audit?")
	sh.fails("taskhub binding delete audit").has("--yes")
	sh.ok("taskhub binding delete audit --yes")
	sh.fails("taskhub delete ai").has("1 instance, 1 unfinished", "--yes")
	sh.ok("taskhub delete ai --yes")
	sh.ok("taskhub binding list --json").is("")
}

func TestAnOrchestrationFromStartToPurge(t *testing.T) {
	sh := start(t, false)
	sh.ok("task list").has("No instances")
	sh.fails("task list --taskhub nope").has("no task hub")
	if _, remarks, _ := sh.run("task start sum --taskhub standard"); !strings.Contains(remarks, "standard has no worker") {
		t.Error(remarks)
	}
	sh.input("\ufeff{\"n\": 1}\r\n").ok("task start sum --id a --file - --tag", "k="+steering).is("a\n")
	sh.takeTurn(&pb.Action{Kind: &pb.Action_ScheduleTask{ScheduleTask: &pb.ScheduleTask{Name: "ask", Input: wrapperspb.String(steering)}}})
	sh.ok("task raise a paid 12")
	sh.fails("task raise a peeklock.approval {}").has("peeklock task approve")
	sh.ok("task approve a --comment fine").has("RootManageSharedAccessKey has approved a")
	sh.ok("task reject a --operation op-2").has("rejected op-2")
	sh.takeTurn(&pb.Action{Id: 1, Kind: &pb.Action_Complete{Complete: &pb.Complete{Status: pb.Status_FAILED, Failure: &pb.Failure{ErrorType: "Busy", ErrorMessage: steering, StackTrace: wrapperspb.String("worker.py, line 15\r\n" + strings.Repeat(steering+"\n", 99) + "last")}}}})
	sh.ok("task show a").harmless().has("status: failed", `input: {"n": 1}`, "activity ask", "event paid", "approval", `Busy: a\x1b`, "worker.py, line 15", "--json gives all", "last")
	sh.fails("task terminate a --yes").has("is failed, so there is nothing to terminate")
	if shown := decode[taskReport](sh.ok("task show a --json").harmless())[0]; len(shown.Steps) != 4 || shown.Steps[0].Input != steering {
		t.Errorf("got %+v", shown)
	}
	sh.ok("task list --status failed").harmless().has("a sum failed")
	sh.ok("task rewind a --reason fixed")
	sh.ok("task list --status failed").has("No instances")

	sh.ok("task suspend a")
	sh.until("status: suspended", "task show a")
	sh.ok("task resume a")
	sh.fails("task purge a --yes").has("terminate it first")
	sh.fails("task terminate a").has("--yes")
	sh.ok("task terminate a --yes --reason enough")
	sh.until("status: terminated", "task show a").has(`"enough"`)
	other := sh.ok("task restart a --new-id").word()
	sh.ok("task show", other).has("status: pending", `{"n": 1}`)
	sh.fails("task restart a").has("--new-id", "--yes")

	if all := decode[wire.TaskInstance](sh.ok("task list --json --limit 0 --since 1h")); len(all) != 2 {
		t.Errorf("got %+v", all)
	}
	if _, remarks, _ := sh.run("task list --limit 1"); !strings.Contains(remarks, "--limit 0") {
		t.Error(remarks)
	}
	sh.fails("task purge --yes").has("choose in one way")
	sh.fails("task purge a --all --yes").has("choose in one way")
	sh.fails("task purge --yes --id-prefix", "").has("is empty")
	sh.fails("task purge --all --yes --taskhub", "").has("is empty")
	sh.ok("task purge --before 1h --yes").has("Deleted 0")
	sh.ok("task purge --all --yes").has("Deleted 1 instance")
	sh.fails("task show a").has("no instance")
	sh.fails("task start sum {n:1}").has("not JSON")
	sh.fails("task start sum 1 --file -").has("twice")
	sh.ok("task show", sh.ok("task start sum --at 3d").word()).has("scheduled for")
}

func startWorkflows(t *testing.T, definitions map[string]string) shell {
	dir := t.TempDir()
	for name, definition := range definitions {
		must(0, os.Mkdir(filepath.Join(dir, name), 0o700))
		must(0, os.WriteFile(filepath.Join(dir, name, "workflow.json"), []byte(`{"definition": {`+definition+`}}`), 0o600))
	}
	return startWith(t, server.Config{Workflows: dir})
}

func TestWorkflows(t *testing.T) {
	approver := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(approver.Close)
	sh := startWorkflows(t, map[string]string{
		"nightly": `"triggers": {"tick": {"type": "Recurrence", "recurrence": {"frequency": "Day", "interval": 1, "startTime": "2060-01-01T00:00:00Z"}}}, "actions": {}`,
		"orders": `"triggers": {"manual": {"type": "Request", "kind": "Http"}}, "actions": {
			"Ask": {"type": "HttpWebhook", "inputs": {"subscribe": {"method": "POST", "uri": "` + approver.URL + `"}}},
			"Then": {"type": "Scope", "runAfter": {"Ask": ["Succeeded"]}, "actions": {"Echo": {"type": "Compose", "inputs": "@triggerBody()?['note']"}}}}`,
	})
	sh.ok("workflow list").has("orders enabled Request", "nightly enabled Recurrence")
	sh.ok("workflow url orders").has("http://", "sig=")
	sh.fails("workflow url nightly").has("no Request trigger")
	for _, line := range []string{"workflow list --json", "workflow show orders --json", "workflow show orders"} {
		sh.ok(line).lacks("sig=")
	}
	sh.ok("workflow show orders").has("Then Scope Ask")

	first := sh.ok("workflow trigger orders", `{"note": "hi\u009b\u202e"}`).word()
	sh.until("awaits a decision: Ask", "workflow show orders", first)
	sh.fails("workflow approve orders --action Aks", first).has("awaits: --action Ask")
	sh.ok("workflow approve orders", first, "--comment", "fine").has("has approved")
	sh.until("status: Succeeded", "workflow show orders", first).harmless().has("approved by RootManageSharedAccessKey", "Echo Compose Succeeded", `"hi\u009b`)

	sh.fails("workflow approve orders", first).has("is Succeeded, and awaits no decision")
	sh.fails("workflow approve orders nope").has("no run")
	sh.fails("workflow cancel orders", first).has("has ended as Succeeded").lacks("--yes")

	second := sh.ok("workflow resubmit orders", first).word()
	sh.until("awaits a decision", "workflow show orders", second).has("resubmits: " + first)
	sh.ok("workflow reject orders", second, "--action", "Ask")
	sh.until("status: Failed", "workflow show orders", second).has("Rejected")

	third := sh.ok("workflow trigger orders").word()
	sh.fails("workflow cancel orders", third).has("--yes")
	sh.ok("workflow cancel orders --yes", third)
	sh.until(third+" Cancelled", "workflow runs orders --since 1h").has(first + " Succeeded")
	sh.ok("workflow runs orders --status failed").has(second).lacks(first)
	sh.ok("__complete workflow runs o").is("orders\n:4\n")
	sh.ok("__complete workflow show orders", first).is(first + "\n:4\n")
	sh.fails("workflow trigger orders {").has("not JSON")
	sh.fails("workflow runs nope").has("nope")
}

func TestOneActionOfARunInAnyRound(t *testing.T) {
	busy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
	t.Cleanup(busy.Close)
	sh := startWorkflows(t, map[string]string{"w": `"triggers": {"manual": {"type": "Request"}}, "actions": {
		"Each": {"type": "Foreach", "foreach": "@triggerBody()", "actions": {"Share": {"type": "Compose", "inputs": "@div(12, item())"}}},
		"Call": {"type": "Http", "runAfter": {"Each": ["Failed"]}, "inputs": {"method": "GET", "uri": "` + busy.URL + `", "retryPolicy": {"type": "fixed", "count": 1, "interval": "PT1H"}}},
		"Last": {"type": "Compose", "runAfter": {"Call": ["Succeeded"]}, "inputs": 1}}`})
	run := sh.ok("workflow trigger w [3,0,2]").word()
	sh.until("status: Waiting", "workflow show w", run, "Call").has("try 1:", "503", "due:", busy.URL)
	sh.ok("workflow show w", run, "Each").has("3 rounds, 1 failed; round 1 below", "failed rounds: 1", "Share Compose Failed")
	sh.ok("workflow show w", run, "Share", "--rounds", "2").has("rounds: 2", "outputs: 6")
	sh.ok("workflow show w", run, "share").has("rounds: 1", "status: Failed")
	sh.ok("workflow show w", run).has("failed action: Share --rounds 1: InvalidTemplate", "retried action: Call: ServiceUnavailable").lacks("failed action: Each")
	sh.ok("workflow show w").has("Call Http Each (Failed)").lacks("(Succeeded)")
	sh.ok("workflow show w", run, "Last").has("not begun")
	if got := decode[wire.WorkflowActionList](sh.ok("workflow show w --json --rounds 0", run, "Share"))[0]; got.Actions[0].Step.Outputs.JSON != "4" {
		t.Errorf("got %+v", got)
	}
	sh.fails("workflow show w", run, "Nope").has("Nope")
	sh.fails("workflow show w --rounds 1", run).has("for one action")
}

func TestAnActionInNestedLoopsIsShownInTheRoundThatFailed(t *testing.T) {
	sh := startWorkflows(t, map[string]string{"w": `"triggers": {"manual": {"type": "Request"}}, "actions": {
		"Rows": {"type": "foreach", "foreach": "@triggerBody()", "actions": {"Group": {"type": "Scope", "actions": {
			"Cells": {"type": "Foreach", "foreach": "@items('Rows')", "actions": {"Share": {"type": "Compose", "inputs": "@div(12, item())"}}}}}}}}`})
	run := sh.ok("workflow trigger w [[1],[1,2,0,3],[1]]").word()
	sh.until("status: Failed", "workflow show w", run).has("failed action: Share --rounds 1,2:").lacks("failed action: Group")
	sh.ok("workflow show w", run, "Share").has("rounds: 1,2", "status: Failed")
	sh.ok("workflow show w", run, "Cells").has("rounds: 1", "4 rounds, 1 failed")

	empty := sh.ok("workflow trigger w []").word()
	sh.until("status: Succeeded", "workflow show w", empty).lacks("failed action")
	sh.ok("workflow show w", empty, "Share").has("action: Share").lacks("outputs")
}

func TestReturnedMessagesAreSentAgainAndDiscarded(t *testing.T) {
	sh := startWorkflows(t, map[string]string{"w": `"triggers": {"manual": {"type": "Request"}}, "actions": {"Send": {"type": "ServiceProvider", "inputs": {
		"parameters": {"entityName": "out", "message": {"contentData": "@triggerBody()"}},
		"serviceProviderConfiguration": {"connectionName": "serviceBus", "operationId": "sendMessage", "serviceProviderId": "/serviceProviders/serviceBus"}}}}`})
	sh.ok("queue create out --max-size-mb 1")
	sh.ok("workflow returned list w").has("No returned messages")
	body := strings.Repeat("x", 200<<10)
	for range 6 {
		sh.ok("workflow trigger w", `"`+body+`"`)
	}
	sh.until("returned: 1 message", "workflow show w")
	sh.ok("workflow returned list w").has(broker.ReasonTargetFull)
	saved := sh.ok("workflow returned list w --json")
	sh.ok("purge out --yes")
	sh.input(saved.text).ok("send out --jsonl --file -")
	sh.ok("receive out").has(body)

	sequence := fmt.Sprint(decode[wire.Stored](saved)[0].SequenceNumber)
	sh.fails("workflow returned discard w", sequence).has("--yes")
	sh.fails("workflow returned discard w --yes").has("SEQUENCE")
	sh.fails("workflow returned discard w --yes 999").has("999")
	sh.ok("workflow returned discard w --yes", sequence).has("Discarded 1 returned message")
	sh.ok("workflow returned list w --json").is("")
	sh.fails("workflow returned list nope").has("nope")
}
