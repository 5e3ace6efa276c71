package signer

import (
	"errors"
	"slices"
	"testing"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/peeklock/peeklock/clockx"
)

func TestTokensVerifyAfterARestartAndAreRenewed(t *testing.T) {
	var stored []byte
	full := errors.New("the disk is full")
	failure := full
	keep := func(_ string, fresh []byte) ([]byte, error) {
		if stored == nil && failure == nil {
			stored = fresh
		}
		return stored, failure
	}
	clock := clockx.NewMock()
	s := New("https://grid.test", keep)
	s.clock = clock
	if _, err := s.Token("tenant", "api://hook"); !errors.Is(err, full) {
		t.Fatalf("signed with a key that is not stored: %v", err)
	}
	failure = nil
	token := func(audience string) string {
		text, err := s.Token("tenant", audience)
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	first := token("api://hook")
	clock.Advance(lifetime/2 - 1)
	if token("api://hook") != first || token("api://other") == first {
		t.Error("want one token for each audience")
	}
	clock.Advance(1)
	if token("api://hook") == first {
		t.Error("the token was not renewed")
	}

	restarted := New("https://grid.test", keep)
	keys, err := restarted.KeySet()
	if err != nil || len(keys.Keys) != 1 || !keys.Keys[0].IsPublic() {
		t.Fatalf("want one public key: %v", err)
	}
	parsed, err := jwt.ParseSigned(first, []jose.SignatureAlgorithm{jose.RS256})
	if err != nil {
		t.Fatal(err)
	}
	var c claims
	if err := parsed.Claims(keys, &c); err != nil {
		t.Fatal(err)
	}
	want := jwt.Expected{Issuer: restarted.Discovery()["issuer"].(string), AnyAudience: jwt.Audience{"api://hook"}, Time: clock.Now()}
	if err := c.Validate(want); err != nil || c.Tenant != "tenant" || c.AppID != callerID || !slices.Equal(c.Roles, []string{role}) {
		t.Errorf("claims %+v: %v", c, err)
	}
	if got := restarted.Discovery()["jwks_uri"]; got != "https://grid.test/-/eventgrid/keys" {
		t.Error(got)
	}
}
