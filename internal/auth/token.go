package auth

import (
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

var (
	errBearer    = errors.New("bearer tokens (Microsoft Entra ID, JWT) are not supported: connect with a shared access key")
	errMalformed = errors.New("the token is malformed: it must be SharedAccessSignature sr=AUDIENCE&sig=SIGNATURE&se=SECONDS&skn=KEYNAME")
)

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

// Verify checks a shared access signature, and returns what it allows.
func (k *Keyring) Verify(token string, now time.Time) (Grant, error) {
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
	rights, err := k.match(name, sig, func(key Key) string { return signature(key, sr, se) })
	if err != nil {
		return Grant{}, err
	}
	grant := Grant{Path: strings.ToLower(PathOf(audience)), Rights: rights, Expires: time.Unix(int64(min(seconds, lastExpiry)), 0)}
	if grant.Expired(now) {
		return Grant{}, fmt.Errorf("the token expired at %s: make a new one, and check the client's clock", grant.Expires.UTC().Format(time.RFC3339))
	}
	return grant, nil
}

// split returns a token's four fields, still escaped.
func split(token string) (map[string]string, error) {
	query, ok := strings.CutPrefix(token, tokenPrefix)
	switch {
	case strings.HasPrefix(token, "Bearer "), strings.HasPrefix(token, "eyJ"): // how a JWT starts
		return nil, errBearer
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
