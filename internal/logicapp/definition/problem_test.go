package definition

import (
	"fmt"
	"strings"
	"testing"

	"github.com/peeklock/peeklock/internal/jsonfile"
)

func triggered(trigger string) string { return `{"triggers": {` + "\n" + `"T": ` + trigger + `}}` }

func compose(name, inputs, after string) string {
	if after != "" {
		after = fmt.Sprintf(`%q: ["Succeeded"]`, after)
	}
	return fmt.Sprintf(`%q: {"type": "Compose", "inputs": %q, "runAfter": {%s}}`, name, inputs, after)
}

func builtIn(provider, operation, parameters string) string {
	return fmt.Sprintf(`{"type": "ServiceProvider", "inputs": {"parameters": %s, "serviceProviderConfiguration": {"operationId": %q, "serviceProviderId": "/serviceProviders/%s"}}}`, parameters, operation, provider)
}

func managed(connection, rest string) string {
	return fmt.Sprintf(`{"type": "ApiConnection", "inputs": {"host": {"connection": {"referenceName": %q}}, %s}}`, connection, rest)
}

func parseBy(schema string) string {
	return `"P": {"type": "ParseJson", "inputs": {"content": "@triggerBody()", "schema": ` + schema + `}}`
}

func repeat(n int, format string) string {
	var parts []string
	for i := range n {
		parts = append(parts, fmt.Sprintf(format, i))
	}
	return strings.Join(parts, ",")
}

func nested(depth int) string {
	inner := compose("A", "x", "")
	for i := range depth {
		inner = fmt.Sprintf(`"S%d": {"type": "Scope", "actions": {%s}}`, i, inner)
	}
	return inner
}

const (
	declareN = `"I": {"type": "InitializeVariable", "inputs": {"variables": [{"name": "n", "type": "string"}]}}`
	getWith  = `"A": {"type": "Http", "inputs": {"method": "GET", "uri": "http://127.0.0.1:1", `
)

// Each has one problem, on line 2.
var problems = []struct{ source, mention string }{
	{flow(`"A": {"type": "Composse", "inputs": 1}`), `action "A": the type "Composse" is not supported: write "Compose"`},
	{flow(`"A": {"type": "JavaScriptCode", "inputs": {}}`), `"JavaScriptCode" is not supported: give the action a static result`},
	{flow(`"A": {"type": "Condition"}`), `write the type "If"`},
	{flow(compose("A", "@toupperr('a')", "")), "did you mean 'toUpper'?"},
	{flow(`"A": {"inputs": 1}`), `"type" is missing`},
	{flow(`"A": {"type": "Compose"}`), `"inputs" is missing`},
	{flow(`"A": {"type": "Compose", "inputs": 1, "runAftr": {}}`), `did you mean "runAfter"?`},
	{flow(`"A": {"type": "Compose", "inputs": {"a": 1, "a": 2}}`), `"a" is given on line 2 too`},
	{flow(compose("A", "@frob(1)", "")), "frob"},
	{flow(compose("A", "@xpath(1, 2)", "")), "'xpath' is not supported"},
	{flow(compose("A", "@ann", "")), "start it with @@"},
	{flow(compose("A", "x", "B") + "," + compose("B", "@outputs('A')", "A")), "cycle, A after B after A"},
	{flow(compose("A", "x", "A")), "cycle, A after A"},
	{flow(nested(1) + "," + compose("B", "x", "A")), `"A", which is no action beside this one`},
	{flow(`"A": {"type": "Scope"}, "B": {"type": "Scope", "runAfter": {"A": ["Succeede"]}}`), `did you mean "Succeeded"?`},
	{flow(`"A": {"type": "Scope"}, "B": {"type": "Scope", "runAfter": {"A": []}}`), "no status"},
	{flow(nested(1) + "," + compose("a", "x", "")), "has this name too"},
	{flow(compose("Parse_it", "x", "") + "," + compose("B", "@body('Parse it')", "Parse_it")), `no action: write "Parse_it"`},
	{flow(compose("A", "x", "") + "," + compose("B", "@outputs('A')", "")), "cannot be known to have run"},
	{flow(`"If": {"type": "If", "expression": "@true", "actions": {` + compose("A", "x", "") + `}, "else": {"actions": {` + compose("B", "@outputs('A')", "") + `}}}`), "cannot be known to have run"},
	{flow(compose("A", "x", "") + "," + compose("B", "@result('A')", "A")), "holds no actions"},
	{flow(compose("A", "@variables('n')", "")), `the variable "n" is unknown`},
	{flow(declareN + "," + compose("A", "@variables('n')", "")), "may not be initialized"},
	{flow(declareN + `, "A": {"type": "SetVariable", "inputs": {"name": "n", "value": ""}}`), "may not be initialized"},
	{flow(declareN + `, "A": {"type": "IncrementVariable", "inputs": {"name": "n"}, "runAfter": {"I": ["Succeeded"]}}`), "a variable of type string"},
	{flow(declareN + "," + strings.Replace(declareN, "I", "J", 1)), `declares the variable "n" too`},
	{flow(`"S": {"type": "Scope", "actions": {` + declareN + `}}`), "outermost level"},
	{flow(`"I": {"type": "InitializeVariable", "inputs": {"variables": [{"name": "n", "type": "integer", "value": "many"}]}}`), "the variable of type integer"},
	{flow(compose("A", "@item()", "")), "item() has no value here"},
	{flow(compose("A", "@items('L')", "")), "no loop around this action"},
	{flow(compose("A", "@parameters('p')", "")), `the parameter "p" is unknown`},
	{flow(`"L": {"type": "Foreach", "foreach": "triggerBody()"}`), "starts with @"},
	{flow(`"L": {"type": "Foreach", "foreach": [], "actions": {"R": {"type": "Response"}}}`), `a Response cannot be in the loop "L"`},
	{flow(`"L": {"type": "Until", "expression": "@true", "actions": {"T": {"type": "Terminate", "inputs": {"runStatus": "Failed"}}}}`), "a Terminate cannot be in the loop"},
	{flow(`"R": {"type": "Response", "inputs": {"statusCode": 302}}`), "2xx, 4xx or 5xx"},
	{flow(`"R": {"type": "Response", "operationOptions": "Asynchronous"}`), `"Asynchronous" is not supported`},
	{flow(`"W": {"type": "Wait", "inputs": {"interval": {"count": 1, "unit": "Fortnight"}}}`), "the interval cannot be used"},
	{flow(`"S": {"type": "Switch", "expression": 1, "cases": {"A": {"case": 1}, "B": {"case": 1}}}`), "has this value too"},
	{flow(getWith + `"authentication": {"type": "ManagedServiceIdentity", "audience": "x"}}}`), `"ManagedServiceIdentity" is not supported`},
	{flow(getWith + `"retryPolicy": {"type": "fixed", "count": 91, "interval": "PT5S"}}}`), "from 1 to 90"},
	{flow(getWith + `"retryPolicy": {"type": "fixed", "count": 1, "interval": "5s"}}}`), "ISO 8601"},
	{flow(getWith + `"body": 1}, "runtimeConfiguration": {"paginationPolicy": {"minimumItemCount": 9}}}`), `"paginationPolicy" is unknown`},
	{flow(getWith + `"body": 1}, "limit": {"timeout": "@triggerBody()"}}`), "when the files are loaded"},
	{flow(getWith + `"body": 1}, "runtimeConfiguration": {"staticResult": {"name": "X", "staticResultOptions": "Enabled"}}}`), `the static result "X" is unknown`},
	{flow(parseBy(`{"properties": {"n": {"type": "text"}}}`)), "at '/properties/n/type': value must be one of"},
	{flow(parseBy(`{"$ref": "order.json"}`)), "which is not read"},
	{flow(parseBy(`{"$ref": "#/definitions/absent"}`)), "#/definitions/absent"},
	{flow(parseBy(`{"pattern": "("}`)), "missing closing )"},
	{flow(parseBy(`"{oops"`)), "the schema is not JSON"},
	{strings.Replace(flow(parseBy(`"@parameters('s')"`)), "{", `{"parameters": {"s": {"defaultValue": {"required": "id"}}},`, 1), "at '/required'"},
	{triggered(`{"type": "Request", "operationOptions": "EnableSchemaValidation", "inputs": {"schema": {"minLength": -1}}}`), "at '/minLength'"},

	{flow(`"A": ` + managed("office365-2", `"method": "post", "path": "/v2/Mail"`)), `the connector "office365" is not supported: map it`},
	{flow(`"A": ` + managed("servicebus", `"method": "get", "path": "/q/messages/complete"`)), `"get /q/messages/complete" is not supported`},
	{flow(`"A": ` + managed("servicebus", `"method": "delete", "path": "/q/messages/complete"`)), `"lockToken" is missing`},
	{flow(`"A": ` + managed("servicebus", `"method": "post", "path": "/q/messages", "body": {"Content": "x"}`)), `"Content" is unknown in a message`},
	{flow(`"A": ` + builtIn("serviceBus", "sendMesage", `{}`)), `did you mean "sendMessage"?`},
	{flow(`"A": ` + builtIn("serviceBus", "replicateMessages", `{}`)), `"replicateMessages" is not supported`},
	{flow(`"A": ` + builtIn("serviceBus", "receiveQueueMessages", `{"queueName": "q"}`)), "is a trigger"},
	{flow(`"A": ` + builtIn("eventGridPublisher", "burnEvents", `{}`)), `"burnEvents" is not supported`},
	{triggered(builtIn("serviceBus", "receiveQueueMessages", `{"queueName": ""}`)), "queueName is blank"},
	{triggered(builtIn("serviceBus", "receiveQueueMessages", `{"queueName": "q", "maxMessageBatchSize": "n/a"}`)), "no whole number"},
	{triggered(builtIn("serviceBus", "receiveQueueMessages", `{"queueName": "@triggerBody()"}`)), "before there is a run"},
	{triggered(managed("servicebus", `"method": "get", "path": "/q/messages/head", "queries": {"queueType": "Dead"}`)), `"Dead" is not supported`},
	{triggered(`{"type": "ApiConnectionWebhook", "inputs": {"host": {"connection": {"referenceName": "azureeventgrid"}}, "body": {"properties": {"topic": "t", "filter": {"subjectStartsWith": "a"}}}}}`), "subjectStartsWith"},
	{triggered(`{"type": "SlidingWindow"}`), `"SlidingWindow" is not supported`},
	{triggered(`{"type": "Recurrence", "recurrence": {"frequency": "Sometimes", "interval": 1}}`), "Sometimes"},
	{triggered(`{"type": "Request"}, "U": {"type": "Request"}`), "one trigger"},
	{triggered(`{"type": "Request", "runtimeConfiguration": {"concurrency": {"runs": 101}}}`), "from 1 to 100"},

	{flow(repeat(501, `"A%d": {"type": "Scope"}`)), "up to 500 actions"},
	{flow(nested(9)), "within more than 8"},
	{flow(compose(strings.Repeat("x", 81), "x", "")), "1 to 80 characters"},
	{flow(compose("A", "@concat('"+strings.Repeat("x", 8192)+"')", "")), "8192"},
	{flow(`"S": {"type": "Switch", "expression": 1, "cases": {` + repeat(26, `"C%[1]d": {"case": %[1]d}`) + `}}`), "up to 25 cases"},
	{flow(`"I": {"type": "InitializeVariable", "inputs": {"variables": [` + repeat(251, `{"name": "v%d", "type": "string"}`) + `]}}`), "up to 250 variables"},
	{flow(`"L": {"type": "Until", "expression": "@true", "limit": {"count": 5001}}`), "from 1 to 5000"},
	{flow(`"L": {"type": "Foreach", "foreach": [], "runtimeConfiguration": {"concurrency": {"repetitions": 51}}}`), "from 1 to 50"},
}

func TestEachProblemIsNamedOnce(t *testing.T) {
	for _, c := range problems {
		_, err := Parse("w", []byte(c.source))
		if text := fmt.Sprint(err); !strings.HasPrefix(text, "workflow.json:2: ") || !strings.Contains(text, c.mention) || strings.Contains(text, "\n") {
			t.Errorf("%.300s\n got: %v\nwant: %s", c.source, err, c.mention)
		}
	}
}

func TestWhatIsAllowedLoads(t *testing.T) {
	for _, actions := range []string{
		nested(8), repeat(500, `"A%d": {"type": "Scope"}`),
		nested(3) + "," + compose("B", "x", "S2") + `, "T": {"type": "Scope", "runAfter": {"B": ["Failed"]}, "actions": {` + compose("C", "@{outputs('a')}@{result('S0')}", "") + "}}",
		`"Q": {"type": "Query", "inputs": {"from": "@triggerBody()", "where": "@item().ok"}, "trackedProperties": {"n": "@length(body('Q'))"}}`,
		`"H": {"type": "HttpWebhook", "inputs": {"subscribe": {"method": "post", "uri": "http://127.0.0.1:1", "body": "@listCallbackUrl()"}, "unsubscribe": {}}}`,
		`"A": {"type": "Compose", "inputs": null}`,
		parseBy(`"@triggerBody().schema"`), parseBy(`{"properties": {"@@odata.id": {}}}`),
		`"// why": "a remark", ` + compose("Comment", "x", "") + "," + compose("B", "@outputs('Comment')", "Comment"),
		`"A": ` + managed("prod-service-bus", `"method": "post", "path": "/q/messages", "body": {}`),
	} {
		if _, err := Parse("w", []byte(flow(actions))); err != nil {
			t.Errorf("%.200s: %v", actions, err)
		}
	}
}

func TestAllProblemsAreReportedAtOnce(t *testing.T) {
	p := loadFiles(t,
		"a/workflow.json", flow(`"A": {"type": "Compose", "inputs": {
			"x": "@frob()",
			"y": "@blorp()"}},
			"B": {"type": "Compose", "inputs": ["fine",
				"@parameters('n')", "@body('C')"]}`),
		"b/workflow.json", "{\n,", "c/workflow.json", flow(""), "new/workflow.json", `{"definition": {"triggers": {}, "actions": {}}}`,
		"parameters.json", "{\n"+`"n": {"type": "Int", "value": "1.000"}}`,
		"connections.json", "{,", "host.json", `{"extensions": {"workflow": {"settings": {"Runtime.FlowRetentionThreshold": "7.00:00:00"}}}}`)
	var places []string
	for _, problem := range p.Problems {
		places = append(places, fmt.Sprintf("%s:%d:%t", problem.File, problem.Line, problem.Warning))
	}
	want(t, fmt.Sprint(p.Problems), strings.Join(places, " "),
		"parameters.json:2:false connections.json:1:true host.json:1:true a/workflow.json:3:false a/workflow.json:4:false a/workflow.json:6:false b/workflow.json:2:false new/workflow.json:1:true")
	want(t, "good workflows", len(p.Workflows), 1)
}

func TestAFloodOfProblemsIsCutShort(t *testing.T) {
	p := loadFiles(t, "w/workflow.json", flow(`"A": {"type": "Compose", "inputs": [`+repeat(20_000, `"@body('B%d')"`)+`]}`))
	want(t, "errors", p.Errors, 20_000)
	want(t, "listed", len(p.Problems), jsonfile.MaxProblems+1)
}
