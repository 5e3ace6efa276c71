package api

import "maps"

func init() {
	maps.Copy(operations, map[string][2]string{
		"GET /eventhubs":   {"listEventHubs", "List event hubs with their figures."},
		"POST /eventhubs":  {"createEventHub", "Create an event hub. No queue or topic may have its name."},
		"GET /eventhub":    {"getEventHub", "Get an event hub's settings and figures."},
		"PATCH /eventhub":  {"updateEventHub", "Change an event hub's retention or consumer groups. A shorter retention deletes older events at once."},
		"DELETE /eventhub": {"deleteEventHub", "Delete an event hub with its events."},

		"GET /eventhub/groups":    {"listConsumerGroups", "List an event hub's consumer groups with their figures."},
		"POST /eventhub/groups":   {"addConsumerGroup", "Add a consumer group."},
		"DELETE /eventhub/groups": {"removeConsumerGroup", "Remove a consumer group. Its readers are detached."},

		"GET /eventhub/partitions": {"listPartitions", "List an event hub's partitions with their readers."},
		"GET /eventhub/events":     {"browseHubEvents", "Browse a partition. A page may be short before the end: go on from next while the answer says more."},
		"POST /eventhub/events":    {"sendHubEvents", "Send events to one partition, all or none."},
	})
	own := map[string][2]string{
		"hub":       {"!string", "The event hub's name."},
		"group":     {"!string", "The consumer group's name."},
		"search":    {"string", "A part of the name, in any letter case."},
		"partition": {"!string", "The partition's id: 0 and up."},
		"offset":    {"integer", "The least offset."},
		"since":     {"string", "Start at the first event enqueued at or after this RFC 3339 time."},
		"last":      {"integer", "Start this many events before the end."},
	}
	for _, r := range eventHubsRoutes {
		for name, about := range own {
			parameters[r.method+" "+r.path+" "+name] = about
		}
	}
	parameters["GET /eventhub/events limit"] = [2]string{"integer", "50 unless given, and at most 1,000."}
	maps.Copy(needed, map[string][]string{"NewEventHub": {"name"}, "NewConsumerGroup": {"name"}, "HubSending": {"events"}})
}
