// Package auth checks shared access keys, the signatures made with them, and
// bearer tokens. Its only I/O is fetching an issuer's public keys, and its
// errors never hold a key, a token or a signature.
package auth

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// Rights is a set of things that a key allows.
type Rights uint8

// The rights. Manage includes the other two.
const (
	Send Rights = 1 << iota
	Listen
	Manage
)

var rightNames = []string{"Send", "Listen", "Manage"}

// ParseRights reads Azure's names of rights, in any letter case.
func ParseRights(names ...string) (Rights, error) {
	var rights Rights
	for _, name := range names {
		i := slices.IndexFunc(rightNames, func(known string) bool { return strings.EqualFold(known, strings.TrimSpace(name)) })
		if i < 0 {
			return 0, fmt.Errorf("%.40q is no right: use Send, Listen or Manage", name)
		}
		rights |= 1 << i
	}
	return rights, nil
}

// String gives the rights by Azure's names, such as "Send,Listen".
func (r Rights) String() string {
	var names []string
	for i, name := range rightNames {
		if r&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, ",")
}

// Key is a shared access key, of the namespace or of one entity.
type Key struct {
	Name   string
	Secret string // used as text, even if it looks like base64
	Rights Rights
}

// String leaves the secret out, so that printing a key by mistake does no harm.
func (k Key) String() string { return k.Name + " (" + k.Rights.String() + ")" }

// Options says whom a [Keyring] lets in.
type Options struct {
	// Keys open the whole namespace. Two may share a name, as a primary and a
	// secondary do. A key without a secret opens nothing.
	Keys []Key

	// EntityKeys returns the lower-case name of the queue, topic or hub that a path
	// belongs to, and that entity's keys as they are now. The scope is "" if there
	// is none. It is asked at every check, and must not wait. Nil means no such keys.
	EntityKeys func(path string) (scope string, keys []Key)

	// Issuer verifies bearer tokens. Nil refuses them.
	Issuer *Issuer

	// AnyBearer gives every right to any bearer token, unread. Keys are still verified.
	AnyBearer bool
}

// Keyring verifies keys and tokens. It is safe for concurrent use.
type Keyring struct {
	options Options
	isHub   func(path string) bool
}

// New returns a keyring. It starts nothing, and so needs no closing.
func New(options Options) *Keyring {
	options.Keys = slices.Clone(options.Keys)
	if options.EntityKeys == nil {
		options.EntityKeys = func(string) (string, []Key) { return "", nil }
	}
	return &Keyring{options, func(string) bool { return false }}
}

// NewKeyring returns a ring of the namespace's keys alone.
func NewKeyring(keys ...Key) *Keyring { return New(Options{Keys: keys}) }

// An unknown name gets the same answer as a wrong key, so that names cannot be probed.
var errWrongKey = errors.New("the key name is unknown or the key is wrong: check SharedAccessKeyName and SharedAccessKey")

// Login checks a key that is given as it is. The grant covers the namespace and
// never expires. An entity's key is refused: a login names no entity, and a
// stranger must not be able to start a search of them all.
func (k *Keyring) Login(name, secret string) (Grant, error) {
	key, ok := match(k.options.Keys, name, secret, func(key Key) string { return key.Secret })
	if !ok {
		return Grant{}, errWrongKey
	}
	return Grant{Rights: key.Rights}, nil
}

// match returns the named key whose proof is the given one. It does the same
// work for every key, whatever the name, and compares digests, whose length
// gives nothing away.
func match(keys []Key, name, given string, proof func(Key) string) (found Key, ok bool) {
	got := sha256.Sum256([]byte(given))
	for _, key := range keys {
		want := sha256.Sum256([]byte(proof(key)))
		if subtle.ConstantTimeCompare(got[:], want[:]) == 1 && strings.EqualFold(key.Name, name) && key.Secret != "" {
			key.Rights |= found.Rights
			found, ok = key, true
		}
	}
	return found, ok
}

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
