package api

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"

	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/peeklock/peeklock/internal/taskhub"
	"github.com/peeklock/peeklock/internal/taskhub/pb"
	"github.com/peeklock/peeklock/internal/wire"
)

const taskFilterParameters = "status orchestration idPrefix binding since before"

var taskHubsRoutes = []route{
	plain("GET /taskhubs", "", http.StatusOK, (*call).taskHubs),
	plain("GET /taskhub", "taskhub", http.StatusOK, (*call).describeTaskHub),
	with("PUT /taskhub", "taskhub", http.StatusOK, (*call).putTaskHub),
	plain("DELETE /taskhub", "taskhub", http.StatusNoContent, (*call).deleteTaskHub),

	plain("GET /taskhubs/bindings", "taskhub source", http.StatusOK, (*call).taskBindings),
	with("PUT /taskhub/binding", "taskhub binding", http.StatusOK, (*call).putTaskBinding),
	plain("DELETE /taskhub/binding", "taskhub binding", http.StatusNoContent, (*call).deleteTaskBinding),

	plain("GET /taskhub/instances", "taskhub cursor limit "+taskFilterParameters, http.StatusOK, (*call).taskInstances),
	with("POST /taskhub/instances", "taskhub", http.StatusCreated, (*call).startTask),
	plain("POST /taskhub/purge", "taskhub "+taskFilterParameters, http.StatusOK, (*call).purgeTasks),
	plain("GET /taskhub/instance", "taskhub instance", http.StatusOK, (*call).taskInstance),
	plain("DELETE /taskhub/instance", "taskhub instance recursive", http.StatusOK, (*call).purgeTask),
	plain("GET /taskhub/history", "taskhub instance status skip limit bodyLimit", http.StatusOK, (*call).taskHistory),

	with("POST /taskhub/raise", "taskhub instance", http.StatusNoContent, (*call).raiseTaskEvent),
	with("POST /taskhub/decide", "taskhub instance", http.StatusOK, (*call).decideTask),
	with("POST /taskhub/suspend", "taskhub instance", http.StatusNoContent, steerTask((*taskhub.Hub).Suspend)),
	with("POST /taskhub/resume", "taskhub instance", http.StatusNoContent, steerTask((*taskhub.Hub).Resume)),
	with("POST /taskhub/rewind", "taskhub instance", http.StatusNoContent, steerTask((*taskhub.Hub).Rewind)),
	with("POST /taskhub/terminate", "taskhub instance recursive", http.StatusNoContent, (*call).terminateTask),
	plain("POST /taskhub/restart", "taskhub instance newId", http.StatusCreated, (*call).restartTask),
}

func (c *call) taskHubName() string { return cmp.Or(c.query.Get("taskhub"), taskhub.DefaultHub) }

// taskHub returns the first fault in the parameters too, so read those before it.
func (c *call) taskHub() (*taskhub.Hub, error) {
	if c.fault != nil {
		return nil, c.fault
	}
	return c.TaskHubs.Hub(c.taskHubName())
}

// task is [call.taskHub] with the id of an instance.
func (c *call) task() (*taskhub.Hub, string, error) {
	id := c.required("instance")
	h, err := c.taskHub()
	return h, id, err
}

func (c *call) taskSwitch(name string, fallback bool) bool {
	value := c.query.Get(name)
	if value != "" && value != "true" && value != "false" {
		c.fault = cmp.Or(c.fault, wire.Invalid("%s: %.40q is unknown: use true or false", name, value))
	}
	return value == "true" || value == "" && fallback
}

func (c *call) taskFilter() taskhub.Filter {
	states, err := taskhub.ParseStates(c.query.Get("status"))
	c.fault = cmp.Or(c.fault, err)
	f := taskhub.Filter{
		States: states, Name: c.query.Get("orchestration"), IDPrefix: c.query.Get("idPrefix"), Binding: c.query.Get("binding"),
		CreatedFrom: c.moment("since"),
	}
	if c.query.Get("before") != "" {
		f.CreatedTo = c.moment("before").Add(-1)
	}
	return f
}

func (c *call) taskHubs() (wire.TaskHubList, error) {
	list := wire.TaskHubList{Hubs: []wire.TaskHub{}}
	for _, h := range c.TaskHubs.Hubs() {
		about, err := h.Describe(c.ctx)
		if err != nil {
			return list, err
		}
		list.Hubs = append(list.Hubs, about)
	}
	return list, nil
}

func (c *call) describeTaskHub() (wire.TaskHub, error) {
	h, err := c.taskHub()
	if err != nil {
		return wire.TaskHub{}, err
	}
	return h.Describe(c.ctx)
}

func (c *call) putTaskHub(settings wire.TaskHubSettings) (wire.TaskHub, error) {
	h, err := c.TaskHubs.PutHub(c.ctx, c.taskHubName(), settings)
	if err != nil {
		return wire.TaskHub{}, err
	}
	return h.Describe(c.ctx)
}

func (c *call) deleteTaskHub() (none, error) {
	name := c.required("taskhub")
	if c.fault != nil {
		return none{}, c.fault
	}
	return none{}, c.TaskHubs.DeleteHub(c.ctx, name)
}

func (c *call) taskBindings() (wire.TaskBindingList, error) {
	list, hubs := wire.TaskBindingList{Bindings: []wire.TaskBinding{}}, c.TaskHubs.Hubs()
	if c.query.Has("taskhub") {
		h, err := c.taskHub()
		if err != nil {
			return list, err
		}
		hubs = []*taskhub.Hub{h}
	}
	for _, h := range hubs {
		bindings, err := h.Bindings(c.query.Get("source"))
		if err != nil {
			return list, err
		}
		list.Bindings = append(list.Bindings, bindings...)
	}
	return list, nil
}

func (c *call) putTaskBinding(settings wire.TaskBindingSettings) (wire.TaskBinding, error) {
	name := c.required("binding")
	if err := cmp.Or(c.fault, taskhub.CheckBinding(name, settings)); err != nil {
		return wire.TaskBinding{}, err
	}
	h, err := c.TaskHubs.OpenHub(c.ctx, c.taskHubName())
	if err == nil {
		err = h.PutBinding(c.ctx, name, settings)
	}
	if err != nil {
		return wire.TaskBinding{}, err
	}
	return h.Binding(name)
}

func (c *call) deleteTaskBinding() (none, error) {
	name := c.required("binding")
	h, err := c.taskHub()
	if err != nil {
		return none{}, err
	}
	return none{}, h.DeleteBinding(c.ctx, name)
}

func (c *call) taskInstances() (wire.TaskInstanceList, error) {
	list := wire.TaskInstanceList{Instances: []wire.TaskInstance{}}
	filter, limit := c.taskFilter(), c.number("limit", 100, 1, 1000)
	h, err := c.taskHub()
	if err != nil {
		return list, err
	}
	page, next, err := h.List(c.ctx, filter, c.query.Get("cursor"), int(limit), false)
	for _, found := range page {
		list.Instances = append(list.Instances, found.Wire())
	}
	list.Next = next
	return list, err
}

// checkTaskJSON refuses what would fail the orchestration when its SDK read it.
func checkTaskJSON(field, text string) error {
	if text != "" && !json.Valid([]byte(text)) {
		return wire.Invalid(`%s: this must be a string that holds JSON, such as "{\"n\": 1}" or "\"text\""`, field)
	}
	return nil
}

func (c *call) startTask(s wire.TaskStart) (started wire.TaskStarted, err error) {
	if err := checkTaskJSON("input", s.Input); err != nil {
		return started, err
	}
	h, err := c.TaskHubs.OpenHub(c.ctx, c.taskHubName())
	if err != nil {
		return started, err
	}
	request := &pb.CreateInstanceRequest{InstanceId: s.ID, Name: s.Name, Tags: s.Tags}
	if s.Version != "" {
		request.Version = wrapperspb.String(s.Version)
	}
	if s.Input != "" {
		request.Input = wrapperspb.String(s.Input)
	}
	if !s.StartAt.IsZero() {
		request.ScheduledStart = timestamppb.New(s.StartAt)
	}
	started.ID, err = h.Start(c.ctx, request, true)
	return started, err
}

func (c *call) purgeTasks() (purged wire.TaskPurged, err error) {
	filter := c.taskFilter()
	h, err := c.taskHub()
	if err == nil {
		purged.Instances, err = h.PurgeAll(c.ctx, filter, false)
	}
	return purged, err
}

func (c *call) taskInstance() (wire.TaskInstance, error) {
	h, id, err := c.task()
	if err != nil {
		return wire.TaskInstance{}, err
	}
	found, err := h.Get(c.ctx, id, true)
	if err != nil {
		return wire.TaskInstance{}, err
	}
	return found.Wire(), nil
}

func (c *call) purgeTask() (purged wire.TaskPurged, err error) {
	recursive := c.taskSwitch("recursive", true)
	h, id, err := c.task()
	if err == nil {
		purged.Instances, err = h.Purge(c.ctx, id, recursive)
	}
	return purged, err
}

func (c *call) taskHistory() (wire.TaskHistory, error) {
	skip, limit := c.page(10_000)
	bodyLimit := c.number("bodyLimit", 16<<10, 0, taskhub.MaxPayload)
	h, id, err := c.task()
	if err != nil {
		return wire.TaskHistory{}, err
	}
	return h.Timeline(id, c.query.Get("status"), skip, limit, int(bodyLimit))
}

func (c *call) raiseTaskEvent(e wire.TaskEvent) (none, error) {
	h, id, err := c.task()
	if err = cmp.Or(err, checkTaskJSON("data", e.Data)); err != nil {
		return none{}, err
	}
	return none{}, h.Raise(c.ctx, id, e.Name, e.Data)
}

func (c *call) decideTask(d wire.TaskDecision) (wire.TaskApproval, error) {
	h, id, err := c.task()
	if err != nil {
		return wire.TaskApproval{}, err
	}
	return h.Decide(c.ctx, id, cmp.Or(c.grant.Who, "anonymous"), d)
}

func steerTask(steer func(h *taskhub.Hub, ctx context.Context, id, reason string) error) func(*call, wire.TaskReason) (none, error) {
	return func(c *call, r wire.TaskReason) (none, error) {
		h, id, err := c.task()
		if err != nil {
			return none{}, err
		}
		return none{}, steer(h, c.ctx, id, r.Reason)
	}
}

// terminateTask makes the reason the instance's output, which the SDKs read as JSON.
func (c *call) terminateTask(r wire.TaskReason) (none, error) {
	recursive := c.taskSwitch("recursive", true)
	h, id, err := c.task()
	if err != nil {
		return none{}, err
	}
	var output []byte
	if r.Reason != "" {
		output, _ = json.Marshal(r.Reason) // a string always has a form
	}
	return none{}, h.Terminate(c.ctx, id, string(output), recursive)
}

func (c *call) restartTask() (started wire.TaskStarted, err error) {
	withNewID := c.taskSwitch("newId", false)
	h, id, err := c.task()
	if err == nil {
		started.ID, err = h.Restart(c.ctx, id, withNewID)
	}
	return started, err
}
