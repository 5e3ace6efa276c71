package storagetest_test

import (
	"testing"

	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/storagetest"
)

func TestSharedContract(t *testing.T) {
	storagetest.SharedContract(t, func(*testing.T) (a, b storage.Shared) {
		s := storagetest.NewShared()
		return s, s
	})
}
