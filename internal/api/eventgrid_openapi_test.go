package api

import "maps"

func init() {
	const topic, subscription = gridTopicPath, gridSubscriptionPath
	maps.Copy(operations, map[string][2]string{
		"GET /eventgrid/topics":     {"listGridTopics", "List Event Grid topics with their subscriptions and figures."},
		"GET " + topic:              {"getGridTopic", "Get an Event Grid topic with its subscriptions and figures."},
		"PUT " + topic:              {"putGridTopic", "Create an Event Grid topic, or change its keys."},
		"DELETE " + topic:           {"deleteGridTopic", "Delete an Event Grid topic with its subscriptions and their events."},
		"GET " + topic + "/keys":    {"getGridKeys", "Get the endpoint and the keys that a publisher needs."},
		"POST " + topic + "/events": {"publishGridEvents", "Publish events, all or none."},

		"GET " + subscription:    {"getGridSubscription", "Get an event subscription with its figures, and without its secrets."},
		"PUT " + subscription:    {"putGridSubscription", "Create an event subscription, or replace its properties. A webhook gets the handshake first, which may take 30 seconds. If that fails, nothing changes."},
		"DELETE " + subscription: {"deleteGridSubscription", "Delete an event subscription with its events and dead letters."},

		"GET " + subscription + "/events":               {"browseGridEvents", "Browse the events that are not yet delivered, with their attempts."},
		"GET " + subscription + "/deadletters":          {"browseGridDeadLetters", "Browse dead letters, with their attempts."},
		"POST " + subscription + "/deadletters/replay":  {"replayGridDeadLetters", "Give dead letters back to this subscription alone. Each has all its attempts and its time to live again."},
		"POST " + subscription + "/deadletters/discard": {"discardGridDeadLetters", "Delete dead letters."},
	})
	limit := [2]string{"integer", "50 unless given, and at most 250."}
	maps.Copy(parameters, map[string][2]string{
		"{topic}": {"!string", "The Event Grid topic's name."}, "{subscription}": {"!string", "The event subscription's name."},

		"GET " + subscription + "/events limit": limit, "GET " + subscription + "/deadletters limit": limit,
	})
	needed["GridPublishing"] = []string{"events"}
}
