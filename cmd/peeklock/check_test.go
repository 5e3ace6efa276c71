package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
)

// checkText runs check on a Config.json with that content.
func checkText(t *testing.T, content string, flags ...string) (stdout, stderr string, err error) {
	t.Chdir(t.TempDir())
	must(0, os.WriteFile("Config.json", []byte(content), 0o600))
	var out, problems bytes.Buffer
	root := newRoot()
	root.SetArgs(append([]string{"check", "Config.json"}, flags...))
	root.SetOut(&out)
	root.SetErr(&problems)
	err = root.ExecuteContext(t.Context())
	return out.String(), problems.String(), err
}

func TestCheckAcceptsTheExample(t *testing.T) {
	example := string(must(os.ReadFile("../../docs/Config.example.json")))
	const summary = "ok: 3 queues, 1 topic, 3 subscriptions, 3 rules, 1 key, 1 event hub, 2 Event Grid topics with 2 event subscriptions, 1 task hub, 0 warnings\n"
	if stdout, stderr, err := checkText(t, example); stdout != summary || stderr != "" || err != nil {
		t.Error(stdout, stderr, err)
	}
	if _, stderr, err := checkText(t, example, "--config", "absent.json"); err == nil || !strings.Contains(stderr, "absent.json") {
		t.Error(stderr, err)
	}
	stdout, stderr, err := checkText(t, example, "--print")
	if !json.Valid([]byte(stdout)) || !strings.Contains(stdout, `"total > @limit"`) || strings.Contains(stdout, "replace-this-secret") || stderr != summary || err != nil {
		t.Error(stdout, stderr, err)
	}
	if left := must(os.ReadDir(".")); len(left) != 1 {
		t.Error("it left files behind:", left)
	}
}

func TestCheckFailsOnErrorsButNotOnWarnings(t *testing.T) {
	const file = `{"UserConfig": {"Namespaces": [{"Queues": [{"Name": "q", "Colour": 1,
		"Properties": {"MaxDeliveryCount": %d}}]}]}}`
	if stdout, stderr, err := checkText(t, fmt.Sprintf(file, 1)); err != nil || !strings.HasSuffix(stdout, "1 warning\n") || !strings.HasPrefix(stderr, "warning: Config.json:1: ") {
		t.Error(stdout, stderr, err)
	}
	stdout, stderr, err := checkText(t, fmt.Sprintf(file, 0), "--print")
	if fmt.Sprint(err) != "the config has 1 error and 1 warning" || stdout != "" || !strings.Contains(stderr, `error: Config.json:2: queue "q": MaxDeliveryCount`) {
		t.Error(stdout, stderr, err)
	}
	wantRefusal(t, "no file was given", "check")
}

func TestCheckCallsNoWebhookAndWarnsOfWhatNeedsDev(t *testing.T) {
	hook := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("it was called") }))
	defer hook.Close()
	const file = `{"Peeklock": {"EventGrid": {"Topics": [{"Name": "orders", "Key": "hush", "Subscriptions": [{"Name": "hook", "Properties":
		{"destination": {"endpointType": "WebHook", "properties": {"endpointUrl": "%s/in?code=hush"}}}}]}]}}}`
	stdout, stderr, err := checkText(t, fmt.Sprintf(file, hook.URL), "--print")
	if err != nil || !strings.HasSuffix(stderr, "1 Event Grid topic with 1 event subscription, 0 warnings\n") || !strings.Contains(stdout, hook.URL+"/in") || strings.Contains(stdout, "hush") {
		t.Error(stdout, stderr, err)
	}
	stdout, stderr, err = checkText(t, fmt.Sprintf(file, "http://app.invalid"))
	if err != nil || !strings.HasSuffix(stdout, "1 warning\n") || !strings.HasPrefix(stderr, "warning: Config.json:2: ") || !strings.Contains(stderr, "--dev") {
		t.Error(stdout, stderr, err)
	}
}

func TestCheckKnowsTheQuotas(t *testing.T) {
	var rules strings.Builder
	for i := range 2001 {
		fmt.Fprintf(&rules, `{"Name": "r%d", "SqlFilter": "a = 1"},`, i)
	}
	_, _, err := checkText(t, `{"UserConfig": {"Namespaces": [{"Topics": [{"Name": "t", "Subscriptions": [{"Name": "s", "Rules": [`+rules.String()+`]}]}]}]}}`)
	if err == nil || !strings.HasPrefix(err.Error(), `Config.json:1: subscription "t/Subscriptions/s"`) || !strings.Contains(err.Error(), "2000 SQL filters") {
		t.Error(err)
	}
}

func TestCheckTakesWorkflowsBesideConfigFiles(t *testing.T) {
	dir := t.TempDir()
	write := func(inputs string) {
		must(0, os.MkdirAll(dir+"/hello", 0o700))
		must(0, os.WriteFile(dir+"/hello/workflow.json", []byte(`{"triggers": {"Ask": {"type": "request"}},
			"actions": {"Say": {"type": "compose", "inputs": "`+inputs+`"}}}`), 0o600))
	}
	const file = `{"UserConfig": {"Namespaces": [{"Queues": [{"Name": "q"}]}]}}`
	write("@triggerBody()")
	stdout, stderr, err := checkText(t, file, dir, "--print")
	if err != nil || stderr != "ok: 1 queue, 0 topics, 0 subscriptions, 0 rules, 0 keys, 1 workflow, 0 warnings\n" {
		t.Error(stderr, err)
	}
	var model struct {
		UserConfig any
		Workflows  []struct {
			Actions map[string]struct{ Type string }
		}
	}
	for documents := json.NewDecoder(strings.NewReader(stdout)); documents.More(); {
		must(0, documents.Decode(&model))
	}
	if model.UserConfig == nil || model.Workflows[0].Actions["Say"].Type != "Compose" {
		t.Error(stdout)
	}
	write("@frob()")
	if _, stderr, err := checkText(t, file, dir); fmt.Sprint(err) != "the workflows have 1 error and 0 warnings" || !strings.Contains(stderr, `workflow.json:2: action "Say"`) {
		t.Error(stderr, err)
	}
}
