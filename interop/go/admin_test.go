package interop

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	sb "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus/admin"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/server"
	"github.com/peeklock/peeklock/server/servertest"
)

func adminClient(t *testing.T, connectionString string, transport *http.Client) *admin.Client {
	t.Helper()
	t.Cleanup(transport.CloseIdleConnections)
	client, err := admin.NewClientFromConnectionString(connectionString, &admin.ClientOptions{
		ClientOptions: azcore.ClientOptions{Transport: transport, Retry: policy.RetryOptions{MaxRetries: -1}},
	})
	check(t, err)
	return client
}

// setUpAdmin also makes the test parallel.
func setUpAdmin(t *testing.T, queues ...string) (context.Context, *servertest.Server, *admin.Client) {
	t.Parallel()
	s := servertest.Start(t, queues...)
	return patient(t), s, adminClient(t, s.ConnectionString, s.HTTPClient())
}

func wantHTTPStatus(t *testing.T, err error, want int) {
	t.Helper()
	if e, ok := errors.AsType[*azcore.ResponseError](err); !ok || e.StatusCode != want {
		t.Fatalf("got error %v, want the status %d", err, want)
	}
}

func TestAdminChangesSurviveARestart(t *testing.T) {
	t.Parallel()
	ctx, config := patient(t), server.Config{Listen: []string{"127.0.0.1:0"}, DataDir: t.TempDir()}
	start := func() (*server.Server, *admin.Client) {
		s, err := server.Start(ctx, config)
		check(t, err)
		t.Cleanup(func() { check(t, s.Close(context.Background())) })
		authority, err := s.CACertificate()
		check(t, err)
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(authority)
		return s, adminClient(t, s.ConnectionString(), &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}})
	}
	first, client := start()
	created, err := client.CreateQueue(ctx, "shop/orders", &admin.CreateQueueOptions{Properties: &admin.QueueProperties{
		UserMetadata:       new("<mine> & 'größe'"),
		AuthorizationRules: []admin.AuthorizationRule{{KeyName: new("sender"), AccessRights: []admin.AccessRight{admin.AccessRightSend}}},
	}})
	check(t, err)
	created.LockDuration = new("PT2M")
	queue, err := client.UpdateQueue(ctx, "shop/orders", created.QueueProperties, nil)
	check(t, err)
	topic, err := client.CreateTopic(ctx, "events", &admin.CreateTopicOptions{Properties: &admin.TopicProperties{Status: new(admin.EntityStatusDisabled)}})
	check(t, err)
	subscription, err := client.CreateSubscription(ctx, "events", "audit", &admin.CreateSubscriptionOptions{
		Properties: &admin.SubscriptionProperties{ForwardTo: new("shop/orders")},
	})
	check(t, err)
	rule := admin.RuleProperties{Name: "$Default", Filter: &admin.SQLFilter{Expression: "total > @least", Parameters: map[string]any{"@least": int64(5)}}}
	_, err = client.UpdateRule(ctx, "events", "audit", rule)
	check(t, err)
	_, err = client.CreateQueue(ctx, "deleted", nil)
	check(t, err)
	_, err = client.DeleteQueue(ctx, "deleted", nil)
	check(t, err)

	check(t, first.Close(ctx))
	second, client := start()

	queues, err := client.NewListQueuesPager(nil).NextPage(ctx)
	check(t, err)
	equal(t, "queues", queues.Queues, []admin.QueueItem{{QueueName: "shop/orders", QueueProperties: queue.QueueProperties}})
	equal(t, "lock", *queue.LockDuration, "PT2M")
	gotTopic, err := client.GetTopic(ctx, "events", nil)
	check(t, err)
	equal(t, "topic", gotTopic.TopicProperties, topic.TopicProperties)
	gotSubscription, err := client.GetSubscription(ctx, "events", "audit", nil)
	check(t, err)
	subscription.ForwardTo = new(fmt.Sprintf("sb://%s/shop/orders", second.Addrs()[0]))
	equal(t, "subscription", gotSubscription.SubscriptionProperties, subscription.SubscriptionProperties)
	rules, err := client.NewListRulesPager("events", "audit", nil).NextPage(ctx)
	check(t, err)
	equal(t, "rules", rules.Rules, []admin.RuleProperties{rule})
	connect(t, withEntityKey(second.ConnectionString(), queue.AuthorizationRules[0]), "shop/orders").send("with the generated key")
}

var keyOfConnection = regexp.MustCompile(`SharedAccessKeyName=[^;]*;SharedAccessKey=[^;]*`)

func withEntityKey(connectionString string, rule admin.AuthorizationRule) string {
	return keyOfConnection.ReplaceAllLiteralString(connectionString, "SharedAccessKeyName="+*rule.KeyName+";SharedAccessKey="+*rule.PrimaryKey)
}

func TestAdminWithAnEntitysKey(t *testing.T) {
	ctx, s, client := setUpAdmin(t, "other")
	rights := []admin.AccessRight{admin.AccessRightManage, admin.AccessRightSend, admin.AccessRightListen}
	created, err := client.CreateQueue(ctx, orders, &admin.CreateQueueOptions{Properties: &admin.QueueProperties{
		AuthorizationRules: []admin.AuthorizationRule{{KeyName: new("owner"), AccessRights: rights}},
	}})
	check(t, err)
	owner := adminClient(t, withEntityKey(s.ConnectionString, created.AuthorizationRules[0]), s.HTTPClient())
	_, err = owner.UpdateQueue(ctx, orders, created.QueueProperties, nil)
	check(t, err)
	_, err = owner.GetQueue(ctx, "other", nil)
	wantHTTPStatus(t, err, http.StatusUnauthorized)
	_, err = owner.NewListQueuesPager(nil).NextPage(ctx)
	wantHTTPStatus(t, err, http.StatusUnauthorized)
	created.ForwardTo = new("other")
	_, err = owner.UpdateQueue(ctx, orders, created.QueueProperties, nil)
	wantHTTPStatus(t, err, http.StatusUnauthorized)
	_, err = client.UpdateQueue(ctx, orders, created.QueueProperties, nil)
	check(t, err)
}

func TestAdminChangesReachOpenLinks(t *testing.T) {
	ctx, s, client := setUpAdmin(t, orders)
	a := connect(t, s.ConnectionString, orders)
	a.send("poison")
	r := a.receiver()
	held := a.next(r, "poison", 1)

	_, err := client.UpdateQueue(ctx, orders, admin.QueueProperties{MaxDeliveryCount: new(int32(1))}, nil)
	check(t, err)
	check(t, r.AbandonMessage(ctx, held, nil))
	counts, err := client.GetQueueRuntimeProperties(ctx, orders, nil)
	check(t, err)
	equal(t, "active and dead", []int32{counts.ActiveMessageCount, counts.DeadLetterMessageCount}, []int32{0, 1})

	_, err = client.UpdateQueue(ctx, orders, admin.QueueProperties{Status: new(admin.EntityStatusSendDisabled)}, nil)
	check(t, err)
	if err := a.sender.SendMessage(ctx, message("refused"), nil); err == nil || !strings.Contains(err.Error(), "disabled") {
		t.Fatalf("a send to a disabled queue gave %v", err)
	}
}

// Both versions of the rule match every message, so none may be lost while one replaces the other.
func TestAdminChangesUnderLoad(t *testing.T) {
	const messages = 300
	ctx, s, client := setUpAdmin(t)
	_, err := client.CreateTopic(ctx, "events", nil)
	check(t, err)
	_, err = client.CreateSubscription(ctx, "events", "all", nil)
	check(t, err)
	a := connect(t, s.ConnectionString, "events")
	r, err := a.client.NewReceiverForSubscription("events", "all", &sb.ReceiverOptions{ReceiveMode: sb.ReceiveModeReceiveAndDelete})
	check(t, err)

	var want []string
	for i := range messages {
		want = append(want, fmt.Sprint(i))
	}
	var got []*sb.ReceivedMessage
	done := make(chan error, 2)
	go func() {
		var err error
		for i := 0; i < messages && err == nil; i++ {
			err = a.sender.SendMessage(ctx, message(want[i]), nil)
		}
		done <- err
	}()
	go func() {
		var err error
		for len(got) < messages && err == nil {
			var some []*sb.ReceivedMessage
			some, err = r.ReceiveMessages(ctx, messages-len(got), nil)
			got = append(got, some...)
		}
		done <- err
	}()
	for round := int32(1); round == 1 || len(done) < cap(done); round++ {
		_, err = client.UpdateRule(ctx, "events", "all", admin.RuleProperties{Name: "$Default", Filter: &admin.SQLFilter{Expression: fmt.Sprint(round, " > 0")}})
		check(t, err)
		_, err = client.UpdateSubscription(ctx, "events", "all", admin.SubscriptionProperties{MaxDeliveryCount: &round}, nil)
		check(t, err)
		_, err = client.CreateSubscription(ctx, "events", "passing", nil)
		check(t, err)
		_, err = client.DeleteSubscription(ctx, "events", "passing", nil)
		check(t, err)
	}
	check(t, errors.Join(<-done, <-done))
	equal(t, "received", idsOf(got), want)
}

func TestAdminPagesThroughQueues(t *testing.T) {
	ctx, s, client := setUpAdmin(t)
	var want []string
	for i := range 250 {
		want = append(want, s.Queue(fmt.Sprintf("q%03d", i), broker.QueueConfig{LockDuration: time.Second}).Name())
	}
	for _, size := range []int32{0, 125} {
		var got []string
		for pager := client.NewListQueuesPager(&admin.ListQueuesOptions{MaxPageSize: size}); pager.More(); {
			page, err := pager.NextPage(ctx)
			check(t, err)
			for _, q := range page.Queues {
				got = append(got, q.QueueName)
			}
		}
		equal(t, "queues", got, want)
	}
}
