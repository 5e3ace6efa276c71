package definition

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/peeklock/peeklock/internal/logicapp/expr"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func want[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// write makes a folder from paths and contents in turn, and works in it.
func write(t *testing.T, files ...string) {
	t.Chdir(t.TempDir())
	for file := range slices.Chunk(files, 2) {
		must(0, os.MkdirAll(filepath.Dir(file[0]), 0o700))
		must(0, os.WriteFile(file[0], []byte(file[1]), 0o600))
	}
}

func loadFiles(t *testing.T, files ...string) *Project {
	write(t, files...)
	return Load(".")
}

func clean(t *testing.T, p *Project) []*Workflow {
	t.Helper()
	if len(p.Problems) > 0 {
		t.Fatal(p.Problems)
	}
	return p.Workflows
}

func described(w *Workflow) string { return string(expr.Marshal(w.Describe())) }

// flow is a workflow with a Request trigger on line 1, whose actions start on line 2.
func flow(actions string) string {
	return `{"triggers": {"Ask": {"type": "Request"}}, "actions": {` + "\n" + actions + "}}"
}

func TestAProjectIsUnderstood(t *testing.T) {
	all := clean(t, Load("testdata/shop"))
	approve, orders := all[0], all[1]
	want(t, "order", fmt.Sprint(Block(orders.All).names()), "[Start Lines Add Large Fraud Mail Done]")
	want(t, "trigger", *orders.Trigger.Call, Call{Connector: ServiceBus, Operation: Receive, ID: "peekLockQueueMessagesV2", Batch: true, PeekLock: true})
	want(t, "runs", orders.Trigger.Runs, 8)
	want(t, "a connection by another name", *orders.Action("done").Call, Call{Connector: ServiceBus, Operation: Complete, Managed: true})
	want(t, "statuses", fmt.Sprint(orders.Action("Done").RunAfter[0].Statuses, orders.Action("Done").RunAfter[1].Statuses), "[Succeeded] [Succeeded TimedOut]")
	want(t, "default retry", orders.Action("Done").Retry, Retry{RetryExponential, 4, 7500 * time.Millisecond, 5 * time.Second, 45 * time.Second})
	fraud := orders.Action("Fraud")
	want(t, "retry", fraud.Retry, Retry{Type: RetryFixed, Count: 2, Interval: 30 * time.Second})
	want(t, "settings", fmt.Sprint(fraud.Timeout, fraud.SecureInputs, fraud.SecureOutputs, fraud.Options.DisableAsyncPattern), "5m0s false true true")
	want(t, "repetitions", orders.Action("Lines").Concurrency, 4)
	want(t, "variable", orders.Action("Add").Variables[0], orders.Variable("TOTAL"))
	address, _ := orders.Parameter("FRAUDURL")
	want(t, "a parameter from a setting", address.Value, "http://127.0.0.1:1/check?code=s3cret")
	mail, _ := orders.Action("Mail").Inputs.Constant()
	want(t, "stand-in", string(expr.Marshal(mail)), `{"method":"POST","uri":"http://127.0.0.1:1/mail/v2/Mail","body":{"To":"ann@example.com"}}`)

	want(t, "request", approve.Trigger.Method+" "+approve.Trigger.RelativePath, "POST orders/{id}")
	want(t, "static", expr.Field(approve.Action("Lookup").Static.Outputs, "body", "tier"), "gold")
	want(t, "limit", approve.Action("Poll").Limit, Limit{5, 10 * time.Minute})
	want(t, "case", approve.Action("Tier").Cases[0].Value, "gold")
	want(t, "topic", approve.Action("Tell").Call.GridTopic, "approvals")
	for _, secret := range []string{"hunter2", "s3cret"} {
		if shown := described(approve) + described(orders) + string(approve.Snapshot.Source) + string(orders.Snapshot.Source); strings.Contains(shown, secret) {
			t.Error("it shows", secret)
		}
	}
}

func TestASnapshotStandsForItsFiles(t *testing.T) {
	for _, w := range clean(t, Load("testdata/shop")) {
		stored := must(json.Marshal(w.Snapshot))
		if strings.Contains(string(stored), "UseDevelopmentStorage") {
			t.Error("it holds a setting that the workflow does not read")
		}
		var s Snapshot
		must(0, json.Unmarshal(stored, &s))
		again := must(Restore(s))
		want(t, "version", again.Version, w.Version)
		for name, p := range w.parameters {
			want(t, name, expr.Equal(again.parameters[name].Value, p.Value), true)
			want(t, name, again.parameters[name].Secure, p.Secure)
		}
		again.parameters = w.parameters
		want(t, "meaning", described(again), described(w))
	}
}

// The file is never to be written anew: it is what earlier releases have stored.
func TestStoredSnapshotsStillLoad(t *testing.T) {
	var stored map[string]Snapshot
	must(0, json.Unmarshal(must(os.ReadFile("testdata/snapshots.json")), &stored))
	want(t, "snapshots", len(stored), 2)
	for version, s := range stored {
		w := must(Restore(s))
		want(t, "version", w.Version, version)
		if threshold, _ := w.Parameter("threshold"); w.Name == "orders" {
			want(t, "orders", fmt.Sprint(threshold.Value, " ", w.Action("Mail").Type, " ", w.Action("Done").Call.Operation), "10000 Http complete")
		} else {
			greeting, _ := w.Setting("greeting")
			key, _ := w.Parameter("key")
			want(t, "approve", fmt.Sprint(greeting, " ", key.Value, key.Secure, " ", w.Action("Tell").Call.GridTopic), "hello hunter2true approvals")
		}
	}
}

func TestTheVersionFollowsMeaning(t *testing.T) {
	version := func(source, parameters string) string {
		return clean(t, loadFiles(t, "w/workflow.json", source, "parameters.json", parameters))[0].Version
	}
	source := flow(`"A": {"type": "Compose", "inputs": "@parameters('p')"}`)
	first := version(source, `{"p": {"value": 1}}`)
	want(t, "with a comment and an unused parameter", version("// why\n"+source, `{"p": {"value": 1}, "q": {"value": 2}}`), first)
	want(t, "with another value", version(source, `{"p": {"value": 2}}`) == first, false)
}

func TestSpellingsOfOneWorkflow(t *testing.T) {
	const bare = `{"triggers": {"Tick": {"type": "Request"}}, "actions": {"A": {"type": "Compose", "inputs": "é"},
		"B": {"type": "Response", "inputs": {"statusCode": 201}, "runAfter": {"A": ["Succeeded"]}}}}`
	read := func(source string) string { return described(clean(t, loadFiles(t, "w/Workflow.JSON", source))[0]) }
	expected := read(bare)
	for name, source := range map[string]string{
		"wrapped":  `{"definition": ` + bare + `, "kind": "stateful"}`,
		"exported": `{"id": "x", "name": "w", "location": "westeurope", "properties": {"state": "Enabled", "definition": ` + bare + `}}`,
		"BOM":      "\ufeff" + strings.ReplaceAll(bare, "\n", "\r\n"),
		"UTF-16":   must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(bare)),
		"by hand": `{ // ours
			"Triggers": {"Tick": {"TYPE": "request", "kind": "Http", "inputs": {}, "metadata": {"operationMetadataId": "1"},},}, "actions": {
			"A": {"type": "COMPOSE", "Inputs": "é", "runAfter": [], "remarks": "first"}, /* then */
			"B": {"type": " response", "inputs": {"StatusCode": "201"}, "RunAfter": {"a": "SUCCEEDED"}}}}`,
	} {
		want(t, name, read(source), expected)
	}
}

func TestParameters(t *testing.T) {
	t.Setenv("APPSETTING_Port", "8080")
	t.Setenv("HOME_SECRET", "no")
	for _, c := range []struct {
		declared, file string
		want           expr.Value
	}{
		{`{"type": "Int", "defaultValue": 1}`, `{}`, int64(1)},
		{`{"type": "Int", "defaultValue": 1}`, `{"P": {"value": "2"}}`, int64(2)},
		{`{"type": "float"}`, `{"p": {"value": 2}}`, 2.0},
		{`{"type": "Bool"}`, `{"p": {"value": "True"}}`, true},
		{`{"type": "String", "defaultValue": "@home"}`, `{}`, "@home"},
		{`{}`, `{"p": {"value": "@@home"}}`, "@home"},
		{`{}`, `{"p": "bare"}`, "bare"},
		{`{}`, `{"$schema": "x", "contentVersion": "1.0.0.0", "parameters": {"p": {"value": "deployed"}}}`, "deployed"},
		{`{}`, `{"p": {"type": "Int", "value": "@appsetting('PORT')"}}`, int64(8080)},
		{`{}`, `{"p": {"value": "@appsetting('HOME_SECRET')"}}`, nil},
	} {
		source := `{"parameters": {"p": ` + c.declared + `}, ` + flow(`"A": {"type": "Compose", "inputs": "@parameters('p')"}`)[1:]
		p := loadFiles(t, "w/workflow.json", source, "parameters.json", c.file, "local.settings.json", `{"Values": {"port": "1"}}`)
		must(0, p.Problems.Err())
		got, _ := p.Workflows[0].Parameter("p")
		want(t, c.declared+c.file, got.Value, c.want)
	}
}

func TestLayouts(t *testing.T) {
	source := flow(`"A": {"type": "Compose", "inputs": "@parameters('p')"}`)
	write(t, "app/one/workflow.json", source, "app/two/workflow.json", source, "app/parameters.json", `{"p": {"value": 1}}`,
		"app/local.settings.json", `{"Values": {"Workflows.two.FlowState": "Disabled"}}`,
		"app/.vscode/workflow.json", "{", "app/Artifacts/Maps/a.xslt", "", "app/workflow-designtime/host.json", "{}",
		"other/ONE/workflow.json", flow(""), "flat/one.workflow.json", source, "spaced/my flow/workflow.json", flow(""))
	all := clean(t, Load("app"))
	want(t, "workflows", fmt.Sprintln(len(all), all[0].Name, all[0].Disabled, all[1].Name, all[1].Disabled), "2 one false two true\n")
	for _, path := range []string{"app/one", "app/one/workflow.json"} {
		want(t, path, clean(t, Load(path))[0].Version, all[0].Version)
	}
	for mention, paths := range map[string][]string{
		`has the name "ONE" too`: {"app", "other"}, "cannot be read as a folder": {"absent"}, "cannot name a workflow": {"spaced"},
		"one.workflow.json: it is not read.*holds 0 workflows": {"flat"},
	} {
		if p := Load(paths...); p.Errors != 1 || !regexp.MustCompile(mention).MatchString(fmt.Sprint(p.Problems)) {
			t.Error(paths, p.Problems)
		}
	}
}

func TestMappings(t *testing.T) {
	step := func(name, operation string) string {
		return fmt.Sprintf(`%q: {"type": "ServiceProvider", "inputs": {"parameters": {"q": 1},
			"serviceProviderConfiguration": {"connectionName": "db", "operationId": %q, "serviceProviderId": "/serviceProviders/sql"}}}`, name, operation)
	}
	w := clean(t, loadFiles(t, "w/workflow.json", `{
		"triggers": {"Mail": {"type": "ApiConnection", "recurrence": {"frequency": "Minute", "interval": 3},
			"inputs": {"host": {"connection": {"name": "@parameters('$connections')['office365_1']['connectionId']"}}, "method": "get", "path": "/OnNewEmail"}}},
		"actions": {`+step("Read", "executeQuery")+","+step("Add", "insertRow")+","+step("Fail", "insertRow")+`}}`,
		"local.settings.json", `{"Values": {"DB": "http://127.0.0.1:1"}}`,
		"peeklock.json", `{"connectors": {
			"office365": {"trigger": "Request"}, "sql": {"url": "@{appsetting('DB')}/sql/?code=1"},
			"db/insertRow": {"result": {"outputs": {"body": 7}}}, "sql/Fail": {"result": {"status": "Failed", "error": {"code": "Full"}}}}}`))[0]
	want(t, "trigger", w.Trigger.Type, Request)
	inputs, _ := w.Action("Read").Inputs.Constant()
	want(t, "url", string(expr.Marshal(inputs)), `{"method":"POST","uri":"http://127.0.0.1:1/sql/executeQuery?code=1","body":{"q":1}}`)
	want(t, "by operation", expr.Field(w.Action("Add").Static.Outputs, "body"), expr.Value(int64(7)))
	want(t, "by name", *w.Action("Fail").Static, StaticResult{Status: Failed, ErrorCode: "Full"})
	want(t, "restored", described(must(Restore(w.Snapshot))), described(w))
}

func TestPaths(t *testing.T) {
	for path, expected := range map[string]Path{
		"/orders/messages":                              {"orders", "", "", "messages"},
		"/shop%252Forders/messages/head/peek":           {"shop/orders", "", "", "messages/head/peek"},
		"/messages/messages/complete":                   {"messages", "", "", "messages/complete"},
		"/news/Subscriptions/eu/sessions/a%2F%25/close": {"news", "eu", "a/%", "sessions/close"},
	} {
		want(t, path, must(ParsePath(path)), expected)
	}
}

func FuzzParse(f *testing.F) {
	for _, name := range []string{"approve", "orders"} {
		f.Add(must(os.ReadFile("testdata/shop/" + name + "/workflow.json")))
	}
	for _, c := range problems {
		f.Add([]byte(c.source))
	}
	f.Fuzz(func(t *testing.T, source []byte) {
		if w, err := Parse("w", source); err == nil {
			w.Describe()
			want(t, "actions", len(must(Restore(w.Snapshot)).All), len(w.All))
		}
	})
}
