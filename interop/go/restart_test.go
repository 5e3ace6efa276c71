package interop

import (
	"context"
	"testing"
	"time"

	sb "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"

	"github.com/peeklock/peeklock/server"
)

// wantLostLink expects the empty receive by which the SDK reports that it will attach again.
func (a *app) wantLostLink(r receiver) {
	a.t.Helper()
	got, err := r.ReceiveMessages(a.ctx, 1, nil)
	check(a.t, err)
	equal(a.t, "received on a lost link", idsOf(got), nil)
}

func TestLiveClientsGoOnAfterARestart(t *testing.T) {
	t.Parallel()
	config := server.Config{
		Listen: []string{"127.0.0.1:0"}, DataDir: t.TempDir(),
		Queues: []server.Queue{{Name: orders}, {Name: carts, Config: withSessions}},
	}
	start := func() *server.Server {
		s, err := server.Start(patient(t), config)
		check(t, err)
		t.Cleanup(func() { check(t, s.Close(context.Background())) })
		return s
	}
	first := start()
	// The proxy keeps the clients' port, which another test could take between the servers.
	network := startProxy(t, first.Addrs()[0].String())
	connectionString := through(network.addr(), first.ConnectionString())
	retries := sb.RetryOptions{RetryDelay: time.Millisecond}
	plain, sessions := connectWith(t, connectionString, orders, retries), connectWith(t, connectionString, carts, retries)
	plain.send("before")
	r := plain.receiver()
	locked := plain.next(r, "before", 1)
	sessions.sendToSession("A", "a1")
	held := sessions.accept("A")
	check(t, held.SetSessionState(sessions.ctx, []byte("step 1"), nil))
	sessions.next(held, "a1", 1)

	check(t, first.Close(plain.ctx))
	network.cut(start().Addrs()[0].String())

	plain.send("after")
	plain.wantLostLink(r)
	check(t, r.CompleteMessage(plain.ctx, plain.next(r, "before", 1), nil))
	// Given the message itself, the SDK would try its dead connection for most of a minute.
	wantCode(t, r.CompleteMessage(plain.ctx, &sb.ReceivedMessage{LockToken: locked.LockToken}, nil), sb.CodeLockLost)
	plain.next(r, "after", 1)

	sessions.sendToSession("A", "a2")
	sessions.wantLostLink(held)
	sessions.receive(held, "a1", "a2") // the SDK accepts its session again
	sessions.wantState(held, "step 1")
}
