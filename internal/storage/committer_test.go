package storage_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/storagetest"
)

func TestGroupsThatArriveDuringACommitShareTheNext(t *testing.T) {
	s := storagetest.NewFaulty(storage.NewMemory())
	c := storage.NewCommitter(s, func() storage.Op { return storagetest.Put("stamp", "") })
	results := make(chan error, 100)
	hold := s.HoldCommits()
	for i := range 100 {
		c.Submit([]storage.Op{storagetest.Put("key", fmt.Sprint(i))}, func(err error) { results <- err })
		<-hold.Entered()
	}
	if len(results) != 0 {
		t.Fatal("a group was answered before its commit")
	}
	hold.Release()
	c.Close()

	stored, err := storagetest.Dump(s)
	if err != nil || len(results) != 100 || s.Commits() != 2 || stored["key"] != "99" || len(stored) != 2 {
		t.Fatalf("%d answers after %d commits, store %v, %v", len(results), s.Commits(), stored, err)
	}
	if err := c.Commit(); !errors.Is(err, storage.ErrClosed) {
		t.Fatalf("after Close: %v", err)
	}
}
