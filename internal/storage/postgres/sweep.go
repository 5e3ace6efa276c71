package postgres

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/realtime"
	"github.com/peeklock/peeklock/internal/storage"
)

// Autovacuum looks once a minute, in which a busy queue leaves a gigabyte of dead
// rows. So the store vacuums its table itself, by how much it has written.
const (
	rowChurn   = 512 // what a changed row counts for, beside its bytes
	sweepChurn = 16 << 20
	restFactor = 9 // a vacuum reads the whole index, so it gets a tenth of the time at most
	calmTime   = 30 * time.Second
)

func (s *Store) noteChurn(rows int64, bytes int) {
	if s.churn.Add(rows*rowChurn+int64(bytes)) >= sweepChurn {
		select {
		case s.churned <- struct{}{}:
		default:
		}
	}
}

// sweep vacuums for as long as the store lives. Only the last vacuum after a busy
// time gives pages back to the file system, since that locks the table for a moment.
func (s *Store) sweep() {
	system := clockx.Real()
	for busy := false; s.life.Err() == nil; {
		calm, cancel := context.WithTimeout(s.life, calmTime)
		select {
		case <-s.churned:
		case <-calm.Done():
		}
		calmed := errors.Is(calm.Err(), context.DeadlineExceeded)
		cancel()
		start := system.Now()
		if s.churn.Load() >= sweepChurn {
			busy = true
			s.vacuum("TRUNCATE false")
		} else if busy && calmed {
			busy = false
			s.vacuum("TRUNCATE true")
		}
		_ = realtime.Sleep(s.life, restFactor*system.Now().Sub(start))
	}
}

func (s *Store) vacuum(option string) {
	s.churn.Store(0)
	err := s.use(s.life, commonLane, bulkTime, func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, "VACUUM (SKIP_LOCKED, "+option+") peeklock.records")
		return err
	})
	if err != nil && s.life.Err() == nil && !errors.Is(err, storage.ErrAway) {
		s.log.Warn("the store's table could not be vacuumed", "store", s.name, "error", err)
	}
}
