package cli

import (
	"cmp"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"

	"github.com/peeklock/peeklock/internal/client"
	"github.com/peeklock/peeklock/internal/wire"
)

const gridTopics = "/eventgrid/topics"

func (a *app) grid() *cobra.Command {
	topics := group("topic", "Manage Event Grid topics", a.createGridTopic(), a.updateGridTopic(),
		a.strict("list", "List the topics with their events", "", a.listGridTopics),
		a.onGridTopic("show GRIDTOPIC", "Show its counts and settings", "", a.showGridTopic),
		a.destructive(a.onGridTopic("delete GRIDTOPIC", "Delete it with its subscriptions and their events", "", a.deleteGridTopic)))
	cmd := group("grid", "Manage Event Grid, publish events, and look into their delivery",
		topics, a.gridSubscriptions(), a.publish(), a.gridEvents(), a.gridDeadLetters(),
		a.onGridTopic("keys GRIDTOPIC", "Print the endpoint and the keys that a publisher needs", "peeklock grid keys orders --json", a.showGridKeys))
	cmd.SuggestFor = []string{"eventgrid", "event-grid"}
	return cmd
}

func gridTopicRoute(name string) string { return gridTopics + "/" + url.PathEscape(name) }

func gridTopicName(t wire.GridTopic) string { return t.Name }

// onGridTopic makes a command whose first argument is a topic. run gets the others.
func (a *app) onGridTopic(use, short, example string, run func(t wire.GridTopic, rest []string) error) *cobra.Command {
	return a.strict(use, short, example, func(args []string) error {
		t, err := get[wire.GridTopic](a, gridTopicRoute(args[0]), nil)
		if client.Status(err) == http.StatusNotFound {
			all, err := get[wire.GridTopicList](a, gridTopics, nil)
			return cmp.Or(err, a.missing("Event Grid topic", args[0], namesOf(all.Topics, gridTopicName), "grid topic list"))
		} else if err != nil {
			return err
		}
		return run(t, args[1:])
	})
}

func (a *app) completeGrid(word string, earlier []string) []string {
	if word == "GRIDSUB" {
		t, _ := get[wire.GridTopic](a, gridTopicRoute(earlier[0]), nil)
		return namesOf(t.Subscriptions, gridSubscriptionName)
	}
	all, _ := get[wire.GridTopicList](a, gridTopics, nil)
	return namesOf(all.Topics, gridTopicName)
}

func addGridKeys(cmd *cobra.Command, s *wire.GridTopicSettings) *cobra.Command {
	cmd.Flags().StringVar(&s.Key, "key", "", "publishers may use this `KEY`; a new topic has a random one without it")
	cmd.Flags().StringVar(&s.SecondKey, "second-key", "", "or this `KEY`, so that one can be changed while the other is in use")
	return cmd
}

func (a *app) createGridTopic() *cobra.Command {
	var settings wire.GridTopicSettings
	cmd := a.strict("create NAME", "Create a topic", "peeklock grid topic create orders --schema CloudEventSchemaV1_0", func(args []string) error {
		route := gridTopicRoute(args[0])
		if old, err := get[wire.GridTopic](a, route, nil); err == nil {
			return errTaken("topic", old.Name, "choose another name, or change its keys with peeklock grid topic update")
		} else if client.Status(err) != http.StatusNotFound {
			return err
		}
		t, err := call[wire.GridTopic](a, http.MethodPut, route, nil, settings)
		if err != nil {
			return err
		}
		return a.say(t, "Created the %s topic %s, of %s.", t.Kind, t.Name, t.InputSchema)
	})
	cmd.Flags().StringVar(&settings.Kind, "kind", "", "its `KIND`: custom, which pushes (the default); namespace, which is pulled from; or system, for Service Bus's own events")
	cmd.Flags().StringVar(&settings.InputSchema, "schema", "", "a custom topic's input `SCHEMA`: EventGridSchema (the default) or CloudEventSchemaV1_0")
	return addGridKeys(cmd, &settings)
}

func (a *app) updateGridTopic() *cobra.Command {
	var settings wire.GridTopicSettings
	return addGridKeys(a.onGridTopic("update GRIDTOPIC", "Change its keys", `peeklock grid topic update orders --second-key "$(openssl rand -base64 32)"`,
		func(t wire.GridTopic, _ []string) error {
			if err := a.needsSetting(); err != nil {
				return err
			}
			t, err := call[wire.GridTopic](a, http.MethodPut, gridTopicRoute(t.Name), nil, settings)
			if err != nil {
				return err
			}
			return a.say(t, "Updated the topic %s.", t.Name)
		}), &settings)
}

func heldBy(subscriptions ...wire.GridSubscription) (undelivered, dead int) {
	for _, s := range subscriptions {
		undelivered, dead = undelivered+s.Pending+s.InFlight+s.Retrying, dead+s.DeadLetters
	}
	return undelivered, dead
}

func (a *app) listGridTopics([]string) error {
	list, err := get[wire.GridTopicList](a, gridTopics, nil)
	if err != nil {
		return err
	}
	return table(a, list.Topics, "No Event Grid topics.", "NAME,KIND,SCHEMA,SUBSCRIPTIONS,PUBLISHED,UNDELIVERED,DEAD", func(t wire.GridTopic) []any {
		undelivered, dead := heldBy(t.Subscriptions...)
		return []any{t.Name, t.Kind, t.InputSchema, len(t.Subscriptions), t.Published, undelivered, dead}
	})
}

func (a *app) showGridTopic(t wire.GridTopic, _ []string) error {
	return a.show(t, func(s *sheet) {
		undelivered, dead := heldBy(t.Subscriptions...)
		s.field("topic", t.Name)
		s.field("kind", t.Kind)
		s.field("schema", t.InputSchema)
		s.field("id", t.ID)
		s.field("subscriptions", len(t.Subscriptions))
		s.field("published", t.Published)
		s.field("unmatched", t.Unmatched)
		s.field("undelivered", undelivered)
		s.field("dead", dead)
	})
}

func (a *app) deleteGridTopic(t wire.GridTopic, _ []string) error {
	undelivered, dead := heldBy(t.Subscriptions...)
	if err := a.confirm("delete the Event Grid topic %s with %s and %s", t.Name, Quantity(len(t.Subscriptions), "subscription"), Quantity(undelivered+dead, "event")); err != nil {
		return err
	} else if err := a.api.Call(a.ctx, http.MethodDelete, gridTopicRoute(t.Name), nil, nil, nil); err != nil {
		return err
	}
	return a.say(t, "Deleted the topic %s.", t.Name)
}

func (a *app) showGridKeys(t wire.GridTopic, _ []string) error {
	keys, err := get[wire.GridKeys](a, gridTopicRoute(t.Name)+"/keys", nil)
	if err != nil {
		return err
	}
	return a.show(keys, func(s *sheet) {
		s.field("endpoint", keys.Endpoint)
		s.field("key", keys.Key)
		s.field("second key", keys.SecondKey)
	})
}
