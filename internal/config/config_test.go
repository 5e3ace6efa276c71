package config

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/text/encoding/unicode"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/manage"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// read loads documents as the files a.json, b.json and so on.
func read(documents ...string) *Config {
	r := newReader()
	var names []string
	for i, document := range documents {
		names = append(names, fmt.Sprintf("%c.json", 'a'+i))
		r.readDocument(names[i], []byte(document))
	}
	return r.finish(names)
}

func inNamespace(members string) string {
	return `{"UserConfig": {"Namespaces": [{"Name": "ns", ` + members + `}]}}`
}

func queues(list string) string { return inNamespace(`"Queues": [` + list + `]`) }
func topics(list string) string { return inNamespace(`"Topics": [` + list + `]`) }
func queue(properties string) string {
	return queues(`{"Name": "q", "Properties": {` + properties + `}}, "other"`)
}
func subscription(members string) string {
	return topics(`{"Name": "t", "Subscriptions": [{"Name": "s", ` + members + `}]}`)
}
func rule(properties string) string {
	return subscription(`"Rules": [{"Name": "r", "Properties": {` + properties + `}}]`)
}
func correlation(members string) string { return rule(`"CorrelationFilter": {` + members + `}`) }
func peeklock(members string) string    { return `{"Peeklock": {` + members + `}}` }

func clean(t *testing.T, documents ...string) *Config {
	t.Helper()
	c := read(documents...)
	if len(c.Problems) > 0 {
		t.Fatalf("%s: %v", documents, c.Problems)
	}
	return c
}

func written(m Model) string {
	var out bytes.Buffer
	must(0, Write(&out, m))
	return out.String()
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func everything() string { return string(must(os.ReadFile("testdata/everything.json"))) }

func TestEverySettingIsRead(t *testing.T) {
	c := clean(t, everything())
	equal(t, "namespace", c.Namespace, "depot")
	equal(t, "queue", c.Queues[0].Spec, spec{
		QueueConfig: broker.QueueConfig{
			LockDuration: 45 * time.Second, MaxDeliveryCount: 4, RequiresDuplicateDetection: true, DuplicateDetectionWindow: 20 * time.Second,
			DefaultTimeToLive: 49 * time.Hour, DeadLetterOnExpiration: true, ForwardTo: "scans", ForwardDeadLetteredMessagesTo: "lost",
			MaxSizeInMegabytes: 2048, MaxMessageSizeInKilobytes: 1024, AutoDeleteOnIdle: 720 * time.Hour, SendDisabled: true, EnablePartitioning: true,
		},
		NoBatchedOperations: true, Express: true, NoOrdering: true, UserMetadata: "Zürich <dock 3>",
	})
	topic := c.Topics[0]
	equal(t, "topic", topic.Spec, spec{QueueConfig: broker.QueueConfig{SendDisabled: true, ReceiveDisabled: true}})
	equal(t, "subscription", topic.Subscriptions[0], &Entity{
		Name: "all", Spec: spec{QueueConfig: broker.QueueConfig{ReceiveDisabled: true}, IgnoreFilterErrors: true},
		Rules: []broker.Rule{{Name: "$Default", Filter: &broker.SQL{Expression: "1=1"}}},
	})
	equal(t, "rules", topic.Subscriptions[1].Rules, []broker.Rule{{
		Name:   "heavy",
		Filter: &broker.SQL{Expression: "weight / @unit > 2", Parameters: map[string]any{"@unit": 10.0}},
		Action: &broker.SQL{Expression: "SET due = @due", Parameters: map[string]any{"@due": time.Hour}},
	}, {
		Name: "typed",
		Correlation: &broker.CorrelationFilter{
			CorrelationID: "c", MessageID: "m", To: "t", ReplyTo: "r", Subject: "l", SessionID: "s", ReplyToSessionID: "rs", ContentType: "text/plain",
			Properties: map[string]any{
				"count": int64(9007199254740993), "digits": "7", "fragile": true, "ratio": 0.5, "route": nil, "seal": []byte{1, 2},
				"day": time.Date(2030, 1, 31, 12, 0, 0, 0, time.UTC), "id": [16]byte{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15},
			},
		},
	}})
}

func TestHowAFileIsSavedChangesNothing(t *testing.T) {
	plain := everything()
	swap := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(plain) }
	for name, document := range map[string]string{
		"BOM":             "\ufeff" + plain,
		"CRLF":            swap("\n", "\r\n"),
		"CR and comments": swap("\n", " // it's \"so\" {\r"),
		"UTF-16 LE":       must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)),
		"UTF-16 BE":       must(unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(plain)),
		"comments":        "/* Gr\xfc\xdfe\n*/" + plain + "// no line end",
		"remarks":         swap(`"Name"`, `"_comment": "x", "//": 1, "Name"`),
		"trailing commas": swap("true }", "true, }", "        ]\n", "        ],\n"),
		"no-break spaces": swap("  ", "\u00a0 "),
		"key case":        swap(`"Name"`, `"name"`, `"Properties"`, `"PROPERTIES"`, "MaxDeliveryCount", "max_delivery_count", "SqlFilter", "sqlFilter"),
		"quoted values":   swap(": 4,", `: " 4",`, ": 2048", `: "2048"`, ": false", `: "False"`),
		"nulls":           swap(`"Name": "lost",`, `"Name": "lost", "Properties": null, "Unknown": null,`, `"Queues": [`, `"Queues": [null,`),
		"other dates":     swap("31T13:00:00.0005+01:00", "31 13:00:00+0100"),
		"target as a URL": swap(`"ForwardTo": "scans"`, `"ForwardTo": "sb://depot.example/scans"`),
	} {
		equal(t, name, clean(t, document).Model, clean(t, plain).Model)
	}
}

func TestDurations(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"PT1M": time.Minute, "pt1m30s": 90 * time.Second, "00:01:00": time.Minute, "1.00:00:00": 24 * time.Hour, "0:00:01.5": 1500 * time.Millisecond,
		"14:02:00:00": 338 * time.Hour, "90s": 90 * time.Second, "7d": 168 * time.Hour, "1d12h": 36 * time.Hour, "P1W": 168 * time.Hour, manage.Unlimited: 0, "10675199.02:48:05.4775807": 0,
	} {
		equal(t, text, clean(t, queue(`"DefaultMessageTimeToLive": "`+text+`"`)).Queues[0].Spec.DefaultTimeToLive, want)
	}
}

func TestRuleSpellings(t *testing.T) {
	sql := broker.Rule{Name: "r", Filter: &broker.SQL{Expression: "a = 1"}}
	label := broker.Rule{Name: "r", Correlation: &broker.CorrelationFilter{Subject: "7"}}
	acting := broker.Rule{Name: "r", Filter: sql.Filter, Action: &broker.SQL{Expression: "SET b = 2"}}
	for document, want := range map[string]broker.Rule{
		rule(`"FilterType": "SqlFilter", "SqlFilter": {"SqlExpression": "a = 1", "CompatibilityLevel": 20}`): sql,
		rule(`"FilterType": "SQL", "SqlExpression": "a = 1", "Action": {}`):                                  sql,
		rule(`"SqlFilter": "a = 1", "CorrelationFilter": {"Label": "", "Properties": {}}`):                   sql,
		subscription(`"Rules": {"Name": "r", "FilterType": "sql", "SqlFilter": {"SqlExpression": "a = 1"}}`): sql,
		rule(`"SqlExpression": "a = 1", "SqlRuleAction": "SET b = 2"`):                                       acting,
		rule(`"FilterType": "CorrelationFilter", "CorrelationFilter": {"Subject": 7}, "SqlFilter": {}`):      label,
		correlation(`"Label": "7", "To": null, "RequiresPreprocessing": false`):                              label,
		rule(`"FilterType": "FalseFilter"`):                                                                  {Name: "r", Filter: &broker.SQL{Expression: "1=0"}},
		subscription(`"Rules": [{"Name": "$Default", "Properties": {"SqlExpression": "a = 1"}}]`):            {Name: "$Default", Filter: sql.Filter},
		subscription(`"Rules": [{"Name": "$Default"}]`):                                                      defaultRule("1=1"),
		subscription(`"Rules": []`): defaultRule("1=1"),
	} {
		equal(t, document, clean(t, document).Topics[0].Subscriptions[0].Rules, []broker.Rule{want})
	}
}

func TestFilesAddUp(t *testing.T) {
	c := clean(t,
		topics(`{"Name": "t", "Subscriptions": [{"Name": "one", "Properties": {"ForwardTo": "Q"}}]}`),
		topics(`{"Name": "T", "Properties": {"MaxSizeInMegabytes": 5}, "Subscriptions": ["two"]}`),
		queues(`"q"`), queues(`{"Name": "q", "Properties": {"MaxDeliveryCount": 10}}`), `{}`, `{"UserConfig": {"Namespaces": null}}`)
	equal(t, "counts", []int{len(c.Queues), len(c.Topics), len(c.Topics[0].Subscriptions), c.Topics[0].Spec.MaxSizeInMegabytes}, []int{1, 1, 2, 5})
}

func TestKeysAndIssuer(t *testing.T) {
	c := clean(t, peeklock(`"Keys": [
		{"Name": "sender", "Key": "ü 1", "SecondaryKey": "2", "Rights": ["send"]}, {"KeyName": "both", "PrimaryKey": 123, "Rights": "Send, Listen"}],
		"OIDC": {"Issuer": "https://login.example/t", "Audiences": "bus"}`),
		queue(`"AuthorizationRules": [{"KeyName": "own", "PrimaryKey": "p", "SecondaryKey": "s", "Rights": ["Listen"]}]`))
	equal(t, "keys", c.Keys, []auth.Key{
		{Name: "sender", Secret: "ü 1", Rights: auth.Send}, {Name: "sender", Secret: "2", Rights: auth.Send}, {Name: "both", Secret: "123", Rights: auth.Send | auth.Listen},
	})
	equal(t, "issuer", c.Issuer, auth.IssuerConfig{URL: "https://login.example/t", Audiences: []string{"bus"}})
	equal(t, "the queue's keys", c.Queues[0].Spec.Keys, []manage.Key{{Name: "own", Primary: "p", Secondary: "s", Rights: auth.Listen}})
}

func TestWritingRoundTrips(t *testing.T) {
	c := clean(t, everything(), peeklock(`"OIDC": {"Issuer": "https://login.example", "Audiences": ["a"]}`))
	text := written(c.Model)
	back := clean(t, text)
	equal(t, "written again", written(back.Model), text)
	equal(t, "queue", back.Queues[1], c.Queues[0])
	equal(t, "rules", back.Topics[0].Subscriptions[1].Rules, c.Topics[0].Subscriptions[1].Rules)
	equal(t, "issuer", back.Issuer, c.Issuer)
}

func TestWritingWhatOnlyALiveNamespaceHas(t *testing.T) {
	s := &Entity{Name: "s"}
	m := Model{Topics: []*Entity{{Name: "t", Subscriptions: []*Entity{s}}}}
	equal(t, "no rules", clean(t, written(m)).Topics[0].Subscriptions[0].Rules, []broker.Rule{defaultRule("1=0")})

	s.Rules = []broker.Rule{{Name: "r", Correlation: &broker.CorrelationFilter{Properties: map[string]any{"n": int32(1)}}}}
	equal(t, "a narrow number", clean(t, written(m)).Topics[0].Subscriptions[0].Rules[0].Correlation.Properties, map[string]any{"n": int64(1)})

	s.Rules[0].Correlation.Properties["n"] = []any{1}
	if err := Write(&bytes.Buffer{}, m); err == nil || !strings.Contains(err.Error(), `subscription "s": rule "r": "n" is a []`) {
		t.Error(err)
	}
}

func TestPathsThatAreNoFile(t *testing.T) {
	dir := t.TempDir()
	empty, huge := filepath.Join(dir, "empty.json"), filepath.Join(dir, "huge.json")
	must(0, os.WriteFile(empty, nil, 0o600))
	must(0, os.WriteFile(huge, nil, 0o600))
	must(0, os.Truncate(huge, maxFileSize+1))
	for path, want := range map[string]string{dir: "it is a folder", empty: "it is empty", huge: "it is over 32 MiB", dir + "/no.json": "there is no such file"} {
		if err := Load(path).Problems.Err(); err == nil || !strings.HasPrefix(err.Error(), path+": "+want) {
			t.Errorf("%s: %v", want, err)
		}
	}
}

// FuzzLoad checks that what is accepted can be written, and then means the same.
func FuzzLoad(f *testing.F) {
	f.Add(everything())
	f.Add(string(must(os.ReadFile("../../docs/Config.example.json"))))
	f.Add("\ufeff/* c */" + rule(`"SqlExpression": "a = @b", "Parameters": {"b": 1e3},`))
	f.Add(queue(`"LockDuration": "00:00:01.5", "ForwardTo": "sb://h/other"`))
	f.Fuzz(func(t *testing.T, document string) {
		c := read(document)
		for _, p := range c.Problems {
			if strings.ContainsAny(p.String(), "\r\n") || strings.Contains(p.Text, "%!") && !strings.Contains(document, "%") {
				t.Fatalf("garbled: %q", p)
			}
		}
		if c.Errors > 0 {
			return
		}
		c.Keys = nil // secrets are not written
		for _, d := range c.declared {
			d.Spec.Keys = nil
		}
		text := written(c.Model)
		back := read(text)
		if back.Errors > 0 || written(back.Model) != text {
			t.Fatalf("%v in\n%s", back.Problems, text)
		}
	})
}
