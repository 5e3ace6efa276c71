package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/peeklock/peeklock/internal/wire"
)

// webhook consents, and then answers with the status that is stored.
func webhook(t *testing.T, first int64) (url string, status *atomic.Int64) {
	status = new(atomic.Int64)
	status.Store(first)
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Aeg-Event-Type") != "SubscriptionValidation" {
			w.WriteHeader(int(status.Load()))
			return
		}
		var events []struct{ Data json.RawMessage }
		must(0, json.NewDecoder(r.Body).Decode(&events))
		_, _ = io.WriteString(w, strings.Replace(string(events[0].Data), "validationCode", "validationResponse", 1))
	}))
	t.Cleanup(hook.Close)
	return hook.URL, status
}

// warns runs a command that succeeds with that warning, or with none if it is empty.
func (s shell) warns(want, command string, more ...string) {
	s.t.Helper()
	if _, warning, err := s.run(command, more...); err != nil || !strings.Contains(warning, want) || want == "" && warning != "" {
		s.t.Errorf("%s %s warns %q, with error %v; want %q", command, more, warning, err, want)
	}
}

func TestPublishingWarnsOfWhatWillNotArrive(t *testing.T) {
	s := start(t, false)
	s.ok("grid topic create jobs --kind namespace")
	s.warns("has no subscriptions", "grid publish jobs")
	s.ok("grid subscription create jobs/runs --types Run,Peeklock.Test")
	s.warns("no subscription took 1 event", "grid publish jobs --type Rnu")
	s.warns("", "grid publish jobs --type Run")
	const whole = `{"specversion": "1.0", "id": "1", "source": "/s", "type": "Run"}`
	s.input(whole+strings.Replace(whole, "Run", "Walk", 1)).warns("no subscription took 1 event", "grid publish jobs --events -")
	for data, want := range map[string]string{
		whole: "use --events", `[{"eventType": "Run", "eventTime": "2030-01-01T00:00:00Z"}]`: "use --events", `{"eventType": "click"}`: "", `[]`: "", `[1]`: "", `null`: "",
	} {
		s.warns(want, "grid publish jobs", data)
	}
	s.warns("", "grid publish jobs --type Run", whole)
}

func TestGridTopicsAndSubscriptions(t *testing.T) {
	s := start(t, true, "inbox")
	s.ok("grid topic list").has("No Event Grid topics.")
	s.ok("grid topic create orders --key first").has("Created the custom topic orders, of EventGridSchema.")
	s.fails("grid topic create ORDERS --key other").has("orders exists already")
	s.fails("grid topic create a/keys").has("letters, digits")
	s.fails("grid topic create more --schema Custom").has("inputSchema")
	s.fails("grid topic show ordres").has("did you mean orders?")
	s.fails("grid topic update orders").has("no setting was given")
	s.ok("grid topic update orders --second-key second")
	s.ok("grid keys orders").has("/orders/api/events", "key: first", "second key: second")
	s.ok("grid topic show orders --json").lacks("first")

	const create = "grid subscription create orders "
	s.ok("topic create fan")
	s.ok("subscription create fan/all")
	s.ok("eventhub create history --partitions 1")
	s.ok(create + "placed --queue inbox --types Placed,Paid --subject-begins-with eu/ --subject-ends-with .json --max-attempts 3 --ttl 2h")
	s.ok(create + "fanned --topic fan --schema CloudEventSchemaV1_0")
	s.input(`{"name": "x", "properties": {"destination": {"endpointType": "EventHub", "properties": {"resourceId": "history"}}}}`).ok(create + "kept --file -")
	s.fails(create+"PLACED --queue inbox").has("orders/placed exists already", "--replace")
	s.ok(create + "kept --eventhub history --replace").has("Replaced the subscription kept")
	s.fails(create + "none").has("one destination")
	s.fails(create + "both --queue inbox --topic fan").has("one destination")
	s.fails(create + "brief --queue inbox --ttl 90s").has("whole minutes")
	s.fails(create + "mixed --queue inbox --file -").has("leave out --queue")
	s.input(`{"colour": 1}`).fails(create + "odd --file -").has(`"colour" is unknown`)
	s.input(`[1]`).fails(create + "odd --file -").has("no JSON object")
	s.ok("queue create carts --requires-session")
	for flags, want := range map[string]string{
		"--queue inbx": "did you mean inbox?", "--eventhub histry": "did you mean history?", "--queue orders": `has no queue "orders"`,
		"--topic inbox":   "inbox is a queue: run this again with --replace and --queue",
		"--eventhub fan":  "fan is a topic: run this again with --replace and --topic",
		"--queue history": "history is an event hub: run this again with --replace and --eventhub",
		"--queue carts":   "carts has sessions",
		"--topic fan":     "", "--queue inbox": "", "--eventhub history": "",
	} {
		s.warns(want, create+"lost --replace "+flags)
	}
	const toCarts = `{"destination": {"endpointType": "ServiceBusQueue", "properties": {"resourceId": "carts", "deliveryAttributeMappings": [%s]}}}`
	s.input(fmt.Sprintf(toCarts, "")).warns("carts has sessions", create+"lost --replace --file -")
	s.input(fmt.Sprintf(toCarts, `{"name": "sessionid", "type": "Dynamic", "properties": {"sourceField": "subject"}}`)).warns("", create+"lost --replace --file -")
	s.ok("grid subscription delete orders lost -y")
	s.fails("send orders x").has("orders is an Event Grid topic", "peeklock grid --help")
	s.fails("dlq list orders/placed").has("orders/placed is an Event Grid subscription")
	s.fails("dlq list orders/other").has("has no entity")
	s.fails("peek history").has("history is an event hub", "peeklock eventhub --help")
	s.ok("fault add server-busy HISTORY")
	s.ok("fault list").has("server-busy history")
	s.ok("fault clear")
	s.ok("grid subscription show orders placed").has("destination: ServiceBusQueue inbox", `"maxDeliveryAttempts": 3`, `"eventTimeToLiveInMinutes": 120`)
	s.ok("grid subscription list orders").has("kept Succeeded 0 0 0 0 EventHub history")
	s.ok("__complete grid dlq list ord").has("orders")
	s.ok("__complete grid dlq list orders p").has("placed").lacks("kept")

	s.ok("grid publish orders --type Placed --subject eu/7.json", `{"n": 12345678901234567890, "tag": "<b>"}`).has("Published 1 event to orders.")
	s.ok("grid publish orders --type Placed --subject us/8.json")
	s.ok("grid publish orders --type Lost --subject eu/9.json")
	s.ok("clock advance 1s")
	s.wantCounts("inbox", wire.Counts{Active: 1})
	s.ok("peek inbox 1").has("12345678901234567890", "<b>")
	s.ok("peek fan/all 1").has("specversion")
	s.ok("eventhub show history").has("events: 3")

	s.fails("grid subscription delete orders plced -y").has("did you mean placed?")
	s.ok("grid subscription delete orders placed -y")
	s.fails("grid topic delete orders").has("with 2 subscriptions and 0 events", "--yes")
	s.ok("grid topic delete orders -y")
	s.ok("grid topic list").has("No Event Grid topics.")
}

func TestPublishingToANamespaceTopic(t *testing.T) {
	s := start(t, false)
	s.ok("grid topic create jobs --kind namespace")
	s.fails("grid subscription create jobs all --queue q").has("receivers pull")
	s.ok("grid subscription create jobs all")
	s.ok("grid subscription create jobs some --types Run --subject-begins-with a --subject-ends-with z --max-attempts 2 --ttl 3d")
	s.ok("grid subscription show jobs some").has("destination: pull", `"maxDeliveryCount": 2`, "PT4320M")
	event := func(id int, subject string) string {
		return fmt.Sprintf(`{"specversion": "1.0", "id": "e%d", "source": "/s", "type": "Run", "subject": %q}`, id, subject)
	}
	const publish = "grid publish jobs --events -"
	s.input(event(0, "az") + "\n{").fails(publish).has("not JSON after 1 event")
	s.input(event(0, "az") + "null").fails(publish).has("events[1]")
	s.fails(publish + " --type Run").has("whole events")
	s.fails("grid publish jobs text").has("not JSON")
	many := event(0, "az") + "\n[" + event(1, "a")
	for i := range 258 {
		many += "," + event(i+2, "z")
	}
	s.input(many + "]").ok(publish).has("Published 260 events")
	s.ok("grid publish jobs --source /mine&<x> --subject", "\x1b[31m")
	s.ok("grid topic list").has("jobs namespace CloudEventSchemaV1_0 2 261 262 0")
	s.ok("grid events jobs some").has("e0 Run az").lacks("e1")
	s.ok("grid events jobs all").has("e19").lacks("e20")
	s.ok("grid events jobs all --limit 0").has("e259", `\x1b[31m`).lacks("\x1b")
	if events := decode[wire.GridEvent](s.ok("grid events jobs all --limit 0 --json")); len(events) != 261 {
		t.Errorf("got %d events", len(events))
	} else {
		s.ok(fmt.Sprint("grid events jobs all ", events[260].SequenceNumber)).has(`"source": "/mine&<x>"`).lacks("\x1b")
	}
}

func TestGridDeadLettersKeepTheirAttempts(t *testing.T) {
	s := start(t, true)
	url, status := webhook(t, http.StatusServiceUnavailable)
	s.ok("clock freeze")
	s.ok("grid topic create orders")
	s.ok("grid subscription create orders hook --max-attempts 2 --webhook " + url + "/in?code=secret")
	s.ok("grid subscription show orders hook").has(url + "/in").lacks("secret")
	s.fails("grid publish orders --source /s").has("only a CloudEvent")
	for _, id := range []string{"one", "two", "three"} {
		s.ok("grid publish orders --id " + id)
	}
	s.ok("clock advance 1s")
	s.ok("grid events orders hook").has("one Peeklock.Test test 1 503 Busy 20")
	s.fails("grid dlq show orders hook 1").has("still to be delivered", "peeklock grid events orders/hook 1")
	s.ok("grid events orders/hook 1").has("id: one")
	s.ok("clock advance 1m")
	s.fails("grid events orders hook 1").has("it is a dead letter", "peeklock grid dlq show orders/hook 1")
	s.ok("grid dlq show orders/hook 1").has("id: one")
	s.fails("grid dlq list orders/").has("GRIDSUB is empty")
	s.fails("grid dlq list orders/hook hook").has("wrong number of arguments")
	s.ok("grid dlq list orders hook").has("two Peeklock.Test test 2 503 Busy MaxDeliveryAttemptsExceeded")
	s.ok("grid subscription show orders hook").has("dead: 3", "attempts: Busy 6")
	dead := decode[wire.GridEvent](s.ok("grid dlq list orders hook --json"))
	number := func(i int) string { return fmt.Sprint(dead[i].SequenceNumber) }
	s.ok("grid dlq show orders hook", number(0)).has(moment(dead[0].Attempts[0].At)+" 503 Busy", moment(dead[0].Attempts[1].At)+" 503 Busy", `"lastHttpStatusCode": 503`)
	s.fails("grid dlq show orders hook 999").has("no dead letter 999")

	status.Store(http.StatusOK)
	s.fails("grid dlq replay orders hook").has("--all")
	s.fails("grid dlq replay orders hook 1 --all").has("--all")
	s.fails("grid dlq replay orders hook 999", number(0)).has("nothing was changed")
	s.ok("grid dlq replay orders hook", number(0)).has("Replayed 1 dead letter of orders/hook.")
	s.ok("clock advance 1s")
	s.ok("grid subscription show orders hook").has("dead: 2", "Delivered 1")
	s.fails("grid dlq discard orders hook --all").has("discard 2 dead letters", "--yes")
	s.typing("n\n").fails("grid dlq discard orders hook", number(1)).has("nothing was changed")
	s.typing("y\n").ok("grid dlq discard orders hook --all").has("Discarded 2 dead letters")
	s.ok("grid dlq list orders hook").has("No dead letters.")
}
