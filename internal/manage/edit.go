package manage

import (
	"context"
	"strings"
)

// Edit updates an entity with what change makes of its present state. Edits of
// one entity take turns, whichever front they come from, so that none writes back
// what another has just removed, such as a key. Other entities do not wait.
func (m *Manager) Edit(ctx context.Context, e Entity, change func(present Entity) (Spec, error)) (Entity, error) {
	done, err := m.awaitTurn(ctx, e.Path())
	if err != nil {
		return Entity{}, err
	}
	defer done()
	e = m.describe(e.Kind, e.Handle)
	spec, err := change(e)
	if err != nil {
		return Entity{}, err
	}
	return m.Update(ctx, e, spec)
}

// awaitTurn waits for the edits of a path on this node, and then for those of other nodes.
func (m *Manager) awaitTurn(ctx context.Context, path string) (done func(), err error) {
	doneHere, err := m.awaitTurnHere(ctx, path)
	if err != nil {
		return nil, err
	}
	doneEverywhere, err := m.plumbing.AwaitEditing(ctx)
	if err != nil {
		doneHere()
		return nil, err
	}
	return func() {
		doneEverywhere()
		doneHere()
	}, nil
}

func (m *Manager) awaitTurnHere(ctx context.Context, path string) (done func(), err error) {
	path, ended := strings.ToLower(path), make(chan struct{})
	for {
		other, taken := m.editing.LoadOrStore(path, ended)
		if !taken {
			return func() {
				m.editing.Delete(path)
				close(ended)
			}, nil
		}
		select {
		case <-other.(chan struct{}):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
