package config

import (
	"testing"

	"github.com/peeklock/peeklock/internal/wire"
)

var sources = inNamespace(`"Queues": ["docs", "other", {"Name": "relay", "Properties": {"ForwardTo": "docs"}}], "Topics": [{"Name": "t", "Subscriptions": ["s"]}]`)

func taskHub(members string) string { return peeklock(`"TaskHubs": [{"Name": "ai", ` + members + `}]`) }
func binding(members string) string { return taskHub(`"Bindings": [{"Name": "b", ` + members + `}]`) }

func TestTaskHubsAreReadAppliedAndExported(t *testing.T) {
	file := peeklock(`"task_hubs": ["plain", {"Name": "ai", "Retention": "7.00:00:00", "ApprovalEvents": ["sign", "pay"], "Bindings": [
		{"Name": "Docs", "Source": "DOCS", "Orchestration": "summarize", "Version": 1.0, "MaxRunning": "4", "IdPrefix": "d-", "ContractVersions": [2, "1"]},
		{"Name": "audit", "Source": "t/s", "Orchestration": "audit"}]}]`)
	h := clean(t, file, sources).TaskHubs[1]
	equal(t, "settings", h.TaskHubSettings, wire.TaskHubSettings{Retention: "P7D", ApprovalEvents: []string{"pay", "sign"}})
	equal(t, "binding", h.Bindings[0].TaskBindingSettings, wire.TaskBindingSettings{
		Source: "docs", Orchestration: "summarize", Version: "1.0", MaxRunning: 4, IDPrefix: "d-", ContractVersions: []string{"1", "2"},
	})
	equal(t, "a short source", h.Bindings[1].Source, "t/Subscriptions/s")
	serve(t).roundTrip(9, file, sources)
}

func TestATaskHubKeepsWhatTheFilesOmit(t *testing.T) {
	s := serve(t)
	s.apply("7 0 0", sources, taskHub(`"Retention": "P1D", "ApprovalEvents": "pay"`), binding(`"Source": "docs", "Orchestration": "o"`))
	mentions(t, s.apply("0 0 1", peeklock(`"TaskHubs": "AI"`)), "its stored Retention", "its stored ApprovalEvents", `its stored binding "b"`)
	s.apply("0 2 5", sources, taskHub(`"ApprovalEvents": []`), binding(`"Source": "other", "Orchestration": "o"`))
	mentions(t, s.exported(), `"Retention": "P1D"`, `"ApprovalEvents": []`, `"Source": "other"`)
	s.refuses("the stored queue forwards its messages", queues(`"relay", "new"`), binding(`"Source": "relay", "Orchestration": "o"`))
}

func TestProblemsOfTaskHubs(t *testing.T) {
	const fine = `"Source": "docs", "Orchestration": "o"`
	for _, c := range [][2]string{
		{`{"TaskHubs": ["ai"], "Peeklock": {}}`, `move it to "Peeklock"`},
		{peeklock(`"TaskHubs": [{}]`), "it has no name"},
		{peeklock(`"TaskHubs": ["a b"]`), "cannot name a task hub"},
		{taskHub("\n" + `"Retention": 7`), `a.json:2: task hub "ai": Retention: "7" is no clear duration`},
		{taskHub(`"Retention": "1ms"`), "out of range"},
		{taskHub(`"AprovalEvents": ["pay"]`), `did you mean "ApprovalEvents"?`},
		{taskHub(`"ApprovalEvents": "pay,sign"`), "one name or several"},
		{taskHub(`"Properties": {"Retention": "P1D"}`), `move what is in it beside "Name"`},
		{binding(`"Source": "docs"`), "it has no orchestration"},
		{binding(`"Orchestration": "o"`), "it has no source"},
		{binding(fine + `, "MaxRunning": 0`), "no whole number"},
		{binding(fine + `, "MaxRunning": 1000001`), "out of range"},
		{binding(`"Orchestration": "o",` + "\n" + `"Source": "doc"`), `a.json:2: task hub "ai", binding "b": Source: no queue or subscription "doc" is declared: did you mean "docs"?`},
		{binding(`"Orchestration": "o", "Source": "t"`), "name one of its subscriptions"},
		{binding(`"Orchestration": "o", "Source": "relay"`), "forwards its messages"},
	} {
		wantProblem(t, false, c[1], c[0], sources)
	}
	wantProblem(t, false, "with another Retention", taskHub(`"Retention": "P1D"`), taskHub(`"Retention": "P2D"`))
	wantProblem(t, false, "with other settings", sources, binding(fine), binding(fine+`, "Version": "2"`))
	wantProblem(t, true, `did you mean "MaxRunning"?`, sources, binding(fine+`, "MaxRuning": 1`))
	wantProblem(t, true, "only one of them", sources, binding(fine), taskHub(`"Bindings": {"Name": "c", `+fine+`}`))
}
