package etcdtest

import (
	"os/exec"
	"syscall"
)

// endWithParent keeps a test that panics or times out from leaving etcd behind.
func endWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
