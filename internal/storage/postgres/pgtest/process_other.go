//go:build !unix

package pgtest

import (
	"os"
	"os/exec"
)

var quit = os.Kill

func runUnprivileged(*exec.Cmd, string) error { return nil }
