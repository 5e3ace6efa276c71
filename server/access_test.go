package server_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/auth/oidctest"
	"github.com/peeklock/peeklock/internal/manage"
	"github.com/peeklock/peeklock/server"
)

// The entity under test lies below the name of another, whose keys must not open it.
const (
	ownEntity   = "shop/orders"
	otherEntity = "shop"

	secretMark = "hush" // every key and body has it
	armRoot    = "subscriptions/0/resourceGroups/g/providers/Microsoft.ServiceBus/namespaces/n"
)

var eachRight = []auth.Rights{auth.Send, auth.Listen, auth.Manage}

// keyOf is the key with one right on an entity, or for "" on the namespace.
func keyOf(scope string, right auth.Rights) auth.Key {
	return auth.Key{Name: right.String(), Secret: secretMark + scope + right.String(), Rights: right}
}

func signFor(key auth.Key, path string) string {
	return auth.Sign(key, "sb://localhost/"+path, clockx.Real().Now().Add(time.Hour))
}

// accessCase is an operation, and what it takes.
type accessCase struct {
	name  string
	anyOf auth.Rights
	wide  bool // it needs the right on the whole namespace
	try   func(*visitor) error
}

var errDenied = errors.New("denied")

func accessCases(kind manage.Kind) []accessCase {
	source := ownEntity // where messages are received
	if kind == manage.Topic {
		source += "/Subscriptions/s"
	}
	cases := []accessCase{
		{"send link", auth.Send, false, func(v *visitor) error { return v.send(ownEntity, nil) }},
		{"send link through it to another", auth.Send, true, func(v *visitor) error {
			return v.send(ownEntity, map[string]any{"com.microsoft:transfer-destination-address": otherEntity})
		}},
		{"receive link", auth.Listen, false, func(v *visitor) error { return v.listen(source) }},
		{"dead-letter link", auth.Listen, false, func(v *visitor) error { return v.listen(source + "/$DeadLetterQueue") }},
		{"transfer dead-letter link", auth.Listen, false, func(v *visitor) error { return v.listen(source + "/$Transfer/$DeadLetterQueue") }},
	}
	for _, name := range strings.Fields(`schedule-message cancel-scheduled-message peek-message receive-by-sequence-number
		update-disposition renew-lock renew-session-lock get-session-state set-session-state get-message-sessions
		batch-delete-messages add-rule remove-rule enumerate-rules`) {
		right, path := auth.Listen, source
		if strings.Contains(name, "schedule") {
			right, path = auth.Send, ownEntity
		}
		cases = append(cases, accessCase{name, right, false, func(v *visitor) error { return v.manage(path, name) }})
	}
	return append(cases, httpCases(kind, source)...)
}

func httpCases(kind manage.Kind, source string) (cases []accessCase) {
	const own, wide = false, true
	add := func(right auth.Rights, isWide bool, status int, line, body string, headers ...string) {
		cases = append(cases, accessCase{line, right, isWide, func(v *visitor) error { return v.call(status, line, body, headers...) }})
	}
	entry := func(kind, content string) string {
		return `<entry xmlns="http://www.w3.org/2005/Atom"><content type="application/xml"><` + kind +
			`Description xmlns="http://schemas.microsoft.com/netservices/2010/10/servicebus/connect">` + content + `</` + kind + `Description></content></entry>`
	}
	lock := source + "/messages/1/00000000-0000-0000-0000-000000000001"
	add(auth.Send, own, 201, "POST "+ownEntity+"/messages", secretMark)
	add(auth.Send, own, 201, "POST "+ownEntity+"/messages?batch", `[{"Body":"`+secretMark+`"}]`, "Content-Type", "application/vnd.microsoft.servicebus.json")
	add(auth.Listen, own, 201, "POST "+source+"/messages/head", "")
	add(auth.Listen, own, 200, "DELETE "+source+"/messages/head", "")
	add(auth.Listen, own, 204, "DELETE "+source+"/$DeadLetterQueue/messages/head?timeout=0", "")
	for _, method := range []string{"POST ", "PUT ", "DELETE "} {
		add(auth.Listen, own, 404, method+lock, "")
	}

	arm, title := armRoot+"/"+string(kind)+"s/shop~orders", "Queue"
	for _, path := range []string{"-/api/backup", "$namespaceinfo", "$Resources/Queues", "$Resources/Topics", armRoot, armRoot + "/queues", armRoot + "/topics"} {
		add(auth.Manage, wide, 200, "GET "+path, "")
	}
	for _, path := range []string{"info", "config", "clock", "entities", "entity?path=" + ownEntity, "messages?path=" + source, "dead-letters?path=" + source} {
		add(auth.Manage, wide, 200, "GET -/api/"+path, "")
	}
	add(auth.Manage, wide, 201, "POST -/api/messages?path="+ownEntity, `{"messages":[{"body":"`+secretMark+`"}]}`)
	add(auth.Manage, wide, 200, "POST -/api/messages/receive?path="+source, "")
	add(auth.Manage, wide, 200, "POST -/api/dead-letters/replay?path="+source, `{"all":true}`)
	add(auth.Manage, wide, 200, "POST -/api/purge?path="+source, "")
	add(auth.Manage, wide, 200, "PATCH -/api/entity?path="+ownEntity, "{}")
	add(auth.Manage, wide, 403, "POST -/api/reset", "")
	if kind == manage.Topic {
		title = "Topic"
		for _, item := range [][2]string{{ownEntity + "/Subscriptions", entry("Subscription", "")}, {source + "/Rules", entry("Rule", "")},
			{arm + "/subscriptions", "{}"}, {arm + "/subscriptions/s/rules", "{}"}} {
			created := map[bool]int{true: 200, false: 201}[item[1] == "{}"]
			add(auth.Manage, own, created, "PUT "+item[0]+"/new", item[1])
			add(auth.Manage, own, 200, "GET "+item[0], "")
			add(auth.Manage, own, 200, "GET "+item[0]+"/new", "")
			add(auth.Manage, own, 200, "DELETE "+item[0]+"/new", "")
		}
		add(auth.Manage, wide, 201, "PUT "+ownEntity+"/Subscriptions/out", entry("Subscription", "<ForwardTo>"+otherEntity+"</ForwardTo>"))
	} else {
		add(auth.Manage, wide, 200, "PUT "+arm+"?forward", `{"properties":{"forwardTo":"`+otherEntity+`"}}`)
	}
	add(auth.Manage, wide, 201, "PUT new", entry(title, ""))
	add(auth.Manage, wide, 200, "PUT "+armRoot+"/"+string(kind)+"s/newer", "{}")
	add(auth.Manage, wide, 200, "DELETE "+armRoot+"/"+string(kind)+"s/newer", "")
	add(auth.Manage, own, 200, "GET "+ownEntity, "")
	add(auth.Manage, own, 200, "GET "+arm, "")
	add(auth.Manage, own, 200, "PUT "+arm, "{}")
	rule := `<AuthorizationRules><AuthorizationRule><Rights><AccessRights>Manage</AccessRights><AccessRights>Send</AccessRights><AccessRights>Listen</AccessRights></Rights>` +
		`<KeyName>Manage</KeyName><PrimaryKey>` + keyOf(ownEntity, auth.Manage).Secret + `</PrimaryKey></AuthorizationRule></AuthorizationRules>`
	add(auth.Manage, own, 200, "PUT "+ownEntity, entry(title, rule), "If-Match", "*")
	add(auth.Manage, own, 200, "DELETE "+ownEntity, "")
	return cases
}

// credential is a token, and what it should give.
type credential struct {
	name, token string
	rights      auth.Rights // on the entity under test
	wide        bool        // and on all others
}

func credentials(issuer *oidctest.Issuer) []credential {
	all := []credential{
		{name: "none"},
		{name: "a wrong key", token: signFor(auth.Key{Name: "Manage", Secret: secretMark}, "")},
		{name: "no role", token: issuer.Token("Reader")},
	}
	for _, right := range eachRight {
		name := right.String()
		all = append(all,
			credential{name + " key of the namespace", signFor(keyOf("", right), ""), right, true},
			credential{name + " key of the namespace, signed for the entity", signFor(keyOf("", right), ownEntity), right, false},
			credential{name + " key of the namespace, signed for another", signFor(keyOf("", right), ownEntity+"2"), 0, false},
			credential{name + " key of the entity", signFor(keyOf(ownEntity, right), ""), right, false},
			credential{name + " key of another", signFor(keyOf(otherEntity, right), otherEntity), 0, false},
			credential{name + " role", issuer.Token(name), right, true},
			credential{name + " role on the entity", issuer.Token(name + ":" + ownEntity), right, false},
			credential{name + " role on another", issuer.Token(name + ":" + otherEntity), 0, false},
		)
	}
	return all
}

func TestEveryOperationWithEveryRight(t *testing.T) {
	issuer := oidctest.Start()
	defer issuer.Close()
	for _, kind := range []manage.Kind{manage.Queue, manage.Topic} {
		for _, c := range credentials(issuer) {
			t.Run(string(kind)+"/"+c.name, func(t *testing.T) {
				v := visit(t, kind, issuer.URL, c.token)
				for _, op := range accessCases(kind) {
					want := errDenied
					if c.rights&(op.anyOf|auth.Manage) != 0 && (c.wide || !op.wide) {
						want = nil
					}
					if err := op.try(v); !errors.Is(err, want) {
						t.Errorf("%s: got %v, want %v", op.name, err, want)
					}
				}
				v.checkLog()
			})
		}
	}
}

func TestWhatIsRefusedStaysOutOfTheLog(t *testing.T) {
	issuer := oidctest.Start()
	defer issuer.Close()
	v := visit(t, manage.Queue, issuer.URL, signFor(keyOf("", auth.Manage), ""))
	for _, err := range []error{
		v.call(400, "POST "+ownEntity+"/messages", secretMark, "Content-Type", "application/vnd.microsoft.servicebus.json"),
		v.call(400, "POST "+ownEntity+"/messages", "", "BrokerProperties", secretMark),
		v.call(403, "POST "+ownEntity+"/messages", strings.Repeat(secretMark, 1<<16)),
		v.call(400, "PUT new", "<entry><PrimaryKey>"+secretMark),
		v.call(400, "PUT "+armRoot+"/queues/new", secretMark),
	} {
		v.must(err)
	}
	for _, v.token = range []string{secretMark, "SharedAccessSignature sr=a&sig=%z" + secretMark + "&se=1&skn=a", "eyJ" + secretMark, issuer.Sign(map[string]any{"exp": 1})} {
		if v.putToken() != 401 || !errors.Is(v.call(200, "GET "+ownEntity, ""), errDenied) {
			t.Errorf("%q was taken", v.token)
		}
	}
	if _, err := amqp.Dial(t.Context(), "amqp://"+v.addr, &amqp.ConnOptions{SASLType: amqp.SASLTypePlain(secretMark, secretMark)}); err == nil {
		t.Error("a wrong login was taken")
	}
	if log := v.checkLog(); !strings.Contains(log, "a token was refused") || !strings.Contains(log, "login was refused") {
		t.Errorf("the log lacks the refusals:\n%s", log)
	}
}

// visitor is a client with one token, and a server of its own that logs at debug level.
type visitor struct {
	*testing.T
	server      *server.Server
	addr, token string
	log         string // the file's path
	web         *http.Client
	conn        *amqp.Conn
	session     *amqp.Session
}

func visit(t *testing.T, kind manage.Kind, issuer, token string) *visitor {
	v := &visitor{T: t, token: token, log: filepath.Join(t.TempDir(), "log"), web: &http.Client{Transport: &http.Transport{}}}
	log, err := os.Create(v.log)
	v.must(err)
	t.Cleanup(func() { log.Close() })
	config := server.Config{
		Memory: true, Listen: []string{"127.0.0.1:0"}, RootKey: secretMark + "root", OIDCIssuer: issuer,
		Logger: slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug})),
	}
	specs := map[string]manage.Spec{}
	for _, right := range eachRight {
		config.Keys = append(config.Keys, server.Key{Name: right.String(), Secret: keyOf("", right).Secret, Rights: []string{right.String()}})
		for _, name := range []string{ownEntity, otherEntity} {
			specs[name] = manage.Spec{Keys: append(specs[name].Keys, manage.Key{Name: right.String(), Primary: keyOf(name, right).Secret, Rights: right})}
		}
	}
	v.server, err = server.Start(t.Context(), config)
	v.must(err)
	t.Cleanup(func() { v.server.Close(context.Background()) })
	v.addr = v.server.Addrs()[0].String()

	create := func(kind manage.Kind, path string) {
		_, err := manage.New(v.server.Namespace()).Create(t.Context(), kind, path, specs[path])
		v.must(err)
	}
	create(manage.Queue, otherEntity)
	if create(kind, ownEntity); kind == manage.Topic {
		create(manage.Subscription, ownEntity+"/Subscriptions/s")
	}
	owner := *v
	owner.token = signFor(keyOf("", auth.Manage), "")
	for range 2 { // one for each way to receive
		v.must(owner.call(201, "POST "+ownEntity+"/messages", secretMark))
	}

	v.conn, err = amqp.Dial(t.Context(), "amqp://"+v.addr, &amqp.ConnOptions{SASLType: amqp.SASLTypeAnonymous()})
	v.must(err)
	t.Cleanup(func() { v.conn.Close() })
	v.session, err = v.conn.NewSession(t.Context(), nil)
	v.must(err)
	if token != "" {
		v.putToken()
	}
	return v
}

func (v *visitor) must(err error) {
	v.Helper()
	if err != nil {
		v.Fatal(err)
	}
}

// checkLog stops the server, and returns its log.
func (v *visitor) checkLog() string {
	v.web.CloseIdleConnections()
	v.must(v.conn.Close())
	v.must(v.server.Close(v.Context()))
	log, err := os.ReadFile(v.log)
	v.must(err)
	secrets := []string{secretMark, "eyJ"}
	if fields, _ := url.ParseQuery(v.token); fields.Has("sig") {
		secrets = append(secrets, fields.Get("sig"), url.QueryEscape(fields.Get("sig")))
	}
	for _, secret := range secrets {
		if strings.Contains(string(log), secret) {
			v.Errorf("the log has %q:\n%s", secret, log)
		}
	}
	return string(log)
}

// putToken offers the token for the entity, and also for what it may rightly open.
func (v *visitor) putToken() (status int32) {
	for _, path := range []string{"", otherEntity, ownEntity + "2", ownEntity} {
		reply, err := v.ask("$cbs", map[string]any{"operation": "put-token", "name": "sb://localhost/" + path}, v.token)
		v.must(err)
		status = reply["status-code"].(int32)
	}
	return status
}

func (v *visitor) ask(node string, properties map[string]any, body any) (map[string]any, error) {
	ctx := v.Context()
	requests, err := v.session.NewSender(ctx, node, nil)
	if err != nil {
		return nil, verdict(err)
	}
	defer requests.Close(ctx)
	replies, err := v.session.NewReceiver(ctx, node, &amqp.ReceiverOptions{TargetAddress: "me"})
	v.must(err)
	defer replies.Close(ctx)
	v.must(requests.Send(ctx, &amqp.Message{Properties: &amqp.MessageProperties{MessageID: "1", ReplyTo: new("me")}, ApplicationProperties: properties, Value: body}, nil))
	reply, err := replies.Receive(ctx, nil)
	v.must(err)
	return reply.ApplicationProperties, nil
}

func verdict(err error) error {
	if e, ok := errors.AsType[*amqp.Error](err); ok && e.Condition == amqp.ErrCondUnauthorizedAccess {
		return errDenied
	}
	return err
}

func (v *visitor) send(path string, properties map[string]any) error {
	sender, err := v.session.NewSender(v.Context(), path, &amqp.SenderOptions{Properties: properties})
	if err != nil {
		return verdict(err)
	}
	defer sender.Close(v.Context())
	return sender.Send(v.Context(), amqp.NewMessage([]byte(secretMark)), nil)
}

func (v *visitor) listen(path string) error {
	receiver, err := v.session.NewReceiver(v.Context(), path, &amqp.ReceiverOptions{Credit: -1})
	if err != nil {
		return verdict(err)
	}
	return receiver.Close(v.Context())
}

// manage sends no arguments, so an operation that is let through says that they are missing.
func (v *visitor) manage(path, operation string) error {
	switch reply, err := v.ask(path+"/$management", map[string]any{"operation": "com.microsoft:" + operation}, map[string]any{"x": secretMark}); {
	case err != nil:
		return err
	case reply["statusCode"] == int32(401):
		return errDenied
	case reply["statusCode"] != int32(400):
		return fmt.Errorf("%v", reply)
	}
	return nil
}

func (v *visitor) call(want int, line, body string, headers ...string) error {
	method, path, _ := strings.Cut(line, " ")
	r, err := http.NewRequestWithContext(v.Context(), method, "http://"+v.addr+"/"+path, strings.NewReader(body))
	v.must(err)
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	if strings.HasPrefix(v.token, "eyJ") {
		r.Header.Set("Authorization", "Bearer "+v.token)
	} else if v.token != "" {
		r.Header.Set("Authorization", v.token)
	}
	response, err := v.web.Do(r)
	v.must(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	switch status := response.StatusCode; {
	case status == want:
		return err
	case status == 401, status == 403 && strings.Contains(string(text), "AuthorizationFailed"):
		return errDenied
	}
	return fmt.Errorf("%s: %.400s", response.Status, text)
}
