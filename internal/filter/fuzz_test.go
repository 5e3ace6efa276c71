package filter

import (
	"errors"
	"testing"
	"unicode/utf8"

	"github.com/peeklock/peeklock/internal/amqp/codec"
	"github.com/peeklock/peeklock/internal/payload"
)

// FuzzRule takes any text as a filter and as an action. Besides the sample, the
// rule meets a message whose property v is any encoded value.
func FuzzRule(f *testing.F) {
	for _, verdicts := range filterCases {
		for _, expressions := range verdicts {
			f.Add(expressions[0], codec.AppendNull(nil))
		}
	}
	for action := range actionCases {
		f.Add(action, codec.AppendNull(nil))
	}
	for _, v := range []any{decimal19point99, decimal9999999, noon, codec.Char('é'), 0.5, described(describesDateOffset, int64(1)), codec.List{1}} {
		encoded, _ := codec.Append(nil, v)
		f.Add("v * v > -v OR v - @noon < @hour", encoded)
		f.Add("SET a = v SET v = '1:1' SET sys.To = a + ''", encoded)
	}
	fixed := sample(f)
	indexed := compile(f, Definition{Correlation: &Correlation{Properties: map[string]any{"v": 1}}})

	f.Fuzz(func(t *testing.T, expression string, encoded []byte) {
		messages := []Message{fixed}
		data, start := codec.BeginMap(codec.AppendDescriptor(nil, codec.SectionApplicationProperties))
		data = codec.EndMap(append(codec.AppendString(data, "v"), encoded...), start, 1)
		if e, err := payload.Parse(codec.AppendBinary(codec.AppendDescriptor(data, codec.SectionData), nil)); err == nil {
			messages = append(messages, Message{Data: e.Data})
		}
		rules := []*Rule{indexed}
		for _, d := range []Definition{{SQL: sql(expression)}, {SQL: sql("1=1"), Action: sql(expression)}} {
			rule, err := Compile(d)
			var refusal *Error
			if err == nil {
				rules = append(rules, rule)
			} else if !errors.As(err, &refusal) || refusal.Position < 1 || refusal.Position > max(1, utf8.RuneCountInString(expression)) {
				t.Fatalf("no position within the text: %v", err)
			}
		}
		router := NewRouter([]Subscription{{Rules: rules, DeadLetterErrors: true}})
		for _, m := range messages {
			for _, c := range router.Route(m, nil) {
				if c.Edit == nil {
					continue
				}
				if _, err := codec.Append(nil, c.Edit.Set); err != nil {
					t.Fatalf("the edit cannot be stored: %v", err)
				}
			}
		}
	})
}
