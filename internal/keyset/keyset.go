// Package keyset keeps a copy of the public keys with which an issuer signs tokens.
package keyset

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"golang.org/x/time/rate"
)

// MaxDocumentSize is how many bytes of a document are worth reading.
const MaxDocumentSize = 1 << 20

const (
	fetchTimeout = 5 * time.Second
	fetchEvery   = 10 * time.Second
	fetchBurst   = 3
	maxAge       = 10 * time.Minute // a key that the issuer withdrew works for this long
	maxKeys      = 100
)

// ErrFetchedLately says that no key fits, but that one may have been published since the last fetch began.
var ErrFetchedLately = errors.New("the key set was asked for a moment ago")

// Document is a JSON Web Key Set.
type Document struct{ Keys []json.RawMessage }

// Cache is safe for concurrent use. A caller that needs the keys fetches them
// itself, so there is no goroutine to stop. While it does, only those wait whom
// no known key suits. An issuer that is down leaves the old keys in force.
type Cache struct {
	fetch   func(context.Context) (Document, error)
	fetches *rate.Limiter

	mu       sync.Mutex
	keys     []jose.JSONWebKey
	fetched  time.Time
	failure  error         // of the last fetch
	fetching chan struct{} // closed when the fetch under way ends; nil if there is none
}

// New returns a cache, which calls fetch only when a key is needed.
func New(fetch func(context.Context) (Document, error)) *Cache {
	return &Cache{fetch: fetch, fetches: rate.NewLimiter(rate.Every(fetchEvery), fetchBurst)}
}

// Find returns the keys that fit. It returns neither a key nor an error only if
// this very call has fetched a set without one.
func (c *Cache) Find(ctx context.Context, now time.Time, fits func(jose.JSONWebKey) bool) ([]jose.JSONWebKey, error) {
	known, fetched, _ := c.current(fits)
	if len(known) > 0 && now.Sub(fetched) < maxAge {
		return known, nil
	}
	asked, underWay := c.refresh(ctx, now)
	if underWay != nil && len(known) == 0 {
		select {
		case <-underWay:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	switch found, _, failure := c.current(fits); {
	case len(found) > 0:
		return found, nil
	case failure == nil && !asked:
		return nil, ErrFetchedLately
	default:
		return nil, failure
	}
}

func (c *Cache) current(fits func(jose.JSONWebKey) bool) (_ []jose.JSONWebKey, fetched time.Time, failure error) {
	c.mu.Lock()
	keys, fetched, failure := slices.Clone(c.keys), c.fetched, c.failure
	c.mu.Unlock()
	return slices.DeleteFunc(keys, func(key jose.JSONWebKey) bool { return !fits(key) }), fetched, failure
}

// refresh fetches the keys if the rate allows, or else returns another caller's fetch, if any.
func (c *Cache) refresh(ctx context.Context, now time.Time) (asked bool, underWay <-chan struct{}) {
	c.mu.Lock()
	if c.fetching != nil || !c.fetches.AllowN(now, 1) {
		defer c.mu.Unlock()
		return false, c.fetching
	}
	c.fetching = make(chan struct{})
	c.mu.Unlock()

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), fetchTimeout) // others may be waiting for it
	defer cancel()
	keys, err := c.load(ctx)

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.failure = err; err == nil {
		c.keys, c.fetched = keys, now
	}
	close(c.fetching)
	c.fetching = nil
	return true, nil
}

func (c *Cache) load(ctx context.Context) (keys []jose.JSONWebKey, err error) {
	set, err := c.fetch(ctx)
	if err != nil {
		return nil, err
	} else if len(set.Keys) > maxKeys {
		return nil, fmt.Errorf("it has %d keys, over the limit of %d", len(set.Keys), maxKeys)
	}
	for _, raw := range set.Keys {
		var key jose.JSONWebKey // one of a kind that we do not know must not spoil the rest
		if key.UnmarshalJSON(raw) == nil && key.IsPublic() && key.Use != "enc" {
			keys = append(keys, key)
		}
	}
	return keys, nil
}
