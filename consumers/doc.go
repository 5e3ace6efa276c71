// Package consumers runs handlers on the messages of a queue, so that a program
// need not receive, renew, settle or retry by itself.
//
// A [Handler] says what becomes of its message by how it returns:
//
//	nil                  complete
//	an error, a panic    abandon, to be delivered again after a back-off
//	a RetryAfter error   the same, and the whole pool waits that long
//	a Permanent error    dead-letter at once
//
// [NewPool] makes competing consumers, and [NewSessionPool] consumers that take
// one session at a time. Both deliver at least once. [Idempotent] turns that
// into an effect that happens exactly once. [DeliverWithRetry] is the same
// retry rule for an event that is pushed and has no queue. [Dispatch] chooses a
// handler by a message's type and version, and [NewWebhook] receives from Event Grid.
//
// To learn how it works, read competing.go, lease.go and settle.go, then session.go.
package consumers
