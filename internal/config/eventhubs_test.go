package config

import (
	"testing"
	"time"

	"github.com/peeklock/peeklock/internal/manage"
)

func eventHubs(list string) string {
	return `{"UserConfig": {"NamespaceConfig": [{"Type": "EventHub", "Name": "emulatorNs1", "Entities": [` + list + `]}], "LoggingConfig": {"Type": "File,Console"}}}`
}

func eventHub(members string) string { return eventHubs(`{"Name": "h", ` + members + `}`) }

func TestEventHubsAreReadAppliedAndExported(t *testing.T) {
	one := eventHubs(`{"Name": "clicks", "PartitionCount": "2", "ConsumerGroups": [{"Name": "$default"}, {"Name": "billing"}, "audit"], "Retention": "P7D"}, "plain"`)
	another := eventHubs(`{"Name": "CLICKS", "ConsumerGroups": ["Billing", "search"], "RetentionTimeInHours": 168, "MessageRetentionInDays": 7}`)
	equal(t, "merged", clean(t, one, another).EventHubs[0].HubSpec, manage.HubSpec{
		PartitionCount: 2, ConsumerGroups: []string{"billing", "audit", "search"}, Retention: 7 * 24 * time.Hour,
	})
	serve(t).roundTrip(3, one, queues(`"orders"`), another)
}

func TestAnEventHubLosesNothingToAFile(t *testing.T) {
	s := serve(t)
	s.apply("2 0 0", queues(`"q"`), eventHub(`"PartitionCount": 2, "ConsumerGroups": "a", "Retention": "P7D", "AuthorizationRules": {"Name": "k", "Key": "hush", "Rights": "Send"}`))
	mentions(t, s.apply("0 1 0", eventHub(`"ConsumerGroups": "b"`)), "its stored Retention", "its stored AuthorizationRules")
	h := must(s.Manager.FindHub("h"))
	equal(t, "kept", []any{h.PartitionCount, h.ConsumerGroups, h.Retention, h.Keys[0].Primary}, []any{2, []string{"$Default", "a", "b"}, 7 * 24 * time.Hour, "hush"})
	omits(t, s.exported(), "hush")
	s.apply("0 1 0", eventHub(`"AuthorizationRules": []`))
	equal(t, "keys", len(must(s.Manager.FindHub("h")).Keys), 0)

	s.refuses(`b.json:2: event hub "h": PartitionCount is 2 in the stored event hub`, queues(`"new"`), eventHub("\n"+`"PartitionCount": 3`))
	s.refuses("an event hub of that name exists", queues(`"new", "H"`))
	s.refuses("a queue of that name exists", eventHubs(`"new", "Q"`))
}

func TestProblemsOfEventHubs(t *testing.T) {
	for _, c := range [][2]string{
		{eventHubs(`"a/b"`), "is no valid name"},
		{eventHubs(`{"PartitionCount": 1}`), "it has no name"},
		{eventHub(`"PartitionCount": 0`), "no whole number"},
		{eventHub("\n" + `"PartitionCount": 2000`), `a.json:2: event hub "h": PartitionCount: 2000 is out of range`},
		{eventHub(`"PartionCount": 2`), `did you mean "PartitionCount"?`},
		{eventHub(`"Retention": 7`), "no clear duration"},
		{eventHub(`"Retention": "P91D"`), "90 days"},
		{eventHub(`"MessageRetentionInDays": 2000000000`), "90 days"},
		{eventHub(`"Retention": "P1D", "RetentionTimeInHours": 1`), "given twice"},
		{eventHub(`"ConsumerGroups": ["a b"]`), "is no valid name"},
		{eventHub(`"Properties": {"PartitionCount": 1}`), `move what is in it beside "Name"`},
		{`{"UserConfig": {"NamespaceConfig": {"Type": "ServiceBus"}}}`, `write "EventHub"`},
		{`{"UserConfig": {"NamespaceConfig": {"Entites": ["h"]}}}`, `did you mean "Entities"?`},
		{`{"UserConfig": {"NamespaceConfig": {"Queues": ["q"]}}}`, "does not belong"},
		{inNamespace(`"Entities": ["h"]`), `move it to a namespace of "NamespaceConfig"`},
	} {
		wantProblem(t, false, c[1], c[0])
	}
	wantProblem(t, false, "b.json:1 declares a topic of that name", eventHubs(`"x"`), topics(`"X"`))
	wantProblem(t, false, "an event hub cannot be a target", eventHubs(`"h"`), queue(`"ForwardTo": "h"`))
	wantProblem(t, false, "with another PartitionCount", eventHub(`"PartitionCount": 1`), eventHub(`"PartitionCount": 2`))
	wantProblem(t, true, `"CaptureDescription" is unknown in an event hub`, eventHub(`"CaptureDescription": {"enabled": true}`))
}
