package taskhub

import (
	"strings"

	"github.com/peeklock/peeklock/internal/depot"
	"github.com/peeklock/peeklock/internal/taskhub/pb"
	"github.com/peeklock/peeklock/internal/wire"
)

// What a step can be, beyond the states of an instance.
const (
	canceled = "canceled"
	retried  = "retried"
)

// Timeline returns some of the steps of an instance, with their payloads cut to bodyLimit bytes.
// A status picks the steps that have it, and "retried" those with more than one attempt.
func (h *Hub) Timeline(id, status string, skip, limit, bodyLimit int) (wire.TaskHistory, error) {
	page := wire.TaskHistory{Steps: []wire.TaskStep{}}
	n := &page.Counts
	counts := map[string]*int{
		string(Running): &n.Running, string(Waiting): &n.Waiting, string(Completed): &n.Completed, string(Failed): &n.Failed,
		canceled: &n.Canceled, retried: &n.Retried,
	}
	if status = strings.ToLower(status); status != "" && counts[status] == nil {
		return page, invalid("status: a step is never %.40q: use running, waiting, completed, failed, canceled or retried", status)
	}
	var in *instance
	var steps []*step
	if err := h.depot.View(func(r *depot.Records) (err error) {
		if in = loadInstance(r, id); in == nil {
			return notFound(id)
		}
		steps, err = stepsWithUndone(r, in)
		return err
	}); err != nil {
		return page, err
	}
	detail, err := h.detail()
	index := 0
	for _, s := range steps {
		shown := describeStart(s.attempts[0].start)
		if shown.Kind == "" {
			continue
		}
		shown.Index, shown.TaskAttempt = index, describeAttempt(s.last(), in)
		index++
		*counts[shown.Status]++
		if len(s.attempts) > 1 {
			n.Retried++
		}
		if matches := status == "" || status == shown.Status || status == retried && len(s.attempts) > 1; !matches {
			continue
		}
		if page.Total++; page.Total <= skip || len(page.Steps) == limit {
			continue
		}
		if shown.Kind == "event" && detail.reserves(shown.Name) {
			shown.Kind = "approval"
		}
		for i := range s.attempts[1:] {
			shown.Retries = append(shown.Retries, describeAttempt(&s.attempts[i], in))
		}
		for _, text := range []*string{&shown.Input, &shown.Output} {
			if len(*text) > bodyLimit {
				*text, shown.Cut = strings.ToValidUTF8((*text)[:bodyLimit], ""), true
			}
		}
		page.Steps = append(page.Steps, shown)
	}
	return page, err
}

// describeStart gives no kind to an event that a timeline leaves out.
func describeStart(e *pb.HistoryEvent) wire.TaskStep {
	switch e := e.Kind.(type) {
	case *pb.HistoryEvent_TaskScheduled:
		return wire.TaskStep{Kind: "activity", Name: e.TaskScheduled.Name, Input: e.TaskScheduled.Input.GetValue()}
	case *pb.HistoryEvent_ChildCreated:
		return wire.TaskStep{Kind: "orchestration", Name: e.ChildCreated.Name, Input: e.ChildCreated.Input.GetValue()}
	case *pb.HistoryEvent_TimerCreated:
		return wire.TaskStep{Kind: "timer", FireAt: e.TimerCreated.FireAt.AsTime()}
	case *pb.HistoryEvent_EventRaised:
		return wire.TaskStep{Kind: "event", Name: e.EventRaised.Name, Input: e.EventRaised.Input.GetValue()}
	case *pb.HistoryEvent_EventSent:
		return wire.TaskStep{Kind: "sent", Name: e.EventSent.Name, Input: e.EventSent.Input.GetValue()}
	case *pb.HistoryEvent_ExecutionSuspended:
		return wire.TaskStep{Kind: "suspended", Input: e.ExecutionSuspended.Text.GetValue()}
	case *pb.HistoryEvent_ExecutionResumed:
		return wire.TaskStep{Kind: "resumed", Input: e.ExecutionResumed.Text.GetValue()}
	case *pb.HistoryEvent_ExecutionRewound:
		return wire.TaskStep{Kind: "rewound", Input: e.ExecutionRewound.Text.GetValue()}
	case *pb.HistoryEvent_ExecutionTerminated:
		return wire.TaskStep{Kind: "terminated", Input: e.ExecutionTerminated.Text.GetValue()}
	}
	return wire.TaskStep{}
}

func describeAttempt(a *attempt, in *instance) wire.TaskAttempt {
	shown := wire.TaskAttempt{
		Status: string(Completed), Started: a.start.Timestamp.AsTime(),
		Instance: a.start.GetChildCreated().GetInstanceId() + a.start.GetEventSent().GetInstanceId(),
	}
	switch _, isCall := callOf(a.start); {
	case a.end != nil:
		shown.Ended = a.end.Timestamp.AsTime()
		shown.Output = a.end.GetTaskCompleted().GetResult().GetValue() + a.end.GetChildCompleted().GetResult().GetValue()
		if f := a.failure(); f != nil {
			shown.Status, shown.Failure = string(Failed), describeFailure(f.Failure)
		}
	case !isCall && a.start.GetTimerCreated() == nil:
		shown.Ended = shown.Started
	case in.End != "":
		shown.Status, shown.Ended = canceled, in.Finished
	case isCall:
		shown.Status = string(Running)
	default:
		shown.Status = string(Waiting)
	}
	return shown
}

func describeFailure(f *pb.Failure) *wire.TaskFailure {
	if f == nil {
		return nil
	}
	return &wire.TaskFailure{Type: f.ErrorType, Message: f.ErrorMessage, StackTrace: f.StackTrace.GetValue()}
}
