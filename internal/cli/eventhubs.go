package cli

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/peeklock/peeklock/internal/client"
	"github.com/peeklock/peeklock/internal/wire"
)

func (a *app) eventHubs() *cobra.Command {
	return group("eventhub", "Manage event hubs, and send and read their events",
		a.createEventHub(), a.updateEventHub(),
		a.strict("list", "List the event hubs with their events", "", func([]string) error {
			hubs, err := a.allEventHubs()
			if err != nil {
				return err
			}
			return table(a, hubs, "No event hubs.", "NAME,PARTITIONS,GROUPS,RETENTION,EVENTS,BYTES,READERS", func(h wire.EventHub) []any {
				figures := []any{h.Events, h.SizeInBytes, h.Readers}
				if h.Unavailable {
					figures = []any{"?", "?", "?"}
				}
				return append([]any{h.Name, h.PartitionCount, len(h.ConsumerGroups), h.Retention}, figures...)
			})
		}),
		a.onEventHub("show EVENTHUB", "Show its counts and settings", "", a.showEventHub),
		a.destructive(a.onEventHub("delete EVENTHUB", "Delete it with its events", "", func(h wire.EventHub, _ []string) error {
			if err := a.confirm("delete the event hub %s with %s", h.Name, Quantity(int(h.Events), "event")); err != nil {
				return err
			} else if err := a.api.Call(a.ctx, http.MethodDelete, "/eventhub", params("hub", h.Name), nil, nil); err != nil {
				return err
			}
			return a.say(h, "Deleted the event hub %s.", h.Name)
		})),
		a.onEventHub("partitions EVENTHUB", "List what each partition holds, and who reads it", "", a.showPartitions),
		a.consumerGroups(), a.sendToHub(), a.readHub())
}

// onEventHub makes a command whose first argument is a hub. run gets the others.
func (a *app) onEventHub(use, short, example string, run func(h wire.EventHub, rest []string) error) *cobra.Command {
	return a.strict(use, short, example, func(args []string) error {
		h, err := a.findEventHub(args[0])
		if err != nil {
			return err
		}
		return run(h, args[1:])
	})
}

func (a *app) findEventHub(name string) (wire.EventHub, error) {
	h, err := get[wire.EventHub](a, "/eventhub", params("hub", name))
	if client.Status(err) == http.StatusNotFound {
		all, err := a.allEventHubs()
		return h, cmp.Or(err, a.missing("event hub", name, namesOf(all, eventHubName), "eventhub list"))
	}
	return h, err
}

func eventHubName(h wire.EventHub) string { return h.Name }

func (a *app) allEventHubs() (all []wire.EventHub, err error) {
	for {
		page, err := get[wire.EventHubList](a, "/eventhubs", params("skip", len(all), "limit", pageSize))
		if all = append(all, page.Hubs...); err != nil || len(page.Hubs) == 0 || len(all) >= page.Total {
			return all, err
		}
	}
}

func (a *app) completeEventHubs(word string, earlier []string) []string {
	if word == "GROUP" {
		h, _ := get[wire.EventHub](a, "/eventhub", params("hub", earlier[0]))
		return h.ConsumerGroups
	}
	all, _ := a.allEventHubs()
	return namesOf(all, eventHubName)
}

func (a *app) createEventHub() *cobra.Command {
	var (
		partitions int
		retention  string
		groups     []string
	)
	cmd := a.strict("create NAME", "Create an event hub", "peeklock eventhub create clicks --partitions 8 --retention 7d --groups billing,search", func(args []string) error {
		in := wire.NewEventHub{Name: args[0], EventHubSettings: wire.EventHubSettings{ConsumerGroups: groups}}
		override(a, "partitions", &in.PartitionCount, &partitions)
		override(a, "retention", &in.Retention, &retention)
		h, err := call[wire.EventHub](a, http.MethodPost, "/eventhubs", nil, in)
		if err != nil {
			return err
		}
		return a.say(h, "Created the event hub %s with %s.", h.Name, Quantity(h.PartitionCount, "partition"))
	})
	cmd.Flags().IntVar(&partitions, "partitions", 0, "it has `N` partitions, for good (default 4)")
	cmd.Flags().StringVar(&retention, "retention", "", "keep events for this `DURATION` (default 1d)")
	cmd.Flags().StringSliceVar(&groups, "groups", nil, "add consumer groups with these `NAMES`, with commas, to $Default")
	return cmd
}

func (a *app) updateEventHub() *cobra.Command {
	var retention string
	cmd := a.onEventHub("update EVENTHUB", "Change how long it keeps events; its partitions are fixed", "peeklock eventhub update clicks --retention 30d", func(h wire.EventHub, _ []string) error {
		if err := a.needsSetting(); err != nil {
			return err
		}
		h, err := call[wire.EventHub](a, http.MethodPatch, "/eventhub", params("hub", h.Name), wire.EventHubSettings{Retention: &retention})
		if err != nil {
			return err
		}
		return a.say(h, "Updated the event hub %s.", h.Name)
	})
	cmd.Flags().StringVar(&retention, "retention", "", "keep events for this `DURATION`; older ones are deleted at once")
	return cmd
}

func (a *app) showEventHub(h wire.EventHub, _ []string) error {
	return a.show(h, func(s *sheet) {
		s.field("event hub", h.Name)
		s.field("events", h.Events)
		s.field("bytes", h.SizeInBytes)
		s.field("last enqueued", h.LastEnqueuedAt)
		s.field("readers", h.Readers)
		s.field("partitions", h.PartitionCount)
		s.field("retention", h.Retention)
		s.field("groups", strings.Join(h.ConsumerGroups, ","))
	})
}

func (a *app) partitionsOf(hub string) ([]wire.Partition, error) {
	list, err := get[wire.PartitionList](a, "/eventhub/partitions", params("hub", hub))
	return list.Partitions, err
}

func (a *app) showPartitions(h wire.EventHub, _ []string) error {
	partitions, err := a.partitionsOf(h.Name)
	if err != nil {
		return err
	}
	return table(a, partitions, "", "PARTITION,EVENTS,BYTES,FIRST,LAST,LAST OFFSET,LAST ENQUEUED,READERS", func(p wire.Partition) []any {
		span := []any{p.FirstSequenceNumber, p.LastSequenceNumber, p.LastOffset}
		if p.Events == 0 {
			span = []any{"", "", ""}
		}
		readers := namesOf(p.Readers, func(r wire.PartitionReader) string { return fmt.Sprintf("%s (%d behind)", r.Group, r.Behind) })
		return slices.Concat([]any{p.ID, p.Events, p.SizeInBytes}, span, []any{p.LastEnqueuedAt, strings.Join(readers, ", ")})
	})
}

func (a *app) consumerGroups() *cobra.Command {
	return group("group", "Manage a hub's consumer groups",
		a.onEventHub("create EVENTHUB NAME", "Add a consumer group", "peeklock eventhub group create clicks billing", func(h wire.EventHub, rest []string) error {
			g, err := call[wire.ConsumerGroup](a, http.MethodPost, "/eventhub/groups", params("hub", h.Name), wire.NewConsumerGroup{Name: rest[0]})
			if err != nil {
				return err
			}
			return a.say(g, "Created the consumer group %s of %s.", g.Name, h.Name)
		}),
		a.onEventHub("list EVENTHUB", "List the consumer groups with their readers", "", func(h wire.EventHub, _ []string) error {
			groups, err := a.groupsOf(h)
			if err != nil {
				return err
			}
			return table(a, groups, "", "NAME,READERS,BEHIND", func(g wire.ConsumerGroup) []any { return []any{g.Name, g.Readers, g.Behind} })
		}),
		a.destructive(a.onEventHub("delete EVENTHUB GROUP", "Delete a consumer group, and detach its readers", "", a.deleteGroup)))
}

func (a *app) groupsOf(h wire.EventHub) ([]wire.ConsumerGroup, error) {
	list, err := get[wire.ConsumerGroupList](a, "/eventhub/groups", params("hub", h.Name))
	return list.Groups, err
}

func (a *app) deleteGroup(h wire.EventHub, rest []string) error {
	groups, err := a.groupsOf(h)
	i := slices.IndexFunc(groups, func(g wire.ConsumerGroup) bool { return strings.EqualFold(g.Name, rest[0]) })
	if i < 0 {
		return cmp.Or(err, a.missing("consumer group", rest[0], h.ConsumerGroups, "eventhub group list "+h.Name))
	}
	g := groups[i]
	if err := a.confirm("delete the consumer group %s of %s, which has %s,", g.Name, h.Name, Quantity(g.Readers, "reader")); err != nil {
		return err
	} else if err := a.api.Call(a.ctx, http.MethodDelete, "/eventhub/groups", params("hub", h.Name, "group", g.Name), nil, nil); err != nil {
		return err
	}
	return a.say(g, "Deleted the consumer group %s of %s.", g.Name, h.Name)
}
