package definition

import (
	"cmp"
	"math"
	"regexp"
	"strings"

	"github.com/peeklock/peeklock/internal/jsonfile"
	"github.com/peeklock/peeklock/internal/logicapp/expr"
)

// connectorStep is a step of one of the three connector types, as it is being read.
type connectorStep struct {
	*Step
	action *Action // or nil for a trigger
	inputs value
	m      members

	connection, connector string // in lower case
	operation             value  // a built-in form's operationId
}

func (c *compiler) connector(s *Step, a *Action, inputs value) {
	step := &connectorStep{Step: s, action: a, inputs: inputs}
	before := c.Errors
	if s.Type == ServiceProvider {
		c.readBuiltIn(step)
	} else {
		c.readManaged(step)
	}
	if c.Errors > before {
		return
	} else if a != nil {
		s.Retry = c.retry(step.m["retryPolicy"])
	}
	key, m := c.mapping(step)
	switch {
	case a != nil && a.Static != nil:
	case a == nil && m.Request:
		s.Type, s.StandIn = Request, key
		return
	case a != nil && m.Result != nil:
		a.Static, s.StandIn = m.Result.static(), key
	case a != nil && m.URL != "":
		c.standInByHTTP(step, key, m.URL)
		return
	case step.connector == "servicebus":
		s.Call = c.serviceBus(step)
	case isEventGrid[step.connector]:
		s.Call = c.eventGrid(step, m.Topic)
	default:
		c.refuse(step, inputs, "the connector", step.connector)
		return
	}
	s.Inputs = c.template(step.m.respelled(inputs, "inputs", "parameters method path queries headers body"), site{step: s, action: a})
}

// refuse names what is not supported, and says how to map it.
func (c *compiler) refuse(step *connectorStep, at value, kind, name string) {
	key, how := step.connector, `{"url": ...} or {"result": ...}`
	if step.connector == "servicebus" || isEventGrid[step.connector] {
		key += "/" + step.Name
	}
	if step.action == nil {
		how = `{"trigger": "Request"}`
	}
	if !c.around.incomplete {
		c.fail(at, `%s %.120q is not supported: map it in peeklock.json, with {"connectors": {%.170q: %s}}`, kind, name, key, how)
	}
}

func (c *compiler) readBuiltIn(step *connectorStep) {
	step.m = c.object(step.inputs, "the inputs of a ServiceProvider", "serviceProviderConfiguration! parameters retryPolicy")
	if v := step.m["serviceProviderConfiguration"]; v.given() {
		m := c.object(v, "serviceProviderConfiguration", "serviceProviderId! operationId! connectionName")
		step.connector, step.connection, step.operation = connectorOf(m["serviceProviderId"].word()), strings.ToLower(m["connectionName"].word()), m["operationId"]
	}
}

var (
	// @parameters('$connections')['servicebus']['connectionId'], and its other spellings.
	connectionKey = regexp.MustCompile(`(?i)\$connections'\s*[)\]]\s*\??(?:\[\s*'([^']+)'|\.(\w+))`)
	// The designer numbers the second connection of a connector.
	connectionNumber = regexp.MustCompile(`(?:[-_]\d+)+$`)
)

func (c *compiler) readManaged(step *connectorStep) {
	step.m = c.object(step.inputs, "the inputs of an "+string(step.Type), "host! method path queries headers body authentication retryPolicy schema")
	host := step.m["host"]
	if !host.given() {
		return
	}
	given := host.peek("connection")
	name := cmp.Or(given.peek("referenceName").word(), given.peek("name").word(), given.word(), host.peek("connectionName").word())
	if parts := connectionKey.FindStringSubmatch(name); parts != nil {
		name = parts[1] + parts[2]
	} else if strings.HasPrefix(name, "@") {
		computed, ok := c.constant(host.madeText("the connection", name))
		if name = expr.Text(computed); !ok {
			return
		}
	}
	if name == "" {
		c.fail(host, `it names no connection: write {"connection": {"referenceName": "servicebus"}}`)
		return
	}
	step.connection = connectorOf(name)
	step.connector = cmp.Or(c.connectionOf(step.connection).Connector, guessConnector(step.connection))
	if id := cmp.Or(host.peek("api", "id").word(), host.peek("apiId").word()); id != "" {
		step.connector = connectorOf(id)
	}
}

// guessConnector goes by a connection's name, for want of a file that describes it.
func guessConnector(connection string) string {
	name := connectionNumber.ReplaceAllString(connection, "")
	switch folded := jsonfile.Fold(name); {
	case strings.Contains(folded, "servicebus"):
		return "servicebus"
	case strings.Contains(folded, "eventgrid") && !isEventGrid[name]:
		return "azureeventgrid"
	}
	return name
}

// connectionOf asks connections.json, and then the value of $connections.
func (c *compiler) connectionOf(name string) connection {
	found, ok := c.around.connections[name]
	if id := c.supply["$connections"].value.peek(name, "id").word(); !ok && id != "" && c.around.restored == nil {
		// In a template, the id may end a call of concat().
		found, ok = connection{Connector: strings.TrimRight(connectorOf(id), "')]")}, true
	}
	if ok {
		c.Snapshot.Connections[name] = found
	}
	return found
}

// mapping finds the narrowest entry of peeklock.json that is about a step.
func (c *compiler) mapping(step *connectorStep) (string, mapping) {
	for _, suffix := range []string{"/" + step.Name, "/" + step.operation.word(), ""} {
		for _, name := range []string{step.connection, step.connector} {
			key := name + strings.ToLower(suffix)
			if m, ok := c.around.mappings[key]; ok {
				c.Snapshot.Mappings[key] = m
				return key, m
			}
		}
	}
	return "", mapping{}
}

// standInByHTTP makes the step an Http action, which then has all the guards of one.
// A managed form is sent as it is, and a built-in one posts its parameters.
func (c *compiler) standInByHTTP(step *connectorStep, key, address string) {
	v, m := step.inputs, step.m
	if step.Type == APIConnectionWebhook {
		c.fail(v, `a url cannot stand in for a webhook of %.90q: map it to a "result", or use an HttpWebhook action`, step.connector)
		return
	}
	path := m["path"].word()
	if step.Type == ServiceProvider {
		path, m["body"] = step.operation.word(), m["parameters"]
	} else if rest, whole := strings.CutPrefix(path, "@"); whole && !strings.HasPrefix(rest, "{") {
		path = "@{" + rest + "}"
	}
	if !strings.HasPrefix(path, "/") && !strings.HasPrefix(path, "@{") {
		path = "/" + path
	}
	base, query, hasQuery := strings.Cut(strings.ReplaceAll(address, "@{", "@@{"), "?")
	uri := strings.TrimSuffix(base, "/") + path
	if hasQuery {
		uri += "?" + query
	}
	m["uri"], m["method"] = v.madeText("", uri), m["method"].or(v.madeText("", "POST"))
	c.respell(m, "method", "a method", methods...)
	step.Type, step.StandIn = HTTP, key
	step.Inputs = c.template(m.respelled(v, "inputs", "method uri headers queries body"), site{step: step.Step, action: step.action})
}

// arguments checks and respells a step's parameters or queries.
func (c *compiler) arguments(step *connectorStep, key, keys string) members {
	v := step.m[key]
	if v.isExpression() {
		return nil
	} else if !v.present() {
		v = step.inputs.madeObject(key)
	}
	m := c.object(v, "the "+key+" of this operation", keys)
	for name, argument := range m {
		switch literal := !argument.isExpression(); {
		case strings.HasSuffix(name, "Name") && argument.word() == "":
			c.fail(argument, "%s is blank: write the entity's name", name)
		case !strings.HasPrefix(name, "max") || argument.word() == "":
		case literal:
			m[name] = argument.madeNumber("", c.count(argument, 1, math.MaxInt32))
		case step.action == nil:
			c.count(argument, 1, math.MaxInt32)
		}
	}
	step.m[key] = m.respelled(v, key, keys)
	return m
}
