package manage

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/eventlog"
	"github.com/peeklock/peeklock/internal/journal"
)

const hubKind Kind = journal.KindHub

// HubSpec is all that a client can set on an event hub.
type HubSpec struct {
	PartitionCount int           // zero means 4; it is fixed at creation
	ConsumerGroups []string      // "$Default" is added if it is missing
	Retention      time.Duration // zero means one day
	Keys           []Key
}

// Hub is an event hub as it stood when it was looked up.
type Hub struct {
	Name string
	HubSpec
	Created, Updated time.Time

	// Handle takes the commands of a hub, and can be the target of a transaction.
	Handle *actors.Queue
}

func (s HubSpec) settings() *journal.Hub {
	return &journal.Hub{Partitions: s.PartitionCount, Groups: s.ConsumerGroups, Retention: s.Retention}
}

// Validate returns a broker.FieldError for the first field that is wrong, the name among them.
func (s HubSpec) Validate(name string) error {
	_, err := eventlog.Complete(s.settings())
	return cmp.Or(eventlog.ValidateName(name), err, Spec{Keys: s.Keys}.Validate(hubKind))
}

// Partition reads the id of one of the hub's partitions.
func (h Hub) Partition(id string) (int, error) { return eventlog.ParsePartition(h.settings(), id) }

// SplitHubPath parts an address such as "hub/Partitions/0" into what would be its
// hub and the rest. It reports false for a path that can only be another entity's.
func SplitHubPath(path string) (hub string, rest []string, ok bool) {
	segments := strings.Split(path, "/")
	ok = len(segments) == 1 || slices.Contains([]string{"partitions", "consumergroups", "publishers"}, strings.ToLower(segments[1]))
	return segments[0], segments[1:], ok
}

// OwnedByHub reports whether a path is an event hub's, or below one and no queue's or topic's.
func (m *Manager) OwnedByHub(path string) bool {
	owner := m.ownerOf(scopeOf(path))
	return owner != nil && m.plumbing.Record(owner).Hub != nil
}

// FindHub returns the event hub with that name, in any letter case. It does not wait for an actor.
func (m *Manager) FindHub(name string) (Hub, error) {
	q, err := m.plumbing.Hub(name)
	if err != nil {
		return Hub{}, err
	}
	return m.describeHub(q), nil
}

// Hubs returns all event hubs, in name order.
func (m *Manager) Hubs() (all []Hub) {
	for _, q := range m.plumbing.Hubs() {
		all = append(all, m.describeHub(q))
	}
	return all
}

func (m *Manager) describeHub(q *actors.Queue) Hub {
	r := m.plumbing.Record(q)
	return Hub{
		Name: r.Name, Handle: q, Created: timeOf(r.Profile.Created), Updated: timeOf(r.Profile.Updated),
		HubSpec: HubSpec{r.Hub.Partitions, slices.Clone(r.Hub.Groups), r.Hub.Retention, specOf(hubKind, r).Keys},
	}
}

// CreateHub adds an event hub, and returns once it is stored.
func (m *Manager) CreateHub(ctx context.Context, name string, spec HubSpec) (Hub, error) {
	record, err := m.record(hubKind, Spec{Keys: spec.Keys}, nil)
	if err = cmp.Or(spec.Validate(name), err); err != nil {
		return Hub{}, err
	}
	q, err := m.plumbing.Create(ctx, journal.Entity{Kind: journal.KindHub, Name: name, Hub: spec.settings(), Profile: record.Profile})
	if err != nil {
		return Hub{}, err
	}
	return m.describeHub(q), m.logged(ctx, "created", hubKind, name, nil)
}

// EditHub is [Manager.Edit] for an event hub. The readers of a group that goes are detached.
func (m *Manager) EditHub(ctx context.Context, h Hub, change func(present Hub) (HubSpec, error)) (Hub, error) {
	done, err := m.awaitTurn(ctx, h.Name)
	if err != nil {
		return Hub{}, err
	}
	defer done()
	h = m.describeHub(h.Handle)
	before := slices.Clone(h.Keys)
	spec, err := change(h)
	if err != nil {
		return Hub{}, err
	}
	spec.PartitionCount = cmp.Or(spec.PartitionCount, h.PartitionCount)
	record, err := m.record(hubKind, Spec{Keys: spec.Keys}, before)
	if err == nil {
		_, err = m.plumbing.Change(ctx, h.Handle, "update", &command.UpdateHub{Settings: spec.settings(), Profile: record.Profile})
	}
	if err != nil {
		return Hub{}, err
	}
	return m.describeHub(h.Handle), m.logged(ctx, "updated", hubKind, h.Name, nil)
}

// AddConsumerGroup gives an event hub one more consumer group.
func (m *Manager) AddConsumerGroup(ctx context.Context, h Hub, name string) error {
	_, err := m.EditHub(ctx, h, func(present Hub) (spec HubSpec, err error) {
		spec = present.HubSpec
		spec.ConsumerGroups, err = eventlog.WithGroup(spec.ConsumerGroups, name)
		return spec, err
	})
	return err
}

// RemoveConsumerGroup removes a consumer group, and detaches its readers.
func (m *Manager) RemoveConsumerGroup(ctx context.Context, h Hub, name string) error {
	_, err := m.EditHub(ctx, h, func(present Hub) (spec HubSpec, err error) {
		spec = present.HubSpec
		spec.ConsumerGroups, err = eventlog.WithoutGroup(spec.ConsumerGroups, name)
		return spec, err
	})
	return err
}

// DeleteHub removes an event hub with all its events.
func (m *Manager) DeleteHub(ctx context.Context, h Hub) error {
	return m.logged(ctx, "deleted", hubKind, h.Name, m.plumbing.DeleteHub(ctx, h.Name))
}

// Partitions asks a hub's actor what each partition holds, and who reads it.
func (m *Manager) Partitions(ctx context.Context, h Hub) ([]eventlog.Figures, error) {
	reply, err := m.plumbing.Ask(ctx, h.Handle, "survey", &command.SurveyHub{})
	if err != nil {
		return nil, err
	}
	return reply.Hub.Partitions, nil
}

// SurveyHubs is [Manager.Partitions] for many hubs at once. One that does not answer before ctx ends has nil.
func (m *Manager) SurveyHubs(ctx context.Context, hubs []Hub) [][]eventlog.Figures {
	all := make([][]eventlog.Figures, len(hubs))
	var group errgroup.Group
	group.SetLimit(64)
	for i := range hubs {
		group.Go(func() (err error) {
			all[i], err = m.Partitions(ctx, hubs[i])
			return err
		})
	}
	_ = group.Wait() // one hub's trouble must not hide the others
	return all
}
