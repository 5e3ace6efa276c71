package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"golang.org/x/time/rate"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/realtime"
)

const (
	leaseLife  = 3 * time.Second // etcd takes up to half a second more to notice
	beatEvery  = 500 * time.Millisecond
	callLimit  = time.Second
	retryPause = 200 * time.Millisecond
	joinLimit  = 10 * time.Second

	// After this long without an answer from etcd, the others' leases may have run
	// out through no fault of theirs. They get as long again to come back.
	outage = 2 * time.Second
)

// A provider keeps this node's key in etcd, and tells the roster who else has one.
//
// Proto.Actor's own provider for etcd cannot survive what this must. After losing
// its lease it returns under the same id, which the others have banned for good. It
// misses the changes between reading the list and watching it, calls etcd with no
// time limit, takes the cluster "a2" for a part of "a", and shuts down with a data race.
type provider struct {
	Options
	self, folder, authority string
	roster                  *roster

	wake     chan struct{}
	joined   chan struct{}
	stop     context.CancelFunc
	stopped  chan struct{}
	leaving  atomic.Bool
	answered atomic.Pointer[time.Time] // when the list was last read
	failure  atomic.Pointer[error]     // why it has not been since

	// These belong to run.
	lease     int64 // also this node's id, so that it rejoins under a new one
	members   map[string]string
	keepUntil time.Time
	warned    bool
	conflict  rate.Sometimes
}

// A record is the value of a member's key, which ends in its address.
type record struct {
	Authority string `json:"authority"`
}

func startProvider(o Options, self, authority string, r *roster) *provider {
	p := &provider{
		Options: o, self: self, folder: "/peeklock/" + o.Name + "/members/", authority: authority, roster: r,
		wake: make(chan struct{}, 1), joined: make(chan struct{}), stopped: make(chan struct{}),
		conflict: rate.Sometimes{Interval: time.Minute},
	}
	var ctx context.Context
	ctx, p.stop = context.WithCancel(context.Background())
	go p.run(ctx)
	return p
}

func (p *provider) awaitJoined(ctx context.Context) error {
	limited, cancel := context.WithTimeout(ctx, joinLimit)
	defer cancel()
	select {
	case <-p.joined:
		return nil
	case <-limited.Done():
	}
	cause := limited.Err()
	if failure := p.failure.Load(); failure != nil {
		cause = errors.Join(*failure, ctx.Err())
	}
	return fmt.Errorf("join the cluster %q: %w", p.Name, cause)
}

func (p *provider) connected() bool {
	last := p.answered.Load()
	return last != nil && clockx.Real().Now().Sub(*last) < leaseLife
}

func (p *provider) leave() {
	p.leaving.Store(true)
	nudge(p.wake)
}

func (p *provider) close() {
	p.stop()
	<-p.stopped
}

// run uses one of etcd's members until it fails, and then the next.
func (p *provider) run(ctx context.Context) {
	defer close(p.stopped)
	for turn := 0; ctx.Err() == nil; turn++ {
		endpoint := p.Etcd[turn%len(p.Etcd)]
		err := fmt.Errorf("etcd at %s: %w", endpoint, p.follow(ctx, endpoint))
		if ctx.Err() != nil {
			return
		}
		p.failure.Store(&err)
		if p.members != nil && !p.connected() && !p.warned {
			p.warned = true
			p.Logger.Warn("etcd does not answer, so the cluster's members stay as they were", "cause", err)
		}
		_ = realtime.Sleep(ctx, retryPause)
	}
}

// follow returns only with an error. It reads the whole list at each beat, and
// the watch only brings the next beat forward, so no change can be missed.
func (p *provider) follow(ctx context.Context, endpoint string) error {
	e, err := dialEtcd(endpoint, p.EtcdTLS)
	if err != nil {
		return err
	}
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		e.watch(ctx, p.folder, func() { nudge(p.wake) })
	}()
	defer func() {
		if ctx.Err() != nil && p.lease != 0 {
			_ = e.revoke(context.WithoutCancel(ctx), p.lease) // or else it runs out
		}
		e.conn.Close()
		<-watched
	}()
	for {
		if err := p.beat(ctx, e); err != nil {
			return err
		}
		timer := clockx.Real().At(clockx.Real().Now().Add(beatEvery), func() { nudge(p.wake) })
		select {
		case <-p.wake:
		case <-ctx.Done():
		}
		timer.Stop()
	}
}

func (p *provider) beat(ctx context.Context, e etcd) error {
	leaving := p.leaving.Load()
	if p.lease != 0 {
		var held bool
		var err error
		if leaving {
			err = e.revoke(ctx, p.lease)
		} else {
			held, err = e.renew(ctx, p.lease)
		}
		if err != nil {
			return err
		}
		if !held {
			p.lease = 0
		}
	}
	keys, err := e.list(ctx, p.folder)
	if err != nil {
		return err
	}
	members, stranger := p.read(keys)
	first := p.members == nil
	if first && stranger != "" {
		return fmt.Errorf("its member %.300q has another certificate authority: give all nodes the same store, or give this cluster a name of its own, as in etcd://HOST:PORT/NAME", stranger)
	}
	switch id, listed := members[p.self]; {
	case leaving:
	case p.lease == 0 || !listed:
		// This also replaces the key of a process that was killed at this address.
		value, _ := json.Marshal(record{Authority: p.authority})
		lease, err := e.claim(ctx, p.folder+p.self, value)
		if err != nil {
			return err
		}
		p.lease, members[p.self] = lease, memberID(lease)
		if !first {
			p.Logger.Warn("etcd had dropped this node from the cluster, so it has joined again")
		}
	case id != memberID(p.lease):
		p.conflict.Do(func() {
			p.Logger.Warn("another node has joined with this one's address: give each an address of its own to advertise", "address", p.self)
		})
	}
	p.report(members)
	if first {
		close(p.joined)
	}
	return nil
}

// read returns the members' ids by address, and the name of any key that is no member's.
func (p *provider) read(keys []*mvccpb.KeyValue) (members map[string]string, stranger string) {
	members = map[string]string{}
	for _, key := range keys {
		var r record
		address := strings.TrimPrefix(string(key.Key), p.folder)
		switch {
		case json.Unmarshal(key.Value, &r) != nil || !isAddress(address) || key.Lease == 0:
		case r.Authority != p.authority:
			stranger = address
		default:
			members[address] = memberID(key.Lease)
		}
	}
	return members, stranger
}

func (p *provider) report(members map[string]string) {
	now := clockx.Real().Now()
	if last := p.answered.Load(); last != nil && now.Sub(*last) > outage {
		p.keepUntil = now.Add(outage)
	}
	if now.Before(p.keepUntil) {
		delete(p.members, p.self)
		maps.Copy(p.members, members)
	} else {
		p.members = members
	}
	p.roster.update(p.members)
	p.answered.Store(&now)
	p.failure.Store(nil)
	if p.warned {
		p.warned = false
		p.Logger.Info("etcd answers again")
	}
}

func memberID(lease int64) string { return strconv.FormatInt(lease, 16) }
