package pebblestore_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/eventgrid"
	"github.com/peeklock/peeklock/internal/eventlog"
	"github.com/peeklock/peeklock/internal/logicapp"
	"github.com/peeklock/peeklock/internal/logicapp/connector"
	"github.com/peeklock/peeklock/internal/logicapp/definition"
	"github.com/peeklock/peeklock/internal/manage"
	"github.com/peeklock/peeklock/internal/outbound"
	"github.com/peeklock/peeklock/internal/payload"
	"github.com/peeklock/peeklock/internal/taskhub"
	"github.com/peeklock/peeklock/internal/taskhub/pb"
	"github.com/peeklock/peeklock/internal/wire"
	"github.com/peeklock/peeklock/store"
)

var quiet = slog.New(slog.DiscardHandler)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// services is a namespace with Event Hubs, Event Grid and both kinds of workflow.
type services struct {
	*testing.T
	actors.Plumbing
	clock   *clockx.Mock
	manager *manage.Manager
	grid    *eventgrid.Service
	tasks   *taskhub.Service
	flows   *logicapp.Service
}

func openServices(t *testing.T, s *store.Store, clock *clockx.Mock) *services {
	ns := openNamespace(t, s, clock)
	v := &services{T: t, Plumbing: actors.Plumbing{Namespace: ns}, clock: clock, manager: manage.New(ns).LogTo(quiet)}
	v.grid = must(eventgrid.Open(eventgrid.Options{Namespace: ns, Logger: quiet}))
	t.Cleanup(v.grid.Close)
	v.tasks = must(taskhub.Open(t.Context(), v.manager, quiet))
	t.Cleanup(v.tasks.Close)
	return v
}

// await waits for what the services do by themselves.
func (v *services) await(what string, got func() any, want any) {
	v.Helper()
	system := clockx.Real()
	for end := system.Now().Add(time.Minute); got() != want; {
		if system.Now().After(end) {
			v.Fatalf("%s: got %+v, want %+v", what, got(), want)
		}
		noError(v.T, clockx.SleepUntil(v.Context(), system, system.Now().Add(time.Millisecond)))
	}
}

// writeV2Services leaves each service with work that has ended, and work that waits in every way.
func writeV2Services(t *testing.T, clock *clockx.Mock, data string, backup io.Writer) {
	t.Run("first life", func(t *testing.T) {
		v := openServices(t, openStore(t, data), clock)
		v.writeEventHub()
		v.writeTaskHub()
	})
	t.Run("second life", func(t *testing.T) {
		v := openServices(t, openStore(t, data), clock)
		v.writeGrid()
		v.writeWorkflows()
		v.publish("orders", "unheard") // by the workflows, which have stopped
		v.await("events that wait for a retry", func() any { return v.subscription("orders", "refused").Retrying }, 2)
		awaitTransfers(t, v.Namespace)
		noError(t, v.Namespace.Backup(t.Context(), backup))
	})
}

func (v *services) append(partition int, key string, bodies ...string) eventlog.Receipt {
	var events [][]byte
	for _, body := range bodies {
		envelope, fault := payload.Encode(&payload.Fields{MessageID: body, Body: []byte(body), Properties: map[string]any{"unit": "°C"}})
		if fault != nil {
			v.Fatal(fault)
		}
		events = append(events, envelope.Data)
	}
	batch := must(eventlog.NewBatch(key, events...))
	batch.Partition = partition
	hub := must(v.manager.FindHub("readings"))
	return must(v.Change(v.Context(), hub.Handle, "send", &command.Append{Batches: []eventlog.Batch{batch}})).Hub.Receipts[0]
}

func (v *services) writeEventHub() {
	must(v.manager.CreateHub(v.Context(), "Readings", manage.HubSpec{
		PartitionCount: 3, ConsumerGroups: []string{"Audit"}, Retention: 2 * time.Hour, Keys: []manage.Key{{Name: "device", Primary: "first", Rights: auth.Send}},
	}))
	v.append(0, "", "expired")
	v.append(1, "", "leaves only a tail")
	v.clock.Advance(2 * time.Hour)
	v.append(0, "", "a", "b")
	v.clock.Advance(time.Hour)
	v.append(0, "kitchen", "c")
}

func (v *services) publish(topic, id string) {
	to := must(v.grid.Topic(topic))
	body := fmt.Sprintf(`[{"specversion":"1.0","id":%q,"source":"shop","type":"Sold","data":{"n":1.50}}]`, id)
	if topic == "orders" {
		body = fmt.Sprintf(`[{"id":%q,"subject":"shop/1","eventType":"Sold","eventTime":"2025-01-01T00:00:00Z","data":{"n":1.50}}]`, id)
	}
	noError(v.T, to.Publish(v.Context(), must(to.Input().Parse(http.Header{"Content-Type": {"application/cloudevents-batch+json"}}, []byte(body)))))
}

func (v *services) subscriptionNamed(topic, name string) *eventgrid.Subscription {
	return must(must(v.grid.Topic(topic)).Subscription(name))
}

func (v *services) subscription(topic, name string) wire.GridSubscription {
	return must(v.subscriptionNamed(topic, name).Describe(v.Context()))
}

func (v *services) writeGrid() {
	ctx := v.Context()
	create(v.T, v.Namespace, "sales", broker.QueueConfig{})
	orders := must(v.grid.PutTopic(ctx, "Orders", wire.GridTopicSettings{Key: "Zmlyc3Qga2V5IG9mIHRoZSBmaXh0dXJl", SecondKey: "c2Vjb25kIGtleSBvZiB0aGUgZml4dHVyZQ=="}))
	must(orders.Subscribe(ctx, "Refused", []byte(`{"destination": {"endpointType": "ServiceBusQueue", "properties": {"resourceId": "sales"}},
		"filter": {"subjectBeginsWith": "shop/", "advancedFilters": [{"operatorType": "NumberGreaterThan", "key": "data.n", "value": 1}]},
		"retryPolicy": {"maxDeliveryAttempts": 9}}`)))
	noError(v.T, v.Namespace.DeleteQueue(ctx, "sales"))
	must(v.grid.PutTopic(ctx, "bus", wire.GridTopicSettings{Kind: eventgrid.System}))

	pulled := must(v.grid.PutTopic(ctx, "pulled", wire.GridTopicSettings{Kind: eventgrid.Namespace, Key: orders.Settings().SecondKey, SecondKey: orders.Settings().Key}))
	all := must(pulled.Subscribe(ctx, "all", []byte(`{"deliveryConfiguration": {"deliveryMode": "Queue", "queue": {"maxDeliveryCount": 3}}}`)))
	v.publish("pulled", "rejected")
	must(all.Reject(ctx, []string{must(all.Receive(ctx, 1))[0].LockToken}))
	v.publish("pulled", "released")
	must(all.Release(ctx, []string{must(all.Receive(ctx, 1))[0].LockToken}, 600))
	v.publish("pulled", "pending")
}

// orchestrate is every orchestration of the fixture. It goes by the whole history, as a replay does.
func orchestrate(r *pb.OrchestratorRequest) (actions []*pb.Action) {
	var start *pb.ExecutionStarted
	var results []string
	var now time.Time
	seen := map[string]int{}
	for _, e := range append(r.PastEvents, r.NewEvents...) {
		m := e.ProtoReflect()
		seen[string(m.WhichOneof(m.Descriptor().Oneofs().Get(0)).Name())]++
		if e.GetExecutionStarted() != nil {
			start = e.GetExecutionStarted()
		} else if e.GetOrchestratorStarted() != nil {
			now = e.Timestamp.AsTime()
		} else if result := e.GetTaskCompleted().GetResult().GetValue() + e.GetChildCompleted().GetResult().GetValue() + e.GetEventRaised().GetInput().GetValue(); result != "" {
			results = append(results, result)
		}
	}
	call := func(id int32, name string) *pb.Action {
		return &pb.Action{Id: id, Kind: &pb.Action_ScheduleTask{ScheduleTask: &pb.ScheduleTask{Name: name, Input: start.Input}}}
	}
	end := &pb.Complete{Status: pb.Status_COMPLETED, Result: wrapperspb.String(strings.Join(results, " "))}
	switch name := start.Name; {
	case name == "order" && seen["task_scheduled"] == 0:
		return []*pb.Action{call(1, "pay")}
	case name == "order" && seen["timer_created"] == 0:
		return []*pb.Action{
			{Id: 2, Kind: &pb.Action_CreateTimer{CreateTimer: &pb.Timer{FireAt: timestamppb.New(now.Add(time.Hour))}}},
			{Id: 3, Kind: &pb.Action_CreateChild{CreateChild: &pb.ChildCreated{Name: "wait", InstanceId: "child"}}},
		}
	case name == "slow" && seen["task_scheduled"] == 0:
		return []*pb.Action{call(1, "later")}
	case name == "doomed" && seen["task_scheduled"] == 0:
		return []*pb.Action{call(1, "broken")}
	case name == "doomed" && seen["task_failed"] == 0:
		return nil
	case name == "fragile" && seen["task_scheduled"] == 0:
		return []*pb.Action{call(1, "pay"), call(2, "stalled")}
	case name == "doomed", name == "fragile" && seen["execution_rewound"] == 0:
		end = &pb.Complete{Status: pb.Status_FAILED, Failure: &pb.Failure{ErrorType: "Bug", ErrorMessage: "fixed since"}}
	case name == "order" && seen["timer_fired"] == 0, len(results) < map[string]int{"order": 2, "fragile": 2, "slow": 1, "wait": 1}[name]:
		return nil
	}
	return []*pb.Action{{Kind: &pb.Action_Complete{Complete: end}}}
}

// work runs every orchestration and the named activities, until it is stopped.
func (v *services) work(h *taskhub.Hub, activities ...string) (stop func()) {
	filters := &pb.WorkItemFilters{Orchestrations: []*pb.Filter{{Name: "order"}, {Name: "slow"}, {Name: "fragile"}, {Name: "doomed"}, {Name: "wait"}, {Name: "quick"}}}
	for _, name := range activities {
		filters.Activities = append(filters.Activities, &pb.Filter{Name: name})
	}
	answer := func(item *pb.WorkItem) error {
		if r := item.GetOrchestrator(); r != nil {
			return h.CompleteTurn(v.Context(), &pb.OrchestratorResponse{CompletionToken: item.CompletionToken, Actions: orchestrate(r), CustomStatus: wrapperspb.String("seen")})
		} else if r := item.GetActivity(); r.GetName() == "broken" {
			return h.CompleteActivity(v.Context(), &pb.ActivityResponse{CompletionToken: item.CompletionToken, Failure: &pb.Failure{ErrorType: "Broken"}})
		} else if r != nil {
			return h.CompleteActivity(v.Context(), &pb.ActivityResponse{CompletionToken: item.CompletionToken, Result: wrapperspb.String(r.Name + "(" + r.Input.GetValue() + ")")})
		}
		return nil
	}
	ctx, cancel := context.WithCancel(v.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := h.Work(ctx, &pb.GetWorkItemsRequest{Filters: filters}, answer, func() bool { return false }); ctx.Err() == nil {
			v.Error(err)
		}
	})
	v.Cleanup(running.Wait)
	return func() { cancel(); running.Wait() }
}

func (v *services) awaitInstances(h *taskhub.Hub, want wire.TaskCounts, queuedActivities int) {
	v.Helper()
	v.await("instances, turns and activities", func() any {
		about := must(h.Describe(v.Context()))
		return [...]any{about.Instances, about.Turns, about.Activities}
	}, [...]any{want, wire.TaskWork{}, wire.TaskWork{Queued: queuedActivities}})
}

func (v *services) writeTaskHub() {
	ctx := v.Context()
	h := must(v.tasks.PutHub(ctx, "Shop", wire.TaskHubSettings{Retention: "48h", ApprovalEvents: []string{"SignOff"}}))
	documents := create(v.T, v.Namespace, "documents", broker.QueueConfig{})
	for _, id := range []string{"1", "1", "2"} {
		send(v.T, documents, broker.Message{MessageID: id, Body: []byte("text")})
	}
	noError(v.T, h.PutBinding(ctx, "documents", wire.TaskBindingSettings{Source: "documents", Orchestration: "wait", MaxRunning: 1, IDPrefix: "doc-"}))
	for _, r := range []*pb.CreateInstanceRequest{
		{Name: "order", InstanceId: "order", Version: wrapperspb.String("2"), Input: wrapperspb.String("7"), Tags: map[string]string{"größe": "xl"}},
		{Name: "quick", InstanceId: "scheduled", ScheduledStart: timestamppb.New(v.clock.Now().Add(time.Hour))},
		{Name: "slow", InstanceId: "slow", Input: wrapperspb.String("8")}, {Name: "fragile", InstanceId: "failed", Input: wrapperspb.String("9")},
		{Name: "quick", InstanceId: "completed"}, {Name: "wait", InstanceId: "suspended"}, {Name: "wait", InstanceId: "terminated"},
		{Name: "doomed", InstanceId: "rewound"},
	} {
		must(h.Start(ctx, r, false))
	}
	stop := v.work(h, "pay", "broken")
	v.awaitInstances(h, wire.TaskCounts{Pending: 1, Running: 2, Waiting: 4, Completed: 1, Failed: 2}, 2)
	stop()
	defer v.work(h, "stalled")()
	noError(v.T, h.Rewind(ctx, "rewound", "once more"))
	noError(v.T, h.Terminate(ctx, "terminated", "enough", false))
	noError(v.T, h.Suspend(ctx, "suspended", "for now"))
	must(h.Decide(ctx, "suspended", "ann", wire.TaskDecision{Event: "SignOff", Decision: "approved"}))
	v.awaitInstances(h, wire.TaskCounts{Pending: 1, Running: 3, Waiting: 2, Suspended: 1, Completed: 1, Failed: 1, Terminated: 1}, 2)
}

func busStep(operation, parameters string) string {
	return `"type": "ServiceProvider", "inputs": {"parameters": {` + parameters + `}, "serviceProviderConfiguration":
		{"connectionName": "bus", "operationId": "` + operation + `", "serviceProviderId": "/serviceProviders/serviceBus"}}`
}

func tell(text string) string {
	return busStep("sendMessage", `"entityName": "told", "message": {"contentData": "`+text+`"}`)
}

// startWorkflows takes the actions of the workflow "review".
func (v *services) startWorkflows(review string) {
	options := logicapp.Options{
		Namespace: v.Namespace, Connectors: connector.New(v.Namespace, v.grid), Outbound: outbound.Options{Dev: true}, BaseURL: "http://localhost", Logger: quiet,
	}
	for _, w := range [][3]string{
		{"review", busStep("receiveQueueMessages", `"queueName": "reviews"`) + `, "splitOn": "@triggerBody()", "runtimeConfiguration": {"concurrency": {"runs": 1}}`, review},
		{"daily", `"type": "Recurrence", "recurrence": {"frequency": "Day", "interval": 1}`, `"Tell": {` + tell("daily") + `}`},
		{"called", `"type": "Request"`, `"End": {"type": "Terminate", "inputs": {"runStatus": "Failed", "runError": {"code": "No", "message": "not today"}}}`},
		{"heard", `"type": "ApiConnectionWebhook", "splitOn": "@triggerBody()", "inputs": {"host": {"connection": {"referenceName": "azureeventgrid"}},
			"path": "/subscriptions/1/providers/Microsoft.EventGrid.Topics/resource/eventSubscriptions", "body": {"properties": {"topic": "orders",
			"destination": {"endpointType": "webhook", "properties": {"endpointUrl": "@{listCallbackUrl()}"}}}}}`,
			`"Nap": {"type": "Wait", "inputs": {"interval": {"count": 1, "unit": "Hour"}}}, "Tell": {` + tell("@{triggerBody().id}") + `, "runAfter": {"Nap": ["Succeeded"]}}`},
	} {
		options.Workflows = append(options.Workflows, must(definition.Parse(w[0], fmt.Appendf(nil, `{"triggers": {"T": {%s}}, "actions": {%s}}`, w[1], w[2]))))
	}
	v.flows = must(logicapp.Start(v.Context(), options))
	v.Cleanup(v.flows.Stop)
}

func (v *services) awaitRuns(workflow string, want wire.WorkflowCounts) {
	v.Helper()
	v.await("the runs of "+workflow, func() any { return must(v.flows.Workflow(v.Context(), workflow)).Runs }, want)
}

func (v *services) writeWorkflows() {
	// It is called once, here. The stored definition has its address, and no run has a call to come.
	approvals := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer approvals.Close()
	must(v.KeepSecret("logicapps", []byte("what signs the fixture's callback URLs")))
	create(v.T, v.Namespace, "told", broker.QueueConfig{})
	send(v.T, create(v.T, v.Namespace, "reviews", broker.QueueConfig{}), broker.Message{MessageID: "r-1", Body: []byte("contract")})
	v.startWorkflows(`"List": {"type": "InitializeVariable", "inputs": {"variables": [{"name": "list", "type": "array"}]}},
		"Each": {"type": "Foreach", "foreach": [1, 2], "operationOptions": "Sequential", "runAfter": {"List": ["Succeeded"]},
			"actions": {"Add": {"type": "AppendToArrayVariable", "inputs": {"name": "list", "value": "@item()"}}}},
		"Pin": {"type": "Compose", "inputs": "1234", "runtimeConfiguration": {"secureData": {"properties": ["inputs"]}}},
		"Ask": {"type": "HttpWebhook", "runAfter": {"Each": ["Succeeded"]}, "inputs": {"subscribe": {"method": "POST", "uri": "` + approvals.URL + `"}}},
		"Tell": {` + tell("@{triggerBody().contentData}@{variables('list')}@{outputs('Pin')}@{body('Ask').approver}") + `, "runAfter": {"Ask": ["Succeeded"], "Pin": ["Succeeded"]}}`)
	v.awaitRuns("review", wire.WorkflowCounts{Waiting: 1})
	must(v.flows.Fire(v.Context(), "review", wire.WorkflowFiring{Body: `[{"contentData": "in line"}]`}))
	v.awaitRuns("review", wire.WorkflowCounts{Waiting: 2})
	// One that has not begun would make its call, so it is cancelled, and one of a later definition takes its place.
	noError(v.T, v.flows.Cancel(v.Context(), "review", v.runs("review")[0].ID, "bob"))
	v.awaitRuns("daily", wire.WorkflowCounts{Succeeded: 1})
	v.flows.Stop()
	v.clock.Advance(time.Minute)
	v.startWorkflows(`"Tell": {` + tell("@{triggerBody().contentData}") + `}`)
	must(v.flows.Resubmit(v.Context(), "review", v.runs("review")[0].ID))
	must(v.flows.Fire(v.Context(), "called", wire.WorkflowFiring{Body: `{"n": 1.50}`}))
	v.publish("orders", "heard")
	v.awaitRuns("review", wire.WorkflowCounts{Waiting: 2, Cancelled: 1})
	v.awaitRuns("called", wire.WorkflowCounts{Failed: 1})
	v.awaitRuns("heard", wire.WorkflowCounts{Waiting: 1})
	v.await("messages", func() any { return statsOf(v.T, queueNamed(v.T, v.Namespace, "told")).Active }, 1)
	v.flows.Stop()
}

// runs puts the newest first.
func (v *services) runs(workflow string) []wire.WorkflowRun {
	return must(v.flows.Runs(workflow, logicapp.Filter{Limit: 100})).Runs
}
