package consumers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"golang.org/x/time/rate"

	"github.com/peeklock/peeklock/clockx"
)

// Event Grid never retries a 401. So a token is refused only when it is known to
// be bad, and one that cannot be judged yet gets a 503.

const (
	tokenLeeway    = time.Minute // how far the issuer's clock may be from ours
	maxTokenBytes  = 32 << 10
	keysMaxAge     = 10 * time.Minute // a key that was withdrawn works for this long
	keysFetchEvery = 10 * time.Second
	keysFetchBurst = 3
	keysTimeout    = 5 * time.Second
	maxKeySetBytes = 1 << 20
)

var errKeysUnknown = errors.New("the token's key cannot be looked up now")

type verifier struct {
	config WebhookConfig
	client http.Client

	keys    atomic.Pointer[keySet]
	turn    chan struct{} // full while a request fetches the keys, so there is no goroutine to stop
	fetches *rate.Limiter
}

type keySet struct {
	keys    []jose.JSONWebKey
	fetched time.Time
}

func newVerifier(config WebhookConfig) *verifier {
	v := &verifier{config: config, turn: make(chan struct{}, 1), fetches: rate.NewLimiter(rate.Every(keysFetchEvery), keysFetchBurst)}
	if config.Client != nil {
		v.client = *config.Client
	}
	v.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	v.keys.Store(&keySet{})
	return v
}

// verify checks an Authorization header. Its errors never quote the token.
func (v *verifier) verify(ctx context.Context, authorization string) error {
	scheme, text, _ := strings.Cut(authorization, " ")
	if !strings.EqualFold(scheme, "Bearer") || len(text) > maxTokenBytes {
		return errors.New("the request needs a bearer token of up to 32 KiB: give the subscription a tenant and an application id")
	}
	var claims struct {
		jwt.Claims
		Roles jwt.Audience `json:"roles"` // the type takes one string, or a list
	}
	token, err := jwt.ParseSigned(text, []jose.SignatureAlgorithm{jose.RS256})
	if err != nil || token.UnsafeClaimsWithoutVerification(&claims) != nil {
		return errors.New("the bearer token is malformed: it must be a JWT signed with RS256")
	}
	// The claims come first, so that a token which is of no use costs the issuer nothing.
	switch now := clockx.Real().Now(); {
	case claims.Issuer != v.config.Issuer:
		return errors.New("the token is from another issuer than the webhook's Issuer")
	case !claims.Audience.Contains(v.config.Audience):
		return errors.New("the token is for another audience than the webhook's Audience")
	case v.config.Role != "" && !claims.Roles.Contains(v.config.Role):
		return errors.New("the token lacks the webhook's Role")
	case claims.Expiry == nil:
		return errors.New(`the token never expires: it needs an "exp" claim`)
	case claims.ValidateWithLeeway(jwt.Expected{Time: now}, tokenLeeway) != nil:
		return errors.New("the token has expired or is not valid yet: check the clocks of the sender and the webhook")
	}
	keys, err := v.keysFor(ctx, token.Headers[0].KeyID)
	if err != nil {
		return fmt.Errorf("%w: %w", errKeysUnknown, err)
	}
	if !slices.ContainsFunc(keys, func(key jose.JSONWebKey) bool { return token.Claims(key.Key) == nil }) {
		return errors.New("the token is not signed with a key from the webhook's KeySetURL")
	}
	return nil
}

// keysFor returns the keys with that id, and none only if a fresh key set has none.
// An issuer that is down leaves the old keys in force.
func (v *verifier) keysFor(ctx context.Context, id string) ([]jose.JSONWebKey, error) {
	seen := v.keys.Load()
	known := seen.withID(id)
	if len(known) > 0 {
		if clockx.Real().Now().Sub(seen.fetched) < keysMaxAge {
			return known, nil
		}
		select {
		case v.turn <- struct{}{}:
		default:
			return known, nil
		}
	} else {
		select {
		case v.turn <- struct{}{}:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	defer func() { <-v.turn }()
	if fresh := v.keys.Load(); fresh != seen && len(fresh.withID(id)) > 0 {
		return fresh.withID(id), nil
	}
	if err := v.refresh(ctx); err != nil && len(known) == 0 {
		return nil, err
	}
	return v.keys.Load().withID(id), nil
}

func (s *keySet) withID(id string) (keys []jose.JSONWebKey) {
	for _, key := range s.keys {
		if key.KeyID == id {
			keys = append(keys, key)
		}
	}
	return keys
}

func (v *verifier) refresh(ctx context.Context) error {
	fresh := &keySet{fetched: clockx.Real().Now()}
	if !v.fetches.AllowN(fresh.fetched, 1) {
		return errors.New("the key set was asked for a moment ago")
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), keysTimeout) // others may be waiting for it
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, v.config.KeySetURL, nil)
	if err != nil {
		return err
	}
	request.Close = true
	response, err := v.client.Do(request)
	if err != nil {
		return fmt.Errorf("fetch the key set: %w", errors.Unwrap(err)) // without the URL
	}
	defer response.Body.Close()
	var set struct{ Keys []json.RawMessage }
	if err := json.NewDecoder(io.LimitReader(response.Body, maxKeySetBytes)).Decode(&set); err != nil || response.StatusCode != http.StatusOK || set.Keys == nil {
		return fmt.Errorf("KeySetURL answered %d, and not with a JSON Web Key Set of up to 1 MiB", response.StatusCode)
	}
	for _, raw := range set.Keys {
		var key jose.JSONWebKey // one of a kind that we do not know must not spoil the rest
		if key.UnmarshalJSON(raw) == nil && key.IsPublic() && key.Use != "enc" && (key.Algorithm == "" || key.Algorithm == string(jose.RS256)) {
			fresh.keys = append(fresh.keys, key)
		}
	}
	v.keys.Store(fresh)
	return nil
}
