package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/peeklock/peeklock/internal/client"
	"github.com/peeklock/peeklock/internal/wire"
)

func (a *app) workflows() *cobra.Command {
	var file string
	return group("workflow", "Run, inspect and steer Logic Apps", append(deciding(a.decideRun),
		a.strict("list", "List the workflows with their runs", "", func([]string) error { return a.listWorkflows() }),
		a.strict("url WORKFLOW", "Print the callback URL of its Request trigger, with which anyone can start runs",
			`curl -d '{"id": 7}' -H 'Content-Type: application/json' "$(peeklock workflow url orders)"`, func(args []string) error { return a.callbackURL(args[0]) }),
		addFile(a.strict("trigger WORKFLOW [JSON]", "Fire its trigger with JSON as triggerBody(), before any splitOn, and print the ids of the runs", `peeklock workflow trigger orders '{"id": 7}'`, func(args []string) error {
			body, err := a.jsonContent(args[1:], file)
			if err != nil {
				return err
			}
			return a.startRuns("/workflow/trigger", params("workflow", args[0]), wire.WorkflowFiring{Body: body})
		}), &file),
		a.listRuns(), a.showWorkflowPart(), a.returned(),
		a.strict("resubmit WORKFLOW RUN", "Start a new run with the trigger's output of this one, and print its id", "", func(args []string) error {
			return a.startRuns("/workflow/run/resubmit", runOf(args), nil)
		}),
		a.destructive(a.strict("cancel WORKFLOW RUN", "End a run", "", a.cancelRun)),
	)...)
}

func (a *app) showWorkflowPart() *cobra.Command {
	var rounds []int
	cmd := a.strict("show WORKFLOW [RUN] [ACTION]", "Show a workflow, one of its runs, or one action with its inputs, outputs and retries",
		`peeklock workflow show orders "$RUN"`+"\n"+`peeklock workflow show orders "$RUN" Price_line --rounds 3`, func(args []string) error {
			switch {
			case len(args) == 3:
				return a.showAction(args, rounds)
			case len(rounds) > 0:
				return errors.New("--rounds is for one action: give the run and the action too")
			case len(args) == 2:
				return a.showRun(args)
			}
			return a.showWorkflow(args[0])
		})
	cmd.Flags().IntSliceVar(&rounds, "rounds", nil, "the action's `ROUNDS` in the loops around it, from 0, with commas, the outermost first (default: those that the run shows)")
	return cmd
}

func joinRounds(rounds []int) string { return strings.Join(namesOf(rounds, strconv.Itoa), ",") }

func runOf(args []string) url.Values { return params("workflow", args[0], "run", args[1]) }

func triggerOf(w wire.Workflow) wire.WorkflowTrigger {
	return *cmp.Or(w.Trigger, &wire.WorkflowTrigger{})
}

func runCounts(c wire.WorkflowCounts) []any {
	return []any{c.Running, c.Waiting, c.Succeeded, c.Failed, c.TimedOut, c.Cancelled}
}

func (a *app) listWorkflows() error {
	list, err := get[wire.WorkflowList](a, "/workflows", nil)
	if err != nil {
		return err
	}
	return table(a, withoutSecrets(list.Workflows...), "No workflows. Start the server with --workflows DIR.", "NAME,STATE,TRIGGER,RUNNING,WAITING,SUCCEEDED,FAILED,TIMED OUT,CANCELLED,RETURNED,PROBLEM",
		func(w wire.Workflow) []any {
			return append(append([]any{w.Name, w.State, cut(triggerOf(w).Type)}, runCounts(w.Runs)...), w.Returned, cut(triggerOf(w).Problem))
		})
}

// withoutSecrets leaves callback URLs to the one command that is asked for them.
func withoutSecrets(all ...wire.Workflow) []wire.Workflow {
	for _, w := range all {
		if w.Trigger != nil {
			w.Trigger.CallbackURL = ""
		}
	}
	return all
}

func (a *app) callbackURL(name string) error {
	w, err := get[wire.Workflow](a, "/workflow", params("workflow", name))
	switch {
	case err != nil:
		return err
	case w.State == "removed":
		return fmt.Errorf("%s has no URL, because its file is not loaded: start the server, or every node of a cluster, with the --workflows folder that has it", w.Name)
	case triggerOf(w).CallbackURL == "":
		return fmt.Errorf("%s has no Request trigger, and so no URL: start a run with peeklock workflow trigger, or with peeklock send if it takes from a queue", w.Name)
	}
	return a.say(w.Trigger, "%s", w.Trigger.CallbackURL)
}

func (a *app) startRuns(route string, query url.Values, body any) error {
	started, err := call[wire.WorkflowStarted](a, http.MethodPost, route, query, body)
	if err != nil {
		return err
	} else if len(started.Runs) == 0 {
		a.remark("No run was started: a condition of the trigger does not hold, or its splitOn found no items.")
	}
	return a.show(started, func(s *sheet) {
		for _, id := range started.Runs {
			s.row(id)
		}
	})
}

func (a *app) showWorkflow(name string) error {
	w, err := get[wire.Workflow](a, "/workflow", params("workflow", name))
	if err != nil {
		return err
	}
	return a.show(withoutSecrets(w)[0], func(s *sheet) {
		t := triggerOf(w)
		s.field("workflow", w.Name)
		s.field("state", w.State)
		s.field("version", w.Version)
		s.field("trigger", t.Name)
		s.field("trigger type", t.Type)
		s.field("problem", t.Problem)
		s.field("next", t.Next)
		s.field("runs", fmt.Sprintf("%d running, %d waiting, %d succeeded, %d failed, %d timed out, %d cancelled", runCounts(w.Runs)...))
		s.field("time to finish", mean(w.Seconds, w.Finished))
		if w.Returned > 0 {
			s.field("returned", Quantity(w.Returned, "message")+": see peeklock workflow returned list")
		}
		s.row("")
		s.heading("ACTION,TYPE,AFTER")
		for i, label := range outline(w.Actions) {
			s.row(label, cut(w.Actions[i].Type), strings.Join(namesOf(w.Actions[i].RunAfter, edgeText), ", "))
		}
	})
}

// edgeText gives the statuses unless they are the usual one, so that a handler of failures looks like one.
func edgeText(e wire.WorkflowEdge) string {
	if slices.Equal(e.Statuses, []string{"Succeeded"}) {
		return cut(e.Action)
	}
	return cut(e.Action) + " (" + strings.Join(e.Statuses, " or ") + ")"
}

// outline labels actions with their depth and branch.
func outline(actions []wire.WorkflowAction) (labels []string) {
	depths := map[string]int{}
	for _, action := range actions {
		depths[action.Name] = depths[action.Parent] + 1
		label := strings.Repeat("  ", depths[action.Name]-1) + action.Name
		if action.Branch != "" {
			label += " (" + cut(action.Branch) + ")"
		}
		labels = append(labels, label)
	}
	return labels
}

func (a *app) listRuns() *cobra.Command {
	var (
		started                       period
		status, messageID, trackingID string
		limit                         int
	)
	cmd := a.strict("runs WORKFLOW", "List its runs, the newest first", "peeklock workflow runs orders --status failed --since 1d", func(args []string) error {
		query := params("workflow", args[0], "status", status, "messageId", messageID, "trackingId", trackingID)
		if err := started.addTo(a, query); err != nil {
			return err
		}
		runs, err := paged(a, "/workflow/runs", query, limit, func(p wire.WorkflowRunList) ([]wire.WorkflowRun, string) { return p.Runs, p.Next })
		if err != nil {
			return err
		}
		return table(a, runs, "No runs.", "RUN,STATUS,STARTED,TOOK,APPROVALS,MESSAGE ID,ERROR", func(r wire.WorkflowRun) []any {
			return []any{r.ID, r.Status, r.Started, took(r.Started, r.Ended), r.Pending, cut(cmp.Or(r.Message, &wire.WorkflowMessage{}).MessageID), cut(errorText(r.Error))}
		})
	})
	flags := cmd.Flags()
	started.add(flags)
	flags.StringVar(&status, "status", "", "only those with this `STATUS`: Running, Waiting, Succeeded, Failed, TimedOut or Cancelled")
	flags.StringVar(&messageID, "message-id", "", "only those that the message with this `ID` started")
	flags.StringVar(&trackingID, "tracking-id", "", "only those with this tracking `ID`")
	flags.IntVar(&limit, "limit", shownMessages, "stop after `N` runs; 0 for all")
	return cmd
}

func (a *app) decideRun(verb, short, decision string) *cobra.Command {
	d := wire.WorkflowDecision{Decision: decision}
	cmd := a.strict(verb+" WORKFLOW RUN", short+" what a run waits for, in the name of your key", "peeklock workflow "+verb+` orders "$RUN" --comment 'checked with finance'`, func(args []string) error {
		stamped, err := call[wire.WorkflowDecided](a, http.MethodPost, "/workflow/run/decide", runOf(args), d)
		if err != nil {
			return a.whyUndecided(args, err)
		}
		return a.say(stamped, "%s has %s %s.", stamped.Approver, stamped.Decision, args[1])
	})
	cmd.Flags().StringVar(&d.Comment, "comment", "", "any `TEXT` to keep with the decision")
	cmd.Flags().StringVar(&d.Action, "action", "", "the `NAME` of the action, if several wait")
	cmd.Flags().IntSliceVar(&d.Rounds, "rounds", nil, "the action's `ROUNDS` in the loops around it, with commas, if it waits in several")
	return cmd
}

// whyUndecided adds to a refusal what the run does wait for.
func (a *app) whyUndecided(args []string, refusal error) error {
	if status := client.Status(refusal); status < http.StatusBadRequest || status >= http.StatusInternalServerError {
		return refusal // the decision may have been stored
	}
	r, err := get[wire.WorkflowRun](a, "/workflow/run", runOf(args))
	switch {
	case err != nil:
		return refusal
	case len(r.Approvals) == 0:
		return fmt.Errorf("the run %s is %s, and awaits no decision: peeklock workflow runs counts each run's approvals", r.ID, r.Status)
	}
	choices := namesOf(r.Approvals, func(w wire.WorkflowApproval) string { return "--action " + inRounds(w.Action, w.Rounds) })
	return fmt.Errorf("%w\nThe run awaits: %s", refusal, plain(excerpt(strings.Join(choices, "; "))))
}

func (a *app) cancelRun(args []string) error {
	r, err := get[wire.WorkflowRun](a, "/workflow/run", runOf(args))
	if err != nil {
		return err
	} else if !r.Ended.IsZero() {
		return fmt.Errorf("the run %s has ended as %s, so there is nothing to cancel", r.ID, r.Status)
	} else if err := a.confirm("cancel the run %s of %s, which is %s,", r.ID, r.Workflow, r.Status); err != nil {
		return err
	} else if err := a.api.Call(a.ctx, http.MethodPost, "/workflow/run/cancel", runOf(args), nil, nil); err != nil {
		return err
	}
	return a.say(wire.WorkflowStarted{Runs: []string{r.ID}}, "Cancelled %s.", r.ID)
}

// completeWorkflows offers the names of Logic Apps.
func (a *app) completeWorkflows(word string, earlier []string) []string {
	if word == "RUN" {
		list, _ := get[wire.WorkflowRunList](a, "/workflow/runs", params("workflow", earlier[0]))
		return namesOf(list.Runs, func(r wire.WorkflowRun) string { return r.ID })
	}
	list, _ := get[wire.WorkflowList](a, "/workflows", nil)
	return namesOf(list.Workflows, func(w wire.Workflow) string { return w.Name })
}
