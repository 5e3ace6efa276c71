// Package oidctest is an OpenID Connect issuer on loopback, for tests.
package oidctest

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/peeklock/peeklock/clockx"
)

// Audience is what Azure's SDKs ask tokens for.
const Audience = "https://servicebus.azure.net"

// Issuer serves a discovery document and one key. It is safe for concurrent use.
type Issuer struct {
	URL string

	server  *httptest.Server
	key     atomic.Pointer[jose.JSONWebKey]
	fetches atomic.Int64
}

// Start starts an issuer on a free port. Like httptest, it panics if it cannot.
func Start() *Issuer {
	i, routes := &Issuer{}, http.NewServeMux()
	i.Rotate()
	i.server = httptest.NewUnstartedServer(routes)
	i.URL = "http://" + i.server.Listener.Addr().String()
	routes.HandleFunc("GET /.well-known/openid-configuration", func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(map[string]string{"issuer": i.URL, "jwks_uri": i.URL + "/keys"})
	})
	routes.HandleFunc("GET /keys", func(w http.ResponseWriter, _ *http.Request) {
		i.fetches.Add(1)
		_ = json.NewEncoder(w).Encode(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{i.key.Load().Public()}})
	})
	i.server.Start()
	return i
}

// Close stops serving. Tokens can still be made.
func (i *Issuer) Close() { i.server.Close() }

// Rotate replaces the key with a new one.
func (i *Issuer) Rotate() {
	i.key.Store(&jose.JSONWebKey{Key: must(rsa.GenerateKey(rand.Reader, 2048)), KeyID: rand.Text(), Algorithm: string(jose.RS256), Use: "sig"})
}

// Fetches returns how often the key has been asked for.
func (i *Issuer) Fetches() int { return int(i.fetches.Load()) }

// Token returns a token for Service Bus with the roles, good for an hour.
func (i *Issuer) Token(roles ...string) string { return i.Sign(map[string]any{"roles": roles}) }

// Sign is [Issuer.Token] with claims of the caller's, which replace the usual
// "iss", "aud" and "exp". Another issuer's "iss" makes a forgery.
func (i *Issuer) Sign(claims map[string]any) string {
	all := map[string]any{"iss": i.URL, "aud": Audience, "sub": "test", "exp": clockx.Real().Now().Add(time.Hour).Unix()}
	maps.Copy(all, claims)
	signer := must(jose.NewSigner(jose.SigningKey{Algorithm: jose.RS256, Key: i.key.Load()}, new(jose.SignerOptions).WithType("JWT")))
	return must(jwt.Signed(signer).Claims(all).Serialize())
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
