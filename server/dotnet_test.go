package server_test

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"testing"

	"github.com/coder/websocket"

	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/amqp/amqptest"
	"github.com/peeklock/peeklock/server/servertest"
)

// byteByByte sends each byte as a WebSocket message of its own.
type byteByByte struct{ net.Conn }

func (c byteByByte) Write(b []byte) (int, error) {
	for i := range b {
		if _, err := c.Conn.Write(b[i : i+1]); err != nil {
			return i, err
		}
	}
	return len(b), nil
}

// No test runs the .NET SDK. It ends the path with a slash, asks for "amqp",
// logs in with MSSBCBS, and keeps the socket alive with pongs that nobody asked for.
func TestDotnetOverWebSockets(t *testing.T) {
	s := servertest.Start(t)
	var socket net.Conn
	dial := func(ctx context.Context, network, address string) (_ net.Conn, err error) {
		socket, err = (&tls.Dialer{Config: s.TLSConfig()}).DialContext(ctx, network, address)
		return socket, err
	}
	ws, _, err := websocket.Dial(t.Context(), "wss://"+s.Addr+"/$servicebus/websocket/", &websocket.DialOptions{ //nolint:bodyclose // it is the WebSocket
		Subprotocols: []string{"amqp"}, HTTPClient: &http.Client{Transport: &http.Transport{DialTLSContext: dial}},
	})
	if err != nil || ws.Subprotocol() != "amqp" {
		t.Fatalf("no WebSocket for AMQP: %v", err)
	}
	c := amqptest.New(t, byteByByte{websocket.NetConn(context.Background(), ws, websocket.MessageBinary)})
	if code := c.SASL("MSSBCBS", nil); code != amqp.SASLOK {
		t.Fatalf("SASL gave %d", code)
	}
	c.Open(amqp.Open{})

	if _, err := socket.Write([]byte{0x8a, 0x80, 1, 2, 3, 4}); err != nil { // an empty, masked pong
		t.Fatal(err)
	}
	c.Begin(0, 5000).Send(amqptest.Sender(0, "$cbs"))
	if reply := amqptest.Expect[*amqp.Attach](c); reply.Target == nil {
		t.Fatal("the link to $cbs was refused")
	}
}
