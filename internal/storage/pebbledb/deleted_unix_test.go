//go:build unix

package pebbledb

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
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

func TestALogThatIsDeletedOrCutInUseIsSavedFromMemory(t *testing.T) {
	for harm, do := range map[string]func(string) error{"deleted": os.Remove, "cut": func(path string) error { return os.Truncate(path, 0) }} {
		for then, further := range map[string]int{"a close": 0, "a commit and a kill": 1} {
			t.Run(harm+" before "+then, func(t *testing.T) {
				dir, model, rng := t.TempDir(), storagetest.Model{}, seeded(1)
				s := mustOpen(t, dir, Options{})
				fill(t, s, model, rng, 10)
				last := []storage.Op{storagetest.Put("large", strings.Repeat("x", 1<<20))} // so that no zeros follow
				must(t, s.Commit(last))
				model.Apply(last)
				must(t, do(filepath.Join(dir, logNames[0])))
				for range further {
					must(t, s.Commit())
					s.engine.fuse.blow(storage.ErrClosed) // which keeps it off the disk, as a kill would
				}
				_ = s.Close() // fails after that
				wantContents(t, mustOpen(t, dir, Options{}), model)
			})
		}
	}
}
