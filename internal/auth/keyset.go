package auth

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"golang.org/x/time/rate"
)

const (
	fetchTimeout    = 5 * time.Second // for discovery and keys together
	fetchEvery      = 10 * time.Second
	fetchBurst      = 3
	keysMaxAge      = 10 * time.Minute // a key that the issuer withdrew works for this long
	maxDocumentSize = 1 << 20
	maxIssuerKeys   = 100
	maxRedirects    = 3
)

var errWrongSigner = errors.New("the token is not signed with one of the issuer's keys")

// keySet is a copy of an issuer's public keys. A caller that needs them fetches
// them itself, so there is no goroutine to stop. While it does, only those wait
// whose token no known key verifies.
type keySet struct {
	issuer  string
	local   bool // the issuer is on loopback
	client  *http.Client
	fetches *rate.Limiter

	mu       sync.Mutex
	keys     []jose.JSONWebKey
	fetched  time.Time
	failure  error         // of the last fetch
	fetching chan struct{} // closed when the fetch under way ends; nil if there is none
}

func newKeySet(issuer string, local bool) *keySet {
	return &keySet{
		issuer: issuer, local: local, fetches: rate.NewLimiter(rate.Every(fetchEvery), fetchBurst),
		client: &http.Client{
			Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true, MaxResponseHeaderBytes: 64 << 10},
			CheckRedirect: func(r *http.Request, via []*http.Request) error {
				if len(via) > maxRedirects {
					return errors.New("too many redirects")
				}
				return checkTransport(r.URL, local)
			},
		},
	}
}

// verify returns nil if one of the issuer's keys satisfies signed.
func (s *keySet) verify(ctx context.Context, now time.Time, signed func(jose.JSONWebKey) bool) error {
	keys, fetched, _ := s.current()
	known := slices.ContainsFunc(keys, signed)
	if known && now.Sub(fetched) < keysMaxAge {
		return nil
	}
	if underWay := s.refresh(ctx, now); underWay != nil && !known {
		select {
		case <-underWay:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	switch keys, _, failure := s.current(); {
	case slices.ContainsFunc(keys, signed):
		return nil
	case failure != nil:
		return fmt.Errorf("the issuer's keys could not be fetched: %w", failure)
	}
	return errWrongSigner
}

func (s *keySet) current() (keys []jose.JSONWebKey, fetched time.Time, failure error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.keys, s.fetched, s.failure
}

// refresh fetches the keys if the rate allows, or else returns another caller's
// fetch, if any. An issuer that is down leaves the old keys in force.
func (s *keySet) refresh(ctx context.Context, now time.Time) (underWay <-chan struct{}) {
	s.mu.Lock()
	if s.fetching != nil || !s.fetches.AllowN(now, 1) {
		defer s.mu.Unlock()
		return s.fetching
	}
	s.fetching = make(chan struct{})
	s.mu.Unlock()

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), fetchTimeout) // others may be waiting for it
	defer cancel()
	keys, err := s.fetch(ctx)

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure = err; err == nil {
		s.keys, s.fetched = keys, now
	}
	close(s.fetching)
	s.fetching = nil
	return nil
}

func (s *keySet) fetch(ctx context.Context) (keys []jose.JSONWebKey, err error) {
	var discovery struct {
		Issuer  string `json:"issuer"`
		KeysURL string `json:"jwks_uri"`
	}
	if err := s.get(ctx, s.issuer+"/.well-known/openid-configuration", &discovery); err != nil {
		return nil, err
	}
	if !sameURL(discovery.Issuer, s.issuer) {
		return nil, fmt.Errorf("it calls itself %.200q: configure that URL", discovery.Issuer)
	}
	var set struct{ Keys []json.RawMessage }
	if err := s.get(ctx, discovery.KeysURL, &set); err != nil {
		return nil, err
	}
	if len(set.Keys) > maxIssuerKeys {
		return nil, fmt.Errorf("it has %d keys, over the limit of %d", len(set.Keys), maxIssuerKeys)
	}
	for _, raw := range set.Keys {
		var key jose.JSONWebKey // one of a kind that we do not know must not spoil the rest
		if key.UnmarshalJSON(raw) == nil && key.IsPublic() && key.Use != "enc" {
			keys = append(keys, key)
		}
	}
	return keys, nil
}

func (s *keySet) get(ctx context.Context, address string, document any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return fmt.Errorf("%.200q is no URL", address)
	}
	if err := checkTransport(request.URL, s.local); err != nil {
		return err
	}
	response, err := s.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%.200q answered %d", address, response.StatusCode)
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, maxDocumentSize)).Decode(document); err != nil {
		return fmt.Errorf("%.200q gave no JSON document of up to %d bytes: %w", address, maxDocumentSize, err)
	}
	return nil
}

// checkTransport refuses a URL whose answer anyone on the way could forge.
func checkTransport(u *url.URL, mayBeLocal bool) error {
	if u.Scheme == "https" || u.Scheme == "http" && mayBeLocal && isLoopback(u) {
		return nil
	}
	return fmt.Errorf("%.200q must use https, which only an issuer on loopback may go without", u.Redacted())
}

func isLoopback(u *url.URL) bool {
	ip, err := netip.ParseAddr(u.Hostname())
	return err == nil && ip.IsLoopback() || strings.EqualFold(u.Hostname(), "localhost")
}
