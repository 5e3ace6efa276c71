package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func TestEventHubsAndGroups(t *testing.T) {
	s := start(t, false, "orders")
	s.ok("eventhub list").has("No event hubs.")
	s.ok("eventhub create clicks --partitions 2 --retention 7d --groups billing,search").has("Created the event hub clicks with 2 partitions.")
	s.fails("eventhub create Clicks").has("exists")
	s.fails("eventhub create orders").has("exists")
	s.fails("eventhub create x --partitions 0").has("--partitions is 0")
	s.fails("eventhub create x --retention 91d").has("90 days")
	s.fails("eventhub show clicsk").has(`no event hub "clicsk": did you mean clicks?`)
	s.fails("eventhub update clicks").has("no setting was given")
	s.ok("eventhub update clicks --retention 2h")
	s.ok("eventhub send clicks one --partition 1").has("Sent event 0 to partition 1 of clicks.")
	s.ok("eventhub show CLICKS").has("events: 1", "retention: 2h0m0s", "groups: $Default,billing,search")
	s.ok("eventhub list").has("clicks 2 3 2h0m0s 1")
	s.ok("eventhub partitions clicks").has("0 0 0 - - - - - 1 1 ")
	s.ok("config export").has(`"PartitionCount": 2`)

	s.ok("eventhub group create clicks audit").has("Created the consumer group audit of clicks.")
	s.fails("eventhub group delete clicks biling --yes").has("did you mean billing?")
	s.fails("eventhub group delete clicks billing").has("which has 0 readers", "--yes")
	s.fails("eventhub group delete clicks $Default --yes").has("$Default")
	s.ok("eventhub group delete clicks BILLING --yes")
	s.ok("eventhub group list clicks").has("$Default 0 0", "audit 0 0", "search 0 0").lacks("billing")
	s.ok("__complete eventhub read cl").has("clicks")
	s.ok("__complete eventhub group delete clicks a").has("audit").lacks("search")

	s.fails("eventhub delete clicks").has("with 1 event", "--yes")
	s.ok("eventhub delete clicks --yes")
	s.ok("eventhub list").has("No event hubs.")
}

// bodies gives those of read --json, with spaces between them.
func (p printed) bodies() string {
	var all []string
	for line := range strings.Lines(p.text) {
		var e placedEvent
		must(0, json.Unmarshal([]byte(line), &e))
		all = append(all, *e.Body)
	}
	return strings.Join(all, " ")
}

func TestReadingAHubFromAPosition(t *testing.T) {
	s := start(t, true)
	s.ok("clock freeze")
	s.ok("eventhub create h --partitions 2")
	s.ok("eventhub read h").has("No events.")
	for i, partition := range "01101" {
		s.ok(fmt.Sprintf("eventhub send h e%d --partition %c", i, partition))
		s.ok("clock advance 1m")
	}
	for flags, want := range map[string]string{
		"":                           "e0 e1 e2 e3 e4",
		"--limit 3":                  "e0 e1 e2",
		"--since 150s":               "e3 e4",
		"--last 1":                   "e3 e4",
		"--last 0":                   "",
		"--partition 1":              "e1 e2 e4",
		"--partition 1 --from 1":     "e2 e4",
		"--partition 1 --from 3":     "",
		"--partition 1 --offset 1":   "e2 e4",
		"--follow --limit 5":         "e0 e1 e2 e3 e4",
		"--partition 0 --limit 1000": "e0 e3",
	} {
		if got := s.ok("eventhub read h --json " + flags).bodies(); got != want {
			t.Errorf("%s gives %q, want %q", flags, got, want)
		}
	}
	if _, remarks, _ := s.run("eventhub read h --partition 1 --limit 2"); !strings.Contains(remarks, "use --from 2") {
		t.Error(remarks)
	}
	s.fails("eventhub read h --from 1").has("add --partition")
	s.fails("eventhub read h --since 1m --last 1").has("one place to start")
	s.fails("eventhub read h --partition 2").has("use 0 to 1")
	s.fails("eventhub read h --partition=").has("--partition is empty")

	s.ok("eventhub send h", steering, "--partition-key", steering)
	s.ok("eventhub read h").harmless().has("PARTITION SEQUENCE OFFSET", "0 0 0 ")
	s.ok("eventhub read h --json").harmless()
}

// onWrite calls a function for each thing that a command prints.
type onWrite func(text string)

func (f onWrite) Write(p []byte) (int, error) { f(string(p)); return len(p), nil }

func TestFollowingAHub(t *testing.T) {
	s := start(t, false)
	s.ok("eventhub create h --partitions 2")
	s.ok("eventhub send h old --partition 0")
	s.ok("eventhub send h last --partition 0")

	follower, seen := s, printed{t: t}
	var stop context.CancelFunc
	follower.ctx, stop = context.WithCancel(s.ctx)
	defer stop()
	follower.out = onWrite(func(line string) {
		if seen.text += line; strings.Contains(line, `"last"`) {
			s.ok("eventhub send h new --partition 1")
		} else {
			stop()
		}
	})
	follower.ok("eventhub read h --last 1 --follow --json")
	if got := seen.bodies(); got != "last new" {
		t.Error(got)
	}
}

func TestSendingLinesToAHub(t *testing.T) {
	s := start(t, false)
	s.ok("eventhub create h")
	s.ok("eventhub create copy")
	s.input("\xff\x00").ok("eventhub send h --partition-key a --message-id m --content-type a/b --property n:=7").has("partition 2")
	s.input(strings.Repeat(`{"body": "x", "partition": "3"}`+"\r\n", 1200) + "\n" + `{"body": "y", "partitionKey": "device-1"}`).ok("eventhub send h --jsonl").has("Sent 1201 events to h.")
	s.input(s.ok("eventhub read h --limit 0 --json").text).ok("eventhub send copy --jsonl").has("Sent 1202 events")
	s.ok("eventhub read copy --partition 2 --json").has(`"bodyBase64":"/wA="`, `"messageId":"m"`, `"contentType":"a/b"`, `"n":7`, `"partitionKey":"a"`)
	s.ok("eventhub read copy --partition 3 --last 1").has("3 1199 ")
	s.input(`{"body": "a", "partition": "1"}`).ok("eventhub send h --jsonl --json").has(`{"firstLine":1,"lastLine":1,"partition":"1","firstSequenceNumber":0`)

	s.ok("eventhub create strict --partitions 1")
	const good = `{"body": "a"}` + "\n"
	s.input(good+good+`{"boddy": "b"}`+"\n"+good).fails("eventhub send strict --jsonl").has(`line 3: json: unknown field "boddy"`, "Sent: the 2 events before line 3", "tail -n +3")
	s.input(good+`{"partition": "9"}`+"\n"+good).fails("eventhub send strict --jsonl").has("line 2:", "Sent: the 1 event before line 2")
	s.input(good+`{"body": "a", "bodyBase64": "/w=="}`+"\n").fails("eventhub send strict --jsonl").has("lines 1 to 2:", "event 2 of 2", "Nothing was sent")
	s.input(`{"body": {"n": 1}}`).fails("eventhub send strict --jsonl").has(`"body" cannot be a JSON object: put JSON in a string`).lacks("Go struct")
	s.input(`[1]`).fails("eventhub send strict --jsonl").has("line 1: it is a JSON array: write an event as")
	s.input(good + good).fails("eventhub send strict --jsonl --partition 0").has("leave out the flags")
	s.fails("eventhub send strict a --partition 0 --partition-key k").has("a key chooses the partition")
	s.fails("eventhub send strict a --file b").has("given twice")
	s.ok("eventhub show strict").has("events: 3")
}
