package auth

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const (
	tokenPrefix  = "SharedAccessSignature "
	maxTokenSize = 4 << 10
	lastExpiry   = 253402300799 // the end of the year 9999; later ones mean the same
)

var errMalformed = errors.New("the token is malformed: it must be SharedAccessSignature sr=AUDIENCE&sig=SIGNATURE&se=SECONDS&skn=KEYNAME")

// Sign returns a shared access signature for a URI, such as "sb://localhost/orders".
func Sign(key Key, audience string, expires time.Time) string {
	sr, se := url.QueryEscape(audience), strconv.FormatInt(expires.Unix(), 10)
	return fmt.Sprintf("%ssr=%s&sig=%s&se=%s&skn=%s", tokenPrefix, sr, url.QueryEscape(signature(key, sr, se)), se, url.QueryEscape(key.Name))
}

// signature takes sr and se as they stand in the token. SDKs differ in how they
// escape an audience, and each signs its own spelling.
func signature(key Key, sr, se string) string {
	mac := hmac.New(sha256.New, []byte(key.Secret))
	mac.Write([]byte(sr + "\n" + se))
	return base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

// VerifyFor checks a shared access signature or a bearer token, and returns what
// it allows. The keys of path's entity count beside the namespace's; "" means the
// path that the token itself names. It may wait a few seconds for an issuer.
func (k *Keyring) VerifyFor(ctx context.Context, token, path string, now time.Time) (Grant, error) {
	return k.verify(ctx, token, path, false, now)
}

// verify goes by the token's own text before its scheme. The Go and Java admin clients
// leave that off a bearer token, and Python's calls a ready-made signature one.
// What looks like a mangled signature never passes as "any bearer token".
func (k *Keyring) verify(ctx context.Context, token, path string, forARM bool, now time.Time) (Grant, error) {
	token, isBearer := cutBearer(token)
	isSignature := strings.HasPrefix(token, strings.TrimSpace(tokenPrefix))
	if !isSignature && (isBearer || strings.HasPrefix(token, jwtPrefix) || k.options.AnyBearer && !strings.Contains(token, "sig=")) {
		return k.verifyBearer(ctx, token, forARM, now)
	}
	return k.verifySignature(token, path, now)
}

func (k *Keyring) verifySignature(token, path string, now time.Time) (Grant, error) {
	fields, err := split(token)
	if err != nil {
		return Grant{}, err
	}
	sr, se := fields["sr"], fields["se"]
	audience, err1 := url.QueryUnescape(sr)
	name, err2 := url.QueryUnescape(fields["skn"])
	sig, err3 := url.PathUnescape(fields["sig"]) // a bare + is base64's, not a space
	seconds, err4 := strconv.ParseUint(se, 10, 64)
	if errors.Join(err1, err2, err3, err4) != nil {
		return Grant{}, errMalformed // their texts would quote the token
	}
	grant := Grant{Path: normal(PathOf(audience)), Expires: time.Unix(int64(min(seconds, lastExpiry)), 0)}
	proof := func(key Key) string { return signature(key, sr, se) }
	key, ok := match(k.options.Keys, name, sig, proof)
	if !ok {
		scope, keys := k.options.EntityKeys(cmp.Or(normal(path), grant.Path))
		if key, ok = match(keys, name, sig, proof); !ok {
			return Grant{}, errWrongKey
		}
		if grant.limit = (entityKey{k, scope, key}); within(scope, grant.Path) {
			grant.Path = scope
		}
	}
	if grant.Rights, grant.Who = key.Rights, key.Name; grant.Expired(now) {
		return Grant{}, errExpired(grant.Expires)
	}
	return grant, nil
}

// ExpiredError refuses a token that was good until At.
type ExpiredError struct{ At time.Time }

func (e ExpiredError) Error() string {
	return fmt.Sprintf("the token expired at %s: make a new one, and check the client's clock", e.At.Format(time.RFC3339))
}

func errExpired(at time.Time) error { return ExpiredError{at.UTC()} }

// split returns a token's four fields, still escaped.
func split(token string) (map[string]string, error) {
	query, ok := strings.CutPrefix(token, tokenPrefix)
	switch {
	case len(token) > maxTokenSize:
		return nil, fmt.Errorf("the token has %d bytes, over the limit of %d", len(token), maxTokenSize)
	case !ok:
		return nil, errMalformed
	}
	fields := map[string]string{}
	for field := range strings.SplitSeq(query, "&") {
		name, value, _ := strings.Cut(field, "=")
		if _, repeated := fields[name]; repeated {
			return nil, errMalformed
		}
		fields[name] = value
	}
	if len(fields) != 4 || fields["sr"] == "" || fields["sig"] == "" || fields["se"] == "" || fields["skn"] == "" {
		return nil, errMalformed
	}
	return fields, nil
}
