package servicebus

import (
	"slices"
	"sync"
)

// line gives the requests of one link their turns, in the order they arrived.
// The link's credit bounds it.
type line struct {
	mu    sync.Mutex
	turns []chan struct{} // only the first is closed
}

// join returns a channel that is closed when the turn comes.
func (l *line) join() chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	turn := make(chan struct{})
	if l.turns = append(l.turns, turn); len(l.turns) == 1 {
		close(turn)
	}
	return turn
}

// leave ends a turn, or the wait for it. Only its first call counts.
func (l *line) leave(turn chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := slices.Index(l.turns, turn)
	if i < 0 {
		return
	}
	if l.turns = slices.Delete(l.turns, i, i+1); i == 0 && len(l.turns) > 0 {
		close(l.turns[0])
	}
}
