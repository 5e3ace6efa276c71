//go:build unix

package pebbledb

import (
	"errors"
	"os"
	"testing"

	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/storagetest"
)

func TestNothingIsConfirmedIntoADeletedFolder(t *testing.T) {
	dir := t.TempDir()
	s, err := Open(dir, Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	if err := os.RemoveAll(dir); err != nil {
		t.Fatal(err)
	}
	if err := s.Commit([]storage.Op{storagetest.Put("a", "1")}); !errors.Is(err, storage.ErrFailed) {
		t.Fatalf("got %v", err)
	}
}
