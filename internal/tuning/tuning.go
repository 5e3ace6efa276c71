// Package tuning sets Go's runtime up for a server. That affects the whole process, so
// it is for a program's main to call, and never for the library.
package tuning

// Apply leaves alone whatever the operator has set.
func Apply() {
	paceCollector()
	slackenTimers()
}
