package certs

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/peeklock/peeklock/clockx"
)

// maxLeaves bounds what clients can make us keep by asking for many names. A
// certificate that is not kept costs about as much to make as one handshake.
const maxLeaves = 256

// A Keeper returns the authority that it has, and if it has none, keeps and
// returns fresh. Each is PEM text that holds a private key.
type Keeper func(fresh []byte) ([]byte, error)

// Local is a server's own certificate authority. It does no work until it is used.
type Local struct {
	names   Names
	keep    Keeper
	log     *slog.Logger
	clock   clockx.Clock
	refusal rate.Sometimes

	mu        sync.Mutex
	authority *authority
	leaves    map[string]leaf // by their names
}

type leaf struct {
	cert  *tls.Certificate
	renew time.Time
}

// NewLocal returns an authority that signs for names, and lives in keep.
func NewLocal(names Names, keep Keeper, log *slog.Logger) *Local {
	return &Local{
		names: names, keep: keep, log: log, clock: clockx.Real(),
		refusal: rate.Sometimes{First: 5, Interval: time.Second}, leaves: map[string]leaf{},
	}
}

// PEM returns the certificate for clients to trust. With localhostOnly, it is
// one that vouches for loopback alone.
func (l *Local) PEM(localhostOnly bool) ([]byte, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.load(); err != nil {
		return nil, err
	}
	if localhostOnly {
		return l.authority.localhostOnly()
	}
	return certificatePEM(l.authority.cert.Raw), nil
}

// Certificate is a [tls.Config.GetCertificate]. A client that asks for a name
// that is not ours gets the certificate for loopback, and so reports the mismatch.
func (l *Local) Certificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	names, ok := l.names.forClient(hello.ServerName, hello.Conn.LocalAddr())
	if !ok {
		l.refusal.Do(func() {
			l.log.Warn("a client asked for a certificate with a name that is not this server's: if it should be, add it with --host",
				"name", fmt.Sprintf("%.300s", hello.ServerName))
		})
	}
	key, now := strings.Join(names, " "), l.clock.Now()

	l.mu.Lock()
	defer l.mu.Unlock()
	if kept, ok := l.leaves[key]; ok && now.Before(kept.renew) {
		return kept.cert, nil
	}
	if err := l.load(); err != nil {
		return nil, err
	}
	cert, err := l.authority.issue(names, now)
	if err != nil {
		return nil, err
	}
	if len(l.leaves) >= maxLeaves {
		clear(l.leaves)
	}
	// By the wall clock, as certificates are, which also runs while a laptop sleeps.
	l.leaves[key] = leaf{cert, now.Add(leafLife / 2).Round(0)}
	return cert, nil
}

func (l *Local) load() error {
	if l.authority != nil {
		return nil
	}
	stored, err := newAuthority(l.clock.Now())
	if err == nil {
		stored, err = l.keep(stored)
	}
	if err == nil {
		l.authority, err = parseAuthority(stored)
	}
	if err != nil {
		l.refusal.Do(func() { l.log.Error("cannot load the certificate authority, so TLS does not work", "cause", err) })
		return fmt.Errorf("load the certificate authority: %w", err)
	}
	return nil
}
