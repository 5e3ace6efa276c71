package taskhub

import (
	"maps"

	"github.com/peeklock/peeklock/internal/depot"
	"github.com/peeklock/peeklock/internal/wire"
)

const tallyShares = 256

func (c *change) tally(binding string) *tally {
	if c.tallies[binding] == nil {
		c.tallies[binding] = &tally{States: map[State]int{}}
	}
	return c.tallies[binding]
}

func (c *change) count(in *instance, n int) {
	switch {
	case in == nil:
	case in.Trigger == nil:
		c.tally("").States[in.state()] += n
	default:
		c.tally(in.Trigger.Binding).States[in.state()] += n
	}
}

// flushTallies takes the shares in turn, so that updates under way have different ones.
func (c *change) flushTallies() {
	for binding, t := range c.tallies {
		maps.DeleteFunc(t.States, func(_ State, n int) bool { return n == 0 })
		if len(t.States) == 0 && t.Taken == 0 && t.Finished == 0 {
			continue
		}
		if binding != "" && (t.Taken > 0 || t.unfinished() < 0) {
			c.Put(pulseKey+binding, nil)
		}
		key, share := numbered(tallyKey, binding, int(c.hub.changes.Add(1)%tallyShares)), tally{}
		c.Load(key, &share)
		t.add(share)
		c.Save(key, t)
	}
}

func (t *tally) add(other tally) {
	for state, n := range other.States {
		t.States[state] += n
	}
	t.Taken += other.Taken
	t.Duplicates += other.Duplicates
	t.Finished += other.Finished
	t.Seconds += other.Seconds
}

// total adds up the shares under a prefix.
func (h *Hub) total(prefix string) (*tally, error) {
	sum := &tally{States: map[State]int{}}
	return sum, h.depot.View(func(r *depot.Records) error {
		for key, value := range r.Scan(prefix, "") {
			if share := (tally{}); r.Decode(key, value, &share) {
				sum.add(share)
			}
		}
		return nil
	})
}

func (t *tally) unfinished() int {
	return t.States[Pending] + t.States[Running] + t.States[Waiting] + t.States[Suspended]
}

func (t *tally) counts() wire.TaskCounts {
	n := t.States
	return wire.TaskCounts{
		Pending: n[Pending], Running: n[Running], Waiting: n[Waiting], Suspended: n[Suspended],
		Completed: n[Completed], Failed: n[Failed], Terminated: n[Terminated],
	}
}
