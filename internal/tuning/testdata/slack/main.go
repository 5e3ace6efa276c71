// Command slack starts with the timer slack that it is given, in nanoseconds, and prints
// what a thread that is older than the tuning has after it.
package main

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"syscall"

	"github.com/peeklock/peeklock/internal/tuning"
)

func main() {
	given, _ := strconv.Atoi(os.Args[1])
	if _, _, errno := syscall.AllThreadsSyscall(syscall.SYS_PRCTL, syscall.PR_SET_TIMERSLACK, uintptr(given), 0); errno != 0 {
		panic(errno)
	}
	runtime.LockOSThread()
	tuned := make(chan struct{})
	go func() { // on another thread
		tuning.Apply()
		close(tuned)
	}()
	<-tuned
	slack, _, _ := syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_GET_TIMERSLACK, 0, 0)
	fmt.Print(slack)
}
