package main

import (
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestStandardLoadOnTheRealBinary(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the benchmark needs Linux")
	}
	dir := t.TempDir()
	out := filepath.Join(dir, "result.json")
	args := []string{"-only", "standard", "-brokers", peeklock, "-rounds", "1", "-scale", "0.05", "-dir", dir, "-out", out}
	if err := runScenarios(t.Context(), args); err != nil {
		t.Fatal(err)
	}
	r, err := readResult(out)
	if err != nil {
		t.Fatal(err)
	}
	for _, m := range []metric{messages, throughput, serverCPU, clientCPU} {
		if got := r.Scenarios["standard"][0].values(m); len(got) != 1 || got[0] <= 0 {
			t.Errorf("%s is %v", m, got)
		}
	}
}

func TestAMessageLeftInTheStoreIsFound(t *testing.T) {
	ctx := t.Context()
	err := withStore(ctx, t.TempDir(), func(ns *actors.Namespace) error {
		if err := declare(ctx, ns, load{subscriptions: 2}); err != nil {
			return err
		}
		if _, err := ns.Topics()[0].Send(ctx, broker.Message{}); err != nil {
			return err
		}
		return checkEmpty(ctx, ns)
	})
	if err == nil || !strings.Contains(err.Error(), "still holds messages") {
		t.Errorf("got %v", err)
	}
}
