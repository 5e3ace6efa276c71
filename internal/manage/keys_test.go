package manage_test

import (
	"context"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/auth/oidctest"
	"github.com/peeklock/peeklock/internal/manage"
)

func TestAnEntitysKeyOrRoleOpensNothingElse(t *testing.T) {
	ok := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ns, err := actors.Open(t.Context(), actors.Options{})
	ok(err)
	defer ns.Close(context.Background())
	m, local, now := manage.New(ns), oidctest.Start(), clockx.Real().Now()
	defer local.Close()
	issuer, err := auth.NewIssuer(auth.IssuerConfig{URL: local.URL})
	ok(err)
	ring := auth.New(auth.Options{EntityKeys: m.KeysFor, Issuer: issuer})

	// All have the same key, so only the scope tells them apart.
	key, spec := auth.Key{Name: "k", Secret: "second"}, manage.Spec{Keys: []manage.Key{{Name: "K", Primary: "first", Secondary: "second", Rights: auth.Manage}}}
	for name, kind := range map[string]manage.Kind{"Orders": manage.Queue, "orders/x": manage.Queue, "t": manage.Topic, "u": manage.Topic, "u/subscriptions": manage.Queue} {
		_, err := m.Create(t.Context(), kind, name, spec)
		ok(err)
	}
	grantFor := func(token, scope string) auth.Grant {
		t.Helper()
		grant, err := ring.VerifyFor(t.Context(), token, scope, now)
		ok(err)
		return grant
	}
	sas := auth.Sign(key, "sb://host/", now.Add(time.Hour))
	for scope, paths := range map[string]map[string]bool{
		"orders": {
			"ORDERS": true, "orders/$management": true, "orders/$Transfer/$DeadLetterQueue": true,
			"": false, "orders/x": false, "orders/x/$management": false, "orders/new": false, "orders/subscriptions/s": false, "$Resources/Queues": false,
		},
		"orders/x": {"orders/x": true, "orders": false},
		"t":        {"t/Subscriptions": true, "t/subscriptions/new": true, "t/subscriptions/s/rules/r": true, "t/subscriptions/s/$deadletterqueue": true, "t/x": false, "u": false},
		"u":        {"u/subscriptions/s": true, "u/subscriptions": false, "u/subscriptions/$management": false},
	} {
		for _, grant := range []auth.Grant{grantFor(sas, scope), grantFor(local.Token("Manage:"+scope), scope)} {
			for path, want := range paths {
				if grant.Allows(path, auth.Send, now) != want {
					t.Errorf("%v, for %q, on %q: want %v", grant, scope, path, want)
				}
			}
		}
	}
	role := grantFor(local.Token("Listen:t/Subscriptions/s"), "")
	if !role.Covers("t/subscriptions/s/rules") || role.Covers("t/subscriptions/s2") || role.Covers("t") {
		t.Error("a role for one subscription does not cover just that")
	}

	for _, header := range []string{sas, "Bearer " + local.Token("Manage:t")} {
		for method, want := range map[string]bool{"GET": true, "PUT": false} { // which would create a queue
			r := httptest.NewRequest(method, "/t/subscriptions", nil)
			r.Header.Set("Authorization", header)
			if _, err := ring.CheckRequest(r, "t/subscriptions", auth.Manage, now); (err == nil) != want {
				t.Errorf("%s with %s: got %v", method, strings.Fields(header)[0], err)
			}
		}
	}

	grant := grantFor(sas, "orders")
	ok(ns.DeleteQueue(t.Context(), "orders"))
	_, err = m.Create(t.Context(), manage.Queue, "orders", manage.Spec{})
	ok(err)
	if _, err := ring.VerifyFor(t.Context(), sas, "orders", now); err == nil || !grant.Revoked() || grant.Covers("orders") {
		t.Error("a key opens a later entity of the same name")
	}
}
