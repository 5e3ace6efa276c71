package server

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/connstr"
	"github.com/peeklock/peeklock/internal/peer/forward"
)

// access is whom a server lets in.
type access struct {
	auth.Options
	root         auth.Key
	rootIsChosen bool // by the operator
}

// newAccess joins what the config and its files say. The config comes first.
func newAccess(config Config, fileKeys []auth.Key, issuer auth.IssuerConfig) (a *access, err error) {
	a = &access{Options: auth.Options{Keys: slices.Clone(fileKeys), AnyBearer: config.Dev}}
	if config.RootKey != "" {
		a.Keys = slices.DeleteFunc(a.Keys, hasRootsName)
	}
	for _, key := range config.Keys {
		rights, err := auth.ParseRights(key.Rights...)
		if err != nil {
			return nil, fmt.Errorf("key %.300q: %w", key.Name, err)
		} else if key.Name == "" || key.Secret == "" || rights == 0 {
			return nil, fmt.Errorf("key %.300q: give it a name, a secret and at least one right", key.Name)
		}
		a.Keys = append(a.Keys, auth.Key{Name: key.Name, Secret: key.Secret, Rights: rights})
	}

	issuer.URL = cmp.Or(config.OIDCIssuer, issuer.URL)
	if len(config.OIDCAudiences) > 0 {
		issuer.Audiences = config.OIDCAudiences
	}
	switch {
	case issuer.URL != "":
		if config.Dev {
			config.Logger.Warn("development mode takes any bearer token, so the OIDC issuer is not asked")
		}
		a.Issuer, err = auth.NewIssuer(issuer)
	case len(issuer.Audiences) > 0:
		err = errors.New("an OIDC audience was given without an issuer: give the issuer's URL too")
	}
	return a, err
}

// settleRootKey adds the root key. A declared key of that name stands in for a
// secret that was not given.
func (a *access) settleRootKey(secret string, allowWellKnown bool, stored func() (string, error)) (err error) {
	if i := slices.IndexFunc(a.Keys, isWellKnown); i >= 0 && !allowWellKnown {
		return fmt.Errorf("key %.300q is the emulator's well-known one, which protects nothing, and a listener is not on loopback: choose another secret, or pass --dev", a.Keys[i].Name)
	}
	i := slices.IndexFunc(a.Keys, hasRootsName)
	switch {
	case i >= 0 && secret == "" && a.Keys[i].Rights&auth.Manage == 0:
		return fmt.Errorf("key %q is the root key, and lacks the Manage right: add it, or choose another name", a.Keys[i].Name)
	case i >= 0 && secret == "":
		a.root = a.Keys[i]
	default:
		a.root, err = rootKey(secret, allowWellKnown, stored)
		a.Keys = append(a.Keys, a.root)
	}
	a.rootIsChosen = i >= 0 || secret != ""
	return err
}

func (s *Server) openness() forward.Openness {
	switch {
	case s.config.Dev:
		return forward.Dev
	case slices.ContainsFunc(s.access.Keys, isWellKnown):
		return forward.WellKnown
	}
	return forward.Closed
}

func hasRootsName(key auth.Key) bool { return strings.EqualFold(key.Name, connstr.RootKeyName) }

func isWellKnown(key auth.Key) bool { return key.Secret == connstr.WellKnownKey }

// rootKey chooses the key with every right. Everyone knows the emulator's, so
// it opens only a server that no other machine can reach, or one for development.
func rootKey(secret string, allowWellKnown bool, stored func() (string, error)) (key auth.Key, err error) {
	switch {
	case secret == connstr.WellKnownKey && !allowWellKnown:
		err = errors.New("the emulator's well-known key protects nothing, and a listener is not on loopback: choose another root key, give none to have one generated, or pass --dev")
	case secret == "" && allowWellKnown:
		secret = connstr.WellKnownKey
	case secret == "":
		secret, err = stored()
	}
	return auth.Key{Name: connstr.RootKeyName, Secret: secret, Rights: auth.Manage}, err
}
