package admin

import (
	"math"
	"net/http"
	"testing"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/manage"
)

const subscription = "t/Subscriptions/s"

func newWorldWithSubscription(t *testing.T, rules ...broker.Rule) *world {
	w := newWorld(t)
	w.add(manage.Topic, "t", manage.Spec{})
	w.add(manage.Subscription, subscription, manage.Spec{}, rules...)
	return w
}

func pair(typ, text string) string {
	return tag(pairName, tag("Key", "@a")+`<Value xmlns:p4="`+instanceNamespace+`" p4:type="l28:`+typ+`">`+text+`</Value>`)
}

func sqlFilter(expression, pairs string) string {
	return `<Filter i:type="SqlFilter">` + tag("SqlExpression", expression) + tag("Parameters", pairs) + `</Filter>`
}

func TestValuesKeepTheirTypes(t *testing.T) {
	w := newWorldWithSubscription(t)
	path := "/" + subscription + "/Rules/r"
	for _, c := range []struct {
		typ, text string
		want      any
	}{
		{"string", " a ", " a "},
		{"string", "", ""},
		{"boolean", "true", true},
		{"int", "-7", int32(-7)},
		{"long", "4294967296", int64(1 << 32)},
		{"double", "0.1", 0.1},
		{"double", "-INF", math.Inf(-1)},
		{"dateTime", "2001-02-03T04:05:06.007Z", time.Date(2001, 2, 3, 4, 5, 6, 7e6, time.UTC)},
		{"duration", "-PT1M30S", -90 * time.Second},
		{"duration", "PT0S", time.Duration(0)},
	} {
		w.create(path, "Rule", sqlFilter("a = @a", pair(c.typ, c.text))).want(201)
		w.get(path).want(200, `<Value i:type="d6p1:`+c.typ+`" xmlns:d6p1="http://www.w3.org/2001/XMLSchema">`+c.text+"</Value>")
		equal(t, c.text, w.rule("r").Filter.Parameters["@a"], c.want)
		w.do(http.MethodDelete, path, "").want(200)
	}
}

func TestRuleFromAnotherDoorIsWrittenBackUnchanged(t *testing.T) {
	w := newWorldWithSubscription(t, broker.Rule{Name: "r", Correlation: &broker.CorrelationFilter{
		Properties: map[string]any{"small": int64(5), "id": [16]byte{15: 1}},
	}})
	before := w.rule("r")
	w.writeBack("/"+subscription+"/Rules/r").want(200, `"d6p1:int"`, "00000000-0000-0000-0000-000000000001")
	equal(t, "the rule", w.rule("r"), before)
}

func TestBadRulesChangeNothing(t *testing.T) {
	w := newWorldWithSubscription(t)
	path := "/" + subscription + "/Rules/$Default"
	for inner, want := range map[string]string{
		sqlFilter("a = ", ""):                                                        "at position",
		sqlFilter("a = @a", pair("int", "4294967296")):                               "no valid 'int'",
		sqlFilter("a = @a", pair("guid", "1")):                                       "no valid 'guid'",
		sqlFilter("a = @a", pair("", "")+pair("", "")):                               "a Key of its own",
		`<Filter i:type="XPathFilter"/>`:                                             "'XPathFilter' is not supported",
		tag("Filter", tag("SqlExpression", "1=0")):                                   "Set its i:type",
		`<Filter i:type="CorrelationFilter"><Subject>a</Subject></Filter>`:           "Subject in Filter is not supported",
		tag("Action", tag("SqlExpression", "SET a = 1")):                             "Use a SqlRuleAction",
		`<Filter i:type="TrueFilter">` + tag("SqlExpression", "a = 1") + `</Filter>`: "Set its i:type to SqlFilter",
		tag("Name", "other"):                                                         "Use one name",
	} {
		w.update(path, "Rule", inner).want(400, want)
		names, _ := w.names("/" + subscription + "/Rules")
		equal(t, "the rules", names, []string{"$Default"})
		w.get(path).want(200, `<Filter i:type="TrueFilter">`, `<Action i:type="EmptyRuleAction">`)
	}
	w.create(path, "Rule", "").want(409, "already exists")
	w.update("/"+subscription+"/Rules/none", "Rule", "").want(404)
	w.update(path, "Rule", `<Filter i:type="FalseFilter"/><Action i:type="SqlRuleAction">`+tag("SqlExpression", "SET a = 1")+`</Action>`).want(200)
	w.get(path).want(200, `<Filter i:type="FalseFilter">`, "SET a = 1")
}
