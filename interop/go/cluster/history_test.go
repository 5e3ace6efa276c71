package cluster

import (
	"strings"
	"testing"
)

// A story is a sound history for a test to spoil. The messages a, b and c of one session are
// sent at 10, 20 and 30. The first holder completes a, and fails at b. The second completes b and c.
type story struct {
	history
	first, second      *holder
	a, b, bAgain, last *delivery
}

func newStory() *story {
	s, previous := &story{}, ""
	for i, id := range []string{"a", "b", "c"} {
		at := moment(10 + 10*i)
		s.sends = append(s.sends, &send{span: span{at, at + 1, true}, message: message{"q", id}, session: "s", previous: previous})
		previous = id
	}
	s.first, s.second = s.accept(100), s.accept(200)
	s.a = s.deliver(s.first, "a", 1, 110, &span{130, 131, true})
	s.b = s.deliver(s.first, "b", 2, 120, &span{140, 141, false})
	s.bAgain = s.deliver(s.second, "b", 2, 210, &span{220, 221, true})
	s.last = s.deliver(s.second, "c", 3, 230, &span{240, 241, true})
	return s
}

func (s *story) accept(at moment) *holder {
	h := &holder{span{at, at + 1, true}, "q", "s"}
	s.holders = append(s.holders, h)
	return h
}

func (s *story) deliver(to *holder, id string, sequence int64, at moment, completion *span) *delivery {
	d := &delivery{message{"q", id}, to, sequence, true, at, completion}
	s.deliveries = append(s.deliveries, d)
	return d
}

func (s *story) sendD(confirmed bool) {
	s.sends = append(s.sends, &send{span: span{40, 41, confirmed}, message: message{"q", "d"}, session: "s"})
}

func TestCheckerFindsEachBrokenPromise(t *testing.T) {
	for name, c := range map[string]struct {
		spoil func(*story)
		want  string
	}{
		"nothing wrong":                     {func(*story) {}, ""},
		"a send in doubt that never came":   {func(s *story) { s.sendD(false) }, ""},
		"a completion in doubt":             {func(s *story) { s.last.completion.confirmed = false }, ""},
		"a delivery that was long underway": {func(s *story) { s.deliver(s.first, "b", 2, 300, &span{301, 302, false}) }, ""},
		"an accept that may have come late": {func(s *story) { s.accept(115).end = 135 }, ""},
		"an accept that failed":             {func(s *story) { s.accept(115).confirmed = false }, ""},

		"a confirmed send that never came":   {func(s *story) { s.sendD(true) }, "q: d was lost"},
		"a confirmed try between two others": {func(s *story) { s.sendD(false); s.sendD(true); s.sendD(false) }, "q: d was lost"},
		"a delivery that nobody completed":   {func(s *story) { s.sendD(false); s.deliver(s.second, "d", 4, 250, nil) }, "q: d was lost"},
		"a message that nobody sent":         {func(s *story) { s.deliver(s.second, "d", 4, 250, &span{}) }, "q: d was invented or altered"},
		"another body":                       {func(s *story) { s.a.intact = false }, "q: a was invented or altered"},
		"another session":                    {func(s *story) { s.sends[0].session = "t" }, "q: a was invented or altered"},
		"two copies":                         {func(s *story) { s.deliver(s.second, "c", 4, 235, nil) }, "q: c was stored twice"},
		"one number for two":                 {func(s *story) { s.sendD(true); s.deliver(s.second, "d", 3, 250, &span{}) }, "q: d has the sequence number of c"},
		"two completions":                    {func(s *story) { s.b.completion.confirmed = true }, "q: b was completed twice"},
		"a completion undone":                {func(s *story) { s.deliver(s.second, "a", 1, 205, nil) }, "q: a was completed and came back"},

		"an accept while another can settle": {func(s *story) { s.accept(115) }, "q: session s had two holders"},
		"two that can settle": {func(s *story) {
			s.second.begin = 50 // so that only its completion shows when it had the session
			s.b.completion, s.bAgain.completion.confirmed = &span{235, 236, true}, false
		}, "q: session s had two holders"},

		"a message passed over": {func(s *story) {
			s.b.completion, s.last.at, s.last.completion = nil, 205, &span{225, 226, true}
		}, "q: c came before b"},
		"completions out of turn": {func(s *story) { s.bAgain.completion = &span{250, 251, true} }, "q: c came before b"},
		"numbers out of turn":     {func(s *story) { s.a.sequence = 9 }, "q: b came before a"},

		"too few confirmations": {func(s *story) { s.sends[0].confirmed, s.last.completion.confirmed = false, false }, "q: too little was done: 1 of 2 messages"},
		"an empty history":      {func(s *story) { s.history = history{} }, "q: too little was done: 0 of 2 messages"},
	} {
		s := newStory()
		c.spoil(s)
		if got := strings.Join(s.check([]string{"q"}, 2), "; "); got != c.want {
			t.Errorf("%s: the checker says %q, want %q", name, got, c.want)
		}
	}
}

func TestLongestWait(t *testing.T) {
	calls := []span{{0, 70, true}, {0, 5, true}, {0, 20, true}, {0, 40, false}, {0, 500, true}}
	for _, c := range [][3]moment{{10, 80, 50}, {10, 200, 130}, {30, 75, 40}, {80, 90, 10}} {
		if got := longestWait(calls, c[0], c[1]); got != c[2] {
			t.Errorf("from %d to %d it is %d, want %d", c[0], c[1], got, c[2])
		}
	}
}
