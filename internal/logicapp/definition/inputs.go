package definition

import (
	"slices"
	"strings"

	"github.com/peeklock/peeklock/internal/jsonfile"
	"github.com/peeklock/peeklock/internal/logicapp/expr"
	"github.com/peeklock/peeklock/internal/logicapp/recurrence"
	"github.com/peeklock/peeklock/internal/logicapp/schema"
)

const requestKeys = "method! uri! headers queries body cookie authentication"

// inputKeys are those of each type's inputs. The ones after | are compiled apart, or only for the designer.
var inputKeys = map[Type]string{
	HTTP: requestKeys + " | retryPolicy", HTTPWebhook: "subscribe! unsubscribe | retryPolicy", Response: "statusCode headers body | schema",
	ParseJSON: "content! schema", Query: "from! | where!", Select: "from! | select!", Join: "from! joinWith!",
	Wait: "interval until", Terminate: "runStatus! runError",
	InitializeVariable: "variables!", SetVariable: "name! value!", IncrementVariable: "name! value", DecrementVariable: "name! value",
	AppendToArrayVariable: "name! value!", AppendToStringVariable: "name! value!",
}

func (c *compiler) inputs(a *Action, v value) {
	from := site{step: &a.Step, action: a}
	kept, apart, _ := strings.Cut(inputKeys[a.Type], "|")
	if slices.Contains(triggerTypes, a.Type) && actionKeys[a.Type] != "" {
		c.connector(&a.Step, a, v)
		return
	} else if kept == "" {
		a.Inputs = c.template(v, from)
		return
	}
	m := c.object(v, "the inputs of an action of type "+string(a.Type), kept+apart)
	each := site{step: &a.Step, action: a, item: true}
	c.checkArray(m["from"])
	switch a.Type {
	case HTTP:
		c.checkRequest(m)
		a.Retry = c.retry(m["retryPolicy"])
	case HTTPWebhook:
		c.webhook(a, m)
	case Response:
		m["statusCode"] = c.statusCode(m["statusCode"])
	case Query:
		a.Condition = c.condition(m["where"].renamed("where"), each)
	case Select:
		a.Expression = c.template(m["select"].renamed("select"), each)
	case Wait:
		c.wait(v, m)
	case Terminate:
		c.terminate(m)
	case InitializeVariable:
		c.declareVariables(a, m)
	case SetVariable, IncrementVariable, DecrementVariable, AppendToArrayVariable, AppendToStringVariable:
		c.changes[a] = m["name"]
	}
	a.Inputs = c.template(m.respelled(v, "inputs", kept), from)
	if a.Type == ParseJSON && a.Inputs != nil {
		c.checkSchema(m["schema"], c.foresee(m["schema"]), c.fail)
	}
}

// checkSchema passes over a stored workflow, whose runs must go on.
func (c *compiler) checkSchema(at value, given expr.Value, report func(value, string, ...any)) {
	if c.around.restored != nil {
		return
	} else if err := schema.Check(given); err != nil {
		report(at, "%v", err)
	}
}

// part checks and respells an object within inputs, unless an expression gives it.
func (c *compiler) part(m members, key, keys string) members {
	v := m[key]
	if !v.present() || v.isExpression() {
		return nil
	}
	inner := c.object(v, key, keys)
	m[key] = inner.respelled(v, key, keys)
	return inner
}

// respell checks a word within inputs, unless an expression gives it.
func (c *compiler) respell(m members, key, what string, proper ...string) string {
	v := m[key]
	if !v.given() || v.isExpression() {
		return ""
	}
	word := choose(c.reader, v, what, proper...)
	m[key] = v.madeText(key, word)
	return word
}

func (c *compiler) checkRequest(m members) {
	c.respell(m, "method", "a method", methods...)
	if uri := m["uri"]; uri.given() && !uri.isExpression() {
		if scheme, _, _ := strings.Cut(strings.ToLower(uri.word()), "://"); scheme != "http" && scheme != "https" {
			c.fail(uri, "the uri is not a whole address: start it with http:// or https://")
		}
	}
	if kind := m["authentication"].peek("type"); kind.given() && !kind.isExpression() && match(kind.word(), []string{"Basic", "Raw", "None"}) == "" {
		c.fail(kind, "authentication of type %.60q is not supported: use Basic, or Raw with the header's whole value", kind.word())
	} else {
		c.part(m, "authentication", "type! username password value")
	}
}

func (c *compiler) webhook(a *Action, m members) {
	policy := m["retryPolicy"]
	for _, key := range []string{"subscribe", "unsubscribe"} {
		v := m[key]
		if key == "unsubscribe" && len(v.children()) == 0 && v.word() == "" { // the designer writes {}
			delete(m, key)
		} else if v.given() {
			request := c.object(v, key, requestKeys+" retryPolicy")
			c.checkRequest(request)
			m[key], policy = request.respelled(v, key, requestKeys), policy.or(request["retryPolicy"])
		}
	}
	a.Retry = c.retry(policy)
}

func (c *compiler) statusCode(v value) value {
	if !v.present() || v.isExpression() {
		return v
	}
	given, _ := convert(c.data(v), "Integer")
	code, _ := given.(int64)
	if code < 200 || code > 599 || code/100 == 3 {
		c.fail(v, "a response cannot have this status code: use a number of 2xx, 4xx or 5xx")
	}
	return v.madeNumber("", int(code))
}

func (c *compiler) wait(v value, m members) {
	if m["interval"].present() == m["until"].present() {
		c.fail(v, `a Wait needs either "interval" or "until": give one of them`)
	}
	// Where a run gives the count or the unit, the other can still be checked.
	literal := func(v value, fallback expr.Value) expr.Value {
		if !v.given() || v.isExpression() {
			return fallback
		}
		return c.data(v)
	}
	interval := c.part(m, "interval", "count! unit!")
	if _, err := recurrence.ParseInterval(expr.NewObject("count", literal(interval["count"], 1), "unit", literal(interval["unit"], "Second"))); err != nil {
		c.fail(m["interval"], "the interval cannot be used: %v", err)
	}
	if at := c.part(m, "until", "timestamp!")["timestamp"]; at.given() && !at.isExpression() {
		if _, err := expr.ParseTime(at.word()); err != nil {
			c.fail(at, "the timestamp is no time: write it as 2030-01-31T09:00:00Z")
		}
	}
}

func (c *compiler) terminate(m members) {
	if strings.EqualFold(m["runStatus"].word(), "Canceled") {
		m["runStatus"] = m["runStatus"].madeText("", "Cancelled")
	}
	status := c.respell(m, "runStatus", "a run's status", "Succeeded", "Failed", "Cancelled")
	if len(c.part(m, "runError", "code message")) > 0 && status != "" && status != "Failed" {
		c.warn(m["runError"], "runError has no effect unless runStatus is Failed: remove it")
	}
}

// variableTypes gives the [expr.TypeName] of each type's values.
var variableTypes = map[string]string{"boolean": "Boolean", "integer": "Integer", "float": "Float", "string": "String", "array": "Array", "object": "Object"}

func (c *compiler) declareVariables(a *Action, inputs members) {
	all, list := inputs["variables"], jsonfile.Node{Kind: '['}
	if !all.given() {
		return
	}
	for _, v := range all.list() {
		const keys = "name! type! value"
		m := c.object(v, "a variable", keys+" description")
		variable := &Variable{Name: m["name"].word(), declaredBy: a}
		variable.Type = choose(c.reader, m["type"], "a variable's type", "boolean", "integer", "float", "string", "array", "object")
		if given := m["value"]; given.present() && !given.isExpression() {
			m["value"] = c.initialValue(given, variable.Type)
		}
		if m["name"].given() {
			c.declare(variable, m["name"])
		}
		m["type"] = v.madeText("", variable.Type)
		a.Variables, list.Children = append(a.Variables, variable), append(list.Children, m.respelled(v, "", keys).Node)
	}
	inputs["variables"] = all.made("", list)
}

// initialValue gives a literal its variable's type, as the designer often writes "0" for 0.
func (c *compiler) initialValue(v value, kind string) value {
	given := c.data(v)
	converted, fits := convert(given, variableTypes[kind])
	if !fits {
		c.fail(v, "the value is of type %s, but the variable of type %s: change one of them", expr.TypeName(given), kind)
	} else if expr.TypeName(converted) != expr.TypeName(given) {
		if n, _ := jsonfile.Parse(expr.Marshal(converted), maxNesting); n != nil {
			return v.made("", *n)
		}
	}
	return v
}

func (c *compiler) declare(variable *Variable, at value) {
	c.checkName(at, variable.Name)
	if other := c.Variable(variable.Name); other != nil {
		c.fail(at, "%.90q declares the variable %.90q too: rename one, or use SetVariable", other.declaredBy.Name, variable.Name)
		return
	} else if len(c.variables) == maxVariables {
		c.fail(at, "a workflow has up to %d variables: keep several values in one object", maxVariables)
	}
	c.variables[strings.ToLower(variable.Name)] = variable
}
