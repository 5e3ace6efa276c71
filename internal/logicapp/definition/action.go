package definition

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/peeklock/peeklock/internal/jsonfile"
	"github.com/peeklock/peeklock/internal/logicapp/expr"
)

// actionKeys gives the types of action, and the keys that each has of its own.
var actionKeys = map[Type]string{
	If: "expression! actions else", Switch: "expression! cases default", Foreach: "foreach! actions", Until: "expression! actions", Scope: "actions",
	Response: "inputs",

	ServiceProvider: "inputs!", APIConnection: "inputs!", APIConnectionWebhook: "inputs!", HTTP: "inputs!", HTTPWebhook: "inputs!",
	Compose: "inputs!", ParseJSON: "inputs!", Query: "inputs!", Select: "inputs!", Join: "inputs!", Wait: "inputs!", Terminate: "inputs!",
	InitializeVariable: "inputs!", SetVariable: "inputs!", IncrementVariable: "inputs!", DecrementVariable: "inputs!",
	AppendToArrayVariable: "inputs!", AppendToStringVariable: "inputs!",
}

var actionTypes = slices.Sorted(maps.Keys(actionKeys))

// block reads siblings, and puts them in order.
func (c *compiler) block(all value, parent *Action) (block Block) {
	for _, v := range c.entries(all) {
		v = v.about("action", v.Key)
		if len(c.places) == maxActions {
			if c.once("too many actions") {
				c.fail(v, "a workflow has up to %d actions: split it into several", maxActions)
			}
			break
		}
		a := &Action{Step: c.newStep(v), Parent: parent}
		if other := c.Action(a.Name); other != nil {
			c.fail(v, "the action on line %d has this name too: rename one, since names count across all scopes, and without case", c.places[other].Line)
		} else {
			c.actions[strings.ToLower(a.Name)] = a
		}
		c.places[a] = v
		c.action(a, v)
		block = append(block, a)
	}
	return c.order(block)
}

func (a *Action) depth() int {
	if a.Parent == nil {
		return 0
	}
	return a.Parent.depth() + 1
}

var designerNames = map[string]Type{"condition": If, "delay": Wait, "delayuntil": Wait, "filter": Query, "filterarray": Query, "dountil": Until}

func (c *compiler) action(a *Action, v value) {
	kind := v.peek("type")
	if kind.word() == "" {
		return
	} else if a.depth() == maxDepth+1 && c.once("too deep") {
		c.fail(v, "it lies within more than %d others: move it further out", maxDepth)
	}
	a.Static = c.static(v.peek("runtimeConfiguration", "staticResult"))
	keys := "inputs"
	if a.Type = match(kind.word(), actionTypes); a.Type != "" {
		keys = actionKeys[a.Type]
	} else if a.Type = Type(kind.word()); a.Static == nil {
		if proper, ok := designerNames[jsonfile.Fold(kind.word())]; ok {
			c.fail(kind, "%.60q is the designer's name for it: write the type %q", a.Type, proper)
		} else {
			c.fail(kind, "the type %.60q is not supported: %sgive the action a static result", a.Type, c.perhaps(kind.word(), texts(actionTypes)))
		}
		c.block(v.peek("actions"), a) // so that references to them are not reported too
		return
	}
	m := c.object(v, "an action of type "+string(a.Type), stepKeys+"runAfter limit trackedProperties "+keys)
	c.settingsOf(a, m)
	if !strings.HasPrefix(keys, "inputs") {
		c.container(a, m)
	} else if m["inputs"].given() || a.Type == Response {
		c.inputs(a, m["inputs"].or(v.madeObject("")).renamed("inputs"))
	}
}

func (c *compiler) settingsOf(a *Action, m members) {
	keys := "staticResult"
	if a.Type == Foreach {
		keys += " concurrency"
	}
	runtime := c.runtime(&a.Step, m["runtimeConfiguration"], keys)
	if sequential := c.options(&a.Step, m["operationOptions"]); a.Type == Foreach {
		a.Concurrency = c.count(c.object(runtime["concurrency"], "a loop's concurrency", "repetitions")["repetitions"], 20, maxRepetitions)
		if sequential {
			a.Concurrency = 1
		}
	}
	if a.Type == Until {
		limit := c.object(m["limit"], "a limit", "count timeout")
		a.Limit = Limit{c.count(limit["count"], 60, maxRounds), c.duration(limit["timeout"], time.Hour, maxRunLength)}
	} else {
		a.Timeout = c.duration(c.object(m["limit"], "a limit", "timeout")["timeout"], 0, maxRunLength)
	}
	if m["trackedProperties"].present() {
		a.Tracked = c.template(m["trackedProperties"].renamed("trackedProperties"), site{step: &a.Step, action: a, ended: true})
	}
}

func (c *compiler) static(v value) *StaticResult {
	if !v.present() {
		return nil
	}
	m := c.object(v, "a staticResult", "name! staticResultOptions!")
	if choose(c.reader, m["staticResultOptions"], "staticResultOptions", "Enabled", "Disabled") != "Enabled" || !m["name"].given() {
		return nil
	} else if result := c.statics[strings.ToLower(m["name"].word())]; result != nil {
		return result.static()
	}
	c.fail(m["name"], `the static result %.90q is unknown: add it to the definition's "staticResults"`, m["name"].word())
	return &StaticResult{}
}

func (c *compiler) container(a *Action, m members) {
	from := site{step: &a.Step, action: a, ended: a.Type == Until}
	switch expression := m["expression"].renamed("expression"); a.Type {
	case If, Until:
		a.Condition = c.condition(expression, from)
	case Switch:
		a.Expression = c.template(expression, from)
		c.cases(a, m["cases"])
	case Foreach:
		a.Expression = c.template(m["foreach"].renamed("foreach"), from)
		c.checkArray(m["foreach"])
	}
	a.Actions = c.block(m["actions"], a)
	a.Else = c.block(c.object(m["else"].or(m["default"]), "a branch", "actions")["actions"], a)
}

// checkArray catches a forgotten @.
func (c *compiler) checkArray(v value) {
	if v.given() && v.Kind != '[' && !v.isExpression() {
		c.fail(v, "%s is no array: write one, or an expression that starts with @", v.Key)
	}
}

func (c *compiler) cases(a *Action, all value) {
	for i, v := range c.named(all) {
		if i == maxCases {
			c.fail(v, "a Switch has up to %d cases: move the rest into a Switch in its default", maxCases)
		}
		m := c.object(v, "a case", "case! actions")
		is, ok := c.constant(m["case"])
		if name := expr.TypeName(is); m["case"].given() && (!m["case"].present() || name == "Array" || name == "Object") {
			c.fail(m["case"], "a case is a string, a number or a boolean: write one of them")
		} else if ok && i < maxCases && slices.ContainsFunc(a.Cases, func(other Case) bool { return expr.Equal(other.Value, is) }) {
			c.fail(m["case"], "an earlier case has this value too: change or remove one")
		}
		a.Cases = append(a.Cases, Case{v.Key, is, c.block(m["actions"], a)})
	}
}
