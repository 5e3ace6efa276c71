package cli

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/peeklock/peeklock/internal/client"
	"github.com/peeklock/peeklock/internal/wire"
)

const taskCountTitles = "PENDING,RUNNING,WAITING,SUSPENDED,COMPLETED,FAILED,TERMINATED"

func taskCounts(c wire.TaskCounts) []any {
	return []any{c.Pending, c.Running, c.Waiting, c.Suspended, c.Completed, c.Failed, c.Terminated}
}

func unfinishedOf(c wire.TaskCounts) int { return c.Pending + c.Running + c.Waiting + c.Suspended }

func taskSummary(c wire.TaskCounts) string {
	return fmt.Sprintf("%d pending, %d running, %d waiting, %d suspended, %d completed, %d failed, %d terminated", taskCounts(c)...)
}

func (a *app) taskHubs() *cobra.Command {
	return group("taskhub", "Manage Durable Task's hubs, and the queues that are bound to them",
		a.putTaskHub("create NAME", "Create a task hub", "peeklock taskhub create billing --retention 7d --approval-events sign-off"),
		a.putTaskHub("update TASKHUB", "Change the settings that are given, and keep the others", "peeklock taskhub update billing --retention 90d"),
		a.strict("list", "List the task hubs with their instances", "", func([]string) error {
			list, err := get[wire.TaskHubList](a, "/taskhubs", nil)
			if err != nil {
				return err
			}
			return table(a, list.Hubs, "No task hubs.", "NAME,WORKERS,"+taskCountTitles, func(h wire.TaskHub) []any {
				return append([]any{h.Name, h.Workers}, taskCounts(h.Instances)...)
			})
		}),
		a.strict("show TASKHUB", "Show its counts and settings", "", func(args []string) error { return a.showTaskHub(args[0]) }),
		a.destructive(a.strict("delete TASKHUB", "Delete it with its instances and bindings", "", func(args []string) error { return a.deleteTaskHub(args[0]) })),
		a.bindings())
}

func (a *app) putTaskHub(use, short, example string) *cobra.Command {
	var given wire.TaskHubSettings
	creating := strings.HasPrefix(use, "create")
	cmd := a.strict(use, short, example, func(args []string) error {
		query := params("taskhub", args[0])
		h, err := get[wire.TaskHub](a, "/taskhub", query)
		switch {
		case !creating:
			err = cmp.Or(err, a.needsSetting())
		case err == nil:
			err = fmt.Errorf("the task hub %s exists: change it with peeklock taskhub update", h.Name)
		case client.Status(err) == http.StatusNotFound:
			err = nil
		}
		if err != nil {
			return err
		}
		override(a, "retention", &h.Retention, given.Retention)
		override(a, "approval-events", &h.ApprovalEvents, given.ApprovalEvents)
		if h, err = call[wire.TaskHub](a, http.MethodPut, "/taskhub", query, h.TaskHubSettings); err != nil {
			return err
		}
		return a.say(h, "%s the task hub %s.", createdOrUpdated(creating), h.Name)
	})
	cmd.Flags().StringVar(&given.Retention, "retention", "", "keep finished instances for this `DURATION` (at first: 30d)")
	cmd.Flags().StringSliceVar(&given.ApprovalEvents, "approval-events", nil, "only approve and reject may raise events with these `NAMES`, with commas; '' for none")
	return cmd
}

func createdOrUpdated(creating bool) string {
	if creating {
		return "Created"
	}
	return "Updated"
}

func (a *app) showTaskHub(name string) error {
	h, err := get[wire.TaskHub](a, "/taskhub", params("taskhub", name))
	if err != nil {
		return err
	}
	return a.show(h, func(s *sheet) {
		s.field("task hub", h.Name)
		s.field("instances", taskSummary(h.Instances))
		s.field("workers", h.Workers)
		s.field("turns", fmt.Sprintf("%d queued, %d running", h.Turns.Queued, h.Turns.Running))
		s.field("activities", fmt.Sprintf("%d queued, %d running", h.Activities.Queued, h.Activities.Running))
		s.field("retention", inDays(h.Retention))
		s.field("approval-events", strings.Join(h.ApprovalEvents, ","))
	})
}

// inDays writes whole days as the flag takes them: 30d, and not 720h0m0s.
func inDays(duration string) string {
	const day = 24 * time.Hour
	if d, err := wire.ParseDuration(duration); err == nil && d > 0 && d%day == 0 {
		return fmt.Sprintf("%dd", d/day)
	}
	return duration
}

func (a *app) deleteTaskHub(name string) error {
	h, err := get[wire.TaskHub](a, "/taskhub", params("taskhub", name))
	if err != nil {
		return err
	}
	c := h.Instances
	unfinished := unfinishedOf(c)
	if err := a.confirm("delete the task hub %s with %s, %d unfinished,", h.Name, Quantity(unfinished+c.Completed+c.Failed+c.Terminated, "instance"), unfinished); err != nil {
		return err
	}
	if err := a.api.Call(a.ctx, http.MethodDelete, "/taskhub", params("taskhub", h.Name), nil, nil); err != nil {
		return err
	}
	return a.say(h, "Deleted the task hub %s.", h.Name)
}

// inTaskHub gives commands the flag that chooses their hub.
func (a *app) inTaskHub(commands ...*cobra.Command) []*cobra.Command {
	for _, cmd := range commands {
		cmd.Flags().StringVar(&a.taskHub, "taskhub", "default", "the `NAME` of the task hub")
	}
	return commands
}

func (a *app) bindings() *cobra.Command {
	return group("binding", "Have the messages of a queue or subscription start orchestrations", append(a.inTaskHub(
		a.putBinding("create NAME", "Create a binding", "peeklock taskhub binding create documents --source documents --orchestration summarize --max-running 8"),
		a.putBinding("update BINDING", "Change the settings that are given, and keep the others", "peeklock taskhub binding update documents --max-running 20"),
		a.strict("show BINDING", "Show its counts and settings", "", func(args []string) error { return a.showBinding(args[0]) }),
		a.destructive(a.strict("delete BINDING", "Stop taking messages, and let its runs go on", "", func(args []string) error {
			b, err := a.findBinding(args[0])
			if err != nil {
				return err
			} else if err := a.confirm("delete the binding %s of %s to %s", b.Name, b.Source, b.Orchestration); err != nil {
				return err
			} else if err := a.api.Call(a.ctx, http.MethodDelete, "/taskhub/binding", params("taskhub", b.Hub, "binding", b.Name), nil, nil); err != nil {
				return err
			}
			return a.say(b, "Deleted the binding %s.", b.Name)
		}))),
		a.strict("list [TASKHUB]", "List the bindings with their runs", "", func(args []string) error {
			list, err := get[wire.TaskBindingList](a, "/taskhubs/bindings", params("taskhub", strings.Join(args, "")))
			if err != nil {
				return err
			}
			return table(a, list.Bindings, "No bindings.", "TASKHUB,NAME,SOURCE,ORCHESTRATION,"+taskCountTitles+",PROBLEM", func(b wire.TaskBinding) []any {
				return slices.Concat([]any{b.Hub, b.Name, b.Source, cut(b.Orchestration)}, taskCounts(b.Runs), []any{cut(b.Problem)})
			})
		}))...)
}

func (a *app) hubBindings() ([]wire.TaskBinding, error) {
	list, err := get[wire.TaskBindingList](a, "/taskhubs/bindings", params("taskhub", a.taskHub))
	return list.Bindings, err
}

func bindingName(b wire.TaskBinding) string { return b.Name }

func (a *app) findBinding(name string) (wire.TaskBinding, error) {
	all, err := a.hubBindings()
	if i := slices.IndexFunc(all, func(b wire.TaskBinding) bool { return strings.EqualFold(b.Name, name) }); i >= 0 {
		return all[i], nil
	}
	return wire.TaskBinding{}, cmp.Or(err, a.missing("binding", name, namesOf(all, bindingName), "taskhub binding list"))
}

func (a *app) putBinding(use, short, example string) *cobra.Command {
	var given wire.TaskBindingSettings
	creating := strings.HasPrefix(use, "create")
	cmd := a.strict(use, short, example, func(args []string) error {
		b, err := a.findBinding(args[0])
		switch {
		case !creating:
			err = cmp.Or(err, a.needsSetting())
		case err == nil:
			err = fmt.Errorf("the binding %s exists: change it with peeklock taskhub binding update", b.Name)
		case given.Source == "" || given.Orchestration == "":
			err = fmt.Errorf("a binding needs --source and --orchestration: see %s --help", a.cmd.CommandPath())
		case client.Status(err) < http.StatusInternalServerError: // any other fault comes again below
			err = nil
		}
		if err == nil && a.given("source") {
			_, b.Source, err = a.findMessages(given.Source)
		}
		if err != nil {
			return err
		}
		override(a, "orchestration", &b.Orchestration, given.Orchestration)
		override(a, "version", &b.Version, given.Version)
		override(a, "max-running", &b.MaxRunning, given.MaxRunning)
		override(a, "id-prefix", &b.IDPrefix, given.IDPrefix)
		override(a, "contract-versions", &b.ContractVersions, given.ContractVersions)
		if b, err = call[wire.TaskBinding](a, http.MethodPut, "/taskhub/binding", params("taskhub", a.taskHub, "binding", args[0]), b.TaskBindingSettings); err != nil {
			return err
		}
		a.remarkOnRivals(b)
		return a.say(b, "%s the binding %s: each message of %s starts %s.", createdOrUpdated(creating), b.Name, b.Source, b.Orchestration)
	})
	flags := cmd.Flags()
	flags.StringVar(&given.Source, "source", "", "take the messages of the queue or subscription `NAME`")
	flags.StringVar(&given.Orchestration, "orchestration", "", "start the orchestration `NAME` for each")
	flags.StringVar(&given.Version, "version", "", "the orchestration's `VERSION`; '' for none")
	flags.IntVar(&given.MaxRunning, "max-running", 0, "leave messages in the queue while `N` runs are unfinished (at first: 100)")
	flags.StringVar(&given.IDPrefix, "id-prefix", "", "an instance's id is this `TEXT` and the message's id; '' for none")
	flags.StringSliceVar(&given.ContractVersions, "contract-versions", nil, "dead-letter messages without an envelope of one of these `VERSIONS`, with commas; '' for any message")
	return cmd
}

// remarkOnRivals warns of the belief that two bindings of one source each get every message.
func (a *app) remarkOnRivals(b wire.TaskBinding) {
	list, _ := get[wire.TaskBindingList](a, "/taskhubs/bindings", nil) // the binding is stored, so this must not fail the command
	for _, other := range list.Bindings {
		if strings.EqualFold(other.Source, b.Source) && (other.Hub != b.Hub || other.Name != b.Name) {
			a.remark("The binding %s of the task hub %s takes from %s too, and a message goes to only one. To start both, bind each to its own subscription of a topic.", other.Name, other.Hub, b.Source)
		}
	}
}

func (a *app) showBinding(name string) error {
	b, err := a.findBinding(name)
	if err != nil {
		return err
	}
	source, err := get[wire.Entity](a, "/entity", params("path", b.Source))
	if client.Status(err) == http.StatusNotFound { // a binding at its cap does not receive, and so has yet to notice
		b.Problem = cmp.Or(b.Problem, fmt.Sprintf("the source %q does not exist: create it, or name another queue or subscription", b.Source))
	} else if err != nil {
		return err
	}
	return a.show(b, func(s *sheet) {
		s.field("binding", b.Name)
		s.field("task hub", b.Hub)
		s.field("problem", b.Problem)
		s.field("runs", taskSummary(b.Runs))
		s.field("backlog", backlog(b, source))
		if dead := source.Counts.Dead; dead > 0 {
			s.field("dead letters", fmt.Sprintf("%d: see peeklock dlq list %s", dead, b.Source))
		}
		s.field("duplicates", b.Duplicates)
		s.field("enqueue to finish", mean(b.Seconds, b.Finished))
		s.row("")
		s.field("source", b.Source)
		s.field("orchestration", b.Orchestration)
		s.field("version", b.Version)
		s.field("max-running", b.MaxRunning)
		s.field("id-prefix", b.IDPrefix)
		s.field("contract-versions", strings.Join(b.ContractVersions, ","))
	})
}

// backlog describes the messages that have yet to start a run.
func backlog(b wire.TaskBinding, source wire.Entity) string {
	if source.Counts.Active == 0 {
		return ""
	}
	text := Quantity(source.Counts.Active, "message")
	if !source.Oldest.IsZero() {
		text += ", the oldest for " + age(source.Now, source.Oldest)
	}
	if unfinishedOf(b.Runs) >= b.MaxRunning {
		text += ", since max-running is reached"
	}
	return text
}

func mean(seconds float64, count int64) string {
	if count == 0 {
		return ""
	}
	return time.Duration(seconds/float64(count)*float64(time.Second)).Round(time.Millisecond).String() + " on average"
}
