package eventgrid

import (
	"cmp"
	"encoding/json"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/peeklock/peeklock/internal/depot"
	"github.com/peeklock/peeklock/internal/eventgrid/event"
	"github.com/peeklock/peeklock/internal/eventgrid/sink"
	"github.com/peeklock/peeklock/internal/outbound"
	"github.com/peeklock/peeklock/internal/wire"
)

// The types of destination.
const (
	toWebhook = "WebHook"
	toQueue   = "ServiceBusQueue"
	toTopic   = "ServiceBusTopic"
	toHub     = "EventHub"
	toInbox   = "LogicApp" // only through [Service.KeepInboxes]
)

// terms is a subscription's properties, checked and ready for use.
type terms struct {
	properties
	matcher *event.Matcher
	retry   retryRule
	queue   depot.LaneConfig
	sink    sink.Sink // nil if there is none
}

// CheckSubscription returns a subscription's properties as they would be stored, or
// what [Topic.Declare] would refuse. The topic's settings come from [CheckTopic]. It
// needs no server, and calls nobody. dev allows what --dev does.
func CheckSubscription(topic wire.GridTopicSettings, name string, text []byte, dev bool) (json.RawMessage, error) {
	calls := outbound.New(outbound.Options{Dev: dev})
	defer calls.Close()
	t, err := readTerms(topic, name, text, calls)
	return t.json(), err
}

// readTerms adds the checks that are for users alone, and that a stored
// subscription is spared because they depend on how the server was started.
func readTerms(topic wire.GridTopicSettings, name string, text []byte, calls *outbound.Client) (terms, error) {
	p, err := readProperties(text)
	if err = cmp.Or(checkName(name, 64), err); err != nil {
		return terms{}, err
	}
	if d := p.Destination; d != nil {
		if d.Type, err = endpointType(d.Type); err != nil {
			return terms{}, err
		}
		d.BaseURL = ""
		if err := calls.Check(d.URL); err != nil && d.URL != "" {
			return terms{}, invalid("destination.properties.endpointUrl", "%v", err)
		}
	}
	t, err := compile(topic, p)
	if err == nil {
		t.sink, err = p.DeadLetter.open(calls)
	}
	return t, err
}

func compile(topic wire.GridTopicSettings, p properties) (t terms, err error) {
	input := event.Schema(topic.InputSchema)
	if p.Schema, err = event.ParseSchema(string(cmp.Or(p.Schema, input))); err == nil {
		err = input.DeliversAs(p.Schema)
	}
	t.properties = p
	switch {
	case err != nil:
		return t, invalid("eventDeliverySchema", "%v", err)
	case topic.Kind == Namespace:
		return t, t.compilePull()
	case p.Pull != nil || !reflect.ValueOf(p.PullFilter).IsZero():
		return t, invalid("properties", "deliveryConfiguration and filtersConfiguration are for a namespace topic: here use destination and filter")
	case p.Destination == nil:
		return t, invalid("destination", `it is required: add one, such as {"endpointType": "WebHook", "properties": {"endpointUrl": "https://..."}}`)
	}
	if t.matcher, err = p.Filter.Compile(); err != nil {
		return t, invalid("filter", "%v", err)
	}
	if topic.Kind == System {
		err = checkSystemTypes(p.Filter.IncludedEventTypes)
	}
	return t, cmp.Or(err, p.Destination.check(), t.retry.set(p.RetryPolicy))
}

func (t *terms) compilePull() (err error) {
	if t.Destination != nil || !reflect.ValueOf(t.Filter).IsZero() || !reflect.ValueOf(t.RetryPolicy).IsZero() {
		return invalid("properties", "destination, filter and retryPolicy are for a custom topic: here use deliveryConfiguration and filtersConfiguration")
	}
	if t.matcher, err = t.PullFilter.Compile(); err != nil {
		return invalid("filtersConfiguration", "%v", err)
	}
	const week, at = 7 * 24 * time.Hour, "deliveryConfiguration.queue."
	t.Pull = cmp.Or(t.Pull, &pullDelivery{})
	t.Pull.Mode = "Queue"
	q := t.Pull.Queue
	life, err := wire.ParseDuration(cmp.Or(q.TimeToLive, "P7D"))
	if err != nil || life < time.Minute || life > week {
		return invalid(at+"eventTimeToLive", "%.60q will not do: use PT1M to P7D", q.TimeToLive)
	}
	t.queue = depot.LaneConfig{LockDuration: time.Duration(or(q.LockSeconds, 60)) * time.Second, MaxDeliveryCount: or(q.MaxDeliveryCount, 10), TimeToLive: life}
	return cmp.Or(within(at+"receiveLockDurationInSeconds", q.LockSeconds, 60, 300), within(at+"maxDeliveryCount", q.MaxDeliveryCount, 1, 10))
}

func endpointType(given string) (string, error) {
	known := []string{toWebhook, toQueue, toTopic, toHub}
	if i := slices.IndexFunc(known, func(k string) bool { return strings.EqualFold(k, given) }); i >= 0 {
		return known[i], nil
	}
	advice := "use " + strings.Join(known, ", ")
	if strings.EqualFold(given, "AzureFunction") {
		advice = "use WebHook, with the Functions host's /runtime/webhooks/EventGrid?functionName=NAME"
	}
	return "", invalid("destination.endpointType", "%.60q is not supported: %s", given, advice)
}

func (d *destination) check() error {
	const at = "destination.properties."
	switch {
	case d.Type == toInbox:
		return nil
	case d.Lane != "":
		return invalid(at+"lane", "it is unknown: remove it")
	case d.Type != toWebhook:
		if d.URL+d.Tenant+d.Audience != "" || d.MaxEvents != nil || d.Kilobytes != nil {
			return invalid("destination.properties", "a %s has only resourceId and deliveryAttributeMappings: remove the others", d.Type)
		} else if d.entity() == "" {
			return invalid(at+"resourceId", "%.300q names no %s: give its name, or an id that ends in /namespaces/NAMESPACE/%s/NAME", d.ResourceID, d.Type, collections[d.Type])
		}
	case d.URL == "":
		return invalid(at+"endpointUrl", "it is required: give the webhook's whole URL, which answers never show")
	case d.ResourceID != "":
		return invalid(at+"resourceId", "a webhook has none: remove it")
	case d.Tenant != "" && d.Audience == "":
		return invalid(at+"azureActiveDirectoryApplicationIdOrUri", "a token needs it as its audience: give it, or remove the tenant")
	}
	return cmp.Or(within(at+"maxEventsPerBatch", d.MaxEvents, 1, event.MaxEvents), within(at+"preferredBatchSizeInKilobytes", d.Kilobytes, 1, 1024), d.checkAttributes())
}

var collections = map[string]string{toQueue: "queues", toTopic: "topics", toHub: "eventhubs"}

// entity returns the name in the resource id, or "". Whichever namespace that names, it means this one.
func (d *destination) entity() string {
	if !strings.HasPrefix(d.ResourceID, "/") {
		return d.ResourceID
	}
	parts := strings.Split(strings.TrimSuffix(d.ResourceID, "/"), "/")
	for i := range len(parts) - 3 {
		if strings.EqualFold(parts[i], "namespaces") && strings.EqualFold(parts[i+2], collections[d.Type]) {
			return strings.ReplaceAll(strings.Join(parts[i+3:], "/"), "~", "/") // which is how ARM spells a slash
		}
	}
	return ""
}

func (d *deadLetters) open(calls *outbound.Client) (sink.Sink, error) {
	if d == nil {
		return nil, nil
	}
	const at = "deadLetterDestination."
	switch p := d.Properties; {
	case strings.EqualFold(d.Type, "Folder"):
		if p.Path == "" || p.ConnectionString+p.Container+p.ResourceID != "" {
			return nil, invalid(at+"properties", "a Folder has a path, and nothing else")
		}
		return sink.Folder(p.Path), nil
	case !strings.EqualFold(d.Type, "StorageBlob"):
		return nil, invalid(at+"endpointType", "%.60q is not supported: use StorageBlob or Folder", d.Type)
	case p.Path != "":
		return nil, invalid(at+"properties.path", "a StorageBlob has none: remove it, or use the endpointType Folder")
	case p.ConnectionString == "":
		return nil, invalid(at+"properties.connectionString", "a resource id cannot be looked up here: add the account's connection string or SAS URL, or UseDevelopmentStorage=true for Azurite")
	}
	container, err := sink.NewContainer(d.Properties.ConnectionString, d.Properties.Container, calls)
	if err != nil {
		return nil, invalid(at+"properties", "%v", err)
	}
	return container, nil
}

func within(field string, n *int, least, most int) error {
	if n != nil && (*n < least || *n > most) {
		return invalid(field, "%d is out of range: use %d to %d", *n, least, most)
	}
	return nil
}

func or(n *int, otherwise int) int {
	if n == nil {
		return otherwise
	}
	return *n
}

func withoutSecrets(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return ""
	}
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
}
