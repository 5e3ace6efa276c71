package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/peeklock/peeklock/internal/client"
	"github.com/peeklock/peeklock/internal/wire"
)

func (a *app) tasks() *cobra.Command {
	return group("task", "Start, inspect and steer Durable Task's orchestrations", a.inTaskHub(append(deciding(a.decideTask),
		a.startTask(), a.listTasks(), a.raise(), a.restartTask(), a.purgeTasks(),
		a.strict("show INSTANCE", "Show an instance with its history", "", func(args []string) error { return a.showTask(args[0]) }),
		a.steerTask("suspend", "Suspended", "Give it no turns until it is resumed"),
		a.steerTask("resume", "Resumed", "Let a suspended instance go on"),
		a.steerTask("rewind", "Rewound", "Run a failed instance's failed steps again, and keep its other results"),
		a.destructive(a.steerTask("terminate", "Terminated", "End it, and its sub-orchestrations")),
	)...)...)
}

func (a *app) instance(id string) url.Values { return params("taskhub", a.taskHub, "instance", id) }

func (a *app) startTask() *cobra.Command {
	var (
		start    wire.TaskStart
		file, at string
		tags     []string
	)
	cmd := a.strict("start ORCHESTRATION [JSON]", "Start an instance, and print its id", `peeklock task start summarize '{"document": 7}' --id doc-7`, func(args []string) (err error) {
		start.Name, start.Tags = args[0], wire.TaskTags{}
		for _, tag := range tags {
			name, value, ok := strings.Cut(tag, "=")
			if start.Tags[name] = value; !ok || name == "" {
				return fmt.Errorf("%.60q is no tag: write NAME=TEXT", tag)
			}
		}
		if start.Input, err = a.jsonContent(args[1:], file); err != nil {
			return err
		} else if start.StartAt, err = a.parseTime("at", at, +1); err != nil {
			return err
		} else if err := a.confirmReuse(start.ID); err != nil {
			return err
		}
		started, err := call[wire.TaskStarted](a, http.MethodPost, "/taskhub/instances", params("taskhub", a.taskHub), start)
		if err != nil {
			return err
		}
		a.remarkIfNoWorker()
		return a.say(started, "%s", started.ID)
	})
	flags := cmd.Flags()
	flags.StringVar(&start.ID, "id", "", "the instance's `ID` (default: a random one); a finished instance with it is replaced, once you confirm")
	flags.StringVar(&start.Version, "version", "", "the orchestration's `VERSION`")
	flags.StringArrayVar(&tags, "tag", nil, "a tag, as `NAME=TEXT`; repeatable")
	flags.StringVar(&at, "at", "", "start at a `TIME` (RFC 3339), or a duration from now")
	return addFile(a.destructive(cmd), &file)
}

// confirmReuse asks before a start takes the id of a finished instance, whose history then goes.
func (a *app) confirmReuse(id string) error {
	if id == "" {
		return nil
	}
	in, err := get[wire.TaskInstance](a, "/taskhub/instance", a.instance(id))
	switch {
	case client.Status(err) == http.StatusNotFound:
		return nil
	case err != nil || in.Finished.IsZero(): // the server refuses a live one
		return err
	}
	return a.confirm("replace the %s instance %s and its history", in.Status, in.ID)
}

// remarkIfNoWorker gives the usual reason why an instance does not move, a misspelt hub included.
func (a *app) remarkIfNoWorker() {
	if h, err := get[wire.TaskHub](a, "/taskhub", params("taskhub", a.taskHub)); err == nil && h.Workers == 0 {
		a.remark("The task hub %s has no worker, so nothing runs until one connects.", h.Name)
	}
}

type taskFilter struct {
	period
	status, orchestration, idPrefix, binding string
}

func (f *taskFilter) add(flags *pflag.FlagSet) {
	f.period.add(flags)
	flags.StringVar(&f.status, "status", "", "only these `STATES`, with commas: pending, running, waiting, suspended, completed, failed or terminated")
	flags.StringVar(&f.orchestration, "orchestration", "", "only instances of the orchestration `NAME`")
	flags.StringVar(&f.idPrefix, "id-prefix", "", "only those whose id starts with `TEXT`")
	flags.StringVar(&f.binding, "binding", "", "only those that the binding `NAME` started")
}

func (f *taskFilter) query(a *app) (url.Values, error) {
	query := params("taskhub", a.taskHub, "status", strings.ToLower(f.status), "orchestration", f.orchestration, "idPrefix", f.idPrefix, "binding", f.binding)
	return query, f.addTo(a, query)
}

func (a *app) listTasks() *cobra.Command {
	var (
		filter taskFilter
		limit  int
	)
	cmd := a.strict("list", "List instances", "peeklock task list --status failed --since 1d", func([]string) error {
		query, err := filter.query(a)
		if err != nil {
			return err
		}
		all, err := paged(a, "/taskhub/instances", query, limit, func(p wire.TaskInstanceList) ([]wire.TaskInstance, string) { return p.Instances, p.Next })
		if unused := client.Status(err) == http.StatusNotFound && !a.given("taskhub") && filter.binding == ""; err != nil && !unused { // the default hub is made by its first use
			return err
		}
		return table(a, all, "No instances.", "INSTANCE,ORCHESTRATION,STATUS,STARTED,TOOK,FAILURE", func(in wire.TaskInstance) []any {
			return []any{in.ID, cut(in.Name), in.Status, in.Created, took(in.Created, in.Finished), cut(briefFailure(in.Failure))}
		})
	})
	filter.add(cmd.Flags())
	cmd.Flags().IntVar(&limit, "limit", shownMessages, "stop after `N` instances; 0 for all")
	return cmd
}

func failureText(f *wire.TaskFailure) string {
	if f == nil {
		return ""
	}
	return f.Type + ": " + f.Message
}

// briefFailure leaves out the type's module, which would fill a table's cell.
func briefFailure(f *wire.TaskFailure) string {
	if f == nil {
		return ""
	}
	return f.Type[strings.LastIndex(f.Type, ".")+1:] + ": " + f.Message
}

// taskReport is what task show --json prints.
type taskReport struct {
	wire.TaskInstance
	Steps []wire.TaskStep `json:"steps"`
}

func (a *app) showTask(id string) (err error) {
	in, query := taskReport{Steps: []wire.TaskStep{}}, a.instance(id)
	in.TaskInstance, err = get[wire.TaskInstance](a, "/taskhub/instance", query)
	if query.Set("bodyLimit", "200"); a.json {
		query.Set("bodyLimit", fmt.Sprint(wholePayload))
	}
	for more := true; more && err == nil; {
		var page wire.TaskHistory
		query.Set("skip", fmt.Sprint(len(in.Steps)))
		query.Set("limit", fmt.Sprint(pageSize))
		page, err = get[wire.TaskHistory](a, "/taskhub/history", query)
		in.Steps = append(in.Steps, page.Steps...)
		more = len(page.Steps) > 0 && len(in.Steps) < page.Total
	}
	if err != nil {
		return err
	}
	if in.Finished.IsZero() && !a.json {
		defer a.remarkIfNoWorker()
	}
	return a.show(in, func(s *sheet) {
		s.task(in.TaskInstance)
		s.taskSteps(in.Steps)
		// The orchestration's own trace ends at the call, and so lacks the line that failed.
		for _, step := range slices.Backward(in.Steps) {
			if step.Failure != nil {
				s.failure("The last step to fail, "+cut(step.Name), step.Failure)
				break
			}
		}
		if in.Failure != nil && in.Failure.StackTrace != "" {
			s.failure("The orchestration", in.Failure)
		}
	})
}

// failure prints an error with its stack trace.
func (s *sheet) failure(of string, f *wire.TaskFailure) {
	const most = 60
	s.row("")
	s.row(of + ": " + excerpt(failureText(f)))
	if f.StackTrace == "" {
		return
	}
	lines := strings.Split(strings.TrimRight(strings.ReplaceAll(f.StackTrace, "\r\n", "\n"), "\n"), "\n")
	if len(lines) > most { // languages differ in which end matters
		lines = slices.Concat(lines[:most/2], []string{"… (--json gives all)"}, lines[len(lines)-most/2:])
	}
	for _, line := range lines {
		s.row(excerpt(line))
	}
}

// wholePayload is the size of the largest input or output of an orchestration.
const wholePayload = 3 << 20

func (s *sheet) task(in wire.TaskInstance) {
	s.field("instance", in.ID)
	s.field("orchestration", in.Name)
	s.field("version", in.Version)
	s.field("status", in.Status)
	s.field("custom status", excerpt(in.CustomStatus))
	s.field("failure", excerpt(failureText(in.Failure)))
	s.field("started", in.Created)
	s.field("scheduled for", in.StartAt)
	s.field("finished", in.Finished)
	s.field("parent", in.Parent)
	if t := in.Trigger; t != nil {
		s.field("started by", fmt.Sprintf("message %d of %s, with the id %s, through the binding %s", t.SequenceNumber, t.Entity, t.MessageID, t.Binding))
	}
	for _, name := range slices.Sorted(maps.Keys(in.Tags)) {
		s.row("tag "+cut(name)+":", excerpt(in.Tags[name]))
	}
	s.field("input", excerpt(in.Input))
	s.field("output", excerpt(in.Output))
}

func (s *sheet) taskSteps(steps []wire.TaskStep) {
	if len(steps) == 0 {
		return
	}
	s.row("")
	s.heading("STARTED,KIND,NAME,STATUS,TOOK,INPUT,RESULT")
	for _, step := range steps {
		for _, try := range append(step.Retries, step.TaskAttempt) {
			result := cmp.Or(briefFailure(try.Failure), try.Output, try.Instance, moment(step.FireAt))
			s.row(try.Started, step.Kind, cut(step.Name), try.Status, took(try.Started, try.Ended), cut(step.Input), cut(result))
		}
	}
}

func (a *app) raise() *cobra.Command {
	var file string
	return addFile(a.strict("raise INSTANCE EVENT [JSON]", "Raise an external event", `peeklock task raise doc-7 paid '{"amount": 12}'`, func(args []string) error {
		data, err := a.jsonContent(args[2:], file)
		if err == nil {
			err = a.api.Call(a.ctx, http.MethodPost, "/taskhub/raise", a.instance(args[0]), wire.TaskEvent{Name: args[1], Data: data}, nil)
		}
		if client.Status(err) == http.StatusForbidden && strings.Contains(err.Error(), "/taskhub/decide") {
			return fmt.Errorf("the event %.80q is an approval: raise it with peeklock task approve or reject, and name it with --event", args[1])
		} else if err != nil {
			return err
		}
		return a.say(wire.TaskStarted{ID: args[0]}, "Raised %s in %s.", args[1], args[0])
	}), &file)
}

func (a *app) decideTask(verb, short, decision string) *cobra.Command {
	d := wire.TaskDecision{Decision: decision}
	cmd := a.strict(verb+" INSTANCE", short+" what it waits for, in the name of your key", "peeklock task "+verb+" doc-7 --comment 'checked with finance'", func(args []string) error {
		stamped, err := call[wire.TaskApproval](a, http.MethodPost, "/taskhub/decide", a.instance(args[0]), d)
		if err != nil {
			return err
		}
		return a.say(stamped, "%s has %s %s.", stamped.Approver, stamped.Decision, stamped.Operation)
	})
	cmd.Flags().StringVar(&d.Comment, "comment", "", "any `TEXT` to keep with the decision")
	cmd.Flags().StringVar(&d.Event, "event", "", "the `NAME` of the event to raise (default: peeklock.approval)")
	cmd.Flags().StringVar(&d.Operation, "operation", "", "the `ID` of what is decided (default: the envelope's operation id, or the instance's id)")
	return cmd
}

func (a *app) steerTask(verb, done, short string) *cobra.Command {
	var why wire.TaskReason
	cmd := a.strict(verb+" INSTANCE", short, "peeklock task "+verb+" doc-7 --reason 'incident 12'", func(args []string) error {
		in, err := get[wire.TaskInstance](a, "/taskhub/instance", a.instance(args[0]))
		if err == nil && verb == "terminate" && !in.Finished.IsZero() {
			err = fmt.Errorf("the instance %q is %s, so there is nothing to terminate: peeklock task purge deletes it", in.ID, in.Status)
		} else if err == nil && verb == "terminate" {
			err = a.confirm("terminate the instance %s of %s, which is %s,", in.ID, in.Name, in.Status)
		}
		if err == nil {
			err = a.api.Call(a.ctx, http.MethodPost, "/taskhub/"+verb, a.instance(in.ID), why, nil)
		}
		if err != nil {
			return err
		}
		return a.say(wire.TaskStarted{ID: in.ID}, "%s %s.", done, in.ID)
	})
	cmd.Flags().StringVar(&why.Reason, "reason", "", "any `TEXT` to keep in its history")
	return cmd
}

func (a *app) restartTask() *cobra.Command {
	var newID bool
	cmd := a.destructive(a.strict("restart INSTANCE", "Run it again from its input, and print the new instance's id", "peeklock task restart doc-7 --new-id", func(args []string) error {
		query := a.instance(args[0])
		in, err := get[wire.TaskInstance](a, "/taskhub/instance", query)
		if err == nil && !newID {
			err = a.confirm("replace the instance %s and its history, which --new-id would keep,", in.ID)
		}
		if err != nil {
			return err
		}
		query.Set("newId", fmt.Sprint(newID))
		started, err := call[wire.TaskStarted](a, http.MethodPost, "/taskhub/restart", query, nil)
		if err != nil {
			return err
		}
		return a.say(started, "%s", started.ID)
	}))
	cmd.Flags().BoolVar(&newID, "new-id", false, "start another instance, and keep this one")
	return cmd
}

func (a *app) purgeTasks() *cobra.Command {
	var (
		filter taskFilter
		all    bool
	)
	cmd := a.destructive(a.strict("purge [INSTANCE]", "Delete finished instances with their history",
		"peeklock task purge doc-7\npeeklock task purge --status completed --before 7d", func(args []string) error {
			filtered := filter != taskFilter{}
			query, err := filter.query(a)
			method, route := http.MethodPost, "/taskhub/purge"
			switch {
			case err != nil:
			case len(args) > 0 && (all || filtered) || all && filtered || len(args) == 0 && !all && !filtered:
				err = errors.New("choose in one way: give an instance's id, or filters, or --all")
			case len(args) > 0:
				method, route, query = http.MethodDelete, "/taskhub/instance", a.instance(args[0])
				err = a.confirm("delete the instance %s and its sub-orchestrations", args[0])
			case all:
				err = a.confirm("delete every finished instance of the task hub %s", a.taskHub)
			default:
				err = a.confirm("delete the finished instances of the task hub %s that match", a.taskHub)
			}
			if err != nil {
				return err
			}
			purged, err := call[wire.TaskPurged](a, method, route, query, nil)
			if err != nil {
				return err
			}
			return a.say(purged, "Deleted %s.", Quantity(purged.Instances, "instance"))
		}))
	filter.add(cmd.Flags())
	cmd.Flags().BoolVar(&all, "all", false, "every finished instance of the task hub")
	return cmd
}

// completeTasks offers the names of Durable Task.
func (a *app) completeTasks(word, typed string) []string {
	switch word {
	case "TASKHUB":
		list, _ := get[wire.TaskHubList](a, "/taskhubs", nil)
		return namesOf(list.Hubs, func(h wire.TaskHub) string { return h.Name })
	case "BINDING":
		all, _ := a.hubBindings()
		return namesOf(all, bindingName)
	}
	list, _ := get[wire.TaskInstanceList](a, "/taskhub/instances", params("taskhub", a.taskHub, "idPrefix", typed))
	return namesOf(list.Instances, func(in wire.TaskInstance) string { return in.ID })
}
