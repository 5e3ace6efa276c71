package main

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/peeklock/peeklock/internal/client"
	"github.com/peeklock/peeklock/internal/connstr"
)

// emulatorDefaults returns the flags that the emulator would start with.
func emulatorDefaults(t *testing.T, args ...string) (*pflag.FlagSet, error) {
	cmd := newEmulator(filepath.Join(t.TempDir(), "absent.json"))
	if err := cmd.ParseFlags(args); err != nil {
		t.Fatal(err)
	}
	if err := readEnvironment(cmd.Flags()); err != nil {
		t.Fatal(err)
	}
	return cmd.Flags(), cmd.PreRunE(cmd, nil)
}

func TestTheEmulatorsDefaultsGiveWay(t *testing.T) {
	for variable, want := range map[string]string{
		"SQL_WAIT_INTERVAL=0":         "[:5672,:5300] true true []",
		"EMULATOR_HTTP_PORT=5310":     "[:5672,:5310] true true []",
		"EMULATOR_HTTP_PORT=5672":     "[:5672] true true []",
		"EMULATOR_HTTP_PORT=http":     "EMULATOR_HTTP_PORT is \"http\"",
		"PEEKLOCK_LISTEN=127.0.0.1:1": "[127.0.0.1:1] true true []",
		"PEEKLOCK_DATA=/data":         "[:5672,:5300] false true []",
		"PEEKLOCK_STORE=postgres://":  "[:5672,:5300] false true []",
		"PEEKLOCK_DEV=false":          "[:5672,:5300] true false []",
		"PEEKLOCK_CONFIG=more.json":   "[:5672,:5300] true true [more.json]",
		"PEEKLOCK_MEMORY=false":       "memory is turned off",
	} {
		t.Run(variable, func(t *testing.T) {
			name, value, _ := strings.Cut(variable, "=")
			t.Setenv(name, value)
			flags, err := emulatorDefaults(t)
			got := ""
			for _, name := range []string{"listen", "memory", "dev", "config"} {
				got += flags.Lookup(name).Value.String() + " "
			}
			if err != nil {
				got = err.Error()
			}
			if !strings.HasPrefix(got, want) {
				t.Errorf("got %s, want %s", got, want)
			}
		})
	}
}

// startEmulator returns once the ready line is printed, with the client commands pointed at it.
func startEmulator(t *testing.T, configFiles ...string) {
	ctx, stop := context.WithCancel(t.Context())
	printed, out := io.Pipe()
	cmd := newEmulator(configFiles...)
	cmd.SetArgs([]string{"--listen", "127.0.0.1:0"})
	cmd.SetOut(out)
	cmd.SetErr(io.Discard)
	go func() { out.CloseWithError(cmd.ExecuteContext(ctx)) }()
	t.Cleanup(func() {
		stop()
		if _, err := io.Copy(io.Discard, printed); err != nil {
			t.Error(err)
		}
	})
	for lines := bufio.NewScanner(printed); lines.Scan(); {
		if strings.HasPrefix(lines.Text(), "Endpoint=") {
			t.Setenv(client.Variable, lines.Text())
		} else if lines.Text() == "Emulator Service is Successfully Up!" {
			return
		}
	}
	t.Fatal("no ready line")
}

func TestTheEmulatorServesItsConfigFile(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, value := range map[string]string{"ACCEPT_EULA": "Y", "SQL_SERVER": "mssql", "MSSQL_SA_PASSWORD": "x", "SQL_WAIT_INTERVAL": "15"} {
		t.Setenv(name, value)
	}
	const config = `{"UserConfig": {"Namespaces": [{"Name": "sbemulatorns", "Queues": [{"Name": "queue.1"}]}]}}`
	if err := os.WriteFile("Config.json", []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	hubs := filepath.Join(t.TempDir(), "Config.json")
	must(0, os.WriteFile(hubs, []byte(`{"UserConfig": {"NamespaceConfig": [{"Type": "EventHub", "Entities": [{"Name": "eh1"}]}]}}`), 0o600))
	startEmulator(t, "Config.json", "absent.json", hubs)
	if exported := must(peeklock(t, "config", "export")); !strings.Contains(exported, `"eh1"`) {
		t.Error(exported)
	}
	if key := must(connstr.Parse(os.Getenv(client.Variable))).Key; key != "SAS_KEY_VALUE" {
		t.Errorf("the key is %q", key)
	}
	must(peeklock(t, "health"))
	must(peeklock(t, "send", "queue.1", "hello"))
	must(peeklock(t, "clock", "advance", "1s"))
	if files := must(os.ReadDir(".")); len(files) != 1 {
		t.Errorf("it wrote files: %v", files)
	}
}

func TestVariablesDoNotSteerClientCommands(t *testing.T) {
	startEmulator(t, filepath.Join(t.TempDir(), "absent.json"))
	for _, name := range []string{"YES", "ALL", "JSON", "DRY_RUN", "REQUIRES_SESSION", "QUEUE", "DATA", "COUNT"} {
		t.Setenv("PEEKLOCK_"+name, "true")
	}
	must(peeklock(t, "queue", "create", "orders"))
	must(peeklock(t, "send", "orders", "kept"))
	wantRefusal(t, "--yes", "purge", "orders")
	wantRefusal(t, "--yes", "queue", "delete", "orders")
	wantRefusal(t, "--yes", "reset")
	wantRefusal(t, "--all", "dlq", "discard", "orders", "--yes")
	if got := must(peeklock(t, "receive", "orders")); got != "kept\n" {
		t.Errorf("got %q", got)
	}
}

func TestTheDockerfileAgreesWithTheProgram(t *testing.T) {
	last := map[string]string{}
	for line := range strings.Lines(string(must(os.ReadFile("../../Dockerfile")))) {
		instruction, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		last[instruction] = rest
	}
	for instruction, want := range map[string]string{"ENTRYPOINT": "emulator", "HEALTHCHECK": "health"} {
		var words []string
		_, list, _ := strings.Cut(last[instruction], "[")
		if err := json.Unmarshal([]byte("["+list), &words); err != nil {
			t.Fatal(err)
		}
		if cmd, rest, err := newRoot().Find(words[1:]); err != nil || words[0] != "peeklock" || cmd.Name() != want || len(rest) > 0 {
			t.Errorf("%s is %q, want peeklock %s", instruction, words, want)
		}
	}

	listen := must(must(emulatorDefaults(t)).GetStringSlice("listen"))
	if ports := strings.ReplaceAll(strings.Join(listen, " "), ":", ""); ports != last["EXPOSE"] {
		t.Errorf("it exposes %s, and listens on %s", last["EXPOSE"], ports)
	}
	if !slices.Contains(listen, strings.TrimPrefix(connstr.Local.Host, "127.0.0.1")) {
		t.Errorf("the health check calls %s, and it listens on %s", connstr.Local.Host, listen)
	}
	if user := last["USER"]; user == "" || user[0] < '1' || user[0] > '9' {
		t.Errorf("the user is %q, want a number that is not root's", user)
	}
	_, language, _ := strings.Cut(string(must(os.ReadFile("../../go.mod"))), "\ngo ")
	if image := "golang:" + strings.Join(strings.SplitN(language, ".", 3)[:2], ".") + " "; !strings.Contains(string(must(os.ReadFile("../../Dockerfile"))), image) {
		t.Errorf("go.mod needs %s", image)
	}
}
