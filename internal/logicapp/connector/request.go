package connector

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/logicapp/definition"
	"github.com/peeklock/peeklock/internal/logicapp/expr"
	"github.com/peeklock/peeklock/internal/manage"
)

const defaultBatch = 20

// request is a Service Bus operation with its arguments, from either form.
type request struct {
	*definition.Call
	arguments expr.Value // the parameters or the queries
	messages  expr.Value // to send

	path    string // as an SDK would give it
	session broker.SessionID
	next    bool // any session that has a message
	acquire bool // lock the session, if the run does not hold it
}

func readRequest(call *definition.Call, inputs expr.Value) (*request, error) {
	r := &request{Call: call}
	if call.Managed {
		return r, r.readManaged(inputs)
	}
	r.arguments = expr.Field(inputs, "parameters")
	r.path = cmp.Or(r.text("entityName"), r.text("queueName"))
	if call.Topic {
		r.path = r.text("topicName") + "/Subscriptions/" + r.text("subscriptionName")
	}
	if r.messages = expr.Field(r.arguments, "message"); call.Batch {
		r.messages = expr.Field(r.arguments, "messages")
	}
	r.session = broker.SessionID(expr.Text(expr.Field(r.arguments, "sessionId")))
	r.next = call.Session && (r.session == "" || isNextAvailable(r.session)) || strings.EqualFold(r.text("isSessionsEnabled"), "true")
	r.acquire = strings.EqualFold(r.text("acquireNewSession"), "true")
	return r, nil
}

func (r *request) readManaged(inputs expr.Value) error {
	path, err := definition.ParsePath(expr.Text(expr.Field(inputs, "path")))
	if err != nil {
		return badRequest("%v", err)
	}
	r.arguments, r.messages, r.path = expr.Field(inputs, "queries"), expr.Field(inputs, "body"), path.Entity
	if path.Subscription != "" {
		r.path += "/Subscriptions/" + path.Subscription
	}
	switch kind := cmp.Or(r.text("queueType"), r.text("subscriptionType"), "Main"); strings.ToLower(kind) {
	case "main":
	case "deadletter":
		r.path += deadLetterSuffix
	default:
		return badRequest("%.60q is no type of queue: write Main or DeadLetter", kind)
	}
	// In a query, the designer's default "None" stands for no session.
	if r.session, r.acquire = broker.SessionID(path.Session), true; r.session == "" && r.text("sessionId") != "None" {
		r.session = broker.SessionID(expr.Text(expr.Field(r.arguments, "sessionId")))
		r.next = isNextAvailable(r.session)
	}
	return nil
}

func isNextAvailable(id broker.SessionID) bool {
	return strings.EqualFold(string(id), "Next available")
}

func (r *request) inSession() bool { return r.next || r.session != "" }

func (r *request) text(name string) string {
	return strings.TrimSpace(expr.Text(expr.Field(r.arguments, name)))
}

// number reads the first of the named arguments that is there, or gives 0.
func (r *request) number(names ...string) (int64, error) {
	for _, name := range names {
		if text := r.text(name); text != "" {
			n, err := strconv.ParseInt(text, 10, 64)
			if err != nil || n < 1 {
				return 0, badRequest("%s is %.60q: give a whole number above zero", name, text)
			}
			return n, nil
		}
	}
	return 0, nil
}

func (r *request) batchSize() (int, error) {
	if !r.Batch {
		return 1, nil
	}
	n, err := r.number("maxMessageBatchSize", "maxMessages", "maxMessageCount")
	return int(min(cmp.Or(n, defaultBatch), maxLocked)), err
}

const deadLetterSuffix = "/$DeadLetterQueue"

// source finds a queue, a subscription, or the dead-letter queue of one.
func (c *Connectors) source(path string) (*actors.Queue, error) {
	if n := len(path) - len(deadLetterSuffix); n > 0 && strings.EqualFold(path[n:], deadLetterSuffix) {
		q, err := c.source(path[:n])
		if err != nil {
			return nil, err
		}
		return q.DeadLetters(), nil
	}
	if _, _, ok := manage.SplitPath(path); ok {
		s, err := manage.New(c.namespace).Subscription(path)
		if err != nil {
			return nil, fmt.Errorf("subscription %.300q: %w: create it, or correct the name", path, err)
		}
		return s.Queue, nil
	}
	q, err := c.namespace.Queue(path)
	if err != nil {
		return nil, fmt.Errorf("queue %.300q: %w: create it, or correct the name", path, err)
	}
	return q, nil
}

// target finds a queue or a topic that takes sends.
func (c *Connectors) target(name string) (*actors.Queue, error) {
	q, err := c.namespace.Queue(name)
	if topic, missing := c.namespace.Topic(name); missing == nil {
		q = actors.QueueOf(topic)
	} else if err != nil {
		return nil, fmt.Errorf("queue or topic %.300q: %w: create it, or correct the name", name, err)
	}
	if q.Config().SendDisabled {
		return nil, fmt.Errorf("send to %q: %w: enable it", q.Name(), broker.ErrEntityDisabled)
	}
	return q, nil
}
