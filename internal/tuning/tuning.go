// Package tuning sets Go's runtime up for a server. That affects the whole process, so
// it is for a program's main to call, and never for the library.
package tuning

// Apply leaves the collector alone if GOGC is set, and a timer slack that is not the kernel's default.
func Apply() {
	paceCollector()
	slackenTimers()
}
