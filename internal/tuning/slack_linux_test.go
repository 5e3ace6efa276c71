package tuning

import (
	"os"
	"os/exec"
	"syscall"
	"testing"
)

func TestEveryThreadGetsTheSlackUnlessItWasSetOrThereIsOneProcessor(t *testing.T) {
	if _, _, errno := syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_GET_TIMERSLACK, 0, 0); errno != 0 {
		t.Skipf("this kernel has no timer slack: %v", errno)
	}
	for _, c := range []struct{ processors, given, want string }{{"2", "50000", "500000"}, {"2", "1000", "1000"}, {"1", "50000", "50000"}} {
		run := exec.CommandContext(t.Context(), "go", "run", "./testdata/slack", c.given)
		run.Env = append(os.Environ(), "CGO_ENABLED=0", "GOMAXPROCS="+c.processors)
		if got, err := run.Output(); err != nil || string(got) != c.want {
			t.Errorf("%+v: got %s ns, %v", c, got, err)
		}
	}
}
