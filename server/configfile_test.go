package server

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/auth"
)

const exampleConfigFile = "../docs/Config.example.json"

// editedExample writes the example with one piece of it replaced.
func editedExample(t *testing.T, old, replacement string) string {
	path := filepath.Join(t.TempDir(), "Config.json")
	must(0, os.WriteFile(path, bytes.Replace(must(os.ReadFile(exampleConfigFile)), []byte(old), []byte(replacement), 1), 0o600))
	return path
}

func TestAConfigFileIsAppliedAtEveryStart(t *testing.T) {
	config := Config{DataDir: t.TempDir(), ConfigFiles: []string{exampleConfigFile}}
	s := must(start(t, config))
	must(must(s.Namespace().Topic("events")).Send(t.Context(), broker.Message{ApplicationProperties: map[string]any{"total": 1001}}))
	if m := must(must(s.Namespace().Queue("orders")).Receive(t.Context())); m.ApplicationProperties["priority"] != "high" {
		t.Fatal(m.ApplicationProperties)
	}
	stop(t, s)

	config.ConfigFiles = []string{editedExample(t, `"RequiresSession": true`, `"RequiresSession": false`)}
	if _, err := start(t, config); err == nil || !strings.Contains(err.Error(), `Config.json:16: queue "carts": RequiresSession is true in the stored queue`) {
		t.Fatal(err)
	}

	config.ConfigFiles = []string{editedExample(t, `"MaxDeliveryCount": 5`, `"MaxDeliveryCount": 7`)}
	orders := must(must(start(t, config)).Namespace().Queue("orders"))
	if kept := must(orders.Peek(t.Context(), 0, 10)); len(kept) != 1 || orders.Config().MaxDeliveryCount != 7 {
		t.Fatal(kept, orders.Config())
	}
}

func TestABadConfigFileOpensNothing(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "data")
	_, err := start(t, Config{DataDir: dir, ConfigFiles: []string{editedExample(t, `"Label"`, `"Lable"`)}})
	if err == nil || !strings.Contains(err.Error(), `did you mean "Label"?`) {
		t.Error(err)
	}
	if _, err := os.Stat(dir); err == nil {
		t.Error("the data folder was made")
	}
}

func TestAConfigFileGivesKeysAndLogsWarnings(t *testing.T) {
	var log bytes.Buffer
	files := must(loadConfigFiles(Config{
		ConfigFiles: []string{editedExample(t, "LockDuration", "LockDuraton")}, Logger: slog.New(slog.NewTextHandler(&log, nil)),
	}))
	if len(files.keys) != 1 || files.keys[0] != (auth.Key{Name: "sender", Secret: "replace-this-secret", Rights: auth.Send}) || files.namespaceName != "shop" {
		t.Error(files.keys, files.namespaceName)
	}
	if !strings.Contains(log.String(), "level=WARN") || !strings.Contains(log.String(), "Config.json:10: queue") {
		t.Error(log.String())
	}
}
