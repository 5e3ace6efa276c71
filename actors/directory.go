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
	root    description
	mirrors bool // an update may have been made through another node

	mu            sync.RWMutex
	subscriptions map[string]*description // by name in lower case
	terms         period                  // see TermsOf
}

// TermsOf returns a context that ends when the entity of q closes or gets another
// message size limit, which a front has told its clients. Like [PortOf], it is
// outside the compatibility promise.
func TermsOf(q *Queue) context.Context { return q.port.directory.terms.current() }

// Revision returns a context that ends when [Plumbing.Update] next updates the
// queue, topic or subscription that q is, or is a dead-letter queue of.
func (Plumbing) Revision(q *Queue) context.Context { return q.port.about.revision.current() }

func (d *directory) endTerms() { d.terms.end() }

// period is the time until the next event of some kind.
type period struct {
	mu     sync.Mutex
	ctx    context.Context // nil until someone asks
	cancel context.CancelFunc
}

func (p *period) current() context.Context {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx == nil {
		p.ctx, p.cancel = context.WithCancel(context.Background())
	}
	return p.ctx
}

func (p *period) end() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx != nil {
		p.cancel()
		p.ctx = nil
	}
}

type description struct {
	atomic.Pointer[journal.Subscription]
	revision period
}

func (d *directory) publish(record journal.Subscription) {
	if record.Sub == 0 {
		if old := d.revise(&d.root, &record); old != nil && old.Settings.MaxMessageSizeInKilobytes != record.Settings.MaxMessageSizeInKilobytes {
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
		d.revise(about, &record)
	case !record.Deleted: // a new description, so that old handles stay with the old subscription
		if d.subscriptions == nil {
			d.subscriptions = map[string]*description{}
		}
		d.subscriptions[key] = new(description)
		d.subscriptions[key].Store(&record)
	}
}

func (d *directory) revise(about *description, record *journal.Subscription) (old *journal.Subscription) {
	if old = about.Swap(record); d.mirrors && old != nil && old.Profile.Updated != record.Profile.Updated {
		about.revision.end()
	}
	return old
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

func (*descriptions) Stirred(journal.Place)                    {}
func (*descriptions) SessionStirred(broker.LockToken)          {}
func (*descriptions) Unheard(string, journal.Part)             {}
func (*descriptions) Written(journal.Revision, []journal.Span) {}

func (all *descriptions) Described(record journal.Subscription) { *all = append(*all, record) }
