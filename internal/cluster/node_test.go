package cluster

import (
	"crypto/x509"
	"encoding/pem"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/certs"
	"github.com/peeklock/peeklock/internal/cluster/etcdtest"
)

func startEtcd(t *testing.T) (*etcdtest.Server, Options) {
	t.Helper()
	server := etcdtest.Start(t)
	return server, Options{Etcd: []string{server.Address()}, Authority: newAuthority()}
}

// A cable carries one node's connections to etcd, and can be unplugged.
type cable struct {
	address string

	mu        sync.Mutex
	unplugged bool
	conns     []net.Conn
}

func newCable(t *testing.T, o *Options) *cable {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	c, etcd := &cable{address: l.Addr().String()}, o.Etcd[0]
	o.Etcd = []string{c.address}
	var running sync.WaitGroup
	running.Go(func() {
		for near, err := l.Accept(); err == nil; near, err = l.Accept() {
			c.mu.Lock()
			c.conns = append(c.conns, near)
			if !c.unplugged { // or else it is silent
				if far, err := net.Dial("tcp", etcd); err == nil {
					c.conns = append(c.conns, far)
					running.Go(func() { _, _ = io.Copy(far, near) })
					running.Go(func() { _, _ = io.Copy(near, far) })
				}
			}
			c.mu.Unlock()
		}
	})
	t.Cleanup(func() {
		l.Close()
		c.set(true)
		running.Wait()
	})
	return c
}

func (c *cable) set(unplugged bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unplugged = unplugged
	for _, conn := range c.conns {
		conn.Close()
	}
}

func TestNodesJoinTalkAndLeave(t *testing.T) {
	t.Parallel()
	_, o := startEtcd(t)
	a := join(t, o)
	if !a.Connected() || !slices.Equal(a.Members(), []string{a.Self()}) {
		t.Fatalf("after Join: connected %t, members %v", a.Connected(), a.Members())
	}
	b, c := join(t, o), join(t, o)
	for _, n := range []*Node{a, b, c} {
		wantMembers(t, n, a, b, c)
	}

	c.Leave()
	wantMembers(t, a, a, b)
	wantMembers(t, c, a, b)
	listener := c.Listen("echo") // one that has left still finishes its business
	near, err := a.Dial(within(t, patience), c.Self(), "echo")
	check(t, err)
	wantEcho(t, near, listener)

	b.Close()
	b.Close()
	wantMembers(t, c, a)
}

func TestCloseDoesNotLeaveTheKeyToRunOut(t *testing.T) {
	t.Parallel()
	_, o := startEtcd(t)
	join(t, o).Close()
	if n := join(t, o); len(n.Members()) != 1 {
		t.Fatalf("the members are %v", n.Members())
	}
}

// To the others, that is a node's death.
func TestNodeThatIsCutOffIsDroppedAndComesBack(t *testing.T) {
	t.Parallel()
	_, o := startEtcd(t)
	a := join(t, o)
	cable := newCable(t, &o)
	b := join(t, o)
	wantMembers(t, a, a, b)

	cable.set(true)
	wantMembers(t, a, a)
	wantConnected(t, b, false)
	wantMembers(t, b, a, b)

	cable.set(false)
	wantMembers(t, a, a, b)
	wantConnected(t, b, true)
	wantMembers(t, b, a, b)
}

func TestNodeTakesOverTheAddressOfOneThatDied(t *testing.T) {
	t.Parallel()
	_, o := startEtcd(t)
	a := join(t, o)
	o.Advertise = "127.0.0.1:1" // which nobody dials
	doomed := o
	cable := newCable(t, &doomed)
	old := join(t, doomed)
	cable.set(true)
	old.Close()

	b := join(t, o)
	wantMembers(t, b, a, b)
	wantMembers(t, a, a, b)
	select {
	case <-a.Changed():
	default:
	}
	select {
	case <-a.Changed():
		t.Fatalf("the end of the old lease changed the members to %v", a.Members())
	case <-within(t, leaseLife+time.Second).Done():
	}
}

func TestMembersOutliveEtcd(t *testing.T) {
	t.Parallel()
	for name, stop := range map[string]func(*etcdtest.Server){"restarted": (*etcdtest.Server).Stop, "wiped": (*etcdtest.Server).Wipe} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			etcd, o := startEtcd(t)
			a, b := join(t, o), join(t, o)
			wantMembers(t, a, a, b)
			stop(etcd)
			wantConnected(t, a, false)
			wantConnected(t, b, false)
			etcd.Restart()
			wantConnected(t, a, true)
			if len(a.Members()) != 2 {
				t.Fatalf("the first answer after the outage made the members %v", a.Members())
			}
			c := join(t, o)
			for _, n := range []*Node{a, b, c} {
				wantMembers(t, n, a, b, c)
			}
			b.Close()
			wantMembers(t, a, a, c)
		})
	}
}

func TestJoin(t *testing.T) {
	t.Parallel()
	_, o := startEtcd(t)
	o.Name = "a"
	a := join(t, o)
	silent := o
	newCable(t, &silent).set(true)

	t.Run("tries the next member of etcd", func(t *testing.T) {
		o := o
		o.Etcd = slices.Concat(silent.Etcd, o.Etcd)
		b := join(t, o)
		wantMembers(t, b, a, b)
	})
	t.Run("keeps names apart", func(t *testing.T) {
		o := o
		o.Name = "a2"
		b := join(t, o)
		wantMembers(t, b, b)
		c := join(t, Options{Etcd: o.Etcd, Name: "a", Authority: o.Authority})
		wantMembers(t, c, a, c)
	})
	t.Run("refuses a cluster of another store", func(t *testing.T) {
		wantNoJoin(t, Options{Etcd: o.Etcd, Name: "a", Authority: newAuthority()}, "another certificate authority")
	})
	t.Run("names the etcd that does not answer", func(t *testing.T) {
		wantNoJoin(t, silent, "etcd at "+silent.Etcd[0])
	})
}

func TestEtcdOverTLS(t *testing.T) {
	t.Parallel()
	local := certs.NewLocal(certs.Names{}, newAuthority(), quiet)
	leaf := listenerCertificate(t, local)
	key, err := x509.MarshalPKCS8PrivateKey(leaf.PrivateKey)
	check(t, err)
	file := filepath.Join(t.TempDir(), "etcd.pem")
	check(t, os.WriteFile(file, slices.Concat(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: leaf.Certificate[0]}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
	), 0o600))
	o, err := ParseURL("etcds://" + etcdtest.Start(t, "--cert-file="+file, "--key-file="+file).Address())
	check(t, err)
	o.Authority = newAuthority()

	wantNoJoin(t, o, "failed to verify certificate")

	root, err := local.PEM(false)
	check(t, err)
	o.EtcdTLS.RootCAs, o.EtcdTLS.ServerName = x509.NewCertPool(), "localhost"
	o.EtcdTLS.RootCAs.AppendCertsFromPEM(root)
	n := join(t, o)
	wantMembers(t, n, n)
}

// One that has just returned from an outage must not take the others' absence for their death.
func TestAbsenceCountsOnlyAWhileAfterAnOutage(t *testing.T) {
	t.Parallel()
	p := &provider{Options: Options{Logger: quiet}, self: "a:1", roster: newRoster("test", quiet)}
	defer p.roster.close()
	want := func(members string) {
		t.Helper()
		if got := strings.Join(p.roster.addresses(), " "); got != members {
			t.Fatalf("the members are %s, want %s", got, members)
		}
	}
	p.report(map[string]string{"a:1": "1", "b:1": "2"})
	p.answered.Store(new(clockx.Real().Now().Add(-2 * outage)))
	p.report(map[string]string{"a:1": "3"})
	want("a:1 b:1")
	p.keepUntil = time.Time{}
	p.report(map[string]string{"a:1": "3"})
	want("a:1")
}
