package storage

import (
	"errors"
	"sync/atomic"
)

// Handle is a store as library users hold it: they can pass it to a namespace
// and close it, and nothing else, so the Store interface stays free to change.
type Handle struct {
	store   Store
	claimed atomic.Bool
}

// NewHandle wraps an open store.
func NewHandle(s Store) *Handle { return &Handle{store: s} }

// Close closes the store. Close the namespace that uses it first.
func (h *Handle) Close() error { return h.store.Close() }

// Claim gives the handle's store to one user at a time, until release is
// called. Two namespaces over one store would hand out every message twice.
func Claim(h *Handle) (s Store, release func(), err error) {
	if !h.claimed.CompareAndSwap(false, true) {
		return nil, nil, errors.New("the store is in use by another namespace: close that one first")
	}
	return h.store, func() { h.claimed.Store(false) }, nil
}
