package filter

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/peeklock/peeklock/internal/amqp/codec"
	"github.com/peeklock/peeklock/internal/payload"
)

func describe(copies []Copy) (words []string) {
	for _, c := range copies {
		var kind any = "plain"
		if c.Err != nil {
			kind = "dead"
		} else if c.Edit != nil {
			kind, _ = c.Edit.Set.Get("RuleName")
		}
		words = append(words, fmt.Sprint(c.Subscription, ":", kind))
	}
	return words
}

func TestCopiesAndTheirOrder(t *testing.T) {
	plain := func(filter string) *Rule { return compile(t, Definition{SQL: sql(filter)}) }
	acting := func(name, filter, action string) *Rule {
		return compile(t, Definition{Name: name, SQL: sql(filter), Action: sql(action)})
	}
	byLabel := compile(t, Definition{Correlation: &Correlation{Subject: "order"}})
	router := NewRouter([]Subscription{
		{ID: 9, Rules: []*Rule{plain("color = 'red' AND sys.Label = 'order'")}}, // unmoved by the actions before it
		{ID: 1, Rules: []*Rule{
			acting("z", "color = 'red'", "REMOVE color"), plain("1=1"), byLabel, plain("quantity = 10"),
			acting("a", "1=1", "SET color = 'blue' SET sys.Label = 'x'"), acting("b", "1=0", "SET a = 1"),
		}},
		{ID: 2},
		{ID: 3, Rules: []*Rule{plain("1/0 = 1"), acting("a", "1=1", "SET a = 1/0")}},
		{ID: 4, Rules: []*Rule{plain("1/0 = 1"), plain("2/0 = 1"), plain("1=0")}, DeadLetterErrors: true},
		{ID: 5, Rules: []*Rule{plain("1/0 = 1"), byLabel, acting("a", "1=1", "SET a = 1/0"), acting("b", "1=1", "SET a = 1")}, DeadLetterErrors: true},
	})
	m := sample(t)
	var routes sync.WaitGroup
	for range 4 {
		routes.Go(func() {
			got := strings.Join(describe(router.Route(m, []Copy{{Subscription: 77}})), " ")
			if want := "77:plain 1:plain 1:a 1:z 4:dead 5:plain 5:dead 5:b 9:plain"; got != want {
				t.Errorf("\n got %s\nwant %s", got, want)
			}
		})
	}
	routes.Wait()
}

func TestCorrelationFilters(t *testing.T) {
	with := func(name string, v any) Correlation { return Correlation{Properties: map[string]any{name: v}} }
	m := sample(t)
	for want, filters := range map[int][]Correlation{
		1: {
			{MessageID: "m-1", CorrelationID: "c-1", Subject: "order", ContentType: "text/plain", To: "store5", SessionID: "s-1", ReplyToSessionID: "s-2"},
			with("COLOR", "red"), with("GRÖßE", "äöü"), with("symbol", "red"), with("twin", 1), with("empty", ""), with("nothing", nil),
			with("quantity", 10.0), with("u32", int8(3)), with("half", float32(0.5)), with("price", 19.99), with("d64", -7), with("i64", 1<<53+1),
			with("yes", true), with("id", guid), with("offset", noon), with("bytes", []byte{1, 2}),
		},
		0: {
			{Subject: "Order"}, {Subject: "order", ReplyTo: "x"}, {To: "order"}, {Subject: "order", Properties: map[string]any{"color": "blue"}},
			with("digits", 11), with("quantity", "10"), with("yes", 1), with("twin", 2), with("missing", nil), with("Label", "order"),
			with("i64", float64(1<<53)), with("u64", -1), with("nan", math.NaN()), with("bytes", "\x01\x02"),
		},
	} {
		for _, c := range filters {
			if got := len(routeOne(compile(t, Definition{Correlation: &c}), m)); got != want {
				t.Errorf("%+v gives %d copies, want %d", c, got, want)
			}
		}
	}
}

// randomCorrelation draws from few names and values, so that filters overlap.
// Each of its terms is there with a chance of one in rarity.
func randomCorrelation(random *rand.Rand, rarity int) Correlation {
	values := []any{"1", codec.Symbol("1"), "x", 1, uint32(1), 1.0, -7, decimalMinus7, 0.5, float32(0.5), 0, math.Copysign(0, -1), true, noon}
	c := Correlation{Properties: map[string]any{}}
	for _, field := range []*string{&c.CorrelationID, &c.MessageID, &c.To, &c.ReplyTo, &c.Subject, &c.SessionID, &c.ReplyToSessionID, &c.ContentType} {
		if random.IntN(rarity) == 0 {
			*field = strconv.Itoa(random.IntN(2))
		}
	}
	for _, name := range []string{"k", "K", "\u212a", "é", "É", "n"} { // U+212A, the Kelvin sign, is a third case of k
		if random.IntN(rarity) == 0 {
			c.Properties[name] = values[random.IntN(len(values))]
		}
	}
	return c
}

// asSQL is nil for an empty filter.
func asSQL(c Correlation) *SQL {
	var terms []string
	values := map[string]any{}
	add := func(name string, v any) {
		parameter := fmt.Sprint("@p", len(terms))
		terms, values[parameter] = append(terms, name+" = "+parameter), v
	}
	for name, s := range map[string]string{
		"CorrelationId": c.CorrelationID, "MessageId": c.MessageID, "To": c.To, "ReplyTo": c.ReplyTo,
		"Label": c.Subject, "SessionId": c.SessionID, "ReplyToSessionId": c.ReplyToSessionID, "ContentType": c.ContentType,
	} {
		if s != "" {
			add("sys."+name, s)
		}
	}
	for name, v := range c.Properties {
		add(name, v)
	}
	if terms == nil {
		return nil
	}
	return &SQL{strings.Join(terms, " AND "), values}
}

func messageLike(t testing.TB, c Correlation) Message {
	return encode(t, payload.Fields{
		CorrelationID: c.CorrelationID, MessageID: c.MessageID, To: c.To, ReplyTo: c.ReplyTo, Subject: c.Subject, SessionID: c.SessionID,
		ReplyToSessionID: c.ReplyToSessionID, ContentType: c.ContentType, Properties: c.Properties, Body: make([]byte, 256),
	})
}

// The oracle tries each filter alone and as SQL, which shares neither the index
// nor its notion of equality.
func TestIndexAgreesWithEvaluatingEveryRule(t *testing.T) {
	matches := 0
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		subscriptions := make([]Subscription, 25)
		oracles := make([][]*Router, len(subscriptions))
		for i := range subscriptions {
			subscriptions[i].ID = uint32(i)
			for n := range random.IntN(5) {
				c := randomCorrelation(random, 7)
				d := Definition{Name: strconv.Itoa(n), SQL: asSQL(c)}
				if d.SQL == nil {
					continue
				}
				if n >= 2 {
					d.Action = &SQL{Expression: "SET a = 1"}
				}
				oracles[i] = append(oracles[i], NewRouter([]Subscription{{ID: uint32(i), Rules: []*Rule{compile(t, d)}}}))
				if random.IntN(8) > 0 {
					d.SQL, d.Correlation = nil, &c
				}
				subscriptions[i].Rules = slices.Insert(subscriptions[i].Rules, 0, compile(t, d))
			}
		}
		router := NewRouter(subscriptions)
		for range 40 {
			c := randomCorrelation(random, 1+random.IntN(2))
			m := messageLike(t, c)
			var copies []Copy
			for _, oracle := range slices.Concat(oracles...) {
				copies = oracle.Route(m, copies)
			}
			got, want := describe(router.Route(m, nil)), slices.Compact(describe(copies))
			if matches += len(want); !slices.Equal(got, want) {
				t.Fatalf("seed %d, message %+v\n got %v\nwant %v", seed, c, got, want)
			}
		}
	}
	if matches < 1000 {
		t.Errorf("only %d matches: the test proves little", matches)
	}
}

// shapes give the filter of subscription number n.
var shapes = map[string]func(n string) Correlation{
	"field":       func(n string) Correlation { return Correlation{CorrelationID: n} },
	"sharedField": func(n string) Correlation { return Correlation{CorrelationID: "all", Subject: "order", To: n} },
	"property": func(n string) Correlation {
		return Correlation{Subject: "order", Properties: map[string]any{"region": "eu", "tenant": n}}
	},
	"propertyName": func(n string) Correlation { return Correlation{Properties: map[string]any{n: true}} },
}

func subscriptionsOf(t testing.TB, shape func(string) Correlation, count, rulesEach int) []Subscription {
	subscriptions := make([]Subscription, count)
	for n := range count * rulesEach {
		c, s := shape(strconv.Itoa(n)), &subscriptions[n%count]
		s.ID, s.Rules = uint32(n%count), append(s.Rules, compile(t, Definition{Correlation: &c}))
	}
	return subscriptions
}

func TestFiltersThatDoNotMatchAreNotEvaluated(t *testing.T) {
	for name, shape := range shapes {
		s := &scratch{view: view{Message: messageLike(t, shape("1234"))}}
		s.view.split()
		if got := NewRouter(subscriptionsOf(t, shape, 2000, 1)).candidates(s); !slices.Equal(got, []int32{1234}) {
			t.Errorf("%s: the candidates are %v", name, got)
		}
	}
}

// This keeps its own scratch, because the race detector makes a pool drop some.
func TestFilteringDoesNotAllocate(t *testing.T) {
	subscriptions := subscriptionsOf(t, shapes["property"], 2, 1)
	subscriptions[1].Rules = []*Rule{compile(t, Definition{SQL: sql("sys.Label LIKE 'o%' AND REGION IN ('us', 'eu') AND sys.Size * 2.5 > @ten")})}
	router, s := NewRouter(subscriptions), &scratch{view: view{Message: messageLike(t, shapes["property"]("0"))}}
	allocations := testing.AllocsPerRun(100, func() {
		s.view.properties = s.view.properties[:0]
		s.view.split()
		selected := 0
		for _, number := range router.candidates(s) {
			if ok, _, _ := router.rules[number].apply(&s.view); ok {
				selected++
			}
		}
		if selected != 2 {
			t.Fatalf("%d rules match, want 2", selected)
		}
	})
	if allocations != 0 {
		t.Errorf("%v allocations for each message", allocations)
	}
}

func benchmarkRoute(b *testing.B, router *Router, m Message) {
	b.ReportAllocs()
	var copies []Copy
	for b.Loop() {
		copies = router.Route(m, copies[:0])
	}
	if len(copies) != 1 {
		b.Fatalf("%d copies", len(copies))
	}
}

func BenchmarkRouteCorrelation(b *testing.B) {
	for name, shape := range shapes {
		for _, count := range []int{1, 2000} {
			b.Run(fmt.Sprint(name, "/", count), func(b *testing.B) {
				benchmarkRoute(b, NewRouter(subscriptionsOf(b, shape, count, 1)), messageLike(b, shape("0")))
			})
		}
	}
}

func BenchmarkRouteSQL(b *testing.B) {
	rule := compile(b, Definition{SQL: sql("sys.Label LIKE 'ord%' AND region IN ('us', 'eu') AND quantity * 2 > @ten")})
	m := messageLike(b, Correlation{Subject: "order", Properties: map[string]any{"region": "eu", "quantity": 10}})
	benchmarkRoute(b, NewRouter([]Subscription{{Rules: []*Rule{rule}}}), m)
}

func BenchmarkNewRouter(b *testing.B) {
	for _, rulesEach := range []int{1, 50} {
		b.Run(strconv.Itoa(2000*rulesEach), func(b *testing.B) {
			subscriptions := subscriptionsOf(b, shapes["property"], 2000, rulesEach)
			b.ReportAllocs()
			for b.Loop() {
				NewRouter(subscriptions)
			}
		})
	}
}
