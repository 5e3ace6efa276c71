// A program in another module that uses Peeklock as a library.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/consumers"
)

func main() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	ns := must(actors.Open(ctx, actors.Options{}))
	defer ns.Close(context.Background())
	q := must(ns.CreateQueue(ctx, "orders", broker.QueueConfig{}))
	must(q.Send(ctx, broker.Message{Body: []byte("invoice")}))

	pool := must(consumers.NewPool(q, func(_ context.Context, m *broker.ReceivedMessage) error {
		fmt.Println("handled", string(m.Body))
		stop()
		return nil
	}, consumers.Config{}))
	if err := pool.Run(ctx); err != nil {
		log.Fatal(err)
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
