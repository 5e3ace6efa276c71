package main

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/storage/postgres/pgtest"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "bare" { // a scenario has started this program again
		main()
		return
	}
	goleak.VerifyTestMain(m)
}

func TestBareServersCarryEveryMessage(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the benchmark needs Linux")
	}
	b := &bench{dir: t.TempDir(), rounds: 1, scale: 1, progress: io.Discard}
	rows, err := b.play(t.Context(), scenario{duration: 50 * time.Millisecond, contenders: func(b *bench) []contender {
		one := changed(oneAtATime)
		return []contender{b.bare(bareSyncing, one, "-store", inRing), b.bare(barePebble, one, "-store", inPebble), b.bare(bareRelay, standardLoad)}
	}})
	if err != nil || len(rows) != 3 { // the ledger fails a round that loses or repeats one
		t.Fatalf("%d rows, %v", len(rows), err)
	}
	for _, r := range rows {
		if r.Rounds[0][messages] == 0 {
			t.Errorf("%s carried nothing", r.label())
		}
	}
}

func TestStandardLoadOnTheRealBinary(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the benchmark needs Linux")
	}
	dir := t.TempDir()
	out := filepath.Join(dir, "result.json")
	// A release's build would compile every dependency once more.
	binary := filepath.Join(dir, "peeklock")
	if text, err := exec.CommandContext(t.Context(), "go", "build", "-C", "..", "-o", binary, "./cmd/peeklock").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	args := []string{"-peeklock", binary, "-only", "standard,postgres", "-brokers", peeklock, "-rounds", "1", "-scale", "0.05", "-dir", dir, "-out", out}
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
	t.Run("on PostgreSQL", func(t *testing.T) {
		pgtest.Require(t)
		if inMemory(os.TempDir()) {
			t.Skip("it needs TMPDIR on a disk")
		}
		rows := r.Scenarios["postgres"]
		if postgres, pebble := rows[0].Rounds[0], rows[1].Rounds[0]; postgres[databaseCPU] <= 0 || postgres[serverCPU] <= 0 || pebble[databaseCPU] != 0 {
			t.Errorf("on PostgreSQL %v, on Pebble %v", postgres, pebble)
		}
	})
}

func TestAFileThatCannotBeWrittenIsRefusedBeforeTheRun(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the benchmark needs Linux")
	}
	dir := t.TempDir()
	err := runScenarios(t.Context(), []string{"-dir", dir, "-out", filepath.Join(dir, "missing", "run.json")})
	if err == nil || !strings.HasPrefix(err.Error(), "-out: ") {
		t.Errorf("got %v", err)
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

func TestEachContenderFollowsEachOther(t *testing.T) {
	for n := 1; n <= 6; n++ {
		pairs := map[[2]int]bool{}
		for round := range n {
			played := map[int]bool{}
			for turn := range n {
				if played[whoseTurn(round, turn, n)] = true; turn > 0 {
					pairs[[2]int{whoseTurn(round, turn-1, n), whoseTurn(round, turn, n)}] = true
				}
			}
			if len(played) != n {
				t.Errorf("%d of %d play in round %d", len(played), n, round)
			}
		}
		if n%2 == 0 && len(pairs) != n*(n-1) { // an odd number cannot be balanced in n rounds
			t.Errorf("%d contenders meet in only %d orders", n, len(pairs))
		}
	}
}

func TestDataInMemoryIsPointedOut(t *testing.T) {
	if mounts, _ := os.ReadFile("/proc/mounts"); !strings.Contains(string(mounts), " /dev/shm tmpfs ") {
		t.Skip("it needs a tmpfs at /dev/shm")
	}
	for dir, want := range map[string]bool{"/dev/shm": true, "/proc": false} {
		if text := (&bench{dir: dir}).setting(); strings.Contains(text, "in memory") != want {
			t.Errorf("%s: %s", dir, text)
		}
	}
}
