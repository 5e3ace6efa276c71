package config

import (
	"fmt"
	"strings"
	"testing"
)

func wantProblem(t *testing.T, warning bool, mention string, documents ...string) *Config {
	t.Helper()
	c := read(documents...)
	if len(c.Problems) != 1 || c.Problems[0].Warning != warning || !strings.Contains(c.Problems[0].String(), mention) {
		t.Errorf("%.300s\n got %+v\nwant only %q", documents, c.Problems, mention)
	}
	return c
}

func TestWhatIsAmbiguousOrWrongIsAnError(t *testing.T) {
	for _, c := range [][2]string{
		{"// nothing\n", "it is empty"},
		{"[]", "it is no Config.json"},
		{"{\n\"a\": 1\n\"b\": 2}", "a.json:3: it is not JSON at column 1: add the comma"},
		{"```json\n{}\n```\n", "a.json:1: it has a Markdown code fence: remove the lines that start with ```"},
		{"Here it is:\n~~~\n{}\n~~~", "a.json:2: it has a Markdown code fence"},
		{"{\"a\": \"```\"} // ```\n```", "a.json:2: it has a Markdown code fence"},
		{"// ours\n\"Peeklock\": {}", "a.json:2: it starts with a key"},
		{"{'a': 1}", "straight double quotes"},
		{`{"a": True}`, "in lower case"},
		{`{"a": "C:\dir"}`, "write a backslash"},
		{"{\"a\": \"x\ny\"}", "a.json:1: a string is not closed"},
		{`{"a": [`, "ends too early"},
		{`{} /* x`, "a comment is not closed"},
		{"{\"a\": \"Z\xfcrich\"}", "save the file as UTF-8"},
		{"{\x00}\x00", "save it as UTF-8"},
		{strings.Repeat("[", 1<<20), "nests more than 32"},
		{"[" + strings.Repeat("0,", maxValues) + "]", "over 1000000 values"},
		{`{"UserConfig": {"Entities": ["hub"]}}`, `move it to a namespace of "NamespaceConfig"`},
		{`{"UserConfig": {"Queues": ["q"]}}`, "move it to a namespace"},

		{queues(`{"Properties": {}}`), "it has no name"},
		{queues(`"a b"`), `queue "a b": Name: "a b" contains ' '`},
		{topics(`{"Name": "t", "Subscriptions": ["a/b"]}`), `contains '/'`},
		{queues(`{"Name": "q", "Properties": [1]}`), "must be an object"},
		{queue(`"LockDuration": 60`), `LockDuration: "60" is no clear duration`},
		{queue(`"LockDuration": "01:00"`), "no clear duration"},
		{queue(`"AutoDeleteOnIdle": "24:00:00"`), "no clear duration"},
		{queue(`"LockDuration": "PT0S"`), "no time at all"},
		{queue(`"LockDuration": "-5s"`), "no time at all"},
		{queue(`"LockDuration": "P1M"`), "use at most 5 minutes"},
		{queue(`"DuplicateDetectionHistoryTimeWindow": "P8D"`), "DuplicateDetectionHistoryTimeWindow: 192h0m0s is out of range"},
		{queue(`"MaxDeliveryCount": 0`), "no whole number from 1"},
		{queue(`"MaxSizeInMegabytes": "1.000"`), "no whole number from 1"},
		{queue(`"RequiresSession": "maybe"`), "no boolean"},
		{queue(`"RequiresSession": [true]`), "write one value"},
		{queue(`"Status": "Paused"`), `Status: "Paused" is unknown`},
		{subscription(`"Properties": {"Status": "SendDisabled"}`), "a subscription cannot have the Status SendDisabled"},
		{queue(`"IsAnonymousAccessible": true`), "IsAnonymousAccessible is not supported"},
		{queue(`"MaxDeliveryCount": 3, "maxDeliveryCount": 4`), "with another value"},
		{queue(`"RequiresSession": true, "ForwardTo": "other"`), "with sessions cannot forward"},
		{queue(`"ForwardTo": "Q"`), "cannot forward to itself"},
		{queue(`"ForwardTo": "othre"`), `did you mean "other"?`},
		{queue(`"ForwardDeadLetteredMessagesTo": "sb://host/"`), "names no entity"},
		{subscription(`"Properties": {"ForwardTo": "t/subscriptions/x"}}, {"Name": "x"`), "a subscription cannot be a target"},
		{queues(`"q", {"Name": "Q", "Properties": {"RequiresSession": true}}`), "with another RequiresSession"},
		{inNamespace(`"Queues": ["x"], "Topics": ["X"]`), "declares a queue of that name"},
		{subscription(`"Rules": {"Name": "r", "SqlFilter": "a = 1"}}, {"Name": "s"`), "with other rules"},

		{subscription(`"Rule": [{"Name": "r"}]`), `did you mean "Rules"?`},
		{subscription(`"Filters": ["a = 1"]`), "rules would be lost"},
		{subscription(`"Where": [{"SqlExpression": "a = 1"}]`), "rules would be lost"},
		{subscription(`"Properties": {"Rules": [{"Name": "r"}]}`), `move it beside "Name"`},
		{subscription(`"Properties": {"SqlFilter": "a = 1"}`), "rules would be lost"},
		{topics(`{"Name": "t", "Rules": [{"Name": "r"}]}`), "move it to a subscription"},
		{subscription(`"Rules": ["a = 1"]`), "a rule must be an object"},
		{subscription(`"Rules": [{"SqlFilter": "a = 1"}]`), "it has no name"},
		{subscription(`"Rules": [{"Name": "r", "SqlFilter": "a = 1"}, {"Name": "R", "SqlFilter": "a = 2"}]`), "another rule of that name"},
		{rule(``), "it has no filter"},
		{rule(`"SqlExpression": "a = 1", "Actoin": "SET b = 2"`), `did you mean "Action"?`},
		{rule(`"CorrelationFilter": {"To": "x"}, "Label": "y"`), `move it to a "CorrelationFilter"`},
		{rule(`"CorrelationFilter": {"To": "x"}, "Properties": {"a": 1}`), "are in no filter"},
		{rule(`"SqlExpression": "a = 1", "SqlFilter": "a = 2"`), "with another value"},
		{rule(`"SqlFilter": "a = 1", "CorrelationFilter": {"To": "x"}`), "both a SQL and a correlation filter"},
		{rule(`"FilterType": "Sql", "CorrelationFilter": {"To": "x"}`), "only a correlation filter"},
		{rule(`"FilterType": "Correlation", "SqlFilter": "a = 1"`), "only a SQL filter"},
		{rule(`"FilterType": "Sql", "CorrelationFilter": {}`), "has no expression"},
		{rule(`"FilterType": "Correlation", "CorrelationFilter": {}`), "the correlation filter is empty"},
		{rule(`"FilterType": "True", "SqlFilter": "a = 1"`), "has another filter"},
		{rule(`"FilterType": "Regex", "SqlFilter": "a = 1"`), `"Regex" is unknown`},
		{rule("\"SqlFilter\": {\n\"SqlExpression\": \"a = \"}"), `a.json:2: subscription "t/Subscriptions/s", rule "r": SqlFilter: at position`},
		{rule("\"SqlFilter\": \"a = 1\",\n\"Action\": \"SETT\""), `a.json:2: subscription "t/Subscriptions/s", rule "r": Action: at position`},
		{correlation(`"To": "x", "Lable": "y"`), `did you mean "Label"?`},
		{correlation(`"To": "x", "region": "eu"`), `move it into the filter's "Properties"`},
		{correlation(`"To": "x", "Description": "eu"`), `move it into the filter's "Properties"`},
		{correlation(`"Properties": {"a": 1, "A": 2}`), "with another value"},
		{correlation(`"Properties": {"a": ["x", "y"]}`), "use SQL's IN"},
		{correlation(`"Properties": {"a": 9223372036854775808}`), "within 64 bits"},
		{correlation(`"Properties": {"a": 9007199254740993.0}`), "without the point"},
		{correlation(`"Properties": {"a": {"Type": "dateTime", "Value": "2030-01-31T12:00:00"}}`), "with the zone"},

		{peeklock(`"Keys": [{"Name": "k", "Key": "", "Rights": ["Send"]}]`), `key "k": it has no secret`},
		{peeklock(`"Keys": [{"Name": "k", "Key": "x"}]`), "its rights are missing"},
		{peeklock(`"Keys": [{"Name": "k", "Key": "x", "Rights": ["Send"], "Entity": "q"}]`), "AuthorizationRules"},
		{peeklock(`"OIDC": {"Audiences": ["a"]}`), "it has no issuer"},
		{peeklock(`"OIDC": {"Issuer": "login.example"}`), "must be a URL"},
		{peeklock(`"OIDC": {"Issuer": "https://login.example", "Audeinces": ["a"]}`), `did you mean "Audiences"?`},
	} {
		wantProblem(t, false, c[1], c[0])
	}
	equal(t, "errors in another program's file", read(`{"ConnectionStrings": {}}`).Errors, 1)
}

func TestFilesThatDisagree(t *testing.T) {
	wantProblem(t, false, `b.json:1: queue "q": a.json:1 declares it too, with another LockDuration`, queue(`"LockDuration": "PT5S"`), queues(`"q"`))
	wantProblem(t, false, "a.json:1 declares another key of that name",
		peeklock(`"Keys": {"Name": "k", "Key": "1", "Rights": "Send"}`), peeklock(`"Keys": {"Name": "K", "Key": "2", "Rights": "Send"}`))
	wantProblem(t, false, "trusts one issuer", peeklock(`"OIDC": {"Issuer": "https://a.example"}`), peeklock(`"OIDC": {"Issuer": "https://b.example"}`))
	wantProblem(t, false, "b.json:1: the file ends too early", queue(`"ForwardTo": "in-b"`), "{")

	second := func(list string) string { return strings.Replace(queues(list), `"ns"`, `"second"`, 1) }
	c := wantProblem(t, true, `its entities join those of "ns"`, queues(`"a"`), second(`"b"`))
	equal(t, "queues", len(c.Queues), 2)
	if err := read(queues(`"a"`), second(`"a"`)).Problems.Err(); err == nil || !strings.Contains(err.Error(), `declares it in namespace "ns"`) {
		t.Error(err)
	}
}

func TestWhatHasNoEffectIsAWarning(t *testing.T) {
	for _, c := range [][3]string{ // a document, its warning, and one that means the same
		{queue(`"MaxDeliverCount": 3`), `did you mean "MaxDeliveryCount"?`, queue(``)},
		{queue(`"MessageTimeToLive": "PT1M"`), `did you mean "DefaultMessageTimeToLive"?`, queue(``)},
		{queue(`"Colour": 3`), `"Colour" is unknown`, queue(``)},
		{queues(`{"Name": "q", "MaxDeliveryCount": 3}`), `move it into "Properties"`, queues(`"q"`)},
		{topics(`{"Name": "t", "Properties": {"MaxDeliveryCount": 3}}`), "does not belong in a topic's", topics(`"t"`)},
		{topics(`{"Name": "t", "Properties": {"SqlFilterCount": 3}}`), "is unknown", topics(`"t"`)},
		{queue(`"MaxDeliveryCount": 3, "maxdeliverycount": 3`), "remove one", queue(`"MaxDeliveryCount": 3`)},
		{queues(`"q", "Q"`), "declares it too", queues(`"q"`)},
		{inNamespace(`"Queus": ["q"]`), `did you mean "Queues"?`, queues(``)},
		{rule(`"SqlFilter": "a = 1", "Description": "x"`), `"Description" is unknown`, rule(`"SqlFilter": "a = 1"`)},
		{rule(`"FilterType": "Sql", "SqlFilter": "a = 1", "CorrelationFilter": {"To": "x"}`), "is ignored", rule(`"SqlFilter": "a = 1"`)},
		{rule(`"FilterType": "Correlation", "SqlFilter": "a = 1", "CorrelationFilter": {"To": "x"}`), "is ignored", correlation(`"To": "x"`)},
		{rule(`"SqlFilter": "a = @n", "Parameters": {"@n": "5"}`), "never equals a number", rule(`"SqlFilter": "a = @n", "Parameters": {"@n": {"Type": "string", "Value": "5"}}`)},
	} {
		equal(t, c[0], wantProblem(t, true, c[1], c[0]).Model, clean(t, c[2]).Model)
	}
	wantProblem(t, true, "leads back here", queues(`{"Name": "a", "Properties": {"ForwardTo": "b"}}, {"Name": "b", "Properties": {"ForwardTo": "a"}}`))
}

func TestAllErrorsComeAtOnceInLineOrder(t *testing.T) {
	c := read(queues(`
		/* two
		lines */ {"Name": "a", "Properties": {"ForwardTo": "nowhere",
			"MaxSizeInMegabytes": 99999,
			"LockDuration": "PT6M"}},
		{"Name": "b", "Properties": {"RequiresSession": "perhaps"}}`))
	equal(t, "errors", c.Problems.Err().Error(), strings.Join([]string{
		`a.json:3: queue "a": ForwardTo: no queue or topic "nowhere" is declared: add it to "Queues" or "Topics", or correct the name`,
		`a.json:4: queue "a": MaxSizeInMegabytes: 99999 is out of range: use 1 to 81920`,
		`a.json:5: queue "a": LockDuration: 6m0s is out of range: use at most 5 minutes, and renew the lock for longer work`,
		`a.json:6: queue "b": RequiresSession: "perhaps" is no boolean: write true or false`,
	}, "\n"))

	c = read(queues(strings.Repeat(`{"Colour": 1},`, maxProblems)), queues(strings.Repeat(`{},`, 50)))
	equal(t, "a long list", c.Problems[len(c.Problems)-1].String(), "50 more errors are not listed: fix those above to see them")
}

func TestSecretsAreNeverShown(t *testing.T) {
	const secret = "hunter2"
	for _, key := range []string{
		`{"Name": "k", "Key": hunter2}`, `{"Name": "k", "Key": "hunter2\x"}`, `{"Name": "k", "Key": "hunter2`, `"hunter2"`, `{"k": "hunter2"}`, `{"hunter2": "k"}`,
		`{"Name": "k", "Key": "Send", "Rights": "hunter2"}`, `{"Name": "k", "Key": ["hunter2"]}`, `{"Name": "k", "Key": "hunter2", "key": "hunter22"}`,
		`{"Name": "k", "Key": "hunter2;", "Rights": "Send"}`, `{"Name": "SharedAccessKey=hunter2"}`,
	} {
		for _, document := range []string{peeklock(`"Keys": [` + key + `]`), queue(`"AuthorizationRules": [` + key + `]`)} {
			c := read(document)
			if shown := fmt.Sprint(c.Problems); len(c.Problems) == 0 || strings.Contains(shown, secret) || c.Errors == 0 && strings.Contains(written(c.Model), secret) {
				t.Errorf("%s: %s", document, shown)
			}
		}
	}
	wantProblem(t, false, `SharedAccessKey=..."`, queue(`"ForwardTo": "Endpoint=sb://h/;SharedAccessKey=hunter2"`))

	printed := written(clean(t, peeklock(`"Keys": {"Name": "k", "Key": "hunter2", "SecondaryKey": "hunter22", "Rights": "Send"}`)).Model)
	wantProblem(t, false, `key "k": it has no secret`, printed)
}
