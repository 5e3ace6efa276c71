package admin

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/manage"
)

func (w *world) addWithKey(kind manage.Kind, path string) auth.Key {
	key := auth.Key{Name: "owner", Secret: "the secret of " + path}
	w.add(kind, path, manage.Spec{Keys: []manage.Key{{Name: key.Name, Primary: key.Secret, Rights: allRights}}})
	return key
}

func TestStrangersLearnNothing(t *testing.T) {
	paths := []string{"/q", "/t/Subscriptions", "/t/Subscriptions/s", "/t/Subscriptions/s/Rules/$Default", "/b/subscriptions", "/$Resources/Queues", arm + "/queues/q", arm + "/queues/a~b"}
	empty, full := newWorld(t), newWorldWithSubscription(t)
	for _, name := range []string{"q", "b/subscriptions", "a~b"} {
		full.add(manage.Queue, name, manage.Spec{})
	}
	wrong := auth.Key{Name: root.Name, Secret: "a guess"}
	for _, path := range paths {
		for _, method := range []string{http.MethodGet, http.MethodPut, http.MethodDelete, http.MethodPatch} {
			equal(t, method+" "+path, full.as(wrong).do(method, path, "<").want(401).body, empty.as(wrong).do(method, path, "<").body)
		}
	}
}

func TestLesserRightsManageNothing(t *testing.T) {
	w := newWorldWithSubscription(t).as(sender)
	w.get("/t").want(401, "<Detail>Manage,EntityRead claims required for this operation")
	w.get("/$Resources/Topics").want(401)
	w.get("/$namespaceinfo").want(401)
	w.create("/q", "Queue", "").want(401, "Manage,EntityWrite")
	w.do(http.MethodDelete, "/t", "").want(401, "Manage,EntityDelete.")
	w.get("/t/Subscriptions/none").want(401, "Unauthorized access for 'GetSubscription'")
	w.get("/t/Subscriptions").want(401, "'EnumerateSubscriptions' operation")
	w.create("/"+subscription+"/Rules/r", "Rule", "").want(401, "'CreateOrUpdateRule'")
	w.do(http.MethodGet, arm+"/topics/t", "", "Authorization", sign(sender, "/")).want(403, "AuthorizationFailed")

	// As Azure does, and only where the token could have opened a link.
	w.get("/none").want(200, missingTitle)
	w.do(http.MethodGet, "/none", "", "Authorization", sign(sender, "/t")).want(401)
}

func TestEntityKeyManagesItsEntityAlone(t *testing.T) {
	w := newWorld(t)
	topic, queue, lookalike := w.addWithKey(manage.Topic, "t"), w.addWithKey(manage.Queue, "t/q"), w.addWithKey(manage.Queue, "t/subscriptions")
	owner := w.as(topic)
	owner.get("/t").want(200, topic.Secret)
	owner.create("/"+subscription, "Subscription", "").want(201)
	owner.get("/" + subscription + "/Rules/$Default").want(200)
	owner.get("/t/Subscriptions?$skip=0").want(200, "<SubscriptionDescription")
	for _, path := range []string{"/t/q", "/t/subscriptions", "/t/none", "/none", "/$Resources/Queues", "/$Resources/Topics", "/$namespaceinfo", arm + "/queues", arm + "/queues/t~q"} {
		owner.get(path).want(401)
		owner.do(http.MethodGet, path, "", "Authorization", sign(topic, "/")).want(401)
	}
	owner.create("/t/new", "Queue", "").want(401)
	w.as(lookalike).get("/t/Subscriptions?$skip=0").want(401)

	for field, header := range map[string]string{
		"ForwardTo": "ServiceBusSupplementaryAuthorization", "ForwardDeadLetteredMessagesTo": "ServiceBusDlqSupplementaryAuthorization",
	} {
		path := "/t/Subscriptions/" + field
		forward := func(target, token string) answer {
			return owner.create(path, "Subscription", tag(field, target), header, token)
		}
		forward("t/q", "").want(401, field)
		forward("none", "").want(401, field)
		forward("t/q", sign(topic, "/")).want(401)
		forward("t/q", sign(sender, "/")).want(401)
		forward("t/q", sign(queue, "/t/q")).want(201)
		owner.writeBack(path).want(200) // a target that stays needs no token
		owner.update(path, "Subscription", tag(field, "t/subscriptions")).want(401)
	}
}

// lateBody does something once the request has been let in.
type lateBody struct {
	io.Reader
	first func()
}

func (b lateBody) Read(p []byte) (int, error) {
	b.first()
	return b.Reader.Read(p)
}

func TestAKeyThatIsRemovedDuringARequestChangesNothing(t *testing.T) {
	for _, path := range []string{"/t", "/" + subscription} {
		w := newWorld(t)
		key := w.addWithKey(manage.Topic, "t")
		body, match := w.get("/t").body, "*" // which would write the key back
		if path != "/t" {
			body, match = entryOf("Subscription", ""), ""
		}
		remove := sync.OnceFunc(func() { w.update("/t", "Topic", "").want(200) })
		r, recorder := httptest.NewRequest(http.MethodPut, path, lateBody{strings.NewReader(body), remove}), httptest.NewRecorder()
		r.Header.Set("Authorization", sign(key, path))
		r.Header.Set("If-Match", match)
		w.handler.ServeHTTP(recorder, r)
		answer{t, recorder.Code, recorder.Body.String()}.want(401, "changed or removed")
		w.get("/t").want(200, tag("SubscriptionCount", "0")).without(key.Secret)
	}
}

func TestTargetsTokenMayNameItWithoutAHost(t *testing.T) {
	w := newWorld(t)
	w.add(manage.Queue, "shop/orders", manage.Spec{})
	namesake := w.addWithKey(manage.Queue, "orders")
	forward := func(key auth.Key, audience string) answer {
		return w.create("/q", "Queue", tag("ForwardTo", "shop/orders"),
			"ServiceBusSupplementaryAuthorization", auth.Sign(key, audience, w.clock.Now().Add(time.Hour)))
	}
	forward(namesake, "shop/orders").want(401)
	forward(root, "sb://shop/orders").want(401)
	forward(root, "shop/orders").want(201)
}

func TestSchemesAsSDKsWriteThem(t *testing.T) {
	w := newWorld(t)
	w.do(http.MethodGet, "/q", "", "Authorization", "Bearer "+sign(root, "/")).want(200)
	w.do(http.MethodGet, "/q", "", "Authorization", "a.bare.token").want(401)
	w.handler = New(Options{Manager: w.manager, Keys: auth.New(auth.Options{AnyBearer: true})})
	w.do(http.MethodGet, "/q", "", "Authorization", "a.bare.token").want(200)
	w.do(http.MethodGet, "/q", "", "Authorization", "Bearer "+sign(root, "/")).want(401)
	w.do(http.MethodGet, "/q", "", "Authorization", "").want(401)
}

func TestMissingKeysAreGenerated(t *testing.T) {
	w := newWorld(t)
	rights := tag("Rights", tag("AccessRights", "Manage")+tag("AccessRights", "Send")+tag("AccessRights", "Listen"))
	created := w.create("/q", "Queue", tag("AuthorizationRules", tag("AuthorizationRule", tag("KeyName", "k")+rights))).want(201, rights)
	primary, secondary := created.texts("PrimaryKey")[0], created.texts("SecondaryKey")[0]
	if len(primary) != 44 || len(secondary) != 44 || primary == secondary {
		t.Fatalf("the keys are %q and %q", primary, secondary)
	}
	owner := w.as(auth.Key{Name: "k", Secret: secondary})
	owner.writeBack("/q").want(200, primary, secondary)
	owner.update("/q", "Queue", "").want(200)
	owner.get("/q").want(401)
}
