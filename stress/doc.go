// Package stress holds the evidence that the broker keeps its promises under
// concurrency. It has only tests and benchmarks:
//
//	go test -race ./stress
//	go test -race ./stress -stress.seed=0 -stress.scale=20   # fresh seeds, 20 times as long
//
// A seed fixes every random choice, and so repeats the model tests exactly. In
// the others the scheduler chooses too. Each test counts what it exercised
// (-v prints the counts), and fails if something it claims to cover never happened.
//
// # The model
//
// Package internal/model is a second queue, written to be obviously right: one
// slice, linear scans, and no import from the rest of Peeklock. The tests speak
// to the real queue in the model's words, through a subject (subject_test.go).
//
// # The rules are right (model_test.go)
//
// Random scripts from rapid run against broker.Queue and the model, under random
// settings. Every answer must be the same, field for field, and NextDeadline must
// never be late. The scripts then run against a namespace that is closed and
// reopened now and then, which holds the journal and recovery to the same model.
//
// # So are those between entities (namespace_test.go)
//
// Scripts also run against two queues and a topic with three subscriptions,
// whose settings, rules and forwards change on the way, and which are deleted,
// created and restarted. They add transactions, partition keys, batch delete and
// session lists. Each call's forwards settle before the next. Auto-delete on idle
// has a model of its own (idle_test.go).
//
// # The promises hold in a storm (storm_test.go)
//
// Waves of 300 goroutines send, receive, settle, renew, cancel and vanish on one
// queue while they make its clock jump. Every call is recorded, and checkers
// (checkers_test.go) then search the history for a broken promise: two holders
// of a session, two live locks on a message, a token issued twice, a message
// completed twice, lost or invented, one that overtook another of its session,
// or a counted delivery that nobody got. A checker knows only what the callers
// saw, and objects only if no order of the overlapping calls could explain it.
//
// # They hold between entities too (traffic_test.go)
//
// Sixty goroutines commit transactions, publish to a topic and feed a chain and
// a loop of forwards while the clock jumps. In all runs but the first, commits
// fail, the namespace closes, or a source or target is deleted in mid-flight.
// A ledger (ledger_test.go) then shows that each send and transaction is whole
// or absent, and that each message came once and in order to where it should,
// and nowhere else. A loop must end at the hop limit, and nothing may be left.
//
// # Calls act as if one at a time (linearizable_test.go)
//
// For each of many short concurrent histories, porcupine must find one order of
// the calls, clock advances among them, in which the model gives the very same
// answers. A call that is still blocked at the end counts as the answer "there
// is nothing", so a lost wake-up fails too. So does a search that times out.
//
// # Everyone gets an answer (shutdown_test.go)
//
// Close and DeleteQueue race against busy and blocked callers. Concurrent tests
// run in a testing/synctest bubble, which fails on a call that never returns or
// a goroutine left behind, and goleak checks the whole process at the end.
//
// # The checks can fail (faults_test.go, mutants)
//
// For each promise, a wrapper around a sound queue breaks it. That promise's
// checker, the model and porcupine must each object. Package mutants goes
// further, and plants faults in the source of broker and actors.
package stress
