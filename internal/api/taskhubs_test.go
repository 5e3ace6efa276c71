package api

import (
	"log/slog"
	"net/http"
	"testing"
	"time"

	"github.com/peeklock/peeklock/internal/taskhub"
	"github.com/peeklock/peeklock/internal/wire"
)

func serveTaskHubs(t *testing.T) *fixture {
	f := serve(t, Options{})
	f.api.TaskHubs = must(taskhub.Open(t.Context(), f.api.Manager, slog.New(slog.DiscardHandler)))
	t.Cleanup(f.api.TaskHubs.Close)
	return f
}

func TestTaskHubsAndBindingsCanBePutAgain(t *testing.T) {
	f := serveTaskHubs(t)
	f.equal(ask[wire.TaskHubList](f, "GET /taskhubs", "").Hubs, []wire.TaskHub{})
	f.do("POST /entities", `{"kind": "queue", "path": "orders"}`)
	for range 2 {
		hub := ask[wire.TaskHub](f, "PUT /taskhub?taskhub=shop", `{"retention": "2d", "approvalEvents": ["ok"]}`)
		f.equal(hub.TaskHubSettings, wire.TaskHubSettings{Retention: "48h0m0s", ApprovalEvents: []string{"ok"}})
		f.do("PUT /taskhub/binding?taskhub=SHOP&binding=b", `{"source": "ORDERS", "orchestration": "order"}`)
	}
	f.equal(ask[wire.TaskBindingList](f, "GET /taskhubs/bindings?source=orders", "").Bindings, []wire.TaskBinding{
		{Hub: "shop", Name: "b", TaskBindingSettings: wire.TaskBindingSettings{Source: "orders", Orchestration: "order", MaxRunning: 100}},
	})
	f.refused(http.StatusBadRequest, "retention", "PUT /taskhub", `{"retention": "0s"}`)
	f.refused(http.StatusBadRequest, "cannot name a task hub", "PUT /taskhub?taskhub=a/b", "{}")
	f.refused(http.StatusBadRequest, "maxRunning", "PUT /taskhub/binding?binding=b", `{"source": "orders", "orchestration": "o", "maxRunning": -1}`)
	f.refused(http.StatusNotFound, "missing", "PUT /taskhub/binding?taskhub=shop&binding=b", `{"source": "missing", "orchestration": "o"}`)
	f.refused(http.StatusBadRequest, "cannot be bound", "PUT /taskhub/binding?taskhub=shop&binding=b", `{"source": "orders/$DeadLetterQueue", "orchestration": "o"}`)

	f.do("DELETE /taskhub/binding?taskhub=shop&binding=b", "")
	f.refused(http.StatusNotFound, "no binding", "DELETE /taskhub/binding?taskhub=shop&binding=b", "")
	f.refused(http.StatusBadRequest, "missing", "DELETE /taskhub", "")
	f.do("DELETE /taskhub?taskhub=shop", "")
	f.refused(http.StatusNotFound, "no task hub", "GET /taskhub?taskhub=shop", "")
}

func TestTaskInstancesAreListedAndSteered(t *testing.T) {
	f := serveTaskHubs(t)
	for _, id := range []string{"a1", "a2", "b1"} {
		f.clock.Advance(time.Minute)
		f.do("POST /taskhub/instances", `{"name": "order", "input": "[1]", "id": "`+id+`"}`)
	}
	list := func(query string) (ids []string) {
		for page := (wire.TaskInstanceList{}); ids == nil || page.Next != ""; {
			page = ask[wire.TaskInstanceList](f, "GET /taskhub/instances?limit=1&cursor="+page.Next+"&"+query, "")
			ids = append(ids, page.Instances[0].ID)
		}
		return ids
	}
	f.do("POST /taskhub/suspend?instance=a1", `{"reason": "audit"}`)
	f.equal(list("orchestration=ORDER"), []string{"b1", "a2", "a1"})
	f.equal(list("idPrefix=a"), []string{"a1", "a2"})
	f.equal(list("status=suspended,failed"), []string{"a1"})
	f.equal(list("since=2030-01-01T00:02:00Z&before=2030-01-01T00:03:00Z"), []string{"a2"})
	f.refused(http.StatusBadRequest, "status", "GET /taskhub/instances?status=done", "")
	f.refused(http.StatusBadRequest, "cursor", "GET /taskhub/instances?cursor=*", "")
	f.refused(http.StatusBadRequest, "holds JSON", "POST /taskhub/instances", `{"name": "order", "input": "text"}`)
	f.refused(http.StatusConflict, "exists already", "POST /taskhub/instances", `{"name": "order", "id": "a1"}`)

	f.do("POST /taskhub/raise?instance=a1", `{"name": "go"}`)
	f.refused(http.StatusForbidden, "only the server", "POST /taskhub/raise?instance=a1", `{"name": "Peeklock.Approval"}`)
	f.refused(http.StatusBadRequest, "approver", "POST /taskhub/decide?instance=a1", `{"decision": "approved", "approver": "boss"}`)
	f.equal(ask[wire.TaskApproval](f, "POST /taskhub/decide?instance=a1", `{"decision": "approved"}`).Approver, manager.Name)
	f.do("POST /taskhub/resume?instance=a1", "{}")
	f.refused(http.StatusConflict, "only a failed", "POST /taskhub/rewind?instance=a1", "{}")
	f.do("POST /taskhub/terminate?instance=a1", `{"reason": "enough"}`)
	f.equal(ask[wire.TaskInstance](f, "GET /taskhub/instance?instance=a1", "").Output, `"enough"`)
	history := ask[wire.TaskHistory](f, "GET /taskhub/history?instance=a1&limit=1&bodyLimit=3", "")
	f.equal([]any{history.Total, history.Steps[0].Kind, history.Steps[0].Input, history.Steps[0].Cut}, []any{3, "suspended", "aud", true})
	history = ask[wire.TaskHistory](f, "GET /taskhub/history?instance=a1&status=completed&skip=2", "")
	f.equal([]any{history.Total, len(history.Steps), history.Steps[0].Index}, []any{3, 1, 2})
	f.equal(ask[wire.TaskHistory](f, "GET /taskhub/history?instance=a1&status=retried", ""), wire.TaskHistory{Steps: []wire.TaskStep{}, Counts: wire.TaskStepCounts{Completed: 3}})
	f.refused(http.StatusBadRequest, "a step is never", "GET /taskhub/history?instance=a1&status=done", "")

	again := ask[wire.TaskStarted](f, "POST /taskhub/restart?instance=a1&newId=true", "")
	f.equal(ask[wire.TaskInstance](f, "GET /taskhub/instance?instance="+again.ID, "").Input, "[1]")
	f.refused(http.StatusConflict, "terminate it first", "DELETE /taskhub/instance?instance=a2", "")
	f.equal(ask[wire.TaskPurged](f, "POST /taskhub/purge", "").Instances, 1)
	f.equal(ask[wire.TaskHub](f, "GET /taskhub", "").Instances, wire.TaskCounts{Pending: 3})
}
