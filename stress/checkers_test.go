package stress

import (
	"fmt"
	"slices"
	"strings"

	"github.com/peeklock/peeklock/stress/internal/model"
)

// A promise is something that must hold of every history, whatever order its
// overlapping calls really had.
type promise string

const (
	oneHolder     promise = "a session never has two holders"
	oneLock       promise = "a message never has two live locks"
	freshTokens   promise = "no token is issued twice"
	completesOnce promise = "nothing completes twice"
	nothingLost   promise = "nothing is lost"
	nothingAdded  promise = "nothing is invented"
	sessionOrder  promise = "session order holds"
	honestCounts  promise = "only deliveries that reached a receiver are counted"
	knownErrors   promise = "every error is a documented one"
)

var checkers = map[promise]func(*evidence) error{
	oneHolder:     func(e *evidence) error { return findOverlap(e.bySession) },
	oneLock:       func(e *evidence) error { return findOverlap(e.byMessage) },
	freshTokens:   (*evidence).findReusedToken,
	completesOnce: (*evidence).findSecondEnding,
	nothingLost:   (*evidence).findLost,
	nothingAdded:  (*evidence).findInvented,
	sessionOrder:  (*evidence).findOvertaking,
	honestCounts:  (*evidence).findUnseenDelivery,
	knownErrors:   (*evidence).findUnexpectedError,
}

// evidence is a history that ends with a drain, sorted for the checkers. Every
// message has a body of its own, which serves as its name.
type evidence struct {
	history []*event
	leases
	sends   map[string]*event   // those that may have added the message
	endings map[string][]*event // completes, deletes and cancels that may have removed it
}

func gather(history []*event, config model.Config) *evidence {
	ev := &evidence{history, leasesOf(history, config), map[string]*event{}, map[string][]*event{}}
	byNumber := map[int64]string{}
	for _, e := range history {
		for i, m := range e.op.Messages {
			if e.succeeded() && !e.result.Receipts[i].Duplicate {
				ev.sends[m.Body.Text], byNumber[e.result.Receipts[i].Number] = e, m.Body.Text
			} else if e.result.Err == outcomeUnknown {
				ev.sends[m.Body.Text] = e
			}
		}
	}
	end := func(name string, e *event) {
		if !slices.Contains(ev.endings[name], e) {
			ev.endings[name] = append(ev.endings[name], e)
		}
	}
	byToken := map[model.Token]string{}
	for _, e := range history {
		for _, d := range e.delivered() {
			if e.op.Delete {
				end(d.Body.Text, e)
			} else {
				byToken[d.Lock] = d.Body.Text
			}
		}
		if e.op.Kind == model.Complete && e.mayHaveActed() {
			end(byToken[e.op.Lock], e)
		}
		if e.op.Kind == model.Cancel && e.mayHaveActed() {
			for _, number := range e.op.Numbers {
				end(byNumber[number], e)
			}
		}
	}
	return ev
}

func (ev *evidence) findReusedToken() error {
	issued := map[model.Token]bool{}
	for _, e := range ev.history {
		for _, token := range e.result.Tokens() {
			if issued[token] {
				return fmt.Errorf("%s came again from %s", token, show(e.op))
			}
			issued[token] = true
		}
	}
	return nil
}

func (ev *evidence) findSecondEnding() error {
	for name, endings := range ev.endings {
		certain := slices.DeleteFunc(slices.Clone(endings), func(e *event) bool { return !e.succeeded() })
		if len(certain) > 1 {
			return fmt.Errorf("%s was removed by %s and by %s", name, show(certain[0].op), show(certain[1].op))
		}
		for _, l := range ev.byMessage[name] {
			if len(certain) == 1 && certain[0].before(l.grant) {
				return fmt.Errorf("%s was removed by %s, and came back as %v", name, show(certain[0].op), l)
			}
		}
	}
	return nil
}

// findLost relies on a queue that dead-letters what expires.
func (ev *evidence) findLost() error {
	for name, send := range ev.sends {
		if send.succeeded() && ev.endings[name] == nil {
			return fmt.Errorf("%s was confirmed and delivered %d times, and is gone though nobody removed it", name, len(ev.byMessage[name]))
		}
	}
	return nil
}

func (ev *evidence) findInvented() error {
	for name, all := range ev.byMessage {
		for _, l := range all {
			if send := ev.sends[name]; send == nil || l.grant.before(send) {
				return fmt.Errorf("no send accounts for %v", l)
			}
		}
	}
	return nil
}

// findOvertaking looks for a message that was delivered ahead of an earlier one
// of its session. That is right only if its receiver had the earlier one in hand.
func (ev *evidence) findOvertaking() error {
	for _, line := range ev.inLine {
		for i, ahead := range line {
			for j, behind := range line {
				if behind.Number >= ahead.Number {
					continue
				}
				overtaken := ahead.grant.before(behind.grant) || ahead.grant == behind.grant && i < j
				if overtaken && !ev.inHand(behind.Body.Text, ahead) {
					return fmt.Errorf("%v\novertook\n%v", ahead, behind)
				}
			}
		}
	}
	return nil
}

// inHand reports whether the message was unsettled under the same session lock when next was granted.
func (ev *evidence) inHand(name string, next *lease) bool {
	return next.session != nil && slices.ContainsFunc(ev.byMessage[name], func(l *lease) bool {
		settled := l.end != nil && l.end.succeeded() && l.end.before(next.grant)
		return l.session == next.session && !next.grant.before(l.grant) && !settled
	})
}

// findUnseenDelivery shows that a canceled receive neither keeps a message nor costs it a delivery.
func (ev *evidence) findUnseenDelivery() error {
	for _, all := range ev.byMessage {
		for _, l := range all {
			seen := 0
			for _, o := range all {
				if !o.grant.op.DeadLetters && !l.grant.before(o.grant) {
					seen++
				}
			}
			if l.Deliveries > seen {
				return fmt.Errorf("receivers had it %d times up to %v", seen, l)
			}
		}
	}
	return nil
}

func (ev *evidence) findUnexpectedError() error {
	for _, e := range ev.history {
		if strings.HasPrefix(string(e.result.Err), unexpected) {
			return fmt.Errorf("%s gave an %s", show(e.op), e.result.Err)
		}
	}
	return nil
}
