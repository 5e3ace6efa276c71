package tuning

import (
	"runtime"
	"syscall"
	"time"
)

// While a server has work, the runtime's monitor thread wakes every 20 µs, and hands the
// processor of any thread that is in a sync to another. Both cost more than they gain.
// The runtime has no setting for it, but the kernel may end a thread's sleeps late, by
// its slack. The price is in the tail: a timer may be that late, and so may a goroutine
// while the scheduler naps before it takes work from another processor.
const (
	usualSlack  = 50 * time.Microsecond
	serverSlack = 500 * time.Microsecond
)

// slackenTimers does nothing in a binary that uses cgo, where Go cannot reach all threads.
func slackenTimers() {
	if runtime.GOMAXPROCS(0) == 1 {
		return // all else would wait for the monitor during each sync
	}
	if slack, _, errno := syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_GET_TIMERSLACK, 0, 0); errno == 0 && slack == uintptr(usualSlack) {
		_, _, _ = syscall.AllThreadsSyscall(syscall.SYS_PRCTL, syscall.PR_SET_TIMERSLACK, uintptr(serverSlack), 0) // without it the server is only slower
	}
}
