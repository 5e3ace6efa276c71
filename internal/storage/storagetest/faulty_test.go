package storagetest

import (
	"errors"
	"testing"

	"github.com/peeklock/peeklock/internal/storage"
)

var errPlanted = errors.New("planted")

func wantErr(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func TestFaultyIsAStoreUntilToldOtherwise(t *testing.T) {
	Contract(t, func(*testing.T) storage.Store { return NewFaulty(storage.NewMemory()) })
}

func TestHeldCommitMeetsALaterFault(t *testing.T) {
	f := NewFaulty(storage.NewMemory())
	hold := f.HoldCommits()
	done := make(chan error)
	go func() { done <- f.Commit([]storage.Op{Put("a", "1")}) }()
	<-hold.Entered()
	wantScan(t, f, nil, nil)
	f.FailAfterCommit(errPlanted)
	f.RefuseCommit(errPlanted)
	hold.Release()

	wantErr(t, <-done, errPlanted)
	wantErr(t, f.Commit([]storage.Op{Put("b", "2")}), errPlanted)
	must(t, f.Commit([]storage.Op{Put("c", "3")}))
	wantScan(t, f, nil, nil, "a=1", "c=3")
	if f.Commits() != 2 {
		t.Fatalf("counted %d commits, want 2", f.Commits())
	}
}

func TestHeldReadMeetsALaterFault(t *testing.T) {
	f := NewFaulty(storage.NewMemory())
	hold := f.HoldReads()
	done := make(chan error)
	go func() { _, err := f.Get([]byte("a")); done <- err }()
	<-hold.Entered()
	f.FailReads(errPlanted)
	hold.Release()
	wantErr(t, <-done, errPlanted)
	f.FailReads(nil)
	wantScan(t, f, nil, nil)
}

func TestFailIsForGood(t *testing.T) {
	f := NewFaulty(storage.NewMemory())
	f.Fail(errPlanted)
	<-f.Failed()
	_, snapErr := f.Snapshot()
	for _, err := range []error{f.Err(), f.Commit(), snapErr} {
		wantErr(t, err, storage.ErrFailed)
		wantErr(t, err, errPlanted)
	}
}
