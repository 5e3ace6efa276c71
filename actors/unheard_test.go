package actors_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/storagetest"
)

func TestAQueueTellsWhenNobodyListens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, store := t.Context(), storagetest.NewFaulty(storage.NewMemory())
		ns := must(actors.Open(ctx, actors.Options{Store: storage.NewHandle(store), Logger: slog.New(slog.DiscardHandler)}))
		defer ns.Close(context.Background())
		q := must(ns.CreateQueue(ctx, "orders", broker.QueueConfig{}))
		told := make(chan string, 10)
		actors.Plumbing{Namespace: ns}.OnUnheard(func(path string) { told <- path })
		want := func(after string, paths ...string) {
			t.Helper()
			synctest.Wait()
			var got []string
			for len(told) > 0 {
				got = append(got, <-told)
			}
			if !slices.Equal(got, paths) {
				t.Errorf("after %s it told of %q, want %q", after, got, paths)
			}
		}

		received := make(chan *broker.ReceivedMessage)
		go func() { received <- must(q.Receive(ctx)) }()
		synctest.Wait()
		must(q.Send(ctx, broker.Message{}))
		want("a send to a waiting receiver")
		must(q.Send(ctx, broker.Message{}))
		want("a send to nobody", "orders")
		must(q.Send(ctx, broker.Message{}))
		want("a second one")
		check(q.DeadLetter(ctx, <-received, "", ""))
		want("a dead letter", "orders/$DeadLetterQueue")

		doubted := must(ns.CreateQueue(ctx, "doubted", broker.QueueConfig{}))
		store.FailAfterCommit(errors.New("the answer was lost"))
		if _, err := doubted.Send(ctx, broker.Message{}); !errors.Is(err, broker.ErrOutcomeUnknown) {
			t.Fatal(err)
		}
		must(doubted.Peek(ctx, 0, 1))
		want("a send that was stored and not confirmed", "doubted")
	})
}
