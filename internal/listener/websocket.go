package listener

import (
	"context"
	"net"
	"net/http"
	"strings"

	"github.com/coder/websocket"
)

// IsWebSocketPath reports whether a path is that of AMQP over WebSockets. The
// .NET SDK ends it with a slash.
func IsWebSocketPath(path string) bool {
	return strings.EqualFold(strings.TrimSuffix(path, "/"), "/$servicebus/websocket")
}

// ServeWebSocket upgrades a request that came through a [Group], which then
// serves AMQP on it. The caller has checked the request's origin.
func ServeWebSocket(w http.ResponseWriter, r *http.Request) {
	v, ok := r.Context().Value(visitKey{}).(*visit)
	if !ok {
		panic(http.ErrAbortHandler) // the group is closing
	}
	ws, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{"amqp", "AMQPWSB10"}, InsecureSkipVerify: true})
	if err != nil {
		return // Accept has answered
	}
	// The stream has no limit of its own: a message is never held whole, and
	// the AMQP engine limits frames and time.
	v.webSocket <- &webSocket{Conn: websocket.NetConn(context.Background(), ws, websocket.MessageBinary), ws: ws, raw: v.raw}
}

// webSocket is a byte stream over binary messages that ends as a socket does.
type webSocket struct {
	net.Conn
	ws  *websocket.Conn
	raw net.Conn
}

// CloseWrite says goodbye, and waits for the answer or for Close.
func (c *webSocket) CloseWrite() error { return c.ws.Close(websocket.StatusNormalClosure, "") }

// Close does not wait for the peer, as the library's would.
func (c *webSocket) Close() error {
	err := c.raw.Close()
	_ = c.ws.CloseNow() // only frees its buffers, now that the socket has gone
	return err
}
