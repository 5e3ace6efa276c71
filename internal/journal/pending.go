package journal

import (
	"errors"

	"github.com/peeklock/peeklock/internal/storage"
)

// HasTransfers reports whether an entity holds messages that are on their way to others.
func HasTransfers(from storage.Reader, id EntityID) (bool, error) {
	found := errors.New("found")
	err := from.Scan(append(appendEntity(nil, id), kindTransfer), append(appendEntity(nil, id), kindTransfer+1), func(_, _ []byte) error { return found })
	if errors.Is(err, found) {
		return true, nil
	}
	return false, err
}
