package auth

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

// Event Grid has keys, signatures, an audience and roles of its own.

const (
	gridAudience = "https://eventgrid.azure.net"
	gridKeyName  = "aeg-sas-key"
)

// ErrUnreadable marks an Event Grid key or signature that is not even of the right form.
var ErrUnreadable = errors.New("the credential is malformed")

var (
	errGridSignature = fmt.Errorf("%w: a signature is r=URL&e=EXPIRY&s=SIGNATURE, with each value URL-encoded", ErrUnreadable)

	// A topic that is not there gets the same answer, so that names cannot be probed.
	errGridKey = errors.New("the topic is unknown or the key is wrong: check the topic's name in the URL, and use one of its keys")
)

var gridRoles = map[string]Rights{
	"eventgrid data sender":      Send,
	"eventgrid data receiver":    Listen,
	"eventgrid data contributor": Send | Listen,
}

// CheckEventGrid verifies that a request gives right on an Event Grid topic,
// whose keys give every right. A topic that is not there has none.
func (k *Keyring) CheckEventGrid(r *http.Request, topic string, keys []string, right Rights, now time.Time) error {
	scheme, value, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	scheme, value = strings.ToLower(scheme), strings.TrimSpace(value)
	switch query := r.URL.Query(); {
	case r.Header.Values(gridKeyName) != nil:
		return checkGridKey(r.Header.Get(gridKeyName), keys)
	case query.Has(gridKeyName):
		return checkGridKey(strings.ReplaceAll(query.Get(gridKeyName), " ", "+"), keys) // a bare + is base64's
	case r.Header.Values("aeg-sas-token") != nil:
		return checkGridSignature(r.Header.Get("aeg-sas-token"), r.URL.Path, keys, now)
	case scheme == "sharedaccesskey":
		return checkGridKey(value, keys)
	case scheme == "sharedaccesssignature":
		return checkGridSignature(value, r.URL.Path, keys, now)
	case scheme == "bearer":
		return k.checkGridBearer(r.Context(), value, topic, right, now)
	}
	return errors.New("the request has no credential: send a key in aeg-sas-key, a signature in aeg-sas-token, or a Bearer token")
}

func checkGridKey(given string, keys []string) error {
	if given == "" {
		return fmt.Errorf("%w: the key is empty", ErrUnreadable)
	}
	return proveGridKey(given, keys, func(key Key) string { return key.Secret })
}

func proveGridKey(given string, secrets []string, proof func(Key) string) error {
	keys := make([]Key, len(secrets))
	for i, secret := range secrets {
		keys[i].Secret = secret
	}
	if _, ok := match(keys, "", given, proof); !ok {
		return errGridKey
	}
	return nil
}

// checkGridSignature signs the token's text as it came, since each SDK escapes in its own way.
func checkGridSignature(token, path string, keys []string, now time.Time) error {
	signed, signature, _ := strings.Cut(token, "&s=")
	fields, err1 := url.ParseQuery(signed)
	signature, err2 := url.PathUnescape(signature)
	expires, ok := parseGridExpiry(fields.Get("e"))
	if len(token) > maxTokenSize || err1 != nil || err2 != nil || signature == "" || fields.Get("r") == "" {
		return errGridSignature
	} else if !ok {
		return fmt.Errorf("%w: write its expiry as 2030-01-02T15:04:05Z", ErrUnreadable)
	}
	// A key that is not base64 cannot sign, and must not count as an empty one.
	var decoded []string
	for _, key := range keys {
		if secret, err := base64.StdEncoding.DecodeString(key); err == nil {
			decoded = append(decoded, string(secret))
		}
	}
	err := proveGridKey(signature, decoded, func(key Key) string {
		mac := hmac.New(sha256.New, []byte(key.Secret))
		mac.Write([]byte(signed))
		return base64.StdEncoding.EncodeToString(mac.Sum(nil))
	})
	segments := strings.NewReplacer(":", "/") // "topics/a" covers "topics/a:publish"
	switch {
	case err != nil:
		return err
	case !now.Before(expires):
		return errExpired(expires)
	case !within(segments.Replace(normal(path)), segments.Replace(normal(PathOf(fields.Get("r"))))):
		return errors.New("the signature is for another URL: sign the one that you call")
	}
	return nil
}

// parseGridExpiry reads the forms of the JavaScript, .NET, Java and Python SDKs. No zone means UTC.
func parseGridExpiry(text string) (time.Time, bool) {
	text = strings.ReplaceAll(text, "\u202f", " ") // what newer locales put before PM
	for _, layout := range []string{"1/2/2006 3:4:5 PM", "2006-01-02 15:04:05Z07:00", time.DateTime, time.RFC3339, "2006-01-02T15:04:05"} {
		if t, err := time.Parse(layout, text); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}

func (k *Keyring) checkGridBearer(ctx context.Context, token, topic string, right Rights, now time.Time) error {
	if token == "" || k.options.AnyBearer || k.options.Issuer == nil || len(token) > maxBearerSize {
		_, err := k.verifyBearer(ctx, token, false, now) // it settles these without reading the token
		return err
	}
	c, err := k.options.Issuer.also(gridAudience).verify(ctx, token, false, now)
	if err != nil {
		return err
	}
	if c.Roles == nil || !slices.ContainsFunc(*c.Roles, func(role string) bool { return gridRights(role, topic)&(right|Manage) != 0 }) {
		return fmt.Errorf(`%w: its "roles" claim needs %v, or an EventGrid Data role that gives it`, ErrMissingRight, right)
	}
	return nil
}

// gridRights reads NAME or NAME:TOPIC. "Send:orders" gives nothing: it is about
// the Service Bus entity of that name.
func gridRights(role, topic string) Rights {
	if rights, err := ParseRights(role); err == nil {
		return rights
	}
	name, scope, scoped := strings.Cut(role, ":")
	if scoped && (scope == "" || !strings.EqualFold(scope, topic)) {
		return 0
	}
	return gridRoles[strings.ToLower(name)]
}
