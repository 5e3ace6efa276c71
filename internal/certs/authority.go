// Package certs gives a server its TLS certificates: the operator's, or those
// of a certificate authority of its own.
package certs

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"time"
)

const (
	authorityYears = 20
	leafLife       = 90 * 24 * time.Hour
	clockSkew      = 24 * time.Hour // a client's clock may be behind ours
)

// An authority signs server certificates, and nothing else.
//
// It has no name constraints. Go's SDK checks the certificate for the literal
// name "localhost:5671", on any port, and no list of permitted names covers that.
// See localhostOnly for trust stores that other programs share.
type authority struct {
	cert *x509.Certificate
	key  crypto.Signer
}

// newAuthority returns a new authority's certificate and key, as PEM.
func newAuthority(now time.Time) ([]byte, error) {
	key, err := newKey()
	if err != nil {
		return nil, err
	}
	// Verifiers find an issuer by its name, so two that are trusted together must differ.
	template := authorityTemplate(pkix.Name{CommonName: "Peeklock local CA " + rand.Text()[:8]}, now.Add(-clockSkew), now.AddDate(authorityYears, 0, 0))
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	secret, err := x509.MarshalPKCS8PrivateKey(key)
	return append(certificatePEM(cert), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: secret})...), err
}

func authorityTemplate(subject pkix.Name, from, until time.Time) *x509.Certificate {
	return &x509.Certificate{
		Subject: subject, NotBefore: from, NotAfter: until,
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
		KeyUsage:    x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
}

func parseAuthority(stored []byte) (*authority, error) {
	pair, err := tls.X509KeyPair(stored, stored)
	if err != nil {
		return nil, err
	}
	cert, err := x509.ParseCertificate(pair.Certificate[0])
	key, signs := pair.PrivateKey.(crypto.Signer)
	if err != nil || !signs || !cert.IsCA {
		return nil, errors.New("the certificate is not that of an authority")
	}
	return &authority{cert, key}, nil
}

// localhostOnly returns a second certificate for the same name and key, which
// vouches for loopback alone. Whoever steals the key can pose as no other site
// to those who trust this one.
func (a *authority) localhostOnly() ([]byte, error) {
	template := authorityTemplate(a.cert.Subject, a.cert.NotBefore, a.cert.NotAfter)
	template.SubjectKeyId = a.cert.SubjectKeyId
	template.PermittedDNSDomainsCritical = true
	template.PermittedDNSDomains = []string{"localhost"}
	template.PermittedIPRanges = []*net.IPNet{
		{IP: net.IP{127, 0, 0, 0}, Mask: net.CIDRMask(8, 32)},
		{IP: net.IPv6loopback, Mask: net.CIDRMask(128, 128)},
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, a.key.Public(), a.key)
	return certificatePEM(cert), err
}

// issue signs a server certificate for names, each an IP address or a DNS name.
func (a *authority) issue(names []string, now time.Time) (*tls.Certificate, error) {
	key, err := newKey()
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		// With spaces, so that no verifier takes it for a host name.
		Subject:   pkix.Name{CommonName: "Peeklock local server"},
		NotBefore: now.Add(-clockSkew), NotAfter: now.Add(leafLife),
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, a.cert, key.Public(), a.key)
	return &tls.Certificate{Certificate: [][]byte{cert}, PrivateKey: key}, err
}

func newKey() (*ecdsa.PrivateKey, error) { return ecdsa.GenerateKey(elliptic.P256(), rand.Reader) }

func certificatePEM(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}
