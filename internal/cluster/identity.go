package cluster

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"sync"
	"time"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/certs"
	"github.com/peeklock/peeklock/internal/peer"
)

const (
	certificateLife = 30 * 24 * time.Hour
	clockSkew       = 24 * time.Hour // another node's clock may be behind ours
	protocol        = "peeklock-node/1"
)

// An identity proves that this node belongs to the cluster, and checks that others do.
//
// A node's certificate is one that the shared authority has signed for the cluster's
// URI. Those of clients' listeners hold no URI, and a node's holds no host name, so
// neither passes for the other.
type identity struct {
	authority tls.Certificate
	roots     *x509.CertPool
	uri       *url.URL
	clock     clockx.Clock

	mu    sync.Mutex
	leaf  *tls.Certificate
	renew time.Time
}

func newIdentity(o Options, clock clockx.Clock) (*identity, error) {
	if o.Authority == nil {
		return nil, errors.New("a cluster needs the certificate authority that its nodes share")
	}
	// A Local makes the authority if this node is the first to want it, and checks it.
	var stored []byte
	_, err := certs.NewLocal(certs.Names{}, func(fresh []byte) (_ []byte, err error) {
		stored, err = o.Authority(fresh)
		return stored, err
	}, o.Logger).PEM(false)
	if err != nil {
		return nil, err
	}
	id := &identity{roots: x509.NewCertPool(), uri: &url.URL{Scheme: "peeklock", Host: "node", Path: "/" + o.Name}, clock: clock}
	if id.authority, err = tls.X509KeyPair(stored, stored); err != nil {
		return nil, err
	}
	if id.authority.Leaf, err = x509.ParseCertificate(id.authority.Certificate[0]); err != nil {
		return nil, err
	}
	id.roots.AddCert(id.authority.Leaf)
	return id, nil
}

// fingerprint names the authority, and is no secret.
func (id *identity) fingerprint() string {
	digest := sha256.Sum256(id.authority.Leaf.RawSubjectPublicKeyInfo)
	return hex.EncodeToString(digest[:])
}

// config is for both ends of a stream.
func (id *identity) config() *tls.Config {
	return &tls.Config{
		MinVersion:           tls.VersionTLS13,
		NextProtos:           []string{protocol},
		GetCertificate:       func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return id.certificate() },
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return id.certificate() },

		// The standard checks want a host name, and an authority that may sign for
		// clients, which ours may not. verify takes their place.
		InsecureSkipVerify: true,
		ClientAuth:         tls.RequireAnyClientCert,
		VerifyConnection:   id.verify,

		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
	}
}

func (id *identity) verify(state tls.ConnectionState) error {
	if len(state.PeerCertificates) == 0 {
		return errors.New("the other end has no certificate")
	}
	leaf := state.PeerCertificates[0]
	if _, err := leaf.Verify(x509.VerifyOptions{Roots: id.roots, CurrentTime: id.clock.Now()}); err != nil {
		return fmt.Errorf("the other end's certificate is not a valid one from this cluster's authority: %w", err)
	}
	switch {
	case len(leaf.URIs) != 1:
		return errors.New("the other end's certificate is not that of a node of this cluster")
	case leaf.URIs[0].String() != id.uri.String():
		return fmt.Errorf("the other end's certificate is not that of a node of this cluster: %w", peer.ErrOtherName)
	}
	return nil
}

// certificate returns this node's, which it replaces halfway through its life.
func (id *identity) certificate() (*tls.Certificate, error) {
	id.mu.Lock()
	defer id.mu.Unlock()
	now := id.clock.Now().Round(0) // by the wall clock, as certificates are
	if id.leaf != nil && now.Before(id.renew) {
		return id.leaf, nil
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject:   pkix.Name{CommonName: "Peeklock cluster node"},
		URIs:      []*url.URL{id.uri},
		NotBefore: now.Add(-clockSkew), NotAfter: now.Add(certificateLife),
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, id.authority.Leaf, key.Public(), id.authority.PrivateKey)
	if err != nil {
		return nil, err
	}
	id.leaf, id.renew = &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, now.Add(certificateLife/2)
	return id.leaf, nil
}
