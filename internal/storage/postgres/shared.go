package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/peeklock/peeklock/internal/storage"
)

// Shared implements storage.Shared. Its leases follow the database's clock.
type Shared struct{ *Store }

var _ storage.Shared = (*Shared)(nil)

// Enlist starts a lease.
func (s *Shared) Enlist(ctx context.Context, address string, term time.Duration) (lease storage.LeaseID, err error) {
	err = s.call(ctx, leaseLane, "CALL peeklock.enlist($1, $2, $3, NULL)", []any{address, term}, &lease)
	return lease, err
}

// Renew lengthens one.
func (s *Shared) Renew(ctx context.Context, lease storage.LeaseID, term time.Duration) error {
	var renewed bool
	err := s.call(ctx, leaseLane, "CALL peeklock.renew($1, $2, $3, NULL)", []any{lease, term}, &renewed)
	if err == nil && !renewed {
		return storage.ErrRevoked
	}
	return err
}

// Resign ends one.
func (s *Shared) Resign(ctx context.Context, lease storage.LeaseID) error {
	return s.call(ctx, leaseLane, "CALL peeklock.resign($1, $2)", []any{lease})
}

// Evict lets one run out.
func (s *Shared) Evict(ctx context.Context, lease storage.LeaseID) error {
	return s.call(ctx, commonLane, "CALL peeklock.evict($1, $2)", []any{lease})
}

// Leases lists those that are running.
func (s *Shared) Leases(ctx context.Context) (running []storage.Lease, _ error) {
	err := s.use(ctx, commonLane, callTime, func(ctx context.Context, conn *pgx.Conn) (err error) {
		rows, _ := conn.Query(ctx, "SELECT id, address FROM peeklock.leases WHERE until > clock_timestamp() ORDER BY id")
		running, err = pgx.AppendRows(running, rows, pgx.RowToStructByPos[storage.Lease])
		return err
	})
	return running, err
}

// Take starts a tenure.
func (s *Shared) Take(ctx context.Context, lease storage.LeaseID, subject storage.Subject) (storage.Tenure, error) {
	tenure := storage.Tenure{Subject: subject}
	var refusal string
	switch err := s.call(ctx, commonLane, "CALL peeklock.take($1, $2, $3, NULL, NULL)", []any{lease, subject}, &tenure.Epoch, &refusal); {
	case err != nil:
		return storage.Tenure{}, err
	case refusal == "held":
		return storage.Tenure{}, storage.ErrHeld
	case refusal != "":
		return storage.Tenure{}, storage.ErrRevoked
	}
	return tenure, nil
}

// Seize starts one under no lease.
func (s *Shared) Seize(ctx context.Context, subject storage.Subject) (storage.Tenure, error) {
	tenure := storage.Tenure{Subject: subject}
	if err := s.call(ctx, commonLane, "CALL peeklock.seize($1, $2, NULL)", []any{subject}, &tenure.Epoch); err != nil {
		return storage.Tenure{}, err
	}
	return tenure, nil
}

// Release ends one.
func (s *Shared) Release(ctx context.Context, lease storage.LeaseID, subject storage.Subject) error {
	return s.call(ctx, commonLane, "CALL peeklock.release($1, $2, $3)", []any{lease, subject})
}

// Owners lists those under running leases.
func (s *Shared) Owners(ctx context.Context) (map[storage.Subject]storage.LeaseID, error) {
	owners := map[storage.Subject]storage.LeaseID{}
	err := s.use(ctx, commonLane, callTime, func(ctx context.Context, conn *pgx.Conn) error {
		rows, _ := conn.Query(ctx, `SELECT subject, lease FROM peeklock.tenures
			WHERE lease = ANY (ARRAY(SELECT id FROM peeklock.leases WHERE until > clock_timestamp()))`)
		var subject storage.Subject
		var lease storage.LeaseID
		_, err := pgx.ForEachRow(rows, []any{&subject, &lease}, func() error {
			owners[subject] = lease
			return nil
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	return owners, nil
}

// Announced lists changes.
func (s *Shared) Announced(ctx context.Context, since int64) (names []string, mark int64, _ error) {
	mark = since
	err := s.use(ctx, commonLane, callTime, func(ctx context.Context, conn *pgx.Conn) error {
		rows, _ := conn.Query(ctx, "SELECT name, mark FROM peeklock.announcements WHERE mark > $1 ORDER BY mark", since)
		var name []byte
		_, err := pgx.ForEachRow(rows, []any{&name, &mark}, func() error {
			names = append(names, string(name))
			return nil
		})
		return err
	})
	if err != nil {
		return nil, since, err
	}
	return names, mark, nil
}
