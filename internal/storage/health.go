package storage

import "errors"

// ErrAway is matched by the errors of a store whose database cannot be reached
// just now. Unlike [ErrFailed], it passes by itself.
var ErrAway = errors.New("the database is away")

// Remote is a store that can be out of reach for a while.
type Remote interface {
	// Away is nil while the store is in reach, and otherwise wraps [ErrAway] and the cause. It does no I/O.
	Away() error
}

// Health says why a store cannot be used, for good or just now. It is nil if it can.
func Health(s Store) error {
	err := s.Err()
	if remote, ok := s.(Remote); ok && err == nil {
		return remote.Away()
	}
	return err
}
