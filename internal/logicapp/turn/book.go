// Package turn is the interpreter of Logic Apps. It is a pure function from a run's
// records and some events to a [Plan]: the records to write, and what comes next. It
// has no goroutine, clock or I/O, and reads only the records that the events concern.
package turn

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/peeklock/peeklock/internal/logicapp/expr"
)

// The limits of a run.
const (
	// MaxValue bounds the JSON of a step's inputs, of its outputs, and of a variable.
	MaxValue = 32 << 20

	maxItems  = 100_000
	maxSteps  = 5_000_000
	maxLength = 90 * 24 * time.Hour
	retention = 90 * 24 * time.Hour
)

// World is all that a turn knows beside its records.
type World struct {
	Now  time.Time
	Seed [32]byte

	// Writer names the part of the [Tallies] to change. Turns with different writers do not conflict there.
	Writer int

	// Get reads a stored record, or returns nil.
	Get func(key string) []byte

	// Known has the values of records that an earlier [Plan] has learned. It may be nil.
	Known func(run, key string) (expr.Value, bool)

	// CallbackURL returns the URL that answers a step, or with the zero Place the trigger's.
	CallbackURL func(run string, p Place) string
}

// Plan is what turns have decided. It must be carried out whole or not at all.
type Plan struct {
	Clears  []string // key prefixes to delete, before the writes
	Writes  []Write
	Letters []Letter
	Work    []Work
	Ended   []string // runs, whose earlier timers are to be cancelled

	// These are for after the commit.
	Dropped []Work // attempts that nobody waits for any more
	Learned []Learned
}

// Write sets a record, or with no value deletes it.
type Write struct {
	Key   string
	Value []byte
}

// Letter is an event for a run's session, at once or at a time.
type Letter struct {
	Run   string
	Event Event
	At    time.Time
}

// Learned is the value of a large record that never changes, and that is costly to decode at each turn.
type Learned struct {
	Run, Key string
	Value    expr.Value
	Size     int
}

// Book is the records with the changes that have been planned so far.
type Book struct {
	World
	random  *rand.Rand
	plan    Plan
	changed map[string][]byte
	size    int
	tallies Tallies
	err     error
}

// NewBook starts a plan.
func NewBook(world World) *Book {
	return &Book{World: world, random: rand.New(rand.NewChaCha8(world.Seed)), changed: map[string][]byte{}} //nolint:gosec // ChaCha8, seeded by the caller
}

// Close returns the plan.
func (b *Book) Close() (*Plan, error) {
	if b.tallies != nil {
		b.save(b.talliesKey(), b.tallies)
	}
	for _, key := range slices.Sorted(maps.Keys(b.changed)) {
		b.plan.Writes = append(b.plan.Writes, Write{key, b.changed[key]})
	}
	return &b.plan, b.err
}

func (b *Book) get(key string) []byte {
	if value, ok := b.changed[key]; ok {
		return value
	}
	return b.Get(key)
}

func (b *Book) load(key string, v any) bool {
	data := b.get(key)
	if data == nil {
		return false
	}
	err := json.Unmarshal(data, v)
	if err != nil {
		b.err = fmt.Errorf("the record %.300q cannot be read: %w", key, err)
	}
	return err == nil
}

func (b *Book) put(key string, value []byte) {
	b.changed[key] = value
	b.size += len(key) + len(value)
}

func (b *Book) save(key string, v any) {
	data, err := json.Marshal(v)
	if err != nil {
		b.err = fmt.Errorf("the record %.300q cannot be written: %w", key, err)
	}
	b.put(key, data)
}

func (b *Book) mark(key string)   { b.put(key, []byte{}) }
func (b *Book) delete(key string) { b.put(key, nil) }

// clear deletes the records under a prefix, which must not be read afterwards.
func (b *Book) clear(prefix string) {
	maps.DeleteFunc(b.changed, func(key string, _ []byte) bool { return strings.HasPrefix(key, prefix) })
	b.plan.Clears = append(b.plan.Clears, prefix)
}

func (b *Book) send(run string, event Event, at time.Time) {
	b.plan.Letters = append(b.plan.Letters, Letter{run, event, at})
}
