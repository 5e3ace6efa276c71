package crash

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/peeklock/peeklock/broker"
)

// This file is the model of messages that fan out and travel, written without
// the broker's code. It is double-entry bookkeeping: each call adds copies at
// the ends of their routes and removes others, all or none. The drain removes
// whatever is left, so at the end each copy was added once and removed once.

// copyID names one copy of a message.
type copyID struct {
	stop   string // where its route ends
	id     string
	source string // what forwarded it as a dead letter
}

// deed is a call that must happen whole or not at all.
type deed struct {
	call
	what          string
	adds, removes []copyID
	route         string // copies that enter by the same one stay in order
}

func (d *deed) String() string {
	return fmt.Sprintf("\n\t%d-%d at %ds: %s, %s: adds %v, removes %v", d.began, d.ended, d.now, d.what, d.verdict, d.adds, d.removes)
}

// position is where exactly a copy was seen: its stop, or the dead letters of
// the last entity before that.
type position struct {
	queue  string
	number broker.SequenceNumber
}

// account is all that is known of one copy.
type account struct {
	position position
	lastSeen int64 // when the last call that saw it began; zero if none did
}

// books is the ledger's part for routes. The ledger's lock guards it.
type books struct {
	originals map[string]broker.Message
	deeds     []*deed
	accounts  map[copyID]account
	passing   history[subscriptionState]
}

func (l *ledger) original(m broker.Message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.originals[m.MessageID] = m
}

func (l *ledger) did(d *deed) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.deeds = append(l.deeds, d)
}

func copyOf(stop string, m *broker.ReceivedMessage) copyID {
	return copyID{stop, m.MessageID, m.DeadLetterSource}
}

func (l *ledger) sawCopies(c call, at stop, messages []*broker.ReceivedMessage) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, got := range messages {
		if got.State == broker.StateScheduled {
			continue // it gets another number when its time comes
		}
		id, here := copyOf(at.name, got), position{at.Name(), got.SequenceNumber}
		if fault := at.faultIn(got, l.originals[got.MessageID], c.now); fault != "" {
			l.complain("%v at %v: %s", id, here, fault)
		}
		a, seen := l.accounts[id]
		if seen && a.position != here {
			l.complain("%v: it arrived twice: at %v and at %v", id, a.position, here)
		}
		if !seen && at.refusals {
			l.tally["refused on the way with "+got.DeadLetterReason]++
		}
		if at.name != passing { // it comes and goes while messages do, so nobody knows which it should have
			l.accounts[id] = account{here, max(a.lastSeen, c.began)}
		}
	}
}

func (s stop) faultIn(got *broker.ReceivedMessage, sent broker.Message, now int64) string {
	large := len(sent.Body) > endLimitKB<<10
	explained := got.DeadLetterReason == broker.ReasonTargetDisabled || got.DeadLetterReason == broker.ReasonTargetRefused && large
	switch {
	case !bytes.Equal(got.Body, sent.Body) || got.Subject != sent.Subject:
		return "its content was altered"
	case (got.ApplicationProperties["mark"] == markValue) != (s.name == marked):
		return "an action's change is on the wrong copy"
	case seconds(sent.ScheduledEnqueueTime) > now && !s.refusals:
		return "it came before its time"
	case s.refusals && !explained:
		return "it was refused with " + got.DeadLetterReason
	case !s.refusals && s.name == end && large:
		return "it should have been refused"
	case !s.refusals && got.DeadLetterSource != "" && got.DeadLetterReason != "rejected by "+got.DeadLetterSource:
		return "it lost the reason for its death"
	}
	return ""
}

// happened settles an unknown outcome by one part of the deed, so that the other
// parts can be held to the same. A copy that is still there is seen again, by
// the drain at the latest, and each stop has one receiver at a time.
func (b *books) happened(d *deed) bool {
	switch {
	case d.verdict != unknown:
		return d.verdict == done
	case len(d.removes) > 0:
		return !slices.ContainsFunc(d.removes, func(id copyID) bool { return b.accounts[id].lastSeen > d.ended })
	}
	return slices.ContainsFunc(d.adds, func(id copyID) bool { return b.accounts[id].lastSeen != 0 })
}

// story returns the deeds that touch a copy.
func (b *books) story(id copyID) []*deed {
	return slices.DeleteFunc(slices.Clone(b.deeds), func(d *deed) bool { return !slices.Contains(d.adds, id) && !slices.Contains(d.removes, id) })
}

// checkBooks needs a run that has ended with a drain.
func (l *ledger) checkBooks() {
	var actual []*deed
	added, removed := map[copyID]int{}, map[copyID]int{}
	for _, d := range l.deeds {
		happened := l.happened(d)
		if d.verdict == unknown {
			l.tally[fmt.Sprint(d.what, " unknown, happened ", happened)]++
		}
		if !happened {
			continue
		}
		actual = append(actual, d)
		for _, id := range d.adds {
			added[id]++
		}
		for _, id := range d.removes {
			if removed[id]++; l.accounts[id].lastSeen > d.ended {
				l.complain("%v: it was seen after its removal%v", id, l.story(id))
			}
		}
	}
	for id := range l.accounts {
		if added[id] == 0 {
			l.complain("%v: it was seen, and no call that happened sent it%v", id, l.story(id))
		}
	}
	for id := range added {
		if l.tally["copies"]++; removed[id] == 0 {
			l.complain("%v: it was lost%v", id, l.story(id))
		}
	}
	l.checkOrder(actual)
	if !l.passing.possible(ageless) {
		l.complain("the subscription %s: %s%v", passing, unexplained, l.passing)
	}
}

// checkOrder compares the copies that took the same route to the same queue.
func (l *ledger) checkOrder(deeds []*deed) {
	type lane struct{ route, source, queue string }
	type traveller struct {
		*deed
		id     copyID
		number broker.SequenceNumber
	}
	lanes := map[lane][]traveller{}
	for _, d := range deeds { // in the order in which they ended, for any two that do not overlap
		for _, id := range d.adds {
			a, seen := l.accounts[id]
			if !seen || !l.originals[id.id].ScheduledEnqueueTime.IsZero() {
				continue
			}
			key := lane{d.route, id.source, a.position.queue}
			for _, earlier := range lanes[key] {
				if (earlier.deed == d || earlier.ended < d.began) && earlier.number > a.position.number {
					l.complain("%v overtook %v%v%v", id, earlier.id, earlier.deed, d)
				}
			}
			lanes[key] = append(lanes[key], traveller{d, id, a.position.number})
		}
	}
}

// subscriptionState is the settings and rules of a subscription. The zero value is none.
type subscriptionState struct {
	stamp int       // its MaxDeliveryCount, which each creation and update makes unique
	rules [2]string // the filters of the rules with ruleNames
}

var ruleNames = [2]string{"first", "second"}

// altered is a call that needs the subscription to exist, or else not to.
func altered(c call, what string, exists bool, change func(*subscriptionState)) event[subscriptionState] {
	var about subscriptionState
	change(&about)
	return event[subscriptionState]{c, what, about, func(s subscriptionState) (subscriptionState, bool) {
		ok := exists == (s.stamp != 0)
		change(&s)
		return s, ok
	}}
}

func (l *ledger) notePassing(e event[subscriptionState]) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.passing = append(l.passing, e)
}
