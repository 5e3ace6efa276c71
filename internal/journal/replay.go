package journal

import (
	"errors"
	"fmt"

	"github.com/peeklock/peeklock/internal/storage"
)

// Restorer takes an entity's records back, each kind in key order.
type Restorer interface {
	RestoreLastSequence(n int64)
	RestoreMessage(h Header)
	RestoreSighting(s Sighting)
	RestoreSessionState(session string, size int)
}

// Replay gives a restorer every record of an entity but its blobs.
func Replay(from storage.Reader, id EntityID, to Restorer) error {
	kinds := []struct {
		kind    byte
		restore func(name, value []byte) error
	}{
		{kindLastSequence, func(_, value []byte) error {
			if len(value) != 8 {
				return errMalformed
			}
			to.RestoreLastSequence(readInt(value))
			return nil
		}},
		{kindHeader, func(name, value []byte) error {
			h, err := parseHeader(name, value)
			if err == nil {
				to.RestoreMessage(h)
			}
			return err
		}},
		{kindDuplicate, func(name, value []byte) error {
			s, err := parseSighting(name, value)
			if err == nil {
				to.RestoreSighting(s)
			}
			return err
		}},
		{kindStateSize, func(name, value []byte) error {
			if len(value) != 16 {
				return errMalformed
			}
			to.RestoreSessionState(string(name), int(readInt(value)))
			return nil
		}},
	}
	for _, k := range kinds {
		err := from.Scan(appendPrefix(nil, id, k.kind), append(appendEntity(nil, id), k.kind+1), func(key, value []byte) error {
			if len(key) < prefixLen {
				return corrupt(key, errMalformed)
			}
			return corrupt(key, k.restore(key[prefixLen:], value))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// corrupt names the record that could not be read. It passes nil through.
func corrupt(key []byte, cause error) error {
	if cause == nil || errors.Is(cause, storage.ErrCorrupt) {
		return cause
	}
	return fmt.Errorf("%w: record %x: %w", storage.ErrCorrupt, key, cause)
}
