package cluster

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
)

// A moment is a time since the start of a run, by the one clock of all its clients.
type moment = time.Duration

// A span is a call. Whatever it did, it did between its begin and its end. A call
// that is not confirmed may have done it, even after its end.
type span struct {
	begin, end moment
	confirmed  bool
}

// A message is one copy: a send to a topic makes one for each subscription.
type message struct {
	place string // where it is to be received
	id    string
}

// A send is one try. It is repeated under the same id, which the broker must recognise.
type send struct {
	span
	message
	node int

	// A session has one sender, who goes on only after a confirmation.
	session  string
	previous string // the id of the one before, if there is one
}

// A delivery is a message in a receiver's hands.
type delivery struct {
	message
	holder     *holder
	sequence   int64
	intact     bool
	at         moment
	completion *span // nil if none was tried
}

func (d *delivery) completed() bool { return d.completion != nil && d.completion.confirmed }

// A holder is a receiver. All that it gets was handed out after its span began, but
// may have been on its way for any time. One of a session got the lock within its span.
type holder struct {
	span
	place, session string
}

// A history is all that the clients of a run were told. The run ends with every place empty.
type history struct {
	sends      []*send
	deliveries []*delivery
	holders    []*holder
}

// check returns every broken promise. It fails a run in which fewer than least
// messages of some place were both confirmed as sent and as completed.
func (h *history) check(places []string, least int) []string {
	c := checker{history: h, sent: map[message]*send{}, delivered: map[message][]*delivery{}, faults: map[string]bool{}}
	for _, s := range h.sends {
		if c.sent[s.message] == nil || s.confirmed {
			c.sent[s.message] = s
		}
	}
	for _, d := range h.deliveries {
		c.delivered[d.message] = append(c.delivered[d.message], d)
	}
	c.nothingIsLost()
	c.nothingIsMadeUp()
	c.completionsLast()
	c.sessionsHaveOneHolder()
	c.sessionsKeepOrder()
	c.enoughWasDone(places, least)
	return slices.Sorted(maps.Keys(c.faults))
}

type checker struct {
	*history
	sent      map[message]*send // the confirmed try, if there is one
	delivered map[message][]*delivery
	faults    map[string]bool
}

func (c *checker) fault(m message, format string, args ...any) {
	c.faults[fmt.Sprintf("%s: %s %s", m.place, m.id, fmt.Sprintf(format, args...))] = true
}

// A delivery confirms its send too: nothing is handed out before it is stored.
func (c *checker) nothingIsLost() {
	for m, s := range c.sent {
		if (s.confirmed || c.delivered[m] != nil) && !slices.ContainsFunc(c.delivered[m], func(d *delivery) bool { return d.completion != nil }) {
			c.fault(m, "was lost")
		}
	}
}

func (c *checker) nothingIsMadeUp() {
	type number struct {
		place    string
		sequence int64
	}
	numbered := map[number]string{}
	for _, d := range c.deliveries {
		if s := c.sent[d.message]; s == nil || !d.intact || s.session != d.holder.session {
			c.fault(d.message, "was invented or altered")
		}
		if d.sequence != c.delivered[d.message][0].sequence {
			c.fault(d.message, "was stored twice")
		}
		n := number{d.place, d.sequence}
		if numbered[n] = cmp.Or(numbered[n], d.id); numbered[n] != d.id {
			c.fault(d.message, "has the sequence number of %s", numbered[n])
		}
	}
}

func (c *checker) completionsLast() {
	for m, all := range c.delivered {
		for _, done := range all {
			for _, other := range all {
				switch {
				case other == done || !done.completed():
				case other.completed():
					c.fault(m, "was completed twice")
				case other.holder.begin > done.completion.end:
					c.fault(m, "was completed and came back")
				}
			}
		}
	}
}

// A confirmed completion shows that its receiver had the session from the delivery
// until it asked. Less than the holder's whole life counts, since the SDK may take
// the session anew without a word.
func (c *checker) sessionsHaveOneHolder() {
	type tenure struct {
		holder   *holder
		from, to moment // it had the session throughout, or if to is the earlier, at some time between
	}
	type session struct{ place, id string }
	tenures := map[session][]tenure{}
	for _, h := range c.holders {
		if h.session != "" && h.confirmed {
			tenures[session{h.place, h.session}] = append(tenures[session{h.place, h.session}], tenure{h, h.end, h.begin})
		}
	}
	for _, d := range c.deliveries {
		if h := d.holder; h.session != "" && d.completed() {
			tenures[session{h.place, h.session}] = append(tenures[session{h.place, h.session}], tenure{h, d.at, d.completion.begin})
		}
	}
	for s, all := range tenures {
		for i, a := range all {
			if slices.ContainsFunc(all[:i], func(b tenure) bool { return a.holder != b.holder && a.from < b.to && b.from < a.to }) {
				c.fault(message{s.place, "session " + s.id}, "had two holders")
			}
		}
	}
}

func (c *checker) sessionsKeepOrder() {
	for _, d := range c.deliveries {
		s := c.sent[d.message]
		if s == nil || s.previous == "" {
			continue
		}
		earlier := c.delivered[message{d.place, s.previous}]
		inTurn := slices.ContainsFunc(earlier, func(e *delivery) bool {
			return e.holder == d.holder && e.at < d.at || e.completion != nil && e.completion.begin < d.at
		})
		// Receivers complete in the order of delivery, and stop at the first failure.
		overtaken := d.completed() && slices.ContainsFunc(earlier, func(e *delivery) bool { return e.completed() && e.completion.begin > d.completion.end })
		if !inTurn || overtaken || earlier[0].sequence >= d.sequence {
			c.fault(d.message, "came before %s", s.previous)
		}
	}
}

func (c *checker) enoughWasDone(places []string, least int) {
	done := map[string]int{}
	for m, s := range c.sent {
		if s.confirmed && slices.ContainsFunc(c.delivered[m], (*delivery).completed) {
			done[m.place]++
		}
	}
	for _, place := range places {
		if done[place] < least {
			c.fault(message{place, "too little"}, "was done: %d of %d messages", done[place], least)
		}
	}
}

// longestWait is the longest part of from..to in which none of the calls was confirmed.
func longestWait(calls []span, from, to moment) (longest time.Duration) {
	ends := []moment{to}
	for _, c := range calls {
		if c.confirmed && from < c.end && c.end < to {
			ends = append(ends, c.end)
		}
	}
	slices.Sort(ends)
	for _, end := range ends {
		longest, from = max(longest, end-from), end
	}
	return longest
}

func (h *history) String() string {
	sends, completions, holders := map[bool]int{}, map[bool]int{}, 0
	for _, s := range h.sends {
		sends[s.confirmed]++
	}
	for _, d := range h.deliveries {
		if d.completion != nil {
			completions[d.completed()]++
		}
	}
	for _, r := range h.holders {
		if r.session != "" && r.confirmed {
			holders++
		}
	}
	return fmt.Sprintf("%d sends confirmed and %d not; %d deliveries; %d completions confirmed and %d not; %d session locks",
		sends[true], sends[false], len(h.deliveries), completions[true], completions[false], holders)
}
