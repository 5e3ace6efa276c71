package admin

import (
	"encoding/xml"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/manage"
)

func tag(name, text string) string { return "<" + name + ">" + text + "</" + name + ">" }

func TestLifeOfAnEntity(t *testing.T) {
	w := newWorld(t)
	w.get("/shop/Orders").want(200, missingTitle).without("<entry")
	w.update("/shop/Orders", "Queue", "").want(404, "SubCode=40400")
	w.create("/shop/Orders", "Queue", "").want(201, "<id>https://example.test/shop/Orders?api-version=",
		tag("LockDuration", "PT1M"), tag("MaxDeliveryCount", "10"), tag("DefaultMessageTimeToLive", manage.Unlimited),
		tag("DuplicateDetectionHistoryTimeWindow", "PT10M"), tag("Status", "Active"), tag("EnableBatchedOperations", "true"))
	w.create("/shop/orders", "Topic", "").want(409, "SubCode=40900")
	w.update("/shop/orders", "Topic", "").want(404)

	w.update("/shop%2Forders", "Queue", tag("MaxDeliveryCount", "3")+tag("UserMetadata", " ")).want(200, tag("MaxDeliveryCount", "3"), tag("UserMetadata", " "))
	w.update("/shop/orders", "Queue", tag("LockDuration", "PT30S")).want(200, tag("MaxDeliveryCount", "10")).without("UserMetadata")
	equal(t, "the lock", w.spec("shop/orders").LockDuration, 30*time.Second)

	w.do(http.MethodDelete, "/SHOP/orders", "").want(200)
	w.do(http.MethodDelete, "/shop/orders", "").want(404)
	w.get("/t/Subscriptions/s").want(404)
	w.get("/t/Subscriptions/").want(404)
	w.do(http.MethodPost, "/shop/orders", "").want(405)
	w.do(http.MethodDelete, "/$Resources/Queues", "").want(405)
	w.get("/$Resources/EventHubs").want(400, "/$Resources/EventHubs is not supported")
	w.get("/$namespaceinfo").want(200, tag("Name", "peeklock"), tag("MessagingSKU", "Standard"))
}

func TestEveryPropertyComesBack(t *testing.T) {
	w := newWorld(t)
	w.add(manage.Queue, "next", manage.Spec{})
	values := map[string]string{
		"LockDuration": "PT45S", "DefaultMessageTimeToLive": "P14D", "AutoDeleteOnIdle": "PT1H", "DuplicateDetectionHistoryTimeWindow": "PT20S",
		"MaxDeliveryCount": "7", "MaxSizeInMegabytes": "10240", "MaxMessageSizeInKilobytes": "2048", "RequiresDuplicateDetection": "true",
		"EnablePartitioning": "true", "EnableExpress": "true", "DeadLetteringOnMessageExpiration": "true", "EnableBatchedOperations": "false",
		"DeadLetteringOnFilterEvaluationExceptions": "false", "SupportOrdering": "false", "Status": "Disabled", "UserMetadata": "mine",
		"ForwardTo": "https://elsewhere/next", "ForwardDeadLetteredMessagesTo": "sb://example.test/next",
	}
	for _, e := range []target{{kind: manage.Queue, path: "q"}, {kind: manage.Topic, path: "t"}, {kind: manage.Subscription, path: "t/Subscriptions/s"}} {
		var given []string
		for _, name := range layouts[e.kind] {
			if value, ok := values[name]; ok {
				given = append(given, tag(name, value))
			}
		}
		w.create("/"+e.path, title(e.kind), strings.Join(given, "")).want(201, given...)
		before := w.spec(e.path)
		w.writeBack("/"+e.path).want(200, given...)
		equal(t, "the spec written back", w.spec(e.path), before)
	}
	equal(t, "the target", w.spec("q").ForwardTo, "next")

	w.handler = New(w.handler.(*front).Options) // as after a restart
	w.get("/q").want(200, tag("ForwardTo", "sb://example.test/next"))
}

func TestBadDescriptionsAreRefusedByName(t *testing.T) {
	w := newWorld(t)
	w.add(manage.Topic, "t", manage.Spec{})
	key := func(inner string) string {
		return tag("AuthorizationRules", tag("AuthorizationRule", tag("KeyName", "k")+inner))
	}
	for _, c := range []struct{ kind, inner, want string }{
		{"Queue", tag("LockDuration", "PT4S"), "at least PT5S"},
		{"Queue", tag("LockDuration", "PT0S"), "at least PT5S"},
		{"Queue", tag("LockDuration", "PT6M"), "LockDuration: 6m0s is out of range"},
		{"Queue", tag("LockDuration", "00:01:00"), "no ISO 8601 duration"},
		{"Queue", tag("LockDuration", tag("Seconds", "9")), "LockDuration must be plain text"},
		{"Queue", tag("DefaultMessageTimeToLive", "PT0.5S"), "at least PT1S"},
		{"Queue", tag("AutoDeleteOnIdle", "PT4M"), "at least PT5M"},
		{"Topic", tag("DuplicateDetectionHistoryTimeWindow", "PT19S"), "at least PT20S"},
		{"Topic", tag("DuplicateDetectionHistoryTimeWindow", "P8D"), "DuplicateDetectionHistoryTimeWindow: 192h"},
		{"Queue", tag("MaxDeliveryCount", "0"), "MaxDeliveryCount is invalid"},
		{"Queue", tag("MaxDeliveryCount", "4294967297"), "MaxDeliveryCount is invalid"},
		{"Queue", tag("MaxSizeInMegabytes", "10"), "1024 or more"},
		{"Queue", tag("RequiresSession", "yes"), "Use true or false"},
		{"Queue", tag("Status", "Deleting"), "Active, Disabled, SendDisabled, ReceiveDisabled."},
		{"Topic", tag("Status", "ReceiveDisabled"), "Active, Disabled, SendDisabled."},
		{"Subscription", tag("Status", "SendDisabled"), "Active, Disabled, ReceiveDisabled."},
		{"Queue", tag("ForwardTo", "nowhere"), "create it first"},
		{"Queue", tag("ForwardTo", "sb://example.test/"), "Name a queue or a topic"},
		{"Queue", tag("UserMetadata", strings.Repeat("x", 1025)), "at most 1024"},
		{"Queue", tag("IsAnonymousAccessible", "true"), "IsAnonymousAccessible is not supported"},
		{"Topic", tag("FilteringMessagesBeforePublishing", "true"), "FilteringMessagesBeforePublishing is not supported"},
		{"Subscription", tag("IsClientAffine", "true"), "IsClientAffine is not supported"},
		{"Topic", tag("RequiresSession", "true"), "RequiresSession in TopicDescription is not supported"},
		{"Queue", tag("MaxDeliverCount", "3"), "MaxDeliverCount in QueueDescription is not supported"},
		{"Queue", tag("MaxDeliveryCount", "3") + tag("MaxDeliveryCount", "4"), "MaxDeliveryCount twice"},
		{"Queue", key(""), "has no rights"},
		{"Queue", key(tag("Rights", tag("AccessRights", "Manage"))), "Manage permission should also include Send and Listen"},
		{"Queue", key(tag("Rights", tag("AccessRights", "All"))), "Use Manage, Send or Listen"},
		{"Subscription", tag("DefaultRuleDescription", `<Filter i:type="SqlFilter">`+tag("SqlExpression", "a =")+`</Filter>`), "at position"},
		{"Rule", "", "one QueueDescription or TopicDescription"},
		{"Queue", strings.Repeat("<a>", 20) + strings.Repeat("</a>", 20), "nested more than 16 deep"},
		{"Queue", strings.Repeat("<a/>", maxNodes), "more than 20000 parts"},
		{"Queue", "<open>", "not one well-formed XML document"},
	} {
		path := "/new"
		if c.kind == "Subscription" {
			path = "/t/Subscriptions/new"
		}
		w.create(path, c.kind, c.inner).want(400, "SubCode=40000", c.want).texts("Detail")
		if _, err := w.manager.Find(path[1:]); err == nil {
			t.Fatalf("%s was created", c.inner)
		}
	}
	w.create("/a%20b", "Queue", "").want(400, "use letters, digits")
	w.create("/q", "Queue", strings.Repeat(" ", maxBodySize)).want(413)
	w.do(http.MethodPut, "/q", `<!DOCTYPE entry [<!ENTITY a "b">]>`+entryOf("Queue", "")).want(400, "document type declaration")
	w.do(http.MethodPut, "/q", "").want(400)
	w.do(http.MethodPut, "/q", "\uFEFF<?xml version='1.0' encoding='utf8'?>\n"+entryOf("Queue", `<Novel/><ForwardTo i:nil="true"/>`)).want(201)
}

func TestFixedPropertiesCannotChange(t *testing.T) {
	w := newWorld(t)
	w.create("/q", "Queue", tag("RequiresSession", "true")+tag("EnablePartitioning", "true")+tag("MaxSizeInMegabytes", "2048")).
		want(201, tag("MaxSizeInMegabytes", "32768"))
	w.update("/q", "Queue", tag("RequiresSession", "false")).want(400, "The value for the RequiresSession property of an existing Queue cannot be changed")
	w.update("/q", "Queue", tag("RequiresDuplicateDetection", "true")).want(400, "RequiresDuplicateDetection property")
	w.update("/q", "Queue", tag("EnablePartitioning", "false")).want(400, "Partitioning cannot be changed for Queue. ")
	w.update("/q", "Queue", "").want(200, tag("RequiresSession", "true"), tag("MaxSizeInMegabytes", "16384"))
}

func TestSettingsBelowAzuresBoundsAreWrittenBackUnchanged(t *testing.T) {
	w := newWorld(t)
	spec := w.add(manage.Queue, "q", manage.Spec{QueueConfig: broker.QueueConfig{
		LockDuration: 1500 * time.Millisecond, DefaultTimeToLive: time.Nanosecond, AutoDeleteOnIdle: time.Minute, EnablePartitioning: true,
		RequiresDuplicateDetection: true, DuplicateDetectionWindow: time.Second, MaxSizeInMegabytes: 1, MaxMessageSizeInKilobytes: 1,
	}}).Spec
	w.writeBack("/q").want(200)
	equal(t, "the spec", w.spec("q"), spec)
	w.update("/q", "Queue", tag("LockDuration", "PT2S")).want(400, "at least PT5S")
	w.update("/q?api-version=2017-04", "Queue", "").want(200, tag("MaxMessageSizeInKilobytes", "1"))
}

func TestTextCannotBreakAFeed(t *testing.T) {
	w := newWorld(t)
	const text = "]]></UserMetadata> & \"quoted\"\r\n\x00\x1b\uFFFE ü"
	w.add(manage.Topic, "t", manage.Spec{UserMetadata: text})
	w.add(manage.Subscription, "t/Subscriptions/s", manage.Spec{},
		broker.Rule{Name: "r", Correlation: &broker.CorrelationFilter{Subject: text, Properties: map[string]any{text: text + "\xff"}}})
	shown := strings.NewReplacer("\x00", "\uFFFD", "\x1b", "\uFFFD", "\uFFFE", "\uFFFD").Replace(text)
	equal(t, "the metadata", w.get("/$Resources/topics").want(200).texts("UserMetadata"), []string{shown})
	rules := w.get(`/t/subscriptions/s/rules?api-version="><`).want(200)
	equal(t, "the rule", [][]string{rules.texts("Label"), rules.texts("Key"), rules.texts("Value")}, [][]string{{shown}, {shown}, {shown + "\uFFFD"}})
	w.get("/%3Ct%00/Subscriptions/s").want(404).texts("Detail")
}

func TestCountsAndTimes(t *testing.T) {
	w := newWorld(t)
	w.clock.Advance(1000 * time.Hour)
	start := clockx.Real().Now().Add(-time.Millisecond)
	wantNow := func(a answer, name string) {
		t.Helper()
		if at := a.time(name); at.Before(start) || at.After(clockx.Real().Now().Add(time.Millisecond)) {
			t.Fatalf("%s is %v, and the client's clock said %v", name, at, start)
		}
	}
	wantNow(w.create("/q", "Queue", ""), "CreatedAt")
	wantNow(w.writeBack("/q"), "UpdatedAt")
	equal(t, "an unused queue's AccessedAt", w.get("/q").time("AccessedAt"), time.Time{})

	q, err := w.manager.Namespace().Queue("q")
	check(t, err)
	for _, m := range []broker.Message{{}, {}, {}, {ScheduledEnqueueTime: w.clock.Now().Add(time.Hour)}} {
		_, err = q.Send(t.Context(), m)
		check(t, err)
	}
	for _, outcome := range []broker.Outcome{broker.DeadLetter, broker.Defer} {
		m, err := q.TryReceive(t.Context())
		check(t, err)
		check(t, q.Settle(t.Context(), broker.Settlement{Outcome: outcome}, m))
	}
	used := w.get("/q").want(200, tag("MessageCount", "4"),
		tag("d2p1:ActiveMessageCount", "2"), tag("d2p1:DeadLetterMessageCount", "1"), tag("d2p1:ScheduledMessageCount", "1"))
	wantNow(used, "AccessedAt")
	equal(t, "AccessedAt after an update", w.writeBack("/q").time("AccessedAt"), used.time("AccessedAt"))
}

func TestNotesOfDeletedEntitiesAreLetGo(t *testing.T) {
	w := newWorld(t)
	for i := range 50 {
		w.create(fmt.Sprint("/q", i), "Queue", "").want(201)
		check(t, w.manager.Namespace().DeleteQueue(t.Context(), fmt.Sprint("q", i)))
	}
	if n := len(w.handler.(*front).notes.byPath); n > 3 {
		t.Fatalf("%d notes are kept of no entities", n)
	}
}

// names follows a feed's links to its end.
func (w *world) names(path string) (names []string, pages int) {
	for ; path != ""; pages++ {
		var feed struct {
			Titles []string `xml:"entry>title"`
			Links  []struct {
				Rel  string `xml:"rel,attr"`
				Href string `xml:"href,attr"`
			} `xml:"link"`
		}
		check(w.t, xml.Unmarshal([]byte(w.get(path).want(200).body), &feed))
		if names, path = append(names, feed.Titles...), ""; len(feed.Links) == 2 && feed.Links[1].Rel == "next" {
			path = strings.TrimPrefix(feed.Links[1].Href, "https://example.test")
		}
	}
	return names, pages
}

func (w *world) addQueues(n int) (names []string) {
	for i := range n {
		names = append(names, w.add(manage.Queue, fmt.Sprintf("q%05d", i), manage.Spec{}).Name)
	}
	return names
}

func TestPaging(t *testing.T) {
	w := newWorld(t)
	w.add(manage.Topic, "t", manage.Spec{})
	queues := w.addQueues(200)
	for _, name := range []string{"c", "a", "b"} {
		w.add(manage.Subscription, "t/Subscriptions/"+name, manage.Spec{})
		w.create("/t/Subscriptions/c/Rules/"+name, "Rule", "").want(201)
	}
	for _, c := range []struct {
		path  string
		names []string
		pages int
	}{
		{"/$Resources/Queues", queues, 2},
		{"/$Resources/queues/?%24skip=195&%24top=2&%3F=", queues[195:], 3},
		{"/$Resources/Queues?$skip=2147483647", nil, 1},
		{"/$Resources/Queues?$top=2147483647", queues, 1},
		{"/$Resources/Topics", []string{"t"}, 1},
		{"/t/subscriptions/?$top=2", []string{"a", "b", "c"}, 2},
		{"/t/Subscriptions/c/Rules?$top=3", []string{"$Default", "a", "b", "c"}, 2},
	} {
		names, pages := w.names(c.path)
		equal(t, c.path, []any{names, pages}, []any{c.names, c.pages})
	}
	for _, query := range []string{"$top=0", "$skip=-1", "$top=many", "$filter=x"} {
		w.get("/$Resources/Queues?"+query).want(400, strings.Split(query, "=")[0])
	}
	for i := range maxPageSize {
		w.create(fmt.Sprint("/t/Subscriptions/a/Rules/r", i), "Rule", "").want(201)
	}
	w.get("/t/Subscriptions/a/Rules?$top=1001").want(400, "at most 1000")
}

func BenchmarkListTenThousandQueues(b *testing.B) {
	w := newWorld(b)
	w.addQueues(10_000)
	for b.Loop() {
		for skip := 0; skip < 10_000; skip += defaultPageSize {
			w.get(fmt.Sprint("/$Resources/Queues?$skip=", skip)).want(200, fmt.Sprintf("q%05d", skip+defaultPageSize-1))
		}
	}
}

func TestNamesThatLookLikeRoutes(t *testing.T) {
	w := newWorld(t)
	w.create("/billing", "Topic", "").want(201)
	w.create("/billing/Subscriptions/Rules", "Subscription", "").want(201)
	w.create("/billing/subscriptions", "Queue", "").want(201)
	w.create("/subscriptions/new", "Queue", "").want(201)
	w.get("/billing/subscriptions").want(200, "<QueueDescription")
	w.get("/billing/subscriptions?$skip=0").want(200, "<SubscriptionDescription")
	w.get("/billing/subscriptions/rules/rules/$default").want(200, "/billing/Subscriptions/Rules/Rules/$Default?")
}

func TestWhatIsDisabledCanStillBeManaged(t *testing.T) {
	w := newWorldWithSubscription(t)
	path := "/" + subscription
	w.update(path, "Subscription", tag("Status", "Disabled")).want(200)
	w.update("/t", "Topic", tag("Status", "Disabled")).want(200)
	w.create(path+"2", "Subscription", "").want(201)
	w.create(path+"/Rules/r", "Rule", "").want(201)
	w.update(path+"/Rules/r", "Rule", `<Filter i:type="FalseFilter"/>`).want(200)
	w.get(path+"/Rules").want(200, "FalseFilter")
	w.do(http.MethodDelete, path+"/Rules/r", "").want(200)
	w.do(http.MethodDelete, path, "").want(200)
}

func FuzzPut(f *testing.F) {
	f.Add(entryOf("Subscription", tag("LockDuration", "PT9S")+tag("DefaultRuleDescription", sqlFilter("a = @a", pair("int", "1")))))
	f.Add(`{"properties":{"lockDuration":"PT9S","countDetails":{"activeMessageCount":1}}}`)
	w := newWorld(f)
	w.add(manage.Topic, "t", manage.Spec{})
	f.Fuzz(func(t *testing.T, body string) {
		w.t = t
		for _, path := range []string{"/t/Subscriptions/s", arm + "/topics/t/subscriptions/s"} {
			if a := w.do(http.MethodPut, path, body); a.status >= 500 {
				t.Fatalf("%d: %s", a.status, a.body)
			}
			w.get("/t/Subscriptions/s/Rules").texts("Name")
			w.do(http.MethodDelete, path, "")
		}
	})
}
