// Package interop tests Peeklock through Microsoft's unmodified azservicebus
// client. It is a module of its own, so that the library does not depend on
// that client.
//
// Single operations run against servertest, whose clock a test can advance.
// Load, signals, kills and full disks run against the built binary, which has
// the race detector whenever the tests do. Pass -count=1: Go's test cache does
// not see the binary's source.
//
//	go test -race -count=1 .
//	go test -count=1 -run TestKillUnderLoad -v . -kill-rounds 100 -seed 7
//
// The matrix, in which each SDK checks what every SDK has sent, needs the other
// languages' toolchains, and so is behind a build tag.
//
//	go test -count=1 -tags matrix -run TestMatrix -v .
package interop
