// Package broker holds the words and the rules of a Service Bus queue.
//
// [Queue] is a pure state machine. It has no goroutine, lock, clock or disk:
// each method is told the time, acts on every deadline that has passed, and
// then does its own work. That makes every rule testable as a plain story (see
// testdata/scenarios), and leaves concurrency and durability to package actors,
// which is what most programs want to use.
//
// To learn how peek-lock works, read queue.go, receive.go, settle.go and
// deadline.go, in that order. What needs a namespace around it comes after:
// topic.go, outbox.go and transaction.go.
package broker
