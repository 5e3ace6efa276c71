package journal

import (
	"errors"
	"strings"

	"github.com/peeklock/peeklock/internal/storage"
)

// A depot has keyed records beside its messages. Its actor writes them and never
// reads them: services read the store themselves, and say in their edit what
// they have read, so that the actor can refuse one that rests on stale records.

// Span is one key, or all keys that start with it.
type Span struct {
	Key    string
	Prefix bool
}

// Overlaps reports whether some key is in both.
func (s Span) Overlaps(o Span) bool {
	return s.Key == o.Key || s.Prefix && strings.HasPrefix(o.Key, s.Key) || o.Prefix && strings.HasPrefix(s.Key, o.Key)
}

// Write sets a record, or with a nil Value deletes a span.
type Write struct {
	Span
	Value []byte
}

// Revision is how far a depot's records have come.
type Revision struct {
	Load   uint64 // differs each time that the depot is loaded
	Writes int64
}

// Edit is a transaction's part in the records.
type Edit struct {
	Since  Revision // what was stored before the first read
	Read   []Span
	Writes []Write
}

// ErrConflict refuses an edit whose reads are out of date. Nothing was changed.
var ErrConflict = errors.New("a record changed after it was read")

// Write notes a change to the keyed records.
func (j *Journal) Write(w Write) {
	key := j.nameKey(kindKeyed, 0, w.Key)
	switch {
	case w.Value != nil:
		j.add(storage.OpPut, key, w.Value)
	case w.Prefix:
		j.add(storage.OpDeleteRange, key, after(key))
	default:
		j.add(storage.OpDelete, key, nil)
	}
}

// after returns the first key that does not start with prefix, which starts with a letter.
func after(prefix []byte) []byte {
	end := []byte(string(prefix))
	for end[len(end)-1] == 0xff {
		end = end[:len(end)-1]
	}
	end[len(end)-1]++
	return end
}

// Keyed reads one depot's records.
type Keyed struct {
	From   storage.Reader
	Entity EntityID
}

func (k Keyed) key(name string) []byte {
	return append(appendPrefix(make([]byte, 0, prefixLen+len(name)), k.Entity, kindKeyed, 0), name...)
}

// Get returns nil if there is no such record.
func (k Keyed) Get(key string) ([]byte, error) {
	values, err := k.From.Get(k.key(key))
	if err != nil {
		return nil, err
	}
	return values[0], nil
}

// Scan visits in order the records with the prefix whose keys are from or later.
// A value is good only during the call.
func (k Keyed) Scan(prefix, from string, visit func(key string, value []byte) error) error {
	if from > prefix && !strings.HasPrefix(from, prefix) {
		return nil
	}
	return k.From.Scan(k.key(max(prefix, from)), after(k.key(prefix)), func(key, value []byte) error {
		return visit(string(key[prefixLen:]), value)
	})
}
