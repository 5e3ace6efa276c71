package tuning

import (
	"syscall"
	"time"
)

// While a server has work, the runtime's monitor thread wakes every 20 µs, and hands the
// processor of any thread that is in a sync to another. Both cost more than they gain.
// The runtime has no setting for it, but the kernel may end a thread's sleeps late, by
// its slack. A wake-up from a socket or from another thread is never delayed.
const (
	usualSlack  = 50 * time.Microsecond
	serverSlack = 500 * time.Microsecond
)

// slackenTimers does nothing in a binary that uses cgo, where Go cannot reach all threads.
func slackenTimers() {
	if slack, _, errno := syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_GET_TIMERSLACK, 0, 0); errno == 0 && slack == uintptr(usualSlack) {
		_, _, _ = syscall.AllThreadsSyscall(syscall.SYS_PRCTL, syscall.PR_SET_TIMERSLACK, uintptr(serverSlack), 0) // without it the server is only slower
	}
}
