package filter

import (
	"fmt"
	"strings"
	"testing"
)

func TestAnExplanationHasTheRoutersVerdict(t *testing.T) {
	m := sample(t)
	for _, verdicts := range filterCases {
		for _, expressions := range verdicts {
			for _, expression := range expressions {
				e, err := Explain(Definition{Name: "r", SQL: sql(expression)}, m)
				if err != nil {
					t.Fatal(err)
				}
				got := e.Steps[0].Outcome
				if e.Err != nil && got == "error" {
					got = e.Err.Error()
				}
				if want := verdict(t, expression, m); got != want || e.Matches != (want == "true") {
					t.Errorf("%s: got %s and %v, want %s", expression, got, e.Matches, want)
				}
			}
		}
	}
}

func TestSteps(t *testing.T) {
	for want, d := range map[string]Definition{
		`
size > 1 OR (color = 'red' AND NOT quantity IN (1, 2) and sys.Label LIKE 'x%' AND yes = TRUE): unknown
 size > 1: unknown, size is missing
 color = 'red' AND NOT quantity IN (1, 2) and sys.Label LIKE 'x%' AND yes = TRUE: false
  color = 'red': true, color is 'red' (string)
  NOT quantity IN (1, 2): true
   quantity IN (1, 2): false, quantity is 10 (int)
  sys.Label LIKE 'x%': false, sys.Label is 'order' (string)`: {
			SQL: sql("size > 1 OR (color = 'red' AND NOT quantity IN (1, 2) and sys.Label LIKE 'x%' AND yes = TRUE)"),
		},
		`
nothing IS NULL AND start + wait > start AND [größe] < 1: error
 nothing IS NULL: true, nothing is null
 start + wait > start: true, start is 2026-03-01T12:00:00Z (date); wait is 1m0s (duration)
 [größe] < 1: error, values of type string and long have no order; [größe] is 'äöü' (string)`: {
			SQL: sql("nothing IS NULL AND start + wait > start AND [größe] < 1"),
		},
		`
subject = 'refund': false, subject is 'order' (string)
digits = 11: false, digits is '11' (string)
quantity = 10: true, quantity is 10 (int)`: {
			Correlation: &Correlation{Subject: "refund", Properties: map[string]any{"digits": 11, "quantity": 10.0}},
		},
	} {
		e, err := Explain(d, sample(t))
		got := ""
		for _, s := range e.Steps {
			got += strings.TrimSuffix(fmt.Sprintf("\n%*s%s: %s, %s", s.Depth, "", s.Condition, s.Outcome, s.Because), ", ")
		}
		if err != nil || e.Matches || got != want {
			t.Errorf("%v, %v, got:%s\nwant:%s", err, e.Matches, got, want)
		}
	}
}
