package actors

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/journal"
)

// directory is a copy of an entity's settings and subscriptions that any
// goroutine may read, so that a look-up need not wait for the actor. The actor
// publishes a change once it is stored, and before it confirms it.
type directory struct {
	root description

	mu            sync.RWMutex
	subscriptions map[string]*description // by name in lower case
	terms         context.Context         // see TermsOf; nil until someone asks
	cancelTerms   context.CancelFunc
}

// TermsOf returns a context that ends when the entity of q closes or gets another
// message size limit, which a front has told its clients. Like [PortOf], it is
// outside the compatibility promise.
func TermsOf(q *Queue) context.Context {
	d := &q.port.directory
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.terms == nil {
		d.terms, d.cancelTerms = context.WithCancel(context.Background())
	}
	return d.terms
}

func (d *directory) endTerms() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.terms != nil {
		d.cancelTerms()
		d.terms = nil
	}
}

type description = atomic.Pointer[journal.Subscription]

func (d *directory) publish(record journal.Subscription) {
	if record.Sub == 0 {
		if old := d.root.Swap(&record); old != nil && old.Settings.MaxMessageSizeInKilobytes != record.Settings.MaxMessageSizeInKilobytes {
			d.endTerms()
		}
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	key := strings.ToLower(record.Name)
	about := d.subscriptions[key]
	same := about != nil && about.Load().Sub == record.Sub
	switch {
	case same && record.Deleted:
		delete(d.subscriptions, key)
	case same:
		about.Store(&record)
	case !record.Deleted: // a new description, so that old handles stay with the old subscription
		if d.subscriptions == nil {
			d.subscriptions = map[string]*description{}
		}
		d.subscriptions[key] = new(description)
		d.subscriptions[key].Store(&record)
	}
}

// reset makes the directory say what a load has found.
func (d *directory) reset(all descriptions) {
	found := map[journal.Sub]bool{}
	for _, record := range all {
		found[record.Sub] = true
		d.publish(record)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	maps.DeleteFunc(d.subscriptions, func(_ string, about *description) bool { return !found[about.Load().Sub] })
}

func (d *directory) find(name string) *description {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.subscriptions[strings.ToLower(name)]
}

func (d *directory) list() []*description {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return slices.SortedFunc(maps.Values(d.subscriptions), func(a, b *description) int {
		return strings.Compare(a.Load().Name, b.Load().Name)
	})
}

// descriptions collects the notices of an entity that has just been loaded, and has no receivers.
type descriptions []journal.Subscription

func (*descriptions) Stirred(journal.Place)           {}
func (*descriptions) SessionStirred(broker.LockToken) {}

func (all *descriptions) Described(record journal.Subscription) { *all = append(*all, record) }
