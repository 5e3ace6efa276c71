package api

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/peeklock/peeklock/internal/eventlog"
	"github.com/peeklock/peeklock/internal/manage"
	"github.com/peeklock/peeklock/internal/wire"
)

var eventHubsRoutes = []route{
	plain("GET /eventhubs", "search skip limit", http.StatusOK, (*call).eventHubs),
	with("POST /eventhubs", "", http.StatusCreated, (*call).createEventHub),
	plain("GET /eventhub", "hub", http.StatusOK, (*call).getEventHub),
	with("PATCH /eventhub", "hub", http.StatusOK, (*call).updateEventHub),
	plain("DELETE /eventhub", "hub", http.StatusNoContent, (*call).deleteEventHub),

	plain("GET /eventhub/groups", "hub", http.StatusOK, (*call).consumerGroups),
	with("POST /eventhub/groups", "hub", http.StatusCreated, (*call).addConsumerGroup),
	plain("DELETE /eventhub/groups", "hub group", http.StatusNoContent, (*call).removeConsumerGroup),

	plain("GET /eventhub/partitions", "hub", http.StatusOK, (*call).partitions),
	plain("GET /eventhub/events", "hub partition from offset since last limit bodyLimit", http.StatusOK, (*call).browseHubEvents),
	with("POST /eventhub/events", "hub", http.StatusCreated, (*call).sendHubEvents),
}

// eventHub returns the first fault in the parameters too, so read those before it.
func (c *call) eventHub() (manage.Hub, error) {
	name := c.required("hub")
	if c.fault != nil {
		return manage.Hub{}, c.fault
	}
	return c.Manager.FindHub(name)
}

// surveyed is [call.eventHub] with the figures of its partitions.
func (c *call) surveyed() (manage.Hub, []eventlog.Figures, error) {
	h, err := c.eventHub()
	if err != nil {
		return h, nil, err
	}
	partitions, err := c.Manager.Partitions(c.ctx, h)
	return h, partitions, err
}

func (c *call) eventHubs() (wire.EventHubList, error) {
	skip, limit := c.page(1000)
	search := strings.ToLower(c.query.Get("search"))
	hubs := slices.DeleteFunc(c.Manager.Hubs(), func(h manage.Hub) bool { return !strings.Contains(strings.ToLower(h.Name), search) })
	list := wire.EventHubList{Now: c.now(), Total: len(hubs), Hubs: []wire.EventHub{}}
	if c.fault != nil {
		return list, c.fault
	}
	hubs = hubs[min(skip, len(hubs)):min(skip+limit, len(hubs))]
	patience, cancel := context.WithTimeout(c.ctx, answerTime)
	defer cancel()
	for i, partitions := range c.Manager.SurveyHubs(patience, hubs) {
		list.Hubs = append(list.Hubs, eventHubOf(hubs[i], partitions))
	}
	return list, nil
}

func eventHubOf(h manage.Hub, partitions []eventlog.Figures) wire.EventHub {
	out := wire.EventHub{
		Name: h.Name, PartitionCount: h.PartitionCount, Retention: h.Retention.String(), ConsumerGroups: h.ConsumerGroups,
		Created: h.Created, Updated: h.Updated, Unavailable: partitions == nil,
	}
	for i := range partitions {
		p := partitionOf(i, &partitions[i])
		out.Events, out.SizeInBytes = out.Events+p.Events, out.SizeInBytes+p.SizeInBytes
		out.Appended, out.Readers = out.Appended+p.LastSequenceNumber+1, out.Readers+len(p.Readers)
		if p.LastEnqueuedAt.After(out.LastEnqueuedAt) {
			out.LastEnqueuedAt = p.LastEnqueuedAt
		}
	}
	return out
}

func partitionOf(i int, f *eventlog.Figures) wire.Partition {
	p := wire.Partition{
		ID: strconv.Itoa(i), Events: f.Next - f.First, SizeInBytes: f.NextOffset - f.FirstOffset,
		FirstSequenceNumber: f.First, Readers: []wire.PartitionReader{},
	}
	if p.LastSequenceNumber, p.LastOffset = f.Last(); f.Next > 0 {
		p.LastEnqueuedAt = time.UnixMicro(f.LastTime).UTC()
	}
	for _, r := range f.Readers {
		p.Readers = append(p.Readers, wire.PartitionReader{Group: r.Group, Who: r.Who, OwnerLevel: r.OwnerLevel, Since: r.Since.UTC(), Behind: f.Behind(r)})
	}
	return p
}

func (c *call) describeEventHub(h manage.Hub, err error) (wire.EventHub, error) {
	if err != nil {
		return wire.EventHub{}, err
	}
	partitions, err := c.Manager.Partitions(c.ctx, h)
	return eventHubOf(h, partitions), err
}

func (c *call) getEventHub() (wire.EventHub, error) { return c.describeEventHub(c.eventHub()) }

// patchedHub refuses zeros, which in a spec would stand for the defaults.
func patchedHub(s manage.HubSpec, j wire.EventHubSettings) (_ manage.HubSpec, err error) {
	if j.PartitionCount != nil {
		if s.PartitionCount = *j.PartitionCount; s.PartitionCount == 0 {
			return s, wire.Invalid("partitionCount: 0 is out of range: use 1 or more")
		}
	}
	if j.Retention != nil {
		if s.Retention, err = wire.ParseDuration(*j.Retention); err != nil {
			return s, wire.Invalid("retention: %v", err)
		} else if s.Retention == 0 {
			return s, wire.Invalid("retention: it must end: use 1s to 90d")
		}
	}
	if j.ConsumerGroups != nil {
		s.ConsumerGroups = j.ConsumerGroups
	}
	return s, nil
}

func (c *call) createEventHub(in wire.NewEventHub) (wire.EventHub, error) {
	spec, err := patchedHub(manage.HubSpec{}, in.EventHubSettings)
	if err != nil {
		return wire.EventHub{}, err
	}
	return c.describeEventHub(c.Manager.CreateHub(c.ctx, in.Name, spec))
}

func (c *call) updateEventHub(in wire.EventHubSettings) (wire.EventHub, error) {
	h, err := c.eventHub()
	if err != nil {
		return wire.EventHub{}, err
	}
	return c.describeEventHub(c.Manager.EditHub(c.ctx, h, func(present manage.Hub) (manage.HubSpec, error) { return patchedHub(present.HubSpec, in) }))
}

func (c *call) deleteEventHub() (none, error) {
	h, err := c.eventHub()
	if err != nil {
		return none{}, err
	}
	return none{}, c.Manager.DeleteHub(context.WithoutCancel(c.ctx), h) // the log must have it even if the caller leaves
}

func (c *call) consumerGroups() (list wire.ConsumerGroupList, _ error) {
	h, partitions, err := c.surveyed()
	sums := map[string]eventlog.GroupFigures{}
	for i := range partitions {
		for name, g := range partitions[i].Groups() {
			sums[name] = eventlog.GroupFigures{Readers: sums[name].Readers + g.Readers, Behind: sums[name].Behind + g.Behind}
		}
	}
	for _, name := range h.ConsumerGroups {
		sum := sums[name]
		list.Groups = append(list.Groups, wire.ConsumerGroup{Name: name, Readers: sum.Readers, Behind: sum.Behind})
	}
	return list, err
}

func (c *call) addConsumerGroup(in wire.NewConsumerGroup) (wire.ConsumerGroup, error) {
	h, err := c.eventHub()
	if err == nil {
		err = c.Manager.AddConsumerGroup(c.ctx, h, in.Name)
	}
	return wire.ConsumerGroup{Name: in.Name}, err
}

func (c *call) removeConsumerGroup() (none, error) {
	group := c.required("group")
	h, err := c.eventHub()
	if err != nil {
		return none{}, err
	}
	return none{}, c.Manager.RemoveConsumerGroup(c.ctx, h, group)
}

func (c *call) partitions() (wire.PartitionList, error) {
	_, partitions, err := c.surveyed()
	list := wire.PartitionList{Now: c.now()}
	for i := range partitions {
		list.Partitions = append(list.Partitions, partitionOf(i, &partitions[i]))
	}
	return list, err
}
