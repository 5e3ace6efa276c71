package eventgrid_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/eventgrid"
	"github.com/peeklock/peeklock/internal/wire"
)

func wantRefusal(t *testing.T, given any, err error, want string) {
	t.Helper()
	if !errors.Is(err, broker.ErrInvalidArgument) || !strings.Contains(err.Error(), want) {
		t.Errorf("%.200v: got %v, want a refusal with %q", given, err, want)
	}
}

func topicOf(kind, schema string) wire.GridTopicSettings {
	return must(eventgrid.CheckTopic("orders", wire.GridTopicSettings{Kind: kind, InputSchema: schema}))
}

func TestBadPropertiesAreRefusedByName(t *testing.T) {
	mapping := func(members string) string { return hook(`, "deliveryAttributeMappings": [{`+members+`}]`, "") }
	dead := func(members string) string { return hook("", `, "deadLetterDestination": {`+members+`}`) }
	for topic, cases := range map[wire.GridTopicSettings]map[string]string{
		topicOf("", ""): {
			`{}`:                                    "destination: it is required",
			`[]`:                                    "give an object",
			`{`:                                     "no JSON object",
			hook("", "") + " {}":                    "no JSON object",
			hook("", `, "fliter": {}`):              `"fliter" is unknown in its place, or not supported: did you mean filter?`,
			`{"endpointUrl": "https://a"}`:          "did you mean destination.properties.endpointUrl?",
			`{"filter": {"includedEventType": []}}`: "did you mean filter.includedEventTypes or",
			`{"colour": 1}`:                         "or remove it",
			hook(`, "lane": "x"`, ""):               "lane",
			hook(`, "resourceId": "x"`, ""):         "a webhook has none",
			hook(`, "maxEventsPerBatch": 0`, ""):    "maxEventsPerBatch: 0 is out of range",
			hook(`, "maxEventsPerBatch": "5"`, ""):  "maxEventsPerBatch: it cannot be this string: give a whole number",
			hook(`, "azureActiveDirectoryTenantId": "t"`, ""):                                                      "its audience",
			hook("", `, "retryPolicy": {"maxDeliveryAttempts": 31}`):                                               "use 1 to 30",
			hook("", `, "retryPolicy": {"eventTimeToLiveInMinutes": 1441}`):                                        "use 1 to 1440",
			hook("", `, "retryPolicy": {"schedule": ["soon"]}`):                                                    `"soon" will not do`,
			hook("", `, "expirationTimeUtc": "tomorrow"`):                                                          "expirationTimeUtc",
			hook("", `, "eventDeliverySchema": "CustomInputSchema"`):                                               "eventDeliverySchema",
			hook("", `, "filter": {"advancedFilters": [{"key": "id"}]}`):                                           "filter",
			hook("", `, "deliveryConfiguration": {"deliveryMode": "Queue"}`):                                       "for a namespace topic",
			strings.Replace(hook("", ""), "localhost", "app.test", 1):                                              "endpointUrl",
			strings.Replace(hook("", ""), "localhost", "169.254.169.254", 1):                                       "endpointUrl",
			entity("StorageQueue", "x", `, "queueName": "q"`):                                                      `"StorageQueue" is not supported`,
			entity("AzureFunction", "x", ""):                                                                       "functionName=NAME",
			entity("LogicApp", "x", ""):                                                                            `"LogicApp" is not supported`,
			entity("EventHub", namespaceID+"/queues/q", ""):                                                        "names no EventHub",
			entity("ServiceBusQueue", "q", `, "maxEventsPerBatch": 2`):                                             "has only resourceId",
			mapping(`"name": "aeg-x", "type": "Static"`):                                                           "sets \"aeg-x\" itself",
			mapping(`"name": "a b", "type": "Static"`):                                                             "cannot name a header",
			mapping(`"name": "a", "type": "Static"`):                                                               "properties.value",
			mapping(`"name": "a", "type": "Dynamic"`):                                                              "sourceField",
			mapping(`"name": "a", "type": "Fixed"`):                                                                "use Static or Dynamic",
			dead(`"endpointType": "StorageBlob", "properties": {"resourceId": "/x", "blobContainerName": "dead"}`): "connectionString",
			dead(`"endpointType": "Folder"`):                                                                       "has a path",
			hook("", `, "deliveryWithResourceIdentity": `+hook("", "")):                                            "keep one",
			`{"deliveryWithResourceIdentity": ` + entity("LogicApp", "x", "") + `}`:                                `"LogicApp" is not supported`,
		},
		topicOf("", "CloudEventSchemaV1_0"): {hook("", `, "eventDeliverySchema": "EventGridSchema"`): "eventDeliverySchema"},
		topicOf("system", ""): {
			hook("", `, "filter": {"includedEventTypes": ["Microsoft.ServiceBus.ActiveMessagesAvailablePeriodicNotifications"]}`): "is not raised here",
		},
		topicOf("namespace", ""): {
			hook("", ""): "for a custom topic",
			`{"deliveryConfiguration": {"deliveryMode": "Push", "push": {}}}`:           `"Push" is not supported`,
			`{"deliveryConfiguration": {"queue": {"receiveLockDurationInSeconds": 5}}}`: "use 60 to 300",
			`{"deliveryConfiguration": {"queue": {"eventTimeToLive": "P8D"}}}`:          "PT1M to P7D",
		},
	} {
		for properties, want := range cases {
			wantRefusal(t, properties, errorOf(eventgrid.CheckSubscription(topic, "sub", []byte(properties), false)), want)
		}
	}
}

func TestWhatAzureExportsIsTaken(t *testing.T) {
	got, err := eventgrid.CheckSubscription(topicOf("", ""), "sub", []byte(`{
		"topic": "/x", "provisioningState": "Succeeded", "labels": null, "expirationTimeUtc": null, "deadLetterDestination": null, "destination": null,
		"deliveryWithResourceIdentity": {"identity": {"type": "SystemAssigned"}, "destination": {"endpointType": "ServiceBusQueue", "properties": {"resourceId": "q"}}},
		"filter": {"includedEventTypes": null, "subjectBeginsWith": "", "advancedFilters": []}}`), false)
	const want = `{"destination":{"endpointType":"ServiceBusQueue","properties":{"resourceId":"q"}},"eventDeliverySchema":"EventGridSchema"}`
	if err != nil || string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestTopicSettings(t *testing.T) {
	for want, settings := range map[string]wire.GridTopicSettings{
		`"domain" is not supported`: {Kind: "domain"},
		"CustomEventSchema":         {InputSchema: "CustomEventSchema"},
		"has only CloudEvent":       {Kind: "namespace", InputSchema: "EventGridSchema"},
		"nobody publishes":          {Kind: "system", Key: "k"},
		"fit in a header":           {SecondKey: "a b"},
	} {
		wantRefusal(t, settings, errorOf(eventgrid.CheckTopic("orders", settings)), want)
	}
	for _, name := range []string{"", "ab", "-ab", "a/b", "a_b", "abc\n", strings.Repeat("a", 51)} {
		wantRefusal(t, name, errorOf(eventgrid.CheckTopic(name, wire.GridTopicSettings{})), "letters, digits and hyphens")
	}
	withTopic(t, func(w *world) {
		first := w.orders().Settings()
		must(w.PutTopic(w.ctx, "ORDERS", wire.GridTopicSettings{SecondKey: "new"}))
		w.restart()
		w.want(w.orders().Settings(), wire.GridTopicSettings{Kind: "custom", InputSchema: "EventGridSchema", Key: first.Key, SecondKey: "new"})
		w.want(len(first.Key), 44)
		w.wantWords(errorOf(w.PutTopic(w.ctx, "orders", wire.GridTopicSettings{Kind: "namespace"})), "cannot change")
		w.wantWords(errorOf(w.PutTopic(w.ctx, "orders", wire.GridTopicSettings{InputSchema: "CloudEventSchemaV1_0"})), "cannot change")
	})
}
