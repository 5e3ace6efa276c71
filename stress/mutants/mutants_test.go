//go:build mutants

package mutants

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const (
	pure         = "TestPureQueueMatchesModel"
	restarts     = "TestRestartedActorsMatchModel"
	storm        = "TestStorm"
	linearizable = "TestHistoriesAreLinearizable"
	namespace    = "TestNamespaceMatchesModel"
	traffic      = "TestTrafficStorm"
	closing      = "TestCloseAnswersEveryCaller"

	differs    = "differs from the model"
	noOrder    = "not linearizable"
	inPart     = "broken promise, a transaction is whole or absent"
	twoHolders = "broken promise, a session never has two holders"
)

type mutant struct {
	name          string
	file          string
	sound, broken string            // sound must occur in the file exactly once
	caughtBy      map[string]string // a test, and a pattern for what it must say
}

var all = flag.Bool("all", false, "plant every fault, not only the three basic ones")

var basic = []mutant{
	{
		"a reused token", "broker/lock.go",
		"token: newToken(holder != nil),", "token: LockToken{1, byte(m.seq), byte(m.seq >> 8), 15: newToken(holder != nil)[15] & underSession},",
		map[string]string{storm: "broken promise, no token is issued twice", pure: "a token never used before", linearizable: noOrder},
	},
	{
		"a session handed out twice", "broker/sessionlock.go",
		"if s.taken() {", "if s.borrowed > 0 {",
		map[string]string{storm: twoHolders, pure: "want: {Err:session taken}", linearizable: noOrder},
	},
	{
		"a dropped requeue", "broker/deadline.go",
		"q.fail(&m, lockDue, 0)", "q.discard(&m)",
		map[string]string{storm: "broken promise, nothing is lost", pure: differs, linearizable: noOrder},
	},
}

var further = []mutant{
	{
		"a borrowed session that stays free", "broker/session.go",
		"s.holder != nil || s.borrowed > 0", "s.holder != nil",
		map[string]string{storm: twoHolders, pure: differs},
	},
	{
		"a complete that keeps the message", "broker/settle.go",
		"q.discard(&m)", "q.release(&m)",
		map[string]string{storm: "broken promise, nothing completes twice", pure: differs},
	},
	{
		"a session that skips its first message", "broker/session.go",
		"\treturn s.line.first()\n", "first, ok := s.line.first()\nif second, more := s.line.from(first + 1); more {\nreturn second, true\n}\nreturn first, ok\n",
		map[string]string{storm: "broken promise, session order holds", pure: differs},
	},
	{
		"a renewal that extends nothing", "broker/lock.go",
		"l.until = until\n", "l.until = min(l.until, until)\n",
		map[string]string{storm: "broken promise, a message never has two live locks", pure: differs},
	},
	{
		"a deadline that acts only once it is past", "broker/deadline.go",
		"e.alarms.first <= e.now", "e.alarms.first < e.now",
		map[string]string{pure: differs},
	},
	{
		"a deadline that forgets dead letters", "broker/deadline.go",
		"next := q.alarms.first\n", "next := q.alarms.first\nif next != never && q.alarms.heap.Min().queue.holdsDeadLetters() {\nnext = never\n}\n",
		map[string]string{pure: "NextDeadline is late"},
	},
	{
		"a full run that splits out of order", "broker/seqset.go",
		"slices.Insert(s.runs, r+1,", "slices.Insert(s.runs, r,",
		map[string]string{pure: differs + `|panic after \d+ tests`},
	},
	{
		"a deferral that is not stored", "broker/settle.go",
		"q.move(&m, deferred)\n\t\tq.store(&m)", "q.move(&m, deferred)",
		map[string]string{restarts: differs},
	},
	{
		"a canceled receive that counts", "broker/host.go",
		"LockToken])\n\t\tq.release(&m)", "LockToken])\nq.fail(&m, q.now, 0)",
		map[string]string{storm: "broken promise, only deliveries that reached a receiver are counted"},
	},
	{
		"an alarm that wakes nobody", "actors/actor.go",
		"func() { a.tell(wakeUp{}) }", "func() {}",
		map[string]string{linearizable: noOrder},
	},
	{
		"a shutdown that forgets its waiters", "actors/actor.go",
		"a.guard(func() { a.finish(r, &command.Reply{Err: err}) })", "_ = err",
		map[string]string{closing: "deadlock: all goroutines in bubble are blocked"},
	},
	{
		"a shutdown that leaves a goroutine", "actors/namespace.go",
		"n.committer.Close()", "",
		map[string]string{closing: "blocked goroutines remain"},
	},
	{
		"a transfer taken twice", "broker/outbox.go",
		"if a.Number <= mark {", "if a.Number < 0 {",
		map[string]string{traffic: "broken promise, a message arrives once"},
	},
	{
		"a forward that overtakes", "broker/outbox.go",
		"seq, _ := q.line.first()\n", "seq, _ := q.line.first()\nif second, more := q.line.from(seq + 1); more {\nseq = second\n}\n",
		map[string]string{traffic: "broken promise, messages keep their order", namespace: differs},
	},
	{
		"a loop that goes one hop too far", "broker/outbox.go",
		"a.Hops > maxHops", "a.Hops > maxHops+1",
		map[string]string{namespace: differs},
	},
	{
		"a shared body deleted with its first copy", "broker/content.go",
		"e.share(m.body, -1)\n", "e.share(m.body, -1)\ne.journal.Delete(journal.BodyOf(int64(m.body)))\n",
		map[string]string{namespace: differs},
	},
	{
		"a transaction that settles before it has checked", "broker/transaction.go",
		"t.settled[plan.lock], t.settlements = true, append(t.settlements, plan)", "plan.carryOut()",
		map[string]string{traffic: inPart, namespace: differs},
	},
	{
		"a transaction that sends to one other entity only", "broker/transaction.go",
		"q.sendVia(send.target, send.envelopes)\n", "q.sendVia(send.target, send.envelopes)\nbreak\n",
		map[string]string{traffic: inPart, namespace: differs},
	},
}

func TestUnmutatedSourcePasses(t *testing.T) {
	if output, err := run(build(t), "Test"); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

func TestMutantsAreCaught(t *testing.T) {
	for i, m := range slices.Concat(basic, further) {
		t.Run(m.name, func(t *testing.T) {
			overlay := m.overlay(t) // first, so that every run notices a mutant that no longer applies
			if i >= len(basic) && !*all {
				t.Skip("it is planted only with -all")
			}
			binary := build(t, "-overlay", overlay)
			for test, reason := range m.caughtBy {
				switch output, err := run(binary, "^"+test+"$"); {
				case err == nil:
					t.Errorf("%s passed", test)
				case !regexp.MustCompile(reason).MatchString(output):
					t.Errorf("%s failed, but did not say %q:\n%.4000s", test, reason, output)
				}
			}
		})
	}
}

// overlay writes the mutated file, and returns the overlay that swaps it in.
func (m mutant) overlay(t *testing.T) string {
	original, err := filepath.Abs(filepath.Join("..", "..", m.file))
	if err != nil {
		t.Fatal(err)
	}
	source, err := os.ReadFile(original)
	if err != nil {
		t.Fatal(err)
	}
	if n := strings.Count(string(source), m.sound); n != 1 {
		t.Fatalf("%s has %q %d times, not once: bring the mutant up to date", m.file, m.sound, n)
	}
	mutated := write(t, "mutated.go", []byte(strings.Replace(string(source), m.sound, m.broken, 1)))
	overlay, err := json.Marshal(map[string]any{"Replace": map[string]string{original: mutated}})
	if err != nil {
		t.Fatal(err)
	}
	return write(t, "overlay.json", overlay)
}

func write(t *testing.T, name string, content []byte) string {
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// build is a step of its own, so that a mutant that does not compile is not taken for a caught one.
func build(t *testing.T, flags ...string) (binary string) {
	binary = filepath.Join(t.TempDir(), "stress.exe")
	args := append([]string{"test", "-c", "-vet=off", "-o", binary}, flags...)
	if output, err := exec.CommandContext(t.Context(), "go", append(args, "..")...).CombinedOutput(); err != nil {
		t.Fatalf("build: %v\n%s", err, output)
	}
	return binary
}

func run(binary, tests string) (string, error) {
	output, err := exec.Command(binary, "-test.run", tests, "-test.timeout=2m", "-rapid.shrinktime=0s").CombinedOutput()
	return string(output), err
}
