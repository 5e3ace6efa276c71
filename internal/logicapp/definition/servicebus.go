package definition

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/peeklock/peeklock/internal/jsonfile"
	"github.com/peeklock/peeklock/internal/logicapp/expr"
)

// form is one way to write an operation.
type form struct {
	name    string // an operationId, or a method and what follows the entity in a path
	call    Call
	keys    string // of its parameters or queries, beside those that name the entity
	trigger bool
}

const reasonKeys = " deadLetterReason deadLetterErrorDescription"

// builtInForms have * for Queue or Topic.
var builtInForms = []form{
	{"receive*Messages", Call{Operation: Receive, Batch: true}, "isSessionsEnabled maxMessageBatchSize", true},
	{"peekLock*MessagesV2", Call{Operation: Receive, Batch: true, PeekLock: true}, "maxMessageBatchSize", true},
	{"onNewMessagesFrom*Session", Call{Operation: Receive, Batch: true, PeekLock: true, Session: true}, "sessionId maxMessages", true},
	{"onSingleNewMessageFrom*Session", Call{Operation: Receive, PeekLock: true, Session: true}, "sessionId", true},

	{"sendMessage", Call{Operation: Send}, "entityName! message!", false},
	{"sendMessages", Call{Operation: Send, Batch: true}, "entityName! messages!", false},
	{"getMessagesFrom*V2", Call{Operation: Receive, Batch: true, PeekLock: true}, "maxMessages", false},
	{"getDeferredMessageFrom*V2", Call{Operation: ReceiveDeferred}, "sequenceNumber!", false},
	{"complete*MessageV2", Call{Operation: Complete}, "lockToken!", false},
	{"abandon*MessageV2", Call{Operation: Abandon}, "lockToken!", false},
	{"defer*MessageV2", Call{Operation: Defer}, "lockToken!", false},
	{"deadLetter*MessageV2", Call{Operation: DeadLetter}, "lockToken!" + reasonKeys, false},
	{"renewLock*MessageV2", Call{Operation: RenewLock}, "lockToken!", false},

	{"getMessagesFrom*Session", Call{Operation: Receive, Batch: true, PeekLock: true, Session: true}, "sessionId! maxMessages acquireNewSession", false},
	{"getDeferredMessageFrom*Session", Call{Operation: ReceiveDeferred, Session: true}, "sequenceNumber! sessionId acquireNewSession", false},
	{"completeMessageInSession", Call{Operation: Complete, Session: true}, "messageId! lockToken", false},
	{"abandonMessageInSession", Call{Operation: Abandon, Session: true}, "messageId! lockToken", false},
	{"deferMessageInSession", Call{Operation: Defer, Session: true}, "messageId! lockToken", false},
	{"deadLetterMessageInSession", Call{Operation: DeadLetter, Session: true}, "messageId! lockToken" + reasonKeys, false},
	{"renew*Session", Call{Operation: RenewSession, Session: true}, "sessionId!", false},
	{"close*Session", Call{Operation: CloseSession, Session: true}, "sessionId!", false},
}

var managedForms = []form{
	{"get messages/head", Call{Operation: Receive}, "", true},
	{"get messages/batch/head", Call{Operation: Receive, Batch: true}, "maxMessageCount", true},
	{"get messages/head/peek", Call{Operation: Receive, PeekLock: true}, "", true},
	{"get messages/batch/head/peek", Call{Operation: Receive, Batch: true, PeekLock: true}, "maxMessageCount", true},

	{"post messages", Call{Operation: Send}, "systemProperties", false},
	{"post messages/batch", Call{Operation: Send, Batch: true}, "systemProperties", false},
	{"get messages/batch/peek", Call{Operation: Receive, Batch: true, PeekLock: true}, "maxMessageCount", false},
	{"get messages/defer", Call{Operation: ReceiveDeferred}, "sequenceNumber!", false},
	{"delete messages/complete", Call{Operation: Complete}, "lockToken!", false},
	{"post messages/abandon", Call{Operation: Abandon}, "lockToken!", false},
	{"post messages/defer", Call{Operation: Defer}, "lockToken!", false},
	{"post messages/deadletter", Call{Operation: DeadLetter}, "lockToken!" + reasonKeys, false},
	{"post messages/renewlock", Call{Operation: RenewLock}, "lockToken!", false},
	{"post sessions/renewlock", Call{Operation: RenewSession}, "", false},
	{"delete sessions/close", Call{Operation: CloseSession}, "", false},
}

// MessageKeys are those of a message to send, in either form and in any case. The ones
// that the broker sets are let through, so that a received message can be sent on as it is.
const MessageKeys = "contentData contentType userProperties properties messageId sessionId correlationId label to replyTo " +
	"replyToSession replyToSessionId scheduledEnqueueTimeUtc timeToLive " +
	"contentTransferEncoding lockToken sequenceNumber enqueuedSequenceNumber enqueuedTimeUtc lockedUntilUtc deliveryCount deadletterSource deadLetterReason deadLetterErrorDescription"

func (c *compiler) serviceBus(step *connectorStep) *Call {
	find, key := c.builtInForm, "parameters"
	if step.Type != ServiceProvider {
		find, key = c.managedForm, "queries"
	}
	f, ok := find(step)
	switch {
	case !ok:
		return nil
	case f.trigger && step.action != nil:
		c.fail(step.inputs, `%q is a trigger: move it to "triggers"`, f.name)
	case !f.trigger && step.action == nil:
		c.fail(step.inputs, `%q is an action: move it to "actions"`, f.name)
	}
	m := c.arguments(step, key, f.keys)
	if more := m["systemProperties"]; more.word() != "" && !strings.EqualFold(more.word(), "None") {
		c.warn(more, "systemProperties has no effect: put what you need of workflow() in the message's Properties")
	}
	if headers := step.m["headers"]; len(headers.children()) > 0 {
		c.warn(headers, "headers have no effect on a Service Bus operation: remove them")
	}
	if f.call.Operation == Send {
		c.checkMessages(step, m["message"].or(m["messages"]).or(step.m["body"]))
	}
	f.call.Connector = ServiceBus
	return &f.call
}

func (c *compiler) checkMessages(step *connectorStep, all value) {
	if !all.given() && step.Type != ServiceProvider {
		c.fail(step.inputs, `"body" is missing: add the message, such as {"ContentData": "@{base64('text')}"}`)
	}
	for _, v := range all.list() {
		if !v.isExpression() {
			c.object(v, "a message", MessageKeys)
		}
	}
}

func (c *compiler) builtInForm(step *connectorStep) (form, bool) {
	var known []string
	for _, f := range builtInForms {
		for _, kind := range []string{"Queue", "Topic"} {
			id := strings.Replace(f.name, "*", kind, 1)
			if known = append(known, id); !strings.EqualFold(id, step.operation.word()) {
				continue
			} else if kind == "Topic" {
				f.keys, f.call.Topic = "topicName! subscriptionName! "+f.keys, true
			} else if id != f.name {
				f.keys = "queueName! " + f.keys
			}
			f.name, f.call.ID = id, id
			return f, true
		}
	}
	id := step.operation.word()
	if nearest := jsonfile.Nearest(id, known); nearest != "" && len(id) <= len(nearest)+2 {
		c.fail(step.operation, "the Service Bus operation %.90q is not supported: did you mean %q?", id, nearest)
	} else {
		c.refuse(step, step.operation, "the Service Bus operation", id)
	}
	return form{}, false
}

// interpolation matches @{...}, whose quoted texts may hold braces.
var interpolation = regexp.MustCompile(`@\{(?:[^}']|'[^']*')*\}`)

func (c *compiler) managedForm(step *connectorStep) (form, bool) {
	method, path := step.m["method"], step.m["path"]
	if !method.present() || !path.present() {
		c.fail(step.inputs, `"method" or "path" is missing: a Service Bus operation needs both`)
		return form{}, false
	}
	outline := interpolation.ReplaceAllString(path.word(), "{}")
	if strings.HasPrefix(outline, "@") || outline == "{}" {
		computed, ok := c.constant(path)
		if outline = expr.Text(computed); !ok {
			return form{}, false
		}
	}
	p, _ := ParsePath(outline)
	i := slices.IndexFunc(managedForms, func(f form) bool { return strings.EqualFold(f.name, method.word()+" "+p.operation) })
	if i < 0 || step.Type != APIConnection || p.Subscription != "" && managedForms[i].call.Operation == Send {
		c.refuse(step, path, "the Service Bus operation", method.word()+" "+outline)
		return form{}, false
	}
	f := managedForms[i]
	if f.call.Managed, f.call.Topic = true, p.Subscription != ""; f.call.Operation != Send {
		f.keys += " sessionId queueType subscriptionType"
	}
	for _, key := range []string{"queueType", "subscriptionType"} {
		if v := step.m["queries"].peek(key); v.word() != "" && !v.isExpression() {
			choose(c.reader, v, key, "Main", "DeadLetter")
		}
	}
	return f, true
}

// Path is what the path of a managed Service Bus operation names.
type Path struct {
	Entity, Subscription, Session string
	operation                     string
}

var managedPath = regexp.MustCompile(`(?i)^/?(.+?)(?:/subscriptions/([^/]+))?/(?:(messages(?:/[a-z]+)*)|sessions/([^/]+)/([a-z]+))/?$`)

// ParsePath reads an evaluated path. The designer encodes an entity's name twice, and a session's once.
func ParsePath(path string) (Path, error) {
	parts := managedPath.FindStringSubmatch(strings.TrimSpace(path))
	if parts == nil {
		return Path{}, fmt.Errorf("the path %.200q names no queue or subscription: check the values that it is made of", path)
	}
	p := Path{unescape(unescape(parts[1])), unescape(unescape(parts[2])), unescape(parts[4]), parts[3]}
	if p.operation == "" {
		p.operation = "sessions/" + parts[5]
	}
	return p, nil
}

func unescape(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}
