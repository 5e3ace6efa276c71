package postgres

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/peeklock/peeklock/internal/storage"
)

// batch is one call of the procedure apply.
type batch struct {
	groups  [][]storage.Op
	tenures []storage.Tenure // to lock, and to check unless the epoch is zero
	ends    []int64
	names   [][]byte
	common  bool // some of it is under no tenure
}

// Commit implements storage.Store.
func (s *Store) Commit(groups ...[]storage.Op) error {
	_, err := s.apply(batch{groups: groups, common: s.mode == shared})
	return err
}

// CommitEach implements storage.Shared. It folds the batch as if every tenure were
// current. If some are not, the database stores nothing, and it goes again without them.
func (s *Shared) CommitEach(groups []storage.Group) ([]bool, error) {
	ended := map[storage.Tenure]bool{}
	for {
		b, fenced := gather(groups, ended)
		stale, err := s.apply(b)
		if err != nil {
			return nil, err
		}
		if len(stale) == 0 {
			return fenced, nil
		}
		for _, place := range stale {
			ended[b.tenures[place-1]] = true
		}
	}
}

// gather makes a batch of the groups whose tenures are not known to have ended.
func gather(groups []storage.Group, ended map[storage.Tenure]bool) (b batch, fenced []bool) {
	fenced = make([]bool, len(groups))
	ending := map[storage.Subject]bool{}
	for i, g := range groups {
		switch {
		case g.Tenure == storage.Tenure{}:
			b.common = true
		case g.Tenure.Epoch == 0 || ended[g.Tenure] || ending[g.Tenure.Subject]:
			fenced[i] = true
			continue
		default:
			b.tenures = append(b.tenures, g.Tenure)
		}
		b.groups = append(b.groups, g.Ops)
		for _, name := range g.Announce {
			b.names = append(b.names, []byte(name))
		}
		for _, subject := range g.Ends {
			ending[subject] = true
			b.ends, b.tenures = append(b.ends, int64(subject)), append(b.tenures, storage.Tenure{Subject: subject})
		}
	}
	slices.SortFunc(b.tenures, func(x, y storage.Tenure) int {
		return cmp.Or(cmp.Compare(x.Subject, y.Subject), cmp.Compare(x.Epoch, y.Epoch))
	})
	b.tenures = slices.Compact(b.tenures)
	return b, fenced
}

// apply stores a batch, or returns the places, from one, of its tenures that have ended.
func (s *Store) apply(b batch) (stale []int32, _ error) {
	c := fold(b.groups)
	subjects, epochs := make([]int64, len(b.tenures)), make([]int64, len(b.tenures))
	for i, tenure := range b.tenures {
		subjects[i], epochs[i] = int64(tenure.Subject), tenure.Epoch
	}
	limit := callTime + time.Duration(c.bytes>>20+(len(c.keys)+len(c.gone))>>12)*time.Second
	if len(c.lows) > 0 {
		limit += bulkTime
	}
	var changed, tally int64
	err := s.use(context.Background(), commitLane, limit, func(ctx context.Context, conn *pgx.Conn) error {
		for {
			err := conn.QueryRow(ctx, "CALL peeklock.apply($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, NULL, NULL, NULL)",
				s.generation, s.turn.Load(), s.writer, s.confirmed.Load(),
				subjects, epochs, b.ends, b.common, b.names, c.lows, c.highs, c.gone, c.keys, c.values,
			).Scan(&stale, &changed, &tally)
			// The order of locks rules a deadlock out, unless two nodes write the same records
			// under different subjects. The database has then undone this call.
			if codeOf(err) == codeDeadlock {
				continue
			}
			if err != nil && s.mode != shared {
				s.turn.Add(1)
			}
			return err
		}
	})
	if err == nil {
		raise(&s.confirmed, tally)
	}
	s.noteChurn(changed, c.bytes)
	return stale, err
}
