package taskhub

import (
	"context"
	"encoding/base64"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/peeklock/peeklock/internal/depot"
	"github.com/peeklock/peeklock/internal/taskhub/pb"
)

// Filter picks instances. A zero field picks all, and the times include their ends.
type Filter struct {
	States                   []State
	Name, IDPrefix, Binding  string
	CreatedFrom, CreatedTo   time.Time
	FinishedFrom, FinishedTo time.Time
}

// ParseStates reads states with commas between them.
func ParseStates(list string) (states []State, err error) {
	for name := range strings.FieldsFuncSeq(strings.ToLower(list), func(r rune) bool { return r == ',' }) {
		if _, ok := statuses[State(name)]; !ok {
			return nil, invalid("status: %.40q is unknown: use pending, running, waiting, suspended, completed, failed or terminated", name)
		}
		states = append(states, State(name))
	}
	return states, nil
}

// StatesOf returns the states that an SDK means. A status that no instance ever has picks none.
func StatesOf(asked []pb.Status) (states []State) {
	for state, status := range statuses {
		if slices.Contains(asked, status) {
			states = append(states, state)
		}
	}
	if states == nil && len(asked) > 0 {
		return []State{"none"}
	}
	return states
}

func (f *Filter) matches(in *instance) bool {
	within := func(t, from, to time.Time) bool {
		return from.IsZero() && to.IsZero() || !t.IsZero() && !t.Before(from) && (to.IsZero() || !t.After(to))
	}
	return in != nil && (f.States == nil || slices.Contains(f.States, in.state())) && strings.HasPrefix(in.ID, f.IDPrefix) &&
		(f.Name == "" || strings.EqualFold(f.Name, in.Name)) &&
		(f.Binding == "" || in.Trigger != nil && strings.EqualFold(f.Binding, in.Trigger.Binding)) &&
		within(in.Created, f.CreatedFrom, f.CreatedTo) && within(in.Finished, f.FinishedFrom, f.FinishedTo)
}

// prefixes returns the narrowest ranges of keys that lead to all matches, in key order.
func (f *Filter) prefixes() (all []string) {
	switch {
	case f.Binding != "":
		for _, state := range slices.Sorted(maps.Keys(statuses)) {
			if f.States == nil || slices.Contains(f.States, state) {
				all = append(all, boundPrefix(strings.ToLower(f.Binding), state))
			}
		}
		return all
	case f.IDPrefix != "":
		return []string{instanceKey + f.IDPrefix}
	}
	return []string{createdKey}
}

// List returns a page of instances and the cursor of the next, if there is one. The
// newest come first: within each state for a binding's runs. Under a prefix, ids give the order.
func (h *Hub) List(ctx context.Context, f Filter, cursor string, limit int, payloads bool) (page []*Report, next string, err error) {
	from, err := base64.RawURLEncoding.DecodeString(cursor)
	if err != nil {
		return nil, "", invalid("the cursor is malformed: give the one from the last page, or none")
	}
	err = h.depot.View(func(r *depot.Records) error {
		size := 0
		for _, prefix := range f.prefixes() {
			if string(from) > prefix && !strings.HasPrefix(string(from), prefix) {
				continue
			}
			for key, value := range r.Scan(prefix, max(prefix, string(from))) {
				id, direct := strings.CutPrefix(key, instanceKey)
				if !direct {
					id = string(value)
				}
				in := loadInstance(r, id)
				if err := ctx.Err(); err != nil {
					return err
				} else if !f.matches(in) {
					continue
				}
				found, err := report(r, in, payloads)
				if err != nil {
					return err
				}
				if size += found.size(); len(page) == limit || len(page) > 0 && size > MaxPayload {
					next = base64.RawURLEncoding.EncodeToString([]byte(key))
					return nil
				}
				page = append(page, found)
			}
		}
		return nil
	})
	return page, next, err
}
