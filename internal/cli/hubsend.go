package cli

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/peeklock/peeklock/internal/wire"
)

func (a *app) sendToHub() *cobra.Command {
	var (
		fields messageFlags
		to     wire.HubSending
		file   string
		lines  bool
	)
	cmd := a.onEventHub("send EVENTHUB [BODY]", "Send an event, or many from JSON lines",
		"peeklock eventhub send clicks '{\"page\": 7}' --partition-key user-1\npeeklock eventhub send clicks --jsonl < events.jsonl",
		func(h wire.EventHub, rest []string) error {
			m, err := fields.message()
			switch {
			case err != nil:
			case len(rest) > 0 && (lines || a.given("file")):
				err = errors.New("a body was given twice: leave out the argument, or --file and --jsonl")
			case lines && (!isZero(m) || !isZero(to)):
				err = errors.New("with --jsonl each line has its own fields: put them there, and leave out the flags")
			case to.Partition != "" && to.PartitionKey != "":
				err = errors.New("a key chooses the partition: leave out --partition or --partition-key")
			case lines:
				return a.sendEventLines(h.Name, file)
			case len(rest) > 0:
				setBody(&m, []byte(rest[0]))
			default:
				err = a.readBody(&m, file)
			}
			if err != nil {
				return err
			}
			to.Events = []wire.HubEvent{{
				Body: m.Body, BodyBase64: m.BodyBase64, MessageID: m.MessageID, CorrelationID: m.CorrelationID, ContentType: m.ContentType, Properties: m.Properties,
			}}
			switch sent, err := a.postEvents(h.Name, to); {
			case changedNothing(err):
				return err
			case err != nil:
				return fmt.Errorf("%w\nThe event may have been stored all the same", err)
			default:
				return a.say(sent, "Sent event %d to partition %s of %s.", sent.FirstSequenceNumber, sent.Partition, h.Name)
			}
		})
	flags := cmd.Flags()
	flags.StringVar(&to.Partition, "partition", "", "send to the partition with this `ID`")
	flags.StringVar(&to.PartitionKey, "partition-key", "", "send to the partition that this `KEY` belongs to")
	flags.StringVar(&fields.MessageID, "message-id", "", "the event's `ID`")
	flags.StringVar(&fields.CorrelationID, "correlation-id", "", "its correlation `ID`")
	flags.StringVar(&fields.ContentType, "content-type", "", "its body's media `TYPE`")
	flags.StringArrayVar(&fields.properties, "property", nil, "send the property `NAME=TEXT`, or NAME:=JSON for another type; repeatable")
	flags.StringVar(&file, "file", "-", "read the body, or the lines, from `FILE`; - is standard input")
	flags.BoolVar(&lines, "jsonl", false, "read one event in JSON from each line, as read --json writes them")
	return cmd
}

func (a *app) postEvents(hub string, batch wire.HubSending) (wire.HubSent, error) {
	return call[wire.HubSent](a, http.MethodPost, "/eventhub/events", params("hub", hub), batch)
}

// eventSender has the parts of a [batcher] for a hub. A batch is neighbouring lines that go to the same place.
type eventSender struct {
	lineSender
	hub string
}

func (a *app) sendEventLines(hub, file string) error {
	s := &eventSender{lineSender{app: a, noun: "event"}, hub}
	if err := sendBatches(&s.lineSender, file, batcher[placedEvent]{s.parse, s.together, s.send}); err != nil || a.json {
		return err
	}
	return a.say(nil, "Sent %s to %s.", Quantity(s.sent, s.noun), hub)
}

func (*eventSender) parse(line []byte) (e placedEvent, _ error) {
	switch err := decodeLine(line, &e, `write an event as {"body": "text", "partitionKey": "k", "properties": {"a": 1}}`); {
	case err != nil:
		return e, err
	case e.Truncated || e.Undecodable != "":
		return e, errors.New("it does not hold the body that was sent: leave it out")
	case e.PartitionKey != "": // the partition is where another hub put it
		e.Partition = ""
	}
	return e, nil
}

func (*eventSender) together(a, b placedEvent) bool {
	return a.Partition == b.Partition && a.PartitionKey == b.PartitionKey
}

func (s *eventSender) send(events []placedEvent, numbers []int) error {
	batch := wire.HubSending{Partition: events[0].Partition, PartitionKey: events[0].PartitionKey}
	for _, e := range events {
		batch.Events = append(batch.Events, e.HubEvent)
	}
	first, last := numbers[0], numbers[len(numbers)-1]
	receipt, err := s.postEvents(s.hub, batch)
	if changedNothing(err) {
		return s.failure(first, last, err)
	} else if err != nil {
		return s.doubt(first, last, err)
	}
	s.sent += len(events)
	if s.progress("Sent %d", s.sent); !s.json {
		return nil
	}
	err = s.printJSON(struct {
		FirstLine int `json:"firstLine"`
		LastLine  int `json:"lastLine"`
		wire.HubSent
	}{first, last, receipt})
	if err != nil {
		return s.failure(last+1, last+1, err)
	}
	return nil
}
