package actors

import (
	"errors"
	"fmt"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/storage"
)

// outsideReader is the store for those who read it without an actor. Their clients
// must hear that a database which is away is worth another try.
type outsideReader struct{ storage.Reader }

func (r outsideReader) Get(keys ...[]byte) ([][]byte, error) {
	values, err := r.Reader.Get(keys...)
	return values, unavailableIfAway(err)
}

func (r outsideReader) Scan(from, to []byte, visit func(key, value []byte) error) error {
	return unavailableIfAway(r.Reader.Scan(from, to, visit))
}

func unavailableIfAway(err error) error {
	if errors.Is(err, storage.ErrAway) && !errors.Is(err, broker.ErrUnavailable) {
		return fmt.Errorf("%w: %w", broker.ErrUnavailable, err)
	}
	return err
}
