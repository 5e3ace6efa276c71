package storage_test

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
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

func TestStampsAreStoredInOrderByBothWaysToCommit(t *testing.T) {
	s := storage.NewMemory()
	var taken, early, enough atomic.Int64
	c := storage.NewCommitter(s, func() storage.Op {
		n := taken.Add(1)
		runtime.Gosched()
		if stored, _ := s.Get([]byte("stamp")); n > 1 && string(stored[0]) != fmt.Sprint(n-1) {
			early.Add(1)
		}
		return storagetest.Put("stamp", fmt.Sprint(n))
	})
	defer c.Close()
	var callers sync.WaitGroup
	for _, commit := range []func() error{func() error { return c.Commit() }, func() error { return c.CommitNow(nil) }} {
		callers.Go(func() {
			for calls := 0; calls < 1000 || enough.Load() < 2; calls++ { // until both have made that many
				if calls == 999 {
					enough.Add(1)
				}
				if err := commit(); err != nil {
					t.Error(err)
				}
			}
		})
	}
	if callers.Wait(); early.Load() > 0 {
		t.Fatalf("%d stamps were taken before the last was stored", early.Load())
	}
}
