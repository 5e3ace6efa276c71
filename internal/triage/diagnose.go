package triage

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/insight"
	"github.com/peeklock/peeklock/internal/manage"
	"github.com/peeklock/peeklock/internal/payload"
	"github.com/peeklock/peeklock/internal/wire"
)

// Report returns the figures of the entity that q belongs to.
func (q Queue) Report(ctx context.Context) (command.Report, error) {
	reports, err := q.plumbing.Examine(ctx, q.Queue)
	for _, r := range reports {
		if r.Subscription == "" && q.Entity.Kind != manage.Subscription || r.Subscription == q.Entity.Name && q.Entity.Kind == manage.Subscription {
			return r, nil
		}
	}
	return command.Report{}, cmp.Or(err, fmt.Errorf("%w: %q has just been deleted", broker.ErrEntityNotFound, q.Entity.Path()))
}

// Inspect shows one message whole, with its timeline and why it is where it is.
func (q Queue) Inspect(ctx context.Context, number int64) (wire.Stored, error) {
	found, err := q.get(ctx, []int64{number})
	if err != nil {
		return wire.Stored{}, err
	}
	m := found[0]
	s := q.show(m, wholeBody)
	for _, e := range m.Timeline {
		s.Timeline = append(s.Timeline, wire.Event{At: shown(e.At), Kind: string(e.Kind), Who: e.Who, Detail: e.Why})
	}
	sections, _ := broker.ContentOf(m.Delivery).Sections() // a damaged message has none
	if origin := payload.OriginOf(sections); origin.Hops > 0 {
		event := wire.Event{At: s.EnqueuedAt, Kind: "forwarded"}
		if origin.From != "" {
			event.Detail = "from " + origin.From
		}
		s.Timeline = slices.Insert(s.Timeline, 0, event)
	}
	if q.HoldsDeadLetters() {
		s.Diagnosis = q.diagnoseDead(&s)
	} else if s.Diagnosis = q.diagnoseState(&s); s.Diagnosis == "" {
		s.Diagnosis, err = q.diagnoseWaiting(ctx, &s)
	}
	return s, err
}

func (q Queue) diagnoseDead(s *wire.Stored) string {
	what := "It was dead-lettered without a reason."
	if s.DeadLetterReason != "" {
		what = fmt.Sprintf("It was dead-lettered as %.100q after %s.", s.DeadLetterReason, count(s.DeliveryCount, "delivery", "deliveries"))
	}
	switch {
	case s.State == "locked":
		return fmt.Sprintf("%s It is locked by %s until %s, and cannot be replayed or discarded until that lock ends.", what, holder(s.LockedBy), moment(s.LockedUntil))
	case s.Undecodable != "":
		return what + " It cannot be decoded, so it can only be discarded."
	case q.isTransfer():
		return what + " It was on its way to another entity: send it there, and discard it here."
	case q.Entity.RequiresSession && s.DeadLetterReason == broker.ReasonNoSession:
		return what + " This subscription requires sessions: replay it with a session id, or discard it."
	}
	return what + " It stays here until it is replayed, discarded or received from the dead-letter queue."
}

// diagnoseState returns nothing for a message that only waits for a receiver.
func (q Queue) diagnoseState(s *wire.Stored) string {
	switch spec := q.Entity.Spec; {
	case s.Undecodable != "":
		return "It cannot be decoded, so no receiver can read it. Once its deliveries are used up it is dead-lettered, and can be discarded."
	case s.State == "locked":
		then := "it is delivered again"
		if s.DeliveryCount >= spec.MaxDeliveryCount {
			then = "it is dead-lettered"
		}
		return fmt.Sprintf("It is locked by %s until %s, on delivery %d of %d. If that receiver abandons it or lets the lock expire, %s.",
			holder(s.LockedBy), moment(s.LockedUntil), s.DeliveryCount, spec.MaxDeliveryCount, then)
	case s.State == "scheduled":
		return fmt.Sprintf("It is scheduled for %s, and no receiver sees it before then.", moment(s.EnqueuedAt))
	case s.State == "delayed":
		return fmt.Sprintf("A receiver abandoned it with a delay, which ends at %s.", moment(s.DelayedUntil))
	case s.State == "deferred":
		return fmt.Sprintf("A receiver deferred it. Only a receive by its sequence number, %d, brings it back.", s.SequenceNumber)
	case spec.ReceiveDisabled:
		return fmt.Sprintf("Receiving is switched off on this %s. Set its status to Active.", q.Entity.Kind)
	case spec.ForwardTo != "":
		return fmt.Sprintf("It waits to be forwarded to %q. If it stays, that entity is not taking messages: look there.", spec.ForwardTo)
	case q.Entity.Kind == manage.Topic:
		return "It is about to be copied to the subscriptions whose rules match."
	}
	return ""
}

func (q Queue) diagnoseWaiting(ctx context.Context, s *wire.Stored) (string, error) {
	report, err := q.Report(ctx)
	if err != nil {
		return "", err
	}
	if q.Entity.RequiresSession {
		return q.diagnoseSession(ctx, s, report)
	}
	reply, err := q.browse(ctx, insight.Query{States: insight.Active, NoBodies: true, Limit: math.MaxInt})
	if err != nil {
		return "", err
	}
	ahead, found := slices.BinarySearchFunc(reply.Deliveries, s.SequenceNumber, func(d broker.Delivery, n int64) int { return cmp.Compare(int64(d.SequenceNumber), n) })
	place := "It is behind " + count(ahead, "message", "messages")
	if !found && ahead == len(reply.Deliveries) && reply.Findings.Next != 0 {
		place = "It is behind at least " + count(ahead, "message", "messages")
	} else if ahead == 0 {
		place = "It is first in line"
	}
	if s.DeliveryCount > 0 {
		place += ", after " + count(s.DeliveryCount, "failed delivery", "failed deliveries")
	}
	if report.Receivers == 0 {
		return fmt.Sprintf("%s. No receiver is attached: start one on %q.", place, q.Name()), nil
	}
	return fmt.Sprintf("%s. %s attached with %s locked, and none is asking for more.",
		place, count(report.Receivers, "receiver is", "receivers are"), count(report.Stats.Locked, "message", "messages")), nil
}

func (q Queue) diagnoseSession(ctx context.Context, s *wire.Stored, report command.Report) (string, error) {
	reply, err := q.plumbing.Ask(ctx, q.Queue, "browse", &command.BrowseSessions{ID: new(broker.SessionID(s.SessionID)), Limit: 1})
	if err != nil {
		return "", err
	}
	var session insight.Session
	if found := reply.Findings.Sessions; len(found) > 0 {
		session = found[0]
	}
	if !session.Until.IsZero() {
		return fmt.Sprintf("Its session %q is held by %s until %s. Nobody else can have it until that receiver takes it or lets the session go.",
			s.SessionID, holder(session.Holder), moment(session.Until)), nil
	}
	if why, err := q.blocker(ctx, s); why != "" || err != nil {
		return why, err
	}
	what := fmt.Sprintf("Nobody holds its session %q, which has %s.", s.SessionID, count(session.Messages, "message", "messages"))
	if report.SessionsHeld > 0 {
		return fmt.Sprintf("%s Receivers are busy with %s, and none is asking for this one.", what, count(report.SessionsHeld, "other session", "other sessions")), nil
	}
	return fmt.Sprintf("%s Start a session receiver on %q.", what, q.Name()), nil
}

// blocker looks among the first locked and delayed messages for one that holds up the session.
func (q Queue) blocker(ctx context.Context, s *wire.Stored) (string, error) {
	page, err := q.Browse(ctx, Search{States: insight.Locked | insight.Delayed, Limit: 250}, 0)
	for _, m := range page.Messages {
		if m.SessionID != s.SessionID {
			continue
		} else if m.State == "locked" {
			return fmt.Sprintf("Its session %q waits for message %d, which is locked by %s until %s.", s.SessionID, m.SequenceNumber, holder(m.LockedBy), moment(m.LockedUntil)), nil
		}
		return fmt.Sprintf("Its session %q waits for message %d, which was abandoned with a delay that ends at %s.", s.SessionID, m.SequenceNumber, moment(m.DelayedUntil)), nil
	}
	return "", err
}

func holder(who string) string { return cmp.Or(who, "a receiver in the server's own process") }

func moment(t time.Time) string { return t.UTC().Format(time.DateTime) + " UTC" }

func count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}
