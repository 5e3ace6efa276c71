package servicebus

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/amqp/codec"
	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/manage"
)

func TestAnonymousMechanismsGrantNothingUntilATokenIsPut(t *testing.T) {
	inWorld(t, func(w *world) {
		for _, mechanism := range []codec.Symbol{"ANONYMOUS", "MSSBCBS", ""} {
			raw := w.dial()
			if mechanism != "" {
				w.equal(raw.SASL(mechanism, nil), uint8(amqp.SASLOK))
			}
			c := w.begin(raw)
			for _, a := range []*amqp.Attach{to("q"), from("q"), to("q/$management"), from("q/$management"), to("missing")} {
				w.wantError(c.refusal(a), amqp.UnauthorizedAccess, "claim(s) are required")
			}
			reply := c.rpc("$cbs").request(putToken("q"), token(rootKey, "q", time.Hour))
			w.equal(reply.properties, pairs("status-code", int32(202), "status-description", "Accepted"))
			w.equal(c.send(c.attach(to("q")), data("a")), accepted)
		}
	})
}

func TestWrongPlainLoginIsDenied(t *testing.T) {
	inWorld(t, func(w *world) {
		for _, response := range []string{"\x00root\x00guess", "\x00root\x00", "root", ""} {
			w.equal(w.dial().SASL("PLAIN", []byte(response)), uint8(amqp.SASLDenied))
		}
	})
}

func TestBadTokensAreRefusedAndTheConnectionRunsOutOfTime(t *testing.T) {
	inWorld(t, func(w *world) {
		start, c := now(), w.stranger()
		cbs := c.rpc("$cbs")
		for want, bad := range map[string]string{
			"key is wrong":   token(auth.Key{Name: "root", Secret: "guess"}, "q", time.Hour),
			"does not cover": token(rootKey, "s", time.Hour),
			"bearer tokens":  "eyJhbGciOiJub25lIn0.e30.",
			"malformed":      "hello",
		} {
			reply := cbs.request(putToken("q"), bad).properties
			w.equal(get(reply, "status-code"), int32(401))
			if got := get(reply, "status-description").(string); !strings.Contains(got, want) {
				w.Errorf("got %q, want %q", got, want)
			}
		}
		w.equal(get(cbs.request(putToken("q"), int64(7)).properties, "status-code"), int32(400))
		w.equal(get(cbs.request(pairs("operation", "delete-token"), "").properties, "status-code"), int32(501))
		w.wantError(c.refusal(to("q")), amqp.UnauthorizedAccess, "")
		c.Client.ExpectClose(amqp.UnauthorizedAccess)
		w.equal(now().Sub(start), 20*time.Second)
	})
}

func TestTokenCoversItsPathAndWhatIsBelow(t *testing.T) {
	inWorld(t, func(w *world) {
		w.create("q2", broker.QueueConfig{})
		c := w.stranger()
		cbs := c.rpc("$cbs")
		w.equal(cbs.put("q/$management", token(rootKey, "q/$management", time.Hour)), int32(202))
		w.wantError(c.refusal(to("q")), amqp.UnauthorizedAccess, "")
		w.equal(cbs.put("Q", token(rootKey, "Q", time.Hour)), int32(202))
		c.attach(from("q/$DeadLetterQueue"))
		c.attach(to("q/$DeadLetterQueue/$management"))
		w.wantError(c.refusal(to("q2")), amqp.UnauthorizedAccess, "")
		w.wantError(w.stranger().refusal(to("q")), amqp.UnauthorizedAccess, "")

		w.equal(cbs.put("missing", token(rootKey, "missing", time.Hour)), int32(404))
		w.equal(cbs.put("q/q2%3F://x", token(rootKey, "q", time.Hour)), int32(404)) // decoded twice, it would tell of q2
		w.equal(cbs.put("missing", "no token"), int32(401))
		w.equal(cbs.put("", token(rootKey, "", time.Hour)), int32(202))
		c.attach(to("q2"))
	})
}

func TestEveryLinkAndOperationNeedsItsRight(t *testing.T) {
	inWorld(t, func(w *world) {
		sender, listener := w.loginAs(sendKey), w.loginAs(listenKey)
		w.wantError(sender.refusal(from("q")), amqp.UnauthorizedAccess, "'Listen' claim")
		w.wantError(listener.refusal(to("q")), amqp.UnauthorizedAccess, "'Send' claim")
		sending, listening := sender.rpc("s/$management"), listener.rpc("s/$management")
		for name := range operations {
			name = strings.TrimPrefix(name, "com.microsoft:")
			allowed, denied := listening, sending
			if strings.Contains(name, "schedule") {
				allowed, denied = sending, listening
			}
			w.wantFailure(denied.manage(name), 401, amqp.UnauthorizedAccess, "claim")
			w.equal(get(allowed.manage(name).properties, "statusCode"), int32(400)) // for its empty body
		}
	})
}

func TestLinksEndWithTheirTokenUnlessItIsRenewed(t *testing.T) {
	inWorld(t, func(w *world) {
		w.fill(w.s, "a")
		start, c := now(), w.stranger()
		cbs := c.rpc("$cbs")
		cbs.put("q", token(rootKey, "q", 10*time.Second))
		cbs.put("s", token(rootKey, "s", 15*time.Second))
		sender := c.attach(to("q"))
		c.Credit(c.attach(fromSession("A")), 0, 1, false)
		c.receive("a", 0)
		cbs.put("q", token(rootKey, "q", 50*time.Second))
		cbs.put("q", token(rootKey, "q", 5*time.Second)) // a shorter one takes nothing away

		w.wantError(c.detached(), amqp.UnauthorizedAccess, "expired")
		w.equal(now().Sub(start), 15*time.Second)
		w.take(w.s, "a", 1) // the session is free, though the client has not answered

		w.clock.Advance(24 * time.Hour) // the broker's time is not the tokens'
		w.equal(c.send(sender, data("b")), accepted)
		w.wantError(c.detached(), amqp.UnauthorizedAccess, "expired")
		w.equal(now().Sub(start), 50*time.Second)
		w.wantError(c.refusal(to("q")), amqp.UnauthorizedAccess, "")
	})
}

func TestLinksEndWithTheirEntitysKey(t *testing.T) {
	inWorld(t, func(w *world) {
		manager := manage.New(w.ns)
		w.front.keys = auth.New(auth.Options{Keys: []auth.Key{rootKey}, EntityKeys: manager.KeysFor})
		setKey := func(primary, secondary string) {
			e, err := manager.Find("q")
			w.check(err)
			_, err = manager.Update(w.ctx, e, manage.Spec{Keys: []manage.Key{{Name: "own", Primary: primary, Secondary: secondary, Rights: auth.Send}}})
			w.check(err)
		}
		setKey("first", "second")
		w.equal(w.dial().SASL("PLAIN", []byte("\x00own\x00first")), uint8(amqp.SASLDenied))
		c := w.stranger()
		cbs := c.rpc("$cbs")
		for _, secret := range []string{"first", "second"} {
			w.equal(cbs.put("q", token(auth.Key{Name: "own", Secret: secret}, "q", time.Hour)), int32(202))
		}
		c.attach(to("q/$management")) // unlike a sender, it outlives an update

		setKey("third", "second")
		pass(3 * recheckEvery)
		w.wantError(c.refusal(from("q")), amqp.UnauthorizedAccess, "claim") // and no detach came before

		setKey("third", "fourth")
		start := now()
		w.wantError(c.refusal(to("q")), amqp.UnauthorizedAccess, "claim")
		w.wantError(c.detached(), amqp.UnauthorizedAccess, "changed or removed")
		w.equal(now().Sub(start) <= recheckEvery, true)
	})
}

func TestAnyBearerTokenOpensADevelopmentServer(t *testing.T) {
	inWorld(t, func(w *world) {
		w.front.keys = auth.New(auth.Options{Keys: []auth.Key{listenKey}, AnyBearer: true})
		c := w.stranger()
		cbs := c.rpc("$cbs")
		w.equal(cbs.put("q", token(rootKey, "q", time.Hour)), int32(401))
		w.equal(cbs.put("q", token(listenKey, "q", time.Hour)), int32(202))
		w.wantError(c.refusal(to("q")), amqp.UnauthorizedAccess, "'Send' claim")
		w.equal(cbs.put("q", "faketoken"), int32(202))
		w.equal(c.send(c.attach(to("q")), data("a")), accepted)
	})
}

func TestTokensAreBounded(t *testing.T) {
	var a access
	grant := func(i int) auth.Grant { return auth.Grant{Path: fmt.Sprint("q", i), Rights: auth.Send} }
	for i := range maxTokenPaths {
		if err := a.add(grant(i)); err != nil {
			t.Fatal(err)
		}
	}
	if err := a.add(grant(maxTokenPaths)); err == nil || explain(err, "").status != 403 {
		t.Errorf("one too many: got %v", err)
	}
	if err := a.add(grant(0)); err != nil || len(a.grants["q0"]) != 1 {
		t.Errorf("a renewal: got %v and %d grants", err, len(a.grants["q0"]))
	}
}

func TestExpiredTokenIsRefusedInAzuresWords(t *testing.T) {
	inWorld(t, func(w *world) {
		reply := w.stranger().rpc("$cbs").request(putToken("q"), token(rootKey, "q", -time.Second)).properties
		w.equal(get(reply, "status-code"), int32(401))
		w.equal(get(reply, "status-description"),
			"ExpiredToken: The token is expired. Expiration time: '1999-12-31T23:59:59Z'. Make a new one, and check the client's clock.")
	})
}
