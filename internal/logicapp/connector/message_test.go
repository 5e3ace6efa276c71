package connector

import (
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/logicapp/expr"
)

func (f form) sendTo(entity string, batch bool, messages string) string {
	if f.managed {
		return managed("post", "/@{encodeURIComponent(encodeURIComponent('"+entity+"'))}/messages"+either(batch, "/batch", ""), fmt.Sprintf(`"body": %q`, messages))
	}
	return builtIn("sendMessage"+either(batch, "s", ""), "entityName", entity, "message"+either(batch, "s", ""), messages)
}

func TestAReceivedMessageCanBeSentOn(t *testing.T) {
	inEachForm(t, func(r *rig) {
		r.create(false)
		r.run(r.autoComplete(), r.sendTo("out", false, "@triggerBody()"))
		sent := broker.Message{
			Body: []byte{0xff, 0}, MessageID: "m", SessionID: "s", CorrelationID: "c", Subject: "l", ContentType: "image/png",
			To: "t", ReplyTo: "r", ReplyToSessionID: "rs", TimeToLive: 26*time.Hour + time.Second/2, ApplicationProperties: map[string]any{"n": int64(7)},
		}
		r.sendMessages(sent)
		got := r.peek(r.out())[0].Message
		if r.managed {
			r.want("a property", got.ApplicationProperties["n"] == "7", true)
			got.ApplicationProperties = sent.ApplicationProperties
		}
		if !reflect.DeepEqual(got, sent) {
			r.Errorf("got %+v, want %+v", got, sent)
		}
	})
}

func TestABatchIsSentAndScheduled(t *testing.T) {
	inEachForm(t, func(r *rig) {
		r.create(false)
		r.run(onRequest, r.sendTo("shop/in", true, "@triggerBody()"))
		later := expr.FormatTime(r.namespace.Clock().Now().Add(time.Minute))
		r.fire(`[{"contentData": "` + either(r.managed, "YQ==", "a") + `", "scheduledEnqueueTimeUtc": "` + later + `"}, {"contentData": "` + either(r.managed, "Yg==", "b") + `"}]`)
		r.pass(time.Minute)
		r.want("order", r.bodies(r.in()), "b a")
	})
}

func TestASendThatCannotWorkFailsWithItsCause(t *testing.T) {
	for _, c := range []struct{ entity, message, mention string }{
		{"absent", `{}`, "MessagingEntityNotFound"},
		{"shop/in", `{}`, "ession"},
		{"out", `{"ContentData": "plain text"}`, "wrap it in base64()"},
		{"out", `{"order": 1}`, `"order" is unknown in a message`},
		{"out", `"text"`, "give an object"},
		{"out", `{"TimeToLive": "60"}`, "10000 ticks"},
		{"out", `{"ScheduledEnqueueTimeUtc": "soon"}`, "write a time"},
	} {
		inBubble(t, form{managed: true}, func(r *rig) {
			r.create(true)
			r.run(onRequest, r.sendTo(c.entity, false, "@triggerBody()"))
			r.fire(c.message)
			r.wantMention(r.failures(), c.mention)
		})
	}
}

func TestContentIsParsedOnlyIfItSaysItIsJSON(t *testing.T) {
	for want, m := range map[string]broker.Message{
		`{"a":1}`:     {Body: []byte("\ufeff{\"a\": 1}"), ContentType: "Application/CloudEvents+JSON; charset=utf-8"},
		`"{\"a\":1}"`: {Body: []byte(`{"a":1}`)},
		`"{oops"`:     {Body: []byte(`{oops`), ContentType: "application/json"},
		`"text"`:      {Value: "text"},
		`"[0.1,7]"`:   {Value: []any{float32(0.1), uint8(7)}},
	} {
		if got := string(expr.Marshal(contentOf(&broker.ReceivedMessage{Message: m}))); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	m := must(readMessage(expr.NewObject("contentData", expr.NewObject("a", 1)), false))
	if string(m.Body) != `{"a":1}` || m.ContentType != "application/json" {
		t.Errorf("%+v", m)
	}
}
