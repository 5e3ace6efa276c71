package logicapp

import (
	"sync"

	"github.com/peeklock/peeklock/internal/logicapp/expr"
	"github.com/peeklock/peeklock/internal/logicapp/turn"
)

// memo keeps the large values that turns have decoded, so that a loop which reads
// the trigger's body in each round decodes it once. When it is full it starts over.
type memo struct {
	mu   sync.Mutex
	runs map[string]map[string]turn.Learned
	size int
}

const memoSize = turn.MaxValue

func (m *memo) get(run, key string) (expr.Value, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	known, ok := m.runs[run][key]
	return known.Value, ok
}

func (m *memo) learn(all []turn.Learned) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, l := range all {
		if m.runs == nil || m.size+l.Size > memoSize {
			m.runs, m.size = map[string]map[string]turn.Learned{}, 0
		}
		if m.runs[l.Run] == nil {
			m.runs[l.Run] = map[string]turn.Learned{}
		}
		m.size += l.Size - m.runs[l.Run][l.Key].Size
		m.runs[l.Run][l.Key] = l
	}
}

func (m *memo) forget(run string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, l := range m.runs[run] {
		m.size -= l.Size
	}
	delete(m.runs, run)
}

func (m *memo) forgetAll() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.runs, m.size = nil, 0
}
