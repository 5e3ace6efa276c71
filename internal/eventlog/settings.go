package eventlog

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/journal"
)

// DefaultGroup is the consumer group that every hub has.
const DefaultGroup = "$Default"

// The limits are those of Azure's largest tier.
const (
	maxPartitions = 1024
	maxGroups     = 1000
	minRetention  = time.Second
	maxRetention  = 90 * 24 * time.Hour

	maxNameLength, maxGroupLength = 256, 50
)

var spelling = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?$`)

// ValidateName returns a broker.FieldError unless name can be a hub's.
func ValidateName(name string) error { return checkSpelling("Name", name, maxNameLength) }

func checkSpelling(field, name string, limit int) error {
	if len(name) > limit || !spelling.MatchString(name) {
		return invalid(field, "%.300q is no valid name: use 1 to %d letters and digits, with any of . - _ between them", name, limit)
	}
	return nil
}

func invalid(field, format string, args ...any) error {
	return &broker.FieldError{Field: field, Problem: fmt.Sprintf(format, args...)}
}

// Complete checks settings, which may be nil, and returns a copy with the defaults
// filled in: four partitions, one day, and [DefaultGroup] ahead of the other groups.
func Complete(given *journal.Hub) (*journal.Hub, error) {
	given = cmp.Or(given, &journal.Hub{})
	h := &journal.Hub{Partitions: cmp.Or(given.Partitions, 4), Retention: cmp.Or(given.Retention, 24*time.Hour), Groups: []string{DefaultGroup}}
	switch {
	case h.Partitions < 1 || h.Partitions > maxPartitions:
		return nil, invalid("PartitionCount", "%d is out of range: use 1 to %d", h.Partitions, maxPartitions)
	case h.Retention < minRetention || h.Retention > maxRetention:
		return nil, invalid("Retention", "%v is out of range: use 1 second to 90 days", h.Retention)
	}
	for _, name := range given.Groups {
		if strings.EqualFold(name, DefaultGroup) {
			continue
		}
		if err := checkSpelling("ConsumerGroups", name, maxGroupLength); err != nil {
			return nil, err
		}
		if _, taken := findGroup(h, name); taken {
			return nil, invalid("ConsumerGroups", "two are named %q: keep one", name)
		}
		if h.Groups = append(h.Groups, name); len(h.Groups) > maxGroups {
			return nil, invalid("ConsumerGroups", "there are too many: use at most %d, with %s", maxGroups, DefaultGroup)
		}
	}
	return h, nil
}

// findGroup returns a group's name as it was created.
func findGroup(h *journal.Hub, name string) (string, bool) {
	if i := indexOfGroup(h.Groups, name); i >= 0 {
		return h.Groups[i], true
	}
	return "", false
}

func indexOfGroup(groups []string, name string) int {
	return slices.IndexFunc(groups, func(g string) bool { return strings.EqualFold(g, name) })
}

// WithGroup returns a copy of a hub's groups with one more.
func WithGroup(groups []string, name string) ([]string, error) {
	if i := indexOfGroup(groups, name); i >= 0 {
		return nil, fmt.Errorf("%w: the consumer group %q: use it, or choose another name", broker.ErrEntityAlreadyExists, groups[i])
	}
	return append(slices.Clone(groups), name), nil
}

// WithoutGroup returns a copy of a hub's groups with one less.
func WithoutGroup(groups []string, name string) ([]string, error) {
	i := indexOfGroup(groups, name)
	switch {
	case i < 0:
		return nil, fmt.Errorf("%w: %.60q", ErrNoGroup, name)
	case groups[i] == DefaultGroup:
		return nil, fmt.Errorf("%w: every event hub has the consumer group %s: leave it unused", broker.ErrNotAllowed, DefaultGroup)
	}
	return slices.Concat(groups[:i], groups[i+1:]), nil
}

// CheckPartition returns an [ErrNoPartition] unless the hub has the partition.
func CheckPartition(h *journal.Hub, i int) error {
	if i < 0 || i >= h.Partitions {
		return errNoPartition(h, strconv.Itoa(i))
	}
	return nil
}

// ParsePartition reads the id of one of the hub's partitions.
func ParsePartition(h *journal.Hub, id string) (int, error) {
	i, err := strconv.Atoi(id)
	if err != nil || strconv.Itoa(i) != id {
		return 0, errNoPartition(h, id)
	}
	return i, CheckPartition(h, i)
}

func errNoPartition(h *journal.Hub, id string) error {
	return fmt.Errorf("%w: %.40q: use 0 to %d", ErrNoPartition, id, h.Partitions-1)
}

// Update puts new settings into force, and returns the readers whose groups are gone.
func (l *Log) Update(now time.Time, settings *journal.Hub, profile journal.Profile) (ended []ReaderID, err error) {
	old := l.record
	if settings, err = Complete(settings); err != nil {
		return nil, err
	}
	if settings.Partitions != old.Hub.Partitions {
		return nil, invalid("PartitionCount", "it cannot be changed once the hub exists, since keys would move: create another")
	}
	profile.Created, profile.Updated = old.Profile.Created, now.UnixMicro()
	l.record.Hub, l.record.Profile = settings, profile
	l.journal.PutEntity(l.record)
	if settings.Retention != old.Hub.Retention {
		l.closeSegments()
	}
	for i := range l.partitions {
		p := &l.partitions[i]
		for j := range p.readers {
			p.readers[j].Group, _ = findGroup(settings, p.readers[j].Group) // its letter case may have changed
		}
		ended = append(ended, p.evict(func(r Reader) bool { return r.Group == "" })...)
	}
	return ended, nil
}
