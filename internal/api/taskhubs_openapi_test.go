package api

import "maps"

func init() {
	maps.Copy(operations, map[string][2]string{
		"GET /taskhubs":   {"listTaskHubs", "List the Durable Task hubs with their figures."},
		"GET /taskhub":    {"getTaskHub", "Get a task hub's settings and figures."},
		"PUT /taskhub":    {"putTaskHub", "Create a task hub, or replace its settings."},
		"DELETE /taskhub": {"deleteTaskHub", "Delete a task hub with its instances and bindings."},

		"GET /taskhubs/bindings":  {"listTaskBindings", "List bindings with the figures of their runs."},
		"PUT /taskhub/binding":    {"putTaskBinding", "Have a queue or subscription start an orchestration. It creates the binding or replaces its settings, and creates a missing hub."},
		"DELETE /taskhub/binding": {"deleteTaskBinding", "Delete a binding. Its runs go on."},

		"GET /taskhub/instances":   {"listTaskInstances", "List instances, newest first. A binding's are grouped by status, and those under an idPrefix are in the order of their ids."},
		"POST /taskhub/instances":  {"startTaskInstance", "Start an orchestration. It creates a missing hub."},
		"POST /taskhub/purge":      {"purgeTaskInstances", "Delete the finished instances that match."},
		"GET /taskhub/instance":    {"getTaskInstance", "Get an instance with its payloads."},
		"DELETE /taskhub/instance": {"purgeTaskInstance", "Delete a finished instance."},
		"GET /taskhub/history":     {"getTaskHistory", "Get an instance's steps, for a timeline."},

		"POST /taskhub/raise":     {"raiseTaskEvent", "Send an instance an event. An approval event is refused with 403."},
		"POST /taskhub/decide":    {"decideTask", "Approve or reject. The server raises an event that holds the answer of this call."},
		"POST /taskhub/suspend":   {"suspendTaskInstance", "Give an instance no more turns until it is resumed."},
		"POST /taskhub/resume":    {"resumeTaskInstance", "Let a suspended instance go on."},
		"POST /taskhub/rewind":    {"rewindTaskInstance", "Let a failed instance go on. The calls whose failure ended it run again."},
		"POST /taskhub/terminate": {"terminateTaskInstance", "End an instance at once. The reason becomes its output."},
		"POST /taskhub/restart":   {"restartTaskInstance", "Run an instance again from its input."},
	})
	const hub, binding = "The task hub: default unless given.", "The binding's name."
	own := map[string][2]string{
		"taskhub":       {"string", hub},
		"instance":      {"!string", "The instance's id."},
		"binding":       {"string", "Only the runs of this binding."},
		"source":        {"string", "Only the bindings of this queue or subscription."},
		"status":        {"string", "pending, running, waiting, suspended, completed, failed or terminated, or several with commas."},
		"orchestration": {"string", "Only instances of the orchestration with this name."},
		"idPrefix":      {"string", "Only instances whose ids start with this."},
		"since":         {"string", "Only instances created at or after this RFC 3339 time."},
		"before":        {"string", "Only instances created before this RFC 3339 time."},
		"cursor":        {"string", "The last answer's next."},
		"recursive":     {"boolean", "Whether to include its sub-orchestrations: true unless given."},
		"newId":         {"boolean", "Whether to leave the instance as it is, and give the new one a random id."},
		"bodyLimit":     {"integer", "Cut each input and output to this many bytes: 16,384 unless given."},
	}
	for _, r := range taskHubsRoutes {
		for name, about := range own {
			parameters[r.method+" "+r.path+" "+name] = about
		}
	}
	maps.Copy(parameters, map[string][2]string{
		"DELETE /taskhub taskhub":         {"!string", "The task hub."},
		"GET /taskhubs/bindings taskhub":  {"string", "Only this task hub's."},
		"PUT /taskhub/binding binding":    {"!string", binding},
		"DELETE /taskhub/binding binding": {"!string", binding},
		"GET /taskhub/history status":     {"string", "Only the steps that are running, waiting, completed, failed, canceled or retried."},
		"GET /taskhub/history limit":      {"integer", "100 unless given, and at most 10,000."},
	})
	maps.Copy(needed, map[string][]string{
		"TaskBindingSettings": {"source", "orchestration"}, "TaskStart": {"name"}, "TaskEvent": {"name"}, "TaskDecision": {"decision"},
	})
}
