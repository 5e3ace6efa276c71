package tuning

import (
	"os"
	"os/exec"
	"syscall"
	"testing"
)

func TestEveryThreadGetsTheSlackUnlessTheOperatorHasSetOne(t *testing.T) {
	if _, _, errno := syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_GET_TIMERSLACK, 0, 0); errno != 0 {
		t.Skipf("this kernel has no timer slack: %v", errno)
	}
	for given, want := range map[string]string{"50000": "500000", "1000": "1000", "2000000": "2000000"} {
		run := exec.CommandContext(t.Context(), "go", "run", "./testdata/slack", given)
		run.Env = append(os.Environ(), "CGO_ENABLED=0")
		if got, err := run.CombinedOutput(); err != nil || string(got) != want {
			t.Errorf("from %s ns it went to %s, want %s: %v", given, got, want, err)
		}
	}
}
