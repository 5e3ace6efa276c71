package server

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/certs"
)

// identity is what a server is called, and how it proves that.
type identity struct {
	isOwnName   func(host string) bool
	certificate func(*tls.ClientHelloInfo) (*tls.Certificate, error)
	authority   func(localhostOnly bool) ([]byte, error) // nil with the operator's certificate
	certName    string                                   // one that the operator's certificate is good for
}

func newIdentity(config Config, inStore certs.Keeper) (*identity, error) {
	names := certs.Names{Hosts: slices.Clone(config.Hosts), Private: config.Dev}
	machine, _ := os.Hostname() // a machine without one has only the other names
	for _, address := range append([]string{machine + ":0"}, config.Listen...) {
		if host, _, _ := net.SplitHostPort(address); certs.CheckHost(host) == nil && !net.ParseIP(host).IsUnspecified() {
			names.Hosts = append(names.Hosts, host)
		}
	}
	if config.TLSCertFile != "" {
		return operatorsIdentity(config, names)
	}
	keep := inStore
	if config.UserCA {
		keep = certs.InUserFolder(config.Logger)
	}
	local := certs.NewLocal(names, keep, config.Logger)
	return &identity{isOwnName: names.Has, certificate: local.Certificate, authority: local.PEM}, nil
}

func operatorsIdentity(config Config, names certs.Names) (*identity, error) {
	pair, err := tls.LoadX509KeyPair(config.TLSCertFile, config.TLSKeyFile)
	var leaf *x509.Certificate
	if err == nil {
		leaf, err = x509.ParseCertificate(pair.Certificate[0])
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the certificate %s with the key %s: %w: give a PEM chain, and its key as unencrypted PEM", config.TLSCertFile, config.TLSKeyFile, err)
	}
	if clockx.Real().Now().After(leaf.NotAfter) {
		config.Logger.Warn("the TLS certificate has expired, so clients will refuse it", "file", config.TLSCertFile, "expired", leaf.NotAfter)
	}
	covers := func(host string) bool { return !strings.Contains(host, "*") && leaf.VerifyHostname(host) == nil }
	id := &identity{
		isOwnName:   func(host string) bool { return names.Has(host) || covers(host) },
		certificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &pair, nil },
	}
	candidates := slices.Concat(config.Hosts, leaf.DNSNames)
	if i := slices.IndexFunc(candidates, func(host string) bool { return certs.CheckHost(host) == nil && covers(host) }); i >= 0 {
		id.certName = strings.Trim(candidates[i], "[]")
	}
	return id, nil
}

func (s *Server) keepAuthority(fresh []byte) ([]byte, error) {
	return actors.Plumbing{Namespace: s.namespace}.KeepAuthority(fresh)
}

// CACertificate returns, as PEM, the certificate that TLS clients must trust.
// It fails if the server has the operator's certificate.
func (s *Server) CACertificate() ([]byte, error) {
	if s.identity.authority == nil {
		return nil, errors.New("the server has no certificate authority of its own, because it was given a certificate")
	}
	return s.identity.authority(false)
}
