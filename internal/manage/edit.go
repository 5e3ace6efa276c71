package manage

import (
	"context"
	"strings"
)

// Edit updates an entity with what change makes of its present state. Edits of
// one entity take turns, whichever front they come from, so that none writes back
// what another has just removed, such as a key. Other entities do not wait.
func (m *Manager) Edit(ctx context.Context, e Entity, change func(present Entity) (Spec, error)) (Entity, error) {
	path, done := strings.ToLower(e.Path()), make(chan struct{})
	for {
		other, taken := m.editing.LoadOrStore(path, done)
		if !taken {
			break
		}
		select {
		case <-other.(chan struct{}):
		case <-ctx.Done():
			return Entity{}, ctx.Err()
		}
	}
	defer close(done)
	defer m.editing.Delete(path)

	e = m.describe(e.Kind, e.Handle)
	spec, err := change(e)
	if err != nil {
		return Entity{}, err
	}
	return m.Update(ctx, e, spec)
}
