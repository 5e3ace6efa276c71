package pebblestore_test

import (
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/manage"
	"github.com/peeklock/peeklock/store"
)

func init() {
	f := fixtures["v1-profiles"]
	f.write, f.check = writeV1Profiles, checkV1Profiles
	fixtures["v1-profiles"] = f
}

// v1ProfilesContents is what management keeps with the entities of the fixture v1-profiles.
const v1ProfilesContents = `
path=Orders created=2025-01-01T12:00:00Z updated=2025-01-01T12:01:00Z metadata=größe window=1h0m0s unbatched=true express=true
  key=sender primary=rotated secondary=second rights=Send created=2025-01-01T12:00:00Z updated=2025-01-01T12:01:00Z
  key=owner primary=third rights=Send,Listen,Manage created=2025-01-01T12:00:00Z updated=2025-01-01T12:00:00Z
path=Events created=2025-01-01T12:00:00Z updated=2025-01-01T12:00:00Z send-disabled=true receive-disabled=true unordered=true
  key=listener primary=fourth rights=Listen created=2025-01-01T12:00:00Z updated=2025-01-01T12:00:00Z
path=Events/Subscriptions/Audit created=2025-01-01T12:01:00Z updated=2025-01-01T12:01:00Z metadata=audit send-disabled=true receive-disabled=true unbatched=true
`

func writeV1Profiles(t *testing.T, clock *clockx.Mock, data string, backup io.Writer) {
	t.Run("only life", func(t *testing.T) {
		m := manage.New(openNamespace(t, openStore(t, data), clock))
		add := func(kind manage.Kind, path string, spec manage.Spec) manage.Entity {
			e, err := m.Create(t.Context(), kind, path, spec)
			noError(t, err)
			return e
		}
		disabled := broker.QueueConfig{SendDisabled: true, ReceiveDisabled: true}
		spec := manage.Spec{
			QueueConfig: broker.QueueConfig{DuplicateDetectionWindow: time.Hour}, UserMetadata: "größe", NoBatchedOperations: true, Express: true,
			Keys: []manage.Key{
				{Name: "sender", Primary: "first", Secondary: "second", Rights: auth.Send},
				{Name: "owner", Primary: "third", Rights: auth.Manage | auth.Send | auth.Listen},
			},
		}
		orders := add(manage.Queue, "Orders", spec)
		add(manage.Topic, "Events", manage.Spec{QueueConfig: disabled, NoOrdering: true, Keys: []manage.Key{{Name: "listener", Primary: "fourth", Rights: auth.Listen}}})
		clock.Advance(time.Minute)
		add(manage.Subscription, "Events/Subscriptions/Audit", manage.Spec{QueueConfig: disabled, UserMetadata: "audit", NoBatchedOperations: true})
		spec.Keys[0].Primary = "rotated"
		_, err := m.Update(t.Context(), orders, spec)
		noError(t, err)
		noError(t, m.Namespace().Backup(t.Context(), backup))
	})
}

func checkV1Profiles(t *testing.T, s *store.Store) {
	m := manage.New(openNamespace(t, s, clockx.NewMock()))
	text := "\n"
	for _, path := range []string{"orders", "events", "events/subscriptions/audit"} {
		e, err := m.Find(path)
		noError(t, err)
		text += fmt.Sprintln(fields("path", e.Path(), "created", stamp(e.Created), "updated", stamp(e.Updated), "metadata", e.UserMetadata,
			"window", e.DuplicateDetectionWindow, "send-disabled", e.SendDisabled, "receive-disabled", e.ReceiveDisabled,
			"unbatched", e.NoBatchedOperations, "unordered", e.NoOrdering, "express", e.Express))
		for _, key := range e.Keys {
			text += fmt.Sprintln(" ", fields("key", key.Name, "primary", key.Primary, "secondary", key.Secondary, "rights", key.Rights,
				"created", stamp(key.Created), "updated", stamp(key.Updated)))
		}
	}
	same(t, "profiles", text, v1ProfilesContents)
}
