package config

import (
	"slices"
	"strings"

	"github.com/peeklock/peeklock/internal/jsonfile"
	"github.com/peeklock/peeklock/internal/manage"
)

// checkForwarding runs once all files are read, since a target may come later.
func (r *reader) checkForwarding() {
	var names []string
	for _, e := range slices.Concat(r.Queues, r.Topics) {
		names = append(names, e.Name)
	}
	for _, d := range r.declared {
		for _, s := range []*setting{forwardTo, forwardDeadLetters} {
			name := s.show(d.Spec).(string)
			switch target := r.byPath[strings.ToLower(name)]; {
			case name == "" || target == nil && r.incomplete:
			case target == nil && r.siblings[sibling{&r.EventHubs, strings.ToLower(name)}].item != nil:
				r.fail(d.placeOf(s), "%s: an event hub cannot be a target: name a queue or a topic", s.name)
			case target == nil:
				r.fail(d.placeOf(s), "%s: no queue or topic %.300q is declared: %s", s.name, name, r.suggestTarget(name, names))
			case target == d:
				r.fail(d.placeOf(s), "%s: an entity cannot forward to itself: name another", s.name)
			case target.kind == manage.Subscription:
				r.fail(d.placeOf(s), "%s: a subscription cannot be a target: name its topic, or a queue", s.name)
			}
		}
	}
	r.warnOfLoops()
}

func (r *reader) suggestTarget(name string, names []string) string {
	if r.errors < 10 && len(name) <= 60 { // the search is not cheap
		for _, other := range names {
			if jsonfile.Distance(strings.ToLower(name), strings.ToLower(other), 2) < 2 {
				return `did you mean "` + other + `"?`
			}
		}
	}
	return `add it to "Queues" or "Topics", or correct the name`
}

// warnOfLoops looks only at queues. A loop through a topic may be ended by its rules.
func (r *reader) warnOfLoops() {
	reachedFrom := map[*declaration]*declaration{}
	for _, start := range r.declared {
		d := start
		for ; d != nil && reachedFrom[d] == nil && d.Spec.ForwardTo != ""; d = r.byPath[strings.ToLower(d.Spec.ForwardTo)] {
			reachedFrom[d] = start
		}
		if d != nil && reachedFrom[d] == start && !strings.EqualFold(d.Spec.ForwardTo, d.path) {
			r.warn(d.placeOf(forwardTo), "ForwardTo leads back here, so every message is dead-lettered after four moves: end the chain at a queue that does not forward")
		}
	}
}
