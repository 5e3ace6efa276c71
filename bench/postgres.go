package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/internal/storage/postgres/pgtest"
	"github.com/peeklock/peeklock/store/pgstore"
)

const onPostgres = "on PostgreSQL"

// onStores sets Peeklock on PostgreSQL beside itself on Pebble.
func onStores(name, title string, metrics []metric, change func(*load)) scenario {
	return scenario{
		name: name, title: title, duration: 2 * time.Second, metrics: metrics,
		targets: []target{{metric: metrics[0], variant: onPostgres}, {metric: metrics[1], variant: onPostgres}},
		contenders: func(b *bench) []contender {
			if !b.canRun(findPostgres()) {
				return nil
			}
			try := under(changed(change))
			return append([]contender{variantOf(onPostgres, try, b.startOnPostgres)}, b.each(onlyPeeklock, "", try)...)
		},
	}
}

func variantOf(variant string, try method, start starter) contender {
	return contender{peeklock, variant, func(ctx context.Context) (trial, error) { return try(ctx, start) }}
}

// findPostgres also looks at TMPDIR, which gets the data since the folder of the run may be closed to the database's user.
func findPostgres() error {
	if inMemory(os.TempDir()) {
		return errors.New("PostgreSQL's data would be in memory, where a sync is free: set TMPDIR to a folder on a disk")
	}
	return pgtest.Find()
}

// canRun says why a scenario is left out, if something that it needs is missing.
func (b *bench) canRun(missing error) bool {
	if missing != nil {
		fmt.Fprintln(b.progress, "  SKIPPED:", missing)
	}
	return missing == nil && slices.Contains(b.brokers, peeklock)
}

// deployment is a PostgreSQL with its default settings, and the servers on it.
type deployment struct {
	dir, url  string
	database  *pgtest.Server
	servers   []*process
	addresses []string
}

// deploy starts a database that holds the load's entities, and n servers.
func (b *bench) deploy(ctx context.Context, l load, n int, flags ...string) (_ *deployment, err error) {
	d := &deployment{}
	if d.dir, err = os.MkdirTemp(b.dir, "peeklock"); err != nil {
		return nil, err
	}
	if d.database, err = pgtest.Launch("fsync=on"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, d.stopServers())
			d.database.Close()
		}
	}()
	d.url = d.database.URL("postgres")
	if err := d.use(ctx, func(ns *actors.Namespace) error { return declare(ctx, ns, l) }); err != nil {
		return nil, err
	}
	for range n {
		command, err := b.serveCommand()
		if err != nil {
			return nil, err
		}
		p, address, err := startServer(ctx, d.dir, slices.Concat(command, []string{"--store", d.url}, flags))
		if err != nil {
			return nil, err
		}
		d.servers, d.addresses = append(d.servers, p), append(d.addresses, address)
	}
	return d, nil
}

// serveCommand is that of the first build, or of a child if a profile is wanted.
func (b *bench) serveCommand() ([]string, error) {
	if b.profiling() {
		return b.childCommand()
	}
	return []string{b.builds[0], "serve"}, nil
}

func (b *bench) startOnPostgres(ctx context.Context, l load) (*instance, error) {
	d, err := b.deploy(ctx, l, 1)
	if err != nil {
		return nil, err
	}
	return d.through(0, l), nil
}

// through is the deployment for the clients of one of its servers.
func (d *deployment) through(i int, l load) *instance {
	server := peeklockAt(d.servers[i], d.addresses[i], l)
	server.peers, server.database = slices.Delete(slices.Clone(d.servers), i, i+1), d.database.Pid()
	server.finish = d.finish
	return server
}

func (d *deployment) finish(ctx context.Context) error {
	defer d.database.Close()
	if err := d.stopServers(); err != nil {
		return err
	}
	return d.use(ctx, func(ns *actors.Namespace) error { return checkEmpty(ctx, ns) })
}

func (d *deployment) stopServers() (err error) {
	for _, p := range d.servers {
		err = errors.Join(err, p.stop())
	}
	return err
}

func (d *deployment) use(ctx context.Context, use func(*actors.Namespace) error) error {
	s, err := pgstore.Open(ctx, d.url)
	if err != nil {
		return err
	}
	return withNamespace(ctx, s, use)
}
