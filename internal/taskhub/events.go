package taskhub

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/cases"

	"github.com/peeklock/peeklock/internal/taskhub/pb"
	"github.com/peeklock/peeklock/internal/wire"
)

// ApprovalEvent is the event that a decision raises unless it names another. Only
// a decision can raise one whose name starts with this, or that its hub lists.
const ApprovalEvent = "peeklock.approval"

// Raise sends an instance an external event.
func (h *Hub) Raise(ctx context.Context, id, name, data string) error {
	if err := h.checkEvent(name, data); err != nil {
		return err
	}
	return h.changeInstance(ctx, id, func(c *change, in *instance) error { return c.raise(in, name, data) })
}

// Decide raises an approval event, stamped with an approver whom the caller has verified.
func (h *Hub) Decide(ctx context.Context, id, approver string, d wire.TaskDecision) (stamp wire.TaskApproval, err error) {
	name := cmp.Or(d.Event, ApprovalEvent)
	detail, err := h.detail()
	switch err = cmp.Or(err, checkName("the event's name", name)); {
	case err != nil:
		return stamp, err
	case d.Decision != "approved" && d.Decision != "rejected":
		return stamp, invalid("decision: %.40q is unknown: use approved or rejected", d.Decision)
	case !detail.reserves(name):
		return stamp, invalid("event: any client could raise %q: start its name with %s, or add it to the hub's approvalEvents", name, ApprovalEvent)
	}
	err = h.changeInstance(ctx, id, func(c *change, in *instance) error {
		operation := cmp.Or(d.Operation, cmp.Or(in.Trigger, &trigger{}).Operation, in.ID)
		stamp = wire.TaskApproval{Approver: approver, Decision: d.Decision, Timestamp: c.now, Operation: operation, Comment: d.Comment}
		data, err := json.Marshal(stamp)
		return cmp.Or(err, checkSize("the decision", len(data)), c.raise(in, name, string(data)))
	})
	if err == nil {
		h.log.Info("a decision was made", "instance", id, "event", name, "decision", d.Decision, "by", approver)
	}
	return stamp, err
}

func (c *change) raise(in *instance, name, data string) error {
	if in.End != "" {
		return wrongState(in, "only an unfinished instance takes events")
	}
	to := in.address
	to.Execution = ""
	c.post(to, c.event(&pb.HistoryEvent{Kind: &pb.HistoryEvent_EventRaised{EventRaised: &pb.EventRaised{Name: name, Input: optional(data)}}}), time.Time{})
	return nil
}

// checkEvent is for every event but a decision's.
func (h *Hub) checkEvent(name, data string) error {
	detail, err := h.detail()
	if err = cmp.Or(err, checkName("the event's name", name), checkSize("the event's data", len(data))); err == nil && detail.reserves(name) {
		return refuse(ErrReserved, "the event %q is an approval, which only the server can raise: call POST /-/api/taskhub/decide", name)
	}
	return err
}

func (d hubDetail) reserves(event string) bool {
	event = fold(event)
	return strings.HasPrefix(event, ApprovalEvent) || slices.ContainsFunc(d.ApprovalEvents, func(name string) bool { return fold(name) == event })
}

// fold makes names equal if any SDK would: Python folds them, JavaScript lowers
// them and .NET raises them. The first two turn İ into i and a combining dot.
func fold(name string) string {
	return strings.ReplaceAll(cases.Fold().String(strings.ToUpper(strings.ToLower(name))), "\u0307", "")
}
