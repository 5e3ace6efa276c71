//go:build unix

package interop

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"runtime/debug"
	"slices"
	"syscall"
	"testing"

	"github.com/Azure/go-amqp"
	"golang.org/x/sync/errgroup"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/server"
	"github.com/peeklock/peeklock/server/servertest"
)

// scaled returns n, or a tenth of it under the race detector, which would need gigabytes.
func scaled(t *testing.T, n int) int {
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Logf("trying %d: run without -race for all %d", n/10, n)
		return n / 10
	}
	return n
}

// forMany calls f with each number below n, a few at a time.
func forMany(t *testing.T, n int, f func(i int) error) {
	t.Helper()
	var group errgroup.Group
	group.SetLimit(32)
	for i := range n {
		group.Go(func() error { return f(i) })
	}
	check(t, group.Wait())
}

func TestTenThousandEntities(t *testing.T) {
	entities := scaled(t, 10_000)
	name := func(i int) string { return fmt.Sprint("queue-", i) }
	config := server.Config{Listen: []string{"127.0.0.1:0"}, Memory: true, MaxEntities: entities, Logger: slog.New(slog.DiscardHandler)}
	for i := range entities {
		config.Queues = append(config.Queues, server.Queue{Name: name(i)})
	}
	ctx, before := patient(t), runtime.NumGoroutine()
	srv, err := server.Start(ctx, config)
	check(t, err)
	t.Cleanup(func() { check(t, srv.Close(context.Background())) })

	forMany(t, entities, func(i int) error {
		q, err := srv.Namespace().Queue(name(i))
		if err == nil {
			_, err = q.Send(ctx, broker.Message{MessageID: name(i)})
		}
		return err
	})
	if added := runtime.NumGoroutine() - before; added > entities/2 {
		t.Errorf("idle queues hold %d goroutines", added)
	}
	for _, i := range []int{0, entities / 2, entities - 1} {
		a := connect(t, srv.ConnectionString(), name(i))
		a.next(a.receiver(), name(i), 1)
	}
	if _, err := srv.Namespace().CreateQueue(ctx, "one-too-many", broker.QueueConfig{}); err == nil {
		t.Error("the limit of entities was not applied")
	}
}

func TestFiveThousandConnections(t *testing.T) {
	connections := scaled(t, 5_000)
	var files syscall.Rlimit
	if check(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files)); uint64(files.Cur) < uint64(2*connections+1000) { //nolint:unconvert // it is signed on some systems
		t.Skipf("this needs two open files for each connection, and the limit is %d", files.Cur)
	}
	ctx, srv := patient(t), servertest.Start(t, orders)
	conns, senders := make([]*amqp.Conn, connections), make([]*amqp.Sender, connections)
	defer forMany(t, connections, func(i int) error {
		if conns[i] == nil {
			return nil
		}
		return conns[i].Close()
	})
	forMany(t, connections, func(i int) (err error) {
		conns[i], err = amqp.Dial(ctx, "amqp://"+srv.Addr, &amqp.ConnOptions{SASLType: amqp.SASLTypePlain("RootManageSharedAccessKey", "SAS_KEY_VALUE")})
		if err != nil {
			return err
		}
		session, err := conns[i].NewSession(ctx, nil)
		if err == nil {
			senders[i], err = session.NewSender(ctx, orders, nil)
		}
		return err
	})
	// Only now, so that all are open at once.
	forMany(t, connections, func(i int) error { return senders[i].Send(ctx, amqp.NewMessage([]byte("x")), nil) })

	q, err := srv.Namespace.Queue(orders)
	check(t, err)
	stats, err := q.Stats(ctx)
	check(t, err)
	equal(t, "counts", stats.Counts, broker.Counts{Active: connections})
}
