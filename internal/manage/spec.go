package manage

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/journal"
)

// Spec is all that a client can set on an entity. The zero value is Azure's
// defaults. A kind ignores the fields that it does not have.
type Spec struct {
	// Unlike the library, a spec may give a DuplicateDetectionWindow without
	// RequiresDuplicateDetection, as SDKs do. It is then kept, and has no effect.
	broker.QueueConfig

	IgnoreFilterErrors bool
	UserMetadata       string
	Keys               []Key

	// These are kept and reported, and change nothing.
	NoBatchedOperations, NoOrdering, Express bool
}

// Key is an authorization rule of one queue or topic.
type Key struct {
	Name               string
	Primary, Secondary string
	Rights             auth.Rights
	Created, Updated   time.Time // set by the manager
}

// Azure's limits.
const (
	maxKeys         = 12
	maxKeyLength    = 256
	maxUserMetadata = 1024
)

// Only returns the spec without the fields that a kind does not have.
func (s Spec) Only(kind Kind) Spec {
	disabled := s.SendDisabled && s.ReceiveDisabled // a status of its own, which every kind has
	switch kind {
	case Queue:
		s.IgnoreFilterErrors = false
	case Topic:
		s.LockDuration, s.MaxDeliveryCount, s.RequiresSession, s.DeadLetterOnExpiration = 0, 0, false, false
		s.ReceiveDisabled, s.ForwardTo, s.ForwardDeadLetteredMessagesTo, s.IgnoreFilterErrors = disabled, "", "", false
	case Subscription:
		s.RequiresDuplicateDetection, s.DuplicateDetectionWindow, s.MaxSizeInMegabytes, s.MaxMessageSizeInKilobytes = false, 0, 0, 0
		s.SendDisabled, s.EnablePartitioning, s.Keys, s.NoOrdering, s.Express = disabled, false, nil, false, false
	}
	return s
}

// Validate returns a broker.FieldError for the first field that is wrong. It
// needs no namespace, and so does not look for forwarding targets.
func (s Spec) Validate(kind Kind) error {
	s = s.Only(kind)
	switch {
	case !utf8.ValidString(s.UserMetadata):
		return invalid("UserMetadata", "it is not valid UTF-8")
	case utf8.RuneCountInString(s.UserMetadata) > maxUserMetadata:
		return invalid("UserMetadata", "it has %d characters: use at most %d", utf8.RuneCountInString(s.UserMetadata), maxUserMetadata)
	case len(s.Keys) > maxKeys:
		return invalid("AuthorizationRules", "there are %d: use at most %d", len(s.Keys), maxKeys)
	}
	for i, key := range s.Keys {
		switch {
		case key.Name == "" || key.Primary == "" || max(len(key.Name), len(key.Primary), len(key.Secondary)) > maxKeyLength:
			return invalid("AuthorizationRules", "rule %d needs a name and a primary key, of up to %d characters each", i+1, maxKeyLength)
		case key.Rights == 0:
			return invalid("AuthorizationRules", "%q has no rights: give it Send, Listen or Manage", key.Name)
		case indexOfKey(s.Keys[:i], key.Name) >= 0:
			return invalid("AuthorizationRules", "two are named %q: keep one", key.Name)
		}
	}
	s.RequiresDuplicateDetection = true // so that an unused window has its range checked too
	return s.QueueConfig.Validate()
}

func invalid(field, format string, args ...any) error {
	return &broker.FieldError{Field: field, Problem: fmt.Sprintf(format, args...)}
}

func indexOfKey(keys []Key, name string) int {
	return slices.IndexFunc(keys, func(k Key) bool { return strings.EqualFold(k.Name, name) })
}

// record makes the stored form of a spec. A key that was there before keeps its times.
func (m *Manager) record(kind Kind, s Spec, before []Key) (journal.Subscription, error) {
	if err := s.Validate(kind); err != nil {
		return journal.Subscription{}, err
	}
	s = s.Only(kind)
	profile := journal.Profile{
		UserMetadata: s.UserMetadata,
		Hints:        journal.Hints{NoBatchedOperations: s.NoBatchedOperations, NoOrdering: s.NoOrdering, Express: s.Express},
	}
	if !s.RequiresDuplicateDetection {
		profile.Hints.UnusedWindow, s.DuplicateDetectionWindow = s.DuplicateDetectionWindow, 0
	}
	now := m.Namespace().Clock().Now()
	for _, key := range s.Keys {
		key.Created, key.Updated = now, now
		if i := indexOfKey(before, key.Name); i >= 0 {
			old := before[i]
			if key.Created = old.Created; key.Primary == old.Primary && key.Secondary == old.Secondary && key.Rights == old.Rights {
				key.Updated = old.Updated
			}
		}
		profile.Keys = append(profile.Keys, journal.AccessKey{
			Name: key.Name, Primary: key.Primary, Secondary: key.Secondary, Rights: uint8(key.Rights),
			Created: key.Created.UnixMicro(), Updated: key.Updated.UnixMicro(),
		})
	}
	return journal.Subscription{Settings: journal.Settings(s.QueueConfig), IgnoreFilterErrors: s.IgnoreFilterErrors, Profile: profile}, nil
}

func specOf(kind Kind, record journal.Subscription) Spec {
	profile, hints := record.Profile, record.Profile.Hints
	s := Spec{
		QueueConfig: broker.QueueConfig(record.Settings), IgnoreFilterErrors: record.IgnoreFilterErrors, UserMetadata: profile.UserMetadata,
		NoBatchedOperations: hints.NoBatchedOperations, NoOrdering: hints.NoOrdering, Express: hints.Express,
	}
	if !s.RequiresDuplicateDetection {
		s.DuplicateDetectionWindow = hints.UnusedWindow
	}
	for _, key := range profile.Keys {
		s.Keys = append(s.Keys, Key{
			Name: key.Name, Primary: key.Primary, Secondary: key.Secondary, Rights: auth.Rights(key.Rights),
			Created: timeOf(key.Created), Updated: timeOf(key.Updated),
		})
	}
	return s.Only(kind)
}
