package api

import (
	"cmp"
	"slices"
	"time"

	"github.com/peeklock/peeklock/internal/manage"
	"github.com/peeklock/peeklock/internal/wire"
)

// binding pairs the JSON of settings with a spec, in either direction.
type binding struct {
	kind    manage.Kind
	showing bool // from the spec to the JSON
	err     error
}

// bind names each setting once, with the kinds that have it.
func (b *binding) bind(j *wire.Settings, s *manage.Spec) {
	const q, t, u = manage.Queue, manage.Topic, manage.Subscription
	deadLetterOnFilterError := !s.IgnoreFilterErrors
	b.duration("lockDuration", &j.LockDuration, &s.LockDuration, q, u)
	b.positive("maxDeliveryCount", &j.MaxDeliveryCount, &s.MaxDeliveryCount, q, u)
	bindValue(b, "requiresSession", &j.RequiresSession, &s.RequiresSession, q, u)
	bindValue(b, "requiresDuplicateDetection", &j.RequiresDuplicateDetection, &s.RequiresDuplicateDetection, q, t)
	b.duration("duplicateDetectionWindow", &j.DuplicateDetectionWindow, &s.DuplicateDetectionWindow, q, t)
	b.duration("defaultTimeToLive", &j.DefaultTimeToLive, &s.DefaultTimeToLive, q, t, u)
	bindValue(b, "deadLetterOnExpiration", &j.DeadLetterOnExpiration, &s.DeadLetterOnExpiration, q, u)
	bindValue(b, "deadLetterOnFilterError", &j.DeadLetterOnFilterError, &deadLetterOnFilterError, u)
	b.positive("maxSizeInMegabytes", &j.MaxSizeInMegabytes, &s.MaxSizeInMegabytes, q, t)
	b.positive("maxMessageSizeInKilobytes", &j.MaxMessageSizeInKilobytes, &s.MaxMessageSizeInKilobytes, q, t)
	bindValue(b, "forwardTo", &j.ForwardTo, &s.ForwardTo, q, u)
	bindValue(b, "forwardDeadLetteredMessagesTo", &j.ForwardDeadLetteredMessagesTo, &s.ForwardDeadLetteredMessagesTo, q, u)
	b.duration("autoDeleteOnIdle", &j.AutoDeleteOnIdle, &s.AutoDeleteOnIdle, q, t, u)
	bindValue(b, "enablePartitioning", &j.EnablePartitioning, &s.EnablePartitioning, q, t)
	bindValue(b, "userMetadata", &j.UserMetadata, &s.UserMetadata, q, t, u)
	s.IgnoreFilterErrors = !deadLetterOnFilterError
}

func (b *binding) fail(format string, args ...any) {
	b.err = cmp.Or(b.err, wire.Invalid(format, args...))
}

// bindValue reports whether it has read a value from the JSON.
func bindValue[T any](b *binding, name string, j **T, value *T, kinds ...manage.Kind) bool {
	switch has := slices.Contains(kinds, b.kind); {
	case b.showing && has:
		*j = new(*value)
	case *j == nil:
	case !has:
		b.fail("%s: a %s has no such setting: leave it out", name, b.kind)
	default:
		*value = **j
		return true
	}
	return false
}

func (b *binding) positive(name string, j **int, n *int, kinds ...manage.Kind) {
	if bindValue(b, name, j, n, kinds...) && *n < 1 {
		b.fail("%s: %d is out of range: use 1 or more", name, *n)
	}
}

func (b *binding) duration(name string, j **string, d *time.Duration, kinds ...manage.Kind) {
	text := d.String()
	if !bindValue(b, name, j, &text, kinds...) {
		return
	}
	var err error
	if *d, err = wire.ParseDuration(text); err != nil {
		b.fail("%s: %v", name, err)
	} else if *d == manage.Forever {
		*d = 0
	}
}

func settingsOf(e manage.Entity) wire.Settings {
	j := wire.Settings{Status: new(e.Status())}
	(&binding{kind: e.Kind, showing: true}).bind(&j, &e.Spec)
	return j
}

// patched returns the spec with the settings that are given.
func patched(kind manage.Kind, s manage.Spec, j wire.Settings) (manage.Spec, error) {
	b := &binding{kind: kind}
	b.bind(&j, &s)
	if j.LockDuration != nil && s.LockDuration == 0 {
		b.fail("lockDuration: a lock must end: use up to 5m")
	}
	if j.DuplicateDetectionWindow != nil && s.DuplicateDetectionWindow == 0 && s.RequiresDuplicateDetection {
		b.fail("duplicateDetectionWindow: it must end: use up to 7d")
	}
	if j.Status != nil {
		if err := s.SetStatus(kind, *j.Status); err != nil {
			b.fail("status: %v", err)
		}
	}
	for _, target := range []*string{&s.ForwardTo, &s.ForwardDeadLetteredMessagesTo} {
		var err error
		if *target, err = manage.ParseTarget(*target); err != nil {
			b.fail("a forwarding target: %v", err)
		}
	}
	return s, b.err
}
