package consumers

import (
	"cmp"
	"context"
	"maps"
	"sync"
	"time"

	"github.com/peeklock/peeklock/clockx"
)

// MemoryStoreConfig is a [MemoryStore]'s settings.
type MemoryStoreConfig struct {
	// Clock dates the marks, for pruning. Nil means the system's.
	Clock clockx.Clock
}

// MemoryStore is a [Store] of named values that lasts as long as the process.
// The values are numbers or strings, because a map or a pointer could be changed
// behind the transaction's back, and that could not be undone.
type MemoryStore[V cmp.Ordered] struct {
	clock  clockx.Clock
	claims claims
	turn   chan struct{} // full while a transaction is using the values

	mu     sync.Mutex
	values map[string]V
	marks  map[string]time.Time
}

// NewMemoryStore returns an empty store.
func NewMemoryStore[V cmp.Ordered](config MemoryStoreConfig) *MemoryStore[V] {
	return &MemoryStore[V]{
		clock: orSystem(config.Clock), turn: make(chan struct{}, 1), values: map[string]V{}, marks: map[string]time.Time{},
	}
}

// Once implements [Store].
func (s *MemoryStore[V]) Once(ctx context.Context, key string, effect func(context.Context, *MemoryTx[V]) error) (bool, error) {
	giveUp, err := s.claims.claim(ctx, key)
	if err != nil {
		return false, err
	}
	defer giveUp()
	if s.marked(key) {
		return false, nil
	}
	tx := &MemoryTx[V]{store: s}
	defer tx.end()
	if err := effect(ctx, tx); err != nil {
		return false, err
	}
	s.commit(key, tx.changes)
	return true, nil
}

func (s *MemoryStore[V]) marked(key string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, ok := s.marks[key]
	return ok
}

func (s *MemoryStore[V]) commit(key string, changes map[string]V) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.marks[key] = s.clock.Now()
	for name, value := range changes {
		var zero V
		if value == zero {
			delete(s.values, name)
		} else {
			s.values[name] = value
		}
	}
}

// Get returns a committed value, or zero if there is none.
func (s *MemoryStore[V]) Get(name string) V {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.values[name]
}

// Prune forgets the marks that are older than olderThan, and returns how many.
// Their keys can then have their effect again. The values stay.
func (s *MemoryStore[V]) Prune(ctx context.Context, olderThan time.Duration) (int, error) {
	before, err := pruneBefore(s.clock, olderThan)
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return 0, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	had := len(s.marks)
	maps.DeleteFunc(s.marks, func(_ string, at time.Time) bool { return at.Before(before) })
	return had - len(s.marks), nil
}

// MemoryTx is an effect's view of a [MemoryStore]. Its changes are its own until
// they commit. It is for one goroutine, and panics once the effect has returned.
//
// From its first Get or Set to its end, other transactions wait at theirs, so no
// update is lost. Do slow work before that.
type MemoryTx[V cmp.Ordered] struct {
	store   *MemoryStore[V] // nil once it has ended
	changes map[string]V    // nil until it has the store's turn
}

// Get returns a value, or zero if there is none.
func (tx *MemoryTx[V]) Get(name string) V {
	tx.begin()
	if value, ok := tx.changes[name]; ok {
		return value
	}
	return tx.store.Get(name)
}

// Set changes a value. Zero deletes it.
func (tx *MemoryTx[V]) Set(name string, value V) {
	tx.begin()
	tx.changes[name] = value
}

func (tx *MemoryTx[V]) begin() {
	if tx.store == nil {
		panic("consumers: a MemoryTx was used after its effect returned")
	}
	if tx.changes == nil {
		tx.store.turn <- struct{}{}
		tx.changes = map[string]V{}
	}
}

func (tx *MemoryTx[V]) end() {
	if tx.changes != nil {
		<-tx.store.turn
	}
	tx.store = nil
}
