package connector

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/eventgrid"
	"github.com/peeklock/peeklock/internal/logicapp"
	"github.com/peeklock/peeklock/internal/logicapp/definition"
	"github.com/peeklock/peeklock/internal/logicapp/expr"
	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var quiet = slog.New(slog.DiscardHandler)

// rig is the engine with the connectors, in a bubble. Its workflow is called "w".
type rig struct {
	*testing.T
	form
	namespace  *actors.Namespace
	connectors *Connectors
	engine     *logicapp.Service
}

// form is how the steps of a test's workflow are written, and what they are about:
// the queue "shop/in", or the subscription "s" of a topic by that name.
type form struct{ managed, topic bool }

func inBubble(t *testing.T, f form, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, form: f}
		r.open(storage.NewMemory())
		defer r.close()
		test(r)
	})
}

func inEachForm(t *testing.T, test func(*rig)) {
	for _, f := range []form{{}, {topic: true}, {managed: true}, {managed: true, topic: true}} {
		t.Run(fmt.Sprintf("%+v", f), func(t *testing.T) { inBubble(t, f, test) })
	}
}

func (r *rig) open(s storage.Store) {
	r.namespace = must(actors.Open(r.Context(), actors.Options{Store: storage.NewHandle(s), Logger: quiet}))
	r.connectors = New(r.namespace, must(eventgrid.Open(eventgrid.Options{Namespace: r.namespace, Logger: quiet})))
}

func (r *rig) close() {
	if r.engine != nil {
		r.engine.Stop()
	}
	r.engine = nil
	r.connectors.grid.Close()
	must(0, r.namespace.Close(context.Background()))
}

// create adds the entity of the form, and the queue "out".
func (r *rig) create(sessions bool) {
	if r.topic {
		topic := must(r.namespace.CreateTopic(r.Context(), "shop/in", broker.TopicConfig{}))
		must(topic.CreateSubscription(r.Context(), "s", broker.SubscriptionConfig{RequiresSession: sessions}))
	} else {
		must(r.namespace.CreateQueue(r.Context(), "shop/in", broker.QueueConfig{RequiresSession: sessions}))
	}
	must(r.namespace.CreateQueue(r.Context(), "out", broker.QueueConfig{}))
}

func (r *rig) in() *actors.Queue {
	return must(r.connectors.source(either(r.topic, "shop/in/Subscriptions/s", "shop/in")))
}

func (r *rig) out() *actors.Queue { return must(r.namespace.Queue("out")) }

func either(first bool, a, b string) string {
	if first {
		return a
	}
	return b
}

// parse makes a workflow whose actions, named A0 and so on, each run after the one before.
func parse(trigger string, actions ...string) *definition.Workflow {
	return must(definition.Parse("w", fmt.Appendf(nil, `{"triggers": {"T": {%s}}, "actions": %s}`, trigger, chain("A", actions...))))
}

func chain(prefix string, actions ...string) string {
	var members []string
	for i, action := range actions {
		if i > 0 {
			action += fmt.Sprintf(`, "runAfter": {"%s%d": ["Succeeded"]}`, prefix, i-1)
		}
		members = append(members, fmt.Sprintf(`"%s%d": {%s}`, prefix, i, action))
	}
	return "{" + strings.Join(members, ",") + "}"
}

func (r *rig) start(w *definition.Workflow) (err error) {
	r.engine, err = logicapp.Start(r.Context(), logicapp.Options{Namespace: r.namespace, Workflows: []*definition.Workflow{w}, Connectors: r.connectors, Logger: quiet})
	return err
}

func (r *rig) run(trigger string, actions ...string) {
	must(0, r.start(parse(trigger, actions...)))
	r.pass(time.Second)
}

func (r *rig) fire(body string) {
	must(r.engine.Fire(r.Context(), "w", wire.WorkflowFiring{Body: body}))
	r.pass(time.Second)
}

func (r *rig) pass(d time.Duration) {
	must(0, clockx.SleepUntil(r.Context(), clockx.Real(), clockx.Real().Now().Add(d)))
	synctest.Wait()
}

// send takes each message as its id, which is its body too, after any "session:".
func (r *rig) send(ids ...string) {
	var messages []broker.Message
	for _, id := range ids {
		m := broker.Message{MessageID: id}
		if session, id, ok := strings.Cut(id, ":"); ok {
			m.SessionID, m.MessageID = broker.SessionID(session), id
		}
		m.Body = []byte(m.MessageID)
		messages = append(messages, m)
	}
	r.sendMessages(messages...)
}

func (r *rig) sendMessages(messages ...broker.Message) {
	must(must(r.connectors.target("shop/in")).SendBatch(r.Context(), messages))
	r.pass(time.Second)
}

func (r *rig) peek(q *actors.Queue) []*broker.ReceivedMessage {
	return must(q.Peek(r.Context(), 0, 250))
}

func (r *rig) bodies(q *actors.Queue) string {
	var all []string
	for _, m := range r.peek(q) {
		all = append(all, string(m.Body))
	}
	return strings.Join(all, " ")
}

func (r *rig) workflow() wire.Workflow { return must(r.engine.Workflow(r.Context(), "w")) }

// failures gives the errors of the failed actions of all runs.
func (r *rig) failures() (all string) {
	for _, run := range must(r.engine.Runs("w", logicapp.Filter{Limit: 100})).Runs {
		for _, a := range must(r.engine.Run("w", run.ID, 1000)).Actions {
			if a.Step != nil && a.Step.Status == "Failed" {
				all += fmt.Sprintf("%s %+v\n", a.Name, a.Step.Error)
			}
		}
	}
	return all
}

func (r *rig) want(what string, got, want any) {
	r.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		r.Errorf("%s: got %v, want %v\n%s%s", what, got, want, r.failures(), r.workflow().Trigger.Problem)
	}
}

func (r *rig) wantMention(text, mention string) {
	r.Helper()
	if !strings.Contains(text, mention) {
		r.Errorf("%q does not mention %q", text, mention)
	}
}

func builtIn(operation string, parameters ...any) string {
	return fmt.Sprintf(`"type": "ServiceProvider", "inputs": {"parameters": %s, "serviceProviderConfiguration":
		{"connectionName": "serviceBus", "operationId": %q, "serviceProviderId": "/serviceProviders/serviceBus"}}`, expr.Marshal(expr.NewObject(parameters...)), operation)
}

func managed(method, path, rest string) string {
	return fmt.Sprintf(`"type": "ApiConnection", "inputs": {"method": %q, "path": %q, %s,
		"host": {"connection": {"name": "@parameters('$connections')['servicebus']['connectionId']"}}}`, method, path, rest)
}

// step writes an operation on the form's entity: by its operationId with * for the
// kind of entity, or by its method and the end of its path. A name of an argument may be "builtIn|managed".
func (f form) step(operation, route string, arguments ...any) string {
	for i := 0; i < len(arguments); i += 2 {
		if first, second, ok := strings.Cut(arguments[i].(string), "|"); ok {
			arguments[i] = either(f.managed, second, first)
		}
	}
	if method, end, _ := strings.Cut(route, " "); f.managed {
		path := "/@{encodeURIComponent(encodeURIComponent('shop/in'))}" + either(f.topic, "/subscriptions/@{encodeURIComponent('s')}/", "/")
		return managed(method, path+end, `"queries": `+string(expr.Marshal(expr.NewObject(arguments...))))
	} else if !strings.Contains(operation, "*") {
		return builtIn(operation, arguments...)
	} else if f.topic {
		return builtIn(strings.Replace(operation, "*", "Topic", 1), append(arguments, "topicName", "shop/in", "subscriptionName", "s")...)
	}
	return builtIn(strings.Replace(operation, "*", "Queue", 1), append(arguments, "queueName", "shop/in")...)
}

// tell sends the value of an expression to "out", as text.
func (f form) tell(expression string) string {
	if f.managed {
		return managed("post", "/out/messages", fmt.Sprintf(`"body": {"ContentData": "@{base64(string(%s))}"}`, expression))
	}
	return builtIn("sendMessage", "entityName", "out", "message", expr.NewObject("contentData", "@{"+expression+"}"))
}

// content is an expression for the text of a message.
func (f form) content(message string) string {
	return either(f.managed, "base64ToString("+message+"?['ContentData'])", message+"?['contentData']")
}

func wait(seconds int) string {
	return fmt.Sprintf(`"type": "Wait", "inputs": {"interval": {"count": %d, "unit": "Second"}}`, seconds)
}

func forEach(items string, actions ...string) string {
	return fmt.Sprintf(`"type": "Foreach", "foreach": %q, "operationOptions": "Sequential", "actions": %s`, items, chain("E", actions...))
}

const (
	onRequest = `"type": "Request"`
	split     = `, "splitOn": "@triggerOutputs()?['body']"`
	oneRun    = `, "runtimeConfiguration": {"concurrency": {"runs": 1}}`
	token     = "@triggerBody()?['lockToken']" //nolint:gosec // an expression
)

func (f form) autoComplete() string {
	return f.step("receive*Messages", "get messages/batch/head") + split
}

func (f form) peekLock() string {
	return f.step("peekLock*MessagesV2", "get messages/batch/head/peek") + split
}
