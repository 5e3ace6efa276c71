package postgres_test

import (
	"testing"

	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/storagetest"
)

func TestContract(t *testing.T) {
	t.Parallel()
	storagetest.Contract(t, func(t *testing.T) storage.Store { return open(t, database(t)) })
}

func TestSharedContract(t *testing.T) {
	t.Parallel()
	storagetest.SharedContract(t, func(t *testing.T) (a, b storage.Shared) {
		url := database(t)
		return openShared(t, url), openShared(t, url)
	})
}
