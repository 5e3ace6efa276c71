package postgres

import (
	"bytes"
	"context"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/peeklock/peeklock/internal/storage"
)

const (
	selectValues = `SELECT (SELECT value FROM peeklock.records WHERE head = peeklock.head(k) AND digest = peeklock.digest(k))
		FROM unnest($1::bytea[]) AS k`

	// A page ends with the row that reaches its size. The values of later rows are not fetched.
	selectPage = `SELECT head || tail, value FROM (
			SELECT *, sum(size) OVER (ORDER BY head, tail ROWS UNBOUNDED PRECEDING) - size AS before FROM (
				SELECT head, tail, value, length(head) + length(tail) + length(value) AS size FROM peeklock.records
				WHERE head BETWEEN peeklock.head($1) AND $3 AND head || tail >= $1 AND ($2::bytea IS NULL OR head || tail < $2)
				ORDER BY head, tail LIMIT $4
			) AS candidates
		) AS page WHERE before < $5 ORDER BY head, tail`
)

// A scan's first page is small, since many stop early. Each is four times the last, up to a limit.
const (
	firstPageRows = 32
	lastPageRows  = 2048
	pageRowBytes  = 2048 // a page's size, for each row that it may have
)

var lastHead = bytes.Repeat([]byte{0xff}, headBytes)

// A reader runs a query on some connection.
type reader func(query func(context.Context, *pgx.Conn) error) error

func (s *Store) read(query func(context.Context, *pgx.Conn) error) error {
	return s.use(context.Background(), commonLane, callTime, query)
}

// Get implements storage.Reader.
func (s *Store) Get(keys ...[]byte) ([][]byte, error) { return reader(s.read).Get(keys...) }

// Scan implements storage.Reader. It holds no connection while it visits, and a
// later page shows the commits that were made meanwhile.
func (s *Store) Scan(from, to []byte, visit func(key, value []byte) error) error {
	return reader(s.read).Scan(from, to, visit)
}

func (read reader) Get(keys ...[]byte) (values [][]byte, _ error) {
	wanted := make([][]byte, len(keys))
	for i, key := range keys {
		wanted[i] = notNull(key)
	}
	err := read(func(ctx context.Context, conn *pgx.Conn) (err error) {
		rows, _ := conn.Query(ctx, selectValues, wanted) // the rows have its error too
		values, err = pgx.CollectRows(rows, pgx.RowTo[[]byte])
		return err
	})
	return values, err
}

func (read reader) Scan(from, to []byte, visit func(key, value []byte) error) error {
	topHead := lastHead
	if to != nil {
		topHead = to[:min(len(to), headBytes)]
	}
	type record struct{ key, value []byte }
	var page []record
	for limit := firstPageRows; ; limit = min(4*limit, lastPageRows) {
		err := read(func(ctx context.Context, conn *pgx.Conn) (err error) {
			rows, _ := conn.Query(ctx, selectPage, notNull(from), to, topHead, limit, limit*pageRowBytes)
			page, err = pgx.AppendRows(page[:0], rows, func(row pgx.CollectableRow) (r record, err error) {
				err = row.Scan(&r.key, &r.value)
				return r, err
			})
			return err
		})
		if err != nil || len(page) == 0 {
			return err
		}
		from = after(page[len(page)-1].key)
		size := 0
		for _, r := range page {
			size += len(r.key) + len(r.value)
			if err := visit(r.key, r.value); err != nil {
				return err
			}
		}
		if len(page) < limit && size < limit*pageRowBytes {
			return nil
		}
		clear(page)
	}
}

// snapshot is a transaction that only reads, and so stands in no writer's way.
type snapshot struct {
	reader
	store  *Store
	forget func() bool

	mu   sync.Mutex
	conn *pgxpool.Conn
	why  error // it has no connection
}

// Snapshot implements storage.Store. A snapshot does not outlast an outage, nor ten minutes without a read.
func (s *Store) Snapshot() (storage.Snapshot, error) {
	ctx, cancel := context.WithTimeout(context.Background(), callTime)
	defer cancel()
	l, err := s.ready(ctx)
	if err != nil {
		return nil, err
	}
	conn, err := l.pools[snapshotLane].Acquire(ctx)
	if err != nil {
		return nil, s.explain(err)
	}
	if _, err := conn.Exec(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SELECT"); err != nil { // the first query fixes the moment
		conn.Release()
		return nil, s.explain(err)
	}
	snap := &snapshot{store: s, conn: conn}
	snap.reader = snap.read
	snap.forget = context.AfterFunc(l.life, func() { snap.release(storage.ErrAway) })
	return snap, nil
}

func (s *snapshot) read(query func(context.Context, *pgx.Conn) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, err := s.store.current(); err != nil {
		return err
	}
	if s.conn == nil {
		return s.why
	}
	ctx, cancel := context.WithTimeout(context.Background(), callTime)
	defer cancel()
	return s.store.explain(query(ctx, s.conn.Conn()))
}

func (s *snapshot) Close() error {
	s.forget()
	s.release(storage.ErrClosed)
	return nil
}

func (s *snapshot) release(why error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conn != nil {
		ctx, cancel := context.WithTimeout(context.Background(), answerTime)
		defer cancel()
		_, _ = s.conn.Exec(ctx, "ROLLBACK") // the pool drops a connection that is still in a transaction
		s.conn.Release()
	}
	s.conn, s.why = nil, why
}
