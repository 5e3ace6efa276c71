package postgres

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	answerTime = 5 * time.Second  // for a connection, a ping or an acknowledgement
	callTime   = 15 * time.Second // for a call of ordinary size, with its wait for a connection
	bulkTime   = 10 * time.Minute // for one whose work the database decides, such as a range delete

	oldestServer = 14
)

// A lane is a pool of connections for one kind of call, so that no kind waits for another.
type lane int

const (
	commitLane lane = iota
	leaseLane
	snapshotLane
	commonLane
	lanes
)

var laneWidths = [lanes]int32{commitLane: 2, leaseLane: 2, snapshotLane: 4, commonLane: 7}

// sessionSettings override the database's and the URL's.
//
// There is no statement_timeout: one that struck while a commit waited for a
// standby would end the wait and report success. The planner is left only the
// index, since a queue's table is empty when it is analysed and huge a minute later.
const sessionSettings = `
	SELECT set_config('synchronous_commit', CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, false);
	SET default_transaction_isolation = 'read committed';
	SET statement_timeout = 0; SET lock_timeout = '10s';
	SET idle_session_timeout = 0; SET idle_in_transaction_session_timeout = '10min';
	SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 1; SET tcp_keepalives_count = 5;
	SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_sort = off; SET enable_incremental_sort = on;
	SET enable_indexscan = on; SET max_parallel_workers_per_gather = 0;
	SET plan_cache_mode = force_generic_plan; SET jit = off`

// link is all the connections of one spell of contact with the database. When
// the guard's connection is lost they are cut together, which ends every call at once.
type link struct {
	life  context.Context
	cut   context.CancelFunc
	pools [lanes]*pgxpool.Pool

	guard   *pgx.Conn // holds the presence lock, and is pinged
	present bool      // it has that lock
}

func connect(ctx context.Context, config *pgxpool.Config) (_ *link, err error) {
	l := &link{}
	l.life, l.cut = context.WithCancel(context.Background())
	defer func() {
		if err != nil {
			l.close()
		}
	}()
	config = config.Copy()
	config.ConnConfig.DialFunc = l.dial
	config.PingTimeout = answerTime
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		ctx, cancel := context.WithTimeout(ctx, answerTime)
		defer cancel()
		_, err := conn.Exec(ctx, sessionSettings)
		return err
	}
	if l.guard, err = pgx.ConnectConfig(ctx, config.ConnConfig); err != nil {
		return nil, withoutFalseLeads(err)
	}
	version := l.guard.PgConn().ParameterStatus("server_version")
	major, _, _ := strings.Cut(version, ".")
	if n, err := strconv.Atoi(major); err == nil && n < oldestServer {
		return nil, fmt.Errorf("it runs PostgreSQL %s: upgrade it to %d or later", version, oldestServer)
	}
	// The database drops a guard that falls silent, and with it the presence lock.
	if _, err := l.guard.Exec(ctx, fmt.Sprintf("%s; SET idle_session_timeout = %d", sessionSettings, silenceTime.Milliseconds())); err != nil {
		return nil, err
	}
	for i, width := range laneWidths {
		own := config.Copy()
		own.MaxConns = width
		if l.pools[i], err = pgxpool.NewWithConfig(l.life, own); err != nil {
			return nil, err
		}
	}
	return l, nil
}

// withoutFalseLeads shortens the driver's error, which has a line for each attempt. By
// default it tries a host with TLS and then without, so the first line repeats the second or blames TLS.
func withoutFalseLeads(err error) error {
	lines := strings.Split(err.Error(), "\n\t")
	var kept []string
	for i, line := range lines {
		host, noTLS := strings.CutSuffix(line, "tls error: server refused TLS connection")
		if i+1 == len(lines) || lines[i+1] != line && (!noTLS || !strings.HasPrefix(lines[i+1], host)) {
			kept = append(kept, line)
		}
	}
	if len(kept) == len(lines) {
		return err
	}
	return errors.New(strings.Join(kept, " "))
}

func (l *link) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if err := l.life.Err(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.life, cancel)()
	dialer := net.Dialer{
		KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 2 * time.Second, Interval: time.Second, Count: 3},
		Control:         limitRetransmission,
	}
	conn, err := dialer.DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return &socket{conn, context.AfterFunc(l.life, func() { conn.Close() })}, nil
}

// socket is a connection that closes when its link is cut.
type socket struct {
	net.Conn
	forget func() bool
}

func (s *socket) Close() error {
	s.forget()
	return s.Conn.Close()
}

func (l *link) close() {
	l.cut()
	if l.guard != nil {
		l.guard.Close(l.life)
		<-l.guard.PgConn().CleanupDone()
	}
	for _, pool := range l.pools {
		if pool != nil {
			pool.Close()
		}
	}
}
