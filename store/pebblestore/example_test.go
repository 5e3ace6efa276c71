package pebblestore_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/store/pebblestore"
)

// One run of a program sends a message, and the next receives it.
func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "peeklock")
	check(err)
	defer os.RemoveAll(dir)

	run := func(use func(orders *actors.Queue)) {
		store, err := pebblestore.Open(dir)
		check(err)
		ns, err := actors.Open(ctx, actors.Options{Store: store})
		check(err)

		orders, err := ns.Queue("orders")
		if errors.Is(err, broker.ErrEntityNotFound) { // only in the first run
			orders, err = ns.CreateQueue(ctx, "orders", broker.QueueConfig{})
		}
		check(err)
		use(orders)

		check(ns.Close(ctx)) // the namespace first, then its store
		check(store.Close())
	}

	run(func(orders *actors.Queue) {
		// Once Send returns, the message would survive a power cut.
		_, err := orders.Send(ctx, broker.Message{Body: []byte("invoice 42")})
		check(err)
	})
	run(func(orders *actors.Queue) {
		message, err := orders.Receive(ctx)
		check(err)
		fmt.Println(string(message.Body))
		check(orders.Complete(ctx, message))
	})
	// Output: invoice 42
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
