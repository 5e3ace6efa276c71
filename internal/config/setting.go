package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/manage"
)

type spec = manage.Spec

// setting is one key of an entity's Properties.
type setting struct {
	name  string
	other string // another spelling: the field's name in a broker.FieldError, or ARM's
	kinds string // the initials of the kinds that have it

	read func(r *reader, v value, into *spec)
	copy func(to, from *spec)
	show func(spec) any // for JSON, with the default filled in
	same func(a, b spec) bool
}

func (s *setting) on(kind manage.Kind) bool { return strings.Contains(s.kinds, string(kind[:1])) }

var (
	forwardTo          = target("ForwardTo", func(s *spec) *string { return &s.ForwardTo })
	forwardDeadLetters = target("ForwardDeadLetteredMessagesTo", func(s *spec) *string { return &s.ForwardDeadLetteredMessagesTo })

	entityKeys = &setting{
		name: "AuthorizationRules", kinds: "qt",
		read: func(r *reader, v value, into *spec) { into.Keys = r.readEntityKeys(v) },
		copy: func(to, from *spec) { to.Keys = from.Keys },
		show: func(s spec) any { return showEntityKeys(s.Keys) },
		same: func(a, b spec) bool {
			return slices.EqualFunc(a.Keys, b.Keys, func(a, b manage.Key) bool {
				return a.Name == b.Name && a.Primary == b.Primary && a.Secondary == b.Secondary && a.Rights == b.Rights
			})
		},
	}
)

// settings are in the order in which they are written.
var settings = []*setting{
	field("LockDuration", "", "qs", func(s *spec) *time.Duration { return &s.LockDuration }, parsePositiveDuration, durationOr(time.Minute)),
	field("MaxDeliveryCount", "", "qs", func(s *spec) *int { return &s.MaxDeliveryCount }, parseCount, countOr(10)),
	field("RequiresSession", "", "qs", func(s *spec) *bool { return &s.RequiresSession }, parseBool, asIs),
	field("RequiresDuplicateDetection", "", "qt", func(s *spec) *bool { return &s.RequiresDuplicateDetection }, parseBool, asIs),
	field("DuplicateDetectionHistoryTimeWindow", "DuplicateDetectionWindow", "qt",
		func(s *spec) *time.Duration { return &s.DuplicateDetectionWindow }, parsePositiveDuration, durationOr(10*time.Minute)),
	field("DefaultMessageTimeToLive", "DefaultTimeToLive", "qts", func(s *spec) *time.Duration { return &s.DefaultTimeToLive }, parseLimit, durationOr(0)),
	field("DeadLetteringOnMessageExpiration", "DeadLetterOnExpiration", "qs", func(s *spec) *bool { return &s.DeadLetterOnExpiration }, parseBool, asIs),
	opposite("DeadLetteringOnFilterEvaluationExceptions", "EnableDeadLetteringOnFilterEvaluationExceptions", "s", func(s *spec) *bool { return &s.IgnoreFilterErrors }),
	forwardTo,
	forwardDeadLetters,
	field("MaxSizeInMegabytes", "", "qt", func(s *spec) *int { return &s.MaxSizeInMegabytes }, parseCount, countOr(1024)),
	field("MaxMessageSizeInKilobytes", "", "qt", func(s *spec) *int { return &s.MaxMessageSizeInKilobytes }, parseCount, countOr(256)),
	field("AutoDeleteOnIdle", "", "qts", func(s *spec) *time.Duration { return &s.AutoDeleteOnIdle }, parseLimit, durationOr(0)),
	{
		name: "Status", kinds: "qts", read: readStatus,
		copy: func(to, from *spec) { to.SendDisabled, to.ReceiveDisabled = from.SendDisabled, from.ReceiveDisabled },
		show: func(s spec) any { return s.Status() },
		same: func(a, b spec) bool { return a.Status() == b.Status() },
	},
	field("EnablePartitioning", "", "qt", func(s *spec) *bool { return &s.EnablePartitioning }, parseBool, asIs),
	opposite("EnableBatchedOperations", "", "qts", func(s *spec) *bool { return &s.NoBatchedOperations }),
	field("EnableExpress", "", "qt", func(s *spec) *bool { return &s.Express }, parseBool, asIs),
	opposite("SupportOrdering", "", "qt", func(s *spec) *bool { return &s.NoOrdering }),
	{
		name: "UserMetadata", kinds: "qts",
		read: func(r *reader, v value, into *spec) { into.UserMetadata = r.text(v) },
		copy: func(to, from *spec) { to.UserMetadata = from.UserMetadata },
		show: func(s spec) any { return s.UserMetadata },
		same: func(a, b spec) bool { return a.UserMetadata == b.UserMetadata },
	},
	entityKeys,
}

// unsupported are Azure's switches that can only be off here.
var unsupported = []string{"IsAnonymousAccessible", "FilteringMessagesBeforePublishing", "EnableSubscriptionPartitioning", "IsClientAffine"}

func field[T any](name, other, kinds string, at func(*spec) *T, parse func(string) (T, error), show func(T) any) *setting {
	return &setting{
		name: name, other: other, kinds: kinds,
		read: func(r *reader, v value, into *spec) { *at(into) = convert(r, v, name, parse) },
		copy: func(to, from *spec) { *at(to) = *at(from) },
		show: func(s spec) any { return show(*at(&s)) },
		same: func(a, b spec) bool { return show(*at(&a)) == show(*at(&b)) },
	}
}

// opposite is a switch that is on by default, so that a spec holds its negation.
func opposite(name, other, kinds string, at func(*spec) *bool) *setting {
	parse := func(text string) (bool, error) {
		on, err := parseBool(text)
		return !on, err
	}
	return field(name, other, kinds, at, parse, func(off bool) any { return !off })
}

// target is the name of an entity, in which letter case does not count.
func target(name string, at func(*spec) *string) *setting {
	s := field(name, "", "qs", at, manage.ParseTarget, asIs)
	s.same = func(a, b spec) bool { return strings.EqualFold(*at(&a), *at(&b)) }
	return s
}

func asIs[T any](v T) any { return v }

func countOr(usual int) func(int) any { return func(n int) any { return cmp.Or(n, usual) } }

func durationOr(usual time.Duration) func(time.Duration) any {
	return func(d time.Duration) any { return manage.FormatDuration(cmp.Or(d, usual)) }
}

// readStatus takes all that a queue can have. The entity's kind is checked later, as for every setting.
func readStatus(r *reader, v value, into *spec) {
	convert(r, v, "Status", func(text string) (any, error) {
		if into.SetStatus(manage.Queue, fold(text)) != nil {
			return nil, into.SetStatus(manage.Queue, text) // to quote it as it is written
		}
		return nil, nil
	})
}

func propertiesShape(kind manage.Kind) *shape {
	keys := slices.Clone(unsupported)
	for _, s := range slices.Backward(settings) {
		if s.on(kind) {
			keys = slices.Insert(keys, 0, strings.TrimSuffix(s.name+"|"+s.other, "|"))
		}
	}
	return newShape(fmt.Sprintf(`a %s's "Properties"`, kind), keys...)
}

// readSettings checks each setting alone, so that all wrong ones are reported, and then the whole.
func (r *reader) readSettings(d *declaration, properties members) {
	for _, s := range settings {
		v := properties[s.name]
		if !v.present() {
			continue
		}
		var alone spec
		before := r.errors
		d.given[s] = v.at
		if s.read(r, v, &alone); !s.same(alone, alone.Only(d.kind)) {
			r.fail(v.at, "a %s cannot have the %s %v: write another, or remove the key", d.kind, s.name, s.show(alone))
		} else if r.errors == before && r.accept(d, alone.Validate(d.kind)) {
			s.copy(&d.Spec, &alone)
		}
	}
	r.accept(d, d.Spec.Validate(d.kind))
	for _, name := range unsupported {
		if v := properties[name]; v.present() && convert(r, v, name, parseBool) {
			r.fail(v.at, "%s is not supported: remove it, or set it to false", name)
		}
	}
}

// accept reports a broker's error, if any, under the file's name for the setting and at its line.
func (r *report) accept(d *declaration, err error) bool {
	if s, problem := settingOf(err); s != nil {
		r.fail(d.placeOf(s), "%s: %s", s.name, problem)
	} else if err != nil {
		r.fail(d.at, "%v", err)
	}
	return err == nil
}

func settingOf(err error) (s *setting, problem string) {
	if e, ok := errors.AsType[*broker.FieldError](err); ok {
		for _, s := range settings {
			if e.Field == s.name || e.Field == s.other {
				return s, e.Problem
			}
		}
	}
	return nil, ""
}

// differences returns the settings in which two specs differ.
func differences(a, b spec) (different []*setting) {
	for _, s := range settings {
		if !s.same(a, b) {
			different = append(different, s)
		}
	}
	return different
}

func namesOf(some []*setting) string {
	var names []string
	for _, s := range some {
		names = append(names, s.name)
	}
	return strings.Join(names, ", ")
}
