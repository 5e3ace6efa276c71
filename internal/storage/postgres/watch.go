package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/peeklock/peeklock/internal/realtime"
)

const (
	pingGap     = time.Second
	redialGap   = 200 * time.Millisecond
	silenceTime = 10 * time.Second // after which the database takes a server for dead
)

// watch keeps the store linked to its database for as long as it lives.
func (s *Store) watch(l *link) {
	for l != nil {
		err := s.listen(l)
		if s.life.Err() == nil {
			s.log.Error("the database is away, and calls fail until it is back", "store", s.name, "error", err)
			s.setLink(nil, awayFor(err))
		}
		l.close()
		l = s.reconnect()
	}
}

func (s *Store) setLink(l *link, away error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.link, s.away = l, away
}

// listen returns when the guard's connection is lost. It reads between pings, and so hears of a closed socket at once.
func (s *Store) listen(l *link) error {
	for {
		ctx, cancel := context.WithTimeout(s.life, pingGap)
		err := l.guard.PgConn().WaitForNotification(ctx)
		cancel()
		if err == nil || pgconn.Timeout(err) {
			err = s.ping(l)
		}
		if err != nil {
			return err
		}
	}
}

// ping checks that the store is still this server's, and whole. It also asks for the
// presence lock until it has it: the session of an earlier link may hold that for a while.
func (s *Store) ping(l *link) error {
	ctx, cancel := context.WithTimeout(s.life, answerTime)
	defer cancel()
	var ours, whole bool
	err := l.guard.QueryRow(ctx,
		"SELECT generation = $2, EXISTS (SELECT FROM peeklock.tallies WHERE writer = $4 AND commits >= $5), "+
			"CASE WHEN $3 OR generation <> $2 THEN $3 ELSE "+takePresence+" END FROM peeklock.store",
		s.mode == shared, s.generation, l.present, s.writer, s.confirmed.Load()).Scan(&ours, &whole, &l.present)
	switch why, fatal := fatalCodes[codeOf(err)]; {
	case fatal:
		return s.fail(why)
	case err != nil:
		return err
	case !ours:
		return s.fail(replaced)
	case !whole:
		return s.fail(wentBack)
	}
	return nil
}

// reconnect returns a new link, or nil once the store's life has ended.
func (s *Store) reconnect() *link {
	for wait := time.Duration(0); realtime.Sleep(s.life, wait) == nil && s.life.Err() == nil; wait = redialGap {
		ctx, cancel := context.WithTimeout(s.life, callTime)
		l, err := connect(ctx, s.config)
		cancel()
		if err == nil {
			if err = s.ping(l); err == nil {
				s.setLink(l, nil)
				s.log.Info("the database is back", "store", s.name)
				return l
			}
			l.close()
		}
		s.setLink(nil, awayFor(err))
	}
	return nil
}
