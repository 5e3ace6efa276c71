package definition

import (
	"strings"

	"github.com/peeklock/peeklock/internal/logicapp/expr"
	"github.com/peeklock/peeklock/internal/logicapp/recurrence"
)

var triggerTypes = []Type{Request, Recurrence, ServiceProvider, APIConnection, APIConnectionWebhook}

func (c *compiler) triggers(all, source value) {
	before := c.Errors
	triggers := c.named(all)
	if len(triggers) == 0 && c.Errors == before {
		// The designer saves a new workflow so.
		report := c.warn
		if len(source.peek("actions").children()) > 0 || !all.given() {
			report = c.fail
		}
		report(all.or(source), `the workflow has no trigger, and so cannot run: add one under "triggers"`)
	}
	for i, v := range triggers {
		if v = v.about("trigger", v.Key); i > 0 {
			c.fail(v, "a workflow has one trigger: move this one to a copy of the workflow")
		} else {
			c.Trigger = c.trigger(v)
		}
	}
}

func (c *compiler) trigger(v value) *Trigger {
	t := &Trigger{Step: c.newStep(v)}
	if v.peek("type").word() == "" {
		return t
	} else if t.Type = choose(c.reader, v.peek("type"), "a trigger's type", triggerTypes...); t.Type == "" {
		return t
	}
	m := c.object(v, "a trigger", stepKeys+"inputs recurrence evaluatedRecurrence splitOn splitOnConfiguration conditions correlation")
	concurrency := c.object(c.runtime(&t.Step, m["runtimeConfiguration"], "concurrency")["concurrency"], "a trigger's concurrency", "runs maximumWaitingRuns")
	t.Runs, t.MaxWaiting = c.count(concurrency["runs"], 0, maxRuns), c.count(concurrency["maximumWaitingRuns"], 0, 2*maxRuns)
	if c.options(&t.Step, m["operationOptions"], "SingleInstance") {
		t.Runs = 1
	}
	switch t.Type {
	case Request:
		c.request(t, m["inputs"])
	case Recurrence:
		c.recurrence(t, v, m)
	default:
		c.connector(&t.Step, nil, m["inputs"].or(v.madeObject("inputs")))
	}
	if r := m["recurrence"]; t.Type != Recurrence {
		if limit := r.peek("schedule").or(r.peek("startTime")).or(r.peek("endTime")); limit.present() {
			c.warn(limit, "%s has no effect: this trigger does not poll, and is always on", limit.Key)
		}
	}
	c.firing(t, m)
	return t
}

// firing reads what decides which runs come of a trigger's outputs.
func (c *compiler) firing(t *Trigger, m members) {
	from := site{step: &t.Step, fired: true}
	if split := m["splitOn"]; split.present() && !split.isExpression() {
		c.fail(split, "splitOn is no expression: write one that gives an array, such as @triggerBody()")
	} else if split.present() {
		t.SplitOn = c.template(split.renamed("splitOn"), from)
	}
	var written []expr.Value
	for _, v := range m["conditions"].list() {
		if v.isObject() {
			v = c.object(v, "a trigger's condition", "expression!")["expression"]
		}
		t.Conditions = append(t.Conditions, c.condition(v.renamed("conditions"), from))
		written = append(written, expr.Field(t.written, "conditions"))
		t.written.Set("conditions", written)
	}
	correlation := c.object(m["splitOnConfiguration"], "splitOnConfiguration", "correlation")["correlation"].or(m["correlation"])
	t.TrackingID = c.template(c.object(correlation, "a correlation", "clientTrackingId")["clientTrackingId"].renamed("clientTrackingId"), from)
}

var methods = []string{"GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS", "TRACE"}

func (c *compiler) request(t *Trigger, inputs value) {
	m := c.object(inputs, "the inputs of a Request trigger", "method relativePath schema")
	if m["method"].word() != "" {
		t.Method = choose(c.reader, m["method"], "a method", methods...)
	}
	t.RelativePath = strings.Trim(m["relativePath"].word(), "/")
	given, _ := c.constant(m["schema"])
	var fits bool
	if t.Schema, fits = convert(given, "Object"); !fits {
		c.fail(m["schema"], "the schema must be an object: write it between { and }")
	} else if t.Options.EnableSchemaValidation {
		c.checkSchema(m["schema"], t.Schema, c.fail)
	} else { // only the designer reads it
		c.checkSchema(m["schema"], t.Schema, c.warn)
	}
}

func (c *compiler) recurrence(t *Trigger, v value, m members) {
	c.object(m["inputs"], "the inputs of a Recurrence trigger", "")
	before := c.Errors
	if t.Recurrence, _ = c.constant(m["recurrence"]); c.Errors > before {
		return
	} else if t.Recurrence == nil {
		c.fail(v, `"recurrence" is missing: add one, such as {"frequency": "Minute", "interval": 5}`)
	} else if _, err := recurrence.Parse(t.Recurrence); err != nil {
		c.fail(m["recurrence"], "the recurrence cannot be used: %v", err)
	}
}
