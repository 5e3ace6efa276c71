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
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/keyset"
)

// Event Grid never retries a 401. So a token is refused only when it is known to
// be bad, and one that cannot be judged yet gets a 503.

const (
	tokenLeeway   = time.Minute // how far the issuer's clock may be from ours
	maxTokenBytes = 32 << 10
)

var errKeysUnknown = errors.New("the token's key cannot be looked up now")

type verifier struct {
	config WebhookConfig
	client http.Client
	keys   *keyset.Cache
}

func newVerifier(config WebhookConfig) *verifier {
	v := &verifier{config: config}
	if config.Client != nil {
		v.client = *config.Client
	}
	v.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	v.keys = keyset.New(v.fetch)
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
	now := clockx.Real().Now()
	switch {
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
	keys, err := v.keys.Find(ctx, now, func(key jose.JSONWebKey) bool {
		return key.KeyID == token.Headers[0].KeyID && (key.Algorithm == "" || key.Algorithm == string(jose.RS256))
	})
	if err != nil {
		return fmt.Errorf("%w: %w", errKeysUnknown, err)
	}
	if !slices.ContainsFunc(keys, func(key jose.JSONWebKey) bool { return token.Claims(key.Key) == nil }) {
		return errors.New("the token is not signed with a key from the webhook's KeySetURL")
	}
	return nil
}

func (v *verifier) fetch(ctx context.Context) (set keyset.Document, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, v.config.KeySetURL, nil)
	if err != nil {
		return set, err
	}
	request.Close = true
	response, err := v.client.Do(request)
	if err != nil {
		return set, fmt.Errorf("fetch the key set: %w", errors.Unwrap(err)) // without the URL
	}
	defer response.Body.Close()
	if err := json.NewDecoder(io.LimitReader(response.Body, keyset.MaxDocumentSize)).Decode(&set); err != nil || response.StatusCode != http.StatusOK || set.Keys == nil {
		return set, fmt.Errorf("KeySetURL answered %d, and not with a JSON Web Key Set of up to 1 MiB", response.StatusCode)
	}
	return set, nil
}
