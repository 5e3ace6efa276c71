package api

import (
	"cmp"
	"net/http"

	"github.com/peeklock/peeklock/internal/logicapp"
	"github.com/peeklock/peeklock/internal/wire"
)

var logicAppsRoutes = []route{
	plain("GET /workflows", "", http.StatusOK, func(c *call) (wire.WorkflowList, error) { return c.LogicApps.Workflows(c.ctx) }),
	plain("GET /workflows/sources", "path", http.StatusOK, func(c *call) (wire.WorkflowSourceList, error) { return c.LogicApps.Sources(c.query.Get("path")) }),
	plain("GET /workflow", "workflow", http.StatusOK, (*call).workflow),
	with("POST /workflow/trigger", "workflow", http.StatusCreated, (*call).fireWorkflow),
	plain("GET /workflow/runs", "workflow status source messageId trackingId since before cursor limit", http.StatusOK, (*call).workflowRuns),
	plain("GET /workflow/run", "workflow run bodyLimit", http.StatusOK, (*call).workflowRun),
	plain("GET /workflow/run/action", "workflow run action rounds bodyLimit", http.StatusOK, (*call).workflowAction),
	with("POST /workflow/run/decide", "workflow run", http.StatusOK, (*call).decideWorkflowRun),
	plain("POST /workflow/run/resubmit", "workflow run", http.StatusCreated, (*call).resubmitWorkflowRun),
	plain("POST /workflow/run/cancel", "workflow run", http.StatusNoContent, (*call).cancelWorkflowRun),
	plain("GET /workflow/returned", "workflow from", http.StatusOK, func(c *call) (wire.Page, error) {
		return c.LogicApps.Returned(c.ctx, c.query.Get("workflow"), c.query.Get("from"))
	}),
	with("POST /workflow/returned/discard", "workflow", http.StatusOK, func(c *call, which wire.Triage) (wire.Triaged, error) {
		return c.LogicApps.DiscardReturned(c.ctx, c.query.Get("workflow"), which, c.grant.Caller(c.r.RemoteAddr))
	}),
}

func (c *call) workflow() (wire.Workflow, error) {
	name := c.required("workflow")
	if c.fault != nil {
		return wire.Workflow{}, c.fault
	}
	return c.LogicApps.Workflow(c.ctx, name)
}

func (c *call) fireWorkflow(firing wire.WorkflowFiring) (wire.WorkflowStarted, error) {
	name := c.required("workflow")
	if c.fault != nil {
		return wire.WorkflowStarted{}, c.fault
	}
	started, err := c.LogicApps.Fire(c.ctx, name, firing)
	return started, c.logWorkflow("a workflow's trigger was run", err, "runs", started.Runs)
}

func (c *call) workflowRuns() (wire.WorkflowRunList, error) {
	name, get := c.required("workflow"), c.query.Get
	filter := logicapp.Filter{
		Status: get("status"), Source: get("source"), MessageID: get("messageId"), TrackingID: get("trackingId"),
		Since: c.moment("since"), Before: c.moment("before"), Cursor: get("cursor"), Limit: int(c.number("limit", 100, 1, 1000)),
	}
	if c.fault != nil {
		return wire.WorkflowRunList{}, c.fault
	}
	return c.LogicApps.Runs(name, filter)
}

func (c *call) workflowBodyLimit() int { return int(c.number("bodyLimit", 16<<10, 0, 1<<30)) }

func (c *call) workflowRun() (wire.WorkflowRun, error) {
	name, run, limit := c.required("workflow"), c.required("run"), c.workflowBodyLimit()
	if c.fault != nil {
		return wire.WorkflowRun{}, c.fault
	}
	return c.LogicApps.Run(name, run, limit)
}

func (c *call) workflowAction() (wire.WorkflowActionList, error) {
	name, run, action, limit := c.required("workflow"), c.required("run"), c.required("action"), c.workflowBodyLimit()
	rounds, err := logicapp.ParseRounds(c.query.Get("rounds"))
	if err = cmp.Or(c.fault, err); err != nil {
		return wire.WorkflowActionList{}, err
	}
	return c.LogicApps.Action(name, run, action, rounds, limit)
}

func (c *call) decideWorkflowRun(decision wire.WorkflowDecision) (*wire.WorkflowDecided, error) {
	name, run := c.required("workflow"), c.required("run")
	if c.fault != nil {
		return nil, c.fault
	}
	decided, err := c.LogicApps.Decide(c.ctx, name, run, decision, cmp.Or(c.grant.Who, "anonymous"))
	return decided, c.logWorkflow("a workflow's approval was decided", err, "run", run, "decision", decision.Decision)
}

func (c *call) resubmitWorkflowRun() (wire.WorkflowStarted, error) {
	name, run := c.required("workflow"), c.required("run")
	if c.fault != nil {
		return wire.WorkflowStarted{}, c.fault
	}
	started, err := c.LogicApps.Resubmit(c.ctx, name, run)
	return started, c.logWorkflow("a workflow's run was resubmitted", err, "run", run, "runs", started.Runs)
}

func (c *call) cancelWorkflowRun() (none, error) {
	name, run := c.required("workflow"), c.required("run")
	if c.fault != nil {
		return none{}, c.fault
	}
	return none{}, c.logWorkflow("a workflow's run was cancelled", c.LogicApps.Cancel(c.ctx, name, run, c.grant.Caller(c.r.RemoteAddr)), "run", run)
}

// logWorkflow logs a change unless it failed, and returns its error.
func (c *call) logWorkflow(what string, err error, details ...any) error {
	if err == nil {
		c.Logger.With("workflow", c.query.Get("workflow")).With(details...).Info(what, "by", c.grant.Caller(c.r.RemoteAddr))
	}
	return err
}
