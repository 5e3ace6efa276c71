package pebblestore_test

import (
	"strings"
	"testing"

	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/storagetest"
	"github.com/peeklock/peeklock/store/pebblestore"
)

func TestOpenKeepsRecordsAndHoldsTheFolder(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	for _, want := range []string{"", "kept"} {
		handle, err := pebblestore.Open(dir)
		must(err)
		if _, err := pebblestore.Open(dir); err == nil || !strings.Contains(err.Error(), "in use") {
			t.Errorf("a second Open returned %v", err)
		}
		s, release, err := storage.Claim(handle)
		must(err)
		got, err := s.Get([]byte("a"))
		must(err)
		if string(got[0]) != want {
			t.Errorf("got %q, want %q", got[0], want)
		}
		must(s.Commit([]storage.Op{storagetest.Put("a", "kept")}))
		release()
		must(handle.Close())
	}
}
