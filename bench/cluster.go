package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/peeklock/peeklock/internal/client"
	"github.com/peeklock/peeklock/internal/connstr"
	"github.com/peeklock/peeklock/internal/wire"
)

const (
	onOwner      = "on the owner"
	throughOther = "through another node"
)

// inCluster sets clients of the node that owns the queue beside those of another node, and of a lone server.
func inCluster(name, title string, metrics []metric, change func(*load)) scenario {
	s := scenario{name: name, title: title, duration: 2 * time.Second, metrics: metrics}
	for _, m := range metrics[:2] {
		s.targets = append(s.targets,
			target{metric: m, variant: throughOther, against: row{Variant: onOwner}},
			target{metric: m, variant: onOwner, against: row{Variant: onPostgres}})
	}
	s.contenders = func(b *bench) []contender {
		etcd, missing := b.findEtcd()
		if !b.canRun(cmp.Or(findPostgres(), missing)) {
			return nil
		}
		try := under(changed(change))
		return []contender{
			variantOf(throughOther, try, b.cluster(etcd, false)),
			variantOf(onOwner, try, b.cluster(etcd, true)),
			variantOf(onPostgres, try, b.startOnPostgres),
		}
	}
	return s
}

func (b *bench) findEtcd() (string, error) {
	installed, _ := filepath.Glob(filepath.Join(b.tools, "etcd-*", "bin", "etcd")) // a bad pattern finds none
	for _, name := range append(installed, "etcd") {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New("etcd is not installed: run scripts/etcd.sh")
}

// cluster starts two nodes, and lets the clients connect to the queue's owner or to
// the other. etcd's CPU is not counted: no message passes it.
func (b *bench) cluster(etcdPath string, toOwner bool) starter {
	return func(ctx context.Context, l load) (*instance, error) {
		etcd, address, err := b.startEtcd(ctx, etcdPath)
		if err != nil {
			return nil, err
		}
		d, err := b.deploy(ctx, l, 2, "--cluster", "etcd://"+address)
		if err != nil {
			return nil, errors.Join(err, etcd.stop())
		}
		owner, err := d.settledOwner(ctx)
		if err != nil {
			return nil, errors.Join(err, d.finish(ctx), etcd.stop())
		}
		server := d.through(map[bool]int{true: owner, false: 1 - owner}[toOwner], l)
		server.finish = func(ctx context.Context) error {
			last, err := d.owner(ctx)
			if err == nil && last != owner {
				err = errors.New("the queue moved to the other node during the run")
			}
			return errors.Join(err, d.finish(ctx), etcd.stop())
		}
		return server, nil
	}
}

func (b *bench) startEtcd(ctx context.Context, path string) (p *process, address string, _ error) {
	dir, err := os.MkdirTemp(b.dir, "etcd")
	if err != nil {
		return nil, "", err
	}
	addresses, err := freeAddresses(2)
	if err != nil {
		return nil, "", err
	}
	clients, peers := "http://"+addresses[0], "http://"+addresses[1]
	p, err = startProcess(dir, nil, path, "--name=bench", "--initial-cluster=bench="+peers,
		"--listen-client-urls="+clients, "--advertise-client-urls="+clients, "--listen-peer-urls="+peers, "--initial-advertise-peer-urls="+peers)
	if err != nil {
		return nil, "", err
	}
	return p, addresses[0], p.await(ctx, 20*time.Millisecond, func() error { return healthy(clients + "/health") })
}

// settledOwner waits until the node that joined last has had time to take its share.
func (d *deployment) settledOwner(ctx context.Context) (int, error) {
	const steady = 4 * time.Second
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for last, changed := -1, now(); ; {
		owner, err := d.owner(ctx)
		if owner != last || err != nil {
			last, changed = owner, now()
		} else if since(changed) >= steady {
			return owner, nil
		}
		if sleep(ctx, 100*time.Millisecond) != nil {
			return 0, fmt.Errorf("the cluster did not settle: %w", cmp.Or(err, ctx.Err()))
		}
	}
}

// owner is the number of the server that has the first queue, and knows all the others.
func (d *deployment) owner(ctx context.Context) (int, error) {
	for i, address := range d.addresses {
		c, err := client.New(fmt.Sprintf("Endpoint=sb://%s;SharedAccessKeyName=%s;SharedAccessKey=%s;UseDevelopmentEmulator=true", address, connstr.RootKeyName, connstr.WellKnownKey))
		if err != nil {
			return -1, err
		}
		var state wire.Cluster
		err = c.Call(ctx, http.MethodGet, "/cluster", nil, nil, &state)
		if c.Close(); err != nil {
			return -1, err
		}
		if len(state.Nodes) == len(d.addresses) && state.Entities[sourceName(0)] == state.Self {
			return i, nil
		}
	}
	return -1, errors.New("no node owns the queue")
}
