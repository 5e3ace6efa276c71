package rest

import (
	"fmt"
	"math"
	"net/http"
	"testing"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/amqp/codec"
)

func TestHeadersBecomeTypedProperties(t *testing.T) {
	inWorld(t, func(w *world) {
		w.do(201, "POST /q/messages", "", `Text: "a \"b\" \u00e9"`, `Path: "C:\x"`, "Bare: 12345,ABC", `Quoted: "1"`, "Int: -7", "Double: 299.98",
			"Bool: true", "Word: True", "Nan: NaN", `Time: "Sun, 06 Nov 1994 08:49:37 GMT"`, extraHeader+`: {"order id":null}`,
			"Location: Paris", "User-Agent: curl", "Accept: */*", "Cookie: secret", "Proxy-Authorization: secret", "ServiceBusSupplementaryAuthorization: secret")
		w.equal(w.take().ApplicationProperties, map[string]any{
			"Text": `a "b" é`, "Path": `C:\x`, "Bare": "12345,ABC", "Quoted": "1", "Int": int64(-7), "Double": 299.98,
			"Bool": true, "Word": "True", "Nan": "NaN", "Time": time.Date(1994, 11, 6, 8, 49, 37, 0, time.UTC), "order id": nil, "Location": "Paris",
		})
	})
}

func TestAnyPropertyArrivesAndStaysText(t *testing.T) {
	inWorld(t, func(w *world) {
		const evil = "a\r\nSet-Cookie: \x00\x7f😀"
		w.put(broker.Message{ContentType: "a\r\nb", Subject: evil, ApplicationProperties: map[string]any{
			"orderId": int32(7), "text": evil, "whole": 2.0, "nan": math.NaN(), "bytes": []byte("hi"), "span": 90 * time.Second, "uuid": [16]byte{15: 1},
			"time": time.Unix(0, 0), "Twin": true, "twin": false,
			evil: 1, "": 2, "set-cookie": "x", "Content-Length": 9, "Location": "y", "BrokerProperties": "z", "null": nil, "list": []any{"a"},
		}})
		got := w.do(200, "DELETE /q/messages/head", "")
		w.equal(w.object(got, extraHeader), map[string]any{
			evil: 1.0, "": 2.0, "set-cookie": "x", "Content-Length": 9.0, "Location": "y", "BrokerProperties": "z", "null": nil, "list": []any{"a"}, "twin": false,
		})
		p := w.object(got, brokerHeader)
		w.equal([]any{p["Label"], p["ContentType"]}, []any{evil, "a\r\nb"})
		delete(got.Header(), extraHeader)
		delete(got.Header(), brokerHeader)
		w.equal(got.Header(), http.Header{
			"orderId": {"7"}, "text": {`"a\r\nSet-Cookie: \u0000\u007f\ud83d\ude00"`}, "whole": {"2.0"}, "nan": {`"NaN"`}, "bytes": {`"aGk="`}, "span": {"90"},
			"uuid": {`"00000000-0000-0000-0000-000000000001"`}, "time": {`"Thu, 01 Jan 1970 00:00:00 GMT"`}, "Twin": {"true"},
			"Content-Length": {"0"}, "Content-Type": {defaultType}, "Content-Security-Policy": {"sandbox"}, "X-Content-Type-Options": {"nosniff"},
		})
	})
}

func TestManyPropertiesMakeFewHeaders(t *testing.T) {
	inWorld(t, func(w *world) {
		properties := map[string]any{}
		for i := range 200 {
			properties[fmt.Sprint("p", i)] = i
		}
		w.put(broker.Message{ApplicationProperties: properties})
		w.equal(len(w.object(w.do(200, "DELETE /q/messages/head", ""), extraHeader)), 200-maxPropertyHeaders)
	})
}

func TestValueBodies(t *testing.T) {
	inWorld(t, func(w *world) {
		for _, c := range []struct {
			value             any
			body, contentType string
		}{
			{"é", "é", "text/plain; charset=utf-8"},
			{[]byte{0, 255}, "\x00\xff", defaultType},
			{map[string]any{"a": []any{1, math.Inf(1)}}, `{"a":[1,"+Inf"]}`, "application/json"},
			{codec.Map{{Key: int32(1), Value: codec.List{codec.Char('x'), codec.Described{Descriptor: uint64(1), Value: codec.Symbol("y")}}}}, `{"1":["x","y"]}`, "application/json"},
		} {
			w.put(broker.Message{Value: c.value})
			got := w.do(200, "DELETE /q/messages/head", "")
			w.equal([]string{got.Body.String(), got.Header().Get("Content-Type")}, []string{c.body, c.contentType})
		}
	})
}
