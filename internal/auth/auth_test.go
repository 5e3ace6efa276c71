package auth_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/peeklock/peeklock/internal/auth"
)

var (
	now    = time.Unix(1_800_000_000, 0)
	later  = now.Add(time.Hour)
	root   = auth.Key{Name: "root", Secret: "c2VjcmV0", Rights: auth.Manage}
	sender = auth.Key{Name: "sender", Secret: "only sends", Rights: auth.Send}
	ring   = auth.NewKeyring(root, sender, auth.Key{Name: "blank", Rights: auth.Manage})
)

// The signatures were made with Python's hmac module.
func TestEachSDKsSpellingOfAToken(t *testing.T) {
	for name, token := range map[string]string{
		"lower-case escapes": "SharedAccessSignature sr=amqp%3a%2f%2flocalhost%3a5672%2forders&sig=9Uvc0ND6wBftDRb5P1cayNktcLy4pnOxIp%2FTil%2BE0q8%3D&se=1800003600&skn=root",
		"case kept":          "SharedAccessSignature sr=sb%3A%2F%2Flocalhost%2FOrders&sig=6jQH8NXElVA4hdUc1EUVpqeLKelb%2BDe9qkDoh7BbBpk%3D&se=1800003600&skn=root",
		"another order":      "SharedAccessSignature sig=6jQH8NXElVA4hdUc1EUVpqeLKelb%2BDe9qkDoh7BbBpk%3D&se=1800003600&skn=root&sr=sb%3A%2F%2Flocalhost%2FOrders",
	} {
		got, err := ring.VerifyFor(t.Context(), token, "", now)
		if want := (auth.Grant{Path: "orders", Rights: auth.Manage, Expires: later, Who: root.Name}); err != nil || got != want {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestScope(t *testing.T) {
	for _, c := range []struct {
		audience, path string
		want           bool
	}{
		{"sb://host/orders", "orders", true},
		{"sb://host/orders/", "/ORDERS/$DeadLetterQueue", true},
		{"sb://host/orders", "orders2", false},
		{"sb://host/orders", "", false},
		{"sb://host/orders/$management", "orders", false},
		{"sb://host/orders/%24management", "orders/$management", true},
		{"https://host/orders?api-version=2021-05", "orders", true},
		{"host:5672/orders", "invoices", false},
		{"host/orders/x://y", "invoices", false},
		{"host", "orders", true},
		{"sb://host/", "", true},
	} {
		grant, err := ring.VerifyFor(t.Context(), auth.Sign(root, c.audience, later), "", now)
		if got := grant.Allows(c.path, auth.Send, now); err != nil || got != c.want {
			t.Errorf("a token for %q on %q: got %v, %v", c.audience, c.path, got, err)
		}
	}
}

func TestRights(t *testing.T) {
	for _, c := range []struct {
		has, wants auth.Rights
		want       bool
	}{
		{auth.Manage, auth.Send | auth.Listen, true},
		{auth.Send, auth.Send, true},
		{auth.Send, auth.Listen, false},
		{auth.Send, auth.Send | auth.Listen, false},
		{auth.Send | auth.Listen, auth.Manage, false},
		{0, 0, false},
	} {
		if got := (auth.Grant{Rights: c.has}).Allows("q", c.wants, now); got != c.want {
			t.Errorf("%q allows %q: got %v", c.has, c.wants, got)
		}
	}
}

func TestGrantEndsAtItsExpiry(t *testing.T) {
	grant, err := ring.VerifyFor(t.Context(), auth.Sign(sender, "host", later), "", now)
	if err != nil || !grant.Allows("q", auth.Send, later.Add(-1)) || grant.Allows("q", auth.Send, later) {
		t.Fatalf("got %+v, %v", grant, err)
	}
}

func TestBadTokensAreRefusedWithoutBeingQuoted(t *testing.T) {
	good := auth.Sign(root, "sb://host/orders", later)
	_, signature, _ := strings.Cut(good, "sig=")
	for _, c := range []struct{ name, token, want string }{
		{"wrong key", auth.Sign(auth.Key{Name: "root", Secret: "guess"}, "host", later), "key is wrong"},
		{"another name's key", strings.Replace(auth.Sign(sender, "host", later), "skn=sender", "skn=root", 1), "key is wrong"},
		{"unknown name", strings.Replace(good, "skn=root", "skn=nobody", 1), "key is wrong"},
		{"key without a secret", auth.Sign(auth.Key{Name: "blank"}, "host", later), "key is wrong"},
		{"changed audience", strings.Replace(good, "%2Forders", "", 1), "key is wrong"},
		{"changed expiry", strings.Replace(good, "se=18", "se=19", 1), "key is wrong"},
		{"expired", auth.Sign(root, "host", now), "expired at 2027-01-15T08:00:00Z"},
		{"second audience", good + "&sr=host", "malformed"},
		{"unknown field", good + "&x=y", "malformed"},
		{"missing field", strings.TrimSuffix(good, "&skn=root"), "malformed"},
		{"bad escape", strings.Replace(good, "&se=", "%zz&se=", 1), "malformed"},
		{"empty", "", "malformed"},
		{"huge", good + strings.Repeat("x", 5000), "over the limit"},
		{"bearer", "Bearer abc", "bearer tokens"},
		{"JWT", "eyJhbGciOiJub25lIn0.e30." + strings.Repeat("x", 5000), "bearer tokens"},
	} {
		grant, err := ring.VerifyFor(t.Context(), c.token, "", now)
		if err == nil || grant != (auth.Grant{}) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %+v, %v; want %q", c.name, grant, err, c.want)
		} else if strings.Contains(err.Error(), root.Secret) || strings.Contains(err.Error(), signature[:12]) {
			t.Errorf("%s: the error gives a secret away: %v", c.name, err)
		}
	}
}

func TestLogin(t *testing.T) {
	secondary := auth.Key{Name: "sender", Secret: "the other one", Rights: auth.Send}
	ring := auth.NewKeyring(root, sender, secondary)
	for _, key := range []auth.Key{root, sender, secondary} {
		if got, err := ring.Login(key.Name, key.Secret); err != nil || got != (auth.Grant{Rights: key.Rights}) {
			t.Errorf("%v: got %+v, %v", key, got, err)
		}
	}
	for _, wrong := range [][2]string{{"root", sender.Secret}, {"root", ""}, {"", ""}} {
		if got, err := ring.Login(wrong[0], wrong[1]); err == nil || got.Allows("q", auth.Send, now) {
			t.Errorf("%q: got %+v, %v", wrong, got, err)
		}
	}
}

func TestPrintedKeyHasNoSecret(t *testing.T) {
	if got := fmt.Sprintf("%+v", sender); got != "sender (Send)" {
		t.Fatal(got)
	}
}
