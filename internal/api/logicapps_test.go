package api

import "maps"

func init() {
	maps.Copy(operations, map[string][2]string{
		"GET /workflows":              {"listWorkflows", "List the Logic Apps with their triggers and counts."},
		"GET /workflows/sources":      {"listWorkflowSources", "Sum up the Logic App runs that queues and subscriptions have started."},
		"GET /workflow":               {"getWorkflow", "Get a Logic App with its graph."},
		"POST /workflow/trigger":      {"runWorkflowTrigger", "Run a Logic App's trigger by hand. Its conditions and splitOn apply, and nothing waits for a Response."},
		"GET /workflow/runs":          {"listWorkflowRuns", "List a Logic App's runs, the newest first. A page may be short or empty before the end: go on while the answer has next."},
		"GET /workflow/run":           {"getWorkflowRun", "Get a run with its graph and steps. Of each loop it shows one round: one under way, else the first that failed, else an Until's last or a Foreach's first."},
		"GET /workflow/run/action":    {"getWorkflowAction", "Get an action of a run, and those within it, in given rounds of its loops."},
		"POST /workflow/run/decide":   {"decideWorkflowRun", "Approve or reject an HttpWebhook that waits. A rejection fails the action."},
		"POST /workflow/run/resubmit": {"resubmitWorkflowRun", "Start a run of the present definition with an earlier run's trigger outputs."},
		"POST /workflow/run/cancel":   {"cancelWorkflowRun", "Cancel a run. It answers once the run has ended."},

		"GET /workflow/returned":          {"listReturnedMessages", "List the messages that a Logic App sent, and that their entity then refused. Each has the reason."},
		"POST /workflow/returned/discard": {"discardReturnedMessages", "Delete returned messages."},
	})
	bodyLimit := [2]string{"integer", "Cut each step's inputs and outputs to this many bytes: 16,384 unless given."}
	maps.Copy(parameters, map[string][2]string{
		"workflow": {"!string", "The Logic App's name."},
		"run":      {"!string", "The run's id."},

		"GET /workflows/sources path":        {"string", "Only this queue or subscription."},
		"GET /workflow/runs status":          {"string", "Running, Waiting, Succeeded, Failed, TimedOut or Cancelled."},
		"GET /workflow/runs source":          {"string", "Only runs that this queue or subscription started."},
		"GET /workflow/runs messageId":       {"string", "Only runs that a message with this id started."},
		"GET /workflow/runs trackingId":      {"string", "Only runs with this client tracking id."},
		"GET /workflow/runs since":           {"string", "Only runs started at or after this RFC 3339 time."},
		"GET /workflow/runs before":          {"string", "Only runs started before this RFC 3339 time."},
		"GET /workflow/runs cursor":          {"string", "The last answer's next."},
		"GET /workflow/run bodyLimit":        bodyLimit,
		"GET /workflow/run/action bodyLimit": bodyLimit,
		"GET /workflow/run/action action":    {"!string", "The action's name."},
		"GET /workflow/run/action rounds":    {"string", "The round, from 0, of each loop around the action, the outermost first, with commas between. For a loop, one more picks its own round."},
	})
	needed["WorkflowDecision"] = []string{"decision"}
}
