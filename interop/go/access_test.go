package interop

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	sb "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus/admin"

	"github.com/peeklock/peeklock/internal/auth/oidctest"
	"github.com/peeklock/peeklock/server"
)

// fixedToken is a token credential.
type fixedToken string

func (f fixedToken) GetToken(context.Context, policy.TokenRequestOptions) (azcore.AccessToken, error) {
	return azcore.AccessToken{Token: string(f), ExpiresOn: now().Add(time.Hour)}, nil
}

// guarded is a server with the queues "orders" and "orders/x", reached over TLS.
type guarded struct {
	t    *testing.T
	addr string
	tls  *tls.Config
	web  *http.Client
}

func startGuarded(t *testing.T, config server.Config) *guarded {
	config.Memory, config.Listen, config.Logger = true, []string{"127.0.0.1:0"}, slog.New(slog.DiscardHandler)
	config.Queues = []server.Queue{{Name: orders}, {Name: orders + "/x"}}
	s, err := server.Start(t.Context(), config)
	check(t, err)
	t.Cleanup(func() { check(t, s.Close(context.Background())) })
	pem, err := s.CACertificate()
	check(t, err)
	g := &guarded{t: t, addr: s.Addrs()[0].String(), tls: &tls.Config{RootCAs: x509.NewCertPool()}}
	g.tls.RootCAs.AppendCertsFromPEM(pem)
	g.web = &http.Client{Transport: &http.Transport{TLSClientConfig: g.tls.Clone()}}
	return g
}

func (g *guarded) appOf(client *sb.Client, queue string) *app {
	sender, err := client.NewSender(queue, nil)
	check(g.t, err)
	a := &app{t: g.t, ctx: patient(g.t), client: client, queue: queue, sender: sender}
	g.t.Cleanup(a.close)
	return a
}

func (g *guarded) withToken(token string) *app {
	client, err := sb.NewClient(g.addr, fixedToken(token), &sb.ClientOptions{TLSConfig: g.tls, RetryOptions: noRetries})
	check(g.t, err)
	return g.appOf(client, orders)
}

func (g *guarded) withKey(name, secret, queue string) *app {
	connectionString := fmt.Sprintf("Endpoint=sb://%s/;SharedAccessKeyName=%s;SharedAccessKey=%s", g.addr, name, secret)
	client, err := sb.NewClientFromConnectionString(connectionString, &sb.ClientOptions{TLSConfig: g.tls, RetryOptions: noRetries})
	check(g.t, err)
	return g.appOf(client, queue)
}

func (g *guarded) admin(token string) *admin.Client {
	client, err := admin.NewClient(g.addr, fixedToken(token), &admin.ClientOptions{ClientOptions: azcore.ClientOptions{Transport: g.web}})
	check(g.t, err)
	return client
}

func wantSendRefused(a *app, why string) {
	a.t.Helper()
	err := a.sender.SendMessage(a.ctx, message("refused"), nil)
	if wantCode(a.t, err, sb.CodeUnauthorizedAccess); !strings.Contains(err.Error(), why) {
		a.t.Fatalf("got %v, want %q", err, why)
	}
}

func TestTokenCredentials(t *testing.T) {
	t.Parallel()
	issuer, forger := oidctest.Start(), oidctest.Start()
	defer issuer.Close()
	defer forger.Close()
	g := startGuarded(t, server.Config{OIDCIssuer: issuer.URL})

	owner := []string{"Azure Service Bus Data Owner"}
	for why, token := range map[string]string{
		"expired":          issuer.Sign(map[string]any{"roles": owner, "exp": now().Add(-time.Minute).Unix()}),
		"another audience": issuer.Sign(map[string]any{"roles": owner, "aud": "https://storage.azure.com"}),
		"not signed":       forger.Sign(map[string]any{"roles": owner, "iss": issuer.URL}),
		"no role":          issuer.Token(),
		"'Send' claim":     issuer.Token("Azure Service Bus Data Receiver"),
		"does not cover":   issuer.Token("Send:orders/x"),
	} {
		wantSendRefused(g.withToken(token), why)
		_, err := g.admin(token).GetQueue(patient(t), orders, nil)
		if e, ok := errors.AsType[*azcore.ResponseError](err); !ok || e.StatusCode != http.StatusUnauthorized {
			t.Fatalf("%s: the admin client got %v", why, err)
		}
	}

	g.withToken(issuer.Token("Azure Service Bus Data Sender:orders")).send("a")
	counts, err := g.admin(issuer.Token(owner...)).GetQueueRuntimeProperties(patient(t), orders, nil)
	check(t, err)
	equal(t, "active messages", counts.ActiveMessageCount, 1)
	a := g.withToken(issuer.Token("Azure Service Bus Data Receiver"))
	r := a.receiver()
	m := a.next(r, "a", 1)
	check(t, r.RenewMessageLock(a.ctx, m, nil))
	check(t, r.CompleteMessage(a.ctx, m, nil))
}

func TestAnEntitysKeysOpenItAloneUntilTheyAreRemoved(t *testing.T) {
	t.Parallel()
	g, ctx := startGuarded(t, server.Config{Dev: true}), patient(t)
	manager := g.admin("anything")
	setRules := func(rules ...admin.AuthorizationRule) {
		_, err := manager.UpdateQueue(ctx, orders, admin.QueueProperties{AuthorizationRules: rules}, nil)
		check(t, err)
	}
	primary, secondary := strings.Repeat("p", 43)+"=", strings.Repeat("s", 43)+"="
	listen := admin.AuthorizationRule{KeyName: new("in"), PrimaryKey: &primary, AccessRights: []admin.AccessRight{admin.AccessRightListen}}
	setRules(listen, admin.AuthorizationRule{KeyName: new("out"), PrimaryKey: &primary, SecondaryKey: &secondary, AccessRights: []admin.AccessRight{admin.AccessRightSend}})

	g.withKey("out", primary, orders).send("a")
	g.withKey("out", secondary, orders).send("b")
	wantSendRefused(g.withKey("out", primary, orders+"/x"), "key is wrong")
	wantSendRefused(g.withKey("in", primary, orders), "'Send' claim")
	a := g.withKey("in", primary, orders)
	r := a.deletingReceiver()
	a.receive(r, "a", "b")

	listen.PrimaryKey = &secondary
	setRules(listen)
	_, err := r.ReceiveMessages(a.ctx, 1, nil)
	wantCode(t, err, sb.CodeUnauthorizedAccess)
}

func TestMessagesCrossBetweenRESTAndTheSDK(t *testing.T) {
	t.Parallel()
	g := startGuarded(t, server.Config{Dev: true})
	a := g.withToken("anything")
	call := func(method, url, body string, status int) (http.Header, string) {
		t.Helper()
		r, err := http.NewRequestWithContext(a.ctx, method, url, strings.NewReader(body))
		check(t, err)
		r.Header = http.Header{"Authorization": {"Bearer x"}, "BrokerProperties": {`{"MessageId":"a","Label":"é"}`}, "Price": {"2.5"}}
		response, err := g.web.Do(r)
		check(t, err)
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		check(t, err)
		equal(t, "status", response.StatusCode, status)
		return response.Header, string(text)
	}
	messages := "https://" + g.addr + "/orders/messages"

	call(http.MethodPost, messages, "by curl", http.StatusCreated)
	r := a.deletingReceiver()
	m := a.next(r, "a", 1)
	equal(t, "message", []any{string(m.Body), *m.Subject, m.ApplicationProperties}, []any{"by curl", "é", map[string]any{"Price": 2.5}})
	check(t, r.Close(a.ctx))

	check(t, a.sender.SendAMQPAnnotatedMessage(a.ctx, &sb.AMQPAnnotatedMessage{
		Body: sb.AMQPAnnotatedMessageBody{Value: map[string]any{"n": int32(1)}}, ApplicationProperties: map[string]any{"note": "a\r\nb", "order id": 7},
	}, nil))
	header, body := call(http.MethodPost, messages+"/head", "", http.StatusCreated)
	equal(t, "answer", []string{body, header.Get("note"), header.Get("Peeklock-Properties")}, []string{`{"n":1}`, `"a\r\nb"`, `{"order id":7}`})
	call(http.MethodDelete, header.Get("Location"), "", http.StatusOK)
	call(http.MethodDelete, messages+"/head?timeout=0", "", http.StatusNoContent)
}
