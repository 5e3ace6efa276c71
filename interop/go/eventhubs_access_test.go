package interop

import (
	"fmt"
	"testing"

	eh "github.com/Azure/azure-sdk-for-go/sdk/messaging/azeventhubs/v2"

	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/auth/oidctest"
	"github.com/peeklock/peeklock/internal/manage"
	"github.com/peeklock/peeklock/server"
)

// wantHubAccess expects clients to be let in for what is named, and otherwise to be
// told that they are unauthorized. Either right lets them read the hub's properties.
func (a *hubApp) wantHubAccess(consumer *eh.ConsumerClient, send, listen bool) {
	a.t.Helper()
	want := func(allowed bool, err error) {
		a.t.Helper()
		if allowed {
			check(a.t, err)
		} else {
			wantHubCode(a.t, err, eh.ErrorCodeUnauthorizedAccess)
		}
	}
	want(send, a.trySend(eh.EventDataBatchOptions{}, &eh.EventData{}))
	want(send, a.trySend(toPartition("0"), &eh.EventData{}))
	r, err := consumer.NewPartitionClient("0", &eh.PartitionClientOptions{StartPosition: fromEarliest})
	check(a.t, err)
	want(listen, a.readError(r))
	check(a.t, r.Close(a.ctx))
	if _, err = a.producer.GetPartitionProperties(a.ctx, "0", nil); send || listen {
		check(a.t, err)
	} else {
		wantHubError(a.t, err, "status code 401") // the SDK gives it no code
	}
}

func TestHubKeys(t *testing.T) {
	f := setUpHub(t)
	f.send(toPartition("0"), "a")
	keyed := func(name string, rights auth.Rights) manage.Key {
		return manage.Key{Name: name, Primary: "secret of " + name, Rights: rights}
	}
	setKeys := func(keys ...manage.Key) {
		_, err := f.manager.EditHub(f.ctx, f.stored, func(h manage.Hub) (manage.HubSpec, error) {
			h.Keys = keys
			return h.HubSpec, nil
		})
		check(t, err)
	}
	try := func(name string, send, listen bool) {
		t.Helper()
		a := connectToHub(t, keyOfConnection.ReplaceAllString(f.connectionString, fmt.Sprintf("SharedAccessKeyName=%s;SharedAccessKey=secret of %[1]s", name)), telemetry)
		a.wantHubAccess(a.consumer(billing), send, listen)
	}
	setKeys(keyed("send", auth.Send), keyed("listen", auth.Listen), keyed("manage", auth.Manage|auth.Send|auth.Listen))
	_, err := f.manager.CreateHub(f.ctx, "other", manage.HubSpec{Keys: []manage.Key{keyed("other", auth.Send|auth.Listen)}})
	check(t, err)
	try("send", true, false)
	try("listen", false, true)
	try("manage", true, true)
	try("other", false, false)
	try("unknown", false, false)
	setKeys()
	try("manage", false, false)
}

func TestHubRoles(t *testing.T) {
	t.Parallel()
	issuer := oidctest.Start()
	defer issuer.Close()
	g := startGuarded(t, server.Config{OIDCIssuer: issuer.URL, ConfigFiles: []string{writeHubConfig(t)}})
	token := func(role string) string {
		return issuer.Sign(map[string]any{"roles": []string{role}, "aud": "https://eventhubs.azure.net"})
	}
	for _, c := range []struct {
		role         string
		send, listen bool
	}{
		{"Azure Event Hubs Data Owner", true, true}, // first, so that there is an event to read
		{"Azure Event Hubs Data Sender", true, false},
		{"Azure Event Hubs Data Receiver", false, true},
		{"Azure Event Hubs Data Owner:other", false, false},
		{"Send:telemetry", true, false},
		{"Listen:telemetry", false, true},
		{"Listen:telemetry/ConsumerGroups/billing", false, true},
		{"Storage Blob Data Owner", false, false},
	} {
		t.Run(c.role, func(t *testing.T) {
			credential := fixedToken(token(c.role))
			producer, err := eh.NewProducerClient(g.addr, telemetry, credential, &eh.ProducerClientOptions{TLSConfig: g.tls, RetryOptions: noHubRetries})
			check(t, err)
			closeAtEnd(t, producer)
			consumer, err := eh.NewConsumerClient(g.addr, telemetry, billing, credential, &eh.ConsumerClientOptions{TLSConfig: g.tls, RetryOptions: noHubRetries})
			check(t, err)
			closeAtEnd(t, consumer)
			(&hubApp{t: t, ctx: patient(t), producer: producer}).wantHubAccess(consumer, c.send, c.listen)
		})
	}
	wantSendRefused(g.withToken(token("Azure Event Hubs Data Owner")), "does not cover") // a queue

	credential := fixedToken(token("Listen:telemetry/ConsumerGroups/billing"))
	consumer, err := eh.NewConsumerClient(g.addr, telemetry, eh.DefaultConsumerGroup, credential, &eh.ConsumerClientOptions{TLSConfig: g.tls, RetryOptions: noHubRetries})
	check(t, err)
	closeAtEnd(t, consumer)
	r, err := consumer.NewPartitionClient("0", &eh.PartitionClientOptions{StartPosition: fromEarliest})
	check(t, err)
	_, err = r.ReceiveEvents(patient(t), 1, nil)
	wantHubCode(t, err, eh.ErrorCodeUnauthorizedAccess)
}
