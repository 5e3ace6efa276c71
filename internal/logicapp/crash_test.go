package logicapp_test

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/depot"
	"github.com/peeklock/peeklock/internal/logicapp/turn"
	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/wire"
)

// tape is a store that remembers its commits, and can fail one of them.
type tape struct {
	storage.Store
	mu      sync.Mutex
	commits [][]storage.Op
	failAt  int  // a commit's number, from 1
	applied bool // even the one that fails
}

func newTape() *tape { return &tape{Store: storage.NewMemory()} }

func (t *tape) Commit(groups ...[]storage.Op) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	ops := slices.Concat(groups...)
	for i, op := range ops {
		ops[i].Key, ops[i].Value = bytes.Clone(op.Key), bytes.Clone(op.Value)
	}
	var fault error
	if t.commits = append(t.commits, ops); len(t.commits) == t.failAt {
		if fault = errors.New("planted"); !t.applied {
			return fault
		}
	}
	return errors.Join(t.Store.Commit(groups...), fault)
}

func (t *tape) played() [][]storage.Op {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.commits
}

func representative(e *endpoint) string {
	return `{` + manual + `, "actions": {"V": {` + declare("integer", "0") + `},
		"F": {"type": "Foreach", "foreach": [0, 1],` + after("V") + `, "actions": {"Pay": {` + e.post("/pay/@{item()}", "") + `},
			"Count": {"type": "IncrementVariable", "inputs": {"name": "v"},` + after("Pay") + `}}},
		"Nap": {` + hour + `,` + after("F") + `}, "Ask": {` + e.webhook() + `,` + after("Nap") + `},
		"Send": {` + sendTo("out", "@{variables('v')}") + `,` + after("Ask") + `}}}`
}

func startRepresentative(t *testing.T, store *tape, e *endpoint) *rig {
	r := openRig(t, store)
	must(r.namespace.CreateQueue(t.Context(), "out", broker.QueueConfig{}))
	return r.start(representative(e))
}

// finish takes the representative run to its end, through any fault, and checks that it sent one message.
func (r *rig) finish(id string) {
	for range 10_000 {
		_ = actors.Plumbing{Namespace: r.namespace}.Advance(r.Context(), time.Hour, r.clock.Advance)
		got, _ := r.Service.Run("w", id, 0)
		if len(got.Approvals) > 0 {
			_, _ = r.Decide(r.Context(), "w", id, wire.WorkflowDecision{Decision: "approved"}, "ann")
		}
		if sent, _ := must(r.namespace.Queue("out")).Peek(r.Context(), 0, 10); !got.Ended.IsZero() && len(sent) > 0 {
			r.run(id).want("Succeeded")
			same(r.T, "messages", fmt.Sprint(len(sent), " ", string(sent[0].Body)), "1 2")
			same(r.T, "counts", r.workflow().Ended, wire.WorkflowCounts{Succeeded: 1})
			return
		}
	}
	r.Fatal("the run does not end")
}

func TestARunResumesAfterEveryCommitWithoutItsFile(t *testing.T) {
	e, store := serve(t, nil), newTape()
	r := startRepresentative(t, store, e)
	first := len(store.played()) + 1
	id := r.fire("")
	r.finish(id)
	r.close()
	for n := first; n <= len(store.played()); n++ {
		memory := storage.NewMemory()
		check(memory.Commit(store.played()[:n]...))
		r, want := openRig(t, memory), map[string]int{}
		check(r.depot().View(func(records *depot.Records) error {
			for path, p := range map[string]turn.Place{"/pay/0": {Action: "Pay", Path: []int{0}}, "/pay/1": {Action: "Pay", Path: []int{1}}, "/ask": {Action: "Ask"}} {
				var step turn.Step
				recorded := records.Load(turn.StepKey(id, p), &step) && step.Phase != turn.Calling || records.Get(turn.OutcomeKey(id, p)) != nil
				if want[path] = len(e.bodies(path)); !recorded {
					want[path]++
				}
			}
			return nil
		}))
		r.start([]string{"", flowOf("")}[n%2]).finish(id) // the file has gone, or has changed
		r.close()
		for path, calls := range want {
			same(t, fmt.Sprintf("calls to %s after commit %d", path, n), len(e.bodies(path)), calls)
		}
	}
}

func TestAFailedCommitRepeatsNoCall(t *testing.T) {
	for n := range 32 {
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			t.Parallel()
			e, store := serve(t, nil), newTape()
			r := startRepresentative(t, store, e)
			store.mu.Lock()
			store.failAt, store.applied = len(store.commits)+2+n/2, n%2 == 1
			store.mu.Unlock()
			r.finish(r.fire(""))
			same(t, "calls", fmt.Sprint(len(e.bodies("/pay/0")), len(e.bodies("/pay/1")), len(e.bodies("/ask"))), "1 1 1")
		})
	}
}

func TestALoopWritesInProportionToItsItems(t *testing.T) {
	written := func(items int) (size int) {
		store := newTape()
		r := openRig(t, store).start(flowOf(`"V": {` + declare("array", "[]") + `}, "F": {"type": "Foreach", "foreach": "@triggerBody()",` + after("V") + `,
			"actions": {"A": {"type": "AppendToArrayVariable", "inputs": {"name": "v", "value": "@concat(item(), length(triggerBody()))"}}}},
			"N": {"type": "Compose", "inputs": "@length(variables('v'))",` + after("F") + `}`))
		run := r.rest(r.fire("[" + strings.Repeat(`"item",`, items-1) + `"last"]`)).want("Succeeded")
		same(t, "items", run.step("N").Outputs.JSON, fmt.Sprint(items))
		for _, op := range slices.Concat(store.played()...) {
			size += len(op.Key) + len(op.Value)
		}
		return size
	}
	if few, many := written(1000), written(3000); many > 4*few {
		t.Errorf("1,000 items wrote %d bytes, and 3,000 wrote %d", few, many)
	}
}

func TestARunWhoseDefinitionCannotBeLoadedFailsInPlaceOfItsCall(t *testing.T) {
	arrived := make(chan struct{})
	e := serve(t, func(_ http.ResponseWriter, r *http.Request, _ int) {
		close(arrived)
		<-r.Context().Done()
	})
	r := start(t, flowOf(`"A": {`+e.post("/", "")+`}`))
	id, version := r.fire(""), r.workflow().Version
	<-arrived
	r.Stop()
	check(r.depot().Update(t.Context(), func(tx *depot.Tx) error {
		tx.Put(turn.VersionsPrefix+version, []byte(`{"name": "w", "source": {"fromALaterRelease": true}}`))
		return nil
	}))
	r.start("")
	var run turn.Run
	check(r.depot().Await(t.Context(), turn.RunKey(id), func(records *depot.Records) bool {
		return records.Load(turn.RunKey(id), &run) && run.Status.Over()
	}))
	same(t, "the end", fmt.Sprint(run.Status, " ", run.Error.Code), "Failed InternalServerError")
}
