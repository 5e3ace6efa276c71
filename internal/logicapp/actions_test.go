package logicapp_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/peeklock/peeklock/internal/wire"
)

const (
	fine = `"type": "Compose", "inputs": 1`
	bad  = `"type": "Compose", "inputs": "@div(1, length(triggerBody()))"`
	hour = `"type": "Wait", "inputs": {"interval": {"count": 1, "unit": "Hour"}}`
)

func TestStatusesFollowRunAfter(t *testing.T) {
	for want, actions := range map[string]string{
		"Succeeded":                      ``,
		"Failed A=Failed B=Skipped":      `"A": {` + bad + `}, "B": {` + fine + `,` + after("A") + `}`,
		"Succeeded A=Failed B=Succeeded": `"A": {` + bad + `}, "B": {` + fine + `,` + after("A", "Failed") + `}`,
		"Succeeded B=Skipped C=Succeeded": `"A": {` + fine + `}, "B": {` + fine + `,` + after("A", "Failed") + `},
			"C": {` + fine + `,` + after("B", "Skipped") + `}`,
		"Failed C=Skipped D=Skipped": `"A": {` + fine + `}, "B": {` + bad + `},
			"C": {"type": "Scope", "actions": {"D": {` + fine + `}}, "runAfter": {"A": ["SUCCEEDED"], "B": ["SUCCEEDED"]}}`,
		"Succeeded S=Failed H=Succeeded": `"S": {"type": "Scope", "actions": {"A": {` + bad + `}}},
			"H": {"type": "Compose", "inputs": "@div(1, indexOf(result('S')[0].status, 'ailed'))",` + after("S", "Failed") + `}`,
		"Succeeded Y=Skipped N=Succeeded": `"I": {"type": "If", "expression": {"and": [{"greater": ["@length(triggerBody())", 0]}]},
			"actions": {"Y": {` + fine + `}}, "else": {"actions": {"N": {` + fine + `}}}}`,
		"Failed S=Failed A=Failed D=Skipped": `"S": {"type": "Switch", "expression": "@length(triggerBody())",
			"cases": {"zero": {"case": 0, "actions": {"A": {` + bad + `}}}}, "default": {"actions": {"D": {` + fine + `}}}}`,
		"Cancelled W=Cancelled T=Succeeded Z=Skipped": `"W": {` + hour + `}, "A": {` + fine + `}, "Z": {` + fine + `,` + after("W") + `},
			"T": {"type": "Terminate", "inputs": {"runStatus": "Cancelled"},` + after("A") + `}`,
		"Succeeded F=Succeeded A=Skipped": `"F": {"type": "Foreach", "foreach": "@triggerBody()", "actions": {"A": {` + bad + `}}}`,
		"Failed F=Failed A=Failed":        `"F": {"type": "Foreach", "foreach": [1, 0, 2], "actions": {"A": {"type": "Compose", "inputs": "@div(1, item())"}}}`,
		"Succeeded U=Succeeded":           `"U": {"type": "Until", "expression": "@equals(1, 2)", "limit": {"count": 3}, "actions": {"A": {` + fine + `}}}`,
		"Failed U=Failed A=Succeeded": `"U": {"type": "Until", "expression": "@equals(1, 2)", "limit": {"count": 3},
			"operationOptions": "FailWhenLimitsReached", "actions": {"A": {` + fine + `}}}`,
		"Failed P=Failed":               `"P": {"type": "ParseJson", "inputs": {"content": "@triggerBody()", "schema": {"type": "object"}}}`,
		"Failed R=Succeeded R2=Failed":  `"R": {"type": "Response", "inputs": {}}, "R2": {"type": "Response", "inputs": {},` + after("R") + `}`,
		"Failed Send=Failed":            `"Send": {` + sendTo("nowhere", "x") + `}`,
		"Failed V=Succeeded Set=Failed": `"V": {` + declare("integer", "0") + `}, "Set": {"type": "SetVariable", "inputs": {"name": "v", "value": "@triggerBody()"},` + after("V") + `}`,
	} {
		t.Run(want, func(t *testing.T) {
			r := start(t, flowOf(actions))
			r.rest(r.fire(`[]`)).want(want)
		})
	}
}

func declare(kind, value string) string {
	return `"type": "InitializeVariable", "inputs": {"variables": [{"name": "v", "type": "` + kind + `", "value": ` + value + `}]}`
}

func TestDataFlowsThroughLoopsAndVariables(t *testing.T) {
	r := start(t, `{`+manual+`, "staticResults": {"fixed": {"status": "Succeeded", "outputs": {"statusCode": "OK", "body": 7}}}, "actions": {
		"V": {"type": "InitializeVariable", "inputs": {"variables": [{"name": "n", "type": "integer", "value": 10},
			{"name": "all", "type": "array"}, {"name": "text", "type": "string", "value": ">"}]}},
		"P": {"type": "ParseJson", "inputs": {"content": "@triggerBody()", "schema": {"type": "array", "items": {"required": []}}},`+after("V")+`},
		"Q": {"type": "Query", "inputs": {"from": "@body('P')", "where": "@greater(item(), 1)"},`+after("P")+`},
		"S": {"type": "Select", "inputs": {"from": "@body('Q')", "select": "@mul(item(), 2)"},`+after("Q")+`},
		"J": {"type": "Join", "inputs": {"from": "@body('S')", "joinWith": "+"},`+after("S")+`},
		"F": {"type": "Foreach", "foreach": "@body('S')", "operationOptions": "Sequential",`+after("J")+`, "actions": {
			"G": {"type": "Foreach", "foreach": ["a", "b"], "operationOptions": "Sequential", "actions": {
				"A": {"type": "AppendToArrayVariable", "inputs": {"name": "all", "value": "@concat(items('F'), item())"}},
				"T": {"type": "AppendToStringVariable", "inputs": {"name": "text", "value": "@item()"}}}}}},
		"U": {"type": "Until", "expression": "@less(variables('n'), 5)", "limit": {"count": 9},`+after("F")+`, "actions": {
			"D": {"type": "DecrementVariable", "inputs": {"name": "n", "value": 2}},
			"I": {"type": "Compose", "inputs": "@iterationIndexes('U')", "trackedProperties": {"round": "@action().outputs"}}}},
		"H": {"type": "Http", "inputs": {"method": "GET", "uri": "http://127.0.0.1:1"},`+after("U")+`,
			"runtimeConfiguration": {"staticResult": {"name": "fixed", "staticResultOptions": "Enabled"}}}},
		"outputs": {"o": {"type": "Array", "value": ["@body('J')", "@variables('all')", "@variables('text')", "@variables('n')", "@outputs('I')", "@body('H')"]}}}`)
	run := r.rest(r.fire(`"[1, 2, 3]"`)).want("Succeeded")
	same(t, "outputs", run.Outputs.JSON, `{"o":["4+6",["4a","4b","6a","6b"],">abab",4,2,7]}`)
	same(t, "tracked", run.step("I").Tracked, `{"round":2}`)
	same(t, "a repetition", must(r.Action("w", run.ID, "A", []int{1, 0}, 100)).Actions[0].Step.Inputs.JSON, `{"name":"all","value":"6a"}`)
	_, err := r.Action("w", run.ID, "A", []int{1, 7}, 100)
	same(t, "a round too far", strings.Contains(fmt.Sprint(err), "has no round 7"), true)
}

func TestRetriesFollowTheirPolicy(t *testing.T) {
	e := serve(t, func(w http.ResponseWriter, r *http.Request, n int) {
		switch {
		case r.URL.Path == "/bad":
			w.WriteHeader(http.StatusBadRequest)
		case r.URL.Path == "/down" || n == 1:
			w.WriteHeader(http.StatusServiceUnavailable)
		case n == 2:
			w.Header().Set("Retry-After", "300")
			w.WriteHeader(http.StatusTooManyRequests)
		}
	})
	r := start(t, flowOf(`"Bad": {`+e.post("/bad", "")+`}, "Down": {`+e.post("/down", "")+`},
		"Busy": {`+e.post("/busy", `, "retryPolicy": {"type": "fixed", "count": 2, "interval": "PT30S"}`)+`}`))
	id := r.fire("")
	r.advance(time.Hour)
	run := r.run(id).want("Failed Bad=Failed Down=Failed Busy=Succeeded")
	same(t, "calls", fmt.Sprint(len(e.bodies("/bad")), len(e.bodies("/down")), len(e.bodies("/busy"))), "1 5 3")
	same(t, "code", run.step("Down").Code, "ServiceUnavailable")
	same(t, "time", run.step("Busy").Ended.Sub(run.Started), 330*time.Second)
	retries := run.step("Down").Retries
	for i, bounds := range [][2]float64{{5, 7.5}, {7.5, 15}, {15, 30}} {
		if pause := retries[i+1].Started.Sub(retries[i].Ended).Seconds(); pause < bounds[0] || pause > bounds[1]+.01 {
			t.Errorf("retry %d came after %v s, want %v", i+1, pause, bounds)
		}
	}
}

func TestA202IsPolledAndKeysStayWithTheirHost(t *testing.T) {
	other := serve(t, func(w http.ResponseWriter, r *http.Request, n int) {
		if n == 1 {
			w.WriteHeader(http.StatusAccepted)
		}
		fmt.Fprintf(w, "%q", r.Method+r.Header.Get("Authorization"))
	})
	e := serve(t, func(w http.ResponseWriter, r *http.Request, _ int) {
		user, password, _ := r.BasicAuth()
		same(t, "request", user+password+r.URL.RawQuery, "annpwq=a%20b")
		w.Header().Set("Location", other.URL+"/job")
		w.WriteHeader(http.StatusAccepted)
	})
	post := e.post("/", `, "queries": {"q": "a b"}, "authentication": {"type": "Basic", "username": "ann", "password": "pw"}`)
	r := start(t, flowOf(`"A": {`+post+`}, "B": {`+post+`, "operationOptions": "DisableAsyncPattern"}, "C": {"type": "Compose", "inputs": "@body('A')",`+after("A")+`}`))
	id := r.fire("")
	r.rest(id).want("Waiting A=Waiting B=Succeeded")
	r.advance(time.Minute)
	same(t, "body", r.run(id).want("Succeeded").step("C").Outputs.JSON, `"GET"`)
}

func TestCallsOverlapAndATimeOutCutsOneShort(t *testing.T) {
	var together sync.WaitGroup
	together.Add(4)
	cut := make(chan struct{})
	e := serve(t, func(_ http.ResponseWriter, r *http.Request, _ int) {
		together.Done()
		if together.Wait(); r.URL.Path == "/slow" {
			<-r.Context().Done()
			close(cut)
		}
	})
	r := start(t, flowOf(`"F": {"type": "Foreach", "foreach": [1, 2, 3], "actions": {"A": {`+e.post("/each", "")+`}}},
		"Slow": {`+e.post("/slow", "")+`, "limit": {"timeout": "PT1M"}}, "H": {`+fine+`,`+after("Slow", "TimedOut")+`}`))
	id := r.fire("")
	together.Wait()
	r.clock.Advance(time.Minute)
	<-cut
	same(t, "code", r.rest(id).want("Succeeded F=Succeeded Slow=TimedOut").step("Slow").Code, "ActionTimedOut")
}

func TestAWebhookWaitsForOneAnswer(t *testing.T) {
	e := serve(t, nil)
	r := start(t, flowOf(`"Ask": {`+e.webhook()+`, "limit": {"timeout": "P1D"}}, "Go": {"type": "Compose", "inputs": "@outputs('Ask')?['approval']?['approver']",`+after("Ask")+`}`))
	var ids []string
	for range 5 {
		ids = append(ids, r.rest(r.fire("")).want("Waiting Ask=Waiting").ID)
	}
	url := e.bodies("/ask")[0]
	same(t, "another run's URL", r.call("POST", strings.Replace(url, ids[0], ids[1], 1), "{}").Code, 401)
	same(t, "the answer", r.call("POST", url, `{"approval": {"approver": "eve"}}`).Code, 200)
	same(t, "a second answer", r.call("POST", url, "{}").Code, 409)
	must(r.Decide(t.Context(), "w", ids[1], wire.WorkflowDecision{Decision: "approved"}, "ann"))
	must(r.Decide(t.Context(), "w", ids[2], wire.WorkflowDecision{Decision: "rejected"}, "bob"))
	check(r.Cancel(t.Context(), "w", ids[3], "cy"))
	r.advance(25 * time.Hour)

	same(t, "a callback's approver", r.run(ids[0]).want("Succeeded").step("Go").Outputs.JSON, "null")
	same(t, "the approver", r.run(ids[1]).want("Succeeded").step("Go").Outputs.JSON, `"ann"`)
	same(t, "the rejection", r.run(ids[2]).want("Failed Ask=Failed Go=Skipped").step("Ask").Decision.Approver, "bob")
	r.run(ids[3]).want("Cancelled Ask=Cancelled Go=Skipped")
	r.run(ids[4]).want("Failed Ask=TimedOut")
	same(t, "unsubscriptions", len(e.bodies("/done")), 5)
	same(t, "counts", r.workflow().Runs, wire.WorkflowCounts{Succeeded: 2, Failed: 2, Cancelled: 1})
}

func TestSecretsStayOutOfTheHistory(t *testing.T) {
	e := serve(t, func(w http.ResponseWriter, r *http.Request, _ int) {
		fmt.Fprintf(w, "%q", map[string]string{"/vault": "SECRET-data", "/echo": r.Header.Get("X-Mine"), "/plain": "visible-answer"}[r.URL.Path])
	})
	source := `{` + manual + `, "parameters": {"key": {"type": "SecureString", "defaultValue": "SECRET-key"}}, "actions": {
		"Vault": {` + e.post("/vault", "") + `, "runtimeConfiguration": {"secureData": {"properties": ["outputs"]}}},
		"V": {` + declare("string", `"@toUpper(body('Vault'))"`) + `,` + after("Vault") + `},
		"Nap": {` + hour + `,` + after("V") + `},
		"F": {"type": "Foreach", "foreach": "@createArray(variables('v'))",` + after("Nap") + `, "actions": {"Use": {` + e.post("/use", `, "body": "@item()"`) + `}}},
		"Int": {"type": "Compose", "inputs": "@int(variables('v'))",` + after("V") + `},
		"Copy": {"type": "Compose", "inputs": "@parameters('key')"},
		"Echo": {` + e.post("/echo", `, "headers": {"X-Mine": "@toUpper(parameters('key'))"}`) + `},
		"Plain": {` + e.post("/plain", `, "body": "visible-body", "cookie": "SECRET-c", "headers": {"X-Mine": "@parameters('key')", "Authorization": "SECRET-h"},
			"authentication": {"type": "Raw", "value": "SECRET-raw"}`) + `}}}`
	store := newTape()
	r := openRig(t, store).start(source)
	id := r.rest(r.fire("")).want("Waiting").ID
	r.close()
	r = openRig(t, store).start(source)
	r.advance(2 * time.Hour)
	history := string(must(json.Marshal(r.run(id).want("Failed Use=Succeeded Int=Failed").WorkflowRun)))
	if strings.Contains(history, "SECRET") || !strings.Contains(history, "visible-body") || !strings.Contains(history, "visible-answer") {
		t.Errorf("the history shows too much or too little: %s", history)
	}
	same(t, "what was sent after the restart", e.bodies("/use")[0], "SECRET-DATA")
}

func TestHeadersNameTheRunUnlessSuppressed(t *testing.T) {
	e := serve(t, func(w http.ResponseWriter, r *http.Request, _ int) {
		fmt.Fprintf(w, "%q", r.Header.Get("x-ms-workflow-name"))
	})
	for _, c := range [][4]string{
		{"None", "None", "None", "w/w"},
		{"None", "SuppressWorkflowHeaders", "None", "/w"},
		{"SuppressWorkflowHeadersOnResponse", "None", "None", "w/"},
		{"None", "None", "SuppressWorkflowHeadersOnResponse", "w/"},
	} {
		r := start(t, fmt.Sprintf(`{"triggers": {"in": {"type": "Request", "operationOptions": %q}}, "actions": {"A": {%s, "operationOptions": %q},
			"R": {"type": "Response", "inputs": {"body": "@body('A')"}, "operationOptions": %q, %s}}}`, c[0], e.post("/", ""), c[1], c[2], after("A")))
		w := r.call("POST", r.workflow().Trigger.CallbackURL, "{}")
		same(t, fmt.Sprint(c), w.Body.String()+"/"+w.Header().Get("x-ms-workflow-name"), c[3])
	}
}

func TestWaitsAndLoopsFollowTheClock(t *testing.T) {
	r := start(t, flowOf(`"Text": {"type": "Wait", "inputs": {"interval": {"count": "10", "unit": "minute"}}},
		"Point": {"type": "Wait", "inputs": {"interval": {"count": 10.0, "unit": "Second"}}},
		"At": {"type": "Wait", "inputs": {"until": {"timestamp": "@addHours(utcNow(), 3)"}}},
		"U": {"type": "Until", "expression": "@equals(1, 2)", "limit": {"timeout": "PT2H"}, "actions": {"W": {`+hour+`}}},
		"S": {"type": "Switch", "expression": "x", "cases": {"y": {"case": "y", "actions": {"Y": {`+fine+`}}}}, "default": {"actions": {"D": {`+fine+`}}}},
		"T": {"type": "Terminate", "inputs": {"runStatus": "Failed", "runError": {"code": "Late", "message": "@{add(1, 2)} hours"}},`+after("At")+`}`))
	id := r.fire("")
	r.advance(4 * time.Hour)
	run := r.run(id).want("Failed U=Succeeded Y=Skipped D=Succeeded")
	for name, want := range map[string]time.Duration{"Text": 10 * time.Minute, "Point": 10 * time.Second, "At": 3 * time.Hour, "U": 2 * time.Hour} {
		same(t, name, run.step(name).Ended.Sub(run.Started), want)
	}
	same(t, "the error", *run.Error, wire.WorkflowError{Code: "Late", Message: "3 hours"})
}

func TestRetryPoliciesOfNoneAndExponential(t *testing.T) {
	e := serve(t, func(w http.ResponseWriter, _ *http.Request, _ int) { w.WriteHeader(http.StatusRequestTimeout) })
	r := start(t, flowOf(`"None": {`+e.post("/none", `, "retryPolicy": {"type": "none"}`)+`},
		"Exp": {`+e.post("/exp", `, "retryPolicy": {"type": "exponential", "count": 5, "interval": "PT10S", "minimumInterval": "PT10S", "maximumInterval": "PT40S"}`)+`}`))
	id := r.fire("")
	r.advance(time.Hour)
	same(t, "calls", fmt.Sprint(len(e.bodies("/none")), len(e.bodies("/exp"))), "1 6")
	retries := r.run(id).want("Failed").step("Exp").Retries
	for i, bounds := range [][2]float64{{10, 10}, {10, 20}, {20, 40}, {40, 40}} {
		if pause := retries[i+1].Started.Sub(retries[i].Ended).Seconds(); pause < bounds[0] || pause > bounds[1]+.01 {
			t.Errorf("retry %d came after %v s, want %v", i+1, pause, bounds)
		}
	}
}

func TestAFailedRunNamesItsCause(t *testing.T) {
	r := start(t, flowOf(`"S": {"type": "Scope", "actions": {"A": {`+sendTo("nowhere", "")+`}}}, "B": {`+fine+`,`+after("S")+`}`))
	run := r.rest(r.fire(""))
	same(t, "the error", run.Error.Message, "the action 'A' ended as Failed: "+run.step("A").Error.Message)
}

func TestAFailedLoopNamesItsCause(t *testing.T) {
	r := start(t, flowOf(`"F": {"type": "Foreach", "foreach": [1, 0, 0], "actions": {"A": {"type": "Compose", "inputs": "@div(1, item())"}}}`))
	run := r.rest(r.fire(""))
	cause := must(r.Action("w", run.ID, "A", []int{1}, 0)).Actions[0].Step.Error.Message
	same(t, "the error", run.Error.Message, "the action 'F' ended as Failed: 2 of 3 repetitions failed; in round 1, the action 'A' ended as Failed: "+cause)
}

func TestSecureOutputsHideTheInputsThatTheyRepeat(t *testing.T) {
	const secure = `, "runtimeConfiguration": {"secureData": {"properties": ["outputs"]}}`
	r := start(t, flowOf(`"C": {"type": "Compose", "inputs": "SECRET"`+secure+`},
		"P": {"type": "ParseJson", "inputs": {"content": {"a": "SECRET"}, "schema": {}}`+secure+`},
		"Q": {"type": "Query", "inputs": {"from": ["SECRET"], "where": "@true"}`+secure+`},
		"S": {"type": "Select", "inputs": {"from": ["SECRET"], "select": "@item()"}`+secure+`},
		"J": {"type": "Join", "inputs": {"from": ["SECRET"], "joinWith": ","}`+secure+`},
		"R": {"type": "Response", "inputs": {"body": "SECRET"}`+secure+`},
		"V": {`+declare("string", `"SECRET"`)+secure+`},
		"W": {"type": "SetVariable", "inputs": {"name": "v", "value": "SECRET"},`+after("V")+secure+`}`))
	for _, a := range r.rest(r.fire("")).want("Succeeded").Actions {
		if shown := string(must(json.Marshal(a))); strings.Contains(shown, "SECRET") {
			t.Errorf("the history shows too much: %s", shown)
		}
	}
}
