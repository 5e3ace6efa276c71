package definition

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/peeklock/peeklock/internal/jsonfile"
	"github.com/peeklock/peeklock/internal/logicapp/expr"
)

// Azure's limits.
const (
	maxActions     = 500
	maxDepth       = 8
	maxCases       = 25
	maxVariables   = 250
	maxName        = 80
	maxRepetitions = 50
	maxRounds      = 5000
	maxRuns        = 100
	maxRetries     = 90
	maxRunLength   = 90 * 24 * time.Hour
)

// compiler builds one workflow.
type compiler struct {
	reader
	*Workflow
	around *surroundings

	supply  map[string]supplied // these three by name in lower case
	allowed map[string]value
	statics map[string]*storedResult

	places  map[*Action]value
	changes map[*Action]value // the name of the variable that each changes
	uses    []use
	said    map[string]bool

	searched int // strings, for the lines of problems
}

// once keeps a problem from being reported at each place that has it.
func (c *compiler) once(problem string) bool {
	first := !c.said[problem]
	c.said[problem] = true
	return first
}

// workflow returns nil for one without a trigger. After an error, what it returns is incomplete.
func (r reader) workflow(name string, root value, around *surroundings) *Workflow {
	c := newCompiler(r, name, around)
	outer := c.unwrap(root)
	source := outer["definition"]
	if !source.isObject() {
		return nil
	}
	m := c.object(source, "a definition", "triggers actions parameters outputs staticResults contentVersion description metadata")
	if outer["kind"].present() {
		c.Stateless = choose(r, outer["kind"], "a workflow's kind", "Stateful", "Stateless") == "Stateless"
	}
	state := around.settings[strings.ToLower("Workflows."+name+".FlowState")]
	c.Disabled = strings.EqualFold(state, "Disabled") || state == "" && outer["state"].present() && choose(r, outer["state"], "a state", "Enabled", "Disabled") == "Disabled"

	c.declareParameters(m["parameters"], outer["parameters"])
	for _, v := range c.named(m["staticResults"]) {
		c.statics[strings.ToLower(v.Key)] = c.result(v.about("static result", v.Key))
	}
	c.triggers(m["triggers"], source)
	c.Actions = c.block(m["actions"], nil)
	c.collect(c.Actions)
	c.outputs(m["outputs"])
	c.bindVariables()
	if around.restored == nil { // so that a check which is added later strands no run
		c.checkReferences()
		c.checkPlaces()
		c.seal(source, m["parameters"])
	}
	if c.Trigger == nil {
		return nil
	}
	return c.Workflow
}

func newCompiler(r reader, name string, around *surroundings) *compiler {
	w := &Workflow{
		Name: name, actions: map[string]*Action{}, variables: map[string]*Variable{}, parameters: map[string]Parameter{}, settings: map[string]string{},
		Snapshot: Snapshot{Name: name, Parameters: map[string]storedParameter{}, Connections: map[string]connection{}, Mappings: map[string]mapping{}},
	}
	if s := around.restored; s != nil {
		maps.Copy(w.settings, s.Settings)
		for name, p := range s.Parameters {
			w.parameters[name] = Parameter{Value: p.Value.Value, Secure: p.Secure}
		}
	}
	return &compiler{
		reader: r, Workflow: w, around: around, allowed: map[string]value{}, statics: map[string]*storedResult{},
		places: map[*Action]value{}, changes: map[*Action]value{}, said: map[string]bool{},
	}
}

// What Azure says of a workflow when it is exported, and which does not bear on a run.
const remarksOfAzure = "id name type apiVersion location tags metadata description provisioningState createdTime changedTime version accessEndpoint endpointsConfiguration"

// unwrap finds the definition: bare, in Standard's wrapper, or in an exported resource.
func (c *compiler) unwrap(root value) members {
	if root.peek("triggers").given() || root.peek("actions").given() {
		if !root.peek("definition").given() {
			rest := slices.DeleteFunc(root.children(), func(v value) bool { return jsonfile.Fold(v.Key) == "kind" })
			return members{"definition": root.madeObject("definition", rest...), "kind": root.peek("kind")}
		}
	} else if root.peek("resources").given() {
		c.fail(root, `it is a deployment template: copy the workflow's "definition" out of it, with the [...] expressions filled in`)
		return nil
	}
	const unused = "identity integrationAccount accessControl runtimeConfiguration"
	if inner := root.peek("properties"); inner.peek("definition").given() {
		rest := slices.DeleteFunc(root.children(), func(v value) bool { return v.Node == inner.Node })
		root = root.madeObject("", append(rest, inner.children()...)...)
	}
	m := c.object(root, workflowFile, "definition! kind parameters state "+unused+" "+remarksOfAzure)
	for key := range strings.FieldsSeq(unused) {
		if m[key].present() {
			c.warn(m[key], "%q has no effect: access, identity and retention are the server's", key)
		}
	}
	if v := m["definition"]; v.given() && !v.isObject() {
		c.fail(v, `the definition must be an object: write "triggers" and "actions" between { and }`)
	}
	return m
}

func (c *compiler) collect(block Block) {
	for _, a := range block {
		c.All = append(c.All, a)
		for _, inner := range a.Blocks() {
			c.collect(inner)
		}
	}
}

func (c *compiler) outputs(all value) {
	for _, v := range c.named(all) {
		m := c.object(v.about("output", v.Key), "an output", "type value! description metadata")
		c.Outputs = append(c.Outputs, Output{v.Key, c.template(m["value"], site{atEnd: true}), isSecure(c.parameterType(m["type"]))})
	}
}

// seal completes the snapshot.
func (c *compiler) seal(source, declared value) {
	quiet := reader{new(jsonfile.Report)} // its problems have been reported
	definition, _ := quiet.data(source).(*expr.Object)
	for _, p := range declared.children() {
		if shown, ok := expr.Field(definition, declared.Key, p.Key).(*expr.Object); ok && isSecure(c.supply[strings.ToLower(p.Key)].kind) {
			for _, m := range p.children() {
				if match(m.Key, []string{"defaultValue", "value", "allowedValues"}) != "" {
					shown.Delete(m.Key)
				}
			}
		}
	}
	kind := "Stateful"
	if c.Stateless {
		kind = "Stateless"
	}
	c.Snapshot.Source = expr.Marshal(expr.NewObject("definition", definition, "kind", kind))
	c.Snapshot.Settings = c.settings
	c.Version = c.Snapshot.version()
}
