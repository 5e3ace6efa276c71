package actors

import "github.com/peeklock/peeklock/internal/command"

// requests is a set. Those that cancellations and credits often name are in a map. The
// others come with every message, and a list costs them less than a map would.
type requests struct {
	named  map[command.ID]*request
	newest *request
}

func (r *request) isOftenNamed() bool {
	switch r.cmd.(type) {
	case *command.SendEach, *command.Settle, *command.Credit:
		return r.foreign
	}
	return true
}

func (set *requests) add(r *request) {
	if r.isOftenNamed() {
		set.named[r.id] = r
		return
	}
	if r.older = set.newest; r.older != nil {
		r.older.newer = r
	}
	set.newest = r
}

func (set *requests) remove(r *request) {
	if r.isOftenNamed() {
		delete(set.named, r.id)
		return
	}
	if r.older != nil {
		r.older.newer = r.newer
	}
	if r.newer != nil {
		r.newer.older = r.older
	} else {
		set.newest = r.older
	}
	r.older, r.newer = nil, nil
}

// find returns nil if no request has that id.
func (set *requests) find(id command.ID) *request {
	r := set.named[id]
	if r == nil {
		for r = set.newest; r != nil && r.id != id; {
			r = r.older
		}
	}
	return r
}

// all yields them in no order. The loop may remove the one that it is given.
func (set *requests) all(yield func(*request) bool) {
	for _, r := range set.named {
		if !yield(r) {
			return
		}
	}
	for r := set.newest; r != nil; {
		older := r.older
		if !yield(r) {
			return
		}
		r = older
	}
}
