package interop

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"strings"
	"testing"

	sb "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/coder/websocket"

	"github.com/peeklock/peeklock/server/servertest"
)

func connectWithOptions(t *testing.T, connectionString string, options sb.ClientOptions) *app {
	t.Helper()
	options.RetryOptions = noRetries
	client, err := sb.NewClientFromConnectionString(connectionString, &options)
	check(t, err)
	sender, err := client.NewSender(orders, nil)
	check(t, err)
	a := &app{t: t, ctx: patient(t), client: client, queue: orders, sender: sender}
	t.Cleanup(a.close)
	return a
}

// overWebSockets dials as the SDK's own example does.
func overWebSockets(server *servertest.Server, scheme string) sb.ClientOptions {
	client := server.HTTPClient()
	return sb.ClientOptions{NewWebSocketConn: func(ctx context.Context, args sb.NewWebSocketConnArgs) (net.Conn, error) {
		url := strings.Replace(args.Host, "wss", scheme, 1)
		ws, _, err := websocket.Dial(ctx, url, &websocket.DialOptions{Subprotocols: []string{"amqp"}, HTTPClient: client}) //nolint:bodyclose // it is the WebSocket
		if err != nil {
			return nil, err
		}
		return websocket.NetConn(context.Background(), ws, websocket.MessageBinary), nil
	}}
}

func TestEveryTransportCarriesMessages(t *testing.T) {
	t.Parallel()
	server := servertest.Start(t, orders)
	byAddress := strings.Replace(server.TLSConnectionString, "localhost", "127.0.0.1", 1)
	for name, a := range map[string]*app{
		"AMQPS by name":    connectWithOptions(t, server.TLSConnectionString, sb.ClientOptions{TLSConfig: server.TLSConfig()}),
		"AMQPS by address": connectWithOptions(t, byAddress, sb.ClientOptions{TLSConfig: server.TLSConfig()}),
		"wss":              connectWithOptions(t, server.TLSConnectionString, overWebSockets(server, "wss")),
		"ws":               connectWithOptions(t, server.ConnectionString, overWebSockets(server, "ws")),
	} {
		large := message(name)
		large.Body = []byte(strings.Repeat("several frames ", 15_000))
		a.sendMessage(large)
		r := a.receiver()
		m := a.next(r, name, 1)
		equal(t, name+": the body is whole", string(m.Body) == string(large.Body), true)
		check(t, r.CompleteMessage(a.ctx, m, nil))
		check(t, a.client.Close(a.ctx))
	}
}

func TestAClientThatDoesNotTrustTheAuthorityIsToldSo(t *testing.T) {
	t.Parallel()
	server := servertest.Start(t, orders)
	a := connectWithOptions(t, server.TLSConnectionString, sb.ClientOptions{TLSConfig: &tls.Config{RootCAs: x509.NewCertPool()}})
	err := a.sender.SendMessage(a.ctx, message("a"), nil)
	if err == nil || !strings.Contains(err.Error(), "unknown authority") {
		t.Fatalf("got %v", err)
	}
}
