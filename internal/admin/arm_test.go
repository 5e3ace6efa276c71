package admin

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/manage"
)

const arm = "/subscriptions/0000/resourceGroups/g/providers/Microsoft.ServiceBus/namespaces/ns"

func (w *world) arm(method, path, body string) answer {
	return w.do(method, arm+path, body, "Authorization", sign(w.key, "/"))
}

func (w *world) armPut(path, properties string) answer {
	return w.arm(http.MethodPut, path, `{"properties":{`+properties+`}}`)
}

func (w *world) armGet(path string) answer { return w.arm(http.MethodGet, path, "") }

func TestARMEntities(t *testing.T) {
	w := newWorld(t)
	w.armGet("").want(200, `"name":"ns"`, `"provisioningState":"Succeeded"`)
	w.armGet("/queues/shop~orders").want(404, `{"error":{"code":"NotFound","message":"`)
	w.armPut("/queues/shop~orders", `"lockDuration":"PT00H00M30S","requiresSession":true,"forwardTo":null`).want(200,
		`"id":"`+arm+`/queues/shop~orders"`, `"name":"shop~orders"`, `"type":"Microsoft.ServiceBus/namespaces/queues"`,
		`"lockDuration":"PT30S"`, `"maxDeliveryCount":10`, `"countDetails":{"activeMessageCount":0,`)
	w.get("/shop/orders").want(200, tag("RequiresSession", "true"))
	w.armPut("/queues/shop~orders", `"maxDeliveryCount":3`).want(200, `"lockDuration":"PT1M"`, `"maxDeliveryCount":3`)
	w.armPut("/topics/shop~orders", "").want(409, "Conflict")
	w.arm(http.MethodDelete, "/topics/shop~orders", "").want(204)

	w.armPut("/topics/t/subscriptions/s", "").want(404)
	w.arm(http.MethodPut, "/topics/t", "{}").want(200)
	w.armPut("/topics/t/subscriptions/s", `"forwardTo":"shop/orders","duplicateDetectionHistoryTimeWindow":"PT1M"`).want(200, `"forwardTo":"shop/orders"`)
	for _, path := range []string{"/topics/t/subscriptions/s/rules/$Default", "/topics/t/subscriptions/s", "/topics/t", "/queues/shop~orders"} {
		w.arm(http.MethodPut, path, w.armGet(path).want(200).body).want(200)
		w.arm(http.MethodDelete, path, "").want(200)
		w.arm(http.MethodDelete, path, "").want(204)
	}
}

func TestARMKeepsWhatItCannotShow(t *testing.T) {
	w := newWorldWithSubscription(t,
		broker.Rule{Name: "typed", Correlation: &broker.CorrelationFilter{Properties: map[string]any{"n": int64(5)}}},
		broker.Rule{Name: "sql", Filter: &broker.SQL{Expression: "a = @a", Parameters: map[string]any{"@a": true}}})
	key := w.addWithKey(manage.Queue, "a~b")
	w.armPut("/queues/a~b", `"maxDeliveryCount":3`).want(200).without(key.Secret)
	w.as(key).get("/a~b").want(200, tag("MaxDeliveryCount", "3"))

	w.armPut("/topics/t/subscriptions/s/rules/typed", `"correlationFilter":{"label":"l","properties":{"n":"5","m":"6"}}`).want(200)
	equal(t, "the properties", w.rule("typed").Correlation.Properties, map[string]any{"n": int64(5), "m": "6"})
	w.armPut("/topics/t/subscriptions/s/rules/sql", `"sqlFilter":{"sqlExpression":"a = @a"},"action":{"sqlExpression":"SET b = 1"}`).want(200)
	equal(t, "the parameters", w.rule("sql").Filter.Parameters, map[string]any{"@a": true})
}

func TestARMRules(t *testing.T) {
	w := newWorldWithSubscription(t)
	const path = "/topics/t/subscriptions/s/rules/r"
	w.armPut(path, "").want(200, `"filterType":"SqlFilter"`, `"sqlExpression":"1=1"`, `"action":{}`)
	w.armPut(path, `"filterType":"CorrelationFilter","sqlFilter":{},"action":{},"correlationFilter":{"replyToSessionId":"x","properties":{"Color":"red"}}`).want(200)
	w.armGet(path).want(200, `"correlationFilter":{"properties":{"Color":"red"},"replyToSessionId":"x"}`)
	for properties, want := range map[string]string{
		`"filterType":"SqlFilter","correlationFilter":{"to":"x"}`:              "either the filterType",
		`"filterType":"CorrelationFilter","sqlFilter":{"sqlExpression":"1=1"}`: "either the filterType",
		`"filterType":"Other"`:                          "either the filterType",
		`"correlationFilter":{"properties":{"a":null}}`: "is null",
		`"sqlFilter":{"sqlExpression":""}`:              "sqlExpression is empty",
		`"sqlFilter":"a = 1"`:                           "sqlFilter is invalid",
		`"sqlFilter":{"sqlExpression":"a ="}`:           "at position",
		`"sqlFilter":{"expression":"a = 1"}`:            "expression in sqlFilter is not supported",
	} {
		w.armPut(path, properties).want(400, want)
	}
	equal(t, "the filter", w.rule("r").Correlation.ReplyToSessionID, "x")
}

func TestARMPaging(t *testing.T) {
	w := newWorld(t)
	w.armGet("/queues").want(200, `{"value":[]}`)
	want := w.addQueues(5)
	var got []string
	for path := "/queues?$top=2&api-version=2021-11-01"; path != ""; {
		var page struct {
			Value    []struct{ Name string }
			NextLink string
		}
		check(t, json.Unmarshal([]byte(w.armGet(path).want(200).body), &page))
		for _, resource := range page.Value {
			got = append(got, resource.Name)
		}
		path = strings.TrimPrefix(page.NextLink, "https://example.test"+arm)
	}
	equal(t, "the names", got, want)
}

func TestARMRefusesByName(t *testing.T) {
	w := newWorldWithSubscription(t)
	w.armGet("/AuthorizationRules").want(400, "'AuthorizationRules' of a namespace is not supported")
	w.arm(http.MethodPost, "/topics/t/authorizationRules/k/ListKeys", "").want(400, "'authorizationRules' of a topic is not supported")
	w.do(http.MethodGet, "/subscriptions/0/providers/Microsoft.ServiceBus/namespaces", "", "Authorization", sign(root, "/")).want(400, "is not supported")
	w.arm(http.MethodDelete, "", "").want(405)
	w.armPut("/topics/t/subscriptions/a", `"isClientAffine":true`).want(400, "isClientAffine is not supported")
	w.armPut("/topics/t/subscriptions/a", `"clientAffineProperties":{"clientId":"c"}`).want(400, "clientAffineProperties in properties is not supported")
	for body, want := range map[string]string{
		``:                        "not one JSON object",
		`{}{}`:                    "not one JSON object",
		`{"properties":{`:         "not one JSON object",
		`{"lockDuration":"PT9S"}`: "lockDuration in the resource is not supported",
		`{"properties":7}`:        "properties is invalid",
		`{"properties":{"maxDeliveryCount":1.5}}`:                   "whole number",
		`{"properties":{"status":["Active"]}}`:                      "is an array",
		`{"properties":{"authorizationRules":"x"}}`:                 "authorizationRules in an ARM resource is not supported",
		strings.Repeat(`{"a":`, 99) + "1" + strings.Repeat("}", 99): "nested more than 16 deep",
	} {
		w.arm(http.MethodPut, "/queues/q", body).want(400, want)
	}
	w.armGet("/queues/q").want(404)
}
