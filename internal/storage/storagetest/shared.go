package storagetest

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/storage"
)

// Shared is a shared store in memory. Its leases follow the system's clock.
type Shared struct {
	storage.Store

	mu        sync.Mutex
	last      int64 // of lease ids, epochs and marks
	leases    map[storage.LeaseID]*lease
	owners    map[storage.Subject]owner
	announced map[string]int64
}

type lease struct {
	address string
	until   time.Time
	evicted bool
}

type owner struct {
	lease storage.LeaseID
	epoch int64
}

// NewShared returns an empty store.
func NewShared() *Shared {
	return &Shared{Store: storage.NewMemory(), leases: map[storage.LeaseID]*lease{}, owners: map[storage.Subject]owner{}, announced: map[string]int64{}}
}

func (s *Shared) lock() (unlock func()) {
	s.mu.Lock()
	return s.mu.Unlock
}

func (s *Shared) next() int64 {
	s.last++
	return s.last
}

func (s *Shared) runs(id storage.LeaseID) bool {
	return s.leases[id] != nil && clockx.Real().Now().Before(s.leases[id].until)
}

// CommitEach implements storage.Shared, as do the methods below.
func (s *Shared) CommitEach(groups []storage.Group) ([]bool, error) {
	defer s.lock()()
	fenced := make([]bool, len(groups))
	var batch [][]storage.Op
	for i, g := range groups {
		if fenced[i] = g.Tenure != (storage.Tenure{}) && s.owners[g.Tenure.Subject].epoch != g.Tenure.Epoch; fenced[i] {
			continue
		}
		batch = append(batch, g.Ops)
		for _, name := range g.Announce {
			s.announced[name] = s.next()
		}
		for _, subject := range g.Ends {
			delete(s.owners, subject)
		}
	}
	return fenced, s.Commit(batch...)
}

// Enlist starts a lease.
func (s *Shared) Enlist(_ context.Context, address string, term time.Duration) (storage.LeaseID, error) {
	defer s.lock()()
	id := storage.LeaseID(s.next())
	s.leases[id] = &lease{address: address, until: clockx.Real().Now().Add(term)}
	return id, nil
}

// Renew lengthens one.
func (s *Shared) Renew(_ context.Context, id storage.LeaseID, term time.Duration) error {
	defer s.lock()()
	if s.leases[id] == nil || s.leases[id].evicted {
		return storage.ErrRevoked
	}
	s.leases[id].until = clockx.Real().Now().Add(term)
	return nil
}

// Resign ends one.
func (s *Shared) Resign(_ context.Context, id storage.LeaseID) error {
	defer s.lock()()
	delete(s.leases, id)
	return nil
}

// Evict lets one run out.
func (s *Shared) Evict(_ context.Context, id storage.LeaseID) error {
	defer s.lock()()
	if l := s.leases[id]; l != nil {
		l.evicted = true
	}
	return nil
}

// Leases lists them.
func (s *Shared) Leases(context.Context) (running []storage.Lease, _ error) {
	defer s.lock()()
	for _, id := range slices.Sorted(maps.Keys(s.leases)) {
		if s.runs(id) {
			running = append(running, storage.Lease{ID: id, Address: s.leases[id].address})
		}
	}
	return running, nil
}

// Take starts a tenure.
func (s *Shared) Take(_ context.Context, id storage.LeaseID, subject storage.Subject) (storage.Tenure, error) {
	defer s.lock()()
	switch last := s.owners[subject].lease; {
	case !s.runs(id):
		return storage.Tenure{}, storage.ErrRevoked
	case last != id && s.runs(last):
		return storage.Tenure{}, storage.ErrHeld
	case last != id:
		delete(s.leases, last)
	}
	return s.start(id, subject), nil
}

// Seize starts one under no lease.
func (s *Shared) Seize(_ context.Context, subject storage.Subject) (storage.Tenure, error) {
	defer s.lock()()
	return s.start(0, subject), nil
}

func (s *Shared) start(id storage.LeaseID, subject storage.Subject) storage.Tenure {
	s.owners[subject] = owner{id, s.next()}
	return storage.Tenure{Subject: subject, Epoch: s.last}
}

// Release ends one.
func (s *Shared) Release(_ context.Context, id storage.LeaseID, subject storage.Subject) error {
	defer s.lock()()
	if s.owners[subject].lease == id {
		delete(s.owners, subject)
	}
	return nil
}

// Owners lists them.
func (s *Shared) Owners(context.Context) (map[storage.Subject]storage.LeaseID, error) {
	defer s.lock()()
	owners := map[storage.Subject]storage.LeaseID{}
	for subject, o := range s.owners {
		if s.runs(o.lease) {
			owners[subject] = o.lease
		}
	}
	return owners, nil
}

// Announced lists changes.
func (s *Shared) Announced(_ context.Context, since int64) (names []string, mark int64, _ error) {
	defer s.lock()()
	for name, at := range s.announced {
		if at > since {
			names = append(names, name)
		}
	}
	return names, s.last, nil
}
