package cluster

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/realtime"
)

var (
	full = flag.Bool("full", false, "run the full form, as scripts/cluster-test.sh does; it needs a new network namespace")
	logs = flag.Bool("logs", false, "print the nodes' logs even if the test passes")
)

const (
	root     = "../../.."
	patience = 45 * time.Second // used up only by a test that fails
)

var (
	buildDir string
	started  = clockx.Real().Now()
)

func TestMain(m *testing.M) {
	var err error
	if flag.Parse(); *full {
		err = prepareNamespace()
	}
	if err == nil {
		buildDir, err = os.MkdirTemp("", "peeklock-cluster-")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(buildDir)
	m.Run()
}

var binary = sync.OnceValues(func() (string, error) { return build("peeklock") })

// build uses the race detector if this test does.
func build(name string, flags ...string) (string, error) {
	path := filepath.Join(buildDir, name)
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	cmd := exec.Command("go", slices.Concat([]string{"build", fmt.Sprint("-race=", race), "-ldflags=-w", "-o", path}, flags, []string{"./cmd/peeklock"})...)
	cmd.Dir = root
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", name, err, output)
	}
	return path, nil
}

func now() moment { return clockx.Real().Now().Sub(started) }

// clockOf is for comparing with the nodes' logs.
func clockOf(m moment) string { return started.Add(m).Format("15:04:05.0") }

func pause(ctx context.Context, d time.Duration) {
	_ = realtime.Sleep(ctx, d) // callers heed ctx
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

// eventually repeats try until it has no error. Other processes keep their own time, so there is no event to wait on.
func eventually(t *testing.T, what string, try func() error) {
	t.Helper()
	ctx := patient(t)
	for err := try(); err != nil; err = try() {
		if pause(ctx, 50*time.Millisecond); ctx.Err() != nil {
			t.Fatalf("waited in vain for %s: %v", what, err)
		}
	}
}
