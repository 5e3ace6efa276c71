package auth

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	jwtPrefix     = "eyJ" // {" in base64
	maxBearerSize = 16 << 10
)

var (
	errBearer = errors.New("this server takes no bearer tokens: connect with a shared access key, or start it with an OIDC issuer or --dev")
	errNoRole = errors.New(`the token has no role here: its "roles" claim needs Send, Listen, Manage or an Azure Service Bus Data role, or one of Event Hubs`)
)

var azureRoles = map[string]Rights{
	"azure service bus data owner":    Manage,
	"azure service bus data sender":   Send,
	"azure service bus data receiver": Listen,
}

// cutBearer takes the scheme off a header, if it is Bearer.
func cutBearer(header string) (token string, ok bool) {
	if scheme, token, _ := strings.Cut(header, " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token), true
	}
	return header, false
}

func (k *Keyring) verifyBearer(ctx context.Context, token string, forARM bool, now time.Time) (Grant, error) {
	switch {
	case token == "":
		return Grant{}, errors.New("the bearer token is empty")
	case k.options.AnyBearer:
		return Grant{Rights: Manage}, nil
	case k.options.Issuer == nil:
		return Grant{}, errBearer
	case len(token) > maxBearerSize:
		return Grant{}, fmt.Errorf("the token has %d bytes, over the limit of %d", len(token), maxBearerSize)
	}
	claims, err := k.options.Issuer.verify(ctx, token, forARM, now)
	if err != nil {
		return Grant{}, err
	}
	if claims.Roles == nil {
		return Grant{}, errNoRole
	}
	grant := Grant{Expires: claims.Expiry.Time(), Who: claims.Subject}
	var known []string
	for _, role := range *claims.Roles {
		if rights, _, _ := parseRole(role); rights != 0 && !strings.Contains(role, "\n") {
			grant.Rights, known = grant.Rights|rights, append(known, role)
		}
	}
	if known == nil {
		return Grant{}, errNoRole
	}
	slices.Sort(known)
	grant.limit = roles{k, strings.Join(known, "\n")}
	return grant, nil
}

// parseRole reads NAME or NAME:ENTITY. Another application's role has no rights.
func parseRole(role string) (rights Rights, scope string, hubsOnly bool) {
	name, scope, scoped := strings.Cut(role, ":")
	if scope = normal(scope); scoped && scope == "" {
		return 0, "", false // a template that was not filled in must not open the namespace
	}
	if rights, err := ParseRights(name); err == nil {
		return rights, scope, false
	}
	name = strings.ToLower(name)
	return azureRoles[name] | hubRoles[name], scope, hubRoles[name] != 0
}

// roles limits a grant to what a bearer token's roles say.
type roles struct {
	ring  *Keyring
	lines string // not a slice, so that a renewed token compares equal
}

func (r roles) rightsOn(path string) (all Rights) {
	for role := range strings.SplitSeq(r.lines, "\n") {
		rights, scope, hubsOnly := parseRole(role)
		if (scope == "" || r.isPartOf(path, scope)) && (!hubsOnly || r.ring.isHub(path)) {
			all |= rights
		} else if rights&(Listen|Manage) != 0 && r.ring.describesHubOf(path, scope) {
			all |= Listen
		}
	}
	return all
}

// isPartOf tells an entity's own paths from other entities whose names start with its name.
func (r roles) isPartOf(path, scope string) bool {
	if path == scope || !within(path, scope) {
		return path == scope
	}
	owner, _ := r.ring.options.EntityKeys(path)
	return owner == scope || strings.HasPrefix(scope, owner+"/subscriptions/") || strings.HasPrefix(path, scope+"/$") ||
		r.ring.isHub(path) // a consumer group's partitions
}
