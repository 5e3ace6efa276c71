package storage_test

import (
	"testing"

	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/storagetest"
)

func TestMemoryKeepsTheContract(t *testing.T) {
	storagetest.Contract(t, func(*testing.T) storage.Store { return storage.NewMemory() })
}
