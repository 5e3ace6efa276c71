package manage_test

import (
	"context"
	"errors"
	"sync"
	"testing"

	"github.com/peeklock/peeklock/internal/manage"
)

func TestEditsOfOneEntityTakeTurns(t *testing.T) {
	m := newTopology(t)
	topic, err := m.Find("events")
	must(t, err)
	subscription, err := m.Find(audit)
	must(t, err)
	mark := func(e manage.Entity) (manage.Spec, error) {
		e.UserMetadata += "x"
		return e.Spec, nil
	}
	var edits sync.WaitGroup
	for range 20 {
		edits.Go(func() {
			if _, err := m.Edit(t.Context(), topic, mark); err != nil {
				t.Error(err)
			}
		})
	}
	edits.Wait()

	topic, err = m.Edit(t.Context(), topic, func(e manage.Entity) (manage.Spec, error) {
		gone, cancel := context.WithCancel(t.Context())
		cancel()
		if _, err := m.Edit(gone, topic, mark); !errors.Is(err, context.Canceled) {
			t.Errorf("a waiting edit whose caller has gone: %v", err)
		}
		_, err := m.Edit(t.Context(), subscription, mark) // another entity has its own turn
		return e.Spec, err
	})
	if must(t, err); len(topic.UserMetadata) != 20 {
		t.Errorf("%d of 20 edits count", len(topic.UserMetadata))
	}
}
