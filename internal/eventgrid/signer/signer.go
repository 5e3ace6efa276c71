// Package signer makes the bearer tokens that go with deliveries, and publishes
// the key that verifies them, as an OpenID Connect issuer does.
package signer

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
)

// The issuer and its documents, below a server's URL.
const (
	IssuerPath    = "/-/eventgrid"
	DiscoveryPath = IssuerPath + "/.well-known/openid-configuration"
	KeySetPath    = IssuerPath + "/keys"
)

// Azure's names for Event Grid as a caller, which webhooks written for it check.
const (
	callerID = "4962773b-9cdb-44cf-a8bf-237846a00ab7"
	role     = "AzureEventGridSecureWebhookSubscriber"
)

const (
	secretName = "eventgrid-signing-key" // holds PKCS #1, and is part of the stored format
	keyBits    = 2048
	lifetime   = time.Hour
	clockSkew  = 5 * time.Minute // how far a webhook's clock may be behind ours
)

// Keeper returns the secret that is stored under name, or else stores fresh and returns that.
type Keeper func(name string, fresh []byte) ([]byte, error)

// Signer is safe for concurrent use.
type Signer struct {
	issuer string
	keep   Keeper
	clock  clockx.Clock // real, since webhooks compare a token's times with their own

	mu     sync.Mutex
	key    *jose.JSONWebKey
	fresh  []byte // a key on offer, kept while the store fails because one is costly to make
	tokens map[receiver]token
}

type receiver struct{ tenant, audience string }

type token struct {
	text    string
	renewAt time.Time
}

// New returns the signer of the server at baseURL. It makes no key until one is needed.
func New(baseURL string, keep Keeper) *Signer {
	return &Signer{issuer: baseURL + IssuerPath, keep: keep, clock: clockx.Real(), tokens: map[receiver]token{}}
}

type claims struct {
	jwt.Claims
	Tenant string   `json:"tid,omitempty"`
	AppID  string   `json:"appid"` // version 1 of Entra's tokens
	Party  string   `json:"azp"`   // version 2
	Roles  []string `json:"roles"`
}

// Token returns a JWT that is good for at least half an hour more.
func (s *Signer) Token(tenant, audience string) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	to, now := receiver{tenant, audience}, s.clock.Now()
	if t, ok := s.tokens[to]; ok && now.Before(t.renewAt) {
		return t.text, nil
	}
	if err := s.loadKey(); err != nil {
		return "", err
	}
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.RS256, Key: s.key}, new(jose.SignerOptions).WithType("JWT"))
	if err != nil {
		return "", err
	}
	valid := jwt.NewNumericDate(now.Add(-clockSkew))
	text, err := jwt.Signed(signer).Claims(claims{
		Claims: jwt.Claims{
			Issuer: s.issuer, Subject: callerID, Audience: jwt.Audience{audience},
			IssuedAt: valid, NotBefore: valid, Expiry: jwt.NewNumericDate(now.Add(lifetime)),
		},
		Tenant: tenant, AppID: callerID, Party: callerID, Roles: []string{role},
	}).Serialize()
	if err != nil {
		return "", err
	}
	maps.DeleteFunc(s.tokens, func(_ receiver, t token) bool { return !now.Before(t.renewAt) })
	s.tokens[to] = token{text, now.Add(lifetime / 2)}
	return text, nil
}

// KeySet is the document at [KeySetPath].
func (s *Signer) KeySet() (jose.JSONWebKeySet, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.loadKey(); err != nil {
		return jose.JSONWebKeySet{}, err
	}
	return jose.JSONWebKeySet{Keys: []jose.JSONWebKey{s.key.Public()}}, nil
}

// Discovery is the document at [DiscoveryPath]. It has what verifiers read; nobody signs in here.
func (s *Signer) Discovery() map[string]any {
	return map[string]any{
		"issuer":                                s.issuer,
		"jwks_uri":                              s.issuer + KeySetPath[len(IssuerPath):],
		"response_types_supported":              []string{"id_token"},
		"subject_types_supported":               []string{"public"},
		"id_token_signing_alg_values_supported": []jose.SignatureAlgorithm{jose.RS256},
	}
}

func (s *Signer) loadKey() error {
	if s.key != nil {
		return nil
	}
	if s.fresh == nil {
		fresh, err := rsa.GenerateKey(rand.Reader, keyBits)
		if err != nil {
			return err
		}
		s.fresh = x509.MarshalPKCS1PrivateKey(fresh)
	}
	kept, err := s.keep(secretName, s.fresh)
	if err != nil {
		return fmt.Errorf("%w: keeping the signing key: %w", broker.ErrUnavailable, err)
	}
	private, err := x509.ParsePKCS1PrivateKey(kept)
	if err != nil {
		return fmt.Errorf("the stored signing key is damaged: %w", err)
	}
	key := &jose.JSONWebKey{Key: private, Algorithm: string(jose.RS256), Use: "sig"}
	id, err := key.Thumbprint(crypto.SHA256)
	if err != nil {
		return err
	}
	key.KeyID = base64.RawURLEncoding.EncodeToString(id)
	s.key, s.fresh = key, nil
	return nil
}
