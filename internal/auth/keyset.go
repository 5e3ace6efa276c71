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
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/peeklock/peeklock/internal/keyset"
)

const maxRedirects = 3

var errWrongSigner = errors.New("the token is not signed with one of the issuer's keys")

// keySet is an issuer's public keys, which its discovery document leads to.
type keySet struct {
	issuer string
	local  bool // the issuer is on loopback
	client *http.Client
	cache  *keyset.Cache
}

func newKeySet(issuer string, local bool) *keySet {
	s := &keySet{
		issuer: issuer, local: local,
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
	s.cache = keyset.New(s.fetch)
	return s
}

// verify returns nil if one of the issuer's keys satisfies signed.
func (s *keySet) verify(ctx context.Context, now time.Time, signed func(jose.JSONWebKey) bool) error {
	switch keys, err := s.cache.Find(ctx, now, signed); {
	case len(keys) > 0:
		return nil
	case err == nil || errors.Is(err, keyset.ErrFetchedLately):
		return errWrongSigner
	default:
		return fmt.Errorf("the issuer's keys could not be fetched: %w", err)
	}
}

func (s *keySet) fetch(ctx context.Context) (set keyset.Document, err error) {
	var discovery struct {
		Issuer  string `json:"issuer"`
		KeysURL string `json:"jwks_uri"`
	}
	if err := s.get(ctx, s.issuer+"/.well-known/openid-configuration", &discovery); err != nil {
		return set, err
	}
	if !sameURL(discovery.Issuer, s.issuer) {
		return set, fmt.Errorf("it calls itself %.200q: configure that URL", discovery.Issuer)
	}
	err = s.get(ctx, discovery.KeysURL, &set)
	return set, err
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
	if err := json.NewDecoder(io.LimitReader(response.Body, keyset.MaxDocumentSize)).Decode(document); err != nil {
		return fmt.Errorf("%.200q gave no JSON document of up to %d bytes: %w", address, keyset.MaxDocumentSize, err)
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
