package config

import (
	"cmp"
	"slices"
	"strings"

	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/manage"
)

// No problem in this file quotes a key's values, bar its name: a secret may be in the wrong one.

var (
	issuerShape = newShape(`"OIDC"`, "Issuer", "Audiences|Audience")
	keyShape    = newShape("a key", "Name|KeyName|SharedAccessKeyName", "Key|PrimaryKey|SharedAccessKey", "SecondaryKey", "Rights|AccessRights",
		"ClaimType", "ClaimValue", "CreatedTime", "ModifiedTime")
)

// declaredKey is a key of the namespace.
type declaredKey struct {
	manage.Key
	at place
}

func (r *reader) readAccess(found members) {
	for _, v := range found["Keys"].list() {
		v = aboutKey(v)
		key := r.readKey(v)
		switch first, seen := r.keys[strings.ToLower(key.Name)]; {
		case !seen || key.Name == "":
			r.keys[strings.ToLower(key.Name)] = declaredKey{key, v.at}
			r.Keys = append(r.Keys, auth.Key{Name: key.Name, Secret: key.Primary, Rights: key.Rights})
			if key.Secondary != "" {
				r.Keys = append(r.Keys, auth.Key{Name: key.Name, Secret: key.Secondary, Rights: key.Rights})
			}
		case first.Primary != key.Primary || first.Secondary != key.Secondary || first.Rights != key.Rights:
			r.fail(v.at, `%s declares another key of that name: rename one, or give the second secret as "SecondaryKey"`, first.at)
		}
	}
	if v := found["OIDC"]; v.present() && !v.blank() {
		r.readIssuer(v.about("OIDC"))
	}
}

func aboutKey(v value) value {
	name := ""
	for _, n := range v.children {
		if keyShape.index[fold(n.key)] == "Name" && n.kind != 'n' {
			name = n.text
		}
	}
	if v.at.entity != "" {
		return v.about("%s, key %.60q", v.at.entity, name)
	}
	return v.about("key %.60q", name)
}

func (r *reader) readEntityKeys(list value) (keys []manage.Key) {
	for _, v := range list.list() {
		if v.kind != '"' || !v.blank() {
			keys = append(keys, r.readKey(aboutKey(v)))
		}
	}
	return keys
}

func (r *reader) readKey(v value) manage.Key {
	// An unknown key may be meant to narrow this one, as "Entity" or "Expires" would.
	before := r.errors
	found := r.objectWith(v, keyShape, func(stray value) {
		if nearest := keyShape.nearest(stray.key); nearest != "" {
			r.fail(stray.at, "it has an unknown field: did you mean %q?", nearest)
		} else if fold(stray.key) != "description" {
			r.fail(stray.at, `it has an unknown field: use only Name, Key, SecondaryKey and Rights. A key of one entity goes in that entity's "AuthorizationRules"`)
		}
	})
	key := manage.Key{Name: strings.TrimSpace(r.text(found["Name"])), Primary: r.text(found["Key"]), Secondary: r.text(found["SecondaryKey"])}
	if r.errors > before {
		return key
	}
	if key.Name == "" {
		r.fail(v.at, `it has no name: add "Name", which clients give as SharedAccessKeyName`)
	}
	if key.Primary == "" {
		r.fail(v.at, `it has no secret: add "Key", with any text that is not empty`)
	} else if strings.Contains(key.Primary, ";") || strings.TrimSpace(key.Primary) != key.Primary {
		r.warn(found["Key"].at, "its secret would not survive in a connection string: leave out semicolons, and spaces at its ends")
	}
	var names []string
	for _, right := range found["Rights"].list() {
		names = append(names, strings.FieldsFunc(r.text(right), func(c rune) bool { return c == ',' || c == ' ' })...)
	}
	if key.Rights, _ = auth.ParseRights(names...); key.Rights == 0 {
		r.fail(cmp.Or(found["Rights"], v).at, `its rights are missing or unknown: write "Rights" as a list of "Send", "Listen" and "Manage"`)
	}
	return key
}

func (r *reader) readIssuer(v value) {
	found := r.objectWith(v, issuerShape, func(stray value) { r.fail(stray.at, "%s", issuerShape.advise(stray.key)) })
	issuer := auth.IssuerConfig{URL: strings.TrimSpace(r.text(found["Issuer"]))}
	for _, audience := range found["Audiences"].list() {
		issuer.Audiences = append(issuer.Audiences, strings.TrimSpace(r.text(audience)))
	}
	switch _, err := auth.NewIssuer(issuer); {
	case issuer.URL == "":
		r.fail(v.at, `it has no issuer: add "Issuer", with the URL that the tokens have as "iss"`)
	case err != nil:
		r.fail(found["Issuer"].at, "%v", err)
	case r.Issuer.URL == "":
		r.Issuer, r.issuerAt = issuer, v.at
	case r.Issuer.URL != issuer.URL || !slices.Equal(r.Issuer.Audiences, issuer.Audiences):
		r.fail(v.at, "%s has other OIDC settings, and a server trusts one issuer: keep one", r.issuerAt)
	}
}
