package sidecar

import (
	"errors"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/storage/storagetest"
	"github.com/peeklock/peeklock/internal/taskhub/pb"
	"github.com/peeklock/peeklock/internal/wire"
)

var (
	errDisk      = errors.New("disk")
	commitFaults = []func(*storagetest.Faulty, error){(*storagetest.Faulty).RefuseCommit, (*storagetest.Faulty).FailAfterCommit}
)

// pay starts the instance "a", and returns its activity.
func (w *worker) pay() *pb.WorkItem {
	w.start("order", "a")
	w.answer(w.turn("execution_started"), schedule(1, "pay", ""))
	return w.activity("pay")
}

// paidOnce wants no other item before the turn with the result.
func (w *worker) paidOnce() {
	w.Helper()
	turn := w.turn("task_completed")
	w.equal(turn.GetOrchestrator().NewEvents[1].GetTaskCompleted().Result.Value, "paid")
	w.answer(turn, done())
	w.idle()
	w.equal(kinds(w.history("a")), "execution_started task_scheduled task_completed execution_completed")
}

// reload fails a commit, and returns once the activity's call has been delivered again.
func (f *fixture) reload() {
	f.disk.RefuseCommit(errDisk)
	f.refused(codes.Unknown, "may or may not", "RaiseEvent", &pb.EventSent{InstanceId: "a", Name: "lost"})
	f.until(func() bool { h, err := f.hub.Describe(f.Context()); return err == nil && h.Activities.Running == 1 })
}

func TestAResultOutlastsAnOutageAndIsStoredOnce(t *testing.T) {
	for _, fail := range commitFaults {
		f := serve(t)
		w := f.anyWorker()
		call := w.pay()
		f.disk.FailReads(errDisk) // so that the hub cannot reload
		fail(f.disk, errDisk)
		f.refused(codes.Unknown, "may or may not", "CompleteActivityTask", resultOf(call, "paid"))
		f.until(func() bool { _, err := f.hub.Describe(t.Context()); return err != nil })
		f.disk.FailReads(nil)
		w.paidOnce()
	}
}

func TestAReloadDoesNotRepeatAnActivityThatIsUnderWay(t *testing.T) {
	f := serve(t)
	w := f.anyWorker()
	call := w.pay()
	f.reload()
	f.reload()
	f.refused(codes.Unknown, "may or may not", "CompleteActivityTask", resultOf(call, "paid"))
	w.paidOnce()
}

func TestAnActivityThatIsGivenUpAfterAReloadRunsAgain(t *testing.T) {
	f := serve(t)
	first := f.anyWorker()
	first.pay()
	f.reload()
	first.leave()
	second := f.anyWorker()
	f.succeed(second.activity("pay"), "paid")
	second.paidOnce()
}

func TestWorkersHearOfANameWhoseFirstUseFailed(t *testing.T) {
	for _, fail := range commitFaults {
		f := serve(t)
		w := f.anyWorker()
		w.pay()
		f.reload() // the next one must wait its turn, and so comes after the answer
		fail(f.disk, errDisk)
		start := &pb.CreateInstanceRequest{Name: "new", InstanceId: "b"}
		f.until(func() bool { return f.call("StartInstance", start, &pb.Empty{}) == nil })
		w.turn("execution_started")
	}
}

func TestABindingDrainsASourceThatTakesNoSends(t *testing.T) {
	f := serve(t)
	f.enqueue(numbered(2)...)
	check(f.namespace.UpdateQueue(t.Context(), "jobs", broker.QueueConfig{SendDisabled: true, MaxDeliveryCount: 1}))
	f.bind(wire.TaskBindingSettings{})
	f.until(func() bool { return f.binding().Runs.Pending == 2 })
	f.equal(f.binding().Problem, "")
}

func TestABindingAtItsCapSaysThatItsSourceHasGone(t *testing.T) {
	f := serve(t)
	f.enqueue(numbered(1)...)
	f.bind(wire.TaskBindingSettings{MaxRunning: 1})
	f.until(func() bool { return f.binding().Runs.Pending == 1 })
	check(f.namespace.DeleteQueue(t.Context(), "jobs"))
	f.equal(strings.Contains(f.binding().Problem, "not found"), true)
}

func TestPuttingABindingBackUndoesAChangeThatSeemedToFail(t *testing.T) {
	f := serve(t)
	f.bind(wire.TaskBindingSettings{MaxRunning: 1})
	f.disk.FailAfterCommit(errDisk)
	err := f.hub.PutBinding(t.Context(), "jobs", wire.TaskBindingSettings{Source: "jobs", Orchestration: "job", MaxRunning: 2})
	f.equal(errors.Is(err, broker.ErrOutcomeUnknown), true)
	f.until(func() bool { _, err := f.hub.Describe(t.Context()); return err == nil })
	f.bind(wire.TaskBindingSettings{MaxRunning: 1})
	f.restart()
	f.equal(f.binding().MaxRunning, 1)
}
