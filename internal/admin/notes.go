package admin

import (
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/peeklock/peeklock/internal/manage"
)

// note is what clients expect back of an entity though nothing depends on it.
// It is not stored, and an entity without one is still described truly.
type note struct {
	created time.Time // tells the entity from an earlier one of its name

	// forwards are the URLs by which a client named the forwarding targets.
	forwards [2]string

	// The broker counts a change as a use, and Azure's AccessedAt does not. So
	// accessed is the answer for as long as the last use is the one at changed.
	changed, accessed time.Time
}

type notes struct {
	mu     sync.Mutex
	byPath map[string]note
	kept   int // by the last sweep
}

func (n *notes) of(e manage.Entity) note {
	n.mu.Lock()
	defer n.mu.Unlock()
	if found := n.byPath[strings.ToLower(e.Path())]; found.created.Equal(e.Created) {
		return found
	}
	return note{}
}

// keep sweeps out the notes of deleted entities whenever their number has doubled.
func (n *notes) keep(m *manage.Manager, e manage.Entity, latest note) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.byPath == nil {
		n.byPath = map[string]note{}
	}
	latest.created = e.Created
	n.byPath[strings.ToLower(e.Path())] = latest
	if len(n.byPath) > 2*n.kept {
		maps.DeleteFunc(n.byPath, func(path string, _ note) bool {
			_, err := m.Find(path)
			return err != nil
		})
		n.kept = len(n.byPath)
	}
}
