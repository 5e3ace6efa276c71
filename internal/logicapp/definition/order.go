package definition

import (
	"slices"
	"strings"
)

// order reads the runAfter of siblings, and sorts them by it. They otherwise keep their order in the file.
func (c *compiler) order(block Block) (sorted Block) {
	for _, a := range block {
		c.runAfter(a, block)
	}
	var path Block
	var visit func(a *Action)
	visit = func(a *Action) {
		if i := slices.Index(path, a); i >= 0 {
			c.failCycle(append(slices.Clone(path[i:]), a))
			return
		} else if slices.Contains(sorted, a) {
			return
		}
		path = append(path, a)
		for _, d := range a.RunAfter {
			visit(d.Action)
		}
		path, sorted = path[:len(path)-1], append(sorted, a)
	}
	for _, a := range block {
		visit(a)
	}
	return sorted
}

func (c *compiler) failCycle(cycle Block) {
	c.once(orderUnknown)
	c.fail(c.places[cycle[0]].peek("runAfter"), "runAfter makes a cycle, %.400s: remove one of these entries, and repeat with Until", strings.Join(cycle.names(), " after "))
}

// orderUnknown is noted after a fault in runAfter, from which faults in references would follow.
const orderUnknown = "order unknown"

func (b Block) names() (names []string) {
	for _, a := range b {
		names = append(names, a.Name)
	}
	return names
}

func (c *compiler) runAfter(a *Action, siblings Block) {
	for _, v := range c.named(c.places[a].peek("runAfter")) {
		var statuses []Status
		for _, status := range v.list() {
			statuses = append(statuses, choose(c.reader, status, "a status in runAfter", Succeeded, Failed, Skipped, TimedOut))
		}
		if len(statuses) == 0 {
			c.fail(v, `runAfter gives %.90q no status: write at least one, such as ["Succeeded"]`, v.Key)
		}
		if i := slices.IndexFunc(siblings, func(s *Action) bool { return strings.EqualFold(s.Name, v.Key) }); i >= 0 {
			a.RunAfter = append(a.RunAfter, Dependency{siblings[i], statuses})
		} else if !c.said["too many actions"] {
			c.once(orderUnknown)
			c.fail(v, "runAfter names %.90q, which is no action beside this one: %sname an action of the same scope and branch", v.Key, c.perhaps(v.Key, siblings.names()))
		}
	}
}

// history answers which actions have ended when another starts.
type history map[*Action]map[*Action]bool

// ended reports whether b, or an action around it, is on the runAfter path of a or of an action around that.
func (h history) ended(b, a *Action) bool {
	for ; a != nil; a = a.Parent {
		for outer := b; outer != nil; outer = outer.Parent {
			if outer.Parent == a.Parent && h.before(a)[outer] {
				return true
			}
		}
	}
	return false
}

func (h history) before(a *Action) map[*Action]bool {
	if h[a] == nil {
		h[a] = map[*Action]bool{}
		for pending := (Block{a}); len(pending) > 0; pending = pending[1:] {
			for _, d := range pending[0].RunAfter {
				if !h[a][d.Action] {
					h[a][d.Action], pending = true, append(pending, d.Action)
				}
			}
		}
	}
	return h[a]
}

// within reports whether a is outer, or lies in it.
func (a *Action) within(outer *Action) bool {
	return a == outer || a.Parent != nil && a.Parent.within(outer)
}
