// Package depot is where a service keeps its work. A depot is a topic that no
// client can see, whose subscriptions are called lanes, with keyed records beside
// them. One actor owns all of it, so one [Depot.Update] can settle messages, send
// others and write records, all or none. Retries are abandons with a delay, timers
// are scheduled messages, and leases are locks: a service adds no mechanism of its own.
//
// A reset of the namespace deletes a depot's messages and records. What must
// outlast that goes in the detail of the depot or of a lane.
package depot

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/journal"
)

// Depot is a handle, which any number of goroutines may share.
type Depot struct {
	plumbing actors.Plumbing
	topic    *actors.Topic
}

// As much as any entity can have.
var roomy = journal.Settings{MaxSizeInMegabytes: 80 << 10, MaxMessageSizeInKilobytes: 100 << 10}

// Create adds a depot. Its name is spelled as a queue's, such as "taskhub/default",
// and its letter case does not count. The detail is stored as JSON.
func Create(ctx context.Context, namespace *actors.Namespace, name string, detail any) (*Depot, error) {
	profile, err := profileOf(detail)
	if err != nil {
		return nil, err
	}
	p := actors.Plumbing{Namespace: namespace}
	topic, err := p.CreateDepot(ctx, journal.Entity{Name: journal.DepotMark + name, Settings: roomy, Profile: *profile})
	if err != nil {
		return nil, err
	}
	return &Depot{p, topic}, nil
}

// Find returns a depot, or broker.ErrEntityNotFound. It does not wait.
func Find(namespace *actors.Namespace, name string) (*Depot, error) {
	p := actors.Plumbing{Namespace: namespace}
	topic, err := p.Depot(journal.DepotMark + name)
	if err != nil {
		return nil, err
	}
	return &Depot{p, topic}, nil
}

// Open is [Find], or else [Create].
func Open(ctx context.Context, namespace *actors.Namespace, name string, detail any) (*Depot, error) {
	d, err := Find(namespace, name)
	if errors.Is(err, broker.ErrEntityNotFound) {
		if d, err = Create(ctx, namespace, name, detail); errors.Is(err, broker.ErrEntityAlreadyExists) {
			return Find(namespace, name)
		}
	}
	return d, err
}

// List returns the depots whose names start with prefix, in name order.
func List(namespace *actors.Namespace, prefix string) (all []*Depot) {
	p := actors.Plumbing{Namespace: namespace}
	for _, topic := range p.Depots() {
		if strings.HasPrefix(topic.Name(), journal.DepotMark+prefix) {
			all = append(all, &Depot{p, topic})
		}
	}
	return all
}

// Name returns the name that it was created with.
func (d *Depot) Name() string { return strings.TrimPrefix(d.topic.Name(), journal.DepotMark) }

// Delete removes it with all that it holds. Its waiting receivers get broker.ErrEntityNotFound.
func (d *Depot) Delete(ctx context.Context) error { return d.plumbing.DeleteDepot(ctx, d.topic.Name()) }

// Detail reads the stored detail into v, without waiting.
func (d *Depot) Detail(v any) error { return readDetail(actors.QueueOf(d.topic), v) }

// SetDetail replaces the stored detail.
func (d *Depot) SetDetail(ctx context.Context, detail any) error {
	return d.update(ctx, actors.QueueOf(d.topic), roomy, detail)
}

// Target lets a transaction on a queue or another depot send here, exactly once.
// Such a message's To must be the [Address] of its lanes.
func (d *Depot) Target() actors.Target { return d.topic }

// Returned holds what [Tx.SendTo] sent to an entity that refused it, with the reason.
func (d *Depot) Returned() *actors.Queue { return d.topic.TransferDeadLetters() }

// Examine returns the figures of each lane, in one moment.
func (d *Depot) Examine(ctx context.Context) ([]command.Report, error) {
	reports, err := d.plumbing.Examine(ctx, actors.QueueOf(d.topic))
	return reports[min(1, len(reports)):], err
}

// Lane is one of a depot's queues.
type Lane struct {
	*actors.Queue
	name string
}

// LaneConfig is a lane's settings. By default a lock lasts until it is ended, as
// suits a consumer in the server, and deliveries and waiting have no limit. When
// the clock is advanced, it waits at each deadline for such consumers to catch up.
type LaneConfig struct {
	Sessions         bool
	LockDuration     time.Duration // at most 5 minutes
	MaxDeliveryCount int
	TimeToLive       time.Duration // an expired message is dead-lettered
	Detail           any           // stored as JSON
}

func (c LaneConfig) settings() journal.Settings {
	return journal.Settings{
		RequiresSession: c.Sessions, LockDuration: cmp.Or(c.LockDuration, journal.Unending),
		MaxDeliveryCount: cmp.Or(c.MaxDeliveryCount, math.MaxInt32), DefaultTimeToLive: c.TimeToLive, DeadLetterOnExpiration: true,
	}
}

// CreateLane adds a lane, up to 2,000 in all. Its name has no comma, and its letter case does not count.
func (d *Depot) CreateLane(ctx context.Context, name string, config LaneConfig) (*Lane, error) {
	profile, err := profileOf(config.Detail)
	if err != nil {
		return nil, err
	}
	return laneOf(d.plumbing.CreateSubscription(ctx, d.topic, journal.Subscription{Name: name, Settings: config.settings(), Profile: *profile}, nil))
}

// Lane returns a lane, or broker.ErrEntityNotFound. It does not wait.
func (d *Depot) Lane(name string) (*Lane, error) { return laneOf(d.topic.Subscription(name)) }

// OpenLane is [Depot.Lane], or else [Depot.CreateLane].
func (d *Depot) OpenLane(ctx context.Context, name string, config LaneConfig) (*Lane, error) {
	l, err := d.Lane(name)
	if errors.Is(err, broker.ErrEntityNotFound) {
		if l, err = d.CreateLane(ctx, name, config); errors.Is(err, broker.ErrEntityAlreadyExists) {
			return d.Lane(name)
		}
	}
	return l, err
}

// Lanes returns all lanes, in name order.
func (d *Depot) Lanes() (all []*Lane) {
	for _, s := range d.topic.Subscriptions() {
		l, _ := laneOf(s, nil)
		all = append(all, l)
	}
	return all
}

// UpdateLane replaces all of a lane's settings. Sessions must stay as it is.
func (d *Depot) UpdateLane(ctx context.Context, l *Lane, config LaneConfig) error {
	return d.update(ctx, l.Queue, config.settings(), config.Detail)
}

// DeleteLane removes a lane with its messages.
func (d *Depot) DeleteLane(ctx context.Context, name string) error {
	return d.topic.DeleteSubscription(ctx, name)
}

// Name returns the name that it was created with.
func (l *Lane) Name() string { return l.name }

// Detail reads the stored detail into v, without waiting.
func (l *Lane) Detail(v any) error { return readDetail(l.Queue, v) }

// Address is the To of a message of which each lane is to get a copy.
func Address(lanes ...*Lane) string {
	names := make([]string, len(lanes))
	for i, l := range lanes {
		names[i] = l.name
	}
	return strings.Join(names, ",")
}

func laneOf(s *actors.Subscription, err error) (*Lane, error) {
	if err != nil {
		return nil, err
	}
	return &Lane{s.Queue, actors.Plumbing{}.Record(s.Queue).Name}, nil
}

func (d *Depot) update(ctx context.Context, q *actors.Queue, settings journal.Settings, detail any) error {
	profile, err := profileOf(detail)
	if err != nil {
		return err
	}
	return d.plumbing.Update(ctx, q, &command.Update{Settings: settings, Profile: profile})
}

func profileOf(detail any) (*journal.Profile, error) {
	text, err := json.Marshal(detail)
	return &journal.Profile{Detail: text}, err
}

func readDetail(q *actors.Queue, v any) error {
	if err := json.Unmarshal(actors.Plumbing{}.Record(q).Profile.Detail, v); err != nil {
		return fmt.Errorf("the settings of %q cannot be read: %w", q.Name(), err)
	}
	return nil
}
