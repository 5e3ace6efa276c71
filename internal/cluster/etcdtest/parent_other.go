//go:build !linux

package etcdtest

import "os/exec"

func endWithParent(*exec.Cmd) {}
