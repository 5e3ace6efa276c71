package server

import (
	"testing"

	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/storagetest"
)

// overtaken is a store in which something happens just before the first scan.
type overtaken struct {
	storage.Shared
	by func()
}

func (s *overtaken) Scan(from, to []byte, visit func(key, value []byte) error) error {
	if by := s.by; by != nil {
		s.by = nil
		by()
	}
	return s.Shared.Scan(from, to, visit)
}

func TestNodesThatStartAtOnceOnAnEmptyDatabaseShareAnAuthority(t *testing.T) {
	shared := storagetest.NewShared()
	slow := &overtaken{shared, func() {
		if _, err := storedAuthority(t.Context(), shared, []byte("first")); err != nil {
			t.Error(err)
		}
	}}
	if kept, err := storedAuthority(t.Context(), slow, []byte("second")); string(kept) != "first" || err != nil {
		t.Errorf("got %q, %v", kept, err)
	}
}
