// Package auth checks shared access keys, and the signatures made with them.
// It does no I/O, and its errors never hold a key or a signature.
package auth

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net/url"
	"slices"
	"strings"
	"time"
)

// Rights is a set of things that a key allows.
type Rights uint8

// The rights. Manage includes the other two.
const (
	Send Rights = 1 << iota
	Listen
	Manage
)

// String gives the rights by Azure's names, such as "Send,Listen".
func (r Rights) String() string {
	var names []string
	for i, name := range [...]string{"Send", "Listen", "Manage"} {
		if r&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, ",")
}

// Key is a shared access key of the whole namespace.
type Key struct {
	Name   string
	Secret string // used as text, even if it looks like base64
	Rights Rights
}

// String leaves the secret out, so that printing a key by mistake does no harm.
func (k Key) String() string { return k.Name + " (" + k.Rights.String() + ")" }

// Keyring is a fixed set of keys. It is safe for concurrent use.
type Keyring struct{ keys []Key }

// NewKeyring returns a ring of the keys. Two may share a name, as a primary and
// a secondary do. A key without a secret opens nothing.
func NewKeyring(keys ...Key) *Keyring {
	return &Keyring{slices.DeleteFunc(slices.Clone(keys), func(k Key) bool { return k.Secret == "" })}
}

// An unknown name gets the same answer as a wrong key, so that names cannot be probed.
var errWrongKey = errors.New("the key name is unknown or the key is wrong: check SharedAccessKeyName and SharedAccessKey")

// Login checks a key that is given as it is. The grant covers the namespace and never expires.
func (k *Keyring) Login(name, secret string) (Grant, error) {
	rights, err := k.match(name, secret, func(key Key) string { return key.Secret })
	return Grant{Rights: rights}, err
}

// match returns the rights of the named key whose proof is the given one. It
// does the same work for every key, whatever the name, and compares digests,
// whose length gives nothing away.
func (k *Keyring) match(name, given string, proof func(Key) string) (Rights, error) {
	var rights Rights
	found := false
	got := sha256.Sum256([]byte(given))
	for _, key := range k.keys {
		want := sha256.Sum256([]byte(proof(key)))
		if subtle.ConstantTimeCompare(got[:], want[:]) == 1 && strings.EqualFold(key.Name, name) {
			rights, found = rights|key.Rights, true
		}
	}
	if !found {
		return 0, errWrongKey
	}
	return rights, nil
}

// Grant is what a verified key or token allows. The zero Grant allows nothing.
type Grant struct {
	Path    string // in lower case; it covers all below it, and "" is the namespace
	Rights  Rights
	Expires time.Time // zero for never
}

// Allows reports whether the grant gives all of right on path, such as "orders"
// or "orders/$DeadLetterQueue". The path "" is the namespace.
func (g Grant) Allows(path string, right Rights, now time.Time) bool {
	has := g.Rights&Manage != 0 || g.Rights&right == right
	return has && g.Rights != 0 && g.Covers(path) && !g.Expired(now)
}

// Covers reports whether path is the grant's or below it, by whole segments and in any letter case.
func (g Grant) Covers(path string) bool {
	rest, ok := strings.CutPrefix(strings.ToLower(strings.Trim(path, "/")), g.Path)
	return ok && (g.Path == "" || rest == "" || rest[0] == '/')
}

// Expired reports whether the grant's time is over.
func (g Grant) Expired(now time.Time) bool { return !g.Expires.IsZero() && !now.Before(g.Expires) }

// PathOf returns the entity path in a URI, decoded and without outer slashes.
// The scheme may be missing. The host is dropped unchecked, because one server
// goes by many names.
func PathOf(uri string) string {
	uri, _, _ = strings.Cut(uri, "?")
	if scheme, rest, ok := strings.Cut(uri, "://"); ok && !strings.Contains(scheme, "/") {
		uri = rest
	}
	_, path, _ := strings.Cut(uri, "/")
	if decoded, err := url.PathUnescape(path); err == nil {
		path = decoded
	}
	return strings.Trim(path, "/")
}
