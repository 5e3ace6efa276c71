package depot

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"

	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/storage"
)

// Records reads a depot's keyed records, on the caller's goroutine. After a fault
// it finds nothing more, and the view or update that it belongs to returns the fault.
type Records struct {
	from journal.Keyed
	read []journal.Span
	err  error
}

// Get returns a record, which must not be changed, or nil.
func (r *Records) Get(key string) (value []byte) {
	if r.read = append(r.read, journal.Span{Key: key}); r.err == nil {
		value, r.err = r.from.Get(key)
	}
	return value
}

// Load reads a record of JSON into v, and reports whether there is one.
func (r *Records) Load(key string, v any) bool {
	value := r.Get(key)
	return value != nil && r.Decode(key, value, v)
}

// Decode is [Records.Load] for a record that a scan has given.
func (r *Records) Decode(key string, value []byte, v any) bool {
	if err := json.Unmarshal(value, v); err != nil {
		r.err = cmp.Or(r.err, fmt.Errorf("%w: record %.300q: %w", storage.ErrCorrupt, key, err))
	}
	return r.err == nil
}

var errEnough = errors.New("enough")

// Scan yields in key order the records whose keys start with prefix and are from
// or later. A value is good only until the next. Within an update, any write
// under the prefix is a conflict, so keep it narrow there.
func (r *Records) Scan(prefix, from string) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		if r.read = append(r.read, journal.Span{Key: prefix, Prefix: true}); r.err != nil {
			return
		}
		err := r.from.Scan(prefix, from, func(key string, value []byte) error {
			if !yield(key, value) {
				return errEnough
			}
			return nil
		})
		if !errors.Is(err, errEnough) {
			r.err = cmp.Or(r.err, err)
		}
	}
}

// View calls view with the records as they are stored at one moment, which is
// after every update that has returned.
func (d *Depot) View(view func(*Records) error) error {
	return d.plumbing.ViewRecords(d.topic, func(from journal.Keyed) error {
		r := &Records{from: from}
		err := view(r)
		return cmp.Or(r.err, err)
	})
}

// Await takes a view at once, and another whenever the key has been written, until done returns true.
func (d *Depot) Await(ctx context.Context, key string, done func(*Records) bool) error {
	return d.plumbing.AwaitRecord(ctx, d.topic, key, func() (ok bool, err error) {
		err = d.View(func(r *Records) error {
			ok = done(r)
			return nil
		})
		return ok, err
	})
}
