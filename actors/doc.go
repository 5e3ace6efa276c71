// Package actors is the running broker: a [Namespace] of queues, and handles to
// them that any number of goroutines may share.
//
// One Proto.Actor actor owns each [broker.Queue], and nothing else touches it.
// A handle turns a call into a command, sends it to the actor's mailbox and
// waits for the reply:
//
//	goroutine ──command──▶ actor ──changes──▶ committer ──one synced batch──▶ store
//	    ▲                 │     ▲                  │
//	    └──────reply──────┘     └────committed─────┘
//
// Nothing is told before it is true: a reply waits until every change before it
// is stored. The actor never waits, though. It goes on taking commands, whose
// changes become the next commit.
//
// Errors are those of package broker. When a context ends while a change is on
// its way, the error matches both the context's and [broker.ErrOutcomeUnknown].
// A receive or an accept that returns an error has taken nothing, but for a
// receive-and-delete whose commit fails: its outcome is unknown too.
//
// To learn how it works, read actor.go, step.go and receivers.go.
package actors
