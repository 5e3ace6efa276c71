package auth

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

const (
	serviceBusAudience = "https://servicebus.azure.net"
	clockSkew          = 5 * time.Minute // how far an issuer's clock may be ahead of ours
)

var (
	armAudiences = []string{"https://management.azure.com", "https://management.core.windows.net"}

	// No HMAC, whose secret would be the published key.
	algorithms = []jose.SignatureAlgorithm{
		jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
	}

	errNoJWT = errors.New("the bearer token is malformed: it must be a JWT signed with RSA, ECDSA or Ed25519, whose roles are a list of strings")
)

// IssuerConfig names an OpenID Connect issuer.
type IssuerConfig struct {
	// URL is the tokens' "iss", below which the discovery document lies. It must
	// be https, unless it is on loopback.
	URL string

	// Audiences are the values of "aud" to accept, with or without a last slash.
	// None means Azure's: Service Bus's and Event Hubs' everywhere, and Resource
	// Manager's on its routes.
	Audiences []string
}

// Issuer verifies the tokens of one OpenID Connect issuer. It is safe for concurrent use.
type Issuer struct {
	name                    string // without a last slash
	audiences, armAudiences []string
	keys                    *keySet
}

// NewIssuer checks the config. The issuer is not called until a token needs it.
func NewIssuer(config IssuerConfig) (*Issuer, error) {
	u, err := url.Parse(config.URL)
	if err != nil || u.Hostname() == "" || u.User != nil || strings.ContainsAny(config.URL, "?#") {
		return nil, errors.New("the OIDC issuer must be a URL without a user, a query or a fragment, such as https://login.example.com/tenant")
	}
	if err := checkTransport(u, true); err != nil {
		return nil, fmt.Errorf("the OIDC issuer %w", err)
	}
	if slices.ContainsFunc(config.Audiences, func(a string) bool { return strings.Trim(a, " /") == "" }) {
		return nil, errors.New("an OIDC audience is empty: name it, or give none for " + serviceBusAudience)
	}
	i := &Issuer{name: strings.TrimSuffix(config.URL, "/"), audiences: slices.Clone(config.Audiences)}
	if i.armAudiences = i.audiences; len(i.audiences) == 0 {
		i.audiences = []string{serviceBusAudience, eventHubsAudience}
		i.armAudiences = slices.Concat(armAudiences, i.audiences)
	}
	i.keys = newKeySet(i.name, isLoopback(u))
	return i, nil
}

// also adds a service's own audience, unless the operator has chosen the audiences.
func (i *Issuer) also(audience string) *Issuer {
	wider := *i
	if chosen := slices.Equal(i.audiences, i.armAudiences); !chosen {
		wider.audiences = append([]string{audience}, i.audiences...)
	}
	return &wider
}

type claims struct {
	jwt.Claims
	Roles *jwt.Audience `json:"roles"` // the type takes one string, or a list
}

func (i *Issuer) verify(ctx context.Context, token string, forARM bool, now time.Time) (claims, error) {
	var c claims
	parsed, err := jwt.ParseSigned(token, algorithms)
	if err != nil || parsed.UnsafeClaimsWithoutVerification(&c) != nil {
		return claims{}, errNoJWT // their texts may quote the token
	}
	audiences := i.audiences
	if forARM {
		audiences = i.armAudiences
	}
	// The claims come first, so that a token which is of no use costs the issuer nothing.
	switch {
	case !sameURL(c.Issuer, i.name):
		err = fmt.Errorf("the token is from another issuer: get one from %s", i.name)
	case !slices.ContainsFunc(c.Audience, func(got string) bool {
		return slices.ContainsFunc(audiences, func(want string) bool { return sameURL(got, want) })
	}):
		err = fmt.Errorf("the token is for another audience: get one for %s", audiences[0])
	case c.Expiry == nil:
		err = errors.New(`the token never expires: it needs an "exp" claim`)
	case !now.Before(c.Expiry.Time()):
		err = errExpired(c.Expiry.Time())
	case c.NotBefore != nil && now.Add(clockSkew).Before(c.NotBefore.Time()):
		err = errors.New("the token is not valid yet: check the clocks of the server and the issuer")
	default:
		*c.Expiry = min(*c.Expiry, lastExpiry)
		err = i.keys.verify(ctx, now, func(key jose.JSONWebKey) bool {
			header := parsed.Headers[0]
			return (header.KeyID == "" || header.KeyID == key.KeyID) && (key.Algorithm == "" || key.Algorithm == header.Algorithm) &&
				parsed.Claims(key.Key) == nil
		})
	}
	if err != nil {
		return claims{}, err
	}
	return c, nil
}

func sameURL(a, b string) bool { return strings.TrimSuffix(a, "/") == strings.TrimSuffix(b, "/") }
