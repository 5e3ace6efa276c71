package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/peeklock/peeklock/internal/wire"
)

func (a *app) gridSubscriptions() *cobra.Command {
	return group("subscription", "Manage a topic's event subscriptions", a.subscribe(),
		a.onGridTopic("list GRIDTOPIC", "List them with their events", "", a.listGridSubscriptions),
		a.onGridSubscription("show GRIDTOPIC GRIDSUB", "Show its counts, its problem and its properties", "", a.showGridSubscription),
		a.destructive(a.onGridSubscription("delete GRIDTOPIC GRIDSUB", "Delete it with its events and dead letters", "", a.unsubscribe)))
}

// subscribed is a subscription with its place.
type subscribed struct {
	wire.GridSubscription
	topic string
}

func gridSubscriptionRoute(topic, name string) string {
	return gridTopicRoute(topic) + "/subscriptions/" + url.PathEscape(name)
}

func (s subscribed) route() string  { return gridSubscriptionRoute(s.topic, s.Name) }
func (s subscribed) String() string { return s.topic + "/" + s.Name }

func gridSubscriptionName(s wire.GridSubscription) string { return s.Name }

func subscriptionOf(t wire.GridTopic, name string) (subscribed, bool) {
	for _, s := range t.Subscriptions {
		if strings.EqualFold(s.Name, name) {
			return subscribed{s, t.Name}, true
		}
	}
	return subscribed{}, false
}

// onGridSubscription makes a command whose first arguments are a topic and its
// subscription. They may also be one argument, as messages print them: orders/billing.
func (a *app) onGridSubscription(use, short, example string, run func(s subscribed, rest []string) error) *cobra.Command {
	cmd := a.onGridTopic(use, short, example, func(t wire.GridTopic, rest []string) error {
		s, ok := subscriptionOf(t, rest[0])
		if !ok {
			return a.missing("event subscription", rest[0], namesOf(t.Subscriptions, gridSubscriptionName), "grid subscription list "+t.Name)
		}
		return run(s, rest[1:])
	})
	return takingGridPath(cmd)
}

// takingGridPath splits a first argument at its slash, which no topic's name has.
func takingGridPath(cmd *cobra.Command) *cobra.Command {
	split := func(next func(*cobra.Command, []string) error) func(*cobra.Command, []string) error {
		return func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				args = append(strings.SplitN(args[0], "/", 2), args[1:]...)
			}
			return next(cmd, args)
		}
	}
	cmd.Args, cmd.RunE = split(cmd.Args), split(cmd.RunE)
	return cmd
}

func errTaken(noun, name, advice string) error {
	return fmt.Errorf("the %s %s exists already: %s", noun, name, advice)
}

// subscribing is the flags that stand for Azure's properties.
type subscribing struct {
	webhook, queue, topic, hub string
	types                      []string
	prefix, suffix, schema     string
	attempts                   int
	life                       string
}

var subscribingFlags = strings.Fields("webhook queue topic eventhub types subject-begins-with subject-ends-with schema max-attempts ttl")

func (a *app) subscribe() *cobra.Command {
	var (
		given   subscribing
		file    string
		replace bool
	)
	const example = `peeklock grid subscription create orders billing --webhook http://localhost:8080/events --types Order.Placed
peeklock grid subscription create orders archive --eventhub history
peeklock grid subscription create orders audit --file properties.json`
	cmd := a.onGridTopic("create GRIDTOPIC NAME", "Create a subscription, or change one with --replace; a webhook must answer the handshake", example, func(t wire.GridTopic, rest []string) error {
		old, exists := subscriptionOf(t, rest[0])
		if exists && !replace {
			return errTaken("subscription", old.String(), "add --replace to give it these properties, and keep its events")
		}
		var (
			settings wire.GridSubscriptionSettings
			err      error
		)
		if file != "" {
			settings.Properties, err = a.propertiesIn(file)
		} else {
			settings.Properties, err = given.properties(t)
		}
		if err != nil {
			return err
		}
		s, err := call[wire.GridSubscription](a, http.MethodPut, gridSubscriptionRoute(t.Name, rest[0]), nil, settings)
		if err != nil {
			return err
		} else if s.Problem != "" {
			a.remark("Warning: %s.", s.Problem)
		} else if err := a.checkDestination(storedDestination(s)); err != nil {
			a.remark("Warning: deliveries will fail, since %v", err)
		}
		return a.say(s, "%s the subscription %s of %s.", map[bool]string{false: "Created", true: "Replaced"}[exists], s.Name, t.Name)
	})
	flags := cmd.Flags()
	flags.StringVar(&given.webhook, "webhook", "", "deliver to this `URL`")
	flags.StringVar(&given.queue, "queue", "", "deliver to this Service Bus `QUEUE`")
	flags.StringVar(&given.topic, "topic", "", "deliver to this Service Bus `TOPIC`")
	flags.StringVar(&given.hub, "eventhub", "", "deliver to this `EVENTHUB`")
	flags.StringSliceVar(&given.types, "types", nil, "only events of these `TYPES`, with commas")
	flags.StringVar(&given.prefix, "subject-begins-with", "", "only events whose subject begins with this `TEXT`")
	flags.StringVar(&given.suffix, "subject-ends-with", "", "only events whose subject ends with this `TEXT`")
	flags.StringVar(&given.schema, "schema", "", "deliver in this `SCHEMA` (default: the topic's)")
	flags.IntVar(&given.attempts, "max-attempts", 0, "dead-letter an event after `N` attempts (default 30, or 10 of a namespace topic)")
	flags.StringVar(&given.life, "ttl", "", "or after this `DURATION`, in whole minutes (default 1d, or 7d of a namespace topic)")
	flags.StringVar(&file, "file", "", "take Azure's subscription properties from a JSON `FILE`, in place of the other flags; - is standard input")
	flags.BoolVar(&replace, "replace", false, "if it exists, replace all its properties, and keep its events")
	return takingGridPath(cmd)
}

// propertiesIn takes a file of properties, or of a whole resource that has them.
func (a *app) propertiesIn(file string) (json.RawMessage, error) {
	if i := slices.IndexFunc(subscribingFlags, a.given); i >= 0 {
		return nil, fmt.Errorf("--file has all the properties: leave out --%s, and say it there", subscribingFlags[i])
	}
	text, err := a.content(nil, file)
	if err != nil {
		return nil, err
	}
	var resource wire.GridSubscriptionSettings
	if err := json.Unmarshal([]byte(text), &resource); err != nil {
		return nil, fmt.Errorf(`%s is no JSON object (%w): write it as {"destination": {...}, "filter": {...}}`, file, err)
	} else if resource.Properties != nil {
		return resource.Properties, nil
	}
	return json.RawMessage(text), nil
}

// fields is a JSON object that leaves out what was not given.
type fields map[string]any

func (f fields) MarshalJSON() ([]byte, error) {
	given := maps.Clone(map[string]any(f))
	maps.DeleteFunc(given, func(_ string, v any) bool {
		text, _ := json.Marshal(v) // if it fails, so does the whole
		return slices.Contains([]string{`""`, "0", "null", "{}", "[]"}, string(text))
	})
	return json.Marshal(given)
}

func (s subscribing) properties(t wire.GridTopic) (json.RawMessage, error) {
	life, err := wire.ParseDuration(cmp.Or(s.life, "0s"))
	if s.life != "" && (err != nil || life < time.Minute || life%time.Minute != 0) {
		return nil, fmt.Errorf("--ttl %.60q will not do: give whole minutes, such as 90m or 1d", s.life)
	}
	minutes := int(life / time.Minute)
	var destinations []fields
	for kind, name := range map[string]string{"ServiceBusQueue": s.queue, "ServiceBusTopic": s.topic, "EventHub": s.hub, "WebHook": s.webhook} {
		if key := "resourceId"; name != "" {
			if kind == "WebHook" {
				key = "endpointUrl"
			}
			destinations = append(destinations, fields{"endpointType": kind, "properties": fields{key: name}})
		}
	}
	switch pulled := t.Kind == "namespace"; {
	case pulled && len(destinations) > 0:
		return nil, fmt.Errorf("%s is a namespace topic, whose receivers pull: leave out the destination", t.Name)
	case pulled:
		return json.Marshal(s.pulled(minutes))
	case len(destinations) != 1:
		return nil, errors.New("it needs one destination: give --webhook, --queue, --topic or --eventhub, or else --file")
	}
	return json.Marshal(fields{
		"destination": destinations[0], "eventDeliverySchema": s.schema,
		"filter":      fields{"includedEventTypes": s.types, "subjectBeginsWith": s.prefix, "subjectEndsWith": s.suffix},
		"retryPolicy": fields{"maxDeliveryAttempts": s.attempts, "eventTimeToLiveInMinutes": minutes},
	})
}

// pulled says the same in the words of a namespace topic.
func (s subscribing) pulled(minutes int) fields {
	var filters []fields
	for _, f := range [][2]string{{"StringBeginsWith", s.prefix}, {"StringEndsWith", s.suffix}} {
		if f[1] != "" {
			filters = append(filters, fields{"operatorType": f[0], "key": "subject", "values": f[1:]})
		}
	}
	queue := fields{"maxDeliveryCount": s.attempts}
	if minutes > 0 {
		queue["eventTimeToLive"] = fmt.Sprintf("PT%dM", minutes)
	}
	return fields{
		"eventDeliverySchema": s.schema, "deliveryConfiguration": fields{"deliveryMode": "Queue", "queue": queue},
		"filtersConfiguration": fields{"includedEventTypes": s.types, "filters": filters},
	}
}

func (a *app) listGridSubscriptions(t wire.GridTopic, _ []string) error {
	err := table(a, t.Subscriptions, "No subscriptions.", "NAME,STATE,PENDING,IN FLIGHT,RETRYING,DEAD,DESTINATION", func(s wire.GridSubscription) []any {
		return []any{s.Name, s.State, s.Pending, s.InFlight, s.Retrying, s.DeadLetters, destinationOf(s)}
	})
	for _, s := range t.Subscriptions {
		if s.Problem != "" && !a.json {
			a.remark("%s: %s.", s.Name, s.Problem)
		}
	}
	return err
}

func tallies(counts map[string]uint64) string {
	return strings.Join(namesOf(slices.Sorted(maps.Keys(counts)), func(name string) string { return fmt.Sprint(name, " ", counts[name]) }), ", ")
}

func (a *app) showGridSubscription(sub subscribed, _ []string) error {
	return a.show(sub.GridSubscription, func(s *sheet) {
		s.field("subscription", sub.String())
		s.field("destination", destinationOf(sub.GridSubscription))
		s.field("state", sub.State)
		s.field("problem", sub.Problem)
		s.field("pending", sub.Pending)
		s.field("in flight", sub.InFlight)
		s.field("retrying", sub.Retrying)
		s.field("dead", sub.DeadLetters)
		s.field("oldest", sub.Oldest)
		s.field("matched", sub.Matched)
		s.field("attempts", tallies(sub.Outcomes))
		s.field("dead-lettered", tallies(sub.DeadReasons))
		s.document(sub.Properties)
	})
}

// unescapeMarkup undoes what the server's encoder does to JSON for the sake of browsers.
var unescapeMarkup = strings.NewReplacer(`\\`, `\\`, `\u003c`, "<", `\u003e`, ">", `\u0026`, "&")

// document adds JSON below the fields, indented.
func (s *sheet) document(text json.RawMessage) {
	indented := text
	if spread := new(bytes.Buffer); json.Indent(spread, text, "", "  ") == nil {
		indented = spread.Bytes()
	}
	s.row("")
	for line := range strings.SplitSeq(unescapeMarkup.Replace(string(indented)), "\n") {
		s.row(line)
	}
}

func (a *app) unsubscribe(s subscribed, _ []string) error {
	undelivered, dead := heldBy(s.GridSubscription)
	if err := a.confirm("delete the subscription %s with %s and %s", s, Quantity(undelivered, "undelivered event"), Quantity(dead, "dead letter")); err != nil {
		return err
	} else if err := a.api.Call(a.ctx, http.MethodDelete, s.route(), nil, nil, nil); err != nil {
		return err
	}
	return a.say(s.GridSubscription, "Deleted the subscription %s of %s.", s.Name, s.topic)
}
